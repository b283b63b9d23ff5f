"""The lists that commands are judged by. To teach Tower a program, add it to one of them."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
