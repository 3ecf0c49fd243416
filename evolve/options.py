"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import to_jsonable_python

from evolve.errors import InputError


def _layers(given: object) -> object:
    """Besides [32, 32], take 32 and "32,32"."""
    return str(given).split(",") if isinstance(given, int | str) else given


Width = Annotated[int, Field(ge=1, le=200)]
Hidden = Annotated[tuple[Width, ...], Field(max_length=4), BeforeValidator(_layers)]

NONE = "None"  # stands for None among an env's arguments, since TOML has no such value


def _replaced(value: Any, old: str | None, new: str | None) -> Any:
    if isinstance(value, dict):
        return {name: _replaced(each, old, new) for name, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, old, new) for each in value]
    return new if value == old else value


def _recordable(given: object) -> object:
    def listed(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise ValueError(
                f"a model cannot record a {type(value).__name__}; give numbers, text, lists and "
                "dicts, or register the env with that argument"
            )
        return value.tolist()

    return _replaced(to_jsonable_python(given, fallback=listed), None, NONE)


EnvArguments = Annotated[dict[str, Any], BeforeValidator(_recordable)]


def keywords(env: Mapping[str, Any] | None) -> dict[str, Any]:
    """The setting `env`, as the env takes it."""
    return dict(_replaced(dict(env or {}), NONE, None))


# The settings that format 1 lacks, at the values that give what it did.
ADDED = {"linear_contexts": 0}


class Options(BaseModel):
    """Settings of a run, a problem or a method. Users give them all side by side, by name."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Group = TypeVar("Group", bound=Options)


def pick(group: type[Group], given: Mapping[str, Any]) -> Group:
    """Those of the `given` settings that belong to `group`, checked."""
    try:
        return group(**{name: given[name] for name in group.model_fields if name in given})
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise InputError(reason) from None
        if first["type"] == "missing":
            raise InputError(f"the setting {first['loc'][0]} is missing") from None
        raise InputError(f"{first['loc'][0]} = {first['input']!r}: {reason}") from None
