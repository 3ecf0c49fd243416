"""What the kernels' building blocks are on a processor with one lane."""

import math
from functools import partial
from typing import Any

import numpy as np

from evolve.export.c import device
from evolve.export.c.translator import Frame, Primitive, Span
from evolve.export.c.values import (
    ATOM,
    Buffer,
    Number,
    Untranslatable,
    apply,
    call,
    choose,
    code_of,
    kind_of,
)
from evolve.kernels import jit, lanes
from evolve.net import passes
from evolve.net.genome import BIAS, Links


def _row(frame: Frame, array: Buffer, index: Any) -> Any:
    return array.at((index, 0)[: len(array.shape)]).load()


def _extreme(function: Any, frame: Frame, a: Any, b: Any) -> Any:
    if not (isinstance(a, Number) or isinstance(b, Number)):
        return function(a, b)
    if kind_of(a, b) == "real":
        return call(f"qs_{function.__name__}", "real", a, b)
    a, b = frame.held("a", a), frame.held("b", b)
    return choose(apply("<" if function is min else ">", b, a), b, a)


def _real(frame: Frame, value: Any) -> Any:
    return (
        Number(code_of(value, "real", ATOM), "real") if isinstance(value, Number) else float(value)
    )


def _whole(frame: Frame, value: Any) -> Any:
    if kind_of(value) == "real":
        raise Untranslatable(f"{frame.tree.name} rounds a real number")
    return value


def _range(frame: Frame, *ends: Any) -> Span:
    if len(ends) > 2:
        raise Untranslatable(f"{frame.tree.name} has a range with a step")
    start, stop = (0, *ends)[-2:]
    return Span(start, stop, lambda index: index)


def _weighted_sums(
    frame: Frame, links: Links, bundle: Any, genes: Buffer, values: Buffer, inward: bool
) -> None:
    """A product of a matrix and a vector. The vector stays in registers, and each row is written
    out, so a weight costs a load and a multiply-add."""
    node, width, start, stop = frame.invoke(passes._bundle, links, bundle)
    function, stride = frame.function, stop - start if inward else 1
    nodes, numbers = (np.ravel(part.data)[start:stop].tolist() for part in links[1:])
    sources = [1.0 if k == BIAS else frame.held(f"node{k}", _row(frame, values, k)) for k in nodes]

    def write_sum(neuron: Any) -> None:
        total: Any = 0.0
        for number, source in zip(numbers, sources, strict=True):
            weight = _row(frame, genes, apply("+", apply("*", neuron, stride), number))
            total = apply("+", total, apply("*", weight, source))
        frame.store(values.at((apply("+", neuron, node), 0)), total)

    if width == 1:
        return write_sum(0)
    j = function.variable("neuron", "int")
    with function.block(f"for ({j} = 0; {j} < {width}; {j}++)"):
        return write_sum(Number(j, "int", low=0, high=width - 1))


def _squash(frame: Frame, z: Any, floor: float) -> Any:
    """The logistic is a shifted tanh, and the source file has a quick one for floats."""
    tanh = call("qs_tanh", "real", apply("*", z, 1.0 if floor else 0.5))
    return tanh if floor else apply("+", 0.5, apply("*", 0.5, tanh))


PRIMITIVES: dict[Any, Primitive] = {
    len: lambda _, value: len(value),
    int: _whole,
    float: _real,
    range: _range,
    enumerate: Frame.enumerated,
    min: partial(_extreme, min),
    max: partial(_extreme, max),
    abs: lambda _, value: call("qs_abs", "real", value),
    math.sqrt: lambda _, value: call("qs_sqrt", "real", value),
    math.isfinite: lambda _, value: Number(call("qs_finite", "real", value).code, "bool"),
    device.is_within: lambda _, *both: Number(call("qs_within", "real", *both).code, "bool"),
    np.empty: lambda frame, shape, _: frame.function.array(frame.hint, shape, zeroed=False),
    jit.lane_rows: lambda frame, count, _: frame.function.array(frame.hint, (count, 1), True),
    lanes.row: _row,
    lanes.put: lambda frame, array, index, value: frame.store(array.at((index, 0)), value),
    lanes.zero: lambda *_: 0.0,
    lanes.total: lambda _, value: value,
    lanes.where: lambda _, mask, a, b: choose(mask, a, b),
    lanes.exp2: lambda _, value: call("qs_exp2", "real", value),
    passes.squash: _squash,
    passes._weighted_sums: _weighted_sums,
}
