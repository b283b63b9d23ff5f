"""A stand-in for GitHub on loopback: its GraphQL API, the logs of Actions, and git over HTTP.

Clients reach it as their HTTP proxy. It passes nothing on.
"""

import base64
import json
import os
import re
import subprocess
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tests.github.stand_in import graph
from tests.github.stand_in.hub import HOST, NAME, OWNER, Hub
from tests.support.serving import Handler, LoopbackServer

TOKEN = "dummy-token-for-the-stand-in"
HOURLY = 5000


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes | dict
    headers: dict = field(default_factory=dict)
    is_cut: bool = False
    """The connection closes half way through the body."""


OUTAGE = Response(502, b"<html><h1>Unicorn!</h1></html>", {"Content-Type": "text/html"})
TIMEOUT = Response(504, {"message": "We couldn't respond to your request in time."})
ERROR_PAGE = Response(200, b"<html>Sign in to this network</html>", {"Content-Type": "text/html"})
CUT_OFF = Response(200, {"data": {"repository": {"id": "R_1"}}}, is_cut=True)
NOT_FOUND = Response(404, {"message": "Not Found"})


def secondary_limit(retry_after=None, status=403):
    headers = {"Retry-After": retry_after} if retry_after else {}
    message = {"message": "You have exceeded a secondary rate limit. Please wait a few minutes."}
    return Response(status, {"errors": [message]} if status == 200 else message, headers)


class GitHub(Hub):
    """A call has a name: its GraphQL operation's, such as `Open`, or `log`, `fetch` or `push`.

    `before` and `after` are called with that name, around the work. If one returns a `Response`, that is sent
    instead. So a failure from `before` means that nothing was done, and one from `after` that a reply was lost.
    """

    def __init__(self, folder):
        super().__init__(folder)
        self.calls = []
        """The names of the calls to the API, which leave out git's."""
        self.before = self.after = lambda name: None
        self.remaining, self.resets_at = HOURLY, int(time.time()) + 3600
        """The primary rate limit. Each call costs one point."""
        graph.schema()
        self._server = LoopbackServer(_Handler)
        self._server.github = self
        self.proxy = self._server.url

    def __enter__(self):
        self._server.__enter__()
        return self

    def __exit__(self, *error):
        self._server.__exit__(*error)

    def limit_rate(self, seconds, after_calls=0):
        self.remaining, self.resets_at = after_calls, int(time.time() + seconds)

    def respond(self, method, url, headers, body):
        if url.hostname == HOST:
            name = {"git-receive-pack": "push", "git-upload-pack": "fetch"}.get(url.path.rpartition("/")[2])
            return self._around(name, lambda: self._serve_git(method, url, headers, body))
        if url.hostname == f"logs.{HOST}":
            return Response(200, self._log(url.path[1:]).encode(), {"Content-Type": "text/plain"})
        if url.hostname != f"api.{HOST}":
            return NOT_FOUND
        request = json.loads(body) if url.path == "/graphql" else None
        operation = request and re.search(r"\b(?:query|mutation) (\w+)", request["query"])
        name = operation[1] if operation else "log" if url.path.endswith("/logs") else url.path
        self.calls.append(name)
        return self._around(name, lambda: self._serve_api(url.path, headers, request))

    def _around(self, name, work):
        if name is None:
            return work()
        if refusal := self.before(name):
            return refusal
        response = work()
        return self.after(name) or response

    def _serve_api(self, path, headers, request):
        if headers.get("Authorization", "").partition(" ")[2] != TOKEN:
            return Response(401, {"message": "Bad credentials"})
        with self.lock:
            if time.time() >= self.resets_at:
                self.remaining, self.resets_at = HOURLY, int(time.time()) + 3600
            is_spent, self.remaining = not self.remaining, max(self.remaining - 1, 0)
            limits = {
                "X-RateLimit-Limit": HOURLY,
                "X-RateLimit-Remaining": self.remaining,
                "X-RateLimit-Used": HOURLY - self.remaining,
                "X-RateLimit-Reset": self.resets_at,
                "X-RateLimit-Resource": "graphql" if request else "core",
            }
            exceeded = {"message": "API rate limit exceeded for user ID 1."}
            if request and is_spent:
                return Response(200, {"errors": [{"type": "RATE_LIMITED", **exceeded}]}, limits)
            if request:
                return Response(200, graph.answer(self, request), limits)
            if is_spent:
                return Response(403, exceeded, limits)
            job = re.fullmatch(rf"/repos/{OWNER}/{NAME}/actions/jobs/(\d+)/logs", path)
            if job and self._log(job[1]):
                return Response(302, b"", {"Location": f"http://logs.{HOST}/{job[1]}", **limits})
            return NOT_FOUND

    def _log(self, job):
        checks = (check for named in self.checks.values() for check in named.values())
        return next((check.log for check in checks if check.id == int(job)), None)

    def _serve_git(self, method, url, headers, body):
        """Anyone may fetch. Pushing takes the token."""
        if "git-receive-pack" in url.path + url.query:
            given = base64.b64decode(headers.get("Authorization", "").partition(" ")[2]).decode()
            if given.partition(":")[2] != TOKEN:
                return Response(401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'})
            if self.permission == "READ" or self.is_archived:
                return Response(403, b"Permission denied.\n", {"Content-Type": "text/plain"})
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.bare.parents[1]),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "operator",
            "REQUEST_METHOD": method,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
        }
        with self.lock:
            done = subprocess.run(["git", "http-backend"], input=body, env=environment, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Response(int(fields.pop("Status", "200")[:3]), content, fields)


class _Handler(Handler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        response = self.server.github.respond(self.command, urlsplit(self.path), self.headers, self._body())
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        usual = {"Content-Type": "application/json; charset=utf-8", "Content-Length": len(body)}
        self.reply(
            response.status, body[: len(body) // 2] if response.is_cut else body, usual | response.headers
        )
        self.close_connection |= response.is_cut

    do_GET = do_POST

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.read_body()
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)
