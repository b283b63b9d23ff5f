"""Nothing that a release made public has gone. Each N.txt lists release N, and is never edited."""

from pathlib import Path

import pytest

from tests.releases.surface import collect, commands, fields, schema_facts

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent


def test_every_released_command_field_event_tool_and_key_is_still_there(tmp_path):
    today = collect(HERE.parents[1], tmp_path.resolve())
    pinned = {release.name: release.read_text().splitlines() for release in HERE.glob("*.txt")}

    assert "1.txt" in pinned
    gone = [f"{name}: {fact}" for name, facts in pinned.items() for fact in facts if fact not in today]
    assert not gone, "these have been released, and must keep working:\n" + "\n".join(gone)


def test_a_renamed_field_is_missed_and_an_added_one_is_not():
    released = set(fields("", {"runs": [{"id": 1, "state": "held"}]}))

    assert released <= set(fields("", {"runs": [{"id": 1, "state": "held", "node": "a"}], "more": 1}))
    assert released - set(fields("", {"runs": [{"key": 1, "state": "waiting"}]})) == {
        ".runs[].id",
        ".runs[].state = held",
    }


def test_a_key_that_loses_a_value_or_becomes_required_is_missed():
    released = set(schema_facts("", {"properties": {"mode": {"enum": ["a", "b"]}}}))
    today = set(schema_facts("", {"properties": {"mode": {"enum": ["a", "c"]}}, "required": ["mode"]}))

    assert released - today == {".mode = b", ".mode (optional)"}


def test_an_option_that_loses_a_spelling_is_missed():
    def command(*spellings):
        option = {"param_type_name": "option", "is_flag": True, "required": True, "type": {}}
        return {"params": [{**option, "opts": spellings, "secondary_opts": []}]}

    assert set(commands(command("-q", "--quiet"))) - set(commands(command("--quiet"))) == {"command tower -q"}
