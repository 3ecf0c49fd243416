"""How much of a Cortex-M4F an export takes at -O2, estimated from above without a compiler."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evolve.export.c.program import Function, words

# Bytes, from what gcc made of many exports. A `double` is computed by calls, so its code is longer.
PER_FUNCTION, PER_OPERATION = 24, {4: 6, 8: 16}
PER_TANH, PER_LEVEL = 90, 24  # gcc may write a tanh out at each call
FIXED = {4: 1_000, 8: 4_000}  # the interface, and what it takes from the C library
FRAME = 96  # the saved registers of a call


class Footprint(NamedTuple):
    flash: int
    unit: int
    stack: int


def footprint(
    functions: Sequence[Function], tables: Sequence[Any], state: int, levels: int, size: int
) -> Footprint:
    """`state` counts the numbers of a unit, which have `size` bytes each, and `levels`
    those of all categories."""
    flash, stacks = FIXED[size] + PER_LEVEL * levels + size * sum(map(np.size, tables)), {"": 0}
    for function in functions:
        body = re.sub(r"\[[^]]*]", "[]", function.body)  # indices mostly fold into their loads
        operations = len(re.findall(r" [-+*/<>=?]=? |\[|qs_", body))
        flash += PER_FUNCTION + PER_OPERATION[size] * (operations + body.count("@"))
        flash += PER_TANH * body.count("qs_tanh")
        own = size * (function.numbers + len(function.variables) + len(function.parameters))
        stacks[function.name] = own + FRAME + max(stacks.get(name, 0) for name in words(body))
    return Footprint(flash, size * (state + 1) if state else 4, max(stacks.values()) + FRAME)
