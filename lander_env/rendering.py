"""Pictures of a descent. Only an env that renders imports this module, and with it pygame."""

import os
from collections.abc import Sequence
from math import ceil, log1p, sqrt

import numpy as np
from gymnasium.error import DependencyNotInstalled

from lander_env.episode import Snapshot, has_fault, is_soft
from lander_env.settings import Array

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
try:
    import pygame
except ImportError as error:
    raise DependencyNotInstalled(
        "rendering needs pygame-ce: install quickstudy with its `render` extra"
    ) from error

Colour = tuple[int, int, int]

WIDTH, HEIGHT = 480, 400  # multiples of 16, as video codecs prefer
PANEL_X, CRAFT_X = 290, 172
TOP_Y, GROUND_Y = 76, 350
ZOOM = 2  # drawn at twice the size and then shrunk, for smooth edges

SKY, PANEL, GROUND, GRID = (13, 17, 33), (24, 30, 50), (96, 98, 110), (44, 53, 82)
TEXT, DIM, GOLD, BLUE = (236, 239, 247), (154, 164, 190), (226, 180, 72), (104, 172, 255)
GREEN, RED, ORANGE, YELLOW = (92, 214, 140), (255, 104, 96), (255, 146, 48), (255, 236, 160)


def frame(view: Snapshot) -> Array:
    """One lander as a (HEIGHT, WIDTH, 3) array of bytes."""
    canvas = Canvas()
    _draw_scene(canvas, view)
    _draw_gauges(canvas, view)
    return canvas.pixels()


class Window:
    """Shows frames at a steady rate, side by side if there are several."""

    def __init__(self) -> None:
        self._clock = pygame.time.Clock()
        self._window: pygame.Window | None = None
        self._dismissed = False

    def show(self, views: Sequence[Snapshot], fps: int) -> None:
        if self._dismissed:
            return
        columns = ceil(sqrt(len(views)))
        rows = ceil(len(views) / columns)
        scale = min(1.0, 2 / columns)
        width, height = int(WIDTH * scale), int(HEIGHT * scale)
        if self._window is None or not pygame.display.get_init():
            self._window = None  # freed later, it would destroy a new one at the same address
            pygame.display.init()
            self._window = pygame.Window("LunarLander-1D", (columns * width, rows * height))
        screen = self._window.get_surface()
        for i, view in enumerate(views):
            tile = pygame.surfarray.make_surface(frame(view).swapaxes(0, 1))
            corner = (i % columns * width, i // columns * height)
            screen.blit(pygame.transform.smoothscale(tile, (width, height)), corner)
        self._window.flip()
        self._clock.tick(fps)
        if any(event.type == pygame.WINDOWCLOSE for event in pygame.event.get()):
            self.close()
            self._dismissed = True  # the flight goes on unseen

    def close(self) -> None:
        """Close this window alone: other envs may still be using pygame."""
        if self._window is not None:
            self._window.destroy()
            self._window = None


class Canvas:
    """Drawing in the frame's own pixels."""

    def __init__(self) -> None:
        pygame.font.init()  # each time, since another env's close() may have quit pygame
        self._surface = pygame.Surface((WIDTH * ZOOM, HEIGHT * ZOOM), depth=32)
        self._surface.fill(SKY)

    def box(self, colour: Colour, x: float, y: float, width: float, height: float) -> None:
        self._surface.fill(colour, [round(ZOOM * value) for value in (x, y, width, height)])

    def shape(self, colour: Colour, x: float, y: float, *corners: tuple[float, float]) -> None:
        """A polygon whose corners are given rightward and upward from (x, y)."""
        points = [(ZOOM * (x + right), ZOOM * (y - up)) for right, up in corners]
        pygame.draw.polygon(self._surface, colour, points)

    def text(
        self, words: str, colour: Colour, size: int, x: float, y: float, align: float = 0.0
    ) -> None:
        """`align` is the share of the text that lies left of x."""
        image = pygame.font.Font(None, ZOOM * size).render(words, True, colour)
        self._surface.blit(image, (ZOOM * x - align * image.width, ZOOM * y - image.height / 2))

    def pixels(self) -> Array:
        small = pygame.transform.smoothscale(self._surface, (WIDTH, HEIGHT))
        return np.ascontiguousarray(pygame.surfarray.array3d(small).swapaxes(0, 1))


def _draw_scene(canvas: Canvas, view: Snapshot) -> None:
    plant, constants, state = view
    landed, throttle = state.altitude == 0.0, state.thrust / constants.max_thrust
    # A logarithmic height gives the last metre a tenth of the way down from 1,000 m.
    top = max(plant.altitude, state.altitude)

    def y_of(altitude: float) -> float:
        return GROUND_Y - (GROUND_Y - TOP_Y) * log1p(altitude) / log1p(top)

    last_y = float(GROUND_Y)
    for mark in (digit * 10**power for power in range(12) for digit in (1, 3)):
        y = y_of(mark)
        if y > 12 and last_y - y > 16:
            canvas.box(GRID, 72, y, PANEL_X - 84, 1)
            canvas.text(f"{mark:,} m" if mark < 1e5 else f"{mark:.0e} m", DIM, 17, 66, y, align=1)
            last_y = y

    y = y_of(state.altitude)
    if landed and not is_soft(-state.velocity):
        _draw_wreck(canvas)
    else:
        _draw_craft(canvas, y, 0.0 if landed else throttle, state.steps)
    canvas.box(GROUND, 0, GROUND_Y, PANEL_X, HEIGHT - GROUND_Y)

    if landed:
        word, colour = ("LANDED", GREEN) if is_soft(-state.velocity) else ("CRASHED", RED)
        canvas.box(SKY, 30, GROUND_Y + 10, PANEL_X - 60, 30)
        canvas.text(
            f"{word} at {abs(state.velocity):.2f} m/s",
            colour,
            26,
            PANEL_X / 2,
            GROUND_Y + 26,
            align=0.5,
        )


def _draw_craft(canvas: Canvas, y: float, throttle: float, steps: float) -> None:
    """The craft with its feet at y."""
    x = CRAFT_X
    if throttle > 0.0:
        length = (10 + 46 * throttle) * (0.92, 1.0, 0.96)[int(steps) % 3]
        for colour, share in ((ORANGE, 1.0), (YELLOW, 0.55)):
            half = (4 + 4 * throttle) * share
            canvas.shape(
                colour,
                x,
                y - 9,
                (-0.7 * half, 0),
                (-half, -0.25 * length * share),
                (0, -length * share),
                (half, -0.25 * length * share),
                (0.7 * half, 0),
            )
    for side in (-1, 1):
        canvas.shape(DIM, x, y, (12 * side, 18), (15 * side, 19), (24 * side, 1), (21 * side, 1))
        canvas.box(DIM, x + 22.5 * side - 5, y - 2, 10, 2)
    canvas.shape(DIM, x, y, (-4, 15), (4, 15), (7, 8), (-7, 8))
    canvas.box(GOLD, x - 16, y - 27, 32, 12)
    canvas.shape(TEXT, x, y, (-12, 27), (-14, 37), (-7, 46), (7, 46), (14, 37), (12, 27))
    canvas.shape(BLUE, x, y, (-6, 34), (-4, 41), (4, 41), (6, 34))


def _draw_wreck(canvas: Canvas) -> None:
    x, y = CRAFT_X, GROUND_Y
    canvas.shape(
        RED,
        x,
        y,
        (-26, 0),
        (-36, 26),
        (-16, 16),
        (-10, 46),
        (2, 20),
        (20, 40),
        (18, 14),
        (38, 20),
        (26, 0),
    )
    canvas.shape(GOLD, x, y, (-20, 0), (-17, 13), (13, 6), (12, 0))
    canvas.shape(TEXT, x, y, (24, 0), (27, 12), (39, 15), (48, 7), (46, 0))
    canvas.shape(DIM, x, y, (-54, 0), (-37, 8), (-36, 5), (-48, 0))


def _draw_gauges(canvas: Canvas, view: Snapshot) -> None:
    plant, (max_thrust, dt, _), state = view
    left, right, throttle = PANEL_X + 16, WIDTH - 16, state.thrust / max_thrust
    canvas.box(PANEL, PANEL_X, 0, WIDTH - PANEL_X, HEIGHT)
    safe = is_soft(abs(state.velocity))
    readings = (
        ("ALTITUDE", f"{state.altitude:,.{2 if state.altitude < 100 else 0}f} m", TEXT),
        ("VELOCITY", f"{state.velocity:+.2f} m/s", GREEN if safe else TEXT),
    )
    for y, (label, reading, colour) in zip((24, 92), readings, strict=True):
        canvas.text(label, DIM, 17, left, y)
        canvas.text(reading, colour, 36, right, y + 27, align=1)

    bars = (
        ("THRUST", f"{throttle:.0%}", throttle, ORANGE),
        (
            "FUEL",
            f"{state.fuel:.1f}" if state.fuel else "EMPTY",
            state.fuel and state.fuel / plant.fuel,
            BLUE,
        ),
    )
    for y, (label, reading, share, colour) in zip((168, 226), bars, strict=True):
        canvas.text(label, DIM, 17, left, y)
        canvas.text(reading, TEXT, 22, right, y, align=1)
        canvas.box(GRID, left, y + 13, right - left, 12)
        canvas.box(colour, left, y + 13, (right - left) * share, 12)

    faulty = plant.fault_gain != 1.0 and has_fault(plant.fault_time, state.steps - 1, dt)
    gain = plant.engine_gain * (plant.fault_gain if faulty else 1.0)
    facts = (
        ("TIME", f"{state.steps * dt:.1f} s", DIM),
        ("GRAVITY", f"{plant.gravity:.2f} m/s²", DIM),
        ("ENGINE FAULT" if faulty else "ENGINE GAIN", f"{gain:.2f}", RED if faulty else DIM),
    )
    for y, (label, reading, colour) in zip((312, 340, 368), facts, strict=True):
        canvas.text(label, colour, 17, left, y)
        canvas.text(reading, colour, 20, right, y, align=1)
