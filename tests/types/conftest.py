import pytest

from tests.sweep.sweeping import Sweeper


@pytest.fixture
def sweep(tmp_path):
    return Sweeper(tmp_path)
