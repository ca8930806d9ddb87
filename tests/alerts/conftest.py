import pytest

from tests.alerts.hook import Hook
from tests.alerts.rig import Rig


@pytest.fixture
def rig(database, tmp_path):
    """Each call is a new process on the same store."""
    return lambda folder="data", **options: Rig(database, tmp_path / folder, **options)


@pytest.fixture
def hook():
    with Hook() as hook:
        yield hook
