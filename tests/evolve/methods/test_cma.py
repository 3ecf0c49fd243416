import numpy as np
import pytest
from cmaes import CMA, SepCMA
from threadpoolctl import threadpool_limits

from evolve.methods.cma import Cma, CmaSettings
from evolve.problems.classic import ClassicLander, ClassicSettings
from evolve.runs.search import Search, step
from tests.searches import method_for, searched


class Bowl(ClassicLander):
    """The same nets, judged by the distance of their weights from 1."""

    def __init__(self, floor=0.0):
        super().__init__("bowl", ClassicSettings(renormalisation="off"))
        self.floor = floor

    def losses(self, template, population, seed):
        distance = np.sum((population[:, : len(template.weights)] - 1) ** 2, axis=1)
        return np.maximum(distance, self.floor)

    def validate(self, genome):
        return self.losses(genome, genome.genes[None], 0)[0]


def test_it_converges_far_past_the_librarys_own_tolerance():
    search = searched(Cma(Bowl(), CmaSettings(hidden=(1,), population=12)), 300)
    assert search.best < 1e-20


@pytest.mark.parametrize(("hidden", "kind"), [((2,), CMA), ((60,), SepCMA)])
def test_the_saved_arrays_carry_the_whole_optimiser(hidden, kind):
    method = Cma(Bowl(), CmaSettings(hidden=hidden, population=12))
    search = Search.start(method, 0)
    unbroken = kind(search.state.arrays["_mean"].copy(), method.spread, population_size=12)
    for _ in range(15):
        vectors = search.state.arrays["vectors"]
        unbroken.tell([(vector, np.sum((vector - 1) ** 2)) for vector in vectors])
        step(method, search)
    np.testing.assert_allclose(search.state.arrays["_mean"], unbroken.mean, rtol=1e-6)
    assert search.state.arrays["_sigma"] == pytest.approx(unbroken._sigma)


def test_a_stalled_search_restarts_and_keeps_its_winner():
    search = searched(Cma(Bowl(floor=1.0), CmaSettings(hidden=(1,), patience=10)), 100)
    restarted = np.flatnonzero(np.diff(search.history["restarts"]))
    assert len(restarted) >= 2
    assert search.history["median"][restarted[0] + 2] > 50
    assert search.best == 1.0


def test_the_number_of_blas_threads_changes_nothing():
    method, found = method_for("lander-classic", hidden=[30]), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(searched(method, 3).state.arrays["vectors"])
    assert np.array_equal(*found)


def test_it_improves_on_a_family():
    search = searched(method_for("regression", method="cma", members=200), 20)
    assert search.best < 0.7 * search.history["best"][0]
