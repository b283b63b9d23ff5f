"""The tables that classify commands. To support another program, add it to one of them."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
