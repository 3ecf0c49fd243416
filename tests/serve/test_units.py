"""Concurrency."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from evolve import WINDOW
from tests.serve.helpers import X, running, samples


def test_a_prediction_never_sees_half_an_update(folder):
    data = [samples(seed, WINDOW) for seed in (0, 1)]
    data[1][1][:] += 1.0
    # With a cache of one, the other unit keeps this one coming from the store.
    with running(folder, cache=1) as (_, client), ThreadPoolExecutor(3) as pool:
        unit, other = client.unit("regression", "u"), client.unit("regression", "other")
        states = []
        for x, y in data:
            unit.adapt(x, y)
            states.append(unit.predict(X).tobytes())

        def flip():
            for turn in range(60):
                unit.adapt(*data[turn % 2])
                assert unit.predict(X).tobytes() == states[turn % 2]

        def watch():
            seen = set()
            while not flipping.done():
                seen.add(unit.predict(X).tobytes())
                other.predict(X)
            return seen

        flipping = pool.submit(flip)
        watchers = [pool.submit(watch) for _ in range(2)]
        flipping.result()
        assert watchers[0].result() | watchers[1].result() == set(states)


def test_concurrent_changes_to_a_unit_all_count(client, name):
    names, (x, y) = [name + "a", name + "b"], samples(0, 1)

    def adapt(turn):
        client.adapt_fleet("regression", names[:: (-1) ** turn], [x, x], [y, y])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(adapt, range(40)))
    for info in (client.unit("regression", each).info() for each in names):
        assert (info.revision, info.adaptation.samples) == (40, 40)


def test_concurrent_repeats_of_a_call_count_once(client, name):
    unit = client.unit("regression", name)
    with ThreadPoolExecutor(8) as pool:
        reports = set(pool.map(lambda _: unit.adapt(*samples(0), 2000, request_id="r"), range(8)))
    assert [report.samples for report in reports] == [10]
    assert unit.info().revision == 1


def test_the_same_name_under_two_models_is_two_units(client, name):
    before = client.unit("lander", name).predict([50.0, -10.0, 20.0])
    client.unit("regression", name).adapt(*samples(0))
    np.testing.assert_array_equal(client.unit("lander", name).predict([50.0, -10.0, 20.0]), before)
