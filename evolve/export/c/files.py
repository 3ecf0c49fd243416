"""The header and the source file of a model."""

import json
import re
from dataclasses import replace
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from evolve.adapt.adapter import Adapter
from evolve.adapt.state import UnitState, advance
from evolve.adapt.transitions import FixedPolicy, TransitionAdapter
from evolve.errors import InputError
from evolve.export.c import device
from evolve.export.c.footprint import Footprint, footprint
from evolve.export.c.primitives import PRIMITIVES
from evolve.export.c.program import INDENT, used_by, words
from evolve.export.c.translator import Translator
from evolve.export.c.values import Buffer, constant
from evolve.export.onnx_file import Card
from evolve.kernels.lanes import exp2_terms
from evolve.net.genome import MAX_NEURONS, Genome
from evolve.net.predict import predict
from evolve.shapes import Array

TEMPLATES = Environment(
    loader=PackageLoader("evolve.export.c"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
ABSURD = 1e6  # times a column's usual size
SELF_TEST_ROWS = 8
TAKEN = ("qs", "string", "stdint")  # by the helpers and the headers
WIDTH = 100  # of a line


class Export(NamedTuple):
    header: str
    source: str
    footprint: Footprint


def export(adapter: Adapter, card: Card, digest: str, name: str, probes: Array) -> Export:
    """`probes` are rows of ordinary inputs, for the self-test."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name) or name.lower() in TAKEN:
        raise InputError(
            f"the name {name!r} cannot start C identifiers; use up to 40 letters, digits and "
            "underscores, a letter first, and not qs, string or stdint"
        )
    genome, translator = adapter.genome, Translator(PRIMITIVES, {"LANES": 1})
    calls = _calls(translator, adapter, card)
    functions = used_by(" ".join(calls.values()), [f for f, _ in translator.functions.values()])
    code = "\n".join(function.text for function in functions)
    tables = {name: table.data for name, table in translator.tables.items() if name in words(code)}
    state = genome.belief if genome.dynamics else genome.belief[:0]
    levels = sum(len(coding.levels) for coding in card.codings.values())
    data = [*tables.values(), state]
    sizes = footprint(functions, data, len(state), levels, genome.dtype.itemsize)
    facts = {
        "name": name,
        "NAME": name.upper(),
        "card": card,
        "digest": digest,
        "bits": 8 * genome.dtype.itemsize,
        "sizes": sizes,
        "state": state,
        "takes_transitions": isinstance(adapter, FixedPolicy),
        "calls": calls,
        "code": code,
        "tables": tables,
        "needs": words(code),
        "exp2_terms": exp2_terms(8 * genome.dtype.itemsize),
        "levels": {
            card.inputs.index(column): list(coding.levels.values())
            for column, coding in card.codings.items()
            if coding.levels
        },
        "probes": probes,
        "expected": _expected(adapter, probes),
        "tolerances": 1e-4 * np.abs(genome.output_scales),
        "quoted": _quoted,
        "numbers": lambda values: ", ".join(f"@{float(v)!r}@" for v in np.ravel(values)),
    }
    header, source = (TEMPLATES.get_template(f"model.{end}.j2").render(facts) for end in "hc")
    return Export(header, _finished(source, genome.dtype), sizes)


def _calls(translator: Translator, adapter: Adapter, card: Card) -> dict[str, str]:
    """The C expressions that the interface's functions are made of."""
    genome, inputs, outputs = adapter.genome, len(card.inputs), len(card.outputs)
    genes, state = constant("genes", genome.genes), Buffer.of("unit->state", genome.belief.shape)
    seen = replace(state, writable=False)
    if genome.dynamics:
        genes = replace(genes, overlay=(len(genome.weights) + len(genome.slopes), seen))
    x, action, following = (
        Buffer.of(name, (size,), writable=False)
        for name, size in (("x", inputs), ("action", outputs), ("following", inputs))
    )
    limits = constant("input_limits", _limits(genome, inputs))
    net = constant("net", genome.bundled(MAX_NEURONS))
    calls: dict[str, tuple[Any, ...]] = {
        "x_is_sound": (device.is_sound, x, limits),
        "predict": (device.predict_row, net, genes, x, Buffer.of("y", (outputs,))),
    }
    if isinstance(adapter, FixedPolicy):
        sizes = np.abs(genome.output_offsets) + np.abs(genome.output_scales)
        largest = constant("action_limits", ABSURD * np.where(sizes, sizes, 1).astype(float))
        calls["action_is_sound"] = device.is_sound, action, largest
        calls["following_is_sound"] = device.is_sound, following, limits
    if isinstance(adapter, TransitionAdapter) and genome.dynamics:
        net = genome.dynamics.genome.bundled(MAX_NEURONS)
        tracker = constant("plant", adapter.tracker._replace(net=net))
        calls["follow"] = device.follow_row, tracker, state, x, action, following
        calls["health"] = device.health, tracker, seen
    return {name: translator.call(*call).code for name, call in calls.items()}


def _limits(genome: Genome, inputs: int) -> Array:
    """A column that no feature reads is only held to be finite."""
    own = (genome.columns < inputs) & (genome.coefficients != 0)
    sizes = np.abs(genome.offsets[own]) + 1 / np.abs(genome.coefficients[own], dtype=float)
    limits = np.zeros(inputs)
    np.maximum.at(limits, genome.columns[own], ABSURD * sizes)
    return np.where(limits, limits, np.inf)


def _expected(adapter: Adapter, probes: Array) -> Array:
    """The prediction for each probe. A controller is told after each that the plant stood still."""
    genome, state = adapter.genome, UnitState.inherited(adapter)
    found = np.empty((len(probes), 1, len(genome.output_scales)), genome.dtype)
    for x, y in zip(probes[:, None], found, strict=True):
        predict(genome.net, state.genes, x, y)
        if genome.dynamics:
            state = advance(adapter, state, np.hstack([x, y, x], dtype=float), 0, window=1)
    return found[:, 0]


def _quoted(text: str) -> str:
    """Users' text for a comment, which it can neither end nor continue on another line."""
    return re.sub(r"[*?]", lambda found: f"\\x{ord(found[0]):02x}", json.dumps(text))


def _finished(source: str, dtype: np.dtype[Any]) -> str:
    """With real literals in the model's precision, and long statements wrapped."""
    largest, suffix = float(np.finfo(dtype).max), "f" * (dtype == np.float32)
    smallest = float(np.finfo(dtype).tiny)

    def literal(found: re.Match[str]) -> str:
        value = min(max(float(found[1]), -largest), largest)
        return f"{dtype.type(value if abs(value) >= smallest else 0)!s}{suffix}"

    def wrapped(line: str) -> str:
        indent = line[: len(line) - len(line.lstrip())] + 2 * INDENT
        plain = {"break_long_words": False, "break_on_hyphens": False}
        return fill(line, WIDTH, subsequent_indent=indent, **plain) if len(line) > WIDTH else line  # type: ignore[arg-type]

    return "\n".join(map(wrapped, re.sub("@([^@]+)@", literal, source).split("\n")))
