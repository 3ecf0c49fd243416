"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from evolve.errors import InputError


def _layers(given: object) -> object:
    """Besides [32, 32], take 32 and "32,32"."""
    return str(given).split(",") if isinstance(given, int | str) else given


Width = Annotated[int, Field(ge=1, le=200)]
Hidden = Annotated[tuple[Width, ...], Field(max_length=4), BeforeValidator(_layers)]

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
