"""The stand-in serves `gh`'s own commands and git, and holds clients to GitHub's rules."""

import json
import subprocess

import pytest

from tests.github.account import publish
from tests.support.repository import Repository

pytestmark = pytest.mark.each_gh


@pytest.fixture
def checkout(github, tmp_path):
    repository = Repository.create(tmp_path / "shop", {"README.md": "A shop.\n"})
    publish(github, repository.path)
    return repository


def gh(checkout, *arguments):
    return subprocess.run(["gh", *arguments], cwd=checkout.path, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(("flags", "count"), [((), 251), (("--label", "agent"), 250)])
def test_issues_are_listed_in_pages(github, checkout, flags, count):
    for number in range(251):
        github.add_issue(f"Issue {number}", "Its body")
    github.close(1)
    github.add_issue("For a person", labels=())
    listed = gh(checkout, "issue", "list", *flags, "--limit", "500", "--json", "number,title,body,url")
    assert listed.returncode == 0, listed.stderr
    assert len({issue["url"] for issue in json.loads(listed.stdout)}) == count
    assert sum(name in ("IssueList", "IssueSearch") for name in github.calls) == 3


def test_a_fetch_that_brings_nothing_is_seen_too(github, checkout):
    seen = []
    github.before = seen.append
    checkout.git("fetch", "origin")
    assert seen == ["fetch"]


def test_a_push_takes_the_token(github, checkout, monkeypatch, tmp_path):
    tip = checkout.branch("cart", {"cart.py": "new\n"})
    with monkeypatch.context() as patch:
        patch.setenv("GH_CONFIG_DIR", str(tmp_path / "empty"))
        patch.setenv("GIT_TERMINAL_PROMPT", "0")
        checkout.git("push", "origin", "cart", check=False)
    assert "cart" not in github.branches()
    checkout.git("push", "origin", "cart")
    assert github.branches()["cart"] == tip


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ("pullRequests { totalCount }", "`first` or `last`"),
        ("pullRequests(first: 101) { totalCount }", "limit of 100"),
        ("pullReqs", "Cannot query field"),
    ],
)
def test_a_query_that_github_would_refuse_is_refused(checkout, fields, complaint):
    asked = gh(
        checkout,
        "api",
        "graphql",
        "-f",
        f'query={{ repository(owner: "acme", name: "shop") {{ {fields} }} }}',
    )
    assert asked.returncode == 1
    assert complaint in asked.stderr
