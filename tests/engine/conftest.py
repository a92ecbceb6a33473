import numpy as np
import pytest


@pytest.fixture(scope="session")
def flags():
    """The meanings of a variable's codes, without its padding."""

    def meanings(variable):
        return [variable.attrs["flag_meanings"].split()[code] for code in np.ravel(variable) if code >= 0]

    return meanings
