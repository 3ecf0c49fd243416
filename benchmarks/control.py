"""A whole control step in process, beside one call of the same policy in ONNX Runtime."""

from itertools import cycle
from tempfile import TemporaryDirectory

import gymnasium

import evolve
from benchmarks.harness import Row, compare
from benchmarks.predict import session

ENV = "examples.dc_motor:DcMotor-v0"


def run() -> list[Row]:
    with TemporaryDirectory() as out:
        evolve.run(f"gym:{ENV}", out, generations=2, lifetime=0.2, progress=False)
        unit = evolve.Controller.load(f"{out}/model.onnx", window=evolve.MAX_WINDOW)
    env, log = gymnasium.make(ENV, max_episode_steps=5_000), []
    (observation, _), over = env.reset(seed=0), False
    while not over:  # which fills the window
        action = unit.predict(observation)
        following, _, _, over, _ = env.step(action)
        unit.adapt_to_transitions(observation, action, following)
        log.append((observation, action, following))
        observation = following
    transitions, peer = cycle(log), session(unit.model.to_bytes(), 1)

    def step() -> evolve.Adaptation:
        observation, action, following = next(transitions)
        unit.predict(observation)
        return unit.adapt_to_transitions(observation, action, following)

    x = {"input": observation[None]}
    rows = compare(
        "control step",
        f"DC motor, {unit.model.weights:,} weights, full window",
        step,
        {"ONNX Runtime": lambda: peer.run(["output"], x)},
        note="Ours predicts and adapts; theirs only predicts",
    )
    assert step().samples > evolve.WINDOW
    return rows
