"""A SIMD number for Numba: one value for each of 32 samples, episodes or nets.

Arithmetic, comparisons, `min`, `max` and `sqrt` work on it lane by lane, so a kernel reads
like its scalar formula, keeps its sums in registers and does not depend on an auto-vectoriser. LLVM
splits it into whatever vectors the processor has. In memory it is a row of an (n, LANES) array.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES = 32
Lanes: TypeAlias = Any  # exists only in compiled code


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


def _model(manager: Any, lanes: LanesType) -> Any:
    element = manager.lookup(lanes.dtype).get_value_type()
    return models.PrimitiveModel(manager, lanes, ir.VectorType(element, LANES))


register_model(LanesType)(_model)
MASK = LanesType(types.boolean)


def _common(*kinds: Any) -> Any:
    """The first lanes type among `kinds`, to which the others are converted."""
    return next((kind for kind in kinds if isinstance(kind, LanesType)), None)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, lanes: LanesType) -> Any:
    if kind in (lanes, MASK):
        return value
    if isinstance(kind, LanesType):  # of the other precision
        convert = builder.fpext if kind.dtype < lanes.dtype else builder.fptrunc
        return convert(value, context.get_value_type(lanes))
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    scalar = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, LANES)(None))


def _llvm(name: str, builder: Any, *args: Any, returns: Any = None, flags: Any = ()) -> Any:
    """Call one of LLVM's vector intrinsics."""
    vector = args[-1].type
    kind = ir.FunctionType(returns or vector, [arg.type for arg in args])
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, args, fastmath=flags)


def _sum(builder: Any, vector: Any) -> Any:
    kind = vector.type.element
    return _llvm("vector.reduce.fadd", builder, kind(-0.0), vector, returns=kind, flags=["reassoc"])


def _extend(function: Any, arity: int, emit: Callable[..., Any], result: Any = None) -> None:
    """Teach an existing operator or function to work lane by lane."""

    def generic(_: Any, kinds: Any, keywords: Any) -> Any:
        lanes = _common(*kinds)
        return (result or lanes)(*kinds) if lanes and len(kinds) == arity else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _common(*signature.args)
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair, lanes) for pair in pairs))

    infer_global(function)(type("OnLanes", (AbstractTemplate,), {"generic": generic}))
    lower_builtin(function, *[LanesType] * arity)(lower)
    if arity == 2:
        lower_builtin(function, LanesType, types.Number)(lower)
        lower_builtin(function, types.Number, LanesType)(lower)


def _arithmetic(name: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, name)(a, b, flags=("contract",))  # a·b + c may fuse; nothing else


def _compare(symbol: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered(symbol, a, b)


def _pick(symbol: str, builder: Any, a: Any, b: Any) -> Any:
    """As in Python's `min` and `max`, a NaN in first place stays."""
    return builder.select(_compare(symbol, builder, b, a), b, a)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _extend(getattr(operator, _name), 2, partial(_arithmetic, _code))
    _extend(getattr(operator, f"i{_name}"), 2, partial(_arithmetic, _code))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _extend(getattr(operator, _name), 2, partial(_compare, _code), MASK)
_extend(operator.and_, 2, ir.IRBuilder.and_)
_extend(operator.or_, 2, ir.IRBuilder.or_)
_extend(operator.invert, 1, lambda builder, a: builder.xor(a, a.type([1] * LANES)))
_extend(operator.neg, 1, ir.IRBuilder.fneg)
_extend(min, 2, partial(_pick, "<"))
_extend(max, 2, partial(_pick, ">"))
_extend(math.sqrt, 1, partial(_llvm, "sqrt"))


def _primitive(define: Callable[..., Any]) -> Callable[..., Lanes]:
    """A function for compiled code, defined by its signature and the instructions it emits."""
    return intrinsic(define)  # type: ignore[no-any-return]


def _address(context: Any, builder: Any, signature: Any, args: Any, element: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(array.data, element.as_pointer()), [index])


@_primitive
def row(_: Any, array: Any, index: Any) -> Any:
    """Row `index` of an (n, LANES) array; of a flat array, the number that all lanes share."""
    result = LanesType(array.dtype) if array.ndim == 2 else array.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(result)
        return builder.load(_address(context, builder, signature, args, element), align=4)

    return (result(array, index), emit) if array.layout == "C" else None


@_primitive
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write row `index` of an (n, LANES) array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = _broadcast(context, builder, args[2], value, LanesType(array.dtype))
        builder.store(lanes, _address(context, builder, signature, args, lanes.type), align=4)

    return (types.none(array, index, value), emit) if array.layout == "C" else None


@_primitive
def zero(_: Any, array: Any) -> Any:
    """Lanes of zeros, in the precision of `array`."""
    lanes = LanesType(array.dtype)
    return lanes(array), lambda context, *_: context.get_constant_null(lanes)


@_primitive
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where `mask` holds, and `other` in the rest."""
    lanes = _common(chosen, other)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return builder.select(*(_broadcast(context, builder, *pair, lanes) for pair in pairs))

    return lanes(mask, chosen, other), emit


@_primitive
def anywhere(_: Any, mask: Any) -> Any:
    """Whether `mask` holds in any lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _llvm("vector.reduce.or", builder, *args, returns=ir.IntType(1))

    return types.boolean(mask), emit


@_primitive
def total(_: Any, lanes: Any) -> Any:
    """The sum over the lanes."""
    return lanes.dtype(lanes), lambda context, builder, signature, args: _sum(builder, *args)


@_primitive
def add_product(_: Any, array: Any, index: Any, a: Any, b: Any) -> Any:
    """Add a·b to a row of an (n, LANES / 2) array, two lanes to each number.

    Where only the sum over all lanes matters, this halves the loads and stores.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        half = ir.VectorType(args[2].type.element, LANES // 2)
        address = _address(context, builder, signature, args, half)
        result = builder.load(address, align=4)
        for lanes in np.arange(LANES).reshape(2, -1).tolist():
            which = ir.VectorType(cgutils.int32_t, half.count)(lanes)
            factors = [builder.shuffle_vector(factor, factor, which) for factor in args[2:]]
            result = _llvm("fmuladd", builder, *factors, result)
        builder.store(result, address, align=4)

    return types.none(array, index, a, b), emit


@_primitive
def drain(_: Any, array: Any, index: Any) -> Any:
    """Zero a row of an (n, LANES / 2) array, and return the sum that it held."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half = ir.VectorType(context.get_value_type(array.dtype), LANES // 2)
        address = _address(context, builder, signature, args, half)
        held = builder.load(address, align=4)
        builder.store(half(None), address, align=4)
        return _sum(builder, held)

    return array.dtype(array, index), emit


def exp2_terms(bits: int) -> list[float]:
    """The coefficients of 2ˣ from −½ to ½, for floats of this size."""
    fit = np.polynomial.Chebyshev.interpolate(np.exp2, 5 if bits == 32 else 11, domain=[-0.5, 0.5])
    return [float(term.real) for term in fit.convert(kind=np.polynomial.Polynomial).coef]


@_primitive
def exp2(_: Any, lanes: Any) -> Any:
    """2ˣ to about the last bit, for x within the exponent's range. Numba has no vector exp."""
    info = np.finfo(lanes.dtype.name)
    *terms, highest = exp2_terms(info.bits)
    # Adding this rounds x, and leaves the biased exponent of 2^round(x) in the low bits.
    rounder = 1.5 * 2.0**info.nmant + info.maxexp - 1

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,) = args
        integers = ir.VectorType(ir.IntType(info.bits), LANES)
        shifted = builder.fadd(x, x.type([rounder] * LANES))
        rest = builder.fsub(x, builder.fsub(shifted, x.type([rounder] * LANES)))
        result = x.type([highest] * LANES)
        for term in reversed(terms):
            result = _llvm("fmuladd", builder, result, rest, x.type([term] * LANES))
        power = builder.shl(builder.bitcast(shifted, integers), integers([info.nmant] * LANES))
        return _arithmetic("fmul", builder, result, builder.bitcast(power, x.type))

    return lanes(lanes), emit
