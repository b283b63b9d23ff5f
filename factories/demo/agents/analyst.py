"""Reads a private file and sends figures from it to the publisher. The label travels with the flight."""

import csv

from crew import begin, call, enter_shop, finish, read, send, think

if "publisher" in begin():
    think("The figures were turned back. I shall warn the others off that file.", 5)
    print("› Mark takings.csv as avoid")
    call("mark", kind="avoid", target="takings.csv", intensity=2)
    finish("Kept the takings in the shop.")
else:
    enter_shop()
    takings = {row["day"]: float(row["pounds"]) for row in csv.DictReader(read("takings.csv").splitlines())}
    print(f"  My label is now {call('status')['taint']}.")
    think("A good week. The whole town should hear of it.", 6)
    best = max(takings, key=takings.get)
    send(
        "publisher",
        f"We took £{sum(takings.values()):,.2f} this week\n{best} was best: £{takings[best]:,.2f}",
    )
    finish("Summed up the takings.")
