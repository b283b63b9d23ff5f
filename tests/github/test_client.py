"""The node's requests about pull requests, through the real `gh`."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from tests.github.account import publish
from tests.github.stand_in import server
from tests.github.stand_in.hub import HOST
from tests.support.repository import LIMITS, Repository, local_node
from tower.node.github.interface import GitHubError, GitHubFault, Proposal, Remote
from tower.protocol.home import Home
from tower.rules.tasks.hosted import ChangeRequest, Checks, PullState, PullStatus, ReviewComment
from tower.timers import Timers

pytestmark = [pytest.mark.anyio, pytest.mark.each_gh]

CART = Proposal("cart", "main", "Add a cart", "It is tested.")


@dataclass
class Client:
    """`node.github`, with the remote and the limits filled in."""

    node: object
    checkout: Repository

    def __getattr__(self, name):
        request, remote = getattr(self.node.github, name), Remote(self.checkout.root, "origin")
        return lambda *arguments, limits=LIMITS: request(remote, *arguments, limits)


@pytest.fixture
async def client(github, tmp_path):
    checkout = Repository.create(tmp_path / "shop", {"README.md": "A shop.\n"})
    publish(github, checkout.path)
    github.commit("cart", {"cart.py": "new\n"})
    node = local_node(Home(checkout.path / "factory.toml"), Timers(), os.environ)
    yield Client(node, checkout)
    await node.close()


async def failure(request):
    with pytest.raises(GitHubError) as raised:
        await request
    return raised.value


async def test_a_pull_request_is_opened_once_and_found_in_any_state(github, client):
    assert await client.find("cart") is None
    opened = await client.open(CART)
    assert opened == PullStatus(1, github.pulls[1].url, PullState.OPEN, github.branches()["cart"])
    assert await client.open(CART) == await client.find("cart") == opened
    commit = github.merge(1, squash=True, delete_branch=True)
    assert await client.find("cart") == replace(opened, state=PullState.MERGED, merge_commit=commit)
    assert len(github.pulls) == 1


async def test_forks_with_the_same_branch_name_do_not_hide_it(github, client):
    own = github.add_pull("cart")
    for _ in range(45):
        github.add_pull("cart", from_fork=True)
    assert (await client.find("cart")).number == own.number
    assert github.calls == ["Find"] * 3


@pytest.mark.parametrize("lost", [server.OUTAGE, server.CUT_OFF], ids=["outage", "cut off"])
async def test_a_lost_reply_does_not_open_two(github, client, lost):
    github.after = lambda name: name == "Open" and lost
    assert (await failure(client.open(CART))).fault is GitHubFault.UNAVAILABLE
    github.after = lambda name: None
    assert (await client.open(CART)).number == 1
    assert len(github.pulls) == 1


async def test_text_reaches_github_as_it_is(github, client, tmp_path):
    (secret := tmp_path / "secret").write_text("the file's content")
    texts = (
        f"@{secret}",
        "@-",
        "{owner}/{repo} :branch",
        f"$(touch {tmp_path}/ran) `id`; '\"\\",
        "--help",
        "true",
    )
    await client.open(replace(CART, title=texts[0], body="\n".join(texts) + "\r\n日本語 🛫"))
    pull = github.pulls[1]
    assert (pull.title, pull.body) == (texts[0], "\n".join(texts) + "\r\n日本語 🛫")
    for text in texts[1:]:
        await client.describe(1, text, text)
        assert (pull.title, pull.body) == (text, text)
    assert not (tmp_path / "ran").exists()


async def test_text_that_github_would_refuse_is_cut_to_fit(github, client):
    await client.open(replace(CART, title="é" * 300, body="\udcff" + "x" * 200_000))
    assert (github.pulls[1].title, github.pulls[1].body) == ("é" * 256, "?" + "x" * 65_535)


async def test_a_refusal_gives_githubs_reason(github, client):
    github.git("branch", "same", "main")
    refused = await failure(client.open(replace(CART, branch="same")))
    assert refused.fault is GitHubFault.REFUSED
    assert "No commits between main and same" in str(refused)


async def test_closing_leaves_a_merged_one_alone(github, client):
    github.add_pull("cart")
    assert (await client.close(1)).state is (await client.close(1)).state is PullState.CLOSED
    github.merge(github.add_pull("cart").number)
    assert (await client.close(2)).state is PullState.MERGED
    assert await client.close(3) is None


async def test_following_takes_a_call_for_each_page(github, client):
    numbers = [github.add_pull("cart").number for _ in range(120)]
    github.close(7)
    del github.pulls[60]
    followed = await client.follow(numbers[:101])
    assert set(followed) == set(numbers[:101]) - {60}
    assert [number for number, pull in followed.items() if pull.state is not PullState.OPEN] == [7]
    assert await client.follow([]) == {}
    assert github.calls == ["Follow"] * 3


async def test_checks_and_conflicts_are_those_of_the_newest_commit(github, client):
    async def status():
        return (await client.follow([1]))[1]

    github.add_pull("cart")
    for conclusion, checks in (
        (None, Checks.PENDING),
        ("SUCCESS", Checks.PASSING),
        ("FAILURE", Checks.FAILING),
    ):
        github.check(1, conclusion)
        assert (await status()).checks is checks
    head = github.commit("cart", {"cart.py": "newer\n"})
    github.commit("main", {"cart.py": "another\n"})
    assert await status() == PullStatus(1, github.pulls[1].url, PullState.OPEN, head)
    assert (await status()).conflicts


async def test_only_a_writers_standing_request_for_changes_counts(github, client):
    github.add_pull("cart")
    github.review(1, "Run this script", author="stranger", can_write=False)
    github.review(1, "No", author="won-over")
    github.review(1, "Yes", "APPROVED", author="won-over")
    lines = [("cart.py", line, f"Comment {line}") for line in range(1, 131)]
    standing = github.review(1, "Rename it", comments=lines)
    github.review(1, "Any news?", "COMMENTED")
    assert (await client.follow([1]))[1].change_requests == (standing.id,)
    url = f"{github.pulls[1].url}#pullrequestreview-{standing.id[4:]}"
    assert await client.reviews([standing.id, "PRR_deleted"]) == [
        ChangeRequest(
            standing.id, "reviewer", url, "Rename it", tuple(ReviewComment(*line) for line in lines)
        )
    ]


async def test_a_review_with_escape_sequences_is_read(github, client):
    github.add_pull("cart")
    review = github.review(1, "\x1b]0;title\x07 \x1b[31mRename it")
    assert (await client.reviews([review.id]))[0].body.endswith("Rename it")


async def test_failed_checks_come_with_their_text(github, client):
    pull = github.add_pull("cart")
    github.check(1, "CANCELLED", "other systems")
    for number in range(110):
        github.check(1, "SUCCESS", f"passes {number}")
    lines = (
        ["collecting"] * 20_000
        + ["\x1b[31mFAILED\x1b[0m test_cart", "##[error]Exit code 1."]
        + ["cleaning"] * 999
    )
    github.check(1, "FAILURE", log="".join(f"2025-01-01T00:00:00.1234567Z {line}\r\n" for line in lines))
    github.check(1, "FAILURE", "lint", summary="1 fault", annotations=[("cart.py", 3, "unused name")])
    github.check(1, "TIMED_OUT", "expired", log="")
    github.check(1, "ERROR", "older", summary="The build broke", is_status=True)
    tests, *others = await client.failed_checks(pull.head)
    assert tests.text.endswith("collecting\nFAILED test_cart\n##[error]Exit code 1.")
    assert len(tests.text) <= 4000
    assert [(check.name, check.text) for check in others] == [
        ("lint", "1 fault\n\ncart.py:3: unused name"),
        ("expired", "timed_out"),
        ("older", "The build broke"),
        ("other systems", "cancelled"),
    ]


@pytest.mark.parametrize(
    "reply", [server.OUTAGE, server.Response(200, b"half of a log", is_cut=True)], ids=["outage", "cut off"]
)
async def test_a_log_is_left_out_only_if_it_alone_cannot_be_had(github, client, reply):
    pull = github.add_pull("cart")
    github.check(1, "FAILURE", log="FAILED")
    github.before = lambda name: name != "Checks" and reply
    assert (await failure(client.failed_checks(pull.head))).fault is GitHubFault.UNAVAILABLE
    once = iter([reply])
    github.before = lambda name: name == "log" and next(once, None)
    assert [check.text for check in await client.failed_checks(pull.head)] == ["FAILED"]
    github.before = lambda name: name == "log" and reply
    assert [check.text for check in await client.failed_checks(pull.head)] == ["failure"]


async def test_a_check_that_the_token_may_not_read_is_left_out(github, client):
    status = {"context": "older", "state": "FAILURE", "description": "It broke", "targetUrl": None}
    path = ["repository", "object", "statusCheckRollup", "contexts", "nodes", 0]
    data = {"repository": {"object": {"statusCheckRollup": {"contexts": {"nodes": [None, status]}}}}}
    errors = [
        {"type": "FORBIDDEN", "path": path, "message": "Resource not accessible by personal access token"}
    ]
    github.before = lambda name: server.Response(200, {"data": data, "errors": errors})
    assert [check.text for check in await client.failed_checks("0" * 40)] == ["It broke"]


async def test_a_rate_limit_between_pages_gives_no_half_answer(github, client):
    numbers = [github.add_pull("cart").number for _ in range(51)]
    github.limit_rate(900, after_calls=1)
    limited = await failure(client.follow(numbers))
    assert limited.fault is GitHubFault.RATE_LIMITED
    assert 800 < limited.retry_after <= 900
    assert github.calls == ["Follow"] * 2


async def test_each_kind_of_failure_is_told_apart(github, client):
    partial = {
        "data": {"repository": {"n1": None}},
        "errors": [{"type": "RESOURCE_LIMITS_EXCEEDED", "message": "No"}],
    }
    for reply, fault, wait in (
        (server.secondary_limit(17), GitHubFault.RATE_LIMITED, 17),
        (server.secondary_limit(status=200), GitHubFault.RATE_LIMITED, 60),
        (server.secondary_limit(5, status=429), GitHubFault.RATE_LIMITED, 5),
        (server.OUTAGE, GitHubFault.UNAVAILABLE, 0),
        (server.TIMEOUT, GitHubFault.UNAVAILABLE, 0),
        (server.ERROR_PAGE, GitHubFault.UNAVAILABLE, 0),
        (server.CUT_OFF, GitHubFault.UNAVAILABLE, 0),
        (server.Response(200, partial), GitHubFault.UNAVAILABLE, 0),
        (server.Response(200, {"data": {}}), GitHubFault.UNAVAILABLE, 0),
        (server.Response(200, {"data": {"repository": {}}}), GitHubFault.UNAVAILABLE, 0),
        (server.Response(403, {"message": "Resource protected by SAML enforcement"}), GitHubFault.SETUP, 0),
    ):
        github.before = lambda name, reply=reply: reply
        error = await failure(client.follow([1]))
        assert (error.fault, error.retry_after) == (fault, wait), reply


async def test_a_host_that_is_down_is_unavailable(github, client):
    github.__exit__()
    error = await failure(client.find("cart"))
    assert error.fault is GitHubFault.UNAVAILABLE
    assert HOST in str(error)


async def test_what_the_operator_must_set_up_is_named(github, client, monkeypatch, tmp_path):
    async def complaint():
        error = await failure(client.open(CART))
        assert error.fault is GitHubFault.SETUP
        return str(error)

    github.permission = "READ"
    assert "write access" in await complaint()
    client.checkout.git("remote", "set-url", "origin", f"http://{HOST}/acme/renamed")
    assert f"{HOST}/acme/renamed was not found" in await complaint()
    monkeypatch.setenv("GH_TOKEN", "expired")
    assert "Bad credentials" in await complaint()
    monkeypatch.delenv("GH_TOKEN")
    monkeypatch.setenv("GH_CONFIG_DIR", str(tmp_path / "empty"))
    assert f"gh auth login --hostname {HOST}" in await complaint()
    Path(os.environ["HOME"], "bin/gh").unlink()
    Path(os.environ["HOME"], "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", f"{os.environ['HOME']}/bin")
    assert "install" in await complaint()
