from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from evolve import Model
from evolve.methods import operators
from tests.nets import card_for, random_genome, random_rows, reference

seeds = st.integers(0, 2**32)


@given(seed=seeds)
def test_any_chain_of_mutations_leaves_a_net_that_exports(seed):
    rng, genome = np.random.default_rng(seed), random_genome(seed)
    mutations = [
        lambda g: operators.add_neuron(g, rng, 0.3, 0.01),
        lambda g: operators.remove_neuron(g, rng),
        lambda g: operators.add_connections(g, rng, 3, 0.3, 0.01),
        lambda g: operators.remove_connections(g, rng, 3),
        lambda g: operators.jolt_weights(g, rng, 0.1),
        lambda g: operators.redraw_weights(g, rng),
    ]
    for _ in range(30):
        parent, genes = genome, genome.genes.copy()
        genome = rng.choice(mutations)(parent)
        np.testing.assert_array_equal(replace(parent).genes, genes)
    model = Model.from_genome(genome, card_for(genome))
    x = model.check_inputs(random_rows(genome, 9)[:, : len(model.inputs)])
    np.testing.assert_allclose(model.predict(x, genome.genes), reference(genome, x), atol=1e-4)


@given(seed=seeds)
def test_silent_growth_keeps_the_function(seed):
    rng, genome = np.random.default_rng(seed), random_genome(seed)
    grown = operators.add_connections(operators.add_neuron(genome, rng, 0, 0), rng, 4, 0, 0)
    x = random_rows(genome, 9)
    assert grown.hidden == genome.hidden + 1
    np.testing.assert_allclose(reference(grown, x), reference(genome, x), atol=1e-12)
