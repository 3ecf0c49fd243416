"""A family of one's own: thermistors, each with its own resistance and B value.

python -m evolve run examples.thermistors:Thermistors --samples 3 --out runs/thermistors
"""

import numpy as np


class Thermistors:
    inputs = ("log_ohms",)
    outputs = ("celsius",)

    def sample(self, rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw one thermistor, and return `n` readings of it."""
        ohms_at_25, b = rng.normal(10_000, 500), rng.normal(3_950, 100)
        celsius = rng.uniform(-20, 100, n)
        log_ohms = np.log(ohms_at_25) + b * (1 / (celsius + 273.15) - 1 / 298.15)
        return log_ohms, celsius + rng.normal(0, 0.02, n)
