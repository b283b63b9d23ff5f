"""Woken once, by a join, with both halves of the work. It uses the server that the designer started."""

from crew import begin, fetch, find, finish, give_up, on_cue, send, shell, think, url_of

product = begin()["coder"].split()[1]
page = f"{product}.html"

shell("git diff --stat CHANGELOG.md catalogue.py")
think("Both halves are here. Do they work?", 6)
if not shell("python -m unittest test_catalogue"):
    give_up("The catalogue's tests fail.")
preview = find("preview")
if not preview or preview["state"] != "live":
    give_up("The preview is down, so I cannot see the page.")
if product not in fetch(f"{url_of(preview)}/{page}"):
    give_up(f"The page does not mention {product}.")

think("The tests pass and the page is served. Approved.", 6)
# The merge queue also moves this branch, and locks the index while it does.
on_cue(lambda: shell(f"git add CHANGELOG.md catalogue.py site/{page}"))
on_cue(lambda: shell(f"git commit --allow-empty --message='Sell {product}'"))
send("publisher", f"New in the shop: {product}")
finish(f"Approved and committed {product}.")
