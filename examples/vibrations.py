"""A family with an unknown frequency, which plastic weights and linear contexts learn together.

python -m evolve run examples.vibrations:Vibrations --out runs/vibrations
"""

import numpy as np


class Vibrations:
    """A struck beam rings at its own frequency, with an amplitude and a phase from the blow."""

    inputs = ("milliseconds",)
    outputs = ("micrometres",)

    def sample(self, rng, n):
        amplitude, hertz, phase = rng.uniform([5, 120, 0], [20, 200, 2 * np.pi])
        t = rng.uniform(0, 10, n)
        ringing = amplitude * np.exp(-t / 20) * np.sin(2 * np.pi * hertz * t / 1000 + phase)
        return t, ringing + rng.normal(0, 0.05, n)
