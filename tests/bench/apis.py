"""What a request costs: at the gate, at the scent field, and from a command."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from functools import partial
from itertools import count
from urllib.parse import urlsplit

from tests.bench import floors
from tests.bench.rig import ROOT, TOWER, ahead, interleaved, soon, timed, within

SAY_WHERE = 'echo "$TOWER_MCP_URL $TOWER_TOKEN" > api.new; mv api.new api; exec sleep 900'


class Line:
    """One kept-alive connection, with as little as can be on the client's side."""

    def __init__(self, port, token=""):
        self.port, self.token = port, token
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def post(self, path, data, expected, end=b"}"):
        body = json.dumps(data)
        head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {self.token}\r\n"
        head += "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
        self._socket.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        reply = b""
        while not reply.endswith(end):
            reply += (more := self._socket.recv(65536))
            assert more, reply
        assert expected in reply, reply

    def close(self):
        self._socket.close()


def line_to(shop):
    shop.send("a")
    soon((shop.folder / "api").exists)
    url, token = (shop.folder / "api").read_text().split()
    return Line(urlsplit(url).port, token)


def quietly(*argv, **options):
    return timed(subprocess.run, argv, check=True, stdout=subprocess.DEVNULL, **options)


def bare_server(rig):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    rig.background(sys.executable, "-c", floors.HTTP_SERVER, str(port))
    soon(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
    return Line(port)


def gate(rig):
    shop = rig.as_claude(SAY_WHERE).serve()
    shop.put("src/cart.py", "")
    tower, bare, numbers = line_to(shop), bare_server(rig), count()

    def hook(tool, **arguments):
        return {
            "hook_event_name": "PreToolUse",
            "tool_name": tool,
            "tool_input": arguments,
            "tool_use_id": f"u{next(numbers)}",
        }

    def ask(tool, **arguments):
        return lambda: timed(tower.post, "/hook", hook(tool, **arguments), b'"allow"')

    calls = {
        "a read": ask("Read", file_path="src/cart.py"),
        "an edit, with its claim": ask("Edit", file_path="src/cart.py"),
        "`pytest -q src`, with its event": ask("Bash", command="pytest -q src"),
        "the same, with a command not seen before": lambda: ask(
            "Bash", command=f"pytest -q src -k t{next(numbers)}"
        )(),
    }
    floor, *ours = interleaved(
        3 * rig.size.calls, lambda: timed(bare.post, "/", hook("Read"), b"200"), *calls.values()
    )
    for name, took in zip(calls, ours, strict=True):
        yield within(f"the gate by HTTP hook: {name}", took, "a bare request", floor, 4)

    api = shop.put("address", f"127.0.0.1 {tower.port} {tower.token} 60")
    payload = json.dumps(hook("Read", file_path="src/cart.py")).encode()
    lean = (sys.executable, "-I", "-S")
    ours, floor = interleaved(
        rig.size.calls,
        partial(quietly, *lean, ROOT / "tower/runners/launch/hook_client.py", api, input=payload),
        partial(quietly, *lean, "-c", floors.SOCKET, str(bare.port), input=payload),
    )
    yield within("the gate by command hook", ours, "`python -I -S` with a socket", floor, 1.5)


def idle_messages(rig):
    """The hook of a run that has no message, while many wait for another run."""
    ours = rig.as_claude(SAY_WHERE).serve()
    without = rig.as_claude(SAY_WHERE).serve(
        (sys.executable, "-P", str(ROOT / "tests/bench/engine_without_messages.py"))
    )
    lines, numbers = [line_to(ours), line_to(without)], count()
    other = ours.send("a")
    for _ in range(rig.size.calls):
        ours.ask("tell", id=other, text="Wait.")

    def ask(line):
        hook = {"hook_event_name": "PreToolUse", "tool_name": "Read", "tool_use_id": f"u{next(numbers)}"}
        return timed(line.post, "/hook", hook | {"tool_input": {"file_path": "cart.py"}}, b'"allow"')

    took, floor = interleaved(3 * rig.size.calls, *(partial(ask, line) for line in lines))
    yield within("the gate's hook with no message waiting", took, "an engine without messages", floor, 1.1)


def fill(shop, scents):
    for number in range(scents):
        shop.ask("scents.mark", kind="done", target=f"t{number:05}")
    return shop


def claims(rig):
    many, numbers = rig.size.scents, count()

    def over_mcp(scents):
        line = line_to(fill(rig.flying(["sh", "-c", SAY_WHERE]).serve(), scents))

        def call(tool, expected):
            params = {"name": tool, "arguments": {"target": "src/cart.py"}}
            line.post(
                "/mcp",
                {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
                expected,
                b"0\r\n\r\n",
            )

        return lambda: (timed(call, "claim", b'"claimed":true'), call("release", b'"released":true'))[0]

    full, light = interleaved(3 * rig.size.calls, over_mcp(many), over_mcp(100))
    yield within(f"a claim over MCP, at {many:,} scents", full, "at 100", light, 1.5)

    shop = fill(rig.factory("[agents.a]\nentry = true").start(), many)
    run = shop.engine.live_runs.runs[shop.fly("a").id]
    scent = {"kind": "done", "run": "r", "intensity": 1.0, "at": time.time()}
    file = shop.put("scents.json", json.dumps([{**scent, "target": f"t{number}"} for number in range(many)]))

    async def twenty():
        scents, began = shop.engine.scents, time.perf_counter()
        for _ in range(20):
            assert scents.claim(run, await scents.target(run, f"src/{next(numbers)}.py")).at
        return (time.perf_counter() - began) / 20

    loop = shop.inside(asyncio.get_running_loop)
    ours, locked = interleaved(
        rig.size.calls // 3,
        lambda: asyncio.run_coroutine_threadsafe(twenty(), loop).result(30),
        lambda: timed(floors.claim_in_a_file, file, f"src/{next(numbers)}.py"),
    )
    yield ahead("the same in process, with its write", ours, {"a locked JSON file": locked}, 50)


def commands(rig):
    shop = rig.flying(["sh", "-c", SAY_WHERE]).serve()
    line = line_to(shop)
    env = {**os.environ, "TOWER_MCP_URL": f"http://127.0.0.1:{line.port}/mcp", "TOWER_TOKEN": line.token}
    run = partial(quietly, cwd=shop.folder, env=env)
    lines = ("call status", "status", "ground-stop")
    floor, *ours, _ = interleaved(
        rig.size.calls // 2,
        partial(run, sys.executable, "-c", "import socket, json"),
        *(partial(run, TOWER, *each.split()) for each in lines),
        partial(timed, shop.ask, "ground_stop.release"),
    )
    for name, took in zip(lines, ours, strict=True):
        yield within(f"`tower {name}`", took, "Python with socket and json", floor, 2)
