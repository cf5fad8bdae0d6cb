"""What a process must start with, for its runs to have the same bits as those of any other."""

# The order of a set of strings and the rounding of a long sum depend on these. The values are Dask's.
HASH_SEED = {"PYTHONHASHSEED": "6640"}
ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
ENVIRONMENT = HASH_SEED | ONE_THREAD
