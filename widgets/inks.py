"""The tones that spans name, in the colours of the app's theme."""

from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.strip import Strip
from textual.widget import Widget

from widgets.spans import Line, Span, fit

_HUES = {"accent": "primary", "info": "secondary", "good": "success", "warn": "warning", "bad": "error"}
_FADES = {"": 0.0, "-fading": 0.3, "-faded": 0.55}
_TERMINAL_HUES = {"accent": "cyan", "info": "magenta", "good": "green", "warn": "yellow", "bad": "red"}
_TERMINAL = {
    **{
        f"{tone}{fade}": f"{'dim ' * bool(fade)}{hue}"
        for tone, hue in _TERMINAL_HUES.items()
        for fade in _FADES
    },
    **{f"{tone}-strong": f"bold {hue}" for tone, hue in _TERMINAL_HUES.items()},
    **{f"{tone}-pill": f"bold reverse {hue}" for tone, hue in _TERMINAL_HUES.items()},
    **dict.fromkeys(("muted", "faint", "track"), "dim"),
    "": "none",
    "strong": "bold",
    "cursor": "reverse",
    "resting-cursor": "underline",
}
_ONLY_INK = {tone for tone in _TERMINAL if not tone.endswith(("pill", "cursor"))}


def inks(widget: Widget) -> dict[str, Style]:
    if widget.app.native_ansi_color:
        return _terminal_inks()
    variables = widget.app.theme_variables
    hues = (variables[f"text-{name}"] for name in _HUES.values())
    return _theme_inks(variables["foreground"], variables["background"], *hues)


def paint(widget: Widget, line: Line, width: int, under: str = "") -> Strip:
    """One row of a widget, on its own background or on the tone `under`."""
    tones = inks(widget)
    base = widget.rich_style + tones[under]
    segments = [
        Segment(text, base + (tones[tone] if isinstance(tone, str) else tone))
        for text, tone in _merged(fit(line, width))
    ]
    return Strip(segments, width)


def _merged(line: Line) -> list[Span]:
    """Textual's cost is by the segment, so a gap joins the text before it wherever it would look the same."""
    spans: list[Span] = []
    for text, tone in line:
        before = spans[-1][1] if spans else None
        if before == tone or (not text.strip() and tone == "" and before in _ONLY_INK):
            spans[-1] = spans[-1][0] + text, spans[-1][1]
        elif text:
            spans.append((text, tone))
    return spans


@lru_cache(1)
def _terminal_inks() -> dict[str, Style]:
    return {tone: Style.parse(style) for tone, style in _TERMINAL.items()}


@lru_cache(4)
def _theme_inks(foreground: str, background: str, *hues: str) -> dict[str, Style]:
    ink, paper = Color.parse(foreground), Color.parse(background)
    tones = {
        "": Style(),
        "strong": Style(bold=True),
        "muted": Style(color=ink.blend(paper, 0.33).rich_color),
        "faint": Style(color=ink.blend(paper, 0.52).rich_color),
        "track": Style(color=ink.blend(paper, 0.74).rich_color),
        "cursor": Style(bgcolor=paper.blend(Color.parse(hues[0]), 0.2).rich_color),
        "resting-cursor": Style(bgcolor=paper.blend(ink, 0.07).rich_color),
    }
    for tone, hue in zip(_HUES, map(Color.parse, hues), strict=True):
        tones |= {tone + fade: Style(color=hue.blend(paper, by).rich_color) for fade, by in _FADES.items()}
        tones[f"{tone}-strong"] = Style(color=hue.rich_color, bold=True)
        tones[f"{tone}-pill"] = Style(color=paper.rich_color, bgcolor=hue.rich_color, bold=True)
    return tones
