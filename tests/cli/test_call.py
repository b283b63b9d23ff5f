"""`tower call` against a server that misbehaves on cue."""

import json

import pytest

from tests.support.serving import Handler, LoopbackServer
from tower.client import tools

HANG_UP, CUT_SHORT = "hang up", "cut short"


class FakeApi(Handler):
    def do_POST(self):
        body = json.loads(self.read_body())
        self.server.requests.append((self.path, self.headers, body))
        reply = self.server.replies.pop(0) if self.server.replies else HANG_UP
        if reply == CUT_SHORT:
            self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"allowed": true}')
        elif reply != HANG_UP:
            status, result = reply
            written = json.dumps(result, ensure_ascii=False).encode()
            self.wfile.write(
                b"HTTP/1.1 %d X\r\ncontent-length: %d\r\n\r\n%s" % (status, len(written), written)
            )


@pytest.fixture
def api(nowhere, monkeypatch):
    with LoopbackServer(FakeApi) as server:
        server.requests, server.replies = [], []
        monkeypatch.setenv("TOWER_MCP_URL", f"{server.url}/mcp")
        monkeypatch.setenv("TOWER_TOKEN", "the-token")
        monkeypatch.setattr(tools, "_PAUSE", 0)
        yield server


@pytest.mark.parametrize("written", [['{"body": "é"}'], ["-"], ["--", '{"body": "é"}']])
def test_the_result_is_one_line_of_ascii_json(cli, api, written):
    api.replies.append((200, {"text": "é\x1b[2J\n\u202e"}))

    said = cli("call", "send", *written, stdin='{"body": "é"}'.encode())

    assert said.out == '{"text": "\\u00e9\\u001b[2J\\n\\u202e"}\n'
    [(path, headers, body)] = api.requests
    assert (path, headers["Authorization"], body) == ("/call/send", "Bearer the-token", {"body": "é"})


def test_a_refusal_is_printed_and_exits_3(cli, api):
    api.replies.append((409, {"refused": "no_route", "message": "no"}))
    assert cli("call", "send", code=3).json["refused"] == "no_route"


@pytest.mark.parametrize(("result", "code"), [({"allowed": True}, 0), ({"allowed": False}, 3), ({}, 3)])
def test_only_a_gate_that_allows_exits_0(cli, api, result, code):
    api.replies.append((200, result))
    assert cli("call", "gate", code=code).json == result


def test_a_lost_answer_is_asked_for_again_as_the_same_operation(cli, api):
    api.replies += [HANG_UP, CUT_SHORT, (200, {"flight": "f"}), (200, {})]

    assert cli("call", "send").json == {"flight": "f"}
    cli("call", "send")

    first, second, third, another = (headers["Tower-Operation"] for _, headers, _ in api.requests)
    assert first == second == third != another


def test_no_answer_denies_at_the_gate_and_means_no_engine_elsewhere(cli, api):
    api.replies.append(CUT_SHORT)
    assert cli("call", "gate", code=3).json["message"].startswith("[blocked]")
    assert "did not answer" in cli("call", "status", code=4).err


def test_a_tool_name_cannot_reshape_the_request(cli, api):
    api.replies.append((404, {"refused": "no_such_tool", "message": "no"}))
    cli("call", "a b/c\r\nd", code=3)
    assert api.requests[0][0] == "/call/a%20b%2Fc%0D%0Ad"


@pytest.mark.parametrize("written", ["{to: x}", "[1]", pytest.param("[" * 100_000, id="deep")])
def test_arguments_that_are_not_an_object_are_never_sent(cli, api, written):
    assert '{"to": "tester"}' in cli("call", "send", written, code=2).err
    assert not api.requests


def test_outside_a_run_it_says_so(cli, nowhere):
    assert "only inside a run" in cli("call", "peers", code=2).err
