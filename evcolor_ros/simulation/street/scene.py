"""The built-in drive: an endless colour street with houses, trees and traffic."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.image.lens import unrectified
from evcolor_ros.core.stream import Frame, Image
from evcolor_ros.core.time.schedule import Ticks
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.street import textures as street_art
from evcolor_ros.simulation.street.renderer import PANEL, blur_stack, draw_panels
from evcolor_ros.simulation.video_to_events import Footage, Subframe

_SPEED, _BLOCK, _HORIZON, _EYE_HEIGHT = 8.0, 10.0, 140.0, 1.4  # Metres and seconds.
_GLIMPSE_PERIOD = 13 * MILLISECOND
_WALLS = ((190, 95, 70), (225, 200, 150), (120, 155, 185), (215, 165, 75), (150, 175, 140), (200, 140, 150))
_PAINTS = ((200, 35, 35), (40, 85, 195), (235, 190, 45), (230, 230, 235), (45, 145, 95))
_ROAD, _TREE, _FIRST_WALL, _FIRST_CAR = 0, 1, 2, 2 + len(_WALLS)

Panel = tuple[int, tuple[float, ...], tuple[float, ...], tuple[float, ...], tuple[float, float]]


def pinhole(width: int, height: int) -> NDArray[np.float64]:
    return np.array([[0.75 * width, 0, (width - 1) / 2], [0, 0.75 * width, (height - 1) / 2], [0, 0, 1]])


def drive(settings: SimConfig) -> Footage:
    street, size = cached_street(settings.seed), (settings.height * 4 // 3, settings.height)
    camera = pinhole(*size)
    ticks, before = Ticks(settings.frame_rate), 0
    ticks.start(0)
    for t in ticks.due(round(settings.seconds * SECOND)):
        steps = math.ceil((t - before) / _GLIMPSE_PERIOD)
        for at in (before + (t - before) * step // steps for step in range(1, steps)):
            yield Subframe(at, street.picture(at / SECOND, camera, size))
        yield Frame(before := t, street.picture(t / SECOND, camera, size), intrinsics=unrectified(camera))


class Street:
    def __init__(self, seed: int) -> None:
        random = np.random.default_rng(seed)
        textures = [street_art.road(random), street_art.tree(random), *(street_art.facade(w, random) for w in _WALLS)]
        for paint in _PAINTS:
            ends = (street_art.car_end(paint, lamp) for lamp in ((150, 15, 15), (255, 250, 215)))
            textures += [street_art.car_side(paint), *ends]
        self._textures = blur_stack(textures)
        self._lots = random.random((997, 4))

    def picture(
        self, seconds: float, camera: NDArray[np.float64], size: tuple[int, int], sideways: float = 0.0
    ) -> Image:
        """The view through the 3x3 `camera` matrix, from `sideways` metres right of the driver."""
        ahead = _SPEED * seconds
        panels = np.array([*self._scenery(ahead), *self._things(seconds, ahead)], PANEL)
        panels["corner"] -= (1.9 + 0.35 * math.sin(0.7 * seconds) + sideways, -_EYE_HEIGHT, ahead)
        yaw, pitch = 0.05 * math.cos(0.7 * seconds), 0.004 * math.sin(6 * seconds)
        sky = np.linspace((95, 150, 225), (250, 255, 255), size[1]).astype(np.uint8)
        canvas = np.repeat(sky[:, None], size[0], axis=1)
        draw_panels(canvas, panels, self._textures, camera @ [[1, 0, -yaw], [0, 1, -pitch], [yaw, pitch, 1]])
        return canvas

    def _scenery(self, ahead: float) -> list[Panel]:
        start, length = ahead // _BLOCK * _BLOCK, _HORIZON + 20 * _BLOCK
        panels: list[Panel] = [(_ROAD, (-7, 0, start), (14, 0, 0), (0, 0, length), (1, length / _BLOCK))]
        for block in reversed(range(int(ahead // _BLOCK), int((ahead + _HORIZON) // _BLOCK))):
            for side in (0, 1):
                wall, height = self._lots[(2 * block + side) % len(self._lots), :2] * (len(_WALLS), 4) + (0, 6)
                corner = (14 * side - 7, -height, block * _BLOCK)
                panels.append((_FIRST_WALL + int(wall), corner, (0, 0, _BLOCK), (0, height, 0), (1, 1)))
        return panels

    def _things(self, seconds: float, ahead: float) -> list[Panel]:
        """Trees and cars, farthest first."""
        things: list[list[Panel]] = []
        for x, speed, spacing in ((-5.8, 0, 23), (5.8, 0, 19), (4.2, 0, 31), (-2, -9, 37)):
            first = math.floor((ahead - speed * seconds) / spacing) - 1
            for number in range(first, first + int(_HORIZON / spacing) + 1):
                shift, paint = self._lots[(number + spacing) % len(self._lots), 2:]
                z = (number + shift / 2) * spacing + speed * seconds
                tree: list[Panel] = [(_TREE, (x - 2, -5, z), (4, 0, 0), (0, 5, 0), (1, 1))]
                things.append(tree if abs(x) > 5 else _car(x, z, int(paint * len(_PAINTS)), oncoming=speed < 0))
        things.append(_car(1.9, ahead + 13 + 4 * math.sin(0.5 * seconds), 0, oncoming=False))
        return [panel for thing in sorted(things, key=lambda thing: -thing[-1][1][2]) for panel in thing]


cached_street = cache(Street)


def _car(x: float, z: float, paint: int, oncoming: bool) -> list[Panel]:
    side = _FIRST_CAR + 3 * paint
    return [
        (side, (x + (0.78 if oncoming else -0.78), -1.5, z), (0, 0, 4.2), (0, 1.5, 0), (1, 1)),
        (side + 1 + oncoming, (x - 0.9, -1.5, z), (1.8, 0, 0), (0, 1.5, 0), (1, 1)),
    ]
