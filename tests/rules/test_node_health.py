from tower.rules.health.node_health import (
    DISK,
    SANDBOX,
    Leftover,
    NodeCondition,
    found_fit,
    found_unfit,
    runner_need,
    silence_to_give_up,
    takes_work,
)

CLAUDE = runner_need("claude")


def test_a_missing_runner_keeps_away_only_its_own_work_and_only_until_the_next_try():
    condition = found_unfit(NodeCondition(), CLAUDE, "No CLI.", now=0)
    assert not takes_work(condition, {CLAUDE, SANDBOX}, now=14)
    assert takes_work(condition, {SANDBOX}, now=14)
    assert takes_work(condition, {CLAUDE}, now=15)


def test_a_full_disk_keeps_all_work_away_until_it_is_found_to_have_room():
    condition = found_unfit(NodeCondition(), DISK, "Full.", now=0)
    assert not takes_work(condition, (), now=10_000)
    assert found_fit(condition, DISK) == NodeCondition()


def test_a_node_takes_no_work_while_it_is_lost_or_has_a_leftover():
    leftover = Leftover("itn-1", "/shop", "tower/cart", "abc", "tower/unsaved/itn-1-1")
    assert not takes_work(NodeCondition(is_lost=True), (), now=0)
    assert not takes_work(NodeCondition(leftovers=(leftover,)), (), now=0)


def test_only_a_failed_try_lengthens_the_back_off():
    condition, waits, now = NodeCondition(), [], 0.0
    for _ in range(5):
        condition = found_unfit(condition, CLAUDE, "No CLI.", now)
        assert found_unfit(condition, CLAUDE, "No CLI.", now + 1) == condition
        waits.append(condition.unfit[CLAUDE].until - now)
        now += waits[-1]
    assert waits == [15, 60, 300, 900, 900]


def test_a_node_is_not_given_up_within_an_earlier_and_longer_lease():
    assert silence_to_give_up(600, longest_lease=30) == 600
    assert silence_to_give_up(10, longest_lease=300) == 600
