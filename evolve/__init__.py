"""Evolve a tiny net for a family of problems, and adapt it to each unit in a few steps."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evolve.adaptation import (
    LEVEL,
    MAX_STEPS,
    MAX_WINDOW,
    STEPS,
    WINDOW,
    Adaptation,
    check_level,
    check_steps,
)
from evolve.errors import InputError, ModelError, QuickstudyError, RunError, Stopped
from evolve.files import make_folder, sync_folder, write_atomically

if TYPE_CHECKING:
    from evolve.adapt.state import UnitState, advance
    from evolve.codings import Coding, coded
    from evolve.controller import Controller
    from evolve.kernels.jit import announce_compiling
    from evolve.model import Model
    from evolve.pages.descents import plot_flights
    from evolve.plants.flights import fly
    from evolve.runs.run import run
    from evolve.shapes import as_rows, is_plain

# Loaded on first use, so that `--help` and the service import only what they need.
_HOMES = {
    "adapt.state": ("UnitState", "advance"),
    "codings": ("Coding", "coded"),
    "controller": ("Controller",),
    "kernels.jit": ("announce_compiling",),
    "model": ("Model",),
    "pages.descents": ("plot_flights",),
    "plants.flights": ("fly",),
    "runs.run": ("run",),
    "shapes": ("as_rows", "is_plain"),
}

__all__ = [
    "LEVEL",
    "MAX_STEPS",
    "MAX_WINDOW",
    "STEPS",
    "WINDOW",
    "Adaptation",
    "Coding",
    "Controller",
    "InputError",
    "Model",
    "ModelError",
    "QuickstudyError",
    "RunError",
    "Stopped",
    "UnitState",
    "advance",
    "announce_compiling",
    "as_rows",
    "check_level",
    "check_steps",
    "coded",
    "fly",
    "is_plain",
    "make_folder",
    "plot_flights",
    "run",
    "sync_folder",
    "write_atomically",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"evolve.{home}"), name)
        raise AttributeError(f"module 'evolve' has no attribute {name!r}")
