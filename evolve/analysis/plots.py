"""The look of every figure, and the picture of descents. Nothing here touches pyplot or its rc."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from evolve.analysis.flights import Descent, Flight
from evolve.files import write_atomically
from lander_env.physics import DT, SOFT_SPEED

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, ORANGE, GREEN = COLOURS[:3]
GREY = "#7b8794"
DRAWN_DESCENTS = 40


def new_figure(columns: int = 1, rows: int = 1, height: float = 3.4) -> tuple[Figure, list[Axes]]:
    """A page-wide figure, `height` inches a row, and its axes in reading order."""
    figure = Figure(figsize=(10, height * rows), layout="constrained", facecolor="white")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e4e7eb")
        axes.set_axisbelow(True)
    return figure, panels


def printable(text: str) -> str:
    """SVG cannot hold control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def literal(text: str) -> str:
    """A user's text as matplotlib must get it: `$` starts a formula, and `_` hides a label."""
    shown = printable(text).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def log_scale(axes: Axes, which: str = "y") -> None:
    """Make an axis logarithmic, once its data are drawn. Plain labels draw far faster."""
    axes.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(axes, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    if high < 300 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())


def descents_figure(groups: Mapping[str, Sequence[Descent]]) -> Figure:
    """Up to three groups of descents: unadapted, adapted, and a reference."""
    figure, (whole, last, speeds) = new_figure(3, height=3.8)
    for (name, descents), colour in zip(groups.items(), (ORANGE, BLUE, GREEN), strict=False):
        # One line with gaps draws much faster than many lines.
        paths = [[*_to_the_ground(d), (np.nan, np.nan)] for d in descents[:DRAWN_DESCENTS]]
        altitude, velocity = np.concatenate(paths).T
        for axes in (whole, last):
            axes.plot(
                -velocity,
                altitude,
                color=colour,
                linewidth=0.8,
                alpha=0.6,
                zorder=2 - 0.1 * (colour == GREEN),
            )
        found = np.sort([descent.speed for descent in descents]).clip(0.01, 200.0)
        soft = np.mean([descent.soft for descent in descents])
        label = f"{name}: {100 * soft:.3g}% under {SOFT_SPEED:g} m/s"
        shares = np.linspace(0, 100, len(found) + 1)
        speeds.step([found[0], *found], shares, where="post", color=colour, lw=2, label=label)
    whole.set(title="Descents", xlabel="speed (m/s)", ylabel="altitude (m)", ylim=(0, None))
    last.set(title="The last 10 m", xlabel="speed (m/s)", xlim=(-1, 15), ylim=(0, 10))
    speeds.set(title="Touchdowns", xlabel="speed (m/s)", ylabel="at most this fast (%)")
    for axes in (last, speeds):
        axes.axvline(SOFT_SPEED, color=GREY, linestyle="--", linewidth=1)
    log_scale(speeds, "x")
    figure.legend(loc="outside upper center", ncols=len(groups), frameon=False)
    return figure


def descent_figure(descent: Descent) -> Figure:
    """One descent over time."""
    figure, panels = new_figure(3, height=3.0)
    altitude, velocity = np.transpose(_to_the_ground(descent))
    throttle = 50 * (descent.path[:, -1] + 1)
    panels[0].plot(altitude)
    panels[1].plot(-velocity)
    panels[2].stairs(throttle, fill=True, color=BLUE)
    for axes, label in zip(panels, ("altitude (m)", "speed (m/s)", "throttle (%)"), strict=True):
        axes.set(xlabel=f"step ({DT} s)", ylabel=label)
    return figure


def _to_the_ground(descent: Descent) -> list[Sequence[float]]:
    touchdown = [(0.0, -descent.speed)] if np.isfinite(descent.speed) else []
    return [*descent.path[:, :2].tolist(), *touchdown]


def plot_flights(flights: Sequence[Flight], path: str | os.PathLike[str]) -> None:
    """Save descents and touchdown speeds before and after adaptation, as PNG, SVG or PDF."""
    groups = {"unadapted": [f.before for f in flights], "adapted": [f.after for f in flights]}
    picture = io.BytesIO()
    descents_figure(groups).savefig(picture, format=Path(path).suffix[1:] or "png", dpi=130)
    write_atomically(path, picture.getvalue())
