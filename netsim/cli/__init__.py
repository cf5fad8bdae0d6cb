"""The command line. `app` declares the options, and imports the body of a command only when it is called."""
