"""An agent's notes and the factory's logbook: how they change, and what a briefing shows of them.

Each has one label, which is the highest of all that wrote to it since it was last replaced.
"""

from datetime import UTC, datetime

from tower.factory.model import Agent, Label
from tower.rules.records import Notes
from tower.rules.refusal import Refusal
from tower.rules.taint import Taint
from tower.text import plain

LOGBOOK = ""
"""The id of the factory's logbook. No agent can have this name."""
LONGEST_NOTES = 100_000
LONGEST_ENTRY = 4000
"""An entry may push the oldest ones out of the logbook, so it is much shorter than the logbook."""
BRIEFED_BYTES = 4096
_ENTRY_START = "\n- "


def blank(key: str) -> Notes:
    return Notes(key, "", Taint())


def append(notes: Notes, text: str, taint: Taint) -> Notes | Refusal:
    """Add text on a new line."""
    if not text:
        return notes
    return _within_limit(Notes(notes.id, _joined(notes.text, text), notes.taint.join(taint)))


def add_entry(logbook: Notes, text: str, taint: Taint, *, author: str, at: float) -> Notes | Refusal:
    """Add a stamped entry, and drop the oldest if there is no room.

    Its later lines are indented, so that none can pass for another author's stamp.
    """
    if not (lines := "\n".join(map(plain, text.splitlines())).strip().splitlines()):
        return Refusal("bad_request", "an entry in the logbook needs some text")
    if len(text) > LONGEST_ENTRY:
        message = f"an entry in the logbook has at most {LONGEST_ENTRY:,} characters; shorten it, or split it"
        return Refusal("too_large", message)
    stamp = f"- {datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC, {author}: "
    whole = _joined(logbook.text, stamp + "\n  ".join(lines) + "\n")
    if len(whole) > LONGEST_NOTES:
        whole = whole[whole.index(_ENTRY_START, len(whole) - LONGEST_NOTES - 1) + 1 :]
    return Notes(logbook.id, whole, logbook.taint.join(taint))


def edit(
    notes: Notes, text: str, *, was: str | None, label: Label | None, trusted: bool = False
) -> Notes | Refusal:
    """Replace the text for the operator. The label stays, unless one is given or no text is left.

    Args:
        was: The text from which the operator began. What has been appended since is kept, with its label.
        trusted: The operator vouches for the text, which clears its mark.
    """
    if was is not None and not notes.text.startswith(was):
        return Refusal("not_now", "these notes were rewritten while you edited them; open them again")
    since = "" if was is None else notes.text[len(was) :].removeprefix("\n")
    taint = notes.taint if label is None else Taint(label).then(f"the operator labelled the notes {label}")
    taint = taint.unmarked() if trusted else taint.join(notes.taint.mark_alone())
    edited = Notes(notes.id, text, taint) if text.strip() else blank(notes.id)
    return append(edited, since, notes.taint) if since else _within_limit(edited)


def why_withheld(notes: Notes, reader: Agent) -> str | None:
    """The logbook holds what other agents have read, so it is kept from an agent as their flights would be."""
    if notes.id != LOGBOOK:
        return None
    if notes.taint.label.exceeds(reader.clearance):
        return f"the logbook is {notes.taint.label}, which is above your clearance"
    if notes.taint.untrusted and reader.trusted_only:
        return "the logbook holds untrusted text, and you take only trusted text"
    return None


def briefed(notes: Notes, reader: Taint, seal: str) -> str:
    """Return a section for the briefing of a run with this label. It is quoted, and so has no heading inside."""
    if not notes.text.strip():
        return ""
    title, tool = "Your notes from earlier runs", "`memory_read`"
    if notes.id == LOGBOOK:
        title, tool = "The factory's logbook", "`memory_read` with `shared`"
    if notes.taint.exceeds(reader):
        why, effect = str(notes.taint.label), "raises your label"
        if not notes.taint.label.exceeds(reader.label):
            why, effect = "untrusted", "marks your run as untrusted"
        elif notes.taint.untrusted and not reader.untrusted:
            why, effect = f"{why} and untrusted", f"{effect} and marks your run as untrusted"
        return (
            f"## {title} [{seal}]\nThere are notes, left out because they are {why}. "
            f"{tool} returns them, and {effect}."
        )
    newest = _newest(notes.text)
    lines = [] if newest == notes.text else [f"This is the newest part; {tool} returns all."]
    lines += (f"> {line}".rstrip() for line in newest.splitlines())
    return "\n".join((f"## {title} [{seal}]", *lines))


def _newest(text: str) -> str:
    """Return the end of a long text, from the start of a line if that loses less than half."""
    if len(encoded := text.encode()) <= BRIEFED_BYTES:
        return text
    end = encoded[-BRIEFED_BYTES:].decode(errors="ignore")
    broken, _, whole_lines = end.partition("\n")
    return whole_lines if len(whole_lines) > len(broken) else f"…{end}"


def _joined(earlier: str, later: str) -> str:
    return f"{earlier}\n{later}" if earlier and not earlier.endswith("\n") else earlier + later


def _within_limit(notes: Notes) -> Notes | Refusal:
    if len(notes.text) <= LONGEST_NOTES:
        return notes
    return Refusal(
        "too_large", f"notes hold at most {LONGEST_NOTES:,} characters; replace them with a shorter text"
    )
