"""Validates a parsed file against the schema, and turns pydantic's errors into readable messages."""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails, core_schema

from tower.factory.problems import Finding, Where, dotted, listed, nearest, quoted, suggest
from tower.factory.schema.tables import DocumentTable
from tower.factory.schema.toml_table import SALVAGE, TomlTable
from tower.factory.schema.values import Mistake

MOST_ERRORS = 500
"""The limit on errors of one kind. Suggesting names for many thousands would take minutes."""

_KINDS = {
    "string_type": ("text", "put it in quotes"),
    "int_type": ("a whole number", "write digits alone, with no quotes"),
    "bool_type": ("true or false", "write one of the two, with no quotes"),
    "list_type": ("a list", "put it in square brackets"),
}


def validate(data: dict[str, Any]) -> tuple[DocumentTable, list[Finding], set[Where]]:
    """Return the valid part of the file, the errors, and the keys whose values were dropped."""
    try:
        return DocumentTable.model_validate(data), [], set()
    except ValidationError as error:
        faults = error.errors(include_url=False)
    findings, spoilt = [], set()
    for fault in faults[:MOST_ERRORS]:
        where = tuple(part for part in fault["loc"] if part != "[key]")
        of_key = fault["type"] in ("extra_forbidden", "missing") or "[key]" in fault["loc"]
        findings.append(Finding(where, *_worded(fault, where), at_value=not of_key))
        holder, table = table_around(where)
        # A bad item invalidates a whole plain list or mapping; a bad table invalidates only itself.
        spoilt.add(where if table_around((*where, ""))[0] == where else where[: len(holder) + 1])
        meant = nearest(str(where[-1]), table.by_key()) if fault["type"] == "extra_forbidden" else None
        if meant and meant not in _written_at(data, holder):
            spoilt.add((*holder, meant))
            findings[:] = [finding for finding in findings if not _lacks(finding, (*holder, meant))]
    return DocumentTable.model_validate(data, context=SALVAGE), findings, spoilt


def _written_at(data: Any, where: Where) -> Any:
    return _written_at(data[where[0]], where[1:]) if where else data


def _lacks(finding: Finding, where: Where) -> bool:
    """Whether a finding says that this key is missing. A misspelt key is not also reported as missing."""
    return finding.where == where and finding.message.endswith(f"needs {quoted(where[-1])}")


def _worded(fault: ErrorDetails, where: Where) -> tuple[str, str]:
    name, kind, context = quoted(dotted(where)), fault["type"], fault.get("ctx", {})
    holder, table = table_around(where)
    if isinstance(where[-1], int):
        name = f"item {where[-1] + 1} of {name}"
    if isinstance(mistake := context.get("error"), Mistake):
        return f"{quoted(dotted(where))} {mistake.complaint}", mistake.fix
    if kind == "extra_forbidden":
        return f"unknown key {name}", _fix_for_unknown(str(where[-1]), table)
    if kind == "missing":
        about = table.by_key()[str(where[-1])].description.rstrip(".")
        return f"{quoted(dotted(holder))} needs {quoted(where[-1])}", f"add it: {about[0].lower()}{about[1:]}"
    if kind == "literal_error":
        choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        fix = suggest(str(fault["input"]), choices, f"write {listed(choices, 'or')}")
        return f"{name} cannot be {quoted(fault['input'])}", fix
    if kind == "list_type" and isinstance(fault["input"], dict) and where in tables():
        return f"{name} must be a list of tables", f"write [[{dotted(where)}]], with two brackets"
    if kind in ("dict_type", "model_type"):
        return f"{name} must be a table", "write it as { key = value }, or under a [header] of its own"
    if kind in _KINDS:
        expected, fix = _KINDS[kind]
        return f"{name} must be {expected}", fix
    if kind == "greater_than_equal":
        return f"{name} is too small", f"make it {context['ge']} or more"
    if kind == "less_than_equal":
        return f"{name} is too large", f"make it {context['le']} or less"
    return f"{name} is not valid ({fault['msg'].lower()})", "`tower check --schema` says what it takes"


def _fix_for_unknown(name: str, table: type[TomlTable]) -> str:
    homes = [f"[{'.'.join(where)}]" for where, other in tables().items() if where and name in other.by_key()]
    if homes:
        otherwise = f"it belongs under {listed(homes, 'or')}"
    else:
        otherwise = f"remove it; the keys here are {listed(table.by_key())}"
    return suggest(name, table.by_key(), otherwise)


@cache
def tables() -> dict[tuple[str, ...], type[TomlTable]]:
    """Return every table of the schema by its header, with `NAME` where the file chooses the name."""
    return dict(_walk((), DocumentTable))


def _walk(
    where: tuple[str, ...], table: type[TomlTable]
) -> Iterator[tuple[tuple[str, ...], type[TomlTable]]]:
    yield where, table
    for name, field in table.by_key().items():
        if inner := _table_in(field.annotation):
            named = ("NAME",) if get_origin(field.annotation) is dict else ()
            yield from _walk((*where, name, *named), inner)


def _table_in(annotation: Any) -> type[TomlTable] | None:
    kinds = (annotation, *get_args(annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, TomlTable)), None)


def table_around(where: Where) -> tuple[Where, type[TomlTable]]:
    """Return the innermost table that holds a key, and its place."""
    table: type[TomlTable] = DocumentTable
    depth = 0
    while (field := table.by_key().get(str(where[depth]))) and (inner := _table_in(field.annotation)):
        step = 2 if get_origin(field.annotation) in (dict, list) else 1
        if depth + step >= len(where):
            break
        depth, table = depth + step, inner
    return where[:depth], table


class _ForToml(GenerateJsonSchema):
    """Generates a JSON schema for TOML: no nulls, and no titles that only repeat a key's name."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        default = schema.get("default")
        return self.generate_inner(schema["schema"]) | ({} if default is None else {"default": default})

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(name).removesuffix("Table")


def json_schema() -> dict[str, Any]:
    return {"$schema": _ForToml.schema_dialect} | DocumentTable.model_json_schema(schema_generator=_ForToml)
