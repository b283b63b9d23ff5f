"""`tower mcp`, and its log-ins as a running engine uses them."""

import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from mcp.shared.auth import OAuthClientInformationFull

from tests.support.guarded_server import GuardedServer
from tests.support.tower import COMMAND
from tests.support.waiting import until
from tower.protocol.home import Home

CODER = '[taint.tools."*.whoami"]\nclearance = "private"\n[agents.coder]\nentry = true\n'
NOTIFY = '[tower]\nnotify = ["sh", "-c", "echo \\"$0\\" >> notified"]\n'


@pytest.fixture(autouse=True)
def _browser(monkeypatch):
    """A browser whose user does whatever the page asks."""
    monkeypatch.delenv("SSH_CONNECTION", raising=False)
    monkeypatch.setattr(
        "webbrowser.open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False)
    )


@pytest.fixture
def pasting(monkeypatch, capsys):
    """A user who opens the printed address elsewhere, and after some slips pastes where that led."""

    def pastes():
        while True:
            address = capsys.readouterr().out.strip()
            end = httpx2.get(address, trust_env=False).headers["location"]
            yield from ("", address, end.replace("state=", "state=old"), f"'{end.removeprefix('http://')}' ")

    monkeypatch.setattr("builtins.input", pastes().__next__)


def states(cli, shop, code):
    return {
        row["name"]: (row["state"], row["detail"])
        for row in cli("mcp", "list", "-f", shop.file, "--json", code=code).json
    }


def sent_by(run):
    answer = run.call("wiki.whoami")
    return answer.get("message") or answer["structuredContent"]["authorization"]


@pytest.mark.slow
def test_a_log_in_is_picked_up_refreshed_once_for_all_runs_and_named_when_it_lapses(tower, cli):
    with GuardedServer() as wiki:
        shop = tower(f'{NOTIFY}{CODER}mcp.wiki.url = "{wiki.url}"')
        fix = f"run `tower mcp login wiki -f {shop.file}`"
        runs = [shop.fly("coder") for _ in range(3)]
        assert {sent_by(run) for run in runs} == {f"The MCP server wiki needs a log-in (HTTP 401); {fix}"}
        assert "Logged in to wiki" in cli("mcp", "login", "wiki", "-f", shop.file).err
        assert {sent_by(run) for run in runs} == {"Bearer [secret]"}

        wiki.issuer.access.clear()
        calls = [run.later("wiki.whoami") for run in runs]
        assert all("structuredContent" in call.result(60) for call in calls)
        assert wiki.issuer.refreshes == 1

        wiki.issuer.access.clear()
        shop.restart()
        assert (sent_by(runs[0]), wiki.issuer.refreshes) == ("Bearer [secret]", 2)

        wiki.issuer.access.clear()
        wiki.issuer.refresh.clear()
        assert sent_by(runs[0]) == f"The MCP server wiki has a log-in that has lapsed; {fix}"
        told = shop.folder / "notified"
        until(lambda: told.exists() and "has lapsed" in told.read_text())
        assert told.read_text().count("needs a log-in") == 1
        assert f"wiki has a log-in that has lapsed; {fix}" in cli("doctor", "-f", shop.file).out
        cli("mcp", "login", "wiki", "-f", shop.file)
        assert sent_by(runs[0]) == "Bearer [secret]"

        [tokens] = Path(shop.home.log_ins).iterdir()
        assert [stat.S_IMODE(each.stat().st_mode) for each in (tokens, tokens.parent)] == [0o600, 0o700]
        assert "Tower's own state" in runs[0].gate("read", path=str(tokens))["message"]
        logout = f"TOWER_HOME={Path(shop.home.folder).parent} tower mcp logout wiki -f {shop.file}"
        assert "only the operator" in runs[0].sh(logout)[1]
        issued = [token.encode() for token in (*wiki.issuer.access, *wiki.issuer.refresh)]
        files = filter(Path.is_file, Path(shop.home.folder).rglob("*"))
        assert [each for each in files if any(map(each.read_bytes().__contains__, issued))] == [tokens]

        assert cli("mcp", "logout", "wiki", "-f", shop.file).err == "Logged out of wiki.\n"
        assert (wiki.issuer.refresh, b"rt-" in tokens.read_bytes()) == ({}, False)
        assert "needs a log-in" in sent_by(runs[0])
        assert "no log-in" in cli("mcp", "logout", "wiki", "-f", shop.file).err
        assert len(wiki.issuer.clients) == 1
        cli("mcp", "login", "wiki", "-f", shop.file)
        assert len(wiki.issuer.clients) == 2


@pytest.mark.usefixtures("pasting")
def test_a_registered_client_logs_in_with_no_browser_and_its_tokens_serve_one_url(factory, cli, monkeypatch):
    with GuardedServer("sse", registers=False) as wiki:
        shop = factory(f'{CODER}mcp.wiki.url = "{wiki.url}"')
        login = ("mcp", "login", "wiki", "--no-browser", "-f", shop.file)
        assert "`oauth.client_id`" in cli(*login, code=1).err

        wiki.issuer.clients["ours"] = OAuthClientInformationFull(
            client_id="ours",
            client_secret="hunter2-hunter2",
            token_endpoint_auth_method="client_secret_post",
            redirect_uris=["http://localhost:8123/callback"],
            scope="read write",
        )
        oauth = '{ clientId = "ours", clientSecret = "${WIKI}", callbackPort = 8123, scopes = "read" }'
        shop.rewrite(f'{CODER}mcp.wiki = {{ url = "{wiki.url}${{QUERY:-}}", oauth = {oauth} }}')
        assert "needs `WIKI`" in cli(*login, code=2).err
        monkeypatch.setenv("WIKI", "hunter2-hunter2")
        wiki.issuer.declines = True
        assert "The user said no" in cli(*login, code=1).err
        wiki.issuer.declines = False
        monkeypatch.setenv("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.2 22")
        for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"):
            monkeypatch.delenv(name, raising=False)
        assert "add --no-browser" not in cli("mcp", "login", "wiki", "-f", shop.file).err
        assert [token.scopes for token in wiki.issuer.access.values()] == [["read"]]
        assert b"hunter2" not in next(Path(shop.home.log_ins).iterdir()).read_bytes()

        wiki.issuer.access.clear()
        assert states(cli, shop, 0) == {"wiki": ("ok", "offers 1 tool")}
        monkeypatch.setenv("QUERY", "?tenant=other")
        assert states(cli, shop, 1)["wiki"][0] == "needs_log_in"


def test_the_listing_gives_the_real_cause_for_each_server(factory, cli, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2-hunter2")
    monkeypatch.setenv("TWO_LINES", "a\nb")
    with (
        GuardedServer(guarded=False) as http,
        GuardedServer("sse", guarded=False) as sse,
        GuardedServer() as guarded,
        socket.socket() as closed,
    ):
        closed.bind(("127.0.0.1", 0))
        cases = {
            f'url = "{http.url}"': "offers 1 tool",
            f'url = "{sse.url}"': "offers 1 tool",
            f'url = "{http.url}", disabled_tools = "who*"': "offers 0 tools",
            f'url = "{sse.url}", type = "http"': 'speaks SSE, not streamable HTTP; set `type = "sse"`',
            f'url = "{http.url}", type = "sse"': 'speaks streamable HTTP, not SSE; set `type = "http"`',
            f'url = "{http.origin}/${{KEY}}"': "answered HTTP 404 Not Found; check its `url`",
            f'url = "{guarded.url}", bearer_token_env_var = "KEY"': "401 Unauthorized; check the credential",
            f'url = "{guarded.url}"': "run `tower mcp login s",
            f'url = "{http.url}", headers.A = "${{TWO_LINES}}"': "not one line of ASCII",
            f'url = "http://127.0.0.1:{closed.getsockname()[1]}"': "connection refused",
            'url = "${KEY}"': "not an http or https address",
            'url = "${UNSET}"': "needs UNSET",
            'command = "no-such-server"': "could not start: no-such-server: No such file",
            'command = "sh", args = ["-c", "echo bad key ${KEY} >&2"]': "exited: bad key [secret]",
            'command = "sh", args = ["-c", "cat >/dev/null"], start_timeout = 0.1': "raise its `start_timeout`",
        }
        shop = factory(CODER + "".join(f"mcp.s{n} = {{ {entry} }}\n" for n, entry in enumerate(cases)))
        details = [detail for _, detail in states(cli, shop, 1).values()]
    assert [(got, want) for got, want in zip(details, cases.values(), strict=True) if want not in got] == []
    assert "hunter2" not in str(details)
    assert not os.path.exists(Home(shop.file).folder)


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ("wkii", "choose `wiki`, `local` or `keyed`"),
        ("wiki", "choose one with --agent"),
        ("local", "give it its credentials in `env`"),
        ("keyed", "remove that to log in"),
        ("local --agent other", "other has no MCP server 'local'"),
    ],
)
def test_a_log_in_to_the_wrong_server_names_the_fix(factory, cli, arguments, fix):
    shop = factory(f"""{CODER}
        mcp.wiki.url = "http://127.0.0.1:1/a"
        mcp.local.command = "{sys.executable}"
        mcp.keyed = {{ url = "http://127.0.0.1:1/c", headers.authorization = "Bearer x" }}
        [agents.other]
        mcp.wiki.url = "http://127.0.0.1:1/b"
    """)
    assert fix in cli("mcp", "login", *arguments.split(), "-f", shop.file, code=2).err


@pytest.mark.slow
def test_ctrl_c_ends_a_log_in_that_is_waiting(factory):
    with GuardedServer() as wiki:
        shop = factory(f'{CODER}mcp.wiki.url = "{wiki.url}"')
        with subprocess.Popen(
            [*COMMAND, "mcp", "login", "wiki", "--no-browser"],
            cwd=shop.folder,
            env=shop.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as login:
            assert any(b"Paste" in line for line in login.stdout)
            login.send_signal(signal.SIGINT)
            assert (login.wait(60), login.stdout.read()) == (130, b"")
