import pytest


@pytest.fixture(params=["simpy", "compiled"])
def engine(request):
    return request.param
