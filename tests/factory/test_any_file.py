"""Files as editors save them, and as accidents leave them."""

import codecs
import random
import re

import pytest

from tower.factory.changes import describe
from tower.factory.loader import load
from tower.preflight.report import preflight
from tower.preflight.text import render

SAVED = {
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16 LE": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16 BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "tabs": lambda text: re.sub(r"(?m)^(\w+) = ", "\t\\1\t=\t", text).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_factory_and_its_prompts_load_the_same_however_they_are_saved(sample, way):
    clean = load(sample)
    for name, text in clean.sources.items():
        sample.parent.joinpath(name).write_bytes(SAVED[way](text))
    saved = load(sample)
    assert (saved.factory, saved.problems) == (clean.factory, ())


@pytest.mark.parametrize("way", [way for way in SAVED if way != "tabs"])
def test_a_problem_keeps_its_place_however_the_file_is_saved(sample, way):
    sample.write_bytes(SAVED[way](sample.read_text("utf-8").replace('"30m"', '"30w"')))
    assert [problem.place for problem in load(sample).problems] == ["factory.toml:9:11"]


def test_tables_may_come_in_any_order(sample):
    clean = load(sample).factory
    tables = re.split(r"(?m)^(?=\[)", sample.read_text("utf-8"))
    for seed in range(5):
        random.Random(seed).shuffle(tables)
        sample.write_text("".join(tables), "utf-8")
        shuffled = load(sample).factory
        assert set(describe(clean, shuffled)) <= {"routes are in another order"}


@pytest.mark.parametrize(
    ("codec", "place", "cause"), [("cp1252", "3:12", "another encoding"), ("utf-16-le", "1:2", "UTF-16")]
)
def test_an_encoding_that_cannot_be_told_is_named_and_not_guessed(sample, codec, place, cause):
    sample.write_bytes(sample.read_text("utf-8").encode(codec))
    (problem,) = load(sample).problems
    assert (problem.place, problem.fix) == (f"factory.toml:{place}", "save it as UTF-8")
    assert cause in problem.message


VALUES = [
    *("0", "-1", "1e400", "nan", "9" * 30, "0.0001", "true", "1979-05-27", "07:32:00"),
    *("''", "'none'", "'planner'", "'?'", "'~nobody/x'", "'../..'", "'[a'", '"\\u0000"', '"\\n"', "'claude'"),
    *("[]", "[[]]", "['']", "[1]", "[{}]", "['planner', 'planner']", "{}", "{ a = 1 }", "{ cron = '' }"),
]
KEYS = ["entry", "join", "mode", "from", "to", "cli", "command", "mcp", "env", "flags", "agents", "layover"]
SIGNS = [*"[]{}\"'=.,#\\\n\t\0“", '"""', "[[", "@include "]


def mutated(text, chance):
    lines = text.split("\n")
    for _ in range(chance.randint(1, 4)):
        index = chance.randrange(len(lines))
        line, cut = lines[index], chance.randint(0, len(lines[index]))
        key, _, value = line.partition(" = ")
        lines[index] = chance.choice(
            [
                "",
                chance.choice(lines),
                line[:cut] + chance.choice(SIGNS) + line[cut + chance.randint(0, 2) :],
                f"{line}\n{chance.choice(KEYS)} = {chance.choice(VALUES)}",
                f"{key} = {chance.choice(VALUES)}" if value else line,
                f"{chance.choice(KEYS)} = {value}" if value else line,
            ]
        )
    return "\n".join(lines)


def test_mutated_text_gives_problems_or_a_factory_and_never_a_traceback(sample):
    clean, sound = load(sample), 0
    for seed in range(250):
        chance = random.Random(seed)
        name = str(sample) if seed % 8 else chance.choice(sorted(clean.sources))
        sources = {**clean.sources, name: mutated(clean.sources[name], chance)}
        result = load(sample, sources=sources)
        assert (result.factory is None) == any(each.severity == "error" for each in result.problems), seed
        for problem in result.problems:
            assert problem.fix, seed
            assert problem.line <= sources[str(sample.parent / problem.file)].count("\n") + 1, seed
        if result.factory:
            sound += 1
            assert render(preflight(result.factory)), seed
            assert bool(describe(clean.factory, result.factory)) == (result.factory != clean.factory), seed
    assert 25 < sound < 225
