"""The drawing that `Study.plot` and the report share. It sets no style of its own."""
