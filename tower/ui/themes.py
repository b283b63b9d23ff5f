"""The dark and light themes. Both are mostly grey, so that colour is reserved for state."""

from textual.theme import Theme


def _theme(name: str, *, paper: str, raised: str, ink: str, hues: str) -> Theme:
    named = dict(zip(("primary", "secondary", "success", "warning", "error"), hues.split(), strict=True))
    return Theme(
        name,
        primary=named["primary"],
        secondary=named["secondary"],
        success=named["success"],
        warning=named["warning"],
        error=named["error"],
        accent=named["primary"],
        foreground=ink,
        background=paper,
        surface=raised,
        panel=raised,
        dark=name == "dark",
        variables={f"text-{role}": hue for role, hue in named.items()},
    )


THEMES = {
    "dark": _theme(
        "dark",
        paper="#11151c",
        raised="#1a202b",
        ink="#d9dee7",
        hues="#62b8f5 #b9a0f5 #7fcf8f #f0bd5e #f5707a",
    ),
    "light": _theme(
        "light",
        paper="#fbfaf7",
        raised="#eeece6",
        ink="#20262f",
        hues="#0b63ad #6b44bd #1c7537 #8f5a00 #bf1f2f",
    ),
}
