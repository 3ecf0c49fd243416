"""A run's settings: its own, its problem's and its method's, side by side in one namespace."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import Field

from evolve.errors import InputError
from evolve.methods import method_class
from evolve.options import ADDED, Options, pick
from evolve.problems import problem_class

# These say where and for how long a search runs, or how to read data whose digest is checked.
# They do not change the path that it takes.
MAY_CHANGE = ("workers", "scheduler", "generations", "seconds", "seeds", "encoding", "missing")


class RunSettings(Options):
    problem: str
    method: str
    seed: int = Field(0, ge=0, lt=2**62)
    seeds: int = Field(1, ge=1, le=10_000)  # independent searches, from `seed` on
    generations: int | None = Field(None, ge=1, le=10_000_000)
    seconds: float | None = Field(None, gt=0)  # for each search
    workers: int | None = Field(None, ge=1, le=1_024)
    scheduler: str | None = None


@dataclass(frozen=True)
class Settings:
    run: RunSettings
    problem: Options
    method: Options

    @classmethod
    def parse(cls, given: Mapping[str, Any], resumed: bool = False) -> Self:
        if not isinstance(given.get("problem"), str):
            raise InputError("the setting problem is missing")
        problem = problem_class(given["problem"])
        given = {
            **given,
            "method": given["method"] if "method" in given else problem.usual_method(given),
        }
        method = method_class(str(given["method"]))
        if resumed or not method.trains_linear_contexts:
            given = {k: v for k, v in ADDED.items() if k in problem.Settings.model_fields} | given
        if given.get("linear_contexts") and not method.trains_linear_contexts:
            raise InputError(f"{given['method']} gives nets no linear contexts; only plastic does")
        groups = (RunSettings, problem.Settings, method.Settings)
        known = [name for group in groups for name in group.model_fields]
        for name in given:
            if name not in known:
                close = get_close_matches(name, known, n=1, cutoff=0.75)
                raise InputError(
                    f"{name} is not a setting of the problem {given['problem']} or of the method "
                    f"{given['method']}; "
                    + (f"did you mean {close[0]}?" if close else f"they have {', '.join(known)}")
                )
        if "workers" in given and "scheduler" in given:
            raise InputError("workers and scheduler contradict each other: a cluster has its own")
        return cls(
            pick(RunSettings, given), pick(problem.Settings, given), pick(method.Settings, given)
        )

    def flat(self) -> dict[str, Any]:
        """Every setting that has a value, as `parse` takes them."""
        groups = (self.run, self.problem, self.method)
        dumps = (group.model_dump(mode="json", exclude_none=True) for group in groups)
        return {name: value for dump in dumps for name, value in dump.items()}


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def as_toml(settings: Mapping[str, Any], versions: Mapping[str, str]) -> bytes:
    comments = "".join(f"# {name} {json.dumps(number)}\n" for name, number in versions.items())
    return f"{tomli_w.dumps(settings)}\n# Written with:\n{comments}".encode()
