"""A policy's test scores, and their part of the report."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evolve.model import Model
from evolve.pages.page import Page, as_text
from evolve.problems.gym.episodes import Episode
from evolve.problems.gym.transitions import Transitions
from evolve.shapes import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Z = 1.96  # standard errors in half of a 95% interval
TAIL = 0.05  # of the gains is also tried winsorised: one runaway plant would hide any difference
WORST = 5  # plants in the table
DRAWN = 4  # the most observations, and half as many actions, in the trajectories
LABELS = ("adapting", "predict alone")

Played = Sequence[Episode]


def returns(episodes: Played) -> Array:
    return np.array([episode.rewards.sum() for episode in episodes])


def standard_error(values: Array) -> Any:
    return values.std(axis=0, ddof=1) / np.sqrt(len(values))


def pays(adapted: Array, unadapted: Array) -> bool:
    """Whether returns on the same plants are higher beyond chance."""
    gains = adapted - unadapted
    held = gains.clip(*np.quantile(gains, [TAIL, 1 - TAIL]))
    return bool(gains.mean() > 0 and any(g.mean() > Z * standard_error(g) for g in (gains, held)))


def one_step_errors(model: Model, episodes: Played) -> list[Array]:
    """Each moving observation's root mean square: with adaptation, without, and of its change."""
    assert model.genome.dynamics
    table, dynamics = Transitions.of(episodes), model.genome.dynamics
    scales = dynamics.genome.output_scales.astype(float)
    errors = [table.replayed(model.genome, adapts).misses * scales for adapts in (True, False)]
    errors.append((table.following - table.observations)[:, dynamics.moving])
    return [np.sqrt(np.mean(error**2, axis=0)) for error in errors]


def scores(model: Model, played: Played, unadapted: Played = ()) -> dict[str, Any]:
    own = returns(played)
    found = {
        "mean_return": float(own.mean()),
        "standard_error": float(standard_error(own)),
        "worst_return": float(own.min()),
        "episodes": len(own),
    }
    if not unadapted:
        return found
    assert model.genome.dynamics
    others, errors = returns(unadapted), one_step_errors(model, played)[0]
    errors /= model.genome.dynamics.genome.output_scales
    return found | {
        "unadapted_return": float(others.mean()),
        "adaptation_pays": pays(own, others),
        "one_step_error": float(np.sqrt(np.mean(errors**2))),
    }


def add_findings(page: Page, model: Model, seeds: Sequence[int], *played: Played) -> None:
    """`played` are the episodes of these seeds with adaptation, and without."""
    assert model.genome.dynamics
    adapted, unadapted = map(returns, played)
    gain = adapted - unadapted
    finding = "pays" if pays(adapted, unadapted) else "shows no gain"
    finding = "does harm" if pays(unadapted, adapted) else finding
    page.verdict(
        f"Adaptation {finding}: a new plant's first episode returns {_interval(adapted)}, against "
        f"{_interval(unadapted)} with predict alone. The gain is {_interval(gain)}.",
        good=finding == "pays",
    )
    page.paragraph(
        f"The exported file played {len(seeds)} plants that the search never saw, in ONNX Runtime. "
        f"Adaptation did better on {np.mean(gain > 0):.0%} of them. Intervals are 95% ones, of the "
        "mean."
    )
    page.figure(_returns_figure(played), "The mean return so far, and each step's mean reward.")
    names = [model.inputs[column] for column in model.genome.dynamics.moving]
    page.table(
        ["Observation", "One-step error, adapting", "Not adapting", "Change in a step"],
        zip(names, *one_step_errors(model, played[0]), strict=True),
        "How well the learnt dynamics predict the adapting episodes: root mean squares, in the "
        "observation's own units. Sensor noise is part of each.",
    )
    order = np.argsort(adapted)
    page.table(
        ["reset(seed=…)", "Return, adapting", "Predict alone", "Steps"],
        [
            (str(seeds[k]), adapted[k], unadapted[k], len(played[0][k].rewards))
            for k in order[:WORST]
        ],
        "The worst plants.",
    )
    shown = {"worst": order[0], "median": order[len(order) // 2], "best": order[-1]}
    page.figure(
        _trajectories_figure(model, {name: [p[k] for p in played] for name, k in shown.items()}),
        "Three plants, by their return with adaptation.",
    )


def _interval(values: Array) -> str:
    return f"{as_text(values.mean())} ± {as_text(Z * standard_error(values), 2)}"


def _returns_figure(played: Sequence[Played]) -> "Figure":
    from evolve.pages import plots

    figure, panels = plots.new_figure(2)
    longest = max(len(episode.rewards) for episodes in played for episode in episodes)
    for episodes, label in zip(played, LABELS, strict=True):
        rewards = np.array([np.pad(e.rewards, (0, longest - len(e.rewards))) for e in episodes])
        for axes, values in zip(panels, (rewards.cumsum(axis=1), rewards), strict=True):
            mean, half = values.mean(axis=0), Z * standard_error(values)
            axes.plot(np.arange(longest) + 1, mean, label=label if axes is panels[0] else None)
            axes.fill_between(np.arange(longest) + 1, mean - half, mean + half, alpha=0.25)
    panels[0].set(xlabel="step", ylabel="return so far")
    panels[1].set(xlabel="step", ylabel="reward")
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return figure


def _trajectories_figure(model: Model, plants: dict[str, Played]) -> "Figure":
    from evolve.pages import plots

    inputs, outputs = model.inputs[:DRAWN], model.outputs[: DRAWN // 2]
    names = inputs + outputs
    figure, panels = plots.new_figure(len(plants), len(names), height=1.6)
    for column, (title, episodes) in enumerate(plants.items()):
        own = panels[column :: len(plants)]
        for episode, label, order in zip(episodes, LABELS, (3, 2), strict=True):
            lines = [*episode.observations.T[: len(inputs)], *episode.actions.T[: len(outputs)]]
            for axes, line in zip(own, lines, strict=True):
                axes.plot(line, lw=1.2, zorder=order, label=label if axes is panels[0] else None)
        own[0].set_title(title)
        own[-1].set_xlabel("step")
    for axes, name in zip(panels[:: len(plants)], names, strict=True):
        axes.set_ylabel(name)
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return figure
