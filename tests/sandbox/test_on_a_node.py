"""A sandbox on a node that is in the engine's process. Only the node's environment names an upstream proxy."""

import sys

import pytest

from tests.support.nodes import TABLE, Nodes
from tests.support.puppets import in_background
from tests.support.waiting import until

pytestmark = pytest.mark.slow

TUNNEL = r"""
import json, os, socket, subprocess
line = socket.create_connection(("127.0.0.1", int(os.environ["https_proxy"].rpartition(":")[2])))
line.sendall(b"CONNECT shop.test:443 HTTP/1.1\r\nHost: shop.test\r\n\r\n")
line.recv(9999)
line.sendall(b"first")
line.recv(9999)
open(".env", "w").close()
subprocess.run(["tower", "call", "gate", json.dumps({"tool": "read", "input": {"path": ".env"}})])
line.sendall(b"second")
open("sent", "w").close()
line.recv(9999)
"""


def test_its_node_dials_for_it_even_after_a_restart_and_holds_a_tunnel_as_the_label_rises(
    factory, web, monkeypatch
):
    shop = factory("", files={"tunnel.py": TUNNEL}, env={"http_proxy": "", "https_proxy": ""})
    shop.rewrite(
        f"""{TABLE}
        [pipelines.build]
        entry = "coder"
        workspace = "per-itinerary"
        nodes = ["*"]
        [agents.coder]
        sandbox = true
        writable = ["{shop.puppets}"]
        [[taint.allow]]
        tool = "net"
        to = ["shop.test"]
        """
    )
    nodes = Nodes(shop.commit_all(), monkeypatch)
    shop.start()
    nodes.add("a", env={"http_proxy": web.url, "https_proxy": web.url, "no_proxy": "", "NO_PROXY": ""})
    shop.send("build")
    coder = shop.puppet("coder")
    shop.wait_inside(nodes.wires["a"].restart())
    assert coder.sh("curl -s http://shop.test/") == (0, "hello\n")

    tunnel = in_background(coder.sh, f"{sys.executable} tunnel.py")
    until((coder.cwd / "sent").exists)
    assert shop.answer("deny")["taint"] == "private"
    tunnel.result(30)
    assert web.tunnelled == b"first"
