"""What the demo's scripts share. Each read, edit, command and request asks Tower's gate first.

An agent CLI does that through its hooks. A script does it with `tower call gate`, as here.
"""

import json
import os
import shlex
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

PACE = float(os.environ["DEMO_PACE"])
OPEN_SIGN = Path(".git/tower-demo")
"""Marks the scratch repository. No script works in a repository without it."""

_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_SYSTEM": os.devnull,
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), os.environ["TOWER_AGENT"]),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "demo@localhost"),
}
_spent = 0.0


class Refused(Exception):
    """Tower said no."""


def begin():
    """Introduce the script, and return the bodies of the flights that woke it, by sender."""
    print(f"I am the {os.environ['TOWER_AGENT']}: a script, not a model. My costs are pretend.")
    flights = json.loads(Path(os.environ["TOWER_FLIGHT"]).read_bytes())["flights"]
    for flight in flights:
        print(f"From {flight['from']}: {flight['body']}")
    return {flight["from"]: flight["body"] for flight in flights}


def think(thought, seconds):
    """Say something, and take as long and cost as much as a model might."""
    global _spent
    print(f"\n{thought}")
    _spent += seconds * 0.012
    print(json.dumps({"total_cost_usd": round(_spent, 3)}))
    time.sleep(seconds * PACE)


def on_cue(happened):
    """Hold on for another script, so that the story is the same on a slow machine as on a quick one."""
    for _ in range(300):
        if happened():
            return True
        time.sleep(0.1)
    return False


def enter_shop():
    if not on_cue(OPEN_SIGN.exists):
        give_up("The planner has not opened the shop.")


def finish(summary, **outcome):
    print(f"\n{summary}")
    call("report", summary=summary, **outcome)


def give_up(summary):
    finish(summary)
    sys.exit(1)


def call(tool, /, **arguments):
    done = subprocess.run(["tower", "call", tool, json.dumps(arguments)], capture_output=True, text=True)
    result = json.loads(done.stdout) if done.stdout else {"message": done.stderr.strip()}
    if done.returncode:
        print(f"  ✗ {result['message']}")
        raise Refused(result["message"])
    return result


def send(to, body):
    print(f"› Send to {to}: {body}")
    call("send", to=to, body=body)


def read(path):
    print(f"› Read {path}")
    call("gate", tool="read", input={"path": path})
    return Path(path).read_text(encoding="utf-8")


def edit(path, change):
    """Replace a file's text with `change(text)`. Asking claims the file; another's claim is `Refused`."""
    print(f"› Edit {path}")
    call("gate", tool="edit", input={"path": path})
    file = Path(path)
    file.parent.mkdir(exist_ok=True)
    file.write_text(change(file.read_text(encoding="utf-8") if file.exists() else ""), encoding="utf-8")


def edit_in_turn(path, change):
    """Edit a file as soon as no other run has a claim on it."""
    while True:
        try:
            return edit(path, change)
        except Refused:
            wait_for(path)
            time.sleep(1)  # The refusal may be the operator's `avoid`, which `wait` does not wait for.


def wait_for(target):
    print(f"› Wait for {target}")
    call("wait", target=target)


def shell(command):
    """Run a command, show the gist of its output, and return whether it succeeded."""
    print(f"› Shell {command}")
    call("gate", tool="shell", input={"command": command})
    program, *arguments = shlex.split(command)
    done = subprocess.run(
        [sys.executable if program == "python" else program, *arguments],
        env={**os.environ, **_GIT, "PYTHONDONTWRITEBYTECODE": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    lines = [line for line in done.stdout.splitlines() if line.strip("-=.F ")]
    for line in [line for line in lines if line.startswith("AssertionError")] or lines[-4:]:
        print(f"  {line}")
    return done.returncode == 0


def fetch(url, notice=None):
    """Get a page, or post a notice. The gate may hold this until the operator answers."""
    print(f"› Post to {url}: {notice}" if notice else f"› Get {url}")
    call("gate", tool="web", input={"url": url, "body": notice} if notice else {"url": url})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, notice and notice.encode(), timeout=30) as reply:
        print(f"  {reply.status} {reply.reason}")
        return reply.read().decode()


def find(template):
    """The service made from a template, if there is one that is not retired."""
    services = call("services")["services"]
    return next((s for s in services if s["template"] == template and s["state"] != "retired"), None)


def bring_up(template):
    """The URL of a service, which is registered and started if need be."""
    if not (service := find(template)):
        print(f"› Register a {template}")
        retired = sum(s["template"] == template for s in call("services")["services"])
        service = call("register", template=template, name=f"shop-{retired}" if retired else "shop")
    if not service["running"]:
        print(f"› Start the {template}")
        call("start", id=service["id"])
    call("wait", target=service["id"])
    return url_of(find(template))


def url_of(service):
    return f"http://{service['address'].removeprefix('http://')}"
