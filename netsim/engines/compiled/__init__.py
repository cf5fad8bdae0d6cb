"""The compiled engine: the kernel and the user's classes as machine code, around a tuned queue."""
