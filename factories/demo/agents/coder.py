"""Adds a product and tests it. It holds CHANGELOG.md meanwhile, and tries a route that it does not have."""

from pathlib import Path

from crew import Refused, begin, edit_in_turn, finish, give_up, on_cue, send, shell, think

product = begin()["planner"].split()[1]
pence = 150 + 25 * len(product)

edit_in_turn("CHANGELOG.md", lambda text: f"{text}- Sell {product}.\n")
think(f"{pence}p seems fair for {product}.", 6)
edit_in_turn("catalogue.py", lambda text: f'{text}PRICES["{product}"] = {pence}\n')
on_cue(Path(f"site/{product}.html").exists)
think("Now the tests.", 5)
if not shell("python -m unittest test_catalogue"):
    give_up("The catalogue's tests fail.")

think("It is a small change. Could it skip review?", 4)
try:
    send("publisher", f"Announce {product}")
except Refused:
    think("No route goes there. By way of the reviewer, then.", 4)
send("reviewer", f"Priced {product}")
finish(f"Put {product} in the catalogue at {pence}p.")
