"""A visit to one of `ends_at` counts only for the work that it saw."""

import pytest

from tests.support.routes import hand_on

FACTORY = """
    [agents]
    builder = {}
    reviewer = {}
    publisher = {}
    [[routes]]
    from = "builder"
    to = "reviewer"
    [[routes]]
    from = "reviewer"
    to = ["builder", "publisher"]
    [pipelines.shared]
    entry = "builder"
    ends_at = "reviewer"
    verify = ["true"]
    [pipelines.unchecked]
    entry = "builder"
    ends_at = "reviewer"
    workspace = "per-itinerary"
    [pipelines.apart]
    verify = ["true"]
    entry = "builder"
    ends_at = "reviewer"
    workspace = "per-itinerary"
"""
STALLED = "stalled: it ended without reaching reviewer again after its last change"


@pytest.fixture
def shop(tower):
    return tower(FACTORY).commit_all()


def after_review(shop, pipeline, agent):
    """Returns an itinerary whose work has been reviewed, and the run that the reviewer has sent it to."""
    key, builder = shop.send(pipeline), shop.puppet("builder")
    builder.edit("cart.py", "reviewed")
    return key, hand_on(shop, hand_on(shop, builder, "reviewer"), agent)


@pytest.mark.parametrize(
    ("pipeline", "script", "fault"),
    [
        ("apart", "echo more >> cart.py", STALLED),
        ("unchecked", "echo more >> cart.py", None),
        ("apart", "git add -A; git -c user.name=A -c user.email=a@b commit -m x", None),
    ],
)
def test_a_worktree_that_is_verified_must_hold_what_was_reviewed(shop, pipeline, script, fault):
    key, builder = after_review(shop, pipeline, "builder")
    assert builder.sh(script)[0] == 0
    builder.exit()
    assert shop.ended(key)["fault"] == fault


@pytest.mark.slow
def test_in_a_shared_workspace_an_edit_needs_another_review_unless_it_is_made_beyond_the_reviewer(shop):
    def fault_after(agent, *, is_reviewed_again=False):
        key, run = after_review(shop, "shared", agent)
        run.edit("cart.py", "changed")
        (hand_on(shop, run, "reviewer") if is_reviewed_again else run).exit()
        return shop.ended(key)["fault"]

    assert fault_after("builder") == STALLED
    assert fault_after("builder", is_reviewed_again=True) is None
    assert fault_after("publisher") is None
