"""`tower check`, as a person and a script read it."""

import json
import tomllib

import jsonschema
import pytest
from click.testing import CliRunner

from tests.factory.conftest import BASE
from tests.factory.test_loading import SHIPPED
from tower.cli.starting.check import check as command
from tower.factory.schema.validation import json_schema


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOWER_FACTORY", raising=False)

    def run(text, *arguments, code):
        (tmp_path / "factory.toml").write_text(text + BASE, encoding="utf-8")
        result = CliRunner().invoke(command, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run


def test_an_error_is_shown_under_its_line_with_its_fix(check):
    assert check('[reserve]\nwindow = "7w"', code=2).splitlines() == [
        "factory.toml:2:10: error: `reserve.window` is `7w`, which is not a duration",
        '     2 | window = "7w"',
        "       |          ^^^^",
        '       = write seconds, or one number and unit: "30s", "30m", "1.5h" or "7d"',
        "",
        "factory.toml fails the check, with 1 error",
    ]


def test_the_marks_stay_under_the_fault_after_wide_characters_and_on_a_long_line(check):
    marks = check("[tower]\nnotify = ['日本', 12]", code=2).splitlines()[2]
    assert marks == "       | " + " " * len("notify = ['1234', ") + "^^"
    _, line, marks, *_ = check(f"[tower]\nnotify = ['{'x' * 500}', 12]", code=2).splitlines()
    assert line.index("12]") == marks.index("^^") < 100


def test_a_credential_in_the_file_is_not_printed(check):
    said = check("[agents.b]\nentry = true\nenv = { API_KEY = 'hunter2' }", code=2)
    assert "API_KEY" in said
    assert "hunter2" not in said


def test_a_warning_passes_with_the_report_and_fails_under_strict(check):
    said = check("[agents.b]", code=0)
    assert "Entry agent lead" in said
    assert said.endswith("factory.toml passes the check, with 1 warning\n")
    assert "factory.toml:1:1: error: no flight" in check("[agents.b]", "--strict", code=2)


def test_json_holds_the_problems_and_the_report(check):
    broken = json.loads(check("x = 1", "--json", code=2))
    assert (broken["ok"], broken["preflight"]) == (False, None)
    assert [*broken["problems"][0]] == ["file", "line", "column", "severity", "message", "mend"]
    sound = json.loads(check("", "--json", code=0))
    assert sound["preflight"]["sections"][0]["starts"][0]["bounds"]["worst"] == {"runs": 1, "usd": 20}


def test_the_schema_is_valid_and_accepts_every_shipped_factory(check, sample):
    schema = json.loads(check("", "--schema", code=0))
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in (sample, *SHIPPED):
        assert [*validator.iter_errors(tomllib.loads(path.read_text("utf-8")))] == []


@pytest.mark.parametrize(
    "text",
    [
        "x = 1",
        "defaults.max_hops = 0",
        "reserve.window = '7w'",
        "agents.a.access = 'r'",
        "routes = [{ to = 'a' }]",
    ],
)
def test_the_schema_lets_an_editor_catch_a_mistake(text):
    assert not jsonschema.Draft202012Validator(json_schema()).is_valid(tomllib.loads(text))
