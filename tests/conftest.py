import os

import pytest


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="with cuda, the event cases run on a GPU or its simulator")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def crowd():
    """Members in a large ensemble. CUDA's simulator runs each as plain Python."""
    return 3 if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1" else 700
