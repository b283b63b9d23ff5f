"""What the operator is shown of a source before it runs."""

from tower.factory.changes import describe
from tower.factory.checks.reach import EntryPoint
from tower.factory.loader import load
from tower.preflight.bounds import bounds

PLAIN = """
runners.r.command = ["true"]
agents.a = { runner = "r", prompt = "Work." }
[pipelines.build]
entry = "a"
trigger = { every = "1h" }
"""
SOURCE = 'source = { command = ["./list"], every = "1m", trusted = true, env = { SITE = "shop" } }'


def loaded(folder, text):
    (folder / "factory.toml").write_text(text)
    return load(folder / "factory.toml").factory


def test_a_new_source_is_described_key_by_key_without_its_variables_values(tmp_path):
    assert describe(loaded(tmp_path, PLAIN), loaded(tmp_path, PLAIN + SOURCE)) == [
        "pipelines.build.source: added",
        f'pipelines.build.source.command: ["{tmp_path}/list"]',
        "pipelines.build.source.every: 1m",
        "pipelines.build.source.trusted: true",
        "pipelines.build.source.env.SITE: added",
    ]


def test_a_schedule_does_not_bound_a_day_once_there_is_a_source(tmp_path):
    def runs_a_day(text):
        factory = loaded(tmp_path, text)
        return bounds(factory, EntryPoint("a", factory.pipelines["build"])).day.runs

    assert (runs_a_day(PLAIN), runs_a_day(PLAIN + SOURCE)) == (24, None)
