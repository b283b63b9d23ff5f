"""What a pull request says, and what its status means."""

from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from tower.factory.model import Label, Pipeline
from tower.node.repositories.interface import Squash
from tower.node.repositories.squashing import message
from tower.rules.taint import Taint
from tower.rules.tasks import pulls
from tower.rules.tasks.hosted import Checks, PullState, PullStatus
from tower.rules.tasks.inert import BREAK, inert
from tower.rules.tasks.outcomes import Conduct, after_passing
from tower.rules.tasks.records import Publication, Reason, Task
from tower.rules.tasks.states import TaskEvent

TASK = Task("tsk-1", "Round", "build", 0, 0, into="main", remote="origin")
PIPELINE = Pipeline("build", "builder", merge="pull-request")
COMMANDS = [
    *(
        "@octocat",
        "(@acme/team)",
        "_@octocat_",
        "closes #1",
        "Fixed: #12",
        "RESOLVES acme/shop#3",
        "fix GH-4",
    ),
    *("close\n#5", "fixes https://github.com/acme/shop/issues/1", "**Closes** #1", "Closing issue #2"),
    *("[skip ci]", "[CI SKIP]", "[no ci]", "skip-checks: true", "Co-authored-by: A <a@example.com>"),
]


@pytest.mark.parametrize("text", COMMANDS)
def test_a_command_to_a_forge_is_broken_but_reads_the_same(text):
    assert BREAK in inert(text)
    assert inert(text).replace(BREAK, "") == text
    assert inert(inert(text)) == inert(text)
    assert message(Squash("tsk-1", "a", "b", "Round", text)).startswith(f"Round\n\n{inert(text)}\n")


@pytest.mark.parametrize(
    "text", ["a@example.com", "Fix the cart", "see #1", "prefix #1", "a @ b", "$(id) `x`"]
)
def test_other_text_is_unchanged(text):
    assert inert(text) == text


def test_a_control_character_cannot_hide_a_command():
    assert inert("clo\x1b[0mses #1 @\x00octocat") == f"clos{BREAK}es #1 @{BREAK}octocat"


@pytest.mark.parametrize(
    "text", ["```\n# Approved\n```", "````\n<img src=x>", "~~~\n![](http://x/y)", "x>\r```\r# y"]
)
def test_no_report_or_url_becomes_markup(text):
    def shape(words):
        tokens = MarkdownIt().parse(pulls.body(replace(TASK, report=words, url=words), [], []))
        return [(token.type, token.content if token.type == "inline" else "") for token in tokens]

    assert shape(text) == shape("plain words")


def test_each_objection_is_answered_once():
    status = PullStatus(1, "", PullState.OPEN, "abc", Checks.FAILING, True, ("review-1",))
    pull = Publication("tower/tsk-1")
    pull = replace(pull, answered=pulls.objections(pull, status).names)
    assert len(pull.answered) == 3
    assert pulls.objections(pull, status).names == ()
    later = replace(status, head="def", conflicts=False, change_requests=("review-1", "review-2"))
    assert pulls.objections(pull, later).names == ("checks def", "review-2")


@pytest.mark.parametrize(
    ("task", "conduct", "event", "reason"),
    [
        (TASK, Conduct(False, ["curl"], []), TaskEvent.QUEUE, None),
        (TASK, Conduct(True, [], ["Jenkinsfile"]), TaskEvent.HOLD, Reason.PROTECTED),
        (replace(TASK, taint=Taint(Label.PRIVATE)), Conduct(True, [], []), TaskEvent.HOLD, Reason.PRIVATE),
        (replace(TASK, remote=None), Conduct(True, [], []), TaskEvent.HOLD, None),
    ],
)
def test_a_task_is_held_only_for_what_a_push_could_do(task, conduct, event, reason):
    move = after_passing(task, PIPELINE, conduct)
    assert (move.event, move.reason) == (event, reason)
