import numpy as np
import pytest

import evolve
from evolve.analysis.evaluation import evaluate
from evolve.methods.plastic import Plastic, PlasticSettings
from evolve.problems.sinusoid import Sinusoid
from evolve.runs.search import Search, step

PROBLEM = Sinusoid("sinusoid", Sinusoid.Settings(members=40, linear_contexts=0))


def evolved(generations, **settings):
    method = Plastic(PROBLEM, PlasticSettings(**{"lifetime": 0.05, "hidden": (8,)} | settings))
    search, seen = Search.start(method, 0), []
    for _ in range(generations):
        seen += search.state.genomes
        step(method, search)
    return search, seen


def shape(genome):
    return genome.sources.tobytes(), genome.targets.tobytes()


def test_topology_slopes_and_step_sizes_evolve():
    search, seen = evolved(30)
    founders = {shape(genome) for genome in seen[:16]}
    assert shape(search.winner) not in founders
    assert np.ptp(search.winner.slopes) > 0.01
    assert np.ptp(search.winner.plasticity.step_sizes) > 0.001
    assert search.best == PROBLEM.validate(search.winner) == search.history["score"].min()


def test_each_can_be_held_fixed():
    _, seen = evolved(12, evolve_topology=False, evolve_slopes=False, evolve_step_sizes=False)
    assert len({shape(genome) for genome in seen}) == 1
    assert {slope for genome in seen for slope in genome.slopes} == {1}
    assert len({size for genome in seen for size in genome.plasticity.step_sizes}) == 1


def test_nets_do_not_outgrow_the_limit():
    def largest(**settings):
        return max(len(genome.weights) for genome in evolved(15, **settings)[1])

    assert largest(max_weights=310) <= 310 < largest()


@pytest.mark.parametrize("inheritance", ["none", "darwinian"])
def test_lamarckian_inheritance_learns_fastest(inheritance):
    assert evolved(10)[0].best < 0.8 * evolved(10, inheritance=inheritance)[0].best


def test_with_an_unknown_frequency_the_mix_wins_and_beats_the_solve_alone(tmp_path):
    settings = {"generations": 12, "lifetime": 0.5, "members": 2_000, "progress": False}
    summary = evolve.run("examples.vibrations:Vibrations", tmp_path, **settings)
    assert summary["net"]["plastic_weights"] > 0 < summary["net"]["linear_contexts"]
    assert (
        summary["mse"] < evaluate(evolve.Model.load(tmp_path / "model.onnx"), steps=0)["mse"] / 10
    )
