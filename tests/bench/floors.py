"""The least that each job can cost, with none of Tower's code."""

import fcntl
import json
import os
import signal
import sys
import time

SHIM = """
import _ctypes, posix, sys
_ctypes.call_function(_ctypes.dlsym(_ctypes.dlopen(None), "prctl"), (36, 1, 0, 0, 0))
posix.waitpid(posix.posix_spawnp(sys.argv[1], sys.argv[1:], posix.environ, setpgroup=0), 0)
"""
HTTP_SERVER = """
import sys, uvicorn
async def app(scope, receive, send):
    await receive()
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
    await send({"type": "http.response.body", "body": b"{}"})
uvicorn.run(app, port=int(sys.argv[1]), lifespan="off", log_config=None, access_log=False, timeout_keep_alive=999)
"""
SOCKET = """
import _socket, sys
api = _socket.socket()
api.connect((b"127.0.0.1", int(sys.argv[1])))
api.sendall(b"POST / HTTP/1.0\\r\\n\\r\\n")
api.recv(999)
"""
ACTOR = """
import asyncio, sys, time
from distributed import Client, Security
class Echo:
    async def echo(self, value):
        return value
async def main(address, keys):
    files = dict(tls_ca_file=f"{keys}/ca.pem", tls_client_cert=f"{keys}/cert.pem", tls_client_key=f"{keys}/key.pem")
    async with Client(address, security=Security(require_encryption=True, **files), asynchronous=True) as client:
        actor = await client.submit(Echo, actor=True)
        while await asyncio.to_thread(sys.stdin.readline):
            began = time.perf_counter()
            await actor.echo("src/cart.py")
            print(time.perf_counter() - began, flush=True)
asyncio.run(main(*sys.argv[1:]))
"""
APP = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("first frame")
Bare().run()
"""


def under_a_shim(command):
    return [sys.executable, "-I", "-S", "-c", SHIM, *command]


def freeze(shims):
    """Stops each parent before listing its children, until all have come to rest and nobody is new."""

    def read(path):
        with open(path, "rb", buffering=0) as file:
            return file.read()

    seen, found = set(), True
    while found:
        queue, found = list(shims), []
        for pid in queue:
            if pid not in seen:
                seen.add(pid)
                found.append(pid)
                os.kill(pid, signal.SIGSTOP)
            queue += map(int, read(f"/proc/{pid}/task/{pid}/children").split())
        for pid in found:
            while read(f"/proc/{pid}/stat").rpartition(b") ")[2][:1] != b"T":
                time.sleep(0.0002)


def parse(path):
    with open(path, "rb") as file:
        for line in file:
            json.loads(line)


def claim_in_a_file(path, target):
    with open(path, "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        scents = json.load(file)
        if not any(scent["target"] == target and scent["kind"] == "claimed" for scent in scents):
            scents.append(
                {"kind": "claimed", "target": target, "run": "r", "intensity": 2.0, "at": time.time()}
            )
        file.seek(0)
        file.write(json.dumps(scents))
