"""Families whose members give labelled samples: tables, formulas and users' simulators."""

from evolve.problems.labelled.family import Labelled, LabelledSettings
from evolve.problems.labelled.members import Members
from evolve.problems.labelled.sampled import Sampled, SampledSettings

__all__ = ["Labelled", "LabelledSettings", "Members", "Sampled", "SampledSettings"]
