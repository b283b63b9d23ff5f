"""Worst cases, cycles and the paths of private data."""

import pytest

from tower.preflight.bounds import Bound
from tower.preflight.leaks import Outlet
from tower.preflight.report import preflight
from tower.preflight.text import render

GATED = "[defaults]\nrunner = 'r'\n[runners.r]\ncli = 'claude'\n[pipelines.p]\nentry = 'a'\n"


@pytest.fixture
def report(factory):
    """`routes` are such as `a>bc`, with any more keys after a space. The text goes on in the pipeline."""

    def of(*routes, text="", **agents):
        tables = [GATED + text]
        names = {"a", *agents}
        for route in routes:
            ends, _, more = route.partition(" ")
            senders, receivers = map(list, ends.split(">"))
            names.update(senders, receivers)
            tables.append(f"[[routes]]\nfrom = {senders}\nto = {receivers}\n{more}")
        tables += [f"[agents.{name}]\n{agents.get(name, '')}" for name in sorted(names)]
        return preflight(factory("\n".join(tables), whole=True))

    return of


def bounds_in(report):
    return report.sections[0].starts[0].bounds


def leaks_in(report):
    return {"".join(leak.path): leak for leak in report.sections[0].leaks}


@pytest.mark.parametrize(
    ("routes", "rails", "worst", "once"),
    [
        ([], "", 1, 1),
        (["a>b"], "max_hops = 1", 1, 1),
        (["a>bc", "bc>d"], "", 64, 5),
        (["a>bc", "bc>d join = 'all'"], "", 64, 4),
        (["a>bc", "bc>d join = 'any'"], "", 64, 4),
        (["a>b", "b>a"], "max_hops = 5", 64, 5),
        (["ab>ab"], "max_runs = 10", 10, 10),
        (["a>a"], "max_hops = 5000\nmax_runs = 3000", 3000, 3000),
    ],
)
def test_the_runs_that_one_trigger_can_come_to(report, routes, rails, worst, once):
    bounds = bounds_in(report(*routes, text=rails))
    assert (bounds.worst, bounds.once) == (Bound(worst, 20), Bound(once, 20))


BUILD = "[pipelines.q]\nentry = 'b'\nverify = ['true']\nmax_attempts = 2\nfuel_usd = 3\n"


@pytest.mark.parametrize(
    ("text", "worst"),
    [
        ("workspace = 'per-itinerary'", Bound(1, 20)),
        ("verify = ['true']", Bound(3, 60)),
        ("workspace = 'per-itinerary'\nmerge = 'review'\nmax_attempts = 5", Bound(5, 100)),
    ],
)
def test_the_worst_case_counts_attempts_where_tower_would_start_them(report, text, worst):
    assert bounds_in(report(text=text)).worst == worst


def test_the_worst_case_counts_every_attempt_at_the_tasks_that_agents_may_add(report):
    found = report(text=f"max_runs = 10\n{BUILD}", a="adds_tasks = 'q'", b="")
    assert bounds_in(found).worst == Bound(1 + 10 * 2, 20 + 10 * 2 * 3)
    assert "that counts up to 10 tasks that its agents add" in "\n".join(render(found))
    # An added task may add one to the dearer pipeline.
    found = report(text=f"max_runs = 10\n{BUILD}", a="adds_tasks = 'q'", b="adds_tasks = 'p'")
    assert bounds_in(found).worst.usd == 20 + 10 * 20
    assert bounds_in(report("b>b mode = 'spawn'", text=BUILD, a="adds_tasks = 'q'")).worst == Bound(
        None, None
    )


def test_private_data_travels_in_a_task_unless_its_entry_agent_has_a_lower_clearance(report):
    planner = "taint = 'private'\nadds_tasks = 'q'"
    assert leaks_in(report("b>c", text=BUILD, a=planner))["abc"].held_at is None
    assert leaks_in(report(text=BUILD, a=planner, b="clearance = 'internal'"))["ab"].held_at == ("a", "b")


def test_a_private_file_that_is_copied_reaches_even_a_sandboxed_agent_through_a_check(report):
    text = "workspace = 'per-itinerary'\nverify = ['true']\ncopy = ['.env']"
    assert leaks_in(report(text=text, a="sandbox = true"))["a"].origin.endswith("can read .env")


def test_spawns_have_fuel_of_their_own_so_only_the_reserve_holds_them(report):
    bounds = bounds_in(report("a>bc mode = 'spawn'", "b>c mode = 'spawn'", b="fuel_usd = 1"))
    assert (bounds.worst, bounds.once, bounds.day) == (Bound(None, None), Bound(3, 41), Bound(None, 100))


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("", Bound(None, 100)),
        ("trigger = { every = '12h' }", Bound(2, 40)),
        ("trigger = { every = '1h' }", Bound(24, 100)),
        ("trigger = { cron = '0,30 9 * * 1-5' }", Bound(2, 40)),
        ("trigger = { every = '12h' }\nresumes = true", Bound(None, 100)),
        ("[reserve]\nwindow = '6h'", Bound(None, 400)),
        ("[reserve]\nfuel_usd = 0", Bound(None, None)),
    ],
)
def test_a_day_is_held_by_the_schedule_or_the_reserve_whichever_is_less(report, text, day):
    assert bounds_in(report(text=text)).day == day


def test_every_route_that_lies_on_a_cycle_is_shown_and_no_other(report):
    cycles = report("a>b", "b>cd", "c>b", "d>de").sections[0].cycles
    assert set(cycles) == {("b", "c"), ("d",)}


def test_by_default_the_gate_holds_every_way_out(report):
    (leak,) = leaks_in(report()).values()
    assert leak.exits == tuple(Outlet(tool, "held") for tool in ("shell", "shell.build", "web"))
    assert not leak.unasked


@pytest.mark.parametrize(
    ("text", "way_out"),
    [
        ("[taint]\nenabled = false", Outlet("web", "disabled")),
        ("[taint.tools.web]\nclearance = 'private'", Outlet("web", "clearance")),
        ("[[taint.allow]]\ntool = 'w*'\nup_to = 'private'", Outlet("web", "rule")),
        ("[[taint.allow]]\ntool = 'web'\nto = '*.org'\nup_to = 'private'", Outlet("web", "rule", "to *.org")),
        (
            "[[taint.allow]]\ntool = 'shell'\nprograms = 'gh *'\nup_to = 'private'",
            Outlet("shell", "rule", "gh *"),
        ),
        ("[taint.tools.'s.post']\nclearance = 'private'", Outlet("s.post", "clearance")),
    ],
)
def test_whatever_lets_private_data_pass_unasked_is_named(report, text, way_out):
    leak = leaks_in(report(text=text, a="mcp.s.url = 'http://s'"))["a"]
    assert way_out in leak.exits
    assert leak.unasked


def test_a_rule_below_private_opens_nothing(report):
    assert not leaks_in(report(text="[[taint.allow]]\ntool = '*'"))["a"].unasked


OPEN_FOR_C = "[[taint.allow]]\ntool = 'web'\nagents = 'c'\nup_to = 'private'"


def test_private_data_is_followed_along_flights_to_the_agent_that_can_send_it_out(report):
    leaks = leaks_in(report("a>b", "b>c", text=OPEN_FOR_C, a="taint = 'private'"))
    assert [path for path, leak in leaks.items() if leak.unasked] == ["abc", "c"]
    assert leaks["abc"].origin == "starts private"


def test_a_receivers_clearance_holds_a_path_unless_another_goes_round_it(report):
    agents = {"a": "taint = 'private'", "b": "clearance = 'internal'"}
    assert leaks_in(report("a>b", "b>c", text=OPEN_FOR_C, **agents))["abc"].held_at == ("a", "b")
    assert leaks_in(report("a>bd", "b>c", "d>e", "e>c", text=OPEN_FOR_C, **agents))["adec"].unasked


def test_a_sandboxed_agent_comes_by_private_data_only_in_a_flight(report):
    leaks = leaks_in(report("a>b", b="sandbox = true"))
    assert set(leaks) == {"a", "ab"}
    assert Outlet("net", "held") in leaks["ab"].exits


def test_a_script_is_said_to_be_ungated_but_for_its_proxied_servers(report):
    found = report(text="[runners.s]\ncommand = ['sh']", a="runner = 's'\nmcp.s.url = 'http://s'")
    assert {Outlet("shell", "ungated"), Outlet("s.*", "held")} <= set(leaks_in(found)["a"].exits)
    assert any("not gated" in line for line in render(found))


def test_the_report_as_it_is_read(report):
    found = report(
        "a>b", "b>a", text="trigger = { every = '2h' }", a="taint = 'private'", b="clearance = 'public'"
    )
    assert render(found) == [
        "Pipeline p (every 2h)",
        "  one trigger   at most 64 runs and $20.00",
        "                24 runs if each run sends once along each route",
        "  a day         12 triggers: at most 768 runs and $100.00 (the reserve)",
        "  cycles        a → b → a",
        "  private data  a starts private",
        "                  held at the gate: shell, shell.build, web",
        "                a starts private, then a → b",
        "                  held at the gate: the flight a → b",
        "                if b reads a private file",
        "                  held at the gate: shell, shell.build, web",
        "  untrusted     meets private data and a way out in a",
        "                  text: web, shell",
        "                  data: starts private",
        "                  the gate holds each way out",
        "                meets private data and a way out in b",
        "                  text: web, shell",
        "                  data: reads a private file",
        "                  the gate holds each way out",
        "",
        "Deferred work comes on top: a trigger may defer `max_runs` jobs, each with fresh limits",
        "",
        "The gate, for a, b",
        "  own tools     gated by hooks that fail closed",
        "  sandbox       none: its code can do whatever you can",
    ]


def test_a_dense_factory_gets_a_short_report_that_leads_with_what_passes_unasked(report):
    everyone = "abcdefghijklmnopqrstuvwxyz"
    rule = OPEN_FOR_C.replace("'c'", "'z'")
    lines = render(report(f"{everyone}>{everyone}", text=rule, a="taint = 'private'"))
    assert len(lines) < 55
    assert "by rule" in next(line for line in lines if "passes" in line or "held" in line)


def test_a_pipeline_with_no_entry_is_listed_with_its_trigger(factory):
    text = f"{GATED}[agents.a]\n[pipelines.sweep]\nresumes = true\ntrigger = {{ every = '1h' }}\n"
    lines = render(preflight(factory(text, whole=True)))
    assert "deferred work that is due" in lines[lines.index("Pipeline sweep (every 1h)") + 1]


SOURCE = "[pipelines.p.source]\ncommand = ['cat', 'issues']\nevery = '5m'\n"
NO_WEB = "[taint.tools.'*']\ntrusted = true\n"


def exposed_in(report):
    return {each.agent: each for each in report.sections[0].exposures}


def test_it_names_each_agent_where_untrusted_text_private_data_and_a_way_out_meet(report):
    blind = "sandbox = true\nclearance = 'internal'"
    found = report("a>bcd", text=SOURCE + NO_WEB, c="trusted_only = true", d=blind)
    assert {name: each.untrusted for name, each in exposed_in(found).items()} == {
        "a": "the source of p",
        "b": "through a: the source of p",
    }
    assert "  untrusted     meets private data and a way out in a" in render(found)
    assert exposed_in(report("a>b", text=f"{SOURCE}trusted = true\n{NO_WEB}")) == {}
    assert exposed_in(report())["a"].untrusted == "web, shell"


def test_reviews_bring_untrusted_text_unless_the_source_is_trusted(report):
    text = f"merge = 'pull-request'\nworkspace = 'per-itinerary'\nverify = ['true']\n{NO_WEB}"
    assert exposed_in(report(text=text))["a"].untrusted == "reviews of the pull requests of p"
    assert exposed_in(report(text=f"{text}{SOURCE}trusted = true\n")) == {}


@pytest.mark.parametrize(("trusted_only", "fate"), [("true", "held"), ("false", "rule")])
def test_a_rule_for_trusted_runs_is_no_way_out_for_untrusted_text(report, trusted_only, fate):
    rule = f"[[taint.allow]]\ntool = 'web'\nup_to = 'private'\ntrusted_only = {trusted_only}\n"
    assert Outlet("web", fate) in exposed_in(report(text=rule))["a"].exits


@pytest.mark.parametrize(
    ("trigger", "said"), [("manual", "from its source"), ("start", "at start, and from its source")]
)
def test_a_pipelines_heading_names_its_source(report, trigger, said):
    assert render(report(text=f"trigger = '{trigger}'\n{SOURCE}"))[0] == f"Pipeline p ({said})"
