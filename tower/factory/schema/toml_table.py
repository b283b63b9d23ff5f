"""The base class of the schema's tables, which can keep the valid keys of a table that has mistakes."""

from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    model_validator,
)

SALVAGE = "salvage"
"""A validation context: keep the valid keys of each table, and leave the rest at their defaults."""
_STAND_INS = {"address": "tls://unknown:1"}


def key(description: str, default: Any = None, *, alias: str | None = None) -> Any:
    """Declare a key, with its default written as in the file. `...` means that it is required."""
    return Field(default, description=description, alias=alias, validate_default=True)


class TomlTable(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        frozen=True,
        defer_build=True,
        model_title_generator=lambda table: table.__name__.removesuffix("Table"),
    )

    @classmethod
    def by_key(cls) -> dict[str, Any]:
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @model_validator(mode="wrap")
    @classmethod
    def _salvage(cls, data: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if info.context != SALVAGE:
            return validate(data)
        written = data if isinstance(data, dict) else {}
        try:
            return validate(written)
        except ValidationError as error:
            spoilt = {fault["loc"][0] for fault in error.errors()}
        stand_ins = {
            name: _STAND_INS.get(name, "?") if field.annotation is str else ["?"]
            for name, field in cls.by_key().items()
            if field.is_required()
        }
        return validate(stand_ins | {name: value for name, value in written.items() if name not in spoilt})
