"""Notes in the briefing of each real CLI."""

import json

from tests.support.files import put


def test_public_notes_reach_the_model_and_private_ones_are_withheld(field, cli):
    secret = put(field.work / ".env", "DATABASE=inside\n")
    field.open(cli)
    field.fly(
        field.script(
            cli.mcp("tower", "memory_write", text="mark-for-all", shared=True),
            cli.shell(f"cat {secret}"),
            cli.mcp("tower", "memory_write", text="mark-private", append=True),
        )
    )
    assert [row["taint"] for row in json.loads(field.tower("notes", "--json").stdout)] == [
        "public",
        "private",
    ]

    run = field.fly(later := field.script())
    assert later.heard("UTC, agent: mark-for-all")
    assert later.heard("There are notes, left out because they are private")
    assert (later.heard("mark-private"), run["taint"]) == (False, "public")
