"""Pictures, the window and recordings."""

import subprocess
import sys

import gymnasium
import numpy as np
import pygame
import pytest
from gymnasium.error import ResetNeeded
from moviepy import VideoFileClip

from lander_env import LanderEnv
from lander_env import rendering as r
from lander_env.episode import Constants, Plant, Snapshot, State

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SCENE, PANEL = np.s_[:, : r.PANEL_X], np.s_[:, r.PANEL_X :]


def picture(actions=(), **settings):
    env = LanderEnv(render_mode="rgb_array", **settings)
    env.reset(seed=0)
    for action in actions:
        env.step([action])
    return env.render()


def where(image, colour):
    return (image == colour).all(axis=-1)


def test_the_craft_is_seen_to_move_from_1000_m_to_the_last_centimetres():
    plant, constants, rows = Plant(1.5, 1, 1000, 100, np.inf, 1), Constants(10, 0.5, 0), []
    for altitude in (5000, 1000, 500, 100, 10, 2, 1, 0.5, 0.1):
        view = Snapshot(plant, constants, State(altitude, -1, 50, 0, 3))
        rows.append(np.nonzero(where(r.frame(view)[SCENE], r.GOLD))[0].mean())
    assert rows[0] == rows[1] > 20  # a craft that climbs stays in the picture
    assert np.diff(rows[1:]).min() > 10


def test_the_flame_and_the_gauges_follow_the_engine():
    off, half, full = (picture([action], fuel=10) for action in (-1.0, 0.0, 1.0))
    flames = [where(image[SCENE], r.ORANGE).sum() for image in (off, half, full)]
    assert 0 == flames[0] < flames[1] < flames[2]
    for colour, shares in ((r.ORANGE, [0, 0.5, 1]), (r.BLUE, [1, 0.75, 0.5])):
        bars = np.array([where(image[PANEL], colour).sum() for image in (off, half, full)])
        assert bars / bars.max() == pytest.approx(shares, abs=0.02)
    assert not where(picture([1.0], fuel=0), r.ORANGE).any()


def test_the_outcome_and_a_fault_are_shown():
    soft, hard = picture([-1.0], altitude=0.1), picture([-1.0] * 2, altitude=0.7)
    assert where(soft[SCENE], r.GREEN).any()
    assert not where(soft, r.RED).any()
    assert where(hard[SCENE], r.RED).any()
    assert not where(hard, r.GREEN).any()
    faults = [picture([0.0] * steps, fault_time=0.5, fault_gain=0.5) for steps in (1, 2)]
    assert [where(image, r.RED).any() for image in faults] == [False, True]


def test_pictures_survive_close_and_another_envs_pygame_quit():
    env = LanderEnv(render_mode="rgb_array")
    env.reset()
    before = env.render()
    env.close()
    pygame.quit()
    env.reset()
    after = env.render()
    assert (after.shape, after.dtype) == ((400, 480, 3), np.uint8)
    assert np.array_equal(before, after)
    assert not np.shares_memory(before, after)


def test_vector_frames_are_the_scalar_frames():
    env = gymnasium.make_vec("LunarLander-1D-v0", 2, render_mode="rgb_array", altitude=0.1)
    env.reset()
    env.step(np.array([-1.0, 1.0]))
    assert np.array_equal(env.render(), [picture([a], altitude=0.1) for a in (-1.0, 1.0)])


def test_human_mode_draws_each_step_until_its_window_is_closed():
    env = LanderEnv(render_mode="human")
    env.reset()
    env.step([1.0])
    window = env._display._window._window
    shown = pygame.surfarray.array3d(window.get_surface()).swapaxes(0, 1)
    assert np.array_equal(shown, picture([1.0]))
    pygame.event.post(pygame.Event(pygame.WINDOWCLOSE, window=window))
    env.step([1.0]), env.step([1.0])
    assert env._display._window._window is None
    env.close(), env.close()


def test_human_mode_tiles_sub_envs_and_outlives_pygame_quit():
    env = gymnasium.make_vec("LunarLander-1D-Family-v0", 20, render_mode="human")
    env.reset(seed=0)
    pygame.quit()
    assert env.render() is None
    assert env._display._window._window.size == (960, 800)
    pygame.quit()
    env.close()


@pytest.mark.parametrize("vector", [False, True])
def test_record_video(tmp_path, vector):
    settings = {"id": "LunarLander-1D-v0", "render_mode": "rgb_array", "altitude": 5}
    env = gymnasium.make_vec(num_envs=1, **settings) if vector else gymnasium.make(**settings)
    wrappers = gymnasium.wrappers.vector if vector else gymnasium.wrappers
    if not hasattr(wrappers, "RecordVideo"):
        pytest.skip("this Gymnasium cannot record vector envs")
    env = wrappers.RecordVideo(env, str(tmp_path / "videos"), episode_trigger=lambda _: True)
    env.reset(seed=0)
    while not env.step(-np.ones(env.action_space.shape))[2]:
        pass
    env.close()
    (path,) = (tmp_path / "videos").glob("*.mp4")
    with VideoFileClip(path) as clip:
        last = list(clip.iter_frames())[-1].astype(int)
    assert np.abs(last - picture([-1.0] * 6, altitude=5)).mean() < 3


def test_rendering_too_early_or_without_a_mode_says_so():
    with pytest.raises(ResetNeeded):
        LanderEnv(render_mode="rgb_array").render()
    env = LanderEnv()
    env.reset()
    with pytest.warns(UserWarning, match="render_mode"):
        assert env.render() is None


def test_a_missing_pygame_names_the_extra():
    script = """
import sys, lander_env
sys.modules["pygame"] = None
lander_env.LanderEnv(render_mode="human").reset()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "`render` extra" in result.stderr
