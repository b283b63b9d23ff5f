"""Claude Code's own record of a conversation, and the totals that it counts on from when it resumes one."""

import glob
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tower.process.readable import IfReadable
from tower.runners.interface import Json
from tower.runners.sessions import fields
from tower.runners.sessions.prices import Usage

_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")


@dataclass(frozen=True)
class Inheritance:
    """What earlier runs of a conversation left, none of which is this run's to pay for."""

    totals: Json = field(default_factory=dict)
    """The CLI saves these when it exits, so they leave out a run that was killed."""
    replies: frozenset[str] = frozenset()
    """The ids of its subagents' replies, whose files a resumed subagent adds to."""

    def new_usage(self, result: Json) -> Mapping[str, Usage]:
        before = fields.table(self.totals, "modelUsage")
        by_model = {
            model: Usage(
                *(max(fields.count(now, key) - fields.count(before, model, key), 0) for key in _COUNTS)
            )
            for model, now in fields.table(result, "modelUsage").items()
        }
        return {model: usage for model, usage in by_model.items() if usage.tokens or model not in before}

    def new_usd(self, result: Json) -> float | None:
        usd, before = fields.figure(result, "total_cost_usd"), fields.figure(self.totals, "totalCostUSD")
        return max(round(usd - before, 9), 0.0) if usd and before else usd


def find(own: Path, conversation: str) -> Path | None:
    """Return a conversation's file. It stays under the project in which the conversation began."""
    return next(own.glob(f"projects/*/{glob.escape(Path(conversation).name)}.jsonl"), None)


def fault(own: Path, conversation: str) -> str | None:
    """Say why Claude Code could not resume a conversation, as far as its file shows."""
    if (file := find(own, conversation)) is None:
        return f"it is missing from {own / 'projects'}"
    has_replies = any(record.get("type") == "assistant" for record in _records(file, b'"assistant"'))
    return None if has_replies else f"its file {file} is damaged"


def inheritance(own: Path, conversation: str) -> Inheritance:
    if (file := find(own, conversation)) is None:
        return Inheritance()
    saved = [record for record in _records(file, b'"cost-state"') if record.get("type") == "cost-state"]
    subagents = file.with_suffix("").glob("subagents/**/*.jsonl")
    replies = (fields.text(it, "message", "id") for each in subagents for it in _records(each, b'"usage"'))
    return Inheritance(saved[-1] if saved else {}, frozenset(filter(None, replies)))


def _records(file: Path, holding: bytes) -> Iterator[Json]:
    """A sandboxed run can write here, so the file may be anything, such as a pipe."""
    with IfReadable():
        if file.is_file():
            with file.open("rb") as lines:
                yield from filter(None, (fields.parse(line) for line in lines if holding in line))
