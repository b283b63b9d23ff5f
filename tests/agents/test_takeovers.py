"""A takeover opens the conversation in each real CLI's own screen, driven in tmux."""

import pytest

from tests.agents.airfield import PATIENCE
from tests.agents.clis import CLAUDE, KEY
from tests.support.tmux import Tmux

BUILD = {"entry": "agent", "workspace": "per-itinerary", "verify": ["test", "-e", "cart.txt"], "merge": "review"}


def test_explore(field, cli):
    import time
    field.open(cli, pipelines={"build": BUILD})
    script = field.script(cli.shell("echo marmalade > cart.txt"), cli.shell("touch $HOME/busy; sleep 100"))
    field.tower("tasks", "add", "Cart", "--key", "cart", "--body", script.cue)
    field.until((field.user_home / "busy").exists, "the agent to be at work")
    with Tmux(field.root, env=field.env, cwd=field.work, patience=PATIENCE) as terminal:
        terminal.tower("takeover", "cart")
        for _ in range(3):
            time.sleep(7)
            print("=====", cli, "\n".join(l.rstrip() for l in terminal.text.splitlines() if l.strip()), file=open(f"/tmp/tk-{cli}.txt","a"))
            terminal.press("Enter")
