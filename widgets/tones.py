"""The names of text styles. They are literal types, so mypy rejects a name that is misspelt or built from strings."""

from typing import Literal

Tone = Literal[
    "", "strong", "emphasis", "muted", "faint", "track", "cursor", "resting-cursor", "added", "removed",
    "accent", "accent-fading", "accent-faded", "accent-strong", "accent-pill",
    "info", "info-fading", "info-faded", "info-strong", "info-pill",
    "good", "good-fading", "good-faded", "good-strong", "good-pill",
    "warn", "warn-fading", "warn-faded", "warn-strong", "warn-pill",
    "bad", "bad-fading", "bad-faded", "bad-strong", "bad-pill",
]  # fmt: skip
"""A plain style, or a hue with an optional variant. `widgets.inks` gives each its colours."""
