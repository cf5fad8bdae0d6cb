import os

import pytest

# Tests run in several processes, whose BLAS threads would fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(params=["simpy", "compiled"])
def engine(request):
    return request.param
