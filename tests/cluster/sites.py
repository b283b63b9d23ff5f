"""A cluster for a test: a scheduler, nodes and an engine, each on a host of its own, started by the real commands.

    site.start("a", "b", slots=2)                  # the scheduler and two nodes
    shop = site.shop(merge="auto").serve()         # a `Shop` whose pipeline has `nodes = ["*"]`
    shop.nodes_are(a="up", b="up")
    site.nodes["a"].kill(); site.nodes["a"].start(); site.nodes["b"].host.cut(); shop.kill(); shop.serve()

The test sees every host's folder. The hosts share only the folders through which it works builders and puppets.
"""

import json
import shutil
import signal
from contextlib import closing
from pathlib import Path
from textwrap import dedent

from tests.agents.clis import INSTALLED, KEY
from tests.cluster.hosts import Network
from tests.support.backlog import Shop
from tests.support.files import put_all, toml_table
from tests.support.model_server import ModelServer
from tests.support.puppets import Puppet
from tests.support.tower import COMMAND, Tower
from tests.support.waiting import until
from tower.client.start import is_running

PORT = 8786
PATIENCE = 90
"""Seconds to wait for anything that needs Dask to start: that is slow on a busy machine."""


class Daemon:
    """A command that stays in the foreground on a host. `command` may be changed between starts."""

    def __init__(self, host, *command):
        self.host, self.command, self.program = host, list(command), None
        self._log = host.folder / "daemon.log"

    def start(self):
        assert not self.is_running, f"{self.host} is running already"
        self.program = self.host.spawn(*self.command, log=self._log)
        return self

    @property
    def is_running(self):
        return self.program is not None and self.program.poll() is None

    @property
    def log(self):
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def kill(self, number=signal.SIGKILL):
        """Ends the one process, and returns its status. `host.lose_power` ends its runs as well."""
        self.program.send_signal(number)
        return self.program.wait(PATIENCE)


class _PuppetOnHost(Puppet):
    """Its `host` is where it runs, and it calls Tower on that host's loopback."""

    def request(self, path, body, headers=None):
        with self.host.entered():
            return super().request(path, body, headers)


class _OnEngineHost:
    """Puts a `Tower` on the host `engine`, and gives its factory a `[cluster]` table with the keys in `cluster`.

    `serve` and `cli` run wholly on that host. `start`, which has a movable clock, is only on its network.
    """

    def __init__(self, site, toml, *, cluster=None, env=None, **options):
        self.site, self.host = site, site.host("engine")
        self.cluster = {"address": site.address, "keys": str(site.keys_on(self.host)), **(cluster or {})}
        folder = self.host.folder.relative_to(site.root) / f"shop-{len(site.towers)}"
        super().__init__(site.root, toml, folder=folder, **options)
        self.env = {**self.host.env, **(env or {})}

    def rewrite(self, toml):
        super().rewrite(f"{dedent(toml)}\n{toml_table('cluster', self.cluster)}")

    def start(self):
        with self.host.entered():
            return super().start()

    def serve(self, command=COMMAND):
        log = self.puppets / "engine.log"
        self.process = self.host.spawn(*command, "serve", cwd=self.folder, env=self.env, log=log)
        until(lambda: is_running(self.home) or self.process.poll() is not None, "the engine", PATIENCE)
        assert self.process.poll() is None, self.log
        return self

    def cli(self, *arguments, input=None, code=0):
        return self.host.run(
            *COMMAND, *arguments, cwd=self.folder, env=self.env, input=input or "", code=code
        )

    def puppet(self, agent):
        puppet = _PuppetOnHost(self, self.puppets / super().puppet(agent).id)
        puppet.host = self.site.hosts[Path(puppet.env["HOME"]).parent.name]
        return puppet

    def nodes(self):
        """The rows of `tower cluster --json`, by name. Asking a running engine directly saves starting Python."""
        if is_running(self.home):
            return {row["name"]: row for row in self.ask("cluster")["nodes"]}
        return {row["name"]: row for row in json.loads(self.cli("cluster", "--json").stdout)}

    def nodes_are(self, **states):
        """Waits until each named node has that state, and returns every row."""
        rows = {}

        def match():
            rows.update(self.nodes())
            return all(name in rows and rows[name]["state"] == state for name, state in states.items())

        try:
            until(match, f"the nodes to be {states}", PATIENCE, pause=0.05)
        except AssertionError as error:
            error.add_note(f"They are {rows}")
            raise
        return rows

    def close(self):
        """Whatever runs ends with its host, so no node has to answer."""
        if self._thread is not None:
            self.vanish()
        if self.process is not None:
            self.kill()


class ClusterTower(_OnEngineHost, Tower):
    pass


class ClusterShop(_OnEngineHost, Shop):
    pass


class Site(Network):
    """TOWER_HOME of this process must be that of the host `engine`, for a `Tower` to find its state."""

    def __init__(self, root, keys):
        super().__init__(root / "hosts")
        self.root, self.keys, self.nodes, self.towers = root, keys, {}, []
        host = self.host("scheduler")
        listen = f"{host.address}:{PORT}"
        self.address = f"tls://{listen}"
        self.scheduler = Daemon(
            host, *COMMAND, "cluster", "scheduler", "--keys", self.keys_on(host), "--listen", listen
        )

    def keys_on(self, host):
        """The host's own copy of the keys."""
        if not (copy := host.home / "keys").exists():
            shutil.copytree(self.keys, copy)
        return copy

    def node(self, name, *, slots=2, tags=(), env=None, command=COMMAND):
        """A node that has yet to start, on a host of the same name."""
        host = self.host(name)
        host.env |= env or {}
        options = ["--keys", self.keys_on(host), "--listen", host.address, "--name", name, "--slots", slots]
        options += [f"--tag={tag}" for tag in tags]
        self.nodes[name] = Daemon(host, *command, "cluster", "node", self.address, *options)
        return self.nodes[name]

    def start(self, *names, **options):
        """Adds nodes with the options of `node`, and starts whatever is not running. Waits only for the scheduler."""
        for name in names:
            self.node(name, **options)
        for daemon in (self.scheduler, *self.nodes.values()):
            if not daemon.is_running:
                daemon.start()
        scheduler = self.scheduler
        until(lambda: scheduler.host.listens(PORT) or not scheduler.is_running, "the scheduler", PATIENCE)
        assert scheduler.is_running, scheduler.log
        return self

    def install(self, name, *clis):
        """Gives a host real CLIs, before its node starts, and returns the scripted model on its loopback.

        `runner_for` gives the factory's table. Every host's model has the same URL.
        """
        host = self.host(name)
        with host.entered():
            model = self.enter_context(ModelServer(port=8100))
        for cli in clis:
            (host.bin / cli.name).symlink_to(INSTALLED / cli.name)
            host.env[cli.key_name] = KEY
            put_all(host.home, cli.settings(model.url))
        return model

    def factory(self, toml, **options):
        """A `Tower` whose engine has yet to start. Worktrees need `commit_all` first."""
        return self._closed_at_end(ClusterTower(self, toml, **options))

    def shop(self, toml="", **options):
        """A `Shop` whose engine has yet to start."""
        return self._closed_at_end(ClusterShop(self, toml, **{"nodes": ["*"], **options}))

    def _closed_at_end(self, tower):
        self.towers.append(tower)
        return self.enter_context(closing(tower))

    def logs(self):
        """What each process has said, by its host's name."""
        logs = {each.host.name: each.log for each in (self.scheduler, *self.nodes.values())}
        return logs | {"engine": "".join(tower.log for tower in self.towers)}


def runner_for(cli, model):
    """The factory's table for a CLI that `Site.install` gave a host."""
    table = f"runners.{cli.name}"
    keys = {"cli": cli.name, "env_from": [cli.key_name]}
    return toml_table(table, keys) + toml_table(f"{table}.env", cli.env(model.url))
