"""A model file's errors on trials, member by member, and the scores that sum them up."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from evolve.adaptation import LEVEL
from evolve.model import Model
from evolve.problems.labelled.members import Members, Trial
from evolve.seeds import RandomStream
from evolve.shapes import Array

TEST_TRIALS = 2_000

HeldOut = Sequence[tuple[Model, Members]]  # models, each with members that it never saw


class Protocol(NamedTuple):
    samples: int
    steps: int
    first: int  # the input by which rows are a member's first
    seed: int
    trials: int = TEST_TRIALS
    thorough: bool = True  # or else only the error after adaptation is measured


class Errors(NamedTuple):
    """Each is (members, targets): a mean over that member's trials."""

    before: Array
    after: Array
    coverage: Array  # of the intervals at LEVEL; NaN for a model without them
    names: Array


def _measure(model: Model, members: Members, trials: Iterable[Trial], protocol: Protocol) -> Errors:
    """ONNX Runtime's mean squared errors, unadapted and adapted."""
    found: dict[int, list[Array]] = {}
    for member, support, query in trials:
        x, y = np.split(query, [len(model.inputs)], axis=1)
        x, genes = np.ascontiguousarray(x, model.dtype), model.learn(support, protocol.steps)
        before, after, held = errors = np.full((3, *y.shape), np.nan)
        after[:] = np.square(model.runtime.predict(x, model.runtime.bind(genes)) - y, dtype=float)
        if protocol.thorough:
            before[:] = np.square(model.runtime.predict(x) - y, dtype=float)
        if protocol.thorough and model.genome.linear_contexts:
            low, high = model.interval(x, genes, LEVEL)
            held[:] = (low <= y) & (y <= high)
        found.setdefault(member, []).append(errors.mean(axis=1))
    means = np.stack([np.mean(each, axis=0) for each in found.values()], axis=1)
    return Errors(means[0], means[1], means[2], members.names[list(found)])


def measure(held_out: HeldOut, protocol: Protocol, first_rows: bool = False) -> Errors:
    """From random rows, or from each member's first. Any models get the same trials."""
    samples, _, first, seed, count, _ = protocol
    rng, total = RandomStream.TEST.rng(seed, 1), sum(len(members) for _, members in held_out)
    parts = []
    for model, members in held_out:
        share = max(1, count * len(members) // total)
        trials = (
            members.first_trials(samples, share, first)
            if first_rows
            else members.trials(samples, share, rng)
        )
        parts.append(_measure(model, members, trials, protocol))
    return Errors(*map(np.concatenate, zip(*parts, strict=True)))


def standard_error(by_member: Array) -> float:
    """Of a mean over members; NaN for one alone."""
    count = len(by_member)
    return float(np.std(by_member, ddof=1) / np.sqrt(count)) if count > 1 else np.nan


class Test(NamedTuple):
    held_out: HeldOut
    protocol: Protocol
    random: Errors
    first: Errors

    @classmethod
    def of(cls, held_out: HeldOut, protocol: Protocol) -> "Test":
        return cls(held_out, protocol, *(measure(held_out, protocol, way) for way in (False, True)))


def summed_up(test: Test) -> dict[str, Any]:
    held_out, protocol, random, first = test
    outputs = held_out[0][0].outputs
    scores: dict[str, Any] = {
        "mse": random.after.mean(),
        "mse_standard_error": standard_error(random.after.mean(axis=1)),
        "mse_unadapted": random.before.mean(),
        "mse_first_rows": first.after.mean(),
    }
    if not np.isnan(random.coverage).any():
        scores |= {"coverage": random.coverage.mean(), "coverage_first_rows": first.coverage.mean()}
    if len(outputs) > 1:
        for name, errors in {"mse": random.after, "mse_unadapted": random.before}.items():
            scores[f"{name}_by_target"] = dict(
                zip(outputs, errors.mean(axis=0).tolist(), strict=True)
            )
    samples = max(members.usual_samples(protocol.samples) for _, members in held_out)
    return scores | {"samples": samples, "steps": protocol.steps, "units": len(random.names)}
