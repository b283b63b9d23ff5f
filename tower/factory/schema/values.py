"""The value types of the factory file's keys.

A type with several spellings is one validator and not a union, so that a mistake gets one message.
"""

import math
import re
from datetime import datetime
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from cronsim import CronSim, CronSimError
from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, TypeAdapter, WithJsonSchema

from tower import durations
from tower.factory import cluster
from tower.factory.model import MINUTE, Trigger
from tower.factory.problems import quoted, suggest
from tower.factory.servers import ENV_NAME, is_http_url, variables_in

_LARGEST = 2**63 - 1
_NOT_A_BRANCH = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[./]$|^(@|HEAD)$|^refs/"
)
"""What `git check-ref-format --branch` refuses, and a full ref."""


class Mistake(ValueError):
    """An invalid value: a complaint, worded to follow the key's name, and a fix."""

    def __init__(self, complaint: str, fix: str) -> None:
        super().__init__(complaint)
        self.complaint, self.fix = complaint, fix


def _text(value: str) -> str:
    if "\0" in value:
        raise Mistake("holds a zero character", "remove the \\u0000")
    return value


def _word(value: str) -> str:
    if not value.strip():
        raise Mistake("is empty", "give it a value, or remove it")
    return value


def _command(value: object) -> object:
    if isinstance(value, str):
        raise Mistake("is text, and no shell will split it", 'write a list, as in ["make", "test"]')
    if isinstance(value, list) and value[:1] in ([], [""]):
        raise Mistake("names no program", 'write the program first, as in ["make", "test"]')
    return value


def _program_or_command(value: object) -> object:
    """Text is a program's name or path. Only a path may hold a space."""
    is_program = isinstance(value, str) and re.fullmatch(r"\S*|(?!.* -)\S*/.*", value)
    return _command([value] if is_program else value)


def _commands(value: object) -> list[list[str]]:
    if isinstance(value, list) and any(isinstance(item, list) for item in value):
        return TypeAdapter(list[Command]).validate_python(value, strict=True)
    return [TypeAdapter(Command).validate_python(value, strict=True)]


def _names(value: object) -> object:
    if value == []:
        raise Mistake("is an empty list", "give at least one name")
    return _one_or_more(value)


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _env_name(value: str) -> str:
    if not re.fullmatch(ENV_NAME, value):
        raise Mistake("holds something that is not a variable's name", 'give the name alone, as in "API_KEY"')
    return value


def _glob(value: str) -> str:
    try:
        patterns = GitIgnoreSpec.from_lines([value]).patterns
    except (ValueError, re.error):
        patterns = []
    if not any(pattern.include is not None for pattern in patterns):
        raise Mistake(f"has {quoted(value)}, which is not a glob", 'write it as in .gitignore: "src/**/*.py"')
    return value


def _host_glob(value: str) -> str:
    if not re.fullmatch(r"[\w.*-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", value, re.ASCII):
        fix = 'give the host alone, with no scheme, port or path, as in "docs.example.com" or "*.example.com"'
        raise Mistake(f"has {quoted(value)}, which is not a host's name", fix)
    return value.rstrip(".")


def _inner_path(value: str) -> str:
    path = PurePosixPath(value)
    if path.is_absolute() or value.startswith("~") or ".." in path.parts:
        fix = 'give a path from the repository\'s root, as in ".env"; `setup` can bring in other files'
        raise Mistake(f"has {quoted(value)}, which is outside the repository", fix)
    if not path.parts or ".git" in path.parts:
        raise Mistake(f"has {quoted(value)}, which holds git's own files", 'name the files, as in ".env"')
    return str(path)


def _branch(value: str) -> str:
    if _NOT_A_BRANCH.search(value):
        raise Mistake(f"is {quoted(value)}, which cannot name a branch", 'give the name alone, as in "main"')
    return value


def _url(value: str) -> str:
    if not is_http_url(value) and not any(variables_in(value)):
        raise Mistake("is not an http or https address", 'write it in full, as in "https://example.com/mcp"')
    return value


def _redirect(value: str) -> str:
    is_local = is_http_url(value) and urlsplit(value).hostname in ("127.0.0.1", "localhost", "::1")
    if not (is_local and value.startswith("http:")) or "{" in value:
        raise Mistake("is not an http address on loopback", 'write it as in "http://localhost:8123/callback"')
    return value


def _scheduler(value: str) -> str:
    if cluster.is_address(value):
        return value
    scheme, _, rest = value.rpartition("://")
    fix = f'write "tls://{rest if cluster.host_and_port(rest) else "HOST:PORT"}"'
    if scheme not in ("", "tls"):
        raise Mistake(f"is {quoted(value)}, and a cluster has no mode without TLS", fix)
    raise Mistake(f"is {quoted(value)}, which is not a scheduler's address", fix)


def _tag(value: str) -> str:
    if value != cluster.ANY_NODE and not cluster.is_name(value):
        fix = 'list tags of letters, digits, `-`, `_` and `.`, as in ["linux", "gpu"], or write ["*"] for any node'
        raise Mistake(f"has {quoted(value)}, which is not a tag", fix)
    return value


def _scopes(value: object) -> object:
    return value.split() if isinstance(value, str) else value


def _amount(value: object, fix: str = "write a number, as in 2.50") -> float:
    if isinstance(value, str) and re.fullmatch(r"\$?[0-9.]+", value):
        raise Mistake("must be a number", "write the digits alone, with no quotes")
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Mistake("must be a number", fix)
    if not 0 <= value <= _LARGEST:
        raise Mistake("must be a finite amount, and not negative", fix)
    return float(value)


def _cap(value: object) -> float:
    """Parse a cap. Unlimited is infinity, so that `None` can mean that the key is not set."""
    return math.inf if value == "none" else _amount(value, 'write a number, or "none" for no cap')


def _cap_above_zero(value: object) -> float:
    if not (cap := _cap(value)):
        raise Mistake("is 0, so nothing could start", 'raise it, or write "none" for no cap')
    return cap


def _token_cap(value: object) -> float:
    if (cap := _cap_above_zero(value)) < math.inf and not cap.is_integer():
        raise Mistake("must be a whole number", "round it")
    return cap


def _limit(value: int) -> int:
    if value < 1:
        raise Mistake(f"is {value}, so nothing could start", "make it 1 or more")
    return value


def _duration(value: object) -> float:
    try:
        seconds = durations.parse(value)
    except ValueError:
        fix = 'write seconds, or one number and unit: "30s", "30m", "1.5h" or "7d"'
        raise Mistake(f"is {quoted(value)}, which is not a duration", fix) from None
    if not seconds:
        raise Mistake("is no time at all", 'make it longer than 0, as in "30s"')
    return seconds


def _trigger(value: object) -> Trigger:
    too_fast = Mistake("fires more often than once a minute", 'use "1m" or longer, or five cron fields')
    match value:
        case "manual":
            return Trigger("manual")
        case "start":
            return Trigger("start")
        case {"every": every, **rest} if not rest:
            if (seconds := _duration(every)) < MINUTE:
                raise too_fast
            return Trigger("every", every=seconds)
        case {"cron": str(cron), **rest} if not rest:
            try:
                schedule = CronSim(cron, datetime(2000, 1, 1))
            except (CronSimError, ValueError) as error:
                fix = 'write minute, hour, day, month and weekday, as in "0 9 * * 1-5"'
                raise Mistake(f"has a cron line that is wrong ({str(error).lower()})", fix) from None
            if len(schedule.seconds) > 1:
                raise too_fast
            return Trigger("cron", cron=cron)
    forms = 'write "manual", "start", { every = "1h" } or { cron = "0 9 * * 1-5" }'
    raise Mistake(
        "is not a trigger", suggest(value, ("manual", "start"), forms) if isinstance(value, str) else forms
    )


def _any_of(*forms: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": list(forms)})


def _only_key(key: str, form: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": {key: form}, "required": [key], "additionalProperties": False}


_STRING = {"type": "string"}
_NONE = {"const": "none"}
_POSITIVE = {"type": "number", "exclusiveMinimum": 0}
_NOT_NEGATIVE = {"type": "number", "minimum": 0}
_DURATION = {"anyOf": [_POSITIVE, {"type": "string", "pattern": r"^[0-9]+(\.[0-9]+)?[smhd]?$"}]}
_LIST = {"type": "array", "items": _STRING}
_STRINGS = _any_of(_STRING, _LIST)

Text = Annotated[str, AfterValidator(_text)]
Word = Annotated[Text, AfterValidator(_word)]
Command = Annotated[list[Text], BeforeValidator(_command)]
ProgramOrCommand = Annotated[list[Text], BeforeValidator(_program_or_command), _STRINGS]
Commands = Annotated[
    list[Command], PlainValidator(_commands), _any_of(_LIST, {"type": "array", "items": _LIST})
]
Names = Annotated[list[Text], BeforeValidator(_names), _STRINGS]
Matches = Annotated[list[Word], BeforeValidator(_one_or_more), _STRINGS]
EnvName = Annotated[str, AfterValidator(_env_name)]
HostGlob = Annotated[str, AfterValidator(_host_glob)]
Glob = Annotated[Text, AfterValidator(_glob)]
InnerPath = Annotated[Word, AfterValidator(_inner_path)]
Branch = Annotated[Word, AfterValidator(_branch)]
Url = Annotated[Text, AfterValidator(_url)]
Redirect = Annotated[Text, AfterValidator(_redirect)]
Scheduler = Annotated[Text, AfterValidator(_scheduler)]
Tags = Annotated[list[Annotated[str, AfterValidator(_tag)]], BeforeValidator(_one_or_more), _STRINGS]
Scopes = Annotated[list[Word], BeforeValidator(_scopes), _STRINGS]
Port = Annotated[int, Field(ge=1, le=65535)]
Count = Annotated[int, Field(ge=0, le=_LARGEST)]
Limit = Annotated[int, Field(le=_LARGEST, json_schema_extra={"minimum": 1}), AfterValidator(_limit)]
Price = Annotated[float, PlainValidator(lambda value: _amount(value)), WithJsonSchema(_NOT_NEGATIVE)]
Fuel = Annotated[float, PlainValidator(_cap_above_zero), _any_of(_POSITIVE, _NONE)]
ReserveFuel = Annotated[float, PlainValidator(_cap), _any_of(_NOT_NEGATIVE, _NONE)]
Tokens = Annotated[float, PlainValidator(_token_cap), _any_of({"type": "integer", "minimum": 1}, _NONE)]
Duration = Annotated[float, PlainValidator(_duration), WithJsonSchema(_DURATION)]
LabelName = Literal["public", "internal", "private"]
When = Annotated[
    Trigger,
    PlainValidator(_trigger),
    _any_of({"enum": ["manual", "start"]}, _only_key("every", _DURATION), _only_key("cron", _STRING)),
]
