"""The lander family: its nets, its validation, and its part of the report."""

from evolve.problems.lander.family import Lander, LanderSettings, scaling

__all__ = ["Lander", "LanderSettings", "scaling"]
