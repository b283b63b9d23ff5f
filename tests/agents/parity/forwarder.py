"""A web proxy on loopback. Whatever host it is asked for, it connects to one server of the test's."""

import socket
import socketserver
import threading
from contextlib import suppress


class Forwarder(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = target
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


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
