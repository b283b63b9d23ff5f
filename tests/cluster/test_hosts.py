"""The other tests prove nothing unless the hosts are as separate as real ones."""

import socket
import subprocess
import sys

import pytest

from tests.support.processes import is_alive
from tests.support.waiting import until


def test_a_host_sees_no_other_hosts_files_or_processes_and_has_no_route_out(network):
    one, other = network.host("one"), network.host("other")
    other.spawn("sleep", "987", log=other.folder / "log")
    until(other.processes)

    assert one.run("ls", network.folder).stdout == "one\n"
    assert "987" not in one.run("ps", "-e", "-o", "args").stdout
    assert [line.split()[0] for line in one.run("ip", "route").stdout.splitlines()] == ["192.0.2.0/24"]
    one.run("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true")


@pytest.mark.parametrize("whole", [True, False])
def test_a_cut_link_is_silent_and_a_connection_outlives_it(network, whole):
    one, other = network.host("one"), network.host("other")
    ends = () if whole else (other,)
    with other.entered():
        server = socket.create_server((other.address, 80))
    with one.entered():
        client = socket.create_connection((other.address, 80), timeout=30)
    with server, client, server.accept()[0] as served:
        one.cut(*ends)
        client.sendall(b"late")
        served.settimeout(0.1)
        with pytest.raises(TimeoutError):
            served.recv(4)

        one.restore(*ends)
        served.settimeout(30)
        assert served.recv(4) == b"late"


def test_a_small_disk_fills(network):
    host = network.host("one")
    host.shrink_disk(1)
    filler = host.fill_disk()
    write = ("cp", "/bin/true", host.state)

    assert "No space left" in host.run(*write, code=1).stderr
    filler.unlink()
    host.run(*write)


def test_nothing_outlives_a_killed_test(tmp_path, pytestconfig):
    script = """if True:
        import pathlib, sys
        from tests.cluster.hosts import Network
        host = Network(pathlib.Path(sys.argv[1])).host("one")
        program = host.spawn("sleep", "987", log=host.folder / "log")
        print(host.pid, program.pid, program.process.pid, flush=True)
        input()
    """
    argv, pipe = [sys.executable, "-c", script, tmp_path], subprocess.PIPE
    with subprocess.Popen(argv, cwd=pytestconfig.rootpath, stdin=pipe, stdout=pipe) as test:
        pids = [int(pid) for pid in test.stdout.readline().split()]
        assert [is_alive(pid) for pid in pids] == [True] * 3
        test.kill()

    until(lambda: not any(map(is_alive, pids)), "the host to go")
