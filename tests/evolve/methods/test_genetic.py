import numpy as np
import pytest

from evolve.methods.genetic import Breeding, breed, wheel
from tests.searches import method_for, searched

STILL = Breeding(
    pressure=2.0, crossover=0.0, mutation=0.0, mutated_genes=0.1, spread=1.0, limit=10.0
)


def bred(parents, losses=None, **rules):
    losses = np.ones(len(parents)) if losses is None else losses
    return breed(parents, losses, STILL._replace(**rules), np.random.default_rng(0))


def test_the_defaults_are_the_papers():
    method = method_for("lander-classic", method="genetic")
    own = method.settings
    assert (own.population, own.pressure, own.crossover, own.mutation) == (50, 2, 0.6, 0.2)
    assert (own.decay, method.limit, method.generations) == (0.999, 10, 2000)


def test_scaling_gives_the_best_twice_the_average():
    np.testing.assert_allclose(wheel(np.exp([-4.0, 0, 0, 0]), 2.0), [2, 2 / 3, 2 / 3, 2 / 3])


def test_scaling_stops_where_the_worst_gets_nothing():
    np.testing.assert_allclose(wheel(np.array([-1.0, -1, -1, 3]), 2.0), [4 / 3] * 3 + [0])


def test_failed_nets_get_nothing_and_equals_get_the_same():
    assert wheel(np.array([0.0, np.inf, 0.0]), 2.0).tolist() == [1, 0, 1]


def test_selection_follows_the_wheel():
    kinds = np.arange(8000) % 4
    losses = np.array([np.exp(-3), 1.0, 1.0, np.inf])[kinds]
    offspring = bred(kinds[:, None].astype(float), losses)
    shares = np.bincount(offspring[:, 0].astype(int), minlength=4) / len(kinds)
    np.testing.assert_allclose(shares, [2 / 3, 1 / 6, 1 / 6, 0], atol=0.02)


def test_both_crossovers_happen_at_the_set_rate_and_keep_the_parents_sum():
    parents = np.tile([[0.0], [1.0]], (4000, 30))
    pairs = bred(parents, crossover=0.6)[1:-1].reshape(-1, 2, 30)
    mixed = pairs[np.isclose(pairs.sum(axis=1), 1).all(axis=1), 0]  # of unlike parents
    assert len(mixed) == pytest.approx(len(pairs) / 2, rel=0.1)
    blended = ((mixed > 0) & (mixed < 1)).any(axis=1)
    exchanged = ~blended & (np.ptp(mixed, axis=1) > 0)
    np.testing.assert_allclose([blended.mean(), exchanged.mean()], 0.3, atol=0.04)


def test_mutation_has_the_set_rate_and_spread_and_keeps_the_limit():
    offspring = bred(np.zeros((5000, 20)), mutation=0.2, spread=2.0)
    assert offspring.any(axis=1).mean() == pytest.approx(0.2, abs=0.02)
    assert offspring[offspring != 0].std() == pytest.approx(2.0, rel=0.06)
    assert np.abs(bred(np.zeros((50, 20)), mutation=1.0, spread=100.0)).max() == 10


def test_the_elite_survives_so_the_best_never_worsens():
    search = searched(method_for("lander-classic", method="genetic"), 300)
    assert np.all(np.diff(search.history["lowest"]) <= 0)
    assert search.best == pytest.approx(search.history["lowest"][-1], rel=1e-3, abs=1e-5)
    assert search.best < 1.0


def test_it_improves_on_a_family():
    search = searched(method_for("regression", method="genetic", members=200), 20)
    assert search.best < 0.7 * search.history["best"][0]
