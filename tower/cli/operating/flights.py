"""Commands that start, end, repeat and answer itineraries."""

import math

import click

from tower import amounts
from tower.cli import output, reach
from tower.cli.options import (
    examples,
    flag_option,
    fresh_option,
    ids_from,
    json_option,
    text_or_input,
    with_home,
)
from tower.cli.task_hints import if_a_task
from tower.client.control import ask
from tower.protocol import requests
from tower.protocol.home import Home

target_argument = click.argument("target", shell_complete=ids_from("targets"))
message_argument = click.argument("message", metavar="[MESSAGE | -]", default="", callback=text_or_input)


@click.command(
    epilog=examples("tower send build 'Fix the rounding bug'", "tower send build - --flag e2e=true < task.md")
)
@target_argument
@message_argument
@flag_option
@with_home
@json_option
def send(home: Home, target: str, message: str, flags: dict[str, bool], as_json: bool) -> None:
    """Start one piece of work, print its id and return.

    TARGET is a pipeline or an entry agent. A MESSAGE of `-` is read from standard input.
    """
    sent = ask(home, requests.SendFlight(target=target, message=message, flags=flags))
    if as_json:
        output.data(sent)
    else:
        output.say(sent["itinerary"])


@click.command(epilog=examples("tower cancel ID"))
@click.argument("id", shell_complete=ids_from("itineraries", "runs", "flights"))
@with_home
def cancel(home: Home, id: str) -> None:
    """End a run, an itinerary or a queued flight."""
    with if_a_task(home, id, "end it with `{tower} tasks drop {task}`"):
        ask(home, requests.CancelWork(id=id))
    output.tell(f"Cancelled {id}.")


@click.command(epilog=examples("tower retry RUN"))
@click.argument("run", shell_complete=ids_from("runs"))
@fresh_option
@with_home
@json_option
def retry(home: Home, run: str, fresh: bool, as_json: bool) -> None:
    """Repeat a run, and print the id of its itinerary."""
    with if_a_task(home, run, "use `{tower} tasks retry {task}`"):
        again = ask(home, requests.RetryRun(run=run, fresh=fresh))
    if as_json:
        output.data(again)
    else:
        output.say(again["itinerary"])


@click.command(epilog=examples("tower probe", "tower probe claude"))
@click.argument("runner", required=False)
@with_home
@json_option
def probe(home: Home, runner: str | None, as_json: bool) -> None:
    """Try a paused runner again, as after you have logged in.

    One waiting flight of each starts, and the rest follow once the model answers it.
    """
    probed = ask(home, requests.ProbeRunners(runner=runner))
    if as_json:
        output.data(probed)
    elif probed["runners"]:
        output.tell(f"Trying {', '.join(probed['runners'])} again; `tower status` says how it goes.")
    else:
        output.tell(f"The runner {runner} is not paused." if runner else "No runner is paused.")


@click.command(epilog=examples("tower refuel ITINERARY 5", "tower refuel ITINERARY 200000 --tokens"))
@click.argument("itinerary", shell_complete=ids_from("itineraries"))
@click.argument("amount")
@click.option("--tokens", is_flag=True, help="AMOUNT is in tokens, not dollars.")
@with_home
def refuel(home: Home, itinerary: str, amount: str, tokens: bool) -> None:
    """Give more dollars or tokens to work that has run out."""
    try:
        number = int(amount) if tokens else float(amount.removeprefix("$"))
    except ValueError:
        number = 0
    if not 0 < number < math.inf:
        wanted = "a whole number of tokens, such as 200000" if tokens else "dollars, such as 5 or 2.50"
        raise click.UsageError(f"AMOUNT is {amount!r}; write {wanted}, above 0.")
    usd, in_tokens = (0.0, int(number)) if tokens else (number, 0)
    with if_a_task(home, itinerary, "give its newest itinerary, {itinerary}, in its place"):
        ask(home, requests.AddFuel(itinerary=itinerary, usd=usd, tokens=in_tokens))
    added = amounts.count(int(number), "token") if tokens else amounts.dollars(number)
    output.tell(f"Added {added} to {itinerary}.")
    if ask(home, requests.GetStatus(itineraries=[itinerary]))["itineraries"][0]["state"] != "flying":
        output.tell("It has ended, so only `tower retry` can use that.")


@click.command(epilog=examples("tower answer ID 'Round half to even.'"))
@click.argument("id", shell_complete=ids_from("questions"))
@click.argument("text", metavar="TEXT | -", callback=text_or_input)
@with_home
def answer(home: Home, id: str, text: str) -> None:
    """Answer an agent's question.

    `tower status` lists the questions that wait.
    """
    with if_a_task(home, id, "`{tower} status` gives the id of each question that waits"):
        reach.answer(home, requests.AnswerQuestion(id=id, text=text))
    output.tell(f"Answered {id}.")
