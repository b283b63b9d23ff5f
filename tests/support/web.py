"""A server on loopback that keeps what it is sent. It also answers as a proxy, and passes nothing on."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Web(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests = []
        """Each as its method, its target and its body."""
        self.headers = []
        self.tunnelled = bytearray()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.socket.close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self._note(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello\n")

    do_GET = do_POST  # noqa: N815

    def do_CONNECT(self):
        """The tunnel ends here, in an echo."""
        self._note(b"")
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while data := self.rfile.read1():
            self.server.tunnelled += data
            self.wfile.write(data)
        self.close_connection = True

    def _note(self, body):
        self.server.headers.append(self.headers)
        self.server.requests.append((self.command, self.path, body.decode()))

    def log_message(self, *_):
        pass
