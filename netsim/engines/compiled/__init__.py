"""The compiled engine: the kernel and the user's classes, compiled by Numba around a tuned queue.

`mirror` lays Python objects out in plain memory, `reach` finds the code that will run on them, `cache` keeps
programs on disk, and `compiler/` holds everything that extends Numba.
"""
