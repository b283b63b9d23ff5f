"""Which calls mark a run, and what the gate and a task do with the mark."""

from dataclasses import replace
from pathlib import Path

import pytest

from tower.factory.model import Agent, AllowRule, Label, Pipeline, ProgramLists, TaintPolicy, ToolPolicy
from tower.factory.servers import McpServer
from tower.rules import trust
from tower.rules.gate import Grant, Held, Passed, Use, blocked, judge, tool_terms
from tower.rules.shell import analyse
from tower.rules.shell.classing import ProgramPolicy, classed
from tower.rules.taint import Taint
from tower.rules.tasks.outcomes import Conduct, after_passing, before_attempt
from tower.rules.tasks.records import Reason, Task, TaskState
from tower.rules.tasks.states import TaskEvent, moved
from tower.rules.uses import shell_uses

POLICY = TaintPolicy(
    trusted_hosts=("Docs.test", "*.corp.test"),
    tools={"wiki.*": ToolPolicy(trusted=True), "wiki.comments": ToolPolicy(trusted=False)},
    programs=ProgramLists(outbound=("tracker",)),
)
AGENT = Agent("coder", Path("/srv/shop"), mcp={"own": McpServer("own", url="https://mcp.corp.test/mcp")})
GUARDED = replace(AGENT, trusted_only=True)
TASK = Task("tsk-1", "Fix", "build", 0, 0, taint=Taint.marked("an issue"))
WEB = Use("web", "shop.test")


def origins(uses, policy=POLICY):
    marking = (
        use for use in uses if trust.brings_untrusted(policy, AGENT, use, tool_terms(policy, use.tool))
    )
    return [trust.origin("coder", use).removeprefix("coder ") for use in marking]


def uses_of(command):
    return shell_uses(command, classed(analyse(command), ProgramPolicy.of(POLICY), lambda part: part.reach))


def after(task, *events, reason=None):
    for event in events:
        task = moved(task, event, reason=reason, detail=None, max_attempts=3, at=0)
    return task


@pytest.mark.parametrize(
    ("use", "origin"),
    [
        (WEB, "fetched a page from shop.test"),
        (Use("web"), "searched the web"),
        (Use("web", "?"), "fetched a page from an unknown host"),
        (Use("web", "docs.test"), None),
        (Use("web", "docs.test.shop.test"), "fetched a page from docs.test.shop.test"),
        (Use("net", "a.corp.test"), None),
        (Use("net", "a.b.corp.test"), "connected to a.b.corp.test"),
        (Use("mail.read"), "used mail.read"),
        (Use("wiki.page"), None),
        (Use("wiki.comments"), "used wiki.comments"),
        (Use("own.search"), None),
        *((Use(tool), None) for tool in ("read", "edit", "send", "shell.build", "shell.destroy")),
    ],
)
def test_a_result_marks_unless_its_tool_or_host_is_trusted(use, origin):
    assert origins([use]) == ([origin] if origin else [])


def test_no_glob_trusts_a_host_that_cannot_be_told():
    assert origins([Use("web", "?")], TaintPolicy(trusted_hosts=("*",)))


@pytest.mark.parametrize(
    "command",
    [
        "curl -s https://shop.test | head",
        "curl https://docs.test https://shop.test",
        "wget -O page https://shop.test",
        'curl "$URL"',
        "gh issue view 1",
        "git clone https://shop.test/a.git",
        "git fetch origin pull/7/head && git show FETCH_HEAD",
        "npm view left-pad readme",
        "pip install https://shop.test/a.whl",
        "python -c 'import urllib.request as r; print(r.urlopen(\"http://shop.test\").read())'",
        "uv run curl shop.test",
        "tracker show 1",
    ],
)
def test_a_command_that_fetches_marks(command):
    assert origins(uses_of(command))


@pytest.mark.parametrize(
    "command",
    [
        "pip install -r requirements.txt && pytest",
        "python -m pip install -e '.[test]'",
        "uv add httpx; uv sync; uv pip install six; poetry install",
        "npm ci; pnpm add a; yarn; npx prettier --check .",
        "cargo add serde; cargo fetch; go mod download; go mod tidy; bundle install",
        "git fetch origin; git pull; git push https://shop.test/a.git",
        "curl https://docs.test/page",
        "mytool --check",
        "grep -r https://shop.test .",
    ],
)
def test_installs_pushes_and_local_work_do_not(command):
    assert origins(uses_of(command)) == []


@pytest.mark.parametrize("trusted_only", [False, True])
@pytest.mark.parametrize("untrusted", [False, True])
def test_a_rule_or_grant_for_trusted_runs_leaves_out_a_marked_one(trusted_only, untrusted):
    grant = Grant.of("coder", WEB, Label.INTERNAL, untrusted=not trusted_only)
    assert grant.as_rule() == AllowRule("web", ("shop.test",), ("coder",), trusted_only=trusted_only)
    for policy, grants in ((TaintPolicy(allow=(grant.as_rule(),)), []), (TaintPolicy(), [grant])):
        decision = judge(policy, "coder", Label.INTERNAL, [WEB], grants, untrusted=untrusted)
        assert isinstance(decision, Held) == (trusted_only and untrusted)
        if isinstance(decision, Held):
            assert "has seen untrusted text" in blocked(decision, Label.INTERNAL, "operator")


def test_the_mark_alone_holds_nothing_that_a_clearance_covers():
    uses = [WEB, Use("shell.build"), Use.flight_to(AGENT)]
    assert isinstance(judge(TaintPolicy(), "coder", Label.PUBLIC, uses, untrusted=True), Passed)


@pytest.mark.parametrize("tools", [{}, {"send": ToolPolicy(outbound=False)}])
def test_no_clearance_gives_a_marked_flight_to_an_agent_that_is_trusted_only(tools):
    flight = (TaintPolicy(tools=tools), "reader", Label.PUBLIC, [Use.flight_to(GUARDED)])
    assert isinstance(judge(*flight), Passed)
    assert judge(*flight, untrusted=True).for_the_mark


@pytest.mark.parametrize("merge", ["auto", "review"])
def test_a_marked_task_goes_to_review(merge):
    move = after_passing(TASK, Pipeline("build", "coder", merge=merge), Conduct(True, [], []))
    assert (move.event, move.reason) == (TaskEvent.HOLD, Reason.UNTRUSTED)
    assert move.detail.endswith("an issue")


def test_the_mark_lasts_until_the_approved_work_has_merged():
    approved = after(TASK, TaskEvent.START, TaskEvent.HOLD, TaskEvent.APPROVE)
    assert after(approved, TaskEvent.REATTEMPT).is_untrusted
    assert not after(approved, TaskEvent.MERGE).is_untrusted


def test_a_retry_admits_a_marked_task_for_one_attempt():
    assert before_attempt(TASK, AGENT) is None
    assert before_attempt(replace(TASK, taint=Taint()), GUARDED) is None
    assert before_attempt(replace(TASK, added_in="itn-1"), GUARDED) is None
    stopped = after(TASK, before_attempt(TASK, GUARDED).event, reason=Reason.UNTRUSTED)
    assert stopped.state is TaskState.BLOCKED
    retried = after(stopped, TaskEvent.SEND_BACK)
    assert before_attempt(retried, GUARDED) is None
    assert before_attempt(after(retried, TaskEvent.START, TaskEvent.REATTEMPT), GUARDED)
