"""Checking a request's arguments against the signature of the function that serves it."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from tower.rules.refusal import Refusal, listing


def check(function: Callable[..., Any], given: object) -> dict[str, Any] | Refusal:
    """A function's positional-only parameters are the door's to fill, and no request can name them."""
    model = _model(getattr(function, "__func__", function))
    try:
        return dict(model.model_validate(given))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:80] or "the arguments"
        known = listing(model.model_fields)
        return Refusal("bad_request", f"{where}: {first['msg'].lower()}; the arguments are: {known}")


def schema(function: Callable[..., Any]) -> dict[str, Any]:
    """As short as can be, since a model pays for each word of it in every run."""
    whole = _model(getattr(function, "__func__", function)).model_json_schema()
    del whole["title"]
    for name, written in whole["properties"].items():
        choices = [choice for choice in written.pop("anyOf", ()) if choice != {"type": "null"}]
        plain = {key: value for key, value in written.items() if key != "title" and value is not None}
        # Some CLIs reject a choice of types, and the first is always the one to prefer.
        whole["properties"][name] = (choices[0] if choices else {}) | plain
    return whole


def whole_characters(data: Any) -> Any:
    """JSON can spell half of a character, which nothing else can hold."""
    if isinstance(data, str):
        return data if data.isascii() else data.encode(errors="replace").decode()
    if isinstance(data, dict):
        return {whole_characters(key): whole_characters(value) for key, value in data.items()}
    return [whole_characters(item) for item in data] if isinstance(data, list) else data


@cache
def _model(function: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {
        name: (hints[name], ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and parameter.kind is not parameter.POSITIONAL_ONLY
    }
    config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
    return create_model(function.__name__, __config__=config, **fields)
