"""A genome as an ONNX graph of standard operators, and where each of its numbers sits in it."""

from typing import NamedTuple

import numpy as np
from onnx import GraphProto, helper, numpy_helper

from evolve.net.genome import BIAS, Genome
from evolve.shapes import Array

# All that `build_graph` uses. A file with any other is not run.
OPERATORS = {"Add", "Clip", "Concat", "Gather", "Gemm", "Max", "Min", "Mul", "Sigmoid", "Sub"}
OPERATORS |= {"Cast", "Equal", "MatMul", "ReduceMin", "Tanh", "Where"}


class Layer(NamedTuple):
    """Neurons of one depth, computed by one matrix product; missing connections are zeros in it."""

    name: str
    neurons: Array
    reads: list[str]  # the earlier layers that it takes, side by side
    feeders: Array  # their nodes


class Slots(NamedTuple):
    """An initializer of `shape` holds `genes[numbers]` at the flat positions `places`."""

    shape: tuple[int, ...]
    places: Array
    numbers: Array

    def filled(self, genes: Array) -> Array:
        tensor = np.zeros(self.shape, genes.dtype)
        tensor.ravel()[self.places] = genes[self.numbers]
        return tensor


def layers(genome: Genome) -> list[Layer]:
    neurons = np.arange(genome.first_neuron, genome.nodes)
    depths = genome.depths[neurons]
    earlier, found = {"features": np.arange(1, genome.first_neuron)}, []
    for depth in np.unique(depths):
        members = neurons[depths == depth]
        name = "head" if depth == depths[-1] else f"layer{depth}" if depth else "context"
        sources = genome.sources[np.isin(genome.targets, members)]
        # A layer with only biases still reads the features, which give it its number of rows.
        reads = [key for key, nodes in earlier.items() if np.isin(nodes, sources).any()]
        reads = reads or ["features"]
        found.append(Layer(name, members, reads, np.concatenate([earlier[key] for key in reads])))
        earlier[name] = members
    return found


def slots(genome: Genome) -> dict[str, Slots]:
    """The initializers that hold the genes, by name. Each gene that predicts is in exactly one."""

    def vector(numbers: Array) -> Slots:
        return Slots(numbers.shape, np.arange(len(numbers)), numbers)

    first_slope = len(genome.weights)
    belief = first_slope + len(genome.slopes)
    coefficients = belief + len(genome.belief) + np.arange(len(genome.columns))
    found = {"renormalisation.coefficients": vector(coefficients)}
    if contexts := genome.linear_contexts:
        outputs = len(genome.output_scales)
        means = np.split(belief + np.arange(contexts + 2 * outputs), [contexts, contexts + outputs])
        names = ("linear.contexts", "linear.offsets", "linear.gains")
        found |= dict(zip(names, map(vector, means), strict=True))
    if genome.dynamics:
        key, recalled, standing = np.split(
            belief + np.arange(genome.belief_size), np.cumsum(genome.memory[:2])
        )
        places = np.arange(len(recalled) + len(standing))
        found["unit.observation"] = vector(key)
        found["unit.recalled"] = Slots((1, len(places)), places[: len(recalled)], recalled)
        found["unit.standing"] = Slots(places.shape, places[len(recalled) :], standing)
    for name, neurons, _, feeders in layers(genome):
        place = np.zeros(genome.nodes, int)
        place[feeders], place[neurons] = np.arange(len(feeders)), np.arange(len(neurons))
        inside, from_bias = np.isin(genome.targets, neurons), genome.sources == BIAS
        links, biases = np.flatnonzero(inside & ~from_bias), np.flatnonzero(inside & from_bias)
        places = place[genome.sources[links]] * len(neurons) + place[genome.targets[links]]
        found[f"{name}.weights"] = Slots((len(feeders), len(neurons)), places, links)
        found[f"{name}.biases"] = Slots(neurons.shape, place[genome.targets[biases]], biases)
        found[f"{name}.slopes"] = vector(first_slope + neurons - genome.first_neuron)
    return found


def build_graph(genome: Genome, inputs: int) -> GraphProto:
    tensors = {name: held.filled(genome.genes) for name, held in slots(genome).items()}
    nodes = []

    def apply(operator: str, name: str, *operands: str, **attributes: int | list[int]) -> str:
        nodes.append(
            helper.make_node(operator, operands, [name], name, None, None, None, **attributes)
        )
        return name

    def constant(name: str, value: Array) -> str:
        tensors[name] = value
        return name

    x, kind = "input", helper.np_dtype_to_tensor_dtype(genome.dtype)
    if genome.dynamics:
        same = apply("Cast", "same", apply("Equal", "matches", x, "unit.observation"), to=kind)
        same = apply("ReduceMin", "recalls", same, axes=[1])
        memory = apply("Gemm", "memory", same, "unit.recalled", "unit.standing")
        x = apply("Concat", "view", x, memory, axis=1)
    if not np.array_equal(genome.columns, np.arange(inputs + genome.memory[1:].sum())):
        columns = constant("renormalisation.columns", genome.columns.astype(np.int64))
        x = apply("Gather", "columns", x, columns, axis=1)
    x = apply("Sub", "centred", x, constant("renormalisation.offsets", genome.offsets))
    x = apply("Mul", "renormalised", x, "renormalisation.coefficients")
    if genome.is_indicator.any():
        equal = apply("Equal", "equal", x, constant("zero", np.zeros((), genome.dtype)))
        chosen = constant("renormalisation.indicators", genome.indicators)
        x = apply("Where", "indicated", chosen, apply("Cast", "indicators", equal, to=kind), x)
    if genome.squashed.any():
        chosen = constant("renormalisation.squashed", genome.squashed)
        apply("Where", "steepened", chosen, apply("Tanh", "squashed", x), x)
    nodes[-1].output[0] = "features"

    squash = "Tanh" if genome.centred else "Sigmoid"
    heads = np.arange(genome.nodes - genome.first_output).reshape(len(genome.output_scales), -1)
    for name, _, reads, _ in layers(genome):
        x = reads[0] if len(reads) == 1 else apply("Concat", f"{name}.input", *reads, axis=1)
        x = apply("Gemm", f"{name}.sum", x, f"{name}.weights", f"{name}.biases")
        x = apply("Mul", f"{name}.sloped", x, f"{name}.slopes")
        if name != "head":
            x = apply(squash, name, x)

    if genome.gains:
        mean = apply("Gather", "mean", x, constant("head.means", heads[:, 0]), axis=1)
        gains = apply("Gather", "gains", x, constant("head.gains", heads[:, 1:].ravel()), axis=1)
        read = constant("head.features", np.tile(np.arange(genome.gains), len(heads)))
        x = apply("Mul", "terms", gains, apply("Gather", "scheduled", "features", read, axis=1))
        sums = np.repeat(np.eye(len(heads), dtype=genome.dtype), genome.gains, axis=0)
        x = apply("Gemm", "summed", x, constant("head.sums", sums), mean)
    if genome.linear_contexts:
        mean = apply("Gather", "mean", x, constant("head.means", heads[:, 0]), axis=1)
        basis = apply("Gather", "basis", x, constant("head.bases", heads[:, 2:]), axis=1)
        x = apply("Add", "solved", mean, apply("MatMul", "deviation", basis, "linear.contexts"))
        x = apply("Add", "gained", x, apply("Mul", "gain", mean, "linear.gains"))
        x = apply("Add", "adapted", x, "linear.offsets")
    if genome.bounded:
        x = apply(squash, "head", x)  # which in ONNX Runtime's float32 overshoots by a bit
        lowest = constant("head.lowest", np.array(genome.net.floor, genome.dtype))
        x = apply("Clip", "clipped", x, lowest, constant("head.highest", np.ones((), genome.dtype)))
    x = apply("Mul", "scaled", x, constant("output.scales", genome.output_scales))
    shifted = "shifted" if len(genome.limits) else "output"
    x = apply("Add", shifted, x, constant("output.offsets", genome.output_offsets))
    if len(genome.limits):
        x = apply("Max", "raised", x, constant("output.lowest", genome.limits[:, 0]))
        apply("Min", "output", x, constant("output.highest", genome.limits[:, 1]))

    return helper.make_graph(
        nodes,
        "quickstudy",
        [helper.make_tensor_value_info("input", kind, ["n", inputs])],
        [helper.make_tensor_value_info("output", kind, ["n", len(genome.output_scales)])],
        [numpy_helper.from_array(value, name) for name, value in tensors.items()],
    )
