"""One session with a real engine, through public interfaces alone, that records all the JSON it is given."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.mcp_client import connected
from tests.support.processes import kill_tree
from tests.support.puppets import SCRIPT, Puppet
from tests.support.waiting import until


class Scenario:
    def __init__(self, checkout, scratch):
        self.outputs = []
        """Each is a source, such as a command, and one JSON value that it gave."""
        self.tools = []
        self._shop, self._puppets = scratch / "shop", scratch / "puppets"
        self._met = set()
        self._env = {
            "PATH": os.environ["PATH"],
            "HOME": str(scratch),
            "TOWER_HOME": str(scratch / "state"),
            "PYTHONPATH": str(checkout),
        }
        self._shop.mkdir()
        self._puppets.mkdir()
        shutil.copy(SCRIPT, scratch)
        shutil.copy(Path(__file__).with_name("factory.toml"), self._shop)
        (self._shop / ".env").write_text("KEY=private\n")
        (scratch / ".gitconfig").write_text("[user]\nname = Test\nemail = test@localhost\n")
        commit = "git init -q && git add factory.toml && git commit -qm Begin"
        subprocess.run(commit, shell=True, cwd=self._shop, env=self._env, check=True)

    def __enter__(self):
        serve = [sys.executable, "-m", "tower", "serve"]
        self._engine = subprocess.Popen(serve, cwd=self._shop, env=self._env, stdin=subprocess.DEVNULL)
        return self

    def __exit__(self, *_error):
        try:
            self.tower("stop", "--now")
        finally:
            if self._engine.poll() is None:
                kill_tree(self._engine.pid)
            self._engine.wait()

    def python(self, *arguments, code=0):
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=self._shop, env=self._env, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == code, done
        return done.stdout

    def tower(self, *arguments, code=0):
        return self.python("-m", "tower", *arguments, code=code)

    def record(self, command, *arguments, code=0, flag="--json"):
        """Runs a command, keeps each line of its JSON, and returns the first."""
        lines = [
            json.loads(line)
            for line in self.tower(*command.split(), *arguments, flag, code=code).splitlines()
        ]
        self.outputs += [(f"output of tower {command} {flag}", line) for line in lines]
        return lines[0]

    def call(self, run, tool, /, **arguments):
        return self._keep(tool, run.call(tool, **arguments))

    def play(self):
        until(lambda: self._status()["pid"], "the engine to open")
        self.record("check")
        self._use_the_tools(lead := self._start("lead"))
        self._use_services(lead)
        self._use_the_gate(lead)
        self._hand_on(lead)
        self._stop_and_cancel()
        self.record("run", "right", "work")
        self._work_a_backlog()
        self._read_the_history(lead)

    def _list_tools(self, run):
        async def list_tools():
            async with connected(run) as client:
                return [tool.model_dump(by_alias=True) for tool in (await client.list_tools()).tools]

        self.tools += asyncio.run(list_tools())

    def _use_the_tools(self, lead):
        self._list_tools(lead)
        for tool in ("peers", "status", "sync", "memory_read"):
            self.call(lead, tool)
        self.call(lead, "memory_write", text="notes")
        self.call(lead, "report", summary="Done")
        for tool in ("claim", "release", "wait"):
            self.call(lead, tool, target="a.txt")
        self.call(lead, "mark", kind="done", target="a.txt")
        self.call(lead, "send", to="nobody", body="work")
        self.record("scents")
        answered = lead.later("help", question="Which?")
        question = until(lambda: self._status()["questions"], "the question")[0]
        self.record("status")
        self.tower("answer", question["id"], "That")
        self._keep("help", answered.result(30))

    def _use_services(self, lead):
        service = self.call(lead, "register", template="web", name="a")["id"]
        self.call(lead, "start", id=service)
        self.call(lead, "wait", target=service)
        ready = self._shop.parent / "ready.json"
        self._keep("ready", json.loads(until(lambda: ready.exists() and ready.read_text(), "`ready`")))
        self.call(lead, "services")
        self.record("services")
        for tool in ("stop", "retire"):
            self.call(lead, tool, id=service)
        service = self.record("services register", "web", "b")["id"]
        for verb in ("start", "stop", "retire"):
            self.record(f"services {verb}", service)

    def _use_the_gate(self, lead):
        self.call(lead, "gate", tool="web", input={"url": "https://example.test"})
        self.call(lead, "gate", tool="edit", input={"path": self._env["TOWER_HOME"] + "/x"})
        lead.read(".env")
        lead.edit("copy.txt", "KEY=private")
        for answer in ("deny", "session"):
            verdict = lead.ask_gate("web", url="https://example.test")
            prompt = until(lambda: self.record("gate"), "the prompt")[0]
            self.record("status")
            self.tower("gate", prompt["id"], answer)
            self._keep("gate", verdict.result(30))
        grant = self.record("grants")[0]["id"]
        self.tower("grants", "revoke", grant)

    def _hand_on(self, lead):
        for to in ("judge", "left"):
            self.call(lead, "send", to=to, body="work")
        self.call(lead, "defer", after="1h", body="later")
        lead.say("Handing on")
        lead.say('{"total_cost_usd": 2}')
        dry = until(
            lambda: [each for each in self._status()["itineraries"] if each["needs"]], "the fuel to end"
        )
        self.record("status")
        self.tower("refuel", dry[0]["id"], "5")
        lead.order("exit 0")
        self._settle()
        self.record("labels")
        self.record("doctor")
        self.record("labels clear", "copy.txt")

    def _stop_and_cancel(self):
        run = self._start("apart")
        with (self._shop / "factory.toml").open("a") as file:
            file.write('[agents.added]\ndescription = "New"\n')
        self.record("reload")
        self.record("ground-stop")
        self.record("status")
        self.record("ground-stop", "--release")
        self.tower("cancel", run.id)
        self._settle()
        self.record("retry", run.id)
        self._next_run()
        self.record("ground-stop", "--abort")
        self.tower("ground-stop", "--release")
        self._settle()

    def _work_a_backlog(self):
        """One task is steered, reviewed, merged and reverted, and another is blocked."""
        with (self._shop / "factory.toml").open("a") as file:
            file.write(Path(__file__).with_name("backlog.toml").read_text())
        self.tower("reload")
        self.record("tasks add", "Add a file", "--to", "build", "--key", "first")
        builder = self._next_run()
        self._list_tools(builder)
        self._steer(builder)
        self._keep_notes(builder)
        added = self.call(builder, "add_task", title="Follow it up", body="", key="second", after=["first"])
        assert "task" in added, added
        self.record("tasks edit", "second", "--priority", "1")
        self._finish(builder, "first", "review", made="a.txt")
        self.record("tasks approve", "first")
        self._finish(self._next_run(), "second", "blocked", made="broken")
        for command in ("tasks", "summary", "status"):
            self.record(command)
        self.record("tasks retry", "second")
        self._next_run()
        self.record("tasks drop", "second")
        self._settle()
        self.record("tasks revert", "first")
        (self._shop / "list.md").write_text("- [ ] Tidy up\n")
        self.record("tasks import", "list.md", "--to", "errands")
        at_rest = {"done", "dropped", "review", "blocked"}
        until(
            lambda: {task["state"] for task in json.loads(self.tower("tasks", "--json"))} <= at_rest,
            "every task to come to rest",
        )
        self.record("tasks", "--all")

    def _steer(self, run):
        self.record("tell", "first", "Be brief")
        self.call(run, "status")
        self.record("pause", "first")
        self.record("resume", "first")

    def _keep_notes(self, run):
        self.call(run, "memory_write", text="Use pnpm", shared=True)
        self.record("notes")
        self.record("notes show", "--shared")
        self.record("notes clear", "--shared")

    def _finish(self, run, key, state, *, made):
        run.edit(made, "")
        self.call(run, "report", summary="Done", outcome="done")
        run.order("exit 0")
        until(lambda: json.loads(self.tower("tasks", "show", key, "--json"))["task"]["state"] == state, state)
        self.record("tasks show", key)

    def _read_the_history(self, lead):
        self.tower("stop")
        self.record("status")
        self.record("logs", lead.id)
        self.record("friction")
        self.record("friction", flag="--jsonl")
        events = map(json.loads, self.tower("events").splitlines())
        self.outputs += [(f"event {event.pop('kind')}", event) for event in events]

    def _keep(self, tool, result):
        self.outputs.append((f"result of {tool}", result))
        return result

    def _status(self):
        return json.loads(self.tower("status", "--json"))

    def _settle(self):
        until(
            lambda: all(each["ended_at"] for each in self._status()["itineraries"]), "every itinerary to end"
        )

    def _start(self, target):
        self.record("send", target, "work")
        return self._next_run()

    def _next_run(self):
        def unmet():
            return {each for each in self._puppets.iterdir() if not each.suffix} - self._met

        [folder] = until(unmet, "a run to start")
        self._met.add(folder)
        return Puppet(None, folder)
