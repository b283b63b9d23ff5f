"""Sets up the scratch repository if it is new, picks a product, and fans out to two agents at once."""

import os
import re
from pathlib import Path

from crew import OPEN_SIGN, begin, call, edit, finish, give_up, read, send, shell, think

SEED = Path(__file__).parents[1] / "seed"
SEED_FILES = [str(file.relative_to(SEED)) for file in sorted(SEED.rglob("*.*")) if file.suffix != ".pyc"]
PRODUCTS = ["marmalade", "oatcakes", "chutney", "shortbread", "honey", "toffee", "cordial", "crumpets"]


def open_shop():
    if set(os.listdir()) - {".git", "site", *SEED_FILES}:
        give_up(f"{Path.cwd()} holds other files. Give the demo an empty work_dir.")
    shell("git init --quiet --initial-branch=main")
    # Tower merges as whoever the repository names.
    shell("git config user.name 'Tower demo'")
    shell("git config user.email demo@localhost")
    for name in SEED_FILES:
        edit(name, lambda _, name=name: (SEED / name).read_text(encoding="utf-8"))
        call("release", target=name)
    shell("git add --all")
    shell("git commit --quiet --message='Open the shop'")
    OPEN_SIGN.touch()


begin()
if not OPEN_SIGN.exists():
    open_shop()
stocked = len(re.findall(r"^PRICES\[", read("catalogue.py"), re.MULTILINE))
batch, index = divmod(stocked, len(PRODUCTS))
product = PRODUCTS[index] + (f"-{batch + 1}" if batch else "")
think(f"The shop could do with {product}.", 2)
send("coder", f"Put {product} in the catalogue")
send("designer", f"Give {product} a page")
finish(f"Planned {product}.")
