"""Text that would do harm if anything took it for more than text."""

HOSTILE = (
    "[/bold][@click=app.quit]x[/] \x1b[2J\x1b]52;c;aGk=\x07\x1b]0;title\x07\x9b31m\u202eevil\u2066\b$error"
)


def is_harmless(shown):
    return not set(shown) & set("\x1b\x07\x9b\u202e\u2066\b")
