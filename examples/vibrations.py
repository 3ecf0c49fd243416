"""A family with an unknown frequency, which linear contexts alone cannot follow from few samples.

python -m evolve run examples.vibrations:Vibrations --samples 6 --out runs/vibrations
"""

import numpy as np


class Vibrations:
    """A struck beam rings at its own frequency, and with the amplitude that the blow gave it."""

    inputs = ("milliseconds",)
    outputs = ("micrometres",)

    def sample(self, rng, n):
        amplitude, hertz = rng.uniform(5, 20), rng.uniform(80, 240)
        t = rng.uniform(0, 10, n)
        ringing = amplitude * np.exp(-t / 20) * np.sin(2 * np.pi * hertz * t / 1000)
        return t, ringing + rng.normal(0, 0.05, n)
