"""The lander family: its nets, its validation, and its part of the report."""

from evolve.problems.lander.family import SCALING, Lander, LanderSettings

__all__ = ["SCALING", "Lander", "LanderSettings"]
