"""Makes a product's page and starts the preview server. It collides with the coder on CHANGELOG.md."""

from pathlib import Path

from crew import Refused, begin, bring_up, edit, edit_in_turn, finish, on_cue, send, think, wait_for

product = begin()["planner"].split()[1]
PAGE = f'<!doctype html>\n<link rel="stylesheet" href="shop.css">\n<h1>{product}</h1>\n'


def note_the_page(changes):
    return f"{changes}- Give {product} a page.\n"


think("The changelog first, then the page.", 3)
on_cue(lambda: product in Path("CHANGELOG.md").read_text(encoding="utf-8"))
try:
    edit("CHANGELOG.md", note_the_page)
    noted = True
except Refused:
    think("Someone else is in that file. I shall make the page meanwhile.", 5)
    noted = False

edit_in_turn(f"site/{product}.html", lambda _: PAGE)
think("The reviewer will want to see it served.", 3)
print(f"  The preview is at {bring_up('preview')}")

if not noted:
    wait_for("CHANGELOG.md")
    edit_in_turn("CHANGELOG.md", note_the_page)
think("That is both.", 3)
send("reviewer", f"Made site/{product}.html")
finish(f"Gave {product} a page.")
