"""A factory whose source prints a file that the test writes, and whose polls the test sets off."""

import json
import re
from pathlib import Path

from tests.support.files import toml_table
from tests.support.waiting import until

EVERY = 3600
SCRIPT = 'echo polled >> "$0/polls"; . "$0/script"'
MANUAL = Path(__file__).parents[2] / "docs/sources.md"


def recipe(word):
    """The source's table in the manual's first example that has this word."""
    examples = re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    return next(text[text.index("[pipelines.build.source]") :] for text in examples if word in text)


def poll(shop, seconds=EVERY):
    """Moves the clock on, and returns once a poll that began after this call has been followed."""
    sources, polls = shop.engine.sources, []
    until(lambda: not shop.inside(lambda: sources.is_unread("build")), "the first poll")
    disconnect = shop.inside(lambda: sources.polled.connect(polls.append))
    shop.pass_time(seconds)
    until(lambda: "build" in polls, "a poll", pause=0.001)
    shop.inside(disconnect)


class Tracker:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.lists()

    def table(self, pipeline="build", **keys):
        keys = {"command": ["sh", "-c", SCRIPT, str(self.folder)], "every": EVERY, **keys}
        return toml_table(f"pipelines.{pipeline}.source", keys)

    def does(self, script):
        (self.folder / "script").write_text(script)

    def prints(self, text):
        (self.folder / "list").write_text(text)
        self.does('cat "$0/list"')

    def lists(self, *items):
        """An item that is a word stands for one with that key and title."""
        self.prints(json.dumps([{"key": it, "title": it} if isinstance(it, str) else it for it in items]))

    @property
    def polls(self):
        path = self.folder / "polls"
        return len(path.read_text().splitlines()) if path.exists() else 0
