"""Files written for Layover."""

import pytest

FILE = """
[{tower}]
work_dir = "shop"
[defaults]
runner = "r"
max_hops = 9
fuel_usd = 2
{timeout}
[reserve]
{window}
[runners.r]
command = ["sh"]
[agents.a]
entry = true
{timeout}
[[routes]]
from = "a"
to = "a"
join = "any"
{timeout}
"""


@pytest.mark.parametrize("hours", ["1.5", "'1.5'"])
def test_its_spellings_give_the_same_factory(loaded, factory, hours):
    own = factory(FILE.format(tower="tower", timeout="timeout = '15m'", window="window = '90m'"), whole=True)
    text = FILE.format(tower="layover", timeout="timeout_sec = 900", window=f"window_hours = {hours}")
    translated = loaded(text, whole=True)
    assert (translated.factory, translated.problems) == (own, ())


@pytest.mark.parametrize(
    ("text", "line"), [("[reserve]\nwindow = '1h'\nwindow_hours = 1", 3), ("[tower]\n[layover]", 2)]
)
def test_both_spellings_at_once_are_an_error(loaded, text, line):
    (problem,) = loaded(text).problems
    assert (problem.severity, problem.line) == ("error", line)
    assert "another spelling" in problem.message


@pytest.mark.parametrize(
    ("table", "key"),
    [
        *(("[layover]", key) for key in ("state_dir", "logbook", "http_addr")),
        *(("[layover]", key) for key in ("routes_from", "overlap")),
        ("[agents.b]\nentry = true", "resident"),
        ("[runners.r]\ncli = 'claude'", "provider_errors"),
        *(("", key) for key in ("learnings", "update")),
    ],
)
def test_a_key_that_tower_does_not_act_on_is_named_in_a_warning(loaded, table, key):
    result = loaded(f"{table}\n{key} = false")
    (problem,) = result.problems
    assert result.factory
    assert (problem.severity, problem.line) == ("warning", table.count("\n") + 2)
    assert f"{key}`" in problem.message


def test_a_mistake_under_one_of_its_spellings_is_placed_where_it_is_written(loaded):
    problems = loaded("[layover]\nwork_dir = 1\n[reserve]\nwindow_hours = -1").problems
    assert [(problem.line, problem.column) for problem in problems] == [(2, 12), (4, 16)]


def test_its_tools_in_a_prompt_are_given_towers_names(loaded):
    prompt = "Use layover_send.\nThen `layover_wait`, and layover_send again."
    result = loaded("[agents.b]\nentry = true\nprompt_file = 'b.md'", {"b.md": prompt})
    assert [(problem.place, problem.fix) for problem in result.problems] == [
        ("prompts/b.md:1:5", "Tower calls it `send`"),
        ("prompts/b.md:2:7", "Tower calls it `defer`"),
    ]
    assert result.factory.agents["b"].instructions({}) == prompt


def test_the_price_of_a_copilot_credit_is_read(factory):
    assert factory("[copilot]\nusd_per_credit = 0.04").usd_per_credit == 0.04


@pytest.mark.parametrize(("table", "limits"), [("layover", (8, 5, 900)), ("tower", (24, 20, 3600))])
def test_its_files_get_its_defaults(factory, table, limits):
    built = factory(f"[{table}]\n[pipelines.p]\nentry = 'lead'")
    rails = built.pipelines["p"].rails
    assert (rails.max_hops, rails.fuel_usd, built.timeout) == limits


def test_its_memory_write_appends_and_the_warning_says_so(loaded):
    (problem,) = loaded("[agents.b]\nentry = true\nprompt = 'Call layover_memory_write.'").problems
    assert "`memory_write` with `append`" in problem.fix


def test_routes_are_taken_transitively_and_in_one_direction(loaded):
    result = loaded("""
        routes = [{ from = "lead", to = "x", pipelines = "a" }, { from = "lead", to = "y", pipelines = "c" }]
        [agents.x]
        [pipelines]
        a = { entry = "lead" }
        b = { entry = "lead", routes_from = ["a", "d"] }
        c = { entry = "lead", routes_from = "b" }
        d = { entry = "lead", routes_from = "b" }
        e = { entry = "lead", routes_from = [] }
        [agents.y]
    """)
    reached = {name: "".join(result.factory.routes.leaving("lead", name)) for name in "abcde"}
    assert (reached, result.problems) == ({"a": "x", "b": "x", "c": "xy", "d": "x", "e": ""}, ())


SWEEP = "[pipelines.sweep]\nresumes = true\ntrigger = { every = '1h' }\n"


def test_a_pipeline_that_resumes_needs_no_entry(loaded):
    result = loaded(SWEEP)
    assert (list(result.factory.resumers), result.factory.pipelines, result.problems) == (["sweep"], {}, ())


@pytest.mark.parametrize(
    ("text", "severity", "words"),
    [
        ("[pipelines.p]\nresumes = false", "error", "needs `entry`"),
        ("[pipelines.p]\nresumes = 'maybe'", "error", "resumes"),
        ("[pipelines.p]\nresumes = true", "warning", "no schedule"),
        (f"{SWEEP}copy = ['.env']", "warning", "`copy` does nothing here"),
        (f"{SWEEP}[agents.b]\nentry = true\nadds_tasks = ['sweep']", "error", "cannot take a task"),
        (f"{SWEEP}routes_from = ['swep']", "error", "no pipeline is named `swep`"),
        (f"{SWEEP}overlap = 'queue'", "error", "overlap"),
    ],
)
def test_a_mistake_in_such_a_pipeline_is_one_problem(loaded, text, severity, words):
    (problem,) = loaded(text).problems
    assert (problem.severity, words in problem.message) == (severity, True)
