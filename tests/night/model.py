"""The scripted model for one project's night. It can go silent, and can refuse the reviewer's log-in."""

import threading
from dataclasses import dataclass, field

from tests.agents.clis import CLAUDE, CODEX
from tests.night.backlogs import HAND_OVER
from tests.support.model_server import CACHED, FRESH, LONG_OUTPUT, OUTPUT, Drop, Long, ModelServer, Refuse

PRICES = {CLAUDE.model: (4, 0.2, 20), CODEX.model: (8, 0.4, 40)}
"""Dollars for a million fresh, cached and output tokens."""


def price(model, output=OUTPUT):
    return (
        sum(tokens * rate for tokens, rate in zip((FRESH, CACHED, output), PRICES[model], strict=True)) / 1e6
    )


@dataclass
class Silence:
    """Once the model has given `after` replies, each request waits for the end, and is dropped unbilled."""

    after: int
    unanswered: list = field(default_factory=list)
    ended: threading.Event = field(default_factory=threading.Event)


class Model(ModelServer):
    def __init__(self, tasks):
        super().__init__()
        self.scripts = {task.cue: _Roles(self, task) for task in tasks}
        self._silences = []
        self.reviewer_logged_in = True
        self.long_replies = 0

    def go_silent(self, *, after):
        self._silences.append(silence := Silence(after))
        return silence

    @property
    def silence(self):
        return next(
            (it for it in self._silences if len(self.billed) >= it.after and not it.ended.is_set()), None
        )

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
        if silence := model.silence:
            silence.unanswered.append(request)
            silence.ended.wait()
            return Drop()
        if request["model"] == CODEX.model and not model.reviewer_logged_in:
            return Refuse(401, headers={"Retry-After": 0})
        step = next(self._steps[request["model"]], [])
        if step is HAND_OVER:
            claim = self.task.says(f"{self.task.title}: done, and all the tests pass.")
            step = CLAUDE.mcp("tower", "send", to="reviewer", body=claim)
        model.long_replies += isinstance(step, Long)
        return step if isinstance(step, list) else [step]
