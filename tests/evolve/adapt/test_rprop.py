from dataclasses import replace

import numpy as np
import pytest

from evolve.adapt.squared_error import learn_samples
from evolve.net.scaling import Feature, Scaling
from tests.nets import random_genome, random_rows, reference, reference_error


def plain_irprop_plus(cost, w, sizes, steps):
    """Igel and Hüsken's rule, one weight at a time. Returns every iterate, and the cases met."""
    w, sizes = w.copy(), sizes.copy()
    stored, moves, last, iterates, cases = 0 * w, 0 * w, np.inf, [w.copy()], set()
    for _ in range(steps):
        # A complex step gives the sign of even a saturated neuron's tiny gradient.
        error, gradient = cost(w), [cost(w + 1e-30j * unit).imag * 1e30 for unit in np.eye(len(w))]
        for k, g in enumerate(gradient):
            if g * stored[k] < 0:
                sizes[k] *= 0.5
                w[k] -= moves[k] if error > last else 0
                stored[k] = 0
                cases.add("undo" if error > last else "wait")
            else:
                sizes[k] = min(sizes[k] * 1.2, 50) if g * stored[k] > 0 else sizes[k]
                moves[k] = -np.sign(g) * sizes[k]
                w[k] += moves[k]
                stored[k] = g
        last = error
        iterates.append(w.copy())
    return iterates, cases


def learnt(genome, rows, steps):
    genes, before, after = learn_samples(
        genome.net, genome.genes, genome.plasticity, rows, None, steps
    )
    return genes[: len(genome.weights)], before, after


@pytest.mark.parametrize("pull", [0.0, 0.02])
def test_every_step_matches_the_plain_rule(pull):
    met = set()
    for seed in range(6):
        genome = random_genome(seed, "float64")
        genome = replace(genome, pull=pull, noise=0.01)
        rows, plastic = random_rows(genome, 12), genome.step_sizes > 0
        outputs = len(genome.output_scales)
        rows[:, -outputs:] = 0.3 + 0.1 * rows[:, -outputs:] + reference(genome, rows)

        def cost(w, genome=genome, rows=rows, plastic=plastic):
            error = reference_error(genome, rows, w)
            moved = (w - genome.weights)[plastic] / genome.step_sizes[plastic]
            return np.log(error + 0.01 / 12) + pull / 14 * moved @ moved if pull else error

        iterates, cases = plain_irprop_plus(cost, genome.weights, genome.step_sizes, 15)
        met |= cases
        for steps in range(16):
            weights, before, after = learnt(genome, rows, steps)
            np.testing.assert_allclose(weights, min(iterates[: steps + 1], key=cost), atol=1e-12)
            assert before == pytest.approx(reference_error(genome, rows))
            assert after == pytest.approx(reference_error(genome, rows, weights))
            assert after <= before
    assert met == {"undo", "wait"}


def test_step_sizes_stop_growing_at_fifty():
    genome = Scaling([Feature(0, 0.0, 1.0)], [0.0], [1.0]).layered([], np.random.default_rng(0))
    genome = replace(genome, weights=np.zeros(2, "float32"), step_sizes=np.float32([40, 0]))
    weights, _, _ = learnt(genome, np.array([[1.0, 1e6]]), 4)
    assert weights.tolist() == [40 + 48 + 50 + 50, 0]
