"""`dynamics`: an adaptive policy for a Gymnasium family, trained on its learnt dynamics."""

from evolve.methods.dynamics.method import DynamicsMethod

__all__ = ["DynamicsMethod"]
