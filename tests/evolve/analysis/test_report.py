import json
import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import evolve
from evolve.analysis import report, waiting
from evolve.net.genome import BIAS
from evolve.pages.diagram import draw_net
from evolve.pages.page import as_text

SVG = "{http://www.w3.org/2000/svg}"
QUICK = {"generations": 2, "population": 1, "lifetime": 0.3, "hidden": [8], "progress": False}


def opened(run):
    """A run's report, its drawings, and its summary."""
    html = (run / "report.html").read_text("utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
    drawings = [ElementTree.fromstring(b64decode(source.split(",")[1])) for source in sources]
    return html, drawings, json.loads((run / "summary.json").read_text("utf-8"))


def family(offsets=0.0, gains=0.0, noise=0.0, twists=0.0):
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(60), 100)
    x, (offset, gain) = rng.uniform(-1, 1, len(unit)), rng.normal(size=(2, 60))[:, unit]
    y = np.sin(3 * x) + offsets * offset + gains * gain * x + noise * rng.normal(size=len(x))
    z = rng.uniform(-1, 1, len(x))
    more = {"z": z, "y": y + twists * gain * x * z} if twists else {"y": y}
    return pd.DataFrame({"unit": unit, "x": x, **more})


def test_labelled(regression_model):
    html, drawings, summary = opened(regression_model.parent)
    assert f"from {as_text(summary['mse_unadapted'])} to {as_text(summary['mse'])}" in html
    assert len(drawings) == 3


def test_lander_beside_its_ceiling(lander_model):
    html, drawings, summary = opened(lander_model.parent)
    assert f"{summary['adapted']['soft']:.1%} of descents" in html
    assert re.search(r"braking law[^<]*</td><td>100.0%", html)
    assert len(drawings) == 3


def test_classic_with_several_seeds(tmp_path, monkeypatch):
    calls, write = [], report.write_report
    monkeypatch.setattr(report, "write_report", lambda *arguments: calls.append(arguments))
    evolve.run("lander-classic", out=tmp_path, generations=3, seeds=3, progress=False)
    *arguments, searches, summary = calls[0]
    times = waiting.summary(list(searches.values()))
    write(*arguments, searches, summary | {"waiting_time": times})
    html, drawings, summary = opened(tmp_path)
    assert f"touches down at {summary['touchdown_speed']:.3g} m/s" in html
    assert times["qualities"][0]["verdict"] in html
    assert len(drawings) == 3


def test_any_other_problem_lists_its_scores(tmp_path):
    evolve.run("gym:CartPole-v1", out=tmp_path, generations=1, progress=False)
    html, drawings, summary = opened(tmp_path)
    assert f"<td>mean_return</td><td>{as_text(summary['mean_return'])}</td>" in html
    assert len(drawings) == 2


@pytest.mark.parametrize(
    ("differences", "verdict"),
    [
        ({"noise": 0.3}, '"verdict bad">Adaptation does not help for y'),
        ({"gains": 1.0, "noise": 0.1}, '"verdict bad">Adaptation helps .* mixed-effects model is'),
        ({"twists": 1.0}, '"verdict">Adaptation helps .* times as much'),
    ],
)
def test_the_verdict_follows_how_the_units_differ(differences, verdict, tmp_path):
    evolve.run(family(**differences), out=tmp_path, unit="unit", target="y", **QUICK)
    assert re.search(verdict, opened(tmp_path)[0])


@pytest.mark.filterwarnings("error")
def test_users_names_stay_text(tmp_path):
    x, y = "<b>$\\no$ 温度\x07", "<script>$a^$&"
    frame = family(gains=1.0).rename(columns={"x": x, "y": y})
    frame["unit"] = "<i>" + frame["unit"].astype(str)
    evolve.run(frame, out=tmp_path, unit="unit", target=y, **QUICK)
    html, drawings, _ = opened(tmp_path)
    assert not re.search("<(b|i|script)>", html)
    assert {y, "<b>$\\no$ 温度"} <= {text.text for text in drawings[-1].iter(f"{SVG}text")}


def test_the_drawing_holds_every_weight_slope_and_plastic_bias(regression_model):
    model = evolve.Model.load(regression_model)
    genome = model.genome
    drawing = ElementTree.fromstring(draw_net(genome, model.inputs, model.outputs, {}))
    kinds = [path.get("class") for path in drawing.findall(f"{SVG}path")]
    drawn = genome.sources != BIAS
    assert len(kinds) == drawn.sum()
    assert sum("negative" in kind for kind in kinds) == np.sum(genome.weights[drawn] < 0)
    slopes = [float(text.text) for text in drawing.findall(f"{SVG}text[@class='slope']")]
    assert slopes == pytest.approx(genome.slopes, rel=0.01)
    plastic = drawing.findall(f"{SVG}rect[@class='plastic']")
    assert len(plastic) == np.count_nonzero(genome.step_sizes[~drawn]) > 0


def test_the_report_scores_first_rows_coverage_and_the_worst_units(tmp_path):
    """With the shape known, an offset from k samples leaves about σ²(1 + 1/k)."""
    frame = family(offsets=1.0, noise=0.5)
    frame.loc[frame.unit == 17, "y"] += 3 * np.cos(9 * frame.x)
    summary = evolve.run(frame, out=tmp_path, unit="unit", target="y", **QUICK)
    html = opened(tmp_path)[0]
    rows = {way: re.search(f"<td>{way} rows</td>(.*)</tr>", html)[1] for way in ("random", "first")}
    _, mixed, ours, _, held = re.findall("<td>([^<]*)", rows["random"])
    assert ours == f"{as_text(summary['mse'])} ± {as_text(summary['mse_standard_error'], 2)}"
    assert float(mixed.split()[0]) == pytest.approx(1.1 * (0.25 + 4.5 / 60), rel=0.15)
    assert 87 < float(held.split()[0]) < 93
    assert as_text(summary["mse_first_rows"]) in rows["first"]
    assert re.search(r"Worst units.*\n<tr><td>17</td>", html)
