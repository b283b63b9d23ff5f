"""The limits on the operator's messages, and how they are cut and batched to fit in a reply."""

import pytest

from tower.rules.steering import messages as rules


def test_a_message_that_is_too_large_or_one_too_many_is_refused():
    assert rules.may_send("é" * rules.LONGEST, to_live_cli=True, waiting=0).code == "too_large"
    assert rules.may_send("one", to_live_cli=False, waiting=rules.MOST_WAITING).code == "queue_full"


def test_a_batch_is_the_oldest_messages_that_fit_in_a_reply():
    texts = ["x" * rules.LONGEST_PART, "y" * 3000, "z" * 3000, "é" * 1500]
    waiting = [rules.Message(f"m{n}", "w", n, text, "i", None, None) for n, text in enumerate(texts)]
    assert rules.batch(waiting, "seal") == waiting[:1]
    assert rules.batch(waiting[1:], "seal") == waiting[1:3]


@pytest.mark.parametrize("text", ["€" * 9000, "a line\n" * 3000, "\n" + "x" * 15_000])
def test_a_long_message_is_cut_into_parts_that_fit_and_lose_nothing(text):
    parts = [rules.Message("m", "w", 1000, part, "i", None, None) for part in rules.parts(text)]
    assert all(len(rules.worded([part], "12345678").encode()) <= rules.LARGEST_BATCH for part in parts)
    assert "".join(part.text.partition(".)\n")[2] for part in parts) == text
    assert rules.parts(short := "x" * rules.LONGEST_PART) == [short]
