"""Each run's `TOWER_PORT`."""

import socket

from tower.node.launches.ports import RunPorts


def test_live_runs_have_distinct_free_ports_across_a_crash(tower):
    shop = tower("[agents.coder]\nentry = true")
    runs = [shop.fly("coder"), shop.fly("coder")]
    shop.restart()
    runs.append(shop.fly("coder"))
    ports = {int(run.env["TOWER_PORT"]) for run in runs}
    assert len(ports) == 3
    for port in ports:
        socket.create_server(("127.0.0.1", port)).close()


def test_ports_stay_distinct_when_the_kernel_offers_one_again(tmp_path):
    """Among 1,000 ports from the kernel alone, dozens are repeats."""
    folders = [tmp_path / str(number) for number in range(1000)]
    for folder in folders:
        folder.mkdir()
    before, after = RunPorts(), RunPorts()
    ports = [before.assign(folder) for folder in folders[:500]]
    for folder in folders[:500]:
        after.adopt(folder)
    ports += [after.assign(folder) for folder in folders[500:]]
    assert len(set(ports)) == len(folders)
