"""Writes the table of differences into docs/settings.md: `python -m scripts.differences`."""

from pathlib import Path

from tower.factory.clis import CLIS
from tower.runners.differences import DIFFERENCES

PAGE = Path(__file__).parents[1] / "docs/settings.md"
START = "<!-- differences: written by `python -m scripts.differences` -->\n"
END = "<!-- end of differences -->\n"


def table() -> str:
    rows = [("CLI", "Under Tower", "Why", "To change it")]
    rows += (
        (CLIS[each.cli].title if each.cli else "all", each.what, each.why, each.remedy)
        for each in DIFFERENCES.values()
    )
    header, *body = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows)
    return "".join((header, "|---|---|---|---|\n", *body))


def with_table(page: str) -> str:
    before, _, rest = page.partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise SystemExit(f"{PAGE} has no place for the table. Put these two lines there:\n{START}{END}")
    return f"{before}{START}\n{table()}\n{END}{after}"


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text()))
