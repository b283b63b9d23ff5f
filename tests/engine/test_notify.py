"""The factory's `notify` command."""

import json

from tests.support.processes import is_alive
from tests.support.waiting import until
from tower.engine import notifier
from tower.factory.model import Label
from tower.rules.taint import Taint


def notified(tower, script, *news):
    shop = tower(f"[tower]\nnotify = {json.dumps(['sh', '-c', script])}\n[agents.a]\nentry = true")
    shop.inside(lambda: list(map(shop.engine.context.signals.operator_needed, news)))
    return shop


def lines(shop, count):
    told = shop.folder / "told"
    return until(lambda: told.exists() and len(found := told.read_text().splitlines()) == count and found)


def test_a_flood_says_how_many_lines_were_left_out(tower):
    told = lines(notified(tower, 'echo "$0" >> told', *map(str, range(12))), 5)
    assert (told[0], told[-1]) == ("Tower shop: 7 (and 7 more; see `tower status`)", "Tower shop: 11")


def test_a_command_that_hangs_is_killed_with_its_children_and_the_next_one_runs(tower, monkeypatch):
    monkeypatch.setattr(notifier, "TIMEOUT", 1.0)
    script = 'case "$0" in *hang) sleep 60 & echo $! >> told; wait;; *) echo next >> told;; esac'
    child, _ = lines(notified(tower, script, "hang", "go on"), 2)
    until(lambda: not is_alive(int(child)), "its child to end")


def test_a_paused_merge_does_not_name_a_private_tasks_files(merge_rig):
    queue, news = merge_rig(), []
    queue.shop.inside(lambda: queue.shop.engine.context.signals.operator_needed.connect(news.append))
    queue.ready("a", {"hunter2.txt": "theirs\n"}, taint=Taint(Label.PRIVATE))
    queue.shop.put("hunter2.txt", "mine\n")
    queue.approve("a")
    assert "hunter2.txt" in queue.paused()
    assert until(lambda: news) == ["merging into main is paused: see `tower status`"]
