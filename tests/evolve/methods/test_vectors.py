import numpy as np
import pytest

from evolve.errors import InputError
from tests.searches import method_for


def ends(**settings):
    """The nets at the low end, the middle and far past the high end of the search space."""
    method = method_for("lander-classic", method="genetic", **settings)
    vectors = np.outer([-10.0, 0.0, 50.0], np.ones(method.size))
    return [method.template.with_genes(genes) for genes in method.genes(vectors)]


def test_slopes_are_fixed_at_three_unless_given_a_range():
    assert {slope for net in ends() for slope in net.slopes} == {3}
    assert [set(net.slopes) for net in ends(slopes=[1, 9])] == [{1}, {5}, {9}]


def test_evolved_renormalisation_scales_only_the_copies():
    factors = [net.coefficients * [1000, -(3000**0.5)] for net in ends(renormalisation="off")]
    np.testing.assert_allclose(factors, 1)
    found = [n.coefficients[2:] / n.coefficients[:2] for n in ends(renormalisation="evolved")]
    np.testing.assert_allclose(found, [[1, 1], [10, 10], [100, 100]])


def test_raw_coefficients_span_twenty_decades():
    found = [net.coefficients for net in ends(renormalisation="raw", slopes=[1, 9])]
    np.testing.assert_allclose(found, np.outer([1e-10, 1, 1e10], np.ones(4)))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"slopes": [5, 1]}, "lowest, highest"), ({"hidden": [200, 200]}, "over the limit")],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        method_for("lander-classic", **settings)
