"""What each render mode does. pygame is imported when the first picture is asked for."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any

from gymnasium import logger

from lander_env.episode import Snapshot
from lander_env.settings import RENDER_MODES, Array

if TYPE_CHECKING:
    from lander_env.rendering import Window

METADATA: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": 20}
MOST_TILES = 16  # sub-envs in one window


class Display:
    """The rendering side of an env."""

    def __init__(self, mode: str | None) -> None:
        self._mode = mode
        self._window: Window | None = None

    def render(self, views: Iterable[Snapshot], fps: int) -> tuple[Array, ...] | None:
        if self._mode is None:
            logger.warn(f"nothing to render: make the env with a render_mode in {RENDER_MODES}")
            return None
        from lander_env import rendering

        if self._mode == "rgb_array":
            return tuple(map(rendering.frame, views))
        self._window = self._window or rendering.Window()
        self._window.show(list(islice(views, MOST_TILES)), fps)
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None
