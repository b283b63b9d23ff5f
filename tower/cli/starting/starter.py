"""The text of the factory that `tower init` writes."""

import json
import os
import shlex
from collections.abc import Sequence
from textwrap import indent

import tomlkit

from tower.cli.starting.indexes.found import Indexes
from tower.cli.starting.suites.suite import Suite
from tower.factory.clis import CLIS, Cli
from tower.runners.launch import providers
from tower.text import one_line

_STARTER = '''\
# A Tower factory: agents, the routes between them, and the limits that they work under.
#
#     tower tasks add "Fix ..."     add to the backlog
#     tower                         open the control tower, which works through it
#     tower check                   after you edit this file

[tower]
unanswered = "park"  # a run that waits too long for you stops, and goes on when you answer
park_after = "10m"

[defaults]
runner = "{builder}"
max_hops = 6  # runs in a row: three rounds of build and review
timeout = "1h"  # for one run
{sandbox}{for_indexes}{caps}
{runners}
[agents.builder]
description = "Writes the code and its tests"
taint = "internal"  # as if it had read your code already, so that its briefing can hold its notes
prompt = """
Make the change that is asked for, or fix what the review or a check found. Follow the conventions of the
code around you, add tests, and run {tests}. Do not commit.
Then send the reviewer the original request, and what you did.
If you learn something that later tasks need, add a line to the logbook: `memory_write` with `shared`.
If you cannot do the work, send nothing, and `report` why with the outcome `failed` or `blocked`.
"""

[agents.reviewer]
description = "Reviews the change independently"
runner = "{reviewer}"
access = "read-only"
prompt = """
Read the whole change, with any new files, against the request, and run {tests}.
{read_only}If something is wrong, send the builder the request and each fault, with its file and line.
If not, or if `status` shows fewer than two hops left, send nothing and `report` your verdict, with the
outcome `done` if you accept the change and `failed` if you reject it.
When you accept it, say what it does and why, as the body of a commit message would.
"""

# A way in. It can also fire by itself: trigger = {{ every = "1h" }}, or {{ cron = "0 9 * * 1-5" }}.
[pipelines.build]
description = "Build and review one change"
entry = "builder"
ends_at = ["reviewer"]  # a change that never reaches review has stalled, and fails
{pipeline}
# Work moves only along routes.
[[routes]]
from = "builder"
to = "reviewer"

[[routes]]
from = "reviewer"
to = "builder"

# Once an agent has read your code, a call that could send it out waits for you at the gate.
[taint]
# A program that Tower does not know counts as a build, unless its arguments name a host. That is no
# weaker than running the tests, which can already run any code. "ask" holds each such program.
unknown_programs = "build"
{trusted_hosts}
# A run that has seen text from the web, an MCP server or an issue is untrusted, and its task always waits
# for your review. Give each rule that you add `trusted_only = true`, so that it leaves such runs out.

# Package installs need not wait, unless the agent has also read something private, such as .env.
# Outside the sandbox they are known by their commands.
[[taint.allow]]
tool = "shell"
programs = [
    "pip install", "uv add", "uv sync", "uv pip install", "poetry install",
    "npm install", "pnpm add", "pnpm install", "yarn add", "yarn install",
    "cargo add", "cargo fetch", "go mod download", "go mod tidy", "bundle install",
]
to = ["none"]  # a command that names a host of its own still asks
{hosts}'''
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
_SANDBOX = "sandbox = true  # confines writes to the workspace, and gates every connection\n"
_HOSTS = """
# In the sandbox they are known by their hosts. Tower cannot tell a download from an upload, so an agent
# could send your code to one of these, or fetch any package there. Remove a host to be asked about it.
[[taint.allow]]
tool = "net"
to = [
{}]
"""
_READ_ONLY = "You cannot write in the workspace. If the tests need to, leave them to Tower.\n"
_MERGING = """\
workspace = "per-itinerary"  # each task in a git worktree, on a branch of its own
merge = "review"  # when you approve; "auto" merges whatever passes
"""
_NO_SUITE = '# verify = ["make", "test"]  # your test command; work that fails it goes back to the builder\n'


def starter(
    clis: list[Cli],
    suite: Suite | None,
    *,
    in_repository: bool,
    sandbox: bool,
    indexes: Indexes | None = None,
) -> str:
    """Return the file's text. With two CLIs, the second reviews what the first builds."""
    builder, reviewer = (clis * 2)[:2]
    keyed = [has_key(builder), has_key(reviewer)]
    indexes = indexes or Indexes()
    variables = _listed("env_from", indexes.variables, "your package managers' settings")
    hosts = "".join(f'    "{host}",  # {one_line(source)}\n' for host, source in indexes.hosts.items())
    return _STARTER.format(
        for_indexes=variables + _listed("loopback_ports", sorted(indexes.ports), "your package indexes"),
        hosts=hosts and _HOSTS.format(hosts),
        trusted_hosts=_listed("trusted_hosts", list(indexes.hosts), "installs do not make a run untrusted"),
        builder=builder,
        reviewer=reviewer,
        tests=f"`{shlex.join(suite.verify)}`" if suite else "the tests",
        pipeline=(_MERGING if in_repository else indent(_MERGING, "# ")) + _checks(suite) + variables,
        sandbox=_SANDBOX if sandbox else f"# {_SANDBOX}# `tower doctor` says what the sandbox needs here.\n",
        read_only=_READ_ONLY if sandbox else "",
        caps=("" if all(keyed) else _TOKEN_CAP) + (_DOLLAR_CAPS if any(keyed) else _NO_DOLLAR_CAPS),
        runners="\n".join(map(_runner, clis)),
    )


def _listed(key: str, values: Sequence[str | int], remark: str) -> str:
    return f"{key} = {json.dumps(values)}  # {remark}\n" if values else ""


def _checks(suite: Suite | None) -> str:
    if suite is None:
        return _NO_SUITE
    lines = [f"verify = {_array(suite.verify)}  # work that fails it goes back to the builder"]
    if suite.setup:
        lines += [f"# Each worktree {suite.setup_does}.", f"setup = {_array(suite.setup)}"]
    if suite.copy:
        files = tomlkit.item(suite.copy).multiline(len(suite.copy) > 1).as_string()
        lines += ["# Generated files that git ignores, and that the tests may need.", f"copy = {files}"]
    return "\n".join(lines) + "\n"


def _array(words: Sequence[str]) -> str:
    """Write a command as TOML, with any script in it on lines of its own."""
    return f"[{', '.join(map(_string, words))}]"


def _string(word: str) -> str:
    is_script = "\n" in word and "'''" not in word
    return f"'''\n{word}'''" if is_script else tomlkit.string(word).as_string()


def _runner(cli: Cli) -> str:
    key = f'env_from = ["{CLIS[cli].key}"]'
    if names := providers.variables(cli, os.environ):
        names += [CLIS[cli].key] if has_key(cli) and CLIS[cli].key not in names else []
        key = f"env_from = {json.dumps(names)}  # these choose its provider; a run sees only what is named"
    elif has_key(cli):
        key += "  # remove this line to use the CLI's own log-in"
    else:
        key = f"# {key}  # in place of the CLI's own log-in; a run sees only what is named"
    return f'[runners.{cli}]\ncli = "{cli}"\n{key}\n'


def has_key(cli: Cli) -> bool:
    return bool(os.environ.get(CLIS[cli].key))
