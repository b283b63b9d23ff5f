"""`tower notes`: what the agents have written down for later runs."""

import tempfile
from io import StringIO
from typing import BinaryIO, Literal

import click

from tower import text
from tower.cli import output, quick, reach, wording
from tower.cli.options import Command, Listing, examples, json_option, with_home
from tower.protocol.errors import BadUsage, TowerError
from tower.protocol.home import Home
from tower.protocol.note_requests import ClearNotes, EditNotes, ListNotes
from tower.protocol.views import NotesRow


def _whose(command: Command) -> Command:
    shared = click.option("--shared", is_flag=True, help="The factory's logbook, in place of AGENT.")
    return click.argument("agent", required=False)(shared(with_home(json_option(command))))


@click.group(
    cls=Listing, epilog=examples("tower notes", "tower notes show coder", "tower notes edit --shared")
)
@with_home
@json_option
def notes(home: Home, as_json: bool) -> None:
    """List the agents' notes and the factory's logbook."""
    rows = reach.query(home, ListNotes())
    if as_json:
        output.data(rows)
    else:
        output.table(("of", "taint", "characters", "note"), [*map(_cells, rows)], empty="There are no notes.")


@notes.command(epilog=examples("tower notes show coder", "tower notes show --shared"))
@_whose
def show(home: Home, agent: str | None, shared: bool, as_json: bool) -> None:
    """Print an agent's notes, or the logbook."""
    _require_one(agent, shared)
    row = _current(home, agent)
    if as_json:
        output.data(row)
    elif row["text"]:
        output.say(text.plain(row["text"]).removesuffix("\n"))
    else:
        output.tell(
            f"There is nothing in {_name(agent)}; `{reach.command_line(home, 'notes')}` lists all notes."
        )


@notes.command(
    epilog=examples(
        "tower notes edit coder",
        "tower notes edit coder --label public",
        "echo 'Use pnpm.' | tower notes edit --shared --append --from -",
    )
)
@click.option(
    "--from", "file", type=click.File("rb"), help="Take the text from a file, or `-`, with no editor."
)
@click.option("--append", is_flag=True, help="Add to what is there.")
@click.option(
    "--label",
    type=click.Choice(("public", "internal", "private")),
    help="The label of the text that you save.",
)
@click.option("--trusted", is_flag=True, help="Clear the untrusted mark from the text that you save.")
@_whose
def edit(
    home: Home,
    agent: str | None,
    shared: bool,
    file: BinaryIO | None,
    append: bool,
    label: Literal["public", "internal", "private"] | None,
    trusted: bool,
    as_json: bool,
) -> None:
    """Change an agent's notes, or the logbook, in $VISUAL or $EDITOR.

    They keep their label unless you give one. What a run appends meanwhile is kept.
    """
    _require_one(agent, shared)
    if trusted and append:
        raise BadUsage("--trusted vouches for the whole text, so it cannot go with --append")
    was = None if file or append else _current(home, agent)["text"]
    written = quick.read_text(file, file.name) if file else _from_editor(was or "")
    written = StringIO(written, newline=None).read()
    if file and not written.strip():
        raise BadUsage("the text is empty, so nothing was saved; `tower notes clear` deletes notes")
    try:
        row = reach.change(
            home, EditNotes(agent=agent, text=written, append=append, was=was, label=label, trusted=trusted)
        )
    except TowerError:
        if file is None:
            with tempfile.NamedTemporaryFile(prefix="tower-notes-", suffix=".md", delete=False) as kept:
                kept.write(written.encode())
            output.tell(f"Your text is in {kept.name}; `--from` takes it.")
        raise
    if as_json:
        output.data(row)
    elif written == was and label is None and not trusted:
        output.tell("Nothing changed. An editor that opens a window must wait, as `code --wait` does.")
    else:
        output.tell(f"Saved {_name(agent)}, as {wording.label(row)}.")


@notes.command(epilog=examples("tower notes clear coder", "tower notes clear --shared"))
@_whose
def clear(home: Home, agent: str | None, shared: bool, as_json: bool) -> None:
    """Delete an agent's notes, or the logbook, and with it the label."""
    _require_one(agent, shared)
    row = reach.change(home, ClearNotes(agent=agent))
    if as_json:
        output.data(row)
    else:
        output.tell(f"Cleared {_name(agent)}.")


def _require_one(agent: str | None, shared: bool) -> None:
    if shared == (agent is not None):
        raise BadUsage("give either an agent's name, or --shared for the factory's logbook")


def _current(home: Home, agent: str | None) -> NotesRow:
    empty: NotesRow = {
        "agent": agent,
        "text": "",
        "taint": "public",
        "trail": [],
        "untrusted": False,
        "untrusted_trail": [],
    }
    return next((row for row in reach.query(home, ListNotes()) if row["agent"] == agent), empty)


def _from_editor(start: str) -> str:
    with tempfile.NamedTemporaryFile(prefix="tower-notes-", suffix=".md") as draft:
        draft.write(start.encode())
        draft.flush()
        try:
            click.edit(filename=draft.name)
        except click.ClickException as error:
            raise TowerError(f"{error.message}, so nothing was saved; set $EDITOR, or use --from") from None
        with open(draft.name, "rb") as saved:  # an editor may have replaced the file
            return quick.read_text(saved, "the edited text")


def _name(agent: str | None) -> str:
    return "the logbook" if agent is None else f"the notes of {agent}"


def _cells(row: NotesRow) -> tuple[str, ...]:
    newest = row["text"].rstrip().rpartition("\n")[2]
    return row["agent"] or "(shared)", wording.label(row), str(len(row["text"])), text.one_line(newest, 100)
