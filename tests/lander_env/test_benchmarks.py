"""The benchmark harness, on figures that do not depend on a clock."""

import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from benchmarks import __main__ as cli
from benchmarks import harness


def test_a_ratio_above_one_means_faster_in_either_kind_of_unit():
    times = harness.summarise("n", "c", "p", [1, 2, 3, 4, 99], [6, 6, 6])
    rates = harness.summarise("n", "c", "p", [6], [3], unit="steps/s")
    assert (times.ratio, times.spread, times.peer_spread, rates.ratio) == (2, 2 / 3, 0, 2)


def test_contenders_take_turns_and_first_calls_stand_apart(monkeypatch):
    log = []
    costs = {"a": 1.0, "b": 4.0}
    monkeypatch.setattr(harness, "perf_counter", lambda: sum(map(costs.get, log)) + 9 * bool(log))
    (row,) = harness.compare(
        "n", "c", lambda: log.append("a"), {"p": lambda: log.append("b")}, rounds=3
    )
    assert "".join(log) == "ab" + "ab" + "ba" + "ab"
    assert (row.median, row.peer_median, row.first_call, row.ratio) == (1, 4, 10, 4)


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [(2.5e-6, "s", "2.5 µs"), (0.9999, "s", "1 s"), (1.234e8, "steps/s", "123M steps/s")],
)
def test_figures(value, unit, text):
    assert cli.figure(value, unit) == text


def test_stdout_holds_only_json_and_a_missing_peer_is_skipped_aloud(monkeypatch):
    def noisy():
        print("chatter")
        return [harness.summarise("env", "c", "p", [1], [2])]

    def missing():
        raise harness.PeerMissing("install it")

    runs = iter([noisy, missing])
    monkeypatch.setattr(cli, "import_module", lambda _: SimpleNamespace(run=next(runs)))
    result = CliRunner().invoke(cli.main, ["env", "env", "--json"])
    assert [row["ratio"] for row in json.loads(result.stdout)] == [2]
    assert "Skipped env: install it" in result.stderr
