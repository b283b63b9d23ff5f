import pytest

from tests.support.trees import Bench
from tower.process.local import LocalHost


@pytest.fixture
def portable():
    return False


@pytest.fixture
def bench(tmp_path, portable):
    bench = Bench(tmp_path, portable)
    yield bench
    bench.clean()


@pytest.fixture
async def host(bench, portable):
    host = LocalHost(portable=portable)
    yield host
    host.close()
