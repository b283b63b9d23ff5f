"""A web proxy on loopback. Whatever host it is asked for, it connects to one server of the test's."""

import socket
import socketserver
import threading
from contextlib import suppress

from tests.support.serving import LoopbackServer


class Forwarder(LoopbackServer):
    def __init__(self, target):
        super().__init__(_Handler)
        self.target = target


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target.server_address) as target:
            if (opening := self.rfile.readline()).startswith(b"CONNECT"):
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                target.sendall(opening)
            threading.Thread(target=_pour, args=(self.rfile.read1, target), daemon=True).start()
            _pour(target.recv, self.connection)
            self.connection.shutdown(socket.SHUT_RDWR)


def _pour(read, sink):
    with suppress(OSError, ValueError):
        while data := read(65536):
            sink.sendall(data)
