"""The merge queue's state machine, against a model of git and of a check."""

import itertools
import random
from collections import Counter

import pytest

from tower.rules.tasks.merging import (
    AdvanceStep,
    BlameStep,
    BuildStep,
    Built,
    Candidate,
    MergeMachine,
    PauseStep,
    RejectStep,
    VerifyStep,
)


class World:
    """A commit is a set of changes, each named for its task. Every step is held to the queue's rules."""

    def __init__(self, tasks, *, width=4, fails=(), conflicts=(), target=(), fixes=(), pipelines=None):
        """`fails` and `conflicts` have the sets of changes that do so. One of `fixes` mends the change "broken"."""
        pipelines = pipelines or {}
        self.widths = {"build": width, "lint": 2, "docs": 0}
        self.waiting = [self.candidate(task, pipelines.get(task, "build")) for task in tasks]
        self.fails, self.conflicts, self.fixes = list(map(set, fails)), list(map(set, conflicts)), set(fixes)
        self.trees = {}
        self.tip = self.commit(target)
        self.machine = MergeMachine()
        self.flakes = lambda commit: False
        self.outage = range(0)
        """The rounds in which every check fails."""
        self.has_flaked, self.passed = set(), set()
        self.failures = Counter()
        self.fates, self.flaky = {}, set()
        self.rounds = 0

    def candidate(self, task, pipeline):
        return Candidate(task, pipeline, "tip", self.widths[pipeline])

    def commit(self, changes):
        self.trees[commit := f"c{len(self.trees)}"] = frozenset(changes)
        return commit

    def is_good(self, tree):
        is_broken = "broken" in tree and not self.fixes & tree
        return not is_broken and not any(each <= tree for each in self.fails)

    def clashes(self, task, tree):
        return any(task in each and each <= tree | {task} for each in self.conflicts)

    def step(self):
        self.machine.see(self.tip, self.waiting)
        match step := self.machine.next_step():
            case BuildStep(selections):
                self.machine.built([list(self.build(each)) for each in selections])
            case VerifyStep(pipeline, commits):
                self.verify(pipeline, commits)
            case RejectStep(built):
                task, target = built.candidate.task, self.trees[self.tip]
                assert self.clashes(task, target) if built.conflicts else task in target
                self.leave(built, "conflict" if built.conflicts else "empty")
                self.machine.rejected()
            case BlameStep(built):
                target = self.trees[self.tip]
                assert self.is_good(target)
                assert not self.is_good(target | {built.candidate.task})
                assert self.failures[built.commit] >= 2
                self.leave(built, "blamed")
            case AdvanceStep():
                self.advance(step)
            case PauseStep():
                assert self.failures[self.tip] >= 2
        return step

    def build(self, selection):
        tree = self.trees[self.tip]
        for each in selection:
            if each.task in tree:
                yield Built(each, None)
            elif self.clashes(each.task, tree):
                yield Built(each, None, ("file",))
            else:
                tree |= {each.task}
                yield Built(each, self.commit(tree))

    def verify(self, pipeline, commits):
        assert 0 < len(set(commits)) == len(commits) <= self.widths[pipeline]
        self.rounds += 1
        for commit in commits:
            passed = self.is_good(self.trees[commit])
            is_unlucky = self.rounds in self.outage or (commit not in self.has_flaked and self.flakes(commit))
            if passed and is_unlucky:
                self.has_flaked.add(commit)
                passed = False
            if passed:
                self.passed.add((pipeline, commit))
            else:
                self.failures[commit] += 1
            self.machine.checked(commit, passed=passed)

    def advance(self, step):
        commit, tasks = step.merged[-1].commit, {each.candidate.task for each in step.merged}
        [pipeline] = {each.candidate.pipeline for each in step.merged}
        assert pipeline == "docs" or (pipeline, commit) in self.passed
        assert self.trees[commit] == self.trees[self.tip] | tasks
        assert step.is_flaky == (commit in self.has_flaked)
        for each in step.merged:
            self.leave(each, "merged")
        self.flaky |= tasks if step.is_flaky else set()
        self.tip = commit
        self.machine.advanced(commit)

    def leave(self, built, fate):
        self.waiting.remove(built.candidate)
        self.fates[built.candidate.task] = fate

    def run(self):
        """Steps until the queue is empty or paused."""
        for _ in range(2000):
            if isinstance(step := self.step(), PauseStep | None):
                return step
        raise AssertionError("the queue never came to rest")

    def whose(self, fate):
        return [task for task, each in self.fates.items() if each == fate]


TWENTY = [f"t{number}" for number in range(20)]


def test_twenty_good_tasks_merge_in_order_after_one_check():
    world = World(TWENTY)
    world.run()
    assert (world.whose("merged"), world.rounds, len(world.passed)) == (TWENTY, 1, 1)


def test_a_long_queue_merges_in_order_in_batches_of_a_bounded_size():
    world = World(tasks := [f"t{number}" for number in range(70)])
    world.run()
    assert world.whose("merged") == tasks
    assert sorted(len(world.trees[commit]) for _, commit in world.passed) == [32, 64, 70]


def test_a_culprit_anywhere_among_twenty_costs_at_most_five_rounds():
    for culprit in TWENTY:
        world = World(TWENTY, fails=[{culprit}])
        world.run()
        assert world.whose("blamed") == [culprit]
        assert world.whose("merged") == [task for task in TWENTY if task != culprit]
        assert world.rounds <= 5


def test_of_two_tasks_that_fail_only_together_the_later_is_blamed():
    world = World("abcd", fails=["bd"])
    world.run()
    assert world.fates == {"a": "merged", "b": "merged", "c": "merged", "d": "blamed"}


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize("tasks", ["a", "abcdef"])
def test_a_batch_that_fails_once_merges_as_flaky(tasks, width):
    world = World(tasks, width=width)
    world.flakes = lambda commit: len(world.trees[commit]) == len(tasks)
    world.run()
    assert world.flaky == set(tasks)
    assert world.rounds == (3 if (tasks, width) == ("a", 1) else 2)


def test_a_conflict_holds_up_no_other_task():
    world = World("abcd", conflicts=["ab"])
    world.run()
    assert (world.whose("merged"), world.whose("conflict"), world.rounds) == (list("acd"), ["b"], 1)


def test_a_task_that_conflicts_only_with_a_culprit_merges():
    world = World("abc", conflicts=["ab"], fails=["a"])
    world.run()
    assert world.fates == {"a": "blamed", "b": "merged", "c": "merged"}


def test_a_failing_target_pauses_the_queue_and_is_not_checked_again_until_it_moves():
    world = World("abc", target=["broken"], fixes=["by hand"])
    assert world.run() == PauseStep("build")
    rounds = world.rounds
    assert (world.run(), world.rounds, world.fates) == (PauseStep("build"), rounds, {})
    world.tip = world.commit(["broken", "by hand"])
    world.run()
    assert world.whose("merged") == list("abc")


def test_a_task_that_mends_the_target_merges_from_behind_a_culprit_and_after_a_pause():
    world = World("ab", target=["broken"], fails=["a"], fixes="f")
    assert world.run() == PauseStep("build")
    world.waiting.append(world.candidate("f", "build"))
    world.run()
    assert world.fates == {"f": "merged", "a": "blamed", "b": "merged"}


def test_tasks_that_mend_the_target_only_together_merge():
    world = World("a", target=["broken"])
    world.is_good = lambda tree: {"a", "b"} <= tree
    assert (world.run(), world.rounds) == (PauseStep("build"), 3)
    world.waiting.append(world.candidate("b", "build"))
    world.run()
    assert world.whose("merged") == list("ab")


def test_no_task_is_blamed_when_the_machine_breaks_after_the_target_has_passed():
    world = World("abcd", fails=["c"])
    while not world.whose("merged"):
        world.step()
    world.fails = [set()]
    assert world.run() == PauseStep("build")
    assert world.whose("blamed") == []


@pytest.mark.parametrize("width", [1, 4])
def test_no_task_is_blamed_when_the_machine_recovers_during_the_search(width):
    for count, rounds in itertools.product((1, 2, 4, 8, 20), range(1, 9)):
        world = World(TWENTY[:count], width=width)
        world.outage = range(1, rounds + 1)
        world.run()
        assert world.whose("blamed") == []


def test_a_pipeline_whose_check_the_target_fails_holds_up_no_other():
    world = World("ab", target=["broken"], pipelines={"b": "docs"})
    assert (world.run(), world.fates) == (PauseStep("build"), {"b": "merged"})


def random_world(chance):
    tasks = TWENTY[: chance.randint(1, 20)]
    changes = [*tasks, "o0", "o1"]

    def some(size, among):
        return [chance.choices(among, k=size) for _ in range(chance.choice([0, 0, 1, 3]))]

    world = World(
        tasks,
        width=chance.choice([1, 2, 4, 7]),
        fails=some(1, tasks) + some(2, changes),
        conflicts=[pair for pair in some(2, changes) if pair[0] != pair[1]],
        target=chance.choice([[], [], ["broken"]]),
        fixes=chance.sample(changes, chance.randint(0, 2)),
        pipelines={task: chance.choice(["lint", "docs"]) for [task] in some(1, tasks)},
    )
    match chance.choice(["steady", "flaky", "outage"]):
        case "flaky":
            world.flakes = lambda commit: chance.random() < 0.2
        case "outage":
            world.outage = range(start := chance.randint(1, 5), start + chance.randint(1, 5))
    return world, tasks


def disturb(world, chance, late):
    match chance.choice(["restart", "commit", "drop", "arrive", "arrive"]):
        case "restart":
            world.machine = MergeMachine()
            world.has_flaked &= {world.tip}
        case "commit":
            change = chance.choice(["o0", "o1", "broken", chance.choice(TWENTY)])
            world.tip = world.commit(world.trees[world.tip] | {change})
        case "drop" if world.waiting:
            world.leave(Built(chance.choice(world.waiting), None), "dropped")
        case "arrive" if late:
            world.waiting.append(late.pop())


def test_the_rules_hold_in_any_world():
    fates = Counter()
    for seed in range(1000):
        chance = random.Random(seed)
        world, tasks = random_world(chance)
        late = [world.waiting.pop() for _ in range(chance.randrange(len(tasks)) // 2)]
        try:
            for _ in range(chance.randint(0, 40)):
                world.step() if chance.random() < 0.8 else disturb(world, chance, late)
            world.waiting += late
            world.run()
            target = world.trees[world.tip]
            assert sorted([*world.fates, *(each.task for each in world.waiting)]) == sorted(tasks)
            assert set(world.whose("merged") + world.whose("empty")) <= target
            for each in world.waiting:
                is_mended = world.is_good(target | {each.task})
                assert not is_mended or any(world.trees[c] == target | {each.task} for c in world.has_flaked)
        except AssertionError as error:
            error.add_note(f"The seed is {seed}.")
            raise
        fates.update([*world.fates.values(), *("paused" for _ in world.waiting)])
    assert min(fates[fate] for fate in ("merged", "blamed", "conflict", "empty", "dropped", "paused")) > 50
