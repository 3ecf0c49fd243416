"""The look of every figure. Nothing here touches pyplot or its rc.

Users' names belong in a page's captions, not in figures: matplotlib takes `$` for a formula, and
its font lacks many scripts.
"""

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, ORANGE, GREEN = COLOURS[:3]
GREY = "#7b8794"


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


def log_scale(axes: Axes, which: str = "y") -> None:
    """Make an axis logarithmic, once its data are drawn. Plain labels draw far faster."""
    axes.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(axes, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    if high < 8 * low:
        axis.set_major_locator(MaxNLocator(5))
    elif high < (300 if which == "y" else 30) * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())
