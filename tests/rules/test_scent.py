import pytest
from hypothesis import given
from hypothesis import strategies as st

from tower.factory.model import HALF_LIVES, Label, ScentKind
from tower.rules.coordination.scent import Field, Scent, sync_block
from tower.rules.taint import Taint

CLAIMED, STUCK, DONE, AVOID = ScentKind
kinds = st.sampled_from(list(ScentKind))
times = st.floats(0, 20_000)
scents = st.builds(
    Scent,
    project=st.sampled_from("PQ"),
    run=st.sampled_from("rs"),
    kind=kinds,
    target=st.sampled_from(["a", "a/b", "a/b/c", "ab", "."]),
    intensity=st.floats(0.01, 10),
    at=times,
    agent=st.just("coder"),
)


def scent(kind, target, intensity, at=0.0, run="r", label=Label.PUBLIC):
    return Scent("P", run, kind, target, intensity, at, f"agent-{run}", label)


def field_of(deposits):
    field = Field(HALF_LIVES)
    for each in deposits:
        field.deposit(each)
    return field


@given(kinds, st.floats(0.1, 3), times)
def test_strength_halves_with_each_half_life_and_never_grows_when_the_clock_goes_back(kind, intensity, age):
    minutes = {CLAIMED: 10, STUCK: 30, DONE: 60, AVOID: 60}[kind]
    field, left = Field(HALF_LIVES), scent(kind, "a", intensity)
    assert field.strength(left, age) == pytest.approx(intensity / 2 ** (age / 60 / minutes))
    assert field.strength(left, -age) == intensity


@given(st.lists(scents, max_size=30))
def test_deposits_fold_into_one_scent_for_each_key_and_never_pass_the_cap(deposits):
    field = field_of(deposits)
    assert len(field) == len(list(field)) == len({(each.place, each.run) for each in deposits})
    assert all(each.intensity <= 3.0 for each in field)


def test_a_deposit_adds_to_what_is_left_with_a_fresh_time_and_an_empty_target_is_ignored():
    [folded] = field_of([scent(CLAIMED, "a", 2.0), scent(CLAIMED, "a", 1.5, at=600), scent(DONE, "", 1.0)])
    assert (folded.intensity, folded.at) == (2.5, 600)


@given(st.lists(scents, max_size=30), times)
def test_a_project_sees_its_own_scents_alone(deposits, now):
    assert field_of(deposits).readings(now, "P") == field_of(
        d for d in deposits if d.project == "P"
    ).readings(now)


@given(st.lists(scents, max_size=20), st.integers(0, 5), scents, times)
def test_the_index_finds_a_holder_just_when_a_search_of_the_whole_field_does(deposits, removed, wanted, now):
    def covers(folder, path):
        return folder in (".", path) or path.startswith(f"{folder}/")

    field = field_of(deposits)
    for each in list(field)[:removed]:
        field.remove(each)
    rivals = [
        each
        for each in field
        if (each.project, each.kind) == (wanted.project, CLAIMED)
        and each.run != wanted.run
        and field.strength(each, now) >= 0.3
        and (covers(each.target, wanted.target) or covers(wanted.target, each.target))
    ]
    holder = field.holder(wanted.project, wanted.target, now, besides=wanted.run)
    assert holder in rivals if rivals else holder is None


def test_the_sync_block_sums_over_runs_and_counts_what_it_leaves_out():
    deposits = [scent(STUCK, "y.py", 1.2, run=run) for run in "rs"] + [scent(CLAIMED, "x.py", 1.9)]
    deposits += [scent(DONE, f"{n:02}", 1.0) for n in reversed(range(15))] + [scent(DONE, "gone", 0.049)]
    lines = sync_block(field_of(deposits).readings(0), Taint(Label.PUBLIC), bool).splitlines()
    assert lines[:3] == [
        "STUCK y.py (2.4) by 2 agents",
        "CLAIMED x.py (1.9) by agent-r",
        "DONE 00 (1.0) by agent-r",
    ]
    assert (len(lines), lines[-1]) == (16, "and 2 weaker")
    assert sync_block([], Taint(Label.PUBLIC), bool) == ""
