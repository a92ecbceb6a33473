import os
import sys

import pytest

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
if SIMULATED:  # the simulator's main thread spins, and would hold every barrier up for Python's usual 5 ms
    sys.setswitchinterval(2e-5)


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="with cuda, the event cases run on a GPU or its simulator")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def crowd():
    """Members in a large ensemble. CUDA's simulator runs each as plain Python."""
    return 3 if SIMULATED else 700
