"""Tries fixes that do not work, and is stuck. A flight that mentions Decimal gives it one that does."""

from crew import begin, call, edit_in_turn, enter_shop, finish, give_up, read, shell, think

GUESSES = {
    "Perhaps it should round in pence.": "round(pounds * 5) / 100",
    "Perhaps it should always round up.": "-(-pounds * 5 // 1) / 100",
    "Perhaps formatting rounds better.": 'float(f"{pounds * 0.05:.2f}")',
}
FIX = {
    "Decimal, of course: floats cannot hold half a penny.": (
        'float((Decimal(str(pounds)) / 20).quantize(Decimal("0.01"), "ROUND_HALF_UP"))'
    )
}

hinted = "decimal" in " ".join(begin().values()).lower()
imports = "from decimal import Decimal\n\n\n" if hinted else ""
enter_shop()
read("tax.py")
for thought, formula in (FIX if hinted else GUESSES).items():
    think(thought, 7)
    edit_in_turn("tax.py", lambda _, formula=formula: f"{imports}def tax(pounds):\n    return {formula}\n")
    if shell("python -m unittest test_tax"):
        finish("Fixed the rounding.")
        break
    call("mark", kind="stuck", target="tax.py", intensity=0.6)
else:
    give_up("Stuck on tax.py. Send me a flight that mentions Decimal.")
