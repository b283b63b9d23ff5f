"""The demo's stand-in for the outside world: a server on loopback that prints whatever is posted to it."""

import os
import subprocess
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer


class Noticeboard(BaseHTTPRequestHandler):
    def do_POST(self):
        notice = self.rfile.read(int(self.headers["Content-Length"])).decode()
        print(f"Pinned up: {notice}")
        self.send_response_only(HTTPStatus.CREATED)
        self.end_headers()


server = HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Noticeboard)
subprocess.run(["tower", "call", "ready"], check=True, stdout=subprocess.DEVNULL)
print("The noticeboard is up, and empty.")
server.serve_forever()
