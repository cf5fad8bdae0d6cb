"""Everything that extends Numba, or leans on its internals, is in this folder."""
