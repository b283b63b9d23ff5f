import subprocess
import sys

import pytest

from tests.support.processes import working_in
from tests.support.trees import FAMILY, beating, exit_of, stands_still
from tests.support.waiting import eventually
from tower.process.interface import Exit
from tower.process.rescue import Survey

pytestmark = pytest.mark.anyio


async def test_a_client_freezes_live_trees_and_the_engine_can_thaw_them(host, bench):
    live, finished = bench.launch(FAMILY), bench.launch("true")
    tree = host.start(live)
    await exit_of(host.start(finished))
    await beating(live.folder)
    folders = [live.folder, finished.folder, bench.folder(), bench.root / "absent"]
    assert Survey(lambda: map(str, folders)).freeze() == (len(working_in(live.folder)), [])
    assert stands_still(live.folder)
    host.thaw([tree])
    await beating(live.folder)


async def test_a_client_inside_a_tree_does_not_freeze_itself_half_way(host, bench):
    code = (
        "import os; from tower.process.rescue import Survey; print(Survey(lambda: [os.getcwd()]).freeze()[0])"
    )
    launch = bench.launch(f"{sys.executable} -c '{code}'; true")
    tree = host.start(launch)
    assert await eventually((launch.folder / "stdout").read_text) == "1\n"
    host.thaw([tree])
    assert await exit_of(tree) == Exit(0)


@pytest.mark.skipif(sys.platform != "linux", reason="psutil is needed elsewhere")
@pytest.mark.parametrize("module", ["rescue", "fork_server"])
def test_the_quick_modules_import_nothing_slow(module, pytestconfig):
    code = f"import sys; sys.path += sys.argv[1:]; import tower.process.{module}; print(*sys.modules)"
    argv = [sys.executable, "-I", "-S", "-c", code, pytestconfig.rootpath]
    loaded = set(subprocess.check_output(argv, text=True).split())
    assert f"tower.process.{module}" in loaded
    assert not loaded & {"collections", "ctypes", "enum", "os", "psutil", "re", "typing"}
