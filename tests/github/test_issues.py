"""The manual's recipe for GitHub, as a source."""

import pytest

from tests.github.account import publish
from tests.github.stand_in.server import CUT_OFF, ERROR_PAGE, OUTAGE, TOKEN
from tests.support.sources import poll, recipe

TITLE = "$(touch x) [b]@octocat closes #1"


def start(github, idle_backlog):
    """Its only place is taken, so that the issues' tasks wait."""
    shop = idle_backlog(recipe('"gh"'), max_tasks=1, env={"GH_TOKEN": TOKEN})
    publish(github, shop.folder)
    shop.start().add("first", "hold")
    shop.briefing("first")
    poll(shop)
    return shop


@pytest.mark.each_gh
def test_tasks_follow_the_labelled_issues_over_several_pages(github, idle_backlog):
    shop = start(github, idle_backlog)
    first, second, *_ = (github.add_issue(TITLE, f"Body {n}\r\nof two lines") for n in range(120))
    github.add_issue("For a person", labels=())
    poll(shop)
    assert [task["title"] for task in shop.tasks()[1:]] == [TITLE] * 120
    assert shop.task(str(first.number))["url"].endswith(f"/issues/{first.number}")
    assert shop.details(str(first.number))["body"] == "Body 0\nof two lines"
    first.title, second.state = "Edited", "CLOSED"
    poll(shop)
    assert shop.task(str(first.number))["title"] == "Edited"
    assert shop.task(str(second.number))["state"] == "dropped"
    second.state = "OPEN"
    poll(shop)
    assert [task["state"] for task in shop.tasks()[1:]] == ["waiting"] * 120


@pytest.mark.each_gh
def test_a_failure_on_a_later_page_changes_no_task(github, idle_backlog):
    shop = start(github, idle_backlog)
    for number in range(120):
        github.add_issue(f"Issue {number}")
    poll(shop)
    before = shop.tasks()
    for failure in (OUTAGE, ERROR_PAGE, CUT_OFF):
        pages = []

        def fail_the_second_page(name, pages=pages, failure=failure):
            pages += [name] * (name in ("IssueList", "IssueSearch"))
            return failure if len(pages) > 1 else None

        github.before = fail_the_second_page
        poll(shop)
        assert ("ended with code 1" in shop.status()["notices"][0], shop.tasks()) == (True, before)
        assert len(pages) > 1
    assert len(shop.events("source.failed")) == 1
