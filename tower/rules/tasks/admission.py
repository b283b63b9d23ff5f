"""Decides what may join the backlog, and in which form."""

from collections.abc import Callable
from dataclasses import replace

from tower.factory.model import Factory, Pipeline
from tower.rules.refusal import Refusal, listing, nearest, quoted
from tower.rules.tasks.importing import BacklogItem
from tower.rules.tasks.records import MOST_OPEN_TASKS
from tower.text import one_line

LONGEST_TITLE = 200
_LONGEST_KEY = 100
_MOST_TEXT_BYTES = 1024 * 1024


def choose_pipeline(factory: Factory, name: str | None, allowed: tuple[str, ...] = ()) -> Pipeline | Refusal:
    """Return the named pipeline, or the only one. `allowed` narrows the choice, unless it is empty."""
    pipelines = {key: each for key, each in factory.pipelines.items() if not allowed or key in allowed}
    if not pipelines:
        return Refusal("bad_request", "a task needs a pipeline; add [pipelines.NAME] with an `entry` agent")
    if name is None and len(pipelines) == 1:
        (name,) = pipelines
    if name is None:
        return Refusal("bad_request", f"name the pipeline that is to do this: {listing(pipelines)}")
    if name in pipelines:
        return pipelines[name]
    choices = f"{nearest(name, pipelines)}; choose from: {listing(pipelines)}"
    if allowed:
        return Refusal("not_permitted", f"you may not add tasks to {quoted(name)}{choices}")
    return Refusal("bad_request", f"there is no pipeline {quoted(name)}{choices}")


def tidy(item: BacklogItem, blank: Callable[[str], str]) -> BacklogItem | Refusal:
    """Check an item, and make its title one line. The whole of a title that is cut goes ahead of the body.

    Secrets are blanked first, so that cutting a title leaves no part of one.
    """
    item = replace(
        item, title=blank(item.title), key=item.key and blank(item.key), url=item.url and blank(item.url)
    )
    title, body = one_line(item.title), item.body
    if not title:
        return Refusal("bad_request", "a task needs a title")
    if len(title) > LONGEST_TITLE:
        title, body = one_line(title, LONGEST_TITLE), f"{item.title.strip()}\n\n{body}".rstrip()
    if item.key is not None and not _is_key(item.key):
        return Refusal(
            "bad_request",
            f"{quoted(item.key)} cannot be a key; use one word of up to {_LONGEST_KEY} characters, such as "
            "fix-rounding, that does not start with tsk-",
        )
    return refuse_long_text(body) or replace(item, title=title, body=body)


def refuse_long_text(text: str) -> Refusal | None:
    if len(text.encode()) <= _MOST_TEXT_BYTES:
        return None
    return Refusal("too_large", "a task's text is at most 1 MB; write it to a file and give the path")


def refuse_overflow(already_open: int, new: int) -> Refusal | None:
    if not new or already_open + new <= MOST_OPEN_TASKS:
        return None
    return Refusal(
        "queue_full",
        f"at most {MOST_OPEN_TASKS:,} tasks may be open, and this would make {already_open + new:,}; "
        "add fewer, or finish or drop some first",
    )


def _is_key(key: str) -> bool:
    is_word = key.isprintable() and key.split() == [key]
    return is_word and len(key) <= _LONGEST_KEY and not key.startswith("tsk-")
