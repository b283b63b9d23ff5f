"""The scripted model for one project's night. It goes silent once, and can refuse the reviewer's log-in."""

import threading

from tests.agents.clis import CLAUDE, CODEX
from tests.night.backlogs import HAND_OVER
from tests.support.model_server import CACHED, FRESH, LONG_OUTPUT, OUTPUT, Drop, Long, ModelServer, Refuse

PRICES = {CLAUDE.model: (4, 0.2, 20), CODEX.model: (8, 0.4, 40)}
"""Dollars for a million fresh, cached and output tokens."""
_REPLIES_BEFORE_SILENCE = 5
"""Fewer than any task takes, so that none ends while the evening's screen is open."""


def price(model, output=OUTPUT):
    return (
        sum(tokens * rate for tokens, rate in zip((FRESH, CACHED, output), PRICES[model], strict=True)) / 1e6
    )


class Model(ModelServer):
    def __init__(self, tasks):
        super().__init__()
        self.scripts = {task.cue: _Roles(self, task) for task in tasks}
        self.silence_ended = threading.Event()
        """After its first replies, each request waits for this and is then dropped, unbilled."""
        self.unanswered = []
        self.reviewer_logged_in = True
        self.long_replies = 0

    def script_of(self, key):
        return next(script for script in self.scripts.values() if script.task.key == key)

    @property
    def billed_usd(self):
        extra = price(CLAUDE.model, LONG_OUTPUT) - price(CLAUDE.model)
        return sum(map(price, self.billed)) + self.long_replies * extra


class _Roles:
    """One task's script, with separate steps for the builder and the reviewer."""

    def __init__(self, model, task):
        self._model, self.task = model, task
        self._steps = {CLAUDE.model: task.builder_steps(), CODEX.model: task.reviewer_steps()}
        self.may_begin = threading.Event()
        self.may_begin.set()
        self.requests = []

    def advance(self, request):
        model = self._model
        self.requests.append(request)
        self.may_begin.wait()
        if len(model.billed) >= _REPLIES_BEFORE_SILENCE and not model.silence_ended.is_set():
            model.unanswered.append(request)
            model.silence_ended.wait()
            return Drop()
        if request["model"] == CODEX.model and not model.reviewer_logged_in:
            return Refuse(401, headers={"Retry-After": 0})
        step = next(self._steps[request["model"]], [])
        if step is HAND_OVER:
            claim = self.task.says(f"{self.task.title}: done, and all the tests pass.")
            step = CLAUDE.mcp("tower", "send", to="reviewer", body=claim)
        model.long_replies += isinstance(step, Long)
        return step if isinstance(step, list) else [step]
