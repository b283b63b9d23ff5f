"""The list of changes that the operator approves."""

import pytest

from tower.factory.changes import describe
from tower.factory.loader import load


@pytest.fixture
def changes(sample):
    def after_replacing(old, new, file=sample):
        before, text = load(sample).factory, file.read_text("utf-8")
        assert old in text
        file.write_text(text.replace(old, new, 1), "utf-8")
        return describe(before, load(sample).factory)

    return after_replacing


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("# Every", "# Each", []),
        ('"30m"', "1800", []),
        ('"30m"', "1801", ["defaults.timeout: 30m → 1801s"]),
        ("fuel_usd = 200", "fuel_usd = 'none'", ["reserve.fuel_usd: 200 → none"]),
        ('access = "read-only"', "", ["agents.reviewer.access: read-only → read-write"]),
        ('taint = "private"', "", ['agents.planner.taint: "private" → "public"']),
        ("[scent]", "[taint]\nenabled = false\n[scent]", ["taint.enabled: true → false"]),
        ("[tower]", "[tower]\npark_after = '1h'", ["tower.park_after: 10m → 1h"]),
        ('"5m"', '"6m"', ["scent.half_life.claimed: 5m → 6m"]),
        ('"east"', '"west"', ["runners.script.env.REGION: its value changed"]),
        ('{ cron = "0 2,14 * * *" }', "'start'", ["pipelines.nightly.trigger: cron 0 2,14 * * * → start"]),
        (
            'pipelines = "nightly"',
            "mode = 'spawn'",
            [
                "route removed: publisher → planner (only in nightly)",
                "route added: publisher → planner (spawns)",
            ],
        ),
        (
            "[scent]",
            "[[taint.allow]]\ntool = '*'\n[scent]",
            ["allow rule added: every agent may use * to any destination, with data up to internal"],
        ),
        (
            "[scent]",
            "[agents.builder.mcp.x]\ncommand = ['sh', '--token=abc']\n[scent]",
            ["agents.builder.mcp.x: added", 'agents.builder.mcp.x.command: ["sh", "--token=***"]'],
        ),
        ("[rates.small]\ninput_usd = 1.5\noutput_usd = 6", "", ["rates.small: removed"]),
    ],
)
def test_a_change_is_told_under_the_files_own_keys(changes, old, new, said):
    assert changes(old, new) == said


def test_a_change_to_an_included_prompt_is_a_change_to_its_agent(changes, sample):
    said = changes("Be brief.", "Be slow.\nBe long.", sample.parent / "prompts/parts/style.md")
    assert said == ["agents.planner.prompt: 2 lines added, 1 line removed"]


def test_a_change_cannot_hide_behind_control_characters(changes):
    (line,) = changes("Plans the work", "\\u001b[2K\\r\\n\\u202e")
    assert line.isprintable()


def test_a_pipelines_variables_are_named_and_their_values_withheld(factory):
    table = "[pipelines.p]\nentry = 'lead'\nenv = {{ MODE = '{}' }}\nenv_from = {}\n"
    assert describe(factory(table.format("a", [])), factory(table.format("b", ["NPM_TOKEN"]))) == [
        "pipelines.p.env.MODE: its value changed",
        'pipelines.p.env_from: [] → ["NPM_TOKEN"]',
    ]
