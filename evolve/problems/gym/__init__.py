"""`gym:ENV_ID`: a policy for a Gymnasium env."""

from evolve.problems.gym.family import GymProblem

__all__ = ["GymProblem"]
