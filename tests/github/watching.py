"""Waits for an engine to follow its pull requests."""

from tests.support.waiting import until


def settled(shop):
    until(lambda: shop.inside(lambda: shop.engine.lifetime.is_at_rest), "the engine to come to rest")


def look(shop):
    """Lets a minute pass, and waits for all that follows from what the engine then sees."""
    settled(shop)
    shop.pass_time(61)
    settled(shop)


def is_open(shop, key, attempts=1):
    task = shop.task(key)
    return task["attempts"] == attempts and " is open" in (task["detail"] or "")


def opened(github, shop, key, attempts=1):
    until(lambda: is_open(shop, key, attempts), f"the pull request of {key}")
    github.refresh()
    return next(pull for pull in github.pulls.values() if pull.url == shop.task(key)["pull_request"])


def files(github, branch):
    return github.git("ls-tree", "-r", "--name-only", branch).split()
