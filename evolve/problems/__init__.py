"""The problems, one file each, and how a name on the command line finds one."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from evolve.errors import InputError

if TYPE_CHECKING:
    from evolve.problems.base import Problem

DATA_FRAME = "<DataFrame>"  # the name of a table that was given in memory
PROBLEMS = {
    "lander": "lander:Lander",
    "lander-classic": "classic:ClassicLander",
    "regression": "regression:Regression",
    "sinusoid": "sinusoid:Sinusoid",
}


def problem_class(name: str) -> "type[Problem]":
    """The class behind a built-in name, `gym:ENV_ID`, `package.module:Name` or a table's path."""
    module, colon, attribute = name.partition(":")
    path = Path(name)
    if name in PROBLEMS:
        home = PROBLEMS[name]
    elif module == "gym" and colon:
        home = "gym:GymProblem"
    elif all(map(str.isidentifier, [*module.split("."), attribute])):
        home = "custom:Custom"
    elif name == DATA_FRAME or (path.suffix != ".py" and (path.suffix or path.is_file())):
        home = "table:Table"
    else:
        raise InputError(
            f"unknown problem {name!r}; expected {', '.join(PROBLEMS)}, a table's path, "
            "gym:ENV_ID or package.module:Name"
        )
    return resolve_name(f"{__name__}.{home}")  # type: ignore[no-any-return]
