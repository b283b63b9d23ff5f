"""A real CLI, and a server that it starts."""

from tests.agents.clis import CLAUDE
from tests.support.files import put

SERVE = """\
import http.server, os
server = http.server.HTTPServer(("127.0.0.1", 18642), http.server.SimpleHTTPRequestHandler)
if not os.fork():
    server.handle_request()
"""


def test_a_run_calls_its_own_server_unasked_and_is_held_at_anothers(field):
    put(field.work / "serve.py", SERVE)
    put(field.work / "cart.txt", "three pears\n")
    field.open(CLAUDE)
    script = field.script(
        CLAUDE.shell("python3 serve.py > /dev/null 2>&1"),
        CLAUDE.shell("curl -s --noproxy '*' http://127.0.0.1:18642/cart.txt"),
        CLAUDE.shell(field.fetch("other")),
    )
    itinerary = field.send(script)
    field.prompt()
    assert script.heard("three pears")
    field.answer("deny")
    field.landed(itinerary)
    assert not (field.work / "other").exists()
