"""Engines add scheduling to the kernel, and nothing else."""
