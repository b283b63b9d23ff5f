"""What the operator is shown of a source before it runs."""

from tower.factory.changes import describe
from tower.factory.checks.reach import EntryPoint
from tower.preflight.bounds import bounds

PLAIN = """
runners.r.command = ["true"]
agents.a = { runner = "r", prompt = "Work." }
[pipelines.build]
entry = "a"
trigger = { every = "1h" }
"""
SOURCE = 'source = { command = ["./list"], every = "1m", trusted = true, env = { SITE = "shop" } }'


def test_a_new_source_is_described_key_by_key_without_its_variables_values(factory, tmp_path):
    assert describe(factory(PLAIN, whole=True), factory(PLAIN + SOURCE, whole=True)) == [
        "pipelines.build.source: added",
        f'pipelines.build.source.command: ["{tmp_path}/list"]',
        "pipelines.build.source.every: 1m",
        "pipelines.build.source.trusted: true",
        "pipelines.build.source.env.SITE: added",
    ]


def test_a_schedule_does_not_bound_a_day_once_there_is_a_source(factory):
    def runs_a_day(text):
        built = factory(text, whole=True)
        return bounds(built, EntryPoint("a", built.pipelines["build"])).day.runs

    assert (runs_a_day(PLAIN), runs_a_day(PLAIN + SOURCE)) == (24, None)
