"""The transcript file: UTF-8 lines with secrets blanked, which the engine appends to and clients read.

A line starts with a separator and a letter for its kind; one without them is the runner's plain output.
The text is still the agent's, so clean it before it is shown.
"""

MARK = "\x1e"
LETTERS = {"stderr": "e", "message": "m", "call": "c", "result": "r", "error": "x", "note": "n"}
_KINDS = {letter: kind for kind, letter in LETTERS.items()}


def encode(kind: str, text: str) -> bytes:
    lines = text.replace(MARK, "").removesuffix("\n")
    if kind in LETTERS:
        mark = MARK + LETTERS[kind]
        lines = mark + lines.replace("\n", "\n" + mark)
    return lines.encode(errors="replace") + b"\n"


def decode(line: bytes) -> tuple[str, str]:
    """The kind and the text of one line."""
    text = line.decode(errors="replace").removesuffix("\n")
    return (_KINDS.get(text[1:2], "output"), text[2:]) if text.startswith(MARK) else ("output", text)
