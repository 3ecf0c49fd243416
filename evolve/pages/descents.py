"""Pictures of a lander's descents."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from evolve.files import write_atomically
from evolve.pages.plots import BLUE, GREEN, GREY, ORANGE, log_scale, new_figure
from evolve.plants.flights import Descent, Flight
from lander_env.physics import DT, SOFT_SPEED

DRAWN_DESCENTS = 40
HEADROOM = 1.07  # times the highest start


def descents_figure(groups: Mapping[str, Sequence[Descent]]) -> Figure:
    """Up to three groups of descents: unadapted, adapted, and a reference."""
    figure, (*panels, speeds) = new_figure(len(groups) + 1, height=3.8)
    colours = (ORANGE, BLUE, GREEN)
    top = HEADROOM * max(d.path[0, 0] for group in groups.values() for d in group[:DRAWN_DESCENTS])
    for (name, descents), axes, colour in zip(groups.items(), panels, colours, strict=False):
        # One line with gaps draws much faster than many lines.
        paths = [[*_to_the_ground(d), (np.nan, np.nan)] for d in descents[:DRAWN_DESCENTS]]
        altitude, velocity = np.concatenate(paths).T
        axes.plot(-velocity, altitude.clip(0), color=colour, linewidth=0.7, alpha=0.7)
        hard = [d.speed for d in descents[:DRAWN_DESCENTS] if not d.soft]
        axes.plot(hard, np.zeros(len(hard)), "kx", clip_on=False, in_layout=False, zorder=3)
        # On a square-root scale the last metres show, and steady braking is a straight line.
        axes.set_yscale("function", functions=(lambda h: np.sqrt(np.abs(h)), np.square))
        soft = 100 * np.mean([descent.soft for descent in descents])
        axes.set_title(f"{name}\n{soft:.3g}% under {SOFT_SPEED:g} m/s", color=colour)
        axes.set(xlabel="speed (m/s)", ylim=(0, top), yticks=_altitude_ticks(top))
        axes.sharex(panels[0])
        axes.label_outer()
        found = np.sort([descent.speed for descent in descents]).clip(0.05, 200.0)
        shares = np.linspace(0, 100, len(found) + 1)
        speeds.step([found[0], *found], shares, where="post", color=colour, linewidth=2)
    panels[0].autoscale(axis="x")
    panels[0].set_ylabel("altitude (m)")
    speeds.set(title="touchdowns", xlabel="speed (m/s)", ylabel="at most this fast (%)")
    speeds.axvline(SOFT_SPEED, color=GREY, linestyle="--", linewidth=1)
    log_scale(speeds, "x")
    return figure


def _altitude_ticks(top: float) -> list[float]:
    """Round numbers that are about evenly spaced on a square-root scale."""
    return sorted({float(f"{height:.1g}") for height in top * np.linspace(0, 0.9, 5) ** 2})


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
