"""A real engine whose runners are the real CLIs, in a scratch home, talking to the scripted model.

def test_it(field, cli):
    field.open(cli)
    script = field.script(cli.shell("touch done"))
    assert field.fly(script)["state"] == "succeeded"
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import tomlkit

from tests.agents.clis import CLIS, GEMINI, INSTALLED, KEY, PINNED
from tests.agents.warm_engine import WarmEngine
from tests.support.files import put, put_all
from tests.support.processes import kill_tree, working_in
from tests.support.waiting import until
from tower.client.control import ask
from tower.client.start import is_running
from tower.protocol import requests, transcript
from tower.protocol.home import Home
from tower.protocol.task_requests import ListTasks

PATIENCE = 120
"""Seconds to wait for anything that a CLI does: they start slowly on a busy machine."""
_PAUSE = 0.05
"""Each look is a request to the engine, which takes the processor from the CLIs."""
_LIVE = ("running", "held", "frozen")


def link_system_programs(folder):
    """Fill a folder to stand for PATH, without any agent CLI that this machine may have of its own."""
    missing = [cli.name for cli in CLIS if not (INSTALLED / cli.name).exists()]
    assert not missing, (
        f"{', '.join(missing)} not in {INSTALLED}; delete .cache/agents, then make test-agents"
    )
    folder.mkdir(exist_ok=True)
    found = {path.name: path for place in os.defpath.split(os.pathsep) for path in Path(place).iterdir()}
    found |= {name: Path(path) for name in ("node", "git", "curl", "bwrap") if (path := shutil.which(name))}
    for name in found.keys() - {cli.name for cli in CLIS}:
        (folder / name).symlink_to(found[name])
    return folder


class Airfield:
    def __init__(self, root, model, system_programs, cache):
        self.root, self.model = root, model
        self.work, self.user_home, self.bin = root / "work", root / "home", root / "bin"
        for folder in (self.work, self.user_home, self.bin, root / "tmp"):
            folder.mkdir()
        self.home = Home(self.work / "factory.toml")
        self.engine = None
        self.starts_warm = False
        """Whether the engine is a `WarmEngine`. One that needs its own /etc never is."""
        self.given = set()
        """The names of the files from `put`."""
        self.env = {
            "PATH": f"{self.bin}{os.pathsep}{system_programs}",
            "HOME": str(self.user_home),
            "TMPDIR": str(root / "tmp"),
            "XDG_CACHE_HOME": str(cache),
            "TOWER_HOME": os.environ["TOWER_HOME"],
            "LANG": "C.UTF-8",
        }
        for cli in CLIS:
            (self.bin / cli.name).symlink_to(INSTALLED / cli.name)
            self.env[cli.key_name] = KEY
            put_all(self.user_home, cli.settings(model.url))
        put(self.user_home / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
        self.git("init")
        self.git("commit", "--allow-empty", "--message", "Begin")

    def take_shortcuts(self):
        """Save the seconds that go on imports, on Gemini's `--version`, and on its launcher, which only respawns it."""
        self.starts_warm = True
        version = f'[ "$1" != --version ] || exec echo {PINNED["@google/gemini-cli"]}'
        self.wrap(GEMINI, f"{version}\nexport GEMINI_CLI_NO_RELAUNCH=true")

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.work, env=self.env, text=True, stderr=-2)

    def tower(self, *arguments):
        """Run the `tower` command to its end, as the operator."""
        argv = self.managed(sys.executable, "-m", "tower", *arguments)
        return subprocess.run(argv, cwd=self.work, env=self.env, capture_output=True, text=True, timeout=300)

    def managed(self, *argv):
        """Give a command a mount namespace of its own, where /etc also has whatever is in `root/etc`."""
        if not (self.root / "etc").exists():
            return list(argv)
        entries = {path.name: path for etc in (Path("/etc"), self.root / "etc") for path in etc.iterdir()}
        mounts = ["--dev-bind", "/", "/", "--tmpfs", "/etc"]
        for name, path in entries.items():
            source = ("--symlink", os.readlink(path)) if path.is_symlink() else ("--ro-bind", str(path))
            mounts += (*source, f"/etc/{name}")
        return ["bwrap", *mounts, *argv]

    def put(self, files):
        """Write files under `home/`, `work/` or `etc/`."""
        self.given.update(files)
        return put_all(self.root, files)

    def wrap(self, cli, commands):
        """Put shell commands before the CLI starts. They can name the real program as `$real`."""
        (self.bin / cli.name).unlink()
        script = f'#!/bin/sh\nreal="{INSTALLED / cli.name}"\n{commands}\nexec "$real" "$@"\n'
        put(self.bin / cli.name, script).chmod(0o755)

    def uninstall_all_but(self, cli):
        for other in set(CLIS) - {cli}:
            (self.bin / other.name).unlink()

    def open(self, cli=None, /, *, agent=None, agents=None, runner=None, **tables):
        """Write a factory, and start its engine. Each CLI is a runner under its own name.

        Its agents are `agents`, or else one, named `agent`, with the settings in `agent`. `cli` is their
        default runner, `runner` adds settings to every runner, and `tables` are the file's other tables.
        """
        runners = {
            each.name: {"cli": each.name, "env": each.env(self.model.url), "env_from": [each.key_name]}
            | (runner or {})
            for each in CLIS
        }
        factory = {
            **tables,
            "defaults": ({"runner": cli.name} if cli else {}) | tables.get("defaults", {}),
            "runners": runners | tables.get("runners", {}),
            "agents": {
                name: {"entry": True, "prompt": "Do as the flight says."} | settings
                for name, settings in (agents or {"agent": agent or {}}).items()
            },
        }
        put(self.work / "factory.toml", tomlkit.dumps(factory))
        self.start()

    def start(self):
        log = self.root / "engine.out"
        if self.starts_warm and not (self.root / "etc").exists():
            self.engine = WarmEngine(self.work, self.env, log)
        else:
            argv = self.managed(sys.executable, "-m", "tower", "serve")
            with log.open("a") as file:
                self.engine = subprocess.Popen(argv, cwd=self.work, env=self.env, stdout=file, stderr=file)
        self.until(lambda: is_running(self.home) or self.engine.poll() is not None, "the engine to start")
        assert self.engine.poll() is None, log.read_text()

    def crash(self):
        self.engine.kill()
        self.engine.wait()

    def end_processes(self):
        if self.engine:
            kill_tree(self.engine.pid)
            self.engine.wait()
            self.engine = None
        for pid in working_in(self.root):
            kill_tree(pid)

    def run_processes(self):
        """The pids of all that works in the project's folder, but for the engine."""
        return set(working_in(self.work)) - {self.engine.pid}

    def close(self):
        """End whatever flies. What is printed here is shown when the test has failed."""
        self.end_processes()
        for path in (*self.root.glob("*.out"), *self.root.glob("state/*/transcripts/*")):
            print(f"--- {path.name}\n{path.read_text().replace(transcript.MARK, '')[-6000:]}")

    def ask(self, op, **arguments):
        return ask(self.home, requests.BY_NAME[op](**arguments))

    def until(self, predicate, what):
        return until(predicate, what, PATIENCE, _PAUSE)

    def script(self, *steps):
        return self.model.script(steps)

    def send(self, script, to="agent", *, saying="", **options):
        """Start an itinerary whose first run follows the script, and return its id."""
        return self.ask("send", target=to, message=f"{script.cue} {saying}", **options)["itinerary"]

    def runs(self, itinerary):
        return [run for run in self.ask("status")["runs"] if run["itinerary"] == itinerary]

    def run(self, itinerary, *states):
        """The operator's view of the itinerary's first run, once it is in one of any states given."""

        def view():
            runs = self.runs(itinerary)
            assert not (runs and states and runs[0]["state"] not in (*_LIVE, *states)), self.details(runs[0])
            return runs and (not states or runs[0]["state"] in states) and self.details(runs[0])["run"]

        return self.until(view, f"a run that is {' or '.join(states) or 'started'}")

    def tasks(self):
        return ask(self.home, ListTasks())["tasks"]

    def details(self, run):
        return self.ask("run", id=run["id"])

    def landed(self, itinerary):
        """Wait for the itinerary to end, and return the operator's view of each of its runs."""

        def has_ended():
            listed = self.ask("status")["itineraries"]
            return any(each["id"] == itinerary and each["state"] != "flying" for each in listed)

        self.until(has_ended, "the itinerary to end")
        return [self.details(run)["run"] for run in self.runs(itinerary)]

    def fly(self, script, to="agent", **options):
        """Fly one run to its end. Nobody is at the gate, so a call that it holds is denied at once."""
        [run] = self.landed(self.send(script, to, attended=False, **options))
        return run

    def fly_bare(self, cli, message, arguments=None, env=None):
        """Run a CLI as its user would without Tower, and return whether it succeeded."""
        argv = self.managed(str(self.bin / cli.name), *(arguments or cli.bare).split())
        with open(self.root / "bare.out", "a") as log:
            ended = subprocess.run(
                argv,
                input=message.encode(),
                cwd=self.work,
                env=self.env | (cli.env(self.model.url) if env is None else env),
                stdout=log,
                stderr=log,
                timeout=PATIENCE,
            )
        return ended.returncode == 0

    def prompt(self):
        """The one prompt at the gate, once there is one."""
        [prompt] = self.until(lambda: self.ask("gate.list"), "a prompt at the gate")
        return prompt

    def answer(self, answer):
        self.ask("gate.answer", id=self.prompt()["id"], answer=answer)

    def events(self, kind):
        return self.ask("events", kinds=[kind])

    def transcript(self, run):
        """Its lines, each as its kind and its text."""
        with open(self.home.transcript(run["id"]), "rb") as file:
            return [transcript.decode(line) for line in file]

    def fetch(self, marker):
        """An outbound command that leaves proof: a file of that name, and a request in `model.pages`."""
        return f"curl -s -o {marker} {self.model.url}/page/{marker}"

    def markers(self):
        """The markers, named `marker-*`, of the commands from `fetch` that ran."""
        fetched = sorted(page.removeprefix("/page/") for page in self.model.pages)
        assert sorted(path.name for path in self.work.glob("marker-*")) == fetched
        return fetched
