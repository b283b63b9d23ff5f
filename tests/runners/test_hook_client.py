import json
import socket
import subprocess

import pytest

from tests.support.runs import TOKEN, Run

ANSWER = b'{"decision": "allow"}'
OK = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
def api():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(30)
        yield listener


def start(tmp_path, api, deadline=None):
    """Start the hook as Copilot does, in a folder whose name needs quoting."""
    root = tmp_path / "it's here"
    root.mkdir()
    run = Run(root, "copilot", plan={"api_url": f"http://127.0.0.1:{api.getsockname()[1]}"})
    if deadline:
        address = run.folder / "address"
        address.write_text(f"{address.read_text().rpartition(' ')[0]} {deadline}")
    (root / "input").write_text('{"toolName": "bash"}')
    with open(root / "input") as payload:
        command = run.written("plugin/hooks.json")["hooks"]["preToolUse"][0]["bash"]
        return subprocess.Popen(
            command, shell=True, stdin=payload, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )


def answer(api, reply):
    with api.accept()[0] as connection:
        request = connection.recv(65536)
        connection.sendall(reply)
    return request


def assert_denies(client):
    out, said = client.communicate(timeout=30)
    assert (client.returncode, out) == (2, b"")
    assert said.startswith(b"[blocked]")


def test_the_payload_goes_to_the_api_and_its_answer_to_the_cli(tmp_path, api):
    api.listen()
    client = start(tmp_path, api)
    head, _, body = answer(api, OK % len(ANSWER) + ANSWER).partition(b"\r\n\r\n")
    assert f"Authorization: Bearer {TOKEN}".encode() in head
    assert json.loads(body) == {"hook_event_name": "preToolUse", "toolName": "bash"}
    assert (client.communicate(timeout=30)[0], client.returncode) == (ANSWER, 0)


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"HTTP/1.1 401 No\r\nContent-Length: 2\r\n\r\n{}",
        OK % 2 + b"ok",
        OK % 99 + ANSWER,
        OK % 0,
        b"\xff",
    ],
)
def test_anything_but_a_whole_answer_denies(tmp_path, api, reply):
    api.listen()
    client = start(tmp_path, api)
    answer(api, reply)
    assert_denies(client)


def test_a_closed_api_denies(tmp_path, api):
    assert_denies(start(tmp_path, api))


def test_a_silent_api_denies_at_the_clients_own_deadline(tmp_path, api):
    api.listen()
    assert_denies(start(tmp_path, api, deadline=0.1))
