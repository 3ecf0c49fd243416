"""Evolve a tiny net for a family of problems, and adapt it to each unit in a few steps."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evolve.adaptation import MAX_STEPS, MAX_WINDOW, WINDOW, Adaptation, check_steps
from evolve.errors import InputError, ModelError, QuickstudyError, RunError, Stopped

if TYPE_CHECKING:
    from evolve.adapt.state import UnitState, advance
    from evolve.analysis.flights import fly
    from evolve.analysis.plots import plot_flights
    from evolve.controller import Controller
    from evolve.net.model import Model
    from evolve.net.runtime import Runtime
    from evolve.runs.run import run

# Loaded on first use, so that `--help` and the service import only what they need.
_HOMES = {
    "Controller": "controller",
    "Model": "net.model",
    "Runtime": "net.runtime",
    "UnitState": "adapt.state",
    "advance": "adapt.state",
    "fly": "analysis.flights",
    "plot_flights": "analysis.plots",
    "run": "runs.run",
}

__all__ = [
    "MAX_STEPS",
    "MAX_WINDOW",
    "WINDOW",
    "Adaptation",
    "Controller",
    "InputError",
    "Model",
    "ModelError",
    "QuickstudyError",
    "RunError",
    "Runtime",
    "Stopped",
    "UnitState",
    "advance",
    "check_steps",
    "fly",
    "plot_flights",
    "run",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'evolve' has no attribute {name!r}")
        return getattr(import_module(f"evolve.{_HOMES[name]}"), name)
