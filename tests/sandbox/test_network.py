"""Hosts under `.test` exist nowhere: the test's own server is the upstream proxy, and answers for them."""

import asyncio
import json
import sys

import h11
import pytest

from tests.support.processes import is_frozen, working_in
from tests.support.puppets import in_background
from tests.support.waiting import until
from tower.engine.runs import sandboxes
from tower.node.network import proxy
from tower.protocol.loopback import is_loopback

POST = "curl -s -d secret http://shop.test/notes"
ALLOWED = '[[taint.allow]]\ntool = "net"\nto = ["shop.test"]'
TUNNEL = """\
import os, socket, sys
line = socket.create_connection(("127.0.0.1", int(os.environ["https_proxy"].rpartition(":")[2])))
line.sendall(sys.argv[1].encode().decode("unicode_escape").encode())
while data := line.recv(9999):
    print(data.decode(), flush=True)
    if b" 200 " in data and len(sys.argv) > 2:
        line.sendall(b"first")
"""


@pytest.mark.parametrize(
    ("answer", "arrives"), [("deny", []), ("once", [("POST", "http://shop.test/notes", "secret")])]
)
def test_a_connection_is_held_whatever_made_it_and_follows_the_answer(confined, web, answer, arrives):
    shop = confined().start()
    posting = in_background(shop.fly("coder").shell, POST)
    prompt = shop.prompt()
    assert (prompt["tool"], prompt["destination"], prompt["taint"]) == ("net", "shop.test", "internal")
    assert web.requests == []
    shop.answer(answer)
    said = posting.result(30)[1]
    assert (web.requests, said.startswith("[blocked] net to shop.test")) == (arrives, not arrives)
    assert shop.events("gate.")[-1]["by"] == "operator"


def test_a_script_that_never_asks_is_held_all_the_same_and_a_grant_covers_the_next(confined, web):
    shop = confined().start()
    coder = shop.fly("coder")
    posting = in_background(coder.sh, f"{POST} && {POST} && {POST}")
    assert shop.answer("session")["trail"] == ["coder can read the workspace"]
    assert shop.answer("session")["untrusted_trail"] == ["coder connected to shop.test"]
    assert posting.result(30) == (0, "hello\n" * 3)


def test_a_prompt_is_withdrawn_when_its_program_gives_up(confined):
    shop = confined().start()
    coder = shop.fly("coder")
    coder.order(f"{POST} & posting=$!")
    shop.prompt()
    coder.order("kill $posting")
    until(lambda: shop.events("gate.withdrawn"))
    assert shop.ask("gate.list") == []


def test_a_web_call_that_was_allowed_is_not_asked_about_again_as_it_connects(confined):
    shop = confined().start()
    coder = shop.fly("coder")
    verdict = coder.ask_gate("web", url="http://shop.test/notes")
    shop.answer("once")
    assert verdict.result(30)["allowed"]
    assert coder.sh(POST) == (0, "hello\n")
    coder.order(f"{POST} &")
    assert shop.prompt()["tool"] == "net"


def test_the_machines_loopback_is_closed_directly_and_through_the_proxy(confined, web):
    coder = confined(rest='[[taint.allow]]\ntool = "net"').start().fly("coder")
    assert coder.sh(f"curl -s --noproxy '*' {web.url}")[0] == 7
    for host in ("127.0.0.1", "localhost"):
        assert "loopback is closed" in coder.sh(f"curl -s --noproxy '' http://{host}:{web.port}")[1]
    assert [line.split(":")[0].strip() for line in coder.sh("cat /proc/net/route")[1].splitlines()[1:]] == []
    assert web.requests == []


@pytest.mark.parametrize(
    "host", ["127.1", "2130706433", "0x7f.0.0.9", "0.0.0.0", "::1", "::ffff:127.0.0.1", "a.localhost"]
)
def test_loopback_is_known_however_it_is_spelt(host):
    assert is_loopback(host)
    assert not is_loopback("shop.test")


def test_a_name_that_resolves_to_loopback_is_closed_too(confined, web, monkeypatch):
    for module in (proxy, sandboxes):
        monkeypatch.setattr(module, "is_loopback", lambda host: host != "localhost" and is_loopback(host))
    shop = confined(rest='[[taint.allow]]\ntool = "net"', env={"no_proxy": "localhost"}).start()
    assert (
        "loopback is closed" in shop.fly("coder").sh(f"curl -s --noproxy '' http://localhost:{web.port}")[1]
    )
    assert web.requests == []


def test_its_loopback_ports_are_open_both_ways_and_raise_no_prompt(confined, web):
    coder = confined(f"loopback_ports = [{web.port}]").start().fly("coder")
    assert coder.sh(f"curl -s {web.url}/a && curl -s --noproxy '' {web.url}/b?c") == (0, "hello\nhello\n")
    assert web.requests == [("GET", "/a", ""), ("GET", "/b?c", "")]


def test_it_reaches_the_services_that_it_may_call_and_no_others(confined):
    serve = '["{python}", "-m", "http.server", "{port}", "--bind", "127.0.0.1"]\nready = "port"'
    shop = confined(
        'call = ["ours"]', f"[templates.ours]\ncommand = {serve}\n[templates.theirs]\ncommand = {serve}"
    )
    coder = shop.start().fly("coder")
    for template, code in (("ours", 0), ("theirs", 7)):
        service = shop.ask(
            "services.start", id=shop.ask("services.register", template=template, name="a")["id"]
        )
        assert coder.sh(f"curl -s -o /dev/null {service['address']}")[0] == code


def test_a_second_request_cannot_ride_on_the_connection_of_the_first(confined, web):
    shop = confined(rest=ALLOWED, files={"tunnel.py": TUNNEL}).start()
    two = "".join(
        rf"GET http://{host}.test/ HTTP/1.1\r\nHost: evil.test\r\n\r\n" for host in ("shop", "evil")
    )
    assert "hello" in shop.fly("coder").sh(f"{sys.executable} tunnel.py '{two}'")[1]
    assert (web.requests, web.headers[0]["Host"]) == ([("GET", "http://shop.test/", "")], "shop.test")


def test_an_open_tunnel_is_judged_again_when_the_label_rises(confined, web):
    proxy = web.url.replace("//", "//tower:pass%40word@")
    shop = confined(rest=ALLOWED, files={"tunnel.py": TUNNEL}, env={"https_proxy": proxy}).start()
    coder = shop.fly("coder")
    connect = r"CONNECT shop.test:443 HTTP/1.1\r\nHost: shop.test\r\n\r\n"
    tunnel = in_background(coder.sh, f"{sys.executable} tunnel.py '{connect}' talk")
    until(lambda: web.tunnelled == b"first")
    assert web.headers[0]["Proxy-Authorization"] == "Basic dG93ZXI6cGFzc0B3b3Jk"
    assert "pass" not in json.dumps(coder.env["https_proxy"])
    coder.read(shop.put(".env", "made since the sandbox was"))
    assert shop.answer("deny")["taint"] == "private"
    assert tunnel.result(30)[0] == 0


def test_the_ground_stop_a_crash_and_the_end_reach_into_the_sandbox(confined, web):
    shop = confined(rest=ALLOWED).serve()
    coder = shop.fly("coder")
    coder.sh("setsid sleep 600 >/dev/null 2>&1 & :")

    def stands_still():
        inside = [pid for pid in working_in(shop.folder) if pid != shop.process.pid]
        return len(inside) >= 4 and all(map(is_frozen, inside))

    shop.ask("ground_stop.engage")
    assert stands_still()
    shop.ask("ground_stop.release")
    shop.kill()
    until(stands_still, "the sandbox to freeze itself")
    shop.serve()
    assert coder.sh(f"tower call status >/dev/null && {POST}") == (0, "hello\n")
    assert coder.exit(3)["exit_code"] == 3
    assert working_in(shop.folder) == [shop.process.pid]


def test_a_deny_rule_covers_commands_and_connections_that_are_otherwise_allowed(confined, web):
    rules = (
        '[[taint.deny]]\ntool = "net"\nwhy = "Closed."\n[[taint.deny]]\ntool = "shell"\nprograms = "git tag"'
    )
    coder = confined(rest=f'{ALLOWED}\n[[taint.allow]]\ntool = "web"\n{rules}').start().fly("coder")
    assert not coder.gate("shell", command="git tag v1")["allowed"]
    assert coder.gate("web", url="http://shop.test/notes")["allowed"]
    assert (coder.sh(POST)[1].startswith("[blocked] Closed."), web.requests) == (True, [])


def test_a_connection_marks_the_run_unless_its_host_is_trusted(confined):
    rules = '[taint]\ntrusted_hosts = ["index.test"]\n[[taint.allow]]\ntool = "net"\ntrusted_only = true'
    coder = confined(rest=rules).start().fly("coder", attended=False)
    assert (coder.sh("curl -s http://index.test/")[1], coder.row["untrusted"]) == ("hello\n", False)
    assert (coder.sh(POST)[1], coder.row["untrusted"]) == ("hello\n", True)
    assert "has seen untrusted text" in coder.sh(POST)[1]


def test_a_connection_that_takes_too_long_to_open_says_so(monkeypatch):
    async def never(*_, **__):
        await asyncio.Future()

    monkeypatch.setattr(proxy, "_addresses", never)
    monkeypatch.setattr(proxy, "_DIAL_TIMEOUT", 0)
    request = proxy._Proxied(h11.Request(method="CONNECT", target="shop.test:443", headers=[("Host", "x")]))
    with pytest.raises(proxy._TurnedAway) as refusal:
        asyncio.run(proxy._dial(request, None, anywhere=False))
    assert refusal.value.reply.endswith(b"shop.test:443: it took too long\n")
