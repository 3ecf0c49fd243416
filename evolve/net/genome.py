"""The genome: everything that a net inherits, and the flat form of it that the kernels read."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from evolve.shapes import Array

BIAS = 0  # the node that always holds 1
BUNDLE = 4  # nodes whose sums fit in the registers together
MAX_NEURONS = 1_000
MAX_WEIGHTS = 100_000


class Links(NamedTuple):
    """Connections, grouped by the node at one end.

    Up to four consecutive nodes that link to the same others form a bundle, so that the kernels
    load each of those others once. A row of `bundles` is the first node, how many there are, and
    the start and stop of the first one's links. The links of the rest follow them.
    """

    bundles: Array
    nodes: Array  # the node at the other end
    genes: Array  # the index of the weight


class Net(NamedTuple):
    """A net's structure. Its numbers travel apart, as `Genome.genes`."""

    incoming: Links
    outgoing: Links
    nodes: int
    first_output: int
    linear_contexts: int
    gains: int
    recalled: int
    standing: int
    columns: Array
    offsets: Array
    squashed: Array
    indicators: Array
    output_offsets: Array
    output_scales: Array
    limits: Array
    floor: float  # a neuron's lowest value: −1 for tanh, 0 for the logistic
    bounded: bool


class Plasticity(NamedTuple):
    """Which weights learn, and how."""

    links: Links
    step_sizes: Array
    pull: float
    noise: float
    context_links: Array  # the weights that leave the contexts


def head_size(outputs: int, linear_contexts: int, gains: int = 0) -> int:
    return outputs * (linear_contexts + 2 if linear_contexts else 1 + gains)


def prior_belief(outputs: int, linear_contexts: int) -> Array:
    """Of a unit that has no samples yet."""
    if not linear_contexts:
        return np.empty(0)
    root = np.diag(np.arange(linear_contexts + 2 * outputs) < linear_contexts)
    return np.concatenate([np.zeros(len(root)), root[np.tril_indices(len(root))], [1.0, 0.0]])


@dataclass(frozen=True, eq=False)
class Dynamics:
    """What a policy's units need to identify their plants; `evolve.plants.view` has the details."""

    genome: "Genome"  # predicts a step's change, with linear contexts
    moving: Array  # the observations that it predicts
    tolerances: Array  # for each: by what factor its largest squared misses exceed a Gaussian's
    facets: Array  # rows of (d, b): in the family, d·contexts + b ≤ 1
    probe: float


@dataclass(frozen=True, eq=False)
class Genome:
    """A feed-forward net of any topology.

    Nodes are numbered: the bias, the features, then the neurons, of which the last are the outputs.
    Connections run from lower to higher numbers, never from an output, and are sorted by target.

    A feature is `coefficient · (input[column] − offset)`, through tanh if `squashed`: this is the
    renormalisation of Schoenauer and Ronald. A neuron is `F(slope · Σ weight · source)`, where F is
    tanh if `centred` and else the logistic. Outputs skip F unless `bounded`, and reach the user's
    units as `output_offsets + output_scales · value`. Predictions are clipped to `limits`, which
    has a row of (lowest, highest) for each output, or no rows.

    A feature marked in `indicators` is instead 1 where its input equals the offset, and else 0.

    With C `linear_contexts`, each output has C + 2 neurons: f, log σ and the basis Φ. Its value is
    f + Φ·c + offset + gain·f, and a measurement of it has the noise σ. A unit's `belief` holds the
    mean of (c, offsets, gains), the rows of a triangular W for which WᵀW is their covariance, and a
    factor and a term that turn σ into the unit's own.
    In the family, c ~ N(0, I), and offsets and gains are 0.

    With K `gains`, each output has K + 1 neurons: f and the gains g on the first K features x. Its
    value is f + g·x, through F if `bounded`.

    A policy with `dynamics` has a `memory`: three lengths, which divide the start of its `belief`
    into a key, recalled values and standing values. The last two follow the inputs as further
    columns, and the recalled ones count as 0 unless the inputs equal the key.

    `step_sizes` holds each weight's initial iRprop+ Δ; a weight with 0 is not plastic. `pull` and
    `noise` are the prior of `evolve.adapt.rprop.learn`.
    """

    columns: Array
    offsets: Array
    coefficients: Array
    squashed: Array
    output_offsets: Array
    output_scales: Array
    sources: Array
    targets: Array
    weights: Array
    step_sizes: Array
    slopes: Array
    centred: bool = True
    bounded: bool = False
    pull: float = 0.0
    noise: float = 0.0
    limits: Array = field(default_factory=lambda: np.empty((0, 2)))
    indicators: Array = field(default_factory=lambda: np.empty(0, bool))
    linear_contexts: int = 0
    belief: Array = field(default_factory=lambda: np.empty(0, np.float32))
    gains: int = 0
    memory: Array = field(default_factory=lambda: np.zeros(3, int))
    dynamics: Dynamics | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.weights.dtype

    @property
    def first_neuron(self) -> int:
        return 1 + len(self.columns)

    @property
    def first_output(self) -> int:
        return self.nodes - head_size(len(self.output_scales), self.linear_contexts, self.gains)

    @property
    def nodes(self) -> int:
        return self.first_neuron + len(self.slopes)

    @property
    def hidden(self) -> int:
        return self.first_output - self.first_neuron

    @property
    def belief_size(self) -> int:
        """How many of the belief's numbers a prediction reads."""
        solved = self.linear_contexts + 2 * len(self.output_scales)
        return solved if self.linear_contexts else int(self.memory.sum())

    @property
    def is_indicator(self) -> Array:
        return self.indicators if len(self.indicators) else np.zeros(len(self.columns), bool)

    @cached_property
    def output_variance(self) -> float:
        """Turns a squared error on the net's own scale into the user's units."""
        return float(np.mean(self.output_scales.astype(float) ** 2))

    @cached_property
    def genes(self) -> Array:
        """Weights, slopes, the belief and coefficients in one vector."""
        return np.concatenate([self.weights, self.slopes, self.belief, self.coefficients])

    def with_genes(self, genes: Array) -> Self:
        cuts = np.cumsum([len(self.weights), len(self.slopes), len(self.belief)])
        weights, slopes, belief, coefficients = np.split(genes.astype(self.dtype), cuts)
        return replace(
            self, weights=weights, slopes=slopes, belief=belief, coefficients=coefficients
        )

    def rewired(self, sources: Array, targets: Array, weights: Array, step_sizes: Array) -> Self:
        """This genome with other connections, given in any order."""
        order = np.lexsort((sources, targets))
        return replace(
            self,
            sources=sources[order].astype(np.int32),
            targets=targets[order].astype(np.int32),
            weights=weights[order].astype(self.dtype),
            step_sizes=step_sizes[order].astype(self.dtype),
        )

    def only(self, kept: Array) -> Self:
        """This genome with the `kept` connections."""
        parts = self.sources, self.targets, self.weights, self.step_sizes
        return self.rewired(*(part[kept] for part in parts))

    def connected(
        self, sources: Array, targets: Array, weights: ArrayLike, step_sizes: ArrayLike
    ) -> Self:
        """This genome with more connections."""
        old = self.sources, self.targets, self.weights, self.step_sizes
        new = np.broadcast_arrays(sources, targets, weights, step_sizes)
        return self.rewired(*map(np.append, old, new))

    @cached_property
    def depths(self) -> Array:
        """Each node's layer. Features are at 0, as are neurons with only a bias: the contexts."""
        depths = np.zeros(self.nodes, np.int32)
        starts = np.searchsorted(self.targets, np.arange(self.nodes + 1))
        for node in range(self.first_neuron, self.nodes):
            feeders = self.sources[starts[node] : starts[node + 1]]
            depths[node] = 1 + depths[feeders[feeders != BIAS]].max(initial=-1)
        depths[self.first_output :] = 1 + depths[: self.first_output].max()
        return depths

    @property
    def contexts(self) -> Array:
        return self.first_neuron + np.flatnonzero(self.depths[self.first_neuron :] == 0)

    @cached_property
    def net(self) -> Net:
        return self.bundled(BUNDLE)

    def bundled(self, widest: int) -> Net:
        by_target, by_source = np.arange(len(self.weights)), np.argsort(self.sources, kind="stable")
        return Net(
            self._links(
                by_target, self.targets, self.sources, range(self.first_neuron, self.nodes), widest
            ),
            self._links(by_source, self.sources, self.targets, range(1, self.first_output), widest),
            self.nodes,
            self.first_output,
            self.linear_contexts,
            self.gains,
            int(self.memory[1]),
            int(self.memory[2]),
            self.columns.astype(np.uint32),
            self.offsets,
            self.squashed,
            self.is_indicator,
            self.output_offsets,
            self.output_scales,
            self.limits.astype(self.dtype, order="C"),
            -1.0 if self.centred else 0.0,
            self.bounded,
        )

    @cached_property
    def plasticity(self) -> Plasticity:
        plastic = np.flatnonzero(self.step_sizes)
        links = self._links(
            plastic, self.targets, self.sources, np.unique(self.targets[plastic]).tolist()
        )
        leaving = np.flatnonzero(np.isin(self.sources, self.contexts))
        prior = float(self.pull), float(self.noise)
        return Plasticity(links, self.step_sizes[plastic], *prior, leaving)

    @cached_property
    def adaptive(self) -> Array:
        """The numbers of the genes that adaptation may change."""
        belief = len(self.weights) + len(self.slopes) + np.arange(len(self.belief))
        return np.append(self.plasticity.links.genes, belief).astype(np.uint32)

    def _links(
        self,
        genes: Array,
        own_end: Array,
        other_end: Array,
        nodes: Iterable[int],
        widest: int = BUNDLE,
    ) -> Links:
        starts = np.searchsorted(own_end[genes], np.arange(self.nodes + 1)).tolist()
        others, bundles, last = other_end[genes].tolist(), [], None
        for node in nodes:
            start, stop = starts[node : node + 2]
            if node == self.first_neuron or (node, others[start:stop]) != last:
                bundles.append([node, 0, start, stop])
            bundles[-1][1] += 1
            last = (node + 1, others[start:stop]) if bundles[-1][1] < widest else None
        # Unsigned indices spare Numba its check for negative ones.
        parts = np.reshape(bundles, (-1, 4)), other_end[genes], genes
        return Links(*(part.astype(np.uint32) for part in parts))
