"""Amounts, as the commands and the screen both write them."""


def count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def dollars(amount: float | None, estimated: bool = False) -> str:
    return "unknown" if amount is None else f"{'~' if estimated else ''}${amount:,.2f}"
