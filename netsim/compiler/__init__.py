"""Python objects and functions to machine code.

`mirror` lays Python objects out in plain memory, `reach` finds the code that will run on them, `cache` keeps
programs on disk, and `codegen/` holds everything that knows Numba.
"""
