"""The rewind that Gemini CLI records when it is ended does not erase a run from its conversation."""

from tower.runners.gemini.interruptions import restore

WORK = '{"sessionId": "s"}\n{"id": "1"}\n{"$rewindTo": "1"}\n{"id": "2"}\n'
REWIND = '{"$rewindTo": "2"}\n{"$set": {}}\n'


def test_only_a_runs_last_rewind_is_taken_back_and_the_operators_stays(tmp_path):
    record = tmp_path / "session-1.jsonl"
    record.write_text(WORK + REWIND)
    restore(tmp_path, for_operator=True)
    assert record.read_text() == WORK

    record.write_text(WORK + REWIND)
    restore(tmp_path, for_operator=False)
    assert record.read_text() == WORK + REWIND
    restore(tmp_path, for_operator=False)
    assert record.read_text() == WORK


def test_a_link_is_not_followed(tmp_path):
    (tmp_path / "other").write_text(WORK + REWIND)
    (tmp_path / "session-1.jsonl").symlink_to("other")
    restore(tmp_path, for_operator=False)
    assert (tmp_path / "other").read_text() == WORK + REWIND
