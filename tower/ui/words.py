"""Formats states, times and amounts, and sanitises untrusted text for display."""

import time
from collections.abc import Iterable

from tower.amounts import dollars
from tower.protocol import views
from tower.rules.calls import UNKNOWN
from tower.text import one_line, plain, visible
from widgets.spans import Line, Paragraph, Span, spelt_out
from widgets.tones import Tone

_STATES: dict[str, tuple[str, Tone]] = {
    "flying": ("●", "accent"),
    "running": ("●", "accent"),
    "live": ("●", "good"),
    "held": ("◆", "warn"),
    "parked": ("◇", "warn"),
    "frozen": ("‖", "bad"),
    "paused": ("‖", "warn"),
    "taken over": ("◆", "warn"),
    "succeeded": ("✓", "good"),
    "failed": ("✗", "bad"),
    "timed_out": ("✗", "bad"),
    "out_of_fuel": ("✗", "bad"),
    "interrupted": ("✗", "bad"),
    "aborted": ("■", "muted"),
    "asleep": ("○", "muted"),
    "retired": ("■", "faint"),
    "working": ("●", "accent"),
    "review": ("◆", "warn"),
    "merging": ("→", "info"),
    "done": ("✓", "good"),
    "blocked": ("✗", "bad"),
    "dropped": ("■", "faint"),
    "passed": ("✓", "good"),
    "joining": ("○", "muted"),
    "up": ("●", "good"),
    "unfit": ("!", "warn"),
    "silent": ("◌", "warn"),
    "returned": ("→", "info"),
    "lost": ("✗", "bad"),
    "refused": ("✗", "bad"),
    "not_started": ("✗", "bad"),
}
"""A symbol and a tone for each state, so that no state is shown by colour alone."""
_LABELS: dict[str, Tone] = {"public": "faint", "internal": "muted", "private": "info-strong"}
WINDOWS = {"15 minutes": 900, "an hour": 3600, "a day": 86400, "a week": 7 * 86400}
_FIELD = 12


def span(text: object, tone: Tone = "") -> Span:
    """Sanitise untrusted text into a single-line span."""
    return one_line(str(text), 400), tone


def cell(text: object, tone: Tone = "") -> Line:
    return [span(text, tone)]


def maybe(text: object, tone: Tone = "") -> list[Line]:
    """Return the text as the lines of a field: one, or none if it is empty."""
    return [cell(text, tone)] if text else []


def quoted(title: str, width: int = 60) -> str:
    return f"“{one_line(title, width)}”"


def wish(prompt: views.PromptRow) -> str | None:
    """Say what a held command is for, where its tool's name would not."""
    if prompt["losses"]:
        return "wants to destroy work that is not its own"
    if prompt["always"]:
        return f"wants to run {', '.join(prompt['always'])}, which Tower does not know"
    return None


def host(named: str) -> str:
    return "an unknown host" if named == UNKNOWN else named


def symbol(state: str) -> tuple[str, Tone]:
    """Return a state's symbol and tone, or neutral ones for a state that the screen does not know."""
    return _STATES.get(state, ("○", "muted"))


def state(name: str) -> Line:
    mark, tone = symbol(name)
    return [(f"{mark} {name.replace('_', ' ')}", tone)]


def label(name: str) -> Line:
    return [(name, _LABELS.get(name, ""))]


def untrusted(trail: Iterable[str]) -> list[Paragraph]:
    """Format the trail of the untrusted mark, whose first step is where the text came from."""
    steps: Iterable[Line] = (
        [(f"{number}. ", "faint"), verbatim(step, "warn" if number == 1 else "muted")]
        for number, step in enumerate(trail, 1)
    )
    return field("Untrusted", *steps)


def cost(usd: float | None, estimated: bool = False) -> Line:
    return [(dollars(usd, estimated), "faint" if usd is None else "")]


def tokens(number: int) -> str:
    size, unit = next(((size, unit) for size, unit in ((1e6, "M"), (1e3, "k")) if number >= size), (1, ""))
    return f"{round(number / size, 1):g}{unit}"


def cap(usd: float) -> str:
    return dollars(usd).removesuffix(".00")


def stopwatch(seconds: float) -> str:
    minutes, rest = divmod(max(round(seconds), 0), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}"


def clock(at: float, now: float) -> str:
    """Format a time of day, with the date if it is not today."""
    is_today = time.localtime(at)[:3] == time.localtime(now)[:3]
    return time.strftime("%H:%M:%S" if is_today else "%d %b %H:%M", time.localtime(at))


def guards(agent: views.AgentRow) -> str:
    """Summarise an agent's protections: gate, sandbox and proxied servers."""
    gate = {"asks": "gated only when it asks", "off": "not gated"}.get(agent["gate"])
    proxied = f"proxied: {', '.join(agent['proxied'])}" if agent["proxied"] else ""
    sandbox = "sandboxed" if agent["sandbox"] else "no sandbox"
    return " · ".join(filter(None, (gate or f"hooks, {agent['gate']}", sandbox, proxied)))


def heading(text: str) -> list[Paragraph]:
    return [Paragraph(), Paragraph([(text, "accent-strong")])]


def prose(text: str, tone: Tone = "") -> list[Paragraph]:
    return [Paragraph([(line, tone)]) for line in plain(text).expandtabs(4).splitlines()]


def verbatim(text: str, tone: Tone = "") -> Span:
    """Escape control characters and newlines, so that text shown for approval cannot hide or fake anything."""
    return spelt_out(visible(text)), tone


def field(name: str, *lines: Line) -> list[Paragraph]:
    """Format a named field with its lines indented. Returns nothing if there are no lines."""
    names: Iterable[str] = (name, *[""] * len(lines))
    return [
        Paragraph(line, [(each.ljust(_FIELD), "faint")]) for each, line in zip(names, lines, strict=False)
    ]
