import urllib.error
import urllib.request

import pytest

from tests.support.waiting import until

SERVE = "{python} -m http.server $PORT --bind 127.0.0.1"


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as reply:
        return reply.read().decode()


def is_served(address):
    try:
        return bool(get(address))
    except OSError:
        return False


def started(shop, template):
    key = shop.ask("services.register", template=template, name="a")["id"]
    return shop.ask("services.start", id=key)


def test_a_sandboxed_service_is_reached_but_serves_nothing_private_and_outlives_an_engine(confined, web):
    calls = "curl -s http://shop.test/ http://other.test/ > fetched"
    templates = f"""
[templates.preview]
command = ["sh", "-c", "{calls}; exec {SERVE}"]
ready = "port"
sandbox = true
[templates.missing]
command = ["no-such-server"]
sandbox = true
[[taint.allow]]
tool = "net"
to = ["shop.test"]
"""
    shop = confined('call = ["preview"]', templates, files={".env": "KEY=hunter2", "page": "Hi"}).start()
    service = started(shop, "preview")
    address = f"http://{service['address']}"
    assert (service["state"], get(f"{address}/page")) == ("live", "Hi")
    with pytest.raises(urllib.error.HTTPError, match="404") as refusal:
        get(f"{address}/.env")
    refusal.value.close()
    assert web.requests == [("GET", "http://shop.test/", "")]
    assert "[blocked] net to other.test" in get(f"{address}/fetched")
    assert shop.fly("coder").sh(f"curl -s {address}/page") == (0, "Hi")
    started(shop, "missing")
    until(lambda: "no-such-server cannot start in the sandbox" in str(shop.ask("services.list")))

    shop.restart()
    assert get(f"{address}/page") == "Hi"
    shop.ask("services.stop", id=service["id"])
    until(lambda: not is_served(address))
