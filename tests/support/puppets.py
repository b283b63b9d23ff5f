"""The test's end of a real run whose runner is `puppet.sh`."""

import itertools
import json
import os
import shlex
from concurrent.futures import Future
from http.client import HTTPConnection
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

from tests.support.waiting import until

SCRIPT = Path(__file__).with_name("puppet.sh")
ASKS = [
    "sh",
    "-c",
    """exec curl -s --noproxy '*' -H "Authorization: Bearer $TOWER_TOKEN" """
    """-d '{"question": "Which way?"}' "${TOWER_MCP_URL%/mcp}/call/help" """,
]
"""A runner that asks the operator one question, and ends with the answer."""


def in_background(work, *arguments, **named):
    future = Future()

    def run():
        try:
            future.set_result(work(*arguments, **named))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


class Holder:
    """Whoever has a token for the agent API."""

    def __init__(self, url, token):
        self.url, self.token = url, token

    def request(self, path, body, headers=None):
        """Sends a request, and returns its connection without waiting for the answer."""
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=60)
        data = body if isinstance(body, bytes) else json.dumps(body)
        connection.request("POST", path, data, {"Authorization": f"Bearer {self.token}", **(headers or {})})
        return connection

    def post(self, path, body, headers=None):
        connection = self.request(path, body, headers)
        try:
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read())
        finally:
            connection.close()

    def call(self, tool, /, **arguments):
        """The tool's result, or its refusal."""
        return self.post(f"/call/{tool}", arguments)[1]

    def later(self, tool, /, **arguments):
        return in_background(self.call, tool, **arguments)


class Puppet(Holder):
    def __init__(self, tower, folder):
        self.id = folder.name
        self.stdin = (folder / "stdin").read_bytes().decode()
        pairs = os.fsdecode((folder / "env").read_bytes()).split("\0")[:-1]
        self.env = dict(pair.split("=", 1) for pair in pairs)
        self.cwd = Path(self.env["PWD"])
        self._tower, self._folder, self._numbers = tower, folder, itertools.count()
        super().__init__(self.env["TOWER_MCP_URL"], self.env["TOWER_TOKEN"])

    @property
    def row(self):
        return self._tower.ask("run", id=self.id)["run"]

    @property
    def flights(self):
        return json.loads(Path(self.env["TOWER_FLIGHT"]).read_bytes())["flights"]

    @property
    def label(self):
        return self.row["taint"]

    def send(self, to, body="work"):
        result = self.call("send", to=to, body=body)
        assert "flight" in result, result
        return result["flight"]

    def gate(self, tool, /, **input):
        return self.call("gate", tool=tool, input=input)

    def ask_gate(self, tool, /, **input):
        """For a call that will be held: a future of the verdict."""
        return self.later("gate", tool=tool, input=input)

    def read(self, path):
        assert (verdict := self.gate("read", path=str(path)))["allowed"], verdict

    def edit(self, path, text):
        assert (verdict := self.gate("edit", path=str(path)))["allowed"], verdict
        (self.cwd / path).parent.mkdir(parents=True, exist_ok=True)
        (self.cwd / path).write_text(text)

    def shell(self, command):
        """Asks the gate, then runs the command."""
        assert (verdict := self.gate("shell", command=command))["allowed"], verdict
        return self.sh(command)

    def order(self, script):
        """Has the runner's own shell run a script, without waiting for it."""
        name = f"order-{next(self._numbers)}"
        (self._folder / name).write_bytes(os.fsencode(script))
        orders = os.open(self._folder / "orders", os.O_WRONLY | os.O_NONBLOCK)
        os.write(orders, f"{name}\n".encode())
        os.close(orders)

    def sh(self, command):
        """Runs a command inside the run, unasked. Returns its exit code and all that it printed."""
        done = self._folder / f"done-{next(self._numbers)}"
        to = shlex.quote(str(done))
        self.order(f"( {command}\n) >{to}.out 2>&1 </dev/null; echo $? >{to}.new; mv {to}.new {to}")
        until(done.exists, f"`{command}` to end")
        return int(done.read_text()), Path(f"{done}.out").read_text(errors="replace")

    def say(self, line):
        self.order(f"printf '%s\\n' {shlex.quote(line)}")

    def spend(self, usd):
        """Reports a running total, and waits until the engine has counted it."""
        self.say(json.dumps({"total_cost_usd": usd}))
        until(lambda: self.row["cost_usd"] == usd, f"${usd} to be counted")

    def until(self, **wanted):
        def matching():
            row = self.row
            return all(row[key] == value for key, value in wanted.items()) and row

        return until(matching, f"{self.id} to have {wanted}")

    def ended(self):
        return until(lambda: (row := self.row)["ended_at"] and row, f"{self.id} to end")

    def exit(self, code=0):
        self.order(f"exit {code}")
        return self.ended()
