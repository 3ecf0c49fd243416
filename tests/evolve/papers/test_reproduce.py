import re
import shutil

import numpy as np
import pandas as pd
import pytest

from evolve.errors import InputError, RunError
from evolve.net.predict import predict
from evolve.papers import problem_classes, reproduce
from evolve.problems.regression import f


def study(paper, out, **options):
    return reproduce(paper, out, progress=False, **options).read_text()


@pytest.fixture(scope="module")
def landers(tmp_path_factory):
    out = tmp_path_factory.mktemp("landers")
    study("genetic-lander", out, runs=2, generations=20)
    return out


def test_the_lander_report_has_every_figure_and_its_numbers(landers):
    html = (landers / "report.html").read_text()
    assert re.findall(r">Figure (\d)", html) == list("12456")
    assert not re.search(r"""(src|href)=["'](?!data:|#)""", html)
    runs, curves = (pd.read_csv(landers / name) for name in ("runs.csv", "figure-4.csv"))
    last = curves[curves.generation == 20].set_index("arm").mean_speed
    means = runs.groupby("arm").touchdown_speed.mean()
    assert len(means) == 10
    np.testing.assert_allclose(means, last[means.index], rtol=1e-4)


def test_an_extended_study_equals_a_longer_one_and_repeats_no_run(landers, tmp_path):
    study("genetic-lander", tmp_path, runs=1, generations=20, workers=1)
    first = {path: path.stat().st_mtime_ns for path in tmp_path.glob("checkpoints/*")}
    study("genetic-lander", tmp_path, runs=2, resume=True)
    for name in ("claims.csv", "runs.csv", "figure-2.csv", "figure-4.csv"):
        assert (tmp_path / name).read_text() == (landers / name).read_text()
    assert first == {path: path.stat().st_mtime_ns for path in first}


@pytest.mark.parametrize(
    ("paper", "options", "cause"),
    [
        ("genetic-lander", {}, "holds an earlier run"),
        ("genetic-lander", {"resume": True, "runs": 1}, "runs was 2"),
        ("genetic-lander", {"resume": True, "generations": 5}, "generations was 20"),
        ("problem-classes", {"resume": True}, "holds genetic-lander"),
    ],
)
def test_earlier_results_are_never_lost(paper, options, cause, landers, tmp_path):
    out = shutil.copytree(landers, tmp_path / "copy")
    with pytest.raises(RunError, match=cause):
        study(paper, out, **options)
    assert (out / "report.html").read_bytes() == (landers / "report.html").read_bytes()


@pytest.mark.parametrize(
    ("paper", "options"),
    [("lander", {}), ("genetic-lander", {"runs": 0}), ("genetic-lander", {"workers": -1})],
)
def test_bad_arguments_write_nothing(paper, options, tmp_path):
    with pytest.raises(InputError):
        study(paper, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_problem_classes_report_has_every_figure_and_its_numbers(tmp_path):
    html = study("problem-classes", tmp_path, runs=1, generations=10)
    assert re.findall(r">(Figure \d|Table \d)", html) == [
        "Figure 2",
        "Figure 3",
        "Table 1",
        "Figure 4",
    ]
    errors = pd.read_csv(tmp_path / "figures-3-and-4.csv")
    assert errors.groupby(["arm", "start"]).size().tolist() == [11] * 11
    yardstick = errors[errors.arm == "specialists"].set_index("a").mse
    np.testing.assert_allclose(errors.normalised, errors.mse / errors.a.map(yardstick), rtol=1e-4)
    assert set(pd.read_csv(tmp_path / "claims.csv").verdict) == {"not shown"}  # of a single run


def test_errors_are_mean_squares_in_the_functions_own_units():
    rng = np.random.default_rng(0)
    course = problem_classes.PaperSets([0.3], rng)
    net, (sets,) = course.founder(rng, (8,)), course.members
    genes, x, y = course.learn(net, sets, 300), sets.test[:, :8].copy(), np.empty((96, 1), "f")
    predict(net.net, genes, x, y)
    expected = np.mean((y[:, 0] - f(0.3, x)) ** 2)
    assert course.error(net, genes, sets.test) == pytest.approx(expected, rel=1e-3)
