"""Messages at the end of a turn, without the CLIs. tests/agents/test_messages.py runs them."""

import pytest

from tower.runners.claude.session import ClaudeSession
from tower.runners.copilot.session import CopilotSession
from tower.runners.interface import Prices
from tower.runners.sessions.stream import MOST_EXTRA_TURNS


@pytest.mark.parametrize(
    ("session", "stop", "call"),
    [(ClaudeSession, "Stop", "PostToolUse"), (CopilotSession, "agentStop", "postToolUse")],
)
def test_no_message_is_given_at_a_stop_that_the_cli_might_not_honour(tmp_path, session, stop, call):
    def carries(event):
        after_a_restart = session(tmp_path, Prices({}, None, None))
        return after_a_restart.carry({"hook_event_name": event}, {}, "words") is not None

    assert [carries(stop) for _ in range(MOST_EXTRA_TURNS + 1)] == [True] * MOST_EXTRA_TURNS + [False]
    assert carries(call)
