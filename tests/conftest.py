import os
import signal

import pytest

# Tests run in several processes, whose BLAS threads would fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Where the suite is started with Ctrl-C ignored, the processes that it interrupts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["simpy", "hybrid", "compiled"])
def engine(request):
    return request.param
