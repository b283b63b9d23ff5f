"""Copilot's totals count on from earlier runs, and a resumed run pays only for the rest."""

import json

import pytest

from tests.support.runs import Run, only, put
from tower.runners.copilot.session import TOTALS
from tower.runners.interface import Conversation, Spent


def totals(tokens):
    return {"modelMetrics": {"gpt-4.1": {"usage": {"inputTokens": tokens}}}}


REQUEST = {"type": "session.usage_record", "timestamp": "2020-01-01T00:00:00Z"}
EXIT = {**REQUEST, "type": "session.shutdown", "data": {"accountingSnapshot": totals(100)}}


@pytest.mark.parametrize(
    ("earlier", "settled"),
    [([REQUEST, EXIT], [200]), ([REQUEST, EXIT, REQUEST], []), ([REQUEST], [])],
    ids=["it exited", "a later run was killed", "the only run was killed"],
)
def test_its_totals_are_used_only_if_the_earlier_runs_share_is_known(tmp_path, earlier, settled):
    run = Run(tmp_path, "copilot", plan={"conversation": Conversation(tmp_path / "kept", "abc")})
    run.read(*earlier, source="events.jsonl")
    put(run.folder / TOTALS, json.dumps(totals(300)))
    assert [spent.tokens for spent in only(Spent, run.session.exited(0))] == settled
