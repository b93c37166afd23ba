"""The built-in drive: an endless colour street with houses, trees and traffic.

Lengths are in metres, with x to the right of the road's centre, y down from its surface and z ahead.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.image.lens import unrectified
from evcolor_ros.core.stream import Frame, Image
from evcolor_ros.core.time.schedule import Ticks
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.simulation.footage import Footage, Subframe
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.street import hazards, textures
from evcolor_ros.simulation.street.renderer import PANEL, blur_stack, draw_panels

_SPEED = 8.0
"""Metres per second."""
_LANE_X = 1.9
_EYE_HEIGHT = 1.4
_HALF_WIDTH = 7.0
"""From the road's centre to the houses."""
_HOUSE_LENGTH = 10.0
_HOUSE_HEIGHTS = (6.0, 10.0)
_TUNNEL_HEIGHT = 6.0
_VIEW_DISTANCE = 140.0
_SUBFRAME_PERIOD = 13 * MILLISECOND

_SKY_TOP = (95, 150, 225)
_SKY_BOTTOM = (250, 255, 255)
_WALL_COLOURS = ((190, 95, 70), (225, 200, 150), (120, 155, 185), (215, 165, 75), (150, 175, 140), (200, 140, 150))
_CAR_COLOURS = ((200, 35, 35), (40, 85, 195), (235, 190, 45), (230, 230, 235), (45, 145, 95))
_TAIL_LIGHT = (150, 15, 15)
_HEADLIGHT = (255, 250, 215)

# Indices of the textures. Each car has three: its side, its back and its front.
_ROAD = 0
_TREE = 1
_FIRST_WALL = 2
_FIRST_CAR = _FIRST_WALL + len(_WALL_COLOURS)
_TUNNEL_LINING = _FIRST_CAR + 3 * len(_CAR_COLOURS)

Vector = tuple[float, float, float]


class Panel(NamedTuple):
    """One row of a `PANEL` array."""

    texture: int
    corner: Vector
    across: Vector
    down: Vector
    tiles: tuple[float, float] = (1, 1)


class _Row(NamedTuple):
    """Trees or cars, one about every `spacing` metres."""

    kind: str
    x: float
    spacing: int
    speed: float = 0.0


_ROWS = (_Row("tree", -5.8, 23), _Row("tree", 5.8, 19), _Row("car", 4.2, 31), _Row("car", -2, 37, speed=-9))


def pinhole(width: int, height: int) -> NDArray[np.float64]:
    """The camera matrix of the drive, which sees 67 degrees across."""
    focal_length = 0.75 * width
    return np.array([[focal_length, 0, (width - 1) / 2], [0, focal_length, (height - 1) / 2], [0, 0, 1]])


def drive(settings: SimConfig) -> Footage:
    street = Street(settings.seed, settings.hazards)
    size = settings.height * 4 // 3, settings.height
    camera = pinhole(*size)
    ticks = Ticks(settings.frame_rate)
    ticks.start(0)
    previous_t = 0
    for t in ticks.due(round(settings.seconds * SECOND)):
        steps = math.ceil((t - previous_t) / _SUBFRAME_PERIOD)
        for step in range(1, steps):
            between = previous_t + (t - previous_t) * step // steps
            yield Subframe(between, street.picture(between / SECOND, camera, size))
        yield Frame(t, street.picture(t / SECOND, camera, size), intrinsics=unrectified(camera))
        previous_t = t


class Street:
    def __init__(self, seed: int, with_hazards: bool = False) -> None:
        """`with_hazards` adds the rough stretch and the tunnel."""
        self._textures, self._variations = _materials(seed)
        self._with_hazards = with_hazards

    def picture(
        self, seconds: float, camera: NDArray[np.float64], size: tuple[int, int], sideways: float = 0.0
    ) -> Image:
        """The view through the 3x3 `camera` matrix, from `sideways` metres right of the driver."""
        driver_z = _SPEED * seconds
        driver_x = _LANE_X + 0.35 * math.sin(0.7 * seconds)  # The car weaves within its lane.
        yaw = 0.05 * math.cos(0.7 * seconds)
        pitch = 0.004 * math.sin(6 * seconds)
        if self._with_hazards:
            yaw, pitch = np.add((yaw, pitch), hazards.shake(seconds))

        panels = np.array([*self._road_and_buildings(driver_z), *self._trees_and_cars(seconds, driver_z)], PANEL)
        panels["corner"] -= (driver_x + sideways, -_EYE_HEIGHT, driver_z)
        sky = np.linspace(_SKY_TOP, _SKY_BOTTOM, size[1]).astype(np.uint8)
        canvas = np.repeat(sky[:, None], size[0], axis=1)
        small_rotation = [[1, 0, -yaw], [0, 1, -pitch], [yaw, pitch, 1]]
        draw_panels(canvas, panels, self._textures, camera @ small_rotation)
        return canvas

    def _road_and_buildings(self, driver_z: float) -> list[Panel]:
        """Farthest first."""
        nearest = int(driver_z // _HOUSE_LENGTH)
        farthest = int((driver_z + _VIEW_DISTANCE) // _HOUSE_LENGTH)
        road_length = _VIEW_DISTANCE + 20 * _HOUSE_LENGTH
        road_corner = (-_HALF_WIDTH, 0, nearest * _HOUSE_LENGTH)
        road_tiles = (1, road_length / _HOUSE_LENGTH)
        panels = [Panel(_ROAD, road_corner, (2 * _HALF_WIDTH, 0, 0), (0, 0, road_length), road_tiles)]
        for block in reversed(range(nearest, farthest)):
            z = block * _HOUSE_LENGTH
            if self._in_tunnel(z):
                panels += _tunnel_section(z, is_entrance=not self._in_tunnel(z - _HOUSE_LENGTH))
            else:
                panels += [self._house(2 * block, -_HALF_WIDTH, z), self._house(2 * block + 1, _HALF_WIDTH, z)]
        return panels

    def _house(self, number: int, x: float, z: float) -> Panel:
        colour, tallness, _, _ = self._variation(number)
        height = float(np.interp(tallness, (0, 1), _HOUSE_HEIGHTS))
        texture = _FIRST_WALL + int(colour * len(_WALL_COLOURS))
        return Panel(texture, (x, -height, z), (0, 0, _HOUSE_LENGTH), (0, height, 0))

    def _trees_and_cars(self, seconds: float, driver_z: float) -> list[Panel]:
        """Farthest first."""
        things: list[list[Panel]] = []
        for row in _ROWS:
            travelled = row.speed * seconds
            first = math.floor((driver_z - travelled) / row.spacing) - 1
            for number in range(first, first + int(_VIEW_DISTANCE / row.spacing) + 1):
                _, _, shift, colour = self._variation(number + row.spacing)
                z = (number + shift / 2) * row.spacing + travelled
                if row.kind == "car":
                    things.append(_car(row.x, z, int(colour * len(_CAR_COLOURS)), oncoming=row.speed < 0))
                elif not self._in_tunnel(z):
                    things.append([Panel(_TREE, (row.x - 2, -5, z), (4, 0, 0), (0, 5, 0))])
        distance_to_leader = 13 + 4 * math.sin(0.5 * seconds)
        things.append(_car(_LANE_X, driver_z + distance_to_leader, colour=0, oncoming=False))
        things.sort(key=lambda thing: -thing[-1].corner[2])
        return [panel for thing in things for panel in thing]

    def _variation(self, number: int) -> NDArray[np.float64]:
        """Four random numbers from 0 to 1 that stay with one house, tree or car."""
        return self._variations[number % len(self._variations)]

    def _in_tunnel(self, z: float) -> bool:
        # Walls and roof leave the view a house's length before the car reaches them.
        seconds = (z - _HOUSE_LENGTH) / _SPEED
        return self._with_hazards and hazards.TUNNEL[0] <= seconds < hazards.TUNNEL[1]


@lru_cache(4)
def _materials(seed: int) -> tuple[Image, NDArray[np.float64]]:
    """The textures in the order of their indices, and a table of random variations."""
    random = np.random.default_rng(seed)
    images = [textures.road(random), textures.tree(random)]
    images += [textures.facade(colour, random) for colour in _WALL_COLOURS]
    for colour in _CAR_COLOURS:
        images += [textures.car_side(colour), *(textures.car_end(colour, lamp) for lamp in (_TAIL_LIGHT, _HEADLIGHT))]
    variations = random.random((997, 4))
    images.append(textures.tunnel_lining(random))
    return blur_stack(images), variations


def _tunnel_section(z: float, is_entrance: bool) -> list[Panel]:
    along = (0, 0, _HOUSE_LENGTH)
    across = (2 * _HALF_WIDTH, 0, 0)
    top_left = (-_HALF_WIDTH, -_TUNNEL_HEIGHT, z)
    panels = [
        Panel(_TUNNEL_LINING, top_left, along, across, (2, 2)),
        Panel(_TUNNEL_LINING, top_left, along, (0, _TUNNEL_HEIGHT, 0), (2, 1)),
        Panel(_TUNNEL_LINING, (_HALF_WIDTH, -_TUNNEL_HEIGHT, z), along, (0, _TUNNEL_HEIGHT, 0), (2, 1)),
    ]
    if is_entrance:  # A building stands over it.
        panels.append(Panel(_FIRST_WALL + 1, (-_HALF_WIDTH, -2 * _TUNNEL_HEIGHT, z), across, (0, _TUNNEL_HEIGHT, 0)))
    return panels


def _car(x: float, z: float, colour: int, oncoming: bool) -> list[Panel]:
    """The side that faces the driver's lane, and the near end."""
    side_texture = _FIRST_CAR + 3 * colour
    side_x = x + (0.78 if oncoming else -0.78)
    return [
        Panel(side_texture, (side_x, -1.5, z), (0, 0, 4.2), (0, 1.5, 0)),
        Panel(side_texture + (2 if oncoming else 1), (x - 0.9, -1.5, z), (1.8, 0, 0), (0, 1.5, 0)),
    ]
