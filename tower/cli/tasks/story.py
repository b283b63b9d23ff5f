"""`tower tasks show`: what was asked of a task, and each attempt and check in order."""

from functools import partial

import click

from tower import amounts, durations, text
from tower.cli import output, reach, wording
from tower.cli.options import examples, json_option, task_argument, with_home
from tower.cli.tasks import changes
from tower.client.merged import target_of
from tower.protocol import task_requests
from tower.protocol.errors import Refused
from tower.protocol.home import Home
from tower.protocol.task_views import AttemptRow, CheckRow, TaskDetails

_MOST_FILES = 20
_MOST_OUTPUT = 15
"""How many of the last lines of a failed check are shown."""
_RESULTS = {"timed_out": "timed out", "not_started": "could not start"}


@click.command(epilog=examples("tower tasks show round", "tower tasks show round --json | jq .checks"))
@task_argument
@with_home
@json_option
def show(home: Home, id: str, as_json: bool) -> None:
    """Show a task's attempts, reports, checks and cost."""
    details = reach.query(home, task_requests.GetTask(id=id))
    if as_json:
        output.data(details)
        return
    task = details["task"]
    output.say(output.wrap(task["title"]), "bold")
    for label, value in _facts(home, details):
        if value:
            style = output.STATE_STYLES.get(task["state"]) if label == "state" else None
            output.say(output.wrap(value, f"  {label:<10}", " " * 12), style)
    _passage("Asked", details["body"])
    _tell_history(home, details)
    is_due = task["state"] in ("waiting", "blocked")
    _passage("The next attempt will be told" if is_due else "Feedback", _shortened(details["feedback"]))
    if steps := wording.next_steps(task, besides="show"):
        output.say()
        wording.suggest(home, steps)
    changes.say_how_to_fly(home, [task])


def _facts(home: Home, details: TaskDetails) -> list[tuple[str, str | None]]:
    task = details["task"]
    state = f"{task['state']} ({task['reason']})" if task["reason"] else task["state"]
    files = task["files"][:_MOST_FILES]
    if more := len(task["files"]) - len(files):
        files.append(f"{more:,} more")
    return [
        ("id", f"{task['id']}, key {task['key']}" if task["key"] else task["id"]),
        ("url", task["url"]),
        ("state", f"{state}, {output.ago(task['changed_at'])}"),
        ("why", wording.note(task, {}) if task["detail"] or task["flaky"] or task["paused"] else None),
        ("pipeline", task["pipeline"] + (f", priority {task['priority']}" if task["priority"] else "")),
        ("node", task["node"]),
        ("after", ", ".join(_describe_earlier(home, id) for id in task["after"])),
        ("merged", task["commit"] and f"{task['commit'][:10]} on {target_of(task)}"),
        ("branch", None if task["commit"] else task["branch"]),
        ("into", None if task["commit"] else target_of(task)),
        ("pull", task["pull_request"]),
        ("change", f"{wording.size(task)} in {', '.join(files)}" if files else None),
        ("cost", wording.cost(task)),
        ("label", task["taint"] if task["taint"] == "private" else None),
        *(("trail", step) for step in details["trail"] if task["taint"] == "private"),
        *(("untrusted", step) for step in details["untrusted_trail"]),
    ]


def _describe_earlier(home: Home, id: str) -> str:
    try:
        earlier = reach.query(home, task_requests.GetTask(id=id))["task"]
    except Refused:  # It ended long ago, and has been pruned.
        return id
    return f"{wording.name(earlier)} ({earlier['state']})"


def _tell_history(home: Home, details: TaskDetails) -> None:
    attempts = enumerate(details["attempts"], 1)
    steps = [(row["started_at"], partial(_tell_attempt, home, number, row)) for number, row in attempts]
    steps += [(row["started_at"], partial(_tell_check, row)) for row in details["checks"]]
    for _, tell in sorted(steps, key=lambda step: step[0]):
        output.say()
        tell()


def _tell_attempt(home: Home, number: int, attempt: AttemptRow) -> None:
    facts = [attempt["itinerary"]]
    if attempt["node"]:
        facts.append(f"on {attempt['node']}")
    if attempt["ended_at"] is not None:
        facts.append(durations.brief(max(0, attempt["ended_at"] - attempt["started_at"])))
    if attempt["spent_usd"] is not None:
        facts.append(amounts.dollars(attempt["spent_usd"]))
    state = "finished" if attempt["state"] == "succeeded" else attempt["state"]
    output.say(f"Attempt {number} {state} ({', '.join(facts)})", "bold")
    if attempt["cause"]:
        output.say(output.wrap(attempt["cause"], "  Why: ", "       "))
    if attempt["fault"]:
        output.say(output.wrap(attempt["fault"], "  ", "  "), "red")
    for branch in attempt.get("set_aside", ()):
        unsaved = f"Work that a node had not saved is on the branch {branch}."
        output.say(output.wrap(unsaved, "  ", "  "), "yellow")
    for agent, report in attempt["reports"]:
        output.say(f"  {agent} reported:")
        _quote(report)
    for run in attempt["runs"]:
        output.say(f"  {reach.command_line(home, f'logs {run}')}", "dim")


def _tell_check(check: CheckRow) -> None:
    has_passed = check["result"] == "passed"
    where = " in the merge queue" if check["in_queue"] else ""
    where += f" on {check['node']}" if check["node"] else ""
    took = durations.brief(max(0, check["ended_at"] - check["started_at"]))
    result = _RESULTS.get(check["result"], check["result"])
    output.say(f"Check {result}{where} ({took})", "green" if has_passed else "red")
    output.say(output.wrap(check["command"], "  $ ", "    "))
    if not has_passed:
        lines = check["output"].rstrip().splitlines()
        if earlier := lines[:-_MOST_OUTPUT]:
            output.say(f"  {amounts.count(len(earlier), 'earlier line')} in --json", "dim")
        _quote("\n".join(lines[-_MOST_OUTPUT:]))


def _shortened(feedback: str) -> str:
    """Keep the finding at its start and the operator's words at its end. Between them is a check's output."""
    first, *rest = feedback.splitlines() or [""]
    if len(rest) > _MOST_OUTPUT + 1:
        rest[:-_MOST_OUTPUT] = [f"… {len(rest) - _MOST_OUTPUT:,} lines in --json"]
    return "\n".join((first, *rest))


def _passage(heading: str, words: str) -> None:
    if words.strip():
        output.say(f"\n{heading}", "bold")
        _quote(words)


def _quote(words: str) -> None:
    """Print another's text behind a bar, so that none of it can pass for a heading."""
    for line in text.plain(words).strip("\n").splitlines():
        output.say(output.wrap(line, "  │ ", "  │ "))
