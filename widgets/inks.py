"""Converts tones to styles in the app's theme, and paints lines with them."""

from functools import lru_cache
from typing import get_args

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.strip import Strip
from textual.widget import Widget

from widgets.spans import Line, Span, fit
from widgets.tones import Tone

_HUES = {"accent": "primary", "info": "secondary", "good": "success", "warn": "warning", "bad": "error"}
_TERMINAL_HUES = {"accent": "cyan", "info": "magenta", "good": "green", "warn": "yellow", "bad": "red"}
_TERMINAL_VARIANTS = {"": "", "fading": "dim", "faded": "dim", "strong": "bold", "pill": "bold reverse"}
_TERMINAL_PLAIN: dict[Tone, str] = {
    "": "none",
    "strong": "bold",
    "emphasis": "italic",
    "muted": "dim",
    "faint": "dim",
    "track": "dim",
    "cursor": "reverse",
    "resting-cursor": "underline",
    "added": "green",
    "removed": "red",
}
_TONES: tuple[Tone, ...] = get_args(Tone)
_ONLY_INK = {tone for tone in _TONES if not tone.endswith(("pill", "cursor", "added", "removed"))}


def inks(widget: Widget) -> dict[Tone, Style]:
    if widget.app.native_ansi_color:
        return _terminal_inks()
    variables = widget.app.theme_variables
    hues = (variables[f"text-{name}"] for name in _HUES.values())
    return _theme_inks(variables["foreground"], variables["background"], *hues)


def paint(widget: Widget, line: Line, width: int, under: Tone = "") -> Strip:
    """Render one row of a widget, on the widget's background or on the tone `under`."""
    tones = inks(widget)
    base = widget.rich_style + tones[under]
    segments = [
        Segment(text, base + (tones[tone] if isinstance(tone, str) else tone))
        for text, tone in _merged(fit(line, width))
    ]
    return Strip(segments, width)


def _merged(line: Line) -> list[Span]:
    """Merge neighbouring spans that look the same, because Textual's rendering cost is per segment."""
    spans: list[Span] = []
    for text, tone in line:
        before = spans[-1][1] if spans else None
        if before == tone or (not text.strip() and tone == "" and before in _ONLY_INK):
            spans[-1] = spans[-1][0] + text, spans[-1][1]
        elif text:
            spans.append((text, tone))
    return spans


@lru_cache(1)
def _terminal_inks() -> dict[Tone, Style]:
    def colored(tone: Tone) -> str:
        hue, _, variant = tone.partition("-")
        return f"{_TERMINAL_VARIANTS[variant]} {_TERMINAL_HUES[hue]}"

    return {tone: Style.parse(_TERMINAL_PLAIN.get(tone) or colored(tone)) for tone in _TONES}


@lru_cache(4)
def _theme_inks(foreground: str, background: str, *hues: str) -> dict[Tone, Style]:
    ink, paper = Color.parse(foreground), Color.parse(background)
    colors = dict(zip(_HUES, map(Color.parse, hues), strict=True))
    # Dark text on a light ground loses its contrast sooner as it fades.
    fade = 1.0 if paper.brightness < ink.brightness else 0.75
    plain: dict[Tone, Style] = {
        "": Style(),
        "strong": Style(bold=True),
        "emphasis": Style(italic=True),
        "muted": Style(color=ink.blend(paper, 0.27 * fade).rich_color),
        "faint": Style(color=ink.blend(paper, 0.43 * fade).rich_color),
        "track": Style(color=ink.blend(paper, 0.74).rich_color),
        "cursor": Style(bgcolor=paper.blend(colors["accent"], 0.2).rich_color),
        "resting-cursor": Style(bgcolor=paper.blend(ink, 0.07).rich_color),
        "added": Style(bgcolor=paper.blend(colors["good"], 0.13).rich_color),
        "removed": Style(bgcolor=paper.blend(colors["bad"], 0.13).rich_color),
    }

    def colored(tone: Tone) -> Style:
        hue, _, variant = tone.partition("-")
        color = colors[hue]
        return {
            "": Style(color=color.rich_color),
            "fading": Style(color=color.blend(paper, 0.22 * fade).rich_color),
            "faded": Style(color=color.blend(paper, 0.4 * fade).rich_color),
            "strong": Style(color=color.rich_color, bold=True),
            "pill": Style(color=paper.rich_color, bgcolor=color.rich_color, bold=True),
        }[variant]

    return {tone: plain[tone] if tone in plain else colored(tone) for tone in _TONES}
