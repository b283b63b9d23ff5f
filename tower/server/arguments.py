"""Validates arguments against a tool's signature or a request's declaration."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from tower.protocol import fields, views
from tower.protocol.requests import BY_NAME, Request
from tower.rules.refusal import Refusal, listing


def check(function: Callable[..., Any], given: object) -> dict[str, Any] | Refusal:
    """Validate a tool's arguments. The server fills positional-only parameters; no call can name them."""
    return _validate(_model(getattr(function, "__func__", function)), given)


def build(kind: type[Request[Any]], given: object) -> Request[Any] | Refusal:
    """Validate a request's arguments, and make the request."""
    # Building a model takes milliseconds, which the Ground Stop should not wait for.
    if not given and not any(inspect.get_annotations(each) for each in kind.__mro__ if each is not Request):
        return kind()
    checked = _validate(_request_model(kind.op), given)
    return checked if isinstance(checked, Refusal) else kind(**checked)


def are_too_many(given: object) -> bool:
    """Whether there are so many arguments that going through them would be slow. Nothing takes that many."""
    return isinstance(given, dict) and len(given) > 100


def _validate(model: type[BaseModel], given: object) -> dict[str, Any] | Refusal:
    if are_too_many(given):
        return Refusal("bad_request", f"too many arguments; the arguments are: {listing(model.model_fields)}")
    try:
        return dict(model.model_validate(given))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:80] or "the arguments"
        known = listing(model.model_fields)
        return Refusal("bad_request", f"{where}: {first['msg'].lower()}; the arguments are: {known}")


def schema(function: Callable[..., Any]) -> dict[str, Any]:
    """A tool's JSON Schema, kept short because a model pays for each word of it in every run."""
    whole = _model(getattr(function, "__func__", function)).model_json_schema()
    del whole["title"]
    for name, written in whole["properties"].items():
        choices = [choice for choice in written.pop("anyOf", ()) if choice != {"type": "null"}]
        plain = {key: value for key, value in written.items() if key != "title" and value is not None}
        # Some CLIs reject a choice of types, and the first is always the one to prefer.
        whole["properties"][name] = (choices[0] if choices else {}) | plain
    return whole


@cache
def _model(function: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    declared = {
        name: (hints[name], ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and parameter.kind is not parameter.POSITIONAL_ONLY
    }
    return _create_model(function.__name__, declared)


@cache
def _request_model(op: str) -> type[BaseModel]:
    kind = BY_NAME[op]
    names = {"fields": fields, "views": views, "ClassVar": ClassVar}
    hints = get_type_hints(kind, localns=names, include_extras=True)
    del hints["op"]
    return _create_model(
        kind.__name__, {name: (hint, getattr(kind, name, ...)) for name, hint in hints.items()}
    )


def _create_model(name: str, declared: dict[str, Any]) -> type[BaseModel]:
    config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
    return create_model(name, __config__=config, **declared)
