"""The search methods, one file each."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from evolve.errors import InputError

if TYPE_CHECKING:
    from evolve.methods.base import Method

METHODS = {
    "plastic": "plastic:Plastic",
    "dynamics": "dynamics:DynamicsMethod",
    "cma": "cma:Cma",
    "ensemble": "ensemble:Ensemble",
    "generation": "generation:Generation",
    "genetic": "genetic:Genetic",
}


def method_class(name: str) -> "type[Method]":
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}; expected one of {', '.join(METHODS)}")
    return resolve_name(f"{__name__}.{METHODS[name]}")  # type: ignore[no-any-return]
