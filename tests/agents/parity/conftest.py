import pytest

from tests.agents.parity.twins import Twins


@pytest.fixture
def twins(field):
    with Twins(field) as twins:
        yield twins
