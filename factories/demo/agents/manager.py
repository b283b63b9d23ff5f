"""Adds the demo's backlog, as a planner would break down a goal."""

from crew import OPEN_SIGN, begin, call, enter_shop, finish, think

BACKLOG = (
    ("delivery", "Deliver free from £30", "An order of £30 or more pays no delivery. Add a test.", []),
    ("sundays", "Open on Sundays", "Say so in HOURS.md.", []),
    ("fridays", "Stay open late on Fridays", "Until 8. Say so in HOURS.md.", []),
    ("refunds", "Promise refunds", "Within 30 days. Change TERMS.md.", []),
    ("banner", "Put the promise on the site", "Quote TERMS.md in a banner.", ["refunds"]),
    ("cards", "Take card payments", "Use the shop's account with the bank.", []),
)

begin()
enter_shop()
think("There is more to do than one flight can carry.", 1)
for key, title, body, after in BACKLOG:
    # The shop outlasts the engine, when the demo is opened in place.
    if not (added := OPEN_SIGN.with_suffix(f".{key}")).exists():
        print(f"› Add the task {key}: {title}")
        call("add_task", title=title, body=body, key=key, after=after)
        added.touch()
finish(f"The backlog has {len(BACKLOG)} tasks.")
