"""Commands for the gate: its prompts, the grants that answers leave, and the labels on files."""

import json
import os
import textwrap
import time
from typing import cast

import click

from tower import amounts, durations, text
from tower.cli import output, reach, wording
from tower.cli.options import Listing, examples, ids_from, json_option, since_option, with_home
from tower.cli.task_hints import if_a_task
from tower.client.control import ask
from tower.protocol import requests, views
from tower.protocol.errors import BadUsage, NoEngine, Refused
from tower.protocol.home import Home


@click.command(
    epilog=examples(
        "tower gate",
        "tower gate ID once",
        "tower gate ID session --anywhere",
        "tower gate suggest --since 7d",
    )
)
@click.argument("id", required=False, shell_complete=ids_from("prompts"))
@click.argument("answer", required=False, type=click.Choice(["once", "session", "always", "deny"]))
@click.option("--anywhere", is_flag=True, help="With `session`: grant the tool for any destination.")
@since_option
@with_home
@json_option
def gate(
    home: Home,
    id: str | None,
    answer: views.Answer | None,
    anywhere: bool,
    since: float | None,
    as_json: bool,
) -> None:
    """List, allow or deny the tool calls that the gate holds.

    `once` lets this call run. `session` also lets the agent make such calls until the engine ends.
    `always`, where it is offered, adds the program to the factory's `[taint.programs]`.
    `deny` blocks it, and the agent carries on.

    `tower gate suggest` prints the rules that would have freed the most of the calls held so far.
    """
    if anywhere and answer != "session":
        raise BadUsage("--anywhere widens a grant, so it goes with `tower gate ID session`")
    if id == "suggest" and not answer:
        from tower.cli.operating import suggestions

        suggestions.show(home, since, as_json=as_json)
        return
    if since is not None:
        raise BadUsage("--since chooses past holds, so it goes with `tower gate suggest`")
    if id is not None and answer:
        with if_a_task(home, id, "`{tower} gate` gives the id of each call that is held"):
            reach.answer(home, requests.AnswerPrompt(id=id, answer=answer, anywhere=anywhere))
        said = {
            "once": "Allowed once.",
            "session": "Allowed for this session.",
            "always": f"Allowed, and added to `[taint.programs]` in {home.factory}.",
            "deny": "Denied.",
        }
        output.tell(said[answer])
        return
    prompts = [prompt for prompt in _prompts(home) if prompt["id"].startswith(id or "")]
    if id and not prompts:
        raise Refused(f"no prompt {id} is waiting; `tower gate` lists those that are", "no_such_prompt")
    if as_json:
        output.data(prompts)
    elif prompts:
        output.say("\n\n".join(describe_prompt(home, prompt) for prompt in prompts))
    else:
        output.tell("Nothing waits at the gate.")


def _prompts(home: Home) -> list[views.PromptRow]:
    try:
        return ask(home, requests.ListPrompts())
    except NoEngine:
        if parked := reach.query(home, requests.GetStatus())["prompts"]:
            return cast("list[views.PromptRow]", parked)
        raise


def describe_prompt(home: Home, prompt: views.PromptRow) -> str:
    """Describe a held call in full, so that none of the agent's text is hidden or can pass for a heading."""
    call = prompt["tool"] + (f" → {prompt['destination']}" if prompt["destination"] else "")
    if prompt["count"] > 1:
        call += f" ({prompt['count']} identical calls)"
    above = f", above the clearance of {prompt['clearance']}" if views.is_above_clearance(prompt) else ""
    always = ", ".join(prompt["always"])
    is_outbound = bool(prompt["why"]) or not prompt["losses"]
    facts = [
        ("task", prompt["task"] and f"{prompt['task']}: {prompt['task_title']}"),
        *(("loses", line) for line in prompt["losses"]),
        ("label", prompt["taint"] + above if is_outbound else None),
        ("why", prompt["why"]),
        *(("trail", step) for step in prompt["trail"] if is_outbound),
        *(("untrusted", step) for step in prompt["untrusted_trail"]),
        ("session", prompt["grant"]),
        ("always", always and f"every agent may run {always} as a build; written in the factory"),
    ]
    if prompt["parked"]:
        facts.append(("parked", f"{amounts.count(prompt['parked'], 'run')}, until you answer"))
    if prompt["expires_at"] is not None:
        facts.append(
            (
                "parks in" if prompt["parks"] else "denied in",
                durations.brief(max(0, round(prompt["expires_at"] - time.time()))),
            )
        )
    facts.append(
        (
            "answer",
            reach.command_line(home, f"gate {prompt['id']} once|session|{'always|' * bool(always)}deny"),
        )
    )
    arguments = text.visible(json.dumps(prompt["input"], indent=2, ensure_ascii=False))
    return "\n".join(
        (
            _spelt_out(f"{prompt['id']}  {prompt['agent']} ({prompt['run']}) wants {call}"),
            textwrap.indent(arguments, "  │ "),
            *(f"  {name:<10}{_spelt_out(value)}" for name, value in facts if value),
        )
    )


def _spelt_out(words: str) -> str:
    return text.visible(words).replace("\n", "\\n")


@click.group(cls=Listing, epilog=examples("tower grants", "tower grants save ID"))
@with_home
@json_option
def grants(home: Home, as_json: bool) -> None:
    """List what you have allowed for this session."""
    rows = ask(home, requests.ListGrants())
    if as_json:
        output.data(rows)
    else:
        output.table(
            ("id", "agent", "up to", "covers"),
            [(row["id"], row["agent"], row["up_to"], row["covers"]) for row in rows],
            empty="There are no grants.",
        )


@grants.command(epilog=examples("tower grants revoke ID"))
@click.argument("id", shell_complete=ids_from("grants"))
@with_home
def revoke(home: Home, id: str) -> None:
    """Take a grant back, so that such calls ask again."""
    ask(home, requests.RevokeGrant(id=id))
    output.tell(f"Revoked {id}.")


@grants.command(epilog=examples("tower grants save ID"))
@click.argument("id", shell_complete=ids_from("grants"))
@with_home
def save(home: Home, id: str) -> None:
    """Write a grant into the factory file as an allow rule."""
    ask(home, requests.SaveGrant(id=id))
    output.tell(f"Saved {id} in {home.factory}.")


@click.group(cls=Listing, epilog=examples("tower labels", "tower labels clear notes/"))
@with_home
@json_option
def labels(home: Home, as_json: bool) -> None:
    """List the files that a private or untrusted run wrote."""
    rows = reach.query(home, requests.ListLabels())
    if as_json:
        output.data(rows)
    else:
        output.table(
            ("path", "taint", "agent", "itinerary", "written"),
            [
                (row["path"], _carried(row), row["agent"], row["itinerary"], output.ago(row["at"]))
                for row in rows
            ],
            empty="No file carries a label.",
        )


def _carried(file: views.LabelledFileRow) -> str:
    """A file that has only the mark keeps the label of its place."""
    return "untrusted" if file["untrusted"] and file["taint"] == "public" else wording.label(file)


@labels.command(epilog=examples("tower labels clear report.md notes/"))
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False))
@with_home
@json_option
def clear(home: Home, paths: tuple[str, ...], as_json: bool) -> None:
    """Clear the label of files, or of all files in a folder."""
    result = ask(home, requests.ClearLabels(paths=[os.path.realpath(path) for path in paths]))
    if as_json:
        output.data(result)
    else:
        output.table(("cleared",), [(path,) for path in result["cleared"]], empty="None carried a label.")
