"""`scripts/gate_rates.py`, which measures how often the gate holds recorded commands."""

import json

import pytest

from scripts import gate_rates


def test_the_measuring_script_counts_holds_as_labels_rise_and_names_a_bad_line(tmp_path, capsys):
    rows = [(1, "make", "local"), (1, "cat .env", "local"), (1, "make", "local"), (2, "git push", "outbound")]
    rows += [(3, "make", "local"), (3, "./ship.sh", "outbound"), (3, "npm install", "outbound")]
    file = tmp_path / "commands.jsonl"
    file.write_text(
        "".join(json.dumps({"recording": n, "command": c, "label": k}) + "\n" for n, c, k in rows)
    )
    gate_rates.main([str(file), "--half", "odd", "--list", "--project", str(tmp_path / "project")])
    bare, sandboxed = capsys.readouterr().out.split("In the sandbox")
    for line in (
        "refused: 1 of 4",
        "by a rule: 1 of 2",
        "without a rule: 1 of 2",
        "stalled: 1 of 2",
        "ship.sh",
    ):
        assert line in bare
    assert "refused: 0 of 4" in sandboxed
    file.write_text("\n{}")
    with pytest.raises(SystemExit):
        gate_rates.main([str(file)])
    assert "commands.jsonl:2: write it as" in capsys.readouterr().err


def test_the_measuring_script_counts_damage_in_the_sandbox_too(tmp_path):
    commands = [gate_rates.Command(1, "git push --force", is_local=False)]
    policy = gate_rates.policy_of(None, sandbox=True)
    [outcome] = gate_rates.replay(commands, policy, str(tmp_path), str(tmp_path / "home"), sandbox=True)
    assert "git push" in outcome.stopped_for
