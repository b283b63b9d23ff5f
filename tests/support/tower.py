"""A real engine for a test: in a thread, which starts at once, or as `tower serve`, which can be killed."""

import asyncio
import json
import os
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

from tests.support import processes
from tests.support.files import put
from tests.support.puppets import SCRIPT, Puppet, in_background
from tests.support.waiting import until
from tower.cli import reach
from tower.client import control
from tower.client.start import is_running
from tower.engine.core.clock import Clock
from tower.protocol import requests, transcript
from tower.protocol.errors import NoAnswer, NoEngine, TowerError
from tower.protocol.home import Home
from tower.server.main import running

COMMAND = (sys.executable, "-m", "tower")


class MovableClock(Clock):
    """The wall clock, plus however far the test has moved it."""

    def __init__(self):
        self.ahead = 0.0
        self._alarms = {}

    def now(self):
        return time.time() + self.ahead

    def at(self, when, callback):
        def ring():
            del self._alarms[key]
            callback()

        key = object()
        self._alarms[key] = when, ring, super().at(when, ring)
        return lambda: key in self._alarms and self._alarms.pop(key)[2]()

    def move(self, seconds):
        self.ahead += seconds
        for key, (when, ring, cancel) in self._alarms.items():
            cancel()
            self._alarms[key] = when, ring, super().at(when, ring)

    def forget_alarms(self):
        self._alarms.clear()


class Tower:
    """A factory in a folder of its own. Its default runner, `puppet`, is worked by the test."""

    def __init__(self, root, toml, *, files=None, env=None, folder="shop"):
        self.folder = root / folder
        self.file = self.folder / "factory.toml"
        self.puppets = root / f"puppets-{len(list(root.glob('puppets-*')))}"
        for each in (self.folder, self.puppets):
            each.mkdir(parents=True, exist_ok=True)
        for name, text in (files or {}).items():
            self.put(name, text)
        self.rewrite(toml)
        self.home = Home(self.file)
        self.env = {**os.environ, **(env or {})}
        self.clock = MovableClock()
        self.process = None
        self._thread = None
        self._met = set()

    def put(self, name, text):
        return put(self.folder / name, text)

    def rewrite(self, toml):
        """Saves the factory file in one step, as an editor does."""
        toml = dedent(toml)
        if "[defaults]" not in toml:
            toml += "\n[defaults]\n"
        if "runner" not in toml.partition("[defaults]")[2].partition("\n[")[0]:
            toml = toml.replace("[defaults]", '[defaults]\nrunner = "puppet"')
        command = json.dumps(["sh", str(SCRIPT), str(self.puppets)], ensure_ascii=False)
        self.put("factory.new", f"{toml}\n[runners.puppet]\ncommand = {command}\n").replace(self.file)

    def start(self):
        """Runs the engine in a thread of this process, on a clock that `pass_time` moves."""
        opened = Future()

        async def live():
            self.clock.forget_alarms()
            async with running(self.home, "serve", self.clock, self.env) as self.engine:
                self._loop = asyncio.get_running_loop()
                self.engine.lifetime.detach()
                self._loop.call_soon(opened.set_result, None)
                await self.engine.lifetime.over.wait()

        self.home.create()
        self._thread = in_background(asyncio.run, live())
        until(lambda: opened.done() or self._thread.done(), "the engine to open")
        if not opened.done():
            thread, self._thread = self._thread, None
            thread.result()
        return self

    def serve(self, command=COMMAND):
        """Runs the engine as `tower serve`."""
        with open(self.puppets / "engine.log", "ab") as log:
            self.process = subprocess.Popen(
                [*command, "serve"], cwd=self.folder, env=self.env, stdin=subprocess.DEVNULL, stderr=log
            )
        until(lambda: is_running(self.home) or self.process.poll() is not None, "the engine to open")
        assert self.process.poll() is None, self.log
        return self

    @property
    def log(self):
        """What `tower serve` has said."""
        path = self.puppets / "engine.log"
        return path.read_text() if path.exists() else ""

    def kill(self):
        """SIGKILL for an engine that `serve` started."""
        self.process.kill()
        self.process.wait()

    def vanish(self):
        """Ends an engine that `start` started with no farewell, so that its runs freeze as after a crash."""
        self.inside(self.engine.lifetime.over.set)
        self._thread.result(30)
        self._thread = None

    def stop(self, *, now=True):
        with suppress(NoEngine, NoAnswer):
            self.ask("stop", now=now)
        thread, self._thread = self._thread, None
        if thread is not None:
            thread.result(30)
        if self.process is not None:
            self.process.wait(30)
        until(lambda: not is_running(self.home), "the engine to end")

    def close(self):
        try:
            self.stop()
            if self.home.live_folders():
                with suppress(TowerError):
                    reach.clear_leftovers(self.home)
        finally:
            if self.process is not None and self.process.poll() is None:
                processes.kill_tree(self.process.pid)
        assert "Traceback" not in self.log, self.log

    def inside(self, step):
        """Takes a step on the loop of an engine that `start` started."""

        async def take():
            return step()

        return self.wait_inside(take())

    def wait_inside(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    def pass_time(self, seconds):
        """Moves the wall clock, and returns once every alarm that is due has rung."""
        if self._thread is None:
            self.clock.ahead += seconds
        else:
            self.inside(lambda: self.clock.move(seconds))
            self.inside(lambda: None)

    def hurry(self, seconds):
        """Takes time off every timeout that is running, and returns once those that are up have fired."""

        def shorten():
            for countdown in self.engine.context.timers._countdowns:
                if countdown._handle is not None:
                    countdown.pause()
                    countdown._left -= seconds
                    countdown.resume()

        self.inside(shorten)
        self.inside(lambda: None)

    def restart(self):
        """A crash and a new engine, for one that `start` started."""
        self.vanish()
        return self.start()

    def ask(self, op, /, **arguments):
        return control.ask(self.home, requests.BY_NAME[op](**arguments))

    def refusal(self, op, /, **arguments):
        try:
            result = self.ask(op, **arguments)
        except TowerError as error:
            return error
        raise AssertionError(f"{op} was not refused: {result}")

    def cli(self, *arguments, input=None, code=0):
        """Runs the real command in the factory's folder."""
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            input=input or "",
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == code, done
        return done

    def status(self):
        return reach.query(self.home, requests.GetStatus())

    def board(self, topic):
        return self.ask("watch", topics=[topic])[topic]

    def events(self, *kinds):
        return reach.query(self.home, requests.ReadEvents(kinds=list(kinds), limit=100_000))

    def friction(self):
        return reach.query(self.home, requests.SummariseFriction())["by_signal"]

    def scents(self):
        """Each scent's strength, to one place, by its kind and target."""
        return {
            (each["kind"], each["target"]): round(each["intensity"], 1) for each in self.ask("scents.list")
        }

    def transcript(self, id):
        path = Path(self.home.transcript(id))
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return "\n".join(transcript.decode(line)[1] for line in lines)

    def send(self, target, message="work", **options):
        return self.ask("send", target=target, message=message, **options)["itinerary"]

    def fly(self, agent, message="work", **options):
        """Sends to an entry agent, and returns its puppet."""
        self.send(agent, message, **options)
        return self.puppet(agent)

    def runs(self, agent=None):
        return [run for run in self.status()["runs"] if agent in (None, run["agent"])]

    def puppet(self, agent):
        """The oldest run of the agent that the test has not met yet."""

        def unmet():
            run = next(
                (run for run in self.runs(agent) if run["id"] not in self._met and not run["ended_at"]), None
            )
            return run and (self.puppets / run["id"]).exists() and run["id"]

        key = until(unmet, f"a run of {agent}")
        self._met.add(key)
        return Puppet(self, self.puppets / key)

    def itinerary(self, id):
        return reach.query(self.home, requests.GetStatus(itineraries=[id]))["itineraries"][0]

    def ended(self, id):
        return until(lambda: (row := self.itinerary(id))["ended_at"] and row, f"{id} to end", timeout=60)

    def prompts(self, count):
        return until(lambda: len(found := self.ask("gate.list")) == count and found, f"{count} prompts")

    def prompt(self):
        return self.prompts(1)[0]

    def answer(self, answer, **options):
        """Waits for the one prompt, answers it and returns it."""
        prompt = self.prompt()
        self.ask("gate.answer", id=prompt["id"], answer=answer, **options)
        return prompt

    def git(self, *arguments):
        who = ("-c", "user.name=Test", "-c", "user.email=test@localhost")
        done = subprocess.run(["git", *who, *arguments], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done
        return done.stdout.strip()

    def commit_all(self):
        """Makes the factory's folder a repository with one commit."""
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=Begin")
        return self
