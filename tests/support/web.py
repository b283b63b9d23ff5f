"""A server on loopback that keeps what it is sent. It also answers as a proxy, and passes nothing on."""

from tests.support.serving import Handler, LoopbackServer


class Web(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.requests = []
        """Each as its method, its target and its body."""
        self.headers = []
        self.tunnelled = bytearray()


class _Handler(Handler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self._note(self.read_body())
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello\n")

    do_GET = do_POST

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
