"""Prompt files, their includes and their flags."""

import pytest

AGENT = "[agents.b]\nentry = true\nprompt_file = 'b.md'\n"
FLAGS = "[flags]\nx = {}\ny = {}\n"


def test_an_include_is_replaced_by_a_file_relative_to_the_including_one(factory):
    prompts = {"b.md": "a\n  @include 'sub/c d.md'\nz", "sub/c d.md": "b\n@include ../e.md", "e.md": "c"}
    assert factory(AGENT, prompts).agents["b"].instructions({}) == "a\nb\nc\nz"


@pytest.mark.parametrize(
    ("flags", "text"),
    [({}, "off\n"), ({"y": True}, "off\n"), ({"x": True}, "on\n"), ({"x": True, "y": True}, "on\nboth\n")],
)
def test_flags_choose_among_includes_and_nest(factory, flags, text):
    prompts = {
        "b.md": "@include(x) on\n@include(!x) off",
        "on": "on\n@include(y) both",
        "off": "off",
        "both": "both",
    }
    assert factory(FLAGS + AGENT, prompts).agents["b"].instructions(flags) == text


def test_a_prompt_in_the_factory_file_may_include_too(factory):
    built = factory("[agents.b]\nentry = true\nprompt = '@include c.md'", {"c.md": "hello\n"})
    assert built.agents["b"].instructions({}) == "hello\n"


def test_only_a_line_that_starts_with_the_word_is_an_include(factory):
    text = "write @include x\n@included\n"
    assert factory(AGENT, {"b.md": text}).agents["b"].instructions({}) == text


def nested(depth):
    return {"b.md": "@include 1", **{str(n): f"@include {n + 1}" for n in range(1, depth)}, str(depth): "end"}


def test_includes_may_go_eight_deep(factory):
    assert factory(AGENT, nested(8)).agents["b"].instructions({}) == "end\n"


@pytest.mark.parametrize(
    ("prompts", "place", "message"),
    [
        ({}, "factory.toml:3:15", "no prompt file `prompts/b.md`"),
        ({"b.md": "a\n @include c.md"}, "prompts/b.md:2:2", "no prompt file `prompts/c.md`"),
        ({"b.md": "@include c", "c": "@include b.md"}, "prompts/c:1:1", "b.md → prompts/c → prompts/b.md"),
        (nested(9), "prompts/8:1:1", "more than 8 deep"),
        ({"b.md": "@include ../factory.toml"}, "prompts/b.md:1:1", "leads out of the prompt folder"),
        ({"b.md": "@include"}, "prompts/b.md:1:1", "cannot be read"),
        ({"b.md": "@include(x c"}, "prompts/b.md:1:1", "cannot be read"),
        ({"b.md": "@include “c”"}, "prompts/b.md:1:1", "curly quote"),
        ({"b.md": "@include(x) c", "c": ""}, "prompts/b.md:1:1", "no flag is named `x`"),
        ({"b.md": b"a\ncaf\xe9"}, "prompts/b.md:2:4", "another encoding"),
        (
            {"b.md": "@include c\n" * 40, "c": "@include d\n" * 40, "d": "x"},
            "factory.toml:3:15",
            "1,000 includes",
        ),
    ],
)
def test_a_fault_in_a_prompt_is_an_error_at_its_own_line(loaded, prompts, place, message):
    (problem,) = loaded(AGENT, prompts).problems
    assert (problem.severity, problem.place) == ("error", place)
    assert message in problem.message


def test_a_link_cannot_lead_out_of_the_prompt_folder(loaded, tmp_path):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/link").symlink_to(tmp_path / "factory.toml")
    (problem,) = loaded(AGENT, {"b.md": "@include link"}).problems
    assert "leads out" in problem.message


def test_a_flag_must_be_declared_by_each_pipeline_that_reaches_the_prompt(loaded):
    pipelines = "[pipelines]\nhas = { entry = 'b', flags.x = {} }\nlacks.entry = 'b'\napart.entry = 'lead'\n"
    (problem,) = loaded(pipelines + AGENT, {"b.md": "@include(x) c", "c": "c"}).problems
    assert problem.message == "flag `x` is not declared by `lacks`, which can reach `b`"


def test_a_prompt_and_a_prompt_file_together_are_an_error(loaded):
    (problem,) = loaded(AGENT + "prompt = 'x'", {"b.md": "y"}).problems
    assert "both `prompt` and `prompt_file`" in problem.message


def test_an_empty_prompt_file_is_a_warning(loaded):
    (problem,) = loaded(AGENT, {"b.md": " \n"}).problems
    assert (problem.severity, problem.message) == ("warning", "`prompts/b.md` is empty")


def test_a_missing_prompt_is_watched_for(loaded, tmp_path):
    assert tmp_path / "prompts/b.md" in loaded(AGENT).watched
