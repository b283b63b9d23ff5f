"""`tower init`: a starter factory, fitted to the agent CLIs and keys that this machine has."""

import os
import shlex
import shutil
from pathlib import Path

import click

from tower.cli import output
from tower.cli.options import examples, factory_option, given_file
from tower.factory.clis import CLIS, Cli
from tower.process import sandbox
from tower.protocol.errors import BadUsage
from tower.protocol.home import factory_file

_STARTER = '''\
# A Tower factory: agents, the routes between them, and the limits that they work under.
#
#     tower                         open the control tower, then press n
#     tower run build "Add ..."     or fly one change from the shell
#     tower check                   after you edit this file

[defaults]
runner = "{builder}"
max_hops = 6  # runs in a row: three rounds of build and review
timeout = "1h"  # for one run
{sandbox}{caps}
{runners}
[agents.builder]
description = "Writes the code and its tests"
prompt = """
Make the change that is asked for, or fix what the review found. Follow the conventions of the code around
you, add tests, and run them. Do not commit. Then send the reviewer the original request, and what you did.
If you cannot do the work, send nothing, and `report` why with the outcome `failed` or `blocked`.
"""

[agents.reviewer]
description = "Reviews the change independently"
runner = "{reviewer}"
access = "read-only"
prompt = """
Read `git diff` and any new files against the request, and run the tests.
If something is wrong, send the builder the request and each fault, with its file and line.
If not, or if `status` shows fewer than two hops left, send nothing and `report` your verdict, with the
outcome `done` if you accept the change and `failed` if you reject it.
"""

# A way in. It can also fire by itself: trigger = {{ every = "1h" }}, or {{ cron = "0 9 * * 1-5" }}.
[pipelines.build]
description = "Build and review one change"
entry = "builder"
ends_at = ["reviewer"]  # a change that never reaches review has stalled, and fails
# workspace = "per-itinerary"  # each change in a git worktree, on a branch of its own

# Work moves only along routes.
[[routes]]
from = "builder"
to = "reviewer"

[[routes]]
from = "reviewer"
to = "builder"

# Once an agent has read your code, a call that could send it out waits for you at the gate.
# Package installs need not, unless the agent has also read something private, such as .env.
[[taint.allow]]
tool = "shell"
programs = [
    "pip install", "uv add", "uv sync", "uv pip install", "poetry install",
    "npm install", "pnpm add", "pnpm install", "yarn add", "yarn install",
    "cargo add", "cargo fetch", "go mod download", "go mod tidy", "bundle install",
]
to = ["none"]  # a command that names a host of its own still asks
'''
_TOKEN_CAP = """\
# On a subscription dollars are notional, so tokens are capped. At the cap runs freeze, and you are asked.
max_tokens = 20_000_000  # for one itinerary
"""
_NO_DOLLAR_CAPS = """\
fuel_usd = "none"

[reserve]
fuel_usd = "none"
"""
_DOLLAR_CAPS = """\
fuel_usd = 10.0  # for one itinerary; at the cap its runs freeze, and you are asked

[reserve]
fuel_usd = 50.0  # for everything, in any 24 hours
"""
_SANDBOX = "# sandbox = true  # works here: confines writes to the workspace, and gates every connection\n"


@click.command(epilog=examples("tower init", "tower init ~/src/shop"))
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False))
@factory_option
def init(folder: str | None) -> None:
    """Write a starter factory for the agent CLIs on this machine.

    It never overwrites a file.
    """
    if folder and given_file():
        raise click.UsageError("Give DIR or -f FILE, not both.")
    if folder and folder.endswith(".toml") and not Path(folder).is_dir():
        raise click.UsageError(f"DIR is a folder; to name the file, write `tower init -f {folder}`.")
    file = Path(given_file() or folder or ".")
    if not given_file() or file.is_dir():
        file /= "factory.toml"
    found = [cli for cli in CLIS if shutil.which(cli)]
    default = next(iter(CLIS))
    written = starter(found or [default], sandbox=sandbox.fault(os.environ) is None)
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(written)
    except FileExistsError:
        raise BadUsage(
            f"{file} is already there; `tower check` checks it, or move it to start again"
        ) from None
    output.say(f"Wrote {file}.", "green")
    for cli in found:
        output.say(f"  {cli}: " + (f"uses {CLIS[cli].key}" if _has_key(cli) else "uses its own log-in"))
    if not found:
        output.say(
            f"None of {', '.join(CLIS)} is on PATH, so it is written for {CLIS[default].title}. "
            "`tower doctor` says how to install that, and `tower demo` needs none.",
            "yellow",
        )
    named = "" if os.path.realpath(file) == factory_file() else f" {shlex.quote(str(file))}"
    output.say(f"Read it, then open it with `tower{named}`.")


def starter(clis: list[Cli], *, sandbox: bool) -> str:
    """With two CLIs, the second reviews what the first builds."""
    builder, reviewer = (clis * 2)[:2]
    keyed = [_has_key(builder), _has_key(reviewer)]
    return _STARTER.format(
        builder=builder,
        reviewer=reviewer,
        sandbox=_SANDBOX if sandbox else "",
        caps=("" if all(keyed) else _TOKEN_CAP) + (_DOLLAR_CAPS if any(keyed) else _NO_DOLLAR_CAPS),
        runners="\n".join(map(_runner, clis)),
    )


def _runner(cli: Cli) -> str:
    key = f'env_from = ["{CLIS[cli].key}"]'
    if _has_key(cli):
        key += "  # remove this line to use the CLI's own log-in"
    else:
        key = f"# {key}  # in place of the CLI's own log-in; a run sees only what is named"
    return f'[runners.{cli}]\ncli = "{cli}"\n{key}\n'


def _has_key(cli: Cli) -> bool:
    return bool(os.environ.get(CLIS[cli].key))
