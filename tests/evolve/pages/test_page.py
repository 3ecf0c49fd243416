import matplotlib
import numpy as np
import pytest
from matplotlib.image import imread

from evolve.pages import descents, plots
from evolve.pages.page import Page, as_text
from evolve.plants.flights import Descent, Flight

HOSTILE = '"><script>alert(1)</script>{{ 7 * 7 }}'


def test_text_stays_text_in_every_block():
    page = Page(HOSTILE)
    for add in (page.section, page.paragraph, page.verdict):
        add(HOSTILE)
    page.bullets([HOSTILE])
    page.table([HOSTILE], [[HOSTILE]], HOSTILE)
    page.drawing(b"<svg/>", HOSTILE)
    assert "<script" not in page.html()
    assert page.html().count("&#34;&gt;&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}") == 11


@pytest.mark.parametrize(
    ("value", "text"),
    [(2914.2, "2,910"), (1.2345e-5, "1.23e-05"), (np.int32(12345), "12,345"), (None, "–")],
)
def test_numbers(value, text):
    assert as_text(value) == text


@pytest.mark.filterwarnings("error")
def test_panels_keep_their_width_when_no_touchdown_is_hard():
    soft = [Descent(np.array([[900.0, 0, 9, 0], [400, -50, 9, 0]]), 0.5, 1.0)]
    figure = descents.descents_figure({"a": soft, "b": soft, "c": soft})
    figure.draw_without_rendering()
    assert min(axes.get_position().width for axes in figure.axes) > 0.15


def test_plot_flights_draws_both_groups_and_leaves_matplotlib_alone(tmp_path):
    path = np.array([[900.0, 0, 9, 0], [400, -50, 9, 0], [5, -6, 9, 0]])
    flights = [
        Flight({}, Descent(path * 1.1, s, 1.0), Descent(path, 0.0, 1.0)) for s in (9, np.inf)
    ]
    before = dict(dict.items(matplotlib.rcParams))
    descents.plot_flights(flights, tmp_path / "flights.png")
    assert dict(dict.items(matplotlib.rcParams)) == before
    pixels = imread(tmp_path / "flights.png")[..., :3]
    for colour in (plots.BLUE, plots.ORANGE):
        assert np.isclose(pixels, matplotlib.colors.to_rgb(colour), atol=0.01).all(-1).sum() > 300
