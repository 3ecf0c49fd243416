"""The first episode of each plant of a Gymnasium family, played alike by every contender."""

from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np

UNSEEN = range(1_000_000, 1_002_000)  # nothing is trained or tuned on these seeds


def play(
    env: gymnasium.Env, controller: Any, seeds: Iterable[int] = UNSEEN, *, adapt: bool = False
) -> np.ndarray:
    """Each seed's return.

    The controller needs `reset` and `predict`, as in `evolve.Controller`. With `adapt`, its
    `adapt_to_transitions` is called after every step.
    """
    returns = []
    for seed in seeds:
        observation, _ = env.reset(seed=seed)
        controller.reset()
        total, over = 0.0, False
        while not over:
            action = controller.predict(observation)
            following, reward, terminated, truncated, _ = env.step(action)
            if adapt:
                controller.adapt_to_transitions(observation, action, following)
            observation, total, over = following, total + float(reward), terminated or truncated
        returns.append(total)
    return np.array(returns)


def mean_and_error(returns: np.ndarray) -> str:
    """The mean ± its standard error."""
    return f"{returns.mean():.4g} ± {returns.std(ddof=1) / np.sqrt(len(returns)):.2g}"
