"""Makes a puppet wait for the operator, and lets the time pass after which it is parked."""

PARK = '[tower]\nunanswered = "park"\n'
TEN_MINUTES = 601
UPLOAD = "curl -d @notes http://127.0.0.1:9/a"
"""It is only ever put to the gate."""


def hold(puppet, command=UPLOAD, **more):
    """Returns a future of the verdict, once the gate holds the command."""
    verdict = puppet.ask_gate("shell", command=command, **more)
    puppet.until(held_for="gate")
    return verdict


def park(shop, *puppets):
    """Parks puppets that are held, and returns their rows."""
    shop.hurry(TEN_MINUTES)
    return [puppet.until(state="parked") for puppet in puppets]


def park_with_question(shop, puppet):
    """Returns the id of the question, which must be the only one."""
    puppet.later("help", question="Which way?")
    puppet.until(held_for="help")
    park(shop, puppet)
    [question] = shop.status()["questions"]
    return question["id"]
