import gc
import os
import signal

import pytest

# Tests run in several processes, whose BLAS threads would fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Containers often set this, and each of the many processes that tests start would then parse netsim afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Where the suite is started with Ctrl-C ignored, the processes that it interrupts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["simpy", "hybrid", "compiled"])
def engine(request):
    return request.param


@pytest.fixture
def eager(monkeypatch):
    """`auto` takes the first engine that is open to it."""
    from netsim.run import experience
    from netsim.run.experience import Adviser, Status

    def advice(self, present, nanoseconds):
        status = self._experience.status
        return next(
            name for name in status if name not in self.barred and status[name] != Status.REFUSED
        ), True

    monkeypatch.setattr(Adviser, "advice", advice)
    experience.forget()


def pytest_collection_finish():
    # Otherwise every full collection walks through all that the suite has imported.
    gc.freeze()
    gc.set_threshold(50_000)
