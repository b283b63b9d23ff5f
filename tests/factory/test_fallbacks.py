"""`fallback` in the file: its checks, what a fallback is given, and the pre-flight."""

import pytest

from tower.factory.model import Tuning
from tower.preflight.report import preflight
from tower.preflight.text import render

AGENT = "[agents.a]\nentry = true\nrunner = 'first'\n"
FIRST = "[runners.first]\ncli = 'claude'\nfallback = 'second'\n"


def said(loaded, text):
    problems = loaded(text, whole=True).problems
    return [(each.severity, each.message) for each in problems if "PATH" not in each.message]


@pytest.mark.parametrize(
    ("then", "message"),
    [
        ("first", "the fallbacks form a cycle: first → second → first"),
        ("second", "the fallbacks form a cycle: second → second"),
        ("third", "no runner is named `third`"),
    ],
)
def test_a_cycle_or_an_unknown_name_is_one_error(loaded, then, message):
    text = f"{AGENT}{FIRST}[runners.second]\ncli = 'codex'\nfallback = '{then}'"
    assert said(loaded, text) == [("error", message)]


def test_lost_hooks_and_lost_arguments_are_warned_of(loaded):
    hooks, args = said(loaded, f"{AGENT}args = ['--x']\n{FIRST}[runners.second]\ncommand = ['true']")
    assert (hooks[0], "the gate's hooks do not see" in hooks[1]) == ("warning", True)
    assert (args[0], "the `args` of agent `a`" in args[1]) == ("warning", True)


@pytest.mark.parametrize(("cli", "args"), [("claude", ("--x",)), ("codex", None)])
def test_a_fallback_has_its_own_model_and_log_in(factory, cli, args):
    built = factory(
        f"{AGENT}model = 'big'\neffort = 'high'\nargs = ['--x']\nenv.URL = 'agent'\n{FIRST}env_from = ['ONE']\n"
        f"[runners.second]\ncli = '{cli}'\nmodel = 'small'\nenv_from = ['TWO']\nenv.URL = 'second'",
        whole=True,
    )
    agent, (first, second) = built.agents["a"], built.runner_chain("first")
    assert built.tuning(agent, None, first) == Tuning("big", "high", None, ("--x",))
    assert built.tuning(agent, None, second) == Tuning("small", args=args)
    assert (built.own_env_names(agent, second), built.literal_env(agent, second)) == (
        ("TWO",),
        {"URL": "second"},
    )


def test_a_runners_model_serves_an_agent_that_names_none(factory):
    built = factory(f"{AGENT}[runners.first]\ncli = 'claude'\nmodel = 'usual'", whole=True)
    assert built.tuning(built.agents["a"], None).model == "usual"


def test_the_preflight_names_each_vendor_and_the_weakest_gate(factory):
    second = (
        "cli = 'gemini'\nfallback = 'third'\nenv.GOOGLE_GEMINI_BASE_URL = 'https://key@models.example/v1'"
    )
    text = f"{AGENT}{FIRST}[runners.second]\n{second}\n[runners.third]\ncommand = ['true']"
    report = preflight(factory(text, whole=True))
    lines = render(report)
    assert lines[lines.index("Who may see the data of a") + 1 :][:3] == [
        "  runner        first: Anthropic",
        "  fallback      second: models.example",
        "                third: whoever its command calls",
    ]
    assert report.agents[0].hooks == "asks"
    assert {each.fate for each in report.sections[0].leaks[0].exits} == {"ungated"}
