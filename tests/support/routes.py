"""Puppets that pass work along routes: to one agent, or out to two and back to a lead."""

DIAMOND = """
    [defaults]
    max_concurrent_runs = 9
    [agents]
    builder.entry = true
    tester = {}
    reviewer.taint = "private"
    lead = {}
    [[routes]]
    from = "builder"
    to = ["tester", "reviewer", "lead"]
    [[routes]]
    from = "tester"
    to = "builder"
    [[routes]]
    from = ["tester", "reviewer"]
    to = "lead"
"""
JOINED = DIAMOND + 'join = "all"'


def fan_out(shop, builder):
    builder.send("tester")
    builder.send("reviewer")
    builder.exit()
    return shop.puppet("tester"), shop.puppet("reviewer")


def send_verdict(run, body):
    run.send("lead", body)
    run.exit()


def hand_on(shop, run, to):
    """Sends to an agent and exits. Returns that agent's puppet."""
    run.send(to)
    run.exit()
    return shop.puppet(to)
