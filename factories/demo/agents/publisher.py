"""Posts each line that it is sent. It reads no file: whatever label it has came with its flight."""

from crew import Refused, begin, bring_up, fetch, finish, send, think

[(sender, body)] = begin().items()
notices = body.splitlines()
board = bring_up("noticeboard")

for posted, notice in enumerate(notices):
    think(f"Notice {posted + 1} of {len(notices)}.", 3)
    try:
        fetch(f"{board}/notices", notice)
    except Refused:
        think("That may not leave the shop. It goes back where it came from.", 3)
        if sender == "analyst":
            send("analyst", "The gate said no. Keep the figures in the shop.")
        finish(f"Denied at the gate after {posted} of {len(notices)} notices.")
        break
else:
    finish(f"Posted {len(notices)} of {len(notices)} notices.")
