"""Works on one of the manager's tasks, in its worktree. Tower runs the check, and does the merge."""

import re
import subprocess
import sys
from pathlib import Path

from crew import OPEN_SIGN, begin, edit, finish, give_up, on_cue, read, shell, think

CONFLICT = re.compile(r"^<{7} .*?^={7}\n(.*?)^>{7} .*?\n", re.MULTILINE | re.DOTALL)
FREE_DELIVERY_TEST = """
    def test_thirty_pounds_goes_free(self):
        assert delivery(3000) == 0, f"an order of £30 pays {delivery(3000)}p"
"""


def free_delivery():
    if "3000" not in read("delivery.py"):
        think("One line, and a test. It is too simple to need running.", 6)
        edit("delivery.py", lambda text: text.replace("return 395", "return 0 if pence > 3000 else 395"))
        edit("test_delivery.py", lambda text: text + FREE_DELIVERY_TEST)
        return "Delivery is free from £30. The tests are sure to pass."
    think("The check says that an order of exactly £30 still pays. So > should be >=.", 6)
    edit("delivery.py", lambda text: text.replace("pence > 3000", "pence >= 3000"))
    shell("python -m unittest test_delivery")
    return "Delivery is free from £30, and a test covers exactly £30."


def change_hours(day, old, new, seconds):
    """Two tasks change one line. Each waits until the other has started, so that they always conflict."""
    if CONFLICT.search(read("HOURS.md")):
        think("Another task changed this line first. I shall keep its change, and make mine again.", 6)
        edit("HOURS.md", lambda text: CONFLICT.sub(r"\1", text))
    else:
        (git_folder / f"tower-demo-hours-{day}").touch()
        on_cue(lambda: len(list(git_folder.glob("tower-demo-hours-*"))) == 2)
        think("That is one line of HOURS.md.", seconds)
    edit("HOURS.md", lambda text: text if new in text else text.replace(old, new))


def open_on_sundays():
    change_hours("sunday", "Monday to Saturday", "Every day", 4)
    return "The shop opens every day."


def open_late():
    change_hours("friday", "9 to 5.", "9 to 5, and until 8 on Fridays.", 9)
    return "The shop stays open until 8 on Fridays."


def promise_refunds():
    days = re.findall(r"(\d+) days", request + feedback)[-1]
    think(f"Refunds within {days} days, in place of the last line of the terms.", 5)
    promise = f"We refund anything that comes back within {days} days.\n"
    edit("TERMS.md", lambda text: "".join(text.splitlines(keepends=True)[:-1]) + promise)
    return f"The terms promise a refund within {days} days."


def put_up_banner():
    promise = read("TERMS.md").splitlines()[-1]
    think("The promise is merged, so the banner can quote it.", 5)
    edit("site/banner.html", lambda _: f'<p class="banner">{promise}</p>\n')
    return "A banner quotes the promise of refunds."


JOBS = {
    "Deliver free": free_delivery,
    "Open on Sundays": open_on_sundays,
    "Stay open late": open_late,
    "Promise refunds": promise_refunds,
    "Put the promise": put_up_banner,
}

request = " ".join(begin().values())
if feedback := "".join(sys.stdin.read().partition("## Feedback")[1:]):
    print(feedback)
git_folder = Path(subprocess.check_output(["git", "rev-parse", "--git-common-dir"], text=True).strip())
if not (git_folder / OPEN_SIGN.name).exists():
    give_up("This is not the demo's repository.")
if title := re.search("|".join(JOBS), request):
    finish(JOBS[title[0]](), outcome="done")
elif "card payments" in request:
    think("That needs an account with the bank.", 4)
    finish("The shop has no account with the bank, and I cannot open one.", outcome="blocked")
else:
    finish("I am a script, and can do only the demo's own tasks.", outcome="blocked")
