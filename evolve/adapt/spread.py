"""How sure a unit with linear contexts is of a measurement."""

import numpy as np

from evolve.kernels.jit import kernel, lane_rows
from evolve.kernels.lanes import LANES, put, row
from evolve.net.genome import Net
from evolve.net.passes import belief_gene, expected, forward, head, noise_of
from evolve.net.predict import load
from evolve.shapes import Array


@kernel
def spreads(net: Net, genes: Array, x: Array) -> Array:
    """(rows, outputs, terms), on the net's own scale. A measurement is the first term plus each of
    the others times an independent standard normal. The second is the noise, and the rest share
    their normals with all other rows: they are what the unit does not know of its contexts."""
    contexts, outputs = net.linear_contexts, len(net.output_scales)
    size = contexts + 2 * outputs
    inputs, y = lane_rows(x.shape[1], genes), lane_rows(net.nodes, genes)
    terms, out = lane_rows(size + 2, genes), np.empty((len(x), outputs, size + 2), genes.dtype)
    for start in range(0, len(x), LANES):
        count = load(x, start, inputs)
        forward(net, genes, inputs, y)
        for k in range(outputs):
            first, at = head(net, k), belief_gene(net) + size
            for i in range(size):
                term = genes[at] * row(y, first + 2)
                for j in range(1, min(i + 1, contexts)):
                    term += genes[at + j] * row(y, first + 2 + j)
                if i >= contexts + k:
                    term += genes[at + contexts + k]
                if i >= contexts + outputs + k:
                    term += genes[at + contexts + outputs + k] * row(y, first)
                put(terms, 2 + i, term)
                at += i + 1
            put(terms, 0, expected(net, genes, y, k))
            put(terms, 1, genes[at] * noise_of(row(y, first + 1)) + genes[at + 1])
            for lane in range(count):
                for i in range(size + 2):
                    out[start + lane, k, i] = terms[i, lane]
    return out
