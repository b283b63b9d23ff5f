"""The command hook of the agent CLIs: posts its input to Tower's API and prints the answer.

    python -I -S hook_client.py ADDRESS_FILE [EVENT]

The address file holds a host, a port, the run's token and a deadline in seconds. Whatever goes wrong, it exits
with 2 and says why, which every CLI takes as a denial. It starts for every tool call, so it imports only
what is built into the interpreter.
"""

import _socket
import sys
import time

# Long enough for a run to be frozen when its engine has died, so that the next engine gets the request.
ATTEMPTS = 15
PAUSE = 0.1


def connect(host: str, port: int) -> _socket.socket:
    for _ in range(ATTEMPTS):
        connection = _socket.socket()
        # A host given as text would load the IDNA codec.
        if connection.connect_ex((host.encode(), port)) == 0:
            return connection
        connection.close()
        time.sleep(PAUSE)
    raise OSError("its engine is not running")


def ask(address_file: str, event: str = "") -> bytes:
    with open(address_file, "rb") as file:
        host, port, token, deadline = file.read().decode().split()
    body = sys.stdin.buffer.read()
    if event:
        body = b'{"hook_event_name":"%b",%b' % (event.encode(), body.lstrip()[1:])
    request = (
        f"POST /hook HTTP/1.0\r\nHost: {host}:{port}\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    connection = connect(host, int(port))
    connection.settimeout(float(deadline))
    connection.sendall(request.encode() + body)
    head, _, answer = b"".join(iter(lambda: connection.recv(65536), b"")).partition(b"\r\n\r\n")
    if head.split()[1:2] != [b"200"]:
        raise OSError(head.partition(b"\r\n")[0].decode() or "the connection closed")
    # The CLIs run the tool when a hook prints something that they cannot read.
    whole = b"content-length: %d" % len(answer) in head.lower().split(b"\r\n")
    if not (whole and answer.startswith(b"{")):
        raise OSError("its answer was damaged")
    return answer


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(ask(*sys.argv[1:]))
    except BaseException as error:
        sys.stderr.write(f"[blocked] Tower's gate did not answer: {error}\n")
        sys.exit(2)
