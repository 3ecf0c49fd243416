"""sb3-contrib's RecurrentPPO on families of plants: the mean return of a plant's first episode.

`python -m benchmarks.venvs recurrent_ppo ENV_ID ...`. Actions must be a flat Box.
"""

from time import process_time

import click
import gymnasium
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from sb3_contrib.ppo_recurrent import MlpLstmPolicy
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.episodes import UNSEEN, mean_and_error, play

VALIDATION = range(500_000, 500_200)


class WithHistory(gymnasium.Wrapper):
    """Appends the observation's last change and the last action, which identify the plant."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        size = 2 * env.observation_space.shape[0] + env.action_space.shape[0]
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,))

    def reset(self, **options):
        self._last, info = self.env.reset(**options)
        return self._view(self._last, np.zeros(self.action_space.shape)), info

    def step(self, action):
        observation, *rest = self.env.step(action)
        return self._view(observation, action), *rest

    def _view(self, observation: np.ndarray, action: np.ndarray) -> np.ndarray:
        change, self._last = observation - self._last, observation.copy()
        return np.concatenate([observation, change, action], dtype=np.float32)


class FusedPolicy(MlpLstmPolicy):
    """The stock policy, with one LSTM call for a batch in place of one for each step.

    The buffer cuts sequences where episodes start, so only a first step can need a reset.
    """

    @staticmethod
    def _process_sequence(features, lstm_states, episode_starts, lstm):
        kept = 1 - episode_starts.reshape(1, lstm_states[0].shape[1], -1)[..., :1]
        states = tuple(kept * state for state in lstm_states)
        return MlpLstmPolicy._process_sequence(features, states, 0 * episode_starts, lstm)


class Agent:
    """A trained model's deterministic policy."""

    def __init__(self, model: RecurrentPPO) -> None:
        self.model = model

    def reset(self) -> None:
        self.state = None

    def predict(self, observation: np.ndarray) -> np.ndarray:
        scaled = self.model.get_vec_normalize_env().normalize_obs(observation)
        action, self.state = self.model.predict(scaled, self.state, deterministic=True)
        return action


def train(
    env_id: str,
    steps: int,
    envs: int,
    learning_rate: float,
    lstm: int,
    log_std: float,
    **settings: float,
) -> RecurrentPPO:
    plants = make_vec_env(lambda: WithHistory(gymnasium.make(env_id)), envs)
    model = RecurrentPPO(
        FusedPolicy,
        VecNormalize(plants, gamma=settings["gamma"]),
        learning_rate=lambda remaining: learning_rate * max(remaining, 0),
        policy_kwargs={
            "lstm_hidden_size": lstm,
            "net_arch": [64],
            "activation_fn": torch.nn.ReLU,
            "ortho_init": False,
            "log_std_init": log_std,
        },
        device="cpu",
        **settings,
    )
    return model.learn(steps)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("env_ids", nargs=-1, required=True)
@click.option("--validate", is_flag=True, help="Score on other plants, to choose settings.")
@click.option("--steps", default=1_000_000)
@click.option("--seed", default=0)
@click.option("--envs", default=32)
@click.option("--n-steps", default=64, help="Of each env, between updates.")
@click.option("--batch-size", default=512)
@click.option("--n-epochs", default=10)
@click.option("--learning-rate", default=6e-4, help="It falls linearly to zero.")
@click.option("--gamma", default=0.95)
@click.option("--gae-lambda", default=0.9)
@click.option("--lstm", default=64, help="The size of the actor's and of the critic's.")
@click.option("--log-std", default=-0.7, help="Of the exploration, at first.")
def main(env_ids: tuple[str, ...], validate: bool, **settings: float) -> None:
    torch.set_num_threads(1)
    for env_id in env_ids:
        started = process_time()
        agent = Agent(train(env_id, **settings))
        seconds = process_time() - started
        env = WithHistory(gymnasium.make(env_id))
        returns = play(env, agent, VALIDATION if validate else UNSEEN)
        click.echo(f"| {env_id} | {mean_and_error(returns)} | {seconds:.0f} CPU s of training |")


if __name__ == "__main__":
    main()
