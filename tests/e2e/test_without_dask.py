"""A factory with no `[cluster]` table never imports Dask."""

import pytest

from tests.support.backlog import Shop

pytestmark = pytest.mark.slow


def test_no_process_imports_dask_without_a_cluster(tmp_path):
    (traps := tmp_path / "traps").mkdir()
    for package in ("dask", "distributed"):
        (traps / f"{package}.py").write_text("open(__file__ + '.imported', 'w').close()\nraise ImportError\n")
    shop = Shop(tmp_path, merge="auto", verify=["true"], env={"PYTHONPATH": str(traps)})
    try:
        shop.serve()
        shop.add("a", "write a.txt", "report done")
        shop.cli("tasks", "run")
        shop.reaches("a", "done")
        assert "no cluster" in shop.cli("cluster", code=2).stderr
        shop.cli("doctor")
        shop.cli("--help")
    finally:
        shop.close()
    assert list(traps.glob("*.imported")) == []
