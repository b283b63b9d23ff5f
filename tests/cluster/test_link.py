"""The connection to nodes through Dask: broken links, a dead scheduler, and who is refused."""

import asyncio
import socket
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from tests.cluster.sites import PATIENCE, PORT, Daemon
from tests.support.probes import greeting, states_are
from tests.support.waiting import eventually, until
from tower import __version__
from tower.cluster import keys as key_files
from tower.cluster.opening import open_cluster, survey

ROOT = Path(__file__).parents[2]
WITH_PROBE = """
import tower.cluster.serving
from tests.support.probes import Probe
tower.cluster.serving.open_served = Probe.open
"""
TOWER = "from tower.cli.entry import main; main()"
DASK = "from distributed.cli.dask_worker import main; main()"


def python(*statements):
    return [sys.executable, "-c", "\n".join([f"import sys; sys.path.insert(0, {str(ROOT)!r})", *statements])]


def plain_worker(site, name, prelude):
    """Starts `dask worker`, with fewer threads than slots."""
    host = site.host(name)
    keys = site.keys_on(host)
    site.nodes[name] = Daemon(
        host,
        *python(prelude, DASK),
        *(
            site.address,
            "--protocol=tls",
            "--host",
            host.address,
            "--name",
            name,
            "--no-nanny",
            "--nthreads=1",
        ),
        *("--no-dashboard", "--dashboard-address=127.0.0.1:0", "--resources", "runs=2 tag:gpu=1"),
        *("--tls-ca-file", keys / "ca.pem", "--tls-cert", keys / "cert.pem", "--tls-key", keys / "key.pem"),
    )


def on_engine_host(site, scenario):
    with site.host("engine").entered():
        asyncio.run(asyncio.wait_for(scenario(), 2 * PATIENCE))


@asynccontextmanager
async def engine(site, lease=30.0, keys=None):
    cluster = open_cluster(site.address, keys or site.keys, greeting(lease), lambda channel: channel)
    try:
        yield cluster
    finally:
        await cluster.close()


async def fault_says(cluster, text):
    await eventually(lambda: text in (cluster.status().fault or ""), f"the fault {text!r}", PATIENCE)


async def slot_tasks_are(site, counts):
    """Waits until the scheduler runs that many on each node."""
    while {node.name: node.used for node in (await survey(site.address, site.keys)).nodes} != counts:
        pass


def test_requests_and_slots_outlast_a_cut_link_and_the_scheduler(site):
    site.start("a", slots=2, command=python(WITH_PROBE, TOWER))
    node = site.nodes["a"]

    async def scenario():
        async with engine(site, lease=2.0) as cluster:
            channel = cluster.channel("a")
            assert [await cluster.place(key, ["*"]) for key in "12"] == ["a", "a"]

            node.host.cut()
            waiting = asyncio.gather(channel.call("record", "once"), channel.call("echo", bytes(3_000_000)))
            await eventually(lambda: cluster.status().nodes[0].silent_for > 2.1)
            assert cluster.status().nodes[0].state == "silent"
            node.host.restore()
            await waiting

            site.scheduler.kill()
            await fault_says(cluster, "no scheduler answers")
            await channel.call("record", "no scheduler")
            third = asyncio.create_task(cluster.place("3", ["*"]))
            site.scheduler.start()
            await slot_tasks_are(site, {"a": 2})
            assert not third.done()
            cluster.release("1")
            assert await third == "a"

            seen = await channel.call("history")
            assert [each for each in seen if each not in ("lapsed", "renewed")] == ["once", "no scheduler"]
            assert seen[: seen.index("once")][-1:] == ["lapsed"], seen
        await slot_tasks_are(site, {"a": 0})

    on_engine_host(site, scenario)
    for daemon in (site.scheduler, node):
        with daemon.host.entered():
            sockets = subprocess.check_output(
                ["ss", "--listening", "--tcp", "--numeric", "--no-header"], text=True
            )
        hosts = sorted(line.split()[3].rpartition(":")[0] for line in sockets.splitlines())
        assert hosts == ["127.0.0.1", daemon.host.address]
        assert "Traceback" not in daemon.log


def test_a_plain_worker_serves_and_others_are_refused_with_the_reason(site, tmp_path):
    plain_worker(site, "plain", WITH_PROBE)
    plain_worker(site, "older", "import tower; tower.__version__ = '0.0.1'")
    plain_worker(site, "bare", "sys.modules['tower'] = None")
    site.start()
    key_files.create(foreign := tmp_path / "foreign")

    async def scenario():
        async with engine(site, keys=foreign) as cluster:
            await fault_says(cluster, "another authority")
            cluster.reconfigure(site.address, tmp_path / "absent", 30.0)
            await fault_says(cluster, "there is no folder of keys")
            cluster.reconfigure(site.address, site.keys, 30.0)
            nodes = await states_are(cluster, PATIENCE, plain="up", older="refused", bare="refused")
            assert f"has Tower 0.0.1, and this is Tower {__version__}" in nodes["older"].why
            assert "does not have Tower" in nodes["bare"].why
            assert [await cluster.place(key, ["gpu"]) for key in "12"] == ["plain", "plain"]
            assert await cluster.channel("plain").call("echo", 1) == 1

        (foreign / "ca.pem").write_bytes((site.keys / "ca.pem").read_bytes())
        assert "refused this certificate" in (await survey(site.address, foreign)).fault
        await eventually(lambda: "its certificate is from another authority" in site.scheduler.log)

    on_engine_host(site, scenario)

    context = ssl.create_default_context(cafile=site.keys / "ca.pem")
    context.check_hostname = False
    with site.host("engine").entered():
        plain = socket.create_connection((site.scheduler.host.address, PORT), PATIENCE)
    with context.wrap_socket(plain) as anonymous, suppress(ssl.SSLError, ConnectionResetError):
        assert anonymous.recv(1) == b""
    until(lambda: "it has no certificate" in site.scheduler.log)

    twin = site.node("twin")
    twin.command[twin.command.index("twin")] = "plain"
    assert twin.start().program.wait(PATIENCE) != 0
    assert "a node named plain is running already" in twin.log


def test_a_node_can_listen_at_an_ipv6_address(site):
    if not socket.has_ipv6 or not Path("/proc/net/if_inet6").exists():
        pytest.skip("this machine has no IPv6")
    node = site.node("a")
    node.command[node.command.index("--listen") + 1] = "::1"
    node.start()
    until(lambda: "no scheduler answers" in node.log or not node.is_running, "the node to start", PATIENCE)
    assert node.is_running, node.log
