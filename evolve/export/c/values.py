"""What a kernel's expressions stand for in C.

A value is known at export (any Python object, such as a net's structure), or it is a `Number` or a
`Buffer`. Operations on known values are done at once, so the C holds only what depends on data.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf, prod
from typing import Any, Literal

import numpy as np

from evolve.shapes import Array

Kind = Literal["bool", "int", "real"]  # each can hold the one before
KINDS: tuple[Kind, ...] = ("bool", "int", "real")

# C's precedence. Comparisons and logic share levels, so that they get the brackets that gcc wants.
CHOICE, LOGIC, COMPARISON, SUM, PRODUCT, PREFIX, ATOM = range(7)
OPERATORS: dict[str, tuple[Callable[..., Any], int]] = {
    "+": (operator.add, SUM),
    "-": (operator.sub, SUM),
    "*": (operator.mul, PRODUCT),
    "/": (operator.truediv, PRODUCT),
    "<": (operator.lt, COMPARISON),
    "<=": (operator.le, COMPARISON),
    ">": (operator.gt, COMPARISON),
    ">=": (operator.ge, COMPARISON),
    "==": (operator.eq, COMPARISON),
    "!=": (operator.ne, COMPARISON),
    "&&": (operator.and_, LOGIC),
    "||": (operator.or_, LOGIC),
}


class Untranslatable(Exception):
    """A kernel uses more of Python than the translator knows."""


class Unroll(Untranslatable):
    """A loop looks up the net's structure, so each of its turns must be written out."""


@dataclass(frozen=True)
class Number:
    """A C expression. An integer is known to lie between `low` and `high`."""

    code: str
    kind: Kind
    level: int = ATOM
    low: float = -inf
    high: float = inf


@dataclass(frozen=True)
class Buffer:
    """A view of a C array. A constant one has its `data`, and others may stand in for a part."""

    name: str
    kind: Kind
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: Any = 0
    data: Array | None = field(default=None, compare=False)
    overlay: "tuple[int, Buffer] | None" = None  # from this index on
    writable: bool = True

    @classmethod
    def of(cls, name: str, shape: tuple[int, ...], kind: Kind = "real", **others: Any) -> "Buffer":
        strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(name, kind, shape, strides, **others)

    def __len__(self) -> int:
        return self.shape[0]

    def at(self, keys: tuple[Any, ...]) -> "Buffer":
        """The view that NumPy's indices and slices give; with no axes left, one element."""
        offset, axes = self.offset, list(zip(self.shape, self.strides, strict=True))
        kept = []
        for key, (size, stride) in zip(keys, axes, strict=False):
            if isinstance(key, slice):
                key, stop, _ = key.indices(size)
                kept.append((stop - key, stride))
            elif not isinstance(key, Number):
                key = range(size)[key]
            offset = apply("+", offset, apply("*", key, stride))
        kept += axes[len(keys) :]
        shape, strides = (tuple(axis[part] for axis in kept) for part in (0, 1))
        return replace(self, shape=shape, strides=strides, offset=offset)

    @property
    def pointer(self) -> str:
        return code_of(apply("+", Number(self.name, "int"), self.offset))

    @property
    def element(self) -> Number:
        return Number(f"{self.name}[{code_of(self.offset)}]", self.kind)

    def load(self) -> Any:
        if self.data is None:
            return self.element
        low, high = (int(np.clip(end, 0, self.data.size - 1)) for end in bounds(self.offset))
        if self.overlay:
            start, part = self.overlay
            if start <= low <= high < start + len(part):
                return part.at((apply("-", self.offset, start),)).load()
            if low < start + len(part) and high >= start:
                raise Unroll(f"{self.name} may or may not be the unit's own here")
        if np.all(self.data[low : high + 1] == self.data[low]):
            return self.data[low].item()
        if self.kind != "real":
            raise Unroll(f"{self.name} is read at an index that depends on data")
        return self.element


def constant(name: str, value: Any) -> Any:
    """`value`, with its arrays as constant buffers that are named after their fields."""
    if isinstance(value, np.ndarray):
        kind: Kind = "real" if value.dtype.kind == "f" else "int"
        return Buffer.of(name, value.shape, kind, data=value.ravel(), writable=False)
    if hasattr(value, "_fields"):
        return type(value)(*(constant(f"{name}_{k}", v) for k, v in value._asdict().items()))
    return value.item() if isinstance(value, np.generic) else value


def is_scalar(value: Any) -> bool:
    return isinstance(value, Number | int | float)


def kind_of(*values: Any) -> Kind:
    """One that holds them all."""
    names: dict[type, Kind] = {bool: "bool", int: "int", float: "real"}
    return max(
        (v.kind if isinstance(v, Number) else names[type(v)] for v in values), key=KINDS.index
    )


def bounds(value: Any) -> tuple[float, float]:
    return (value.low, value.high) if isinstance(value, Number) else (value, value)


def code_of(value: Any, kind: Kind | None = None, level: int = CHOICE) -> str:
    """As a number of this `kind`, in brackets if it binds less tightly than `level`.

    Real literals are left between `@`s, for the file to give them its precision.
    """
    if not isinstance(value, Number):
        text = f"@{abs(float(value))!r}@" if "real" in (kind, kind_of(value)) else str(abs(value))
        value = Number(f"-{text}", "real", PREFIX) if value < 0 else Number(text, "real")
    elif kind == "real" != value.kind:
        value = Number(f"(real){code_of(value, level=ATOM)}", kind, PREFIX)
    return str(value.code if value.level >= level else f"({value.code})")


def apply(symbol: str, a: Any, b: Any) -> Any:
    """A binary operator."""
    function, level = OPERATORS[symbol]
    if not (isinstance(a, Number) or isinstance(b, Number)):
        return function(a, b)
    kind = "real" if symbol == "/" else kind_of(a, b)
    neutral = {SUM: 0, PRODUCT: 1, LOGIC: symbol == "&&"}.get(level)
    if b == neutral and kind == kind_of(a):
        return a
    if a == neutral and kind == kind_of(b) and symbol not in "-/":
        return b
    low, high = -inf, inf
    if kind == "int" and np.isfinite([*bounds(a), *bounds(b)]).all():
        corners = [function(x, y) for x in bounds(a) for y in bounds(b)]
        low, high = min(corners), max(corners)
        if low == high and symbol not in ("==", "!="):
            return low
    if symbol in "+-" and not isinstance(b, Number) and b < 0:
        symbol, b = "-" if symbol == "+" else "+", -b
    left = code_of(a, kind, level + (level <= COMPARISON))
    code = f"{left} {symbol} {code_of(b, kind, level + 1)}"
    if level <= COMPARISON:
        return Number(code, "bool", level)
    return Number(code, "int" if kind == "bool" else kind, level, low, high)


def choose(condition: Any, a: Any, b: Any) -> Any:
    if not isinstance(condition, Number):
        return a if condition else b
    kind = kind_of(a, b)
    parts = code_of(truth(condition), level=LOGIC), *(code_of(v, kind, LOGIC) for v in (a, b))
    return Number("{} ? {} : {}".format(*parts), kind, CHOICE)


def truth(value: Any) -> Any:
    if not isinstance(value, Number):
        return bool(value)
    return value if value.kind == "bool" else apply("!=", value, 0)


def call(name: str, kind: Kind, *arguments: Any) -> Number:
    return Number(f"{name}({', '.join(code_of(value, kind) for value in arguments)})", kind)
