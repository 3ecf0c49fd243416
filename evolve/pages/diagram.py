"""A net as an SVG drawing. Its labels are real text, so any script shows as the browser has it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evolve.codings import Coding
from evolve.net.genome import BIAS, Genome
from evolve.pages.page import TEMPLATES, as_text
from evolve.plants.view import View
from evolve.shapes import Array

WIDTH, LEFT, RIGHT, TOP, PITCH = 960, 290, 170, 50, 21
MAX_LINES = 2_000


def node_names(
    genome: Genome, inputs: Sequence[str], outputs: Sequence[str], codings: Mapping[str, Coding]
) -> list[str]:
    """A name for every node. A steep copy of an input is named after where it turns."""
    names = ["bias"]
    if genome.dynamics:
        inputs = View.of_policy(genome).names(tuple(inputs), tuple(outputs))
    for k, column in enumerate(genome.columns):
        name, coefficient = _short(inputs[column]), float(genome.coefficients[k])
        if genome.is_indicator[k]:
            levels = codings[inputs[column]].levels.items()
            name += "".join(
                f" = {_short(n)}" for n, code in levels if np.isclose(code, genome.offsets[k])
            )
        elif genome.squashed[k] and coefficient:
            name += f" at {as_text(genome.offsets[k])} ± {as_text(1 / abs(coefficient), 2)}"
        elif np.sum((genome.columns == column) & ~genome.squashed) > 1:
            name += f" × {as_text(coefficient, 2)}"
        names.append(name)
    counts = np.zeros(genome.depths.max() + 1, int)
    for depth in genome.depths[genome.first_neuron : genome.first_output]:
        counts[depth] += 1
        names.append(f"neuron {depth}.{counts[depth]}" if depth else f"context {counts[depth]}")
    contexts = range(1, genome.linear_contexts + 1)
    roles = ["", *[" noise"] * bool(contexts), *(f" basis {number}" for number in contexts)]
    roles += [f" gain {number + 1}" for number in range(genome.gains)]
    return names + [_short(name) + role for name in outputs for role in roles]


def draw_net(
    genome: Genome, inputs: Sequence[str], outputs: Sequence[str], codings: Mapping[str, Coding]
) -> bytes:
    names, depths = node_names(genome, inputs, outputs, codings), genome.depths
    features = 1 + np.argsort(genome.columns, kind="stable")
    layers = [np.flatnonzero(depths == depth) for depth in range(depths.max() + 1)]
    layers[0] = np.concatenate([features, layers[0][layers[0] >= genome.first_neuron]])
    height = PITCH * max(10, *map(len, layers))
    x = LEFT + depths * (WIDTH - LEFT - RIGHT) / depths.max()
    y = np.zeros(genome.nodes)
    for layer in layers:
        y[layer] = TOP + (np.arange(len(layer)) + 0.5) * height / max(1, len(layer))

    plastic_bias = set(genome.targets[(genome.sources == BIAS) & (genome.step_sizes > 0)].tolist())
    slopes = dict(enumerate(genome.slopes.tolist(), genome.first_neuron))
    nodes = [
        {
            "x": round(x[node]),
            "y": round(y[node]),
            "slope": f"{slopes[node]:.3g}" if node in slopes else "",
            "plastic": node in plastic_bias,
            "before": names[node] if depths[node] == 0 else "",
            "after": names[node] if node >= genome.first_output else "",
        }
        for node in range(1, genome.nodes)
    ]
    svg = TEMPLATES.get_template("net.svg").render(
        width=WIDTH, height=TOP + height + 10, nodes=nodes, lines=_lines(genome, x, y)
    )
    return svg.encode()


def _lines(genome: Genome, x: Array, y: Array) -> list[dict[str, Any]]:
    """Weak weights fade, so that the strong paths stand out of a thousand. The last lies on top."""
    drawn = np.flatnonzero(genome.sources != BIAS)
    if not len(drawn):
        return []
    sizes, plastic = np.abs(genome.weights[drawn]), genome.step_sizes[drawn] > 0
    layers, strengths = genome.depths[genome.targets[drawn]], np.zeros(len(drawn))
    for layer in (layers == depth for depth in set(layers)):
        strengths[layer] = (sizes[layer] / (np.quantile(sizes[layer], 0.98) or 1.0)).clip(0, 1)
    emphasis = 1.0 if len(drawn) < 200 else 2.0
    faintest = np.where(plastic & (plastic.sum() < 200), 0.6, 0.15 / emphasis**2)
    lines = []
    for k in np.lexsort((strengths, plastic))[-MAX_LINES:]:
        source, target = genome.sources[drawn[k]], genome.targets[drawn[k]]
        lines.append(
            {
                "path": f"M{x[source]:.0f} {y[source]:.0f}L{x[target]:.0f} {y[target]:.0f}",
                "kind": "plastic" if plastic[k] else "fixed",
                "negative": genome.weights[drawn[k]] < 0,
                "width": f"{0.6 + 1.6 * strengths[k]:.1f}",
                "opacity": f"{max(faintest[k], 0.85 * strengths[k] ** emphasis):.2f}",
            }
        )
    return lines


def _short(name: str) -> str:
    """SVG cannot hold control characters."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= 22 else f"{name[:14]}…{name[-7:]}"
