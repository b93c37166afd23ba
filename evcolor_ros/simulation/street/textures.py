"""The RGBA textures of the built-in street. Positions and sizes are in texels, from the top left."""

import cv2
import numpy as np
from numpy.random import Generator

from evcolor_ros.core.stream import Image
from evcolor_ros.simulation.street.renderer import TEXELS

Colour = tuple[int, int, int]
_GLASS: Colour = (45, 65, 90)
_TYRE: Colour = (22, 22, 25)


def road(random: Generator) -> Image:
    """Asphalt between two pavements, with yellow edge lines and one dash of the centre line."""
    texture = _plain((88, 88, 94))
    for left in (0, 112):
        _box(texture, left, 0, 16, 128, (165, 158, 148))
    for left in (18, 109):
        _box(texture, left, 0, 1, 128, (240, 205, 70))
    _box(texture, 63, 20, 2, 56, (240, 240, 240))
    return _weathered(texture, random)


def facade(wall: Colour, random: Generator) -> Image:
    """Two rows of windows, some lit, over a shop with a coloured sign and a door."""
    texture = _plain(wall)
    for top in (10, 48):
        for left in (10, 52, 94):
            _box(texture, left - 2, top - 2, 26, 28, (232, 228, 218))
            _box(texture, left, top, 22, 24, _GLASS if random.random() < 0.75 else (235, 205, 130))
    red, green, blue = random.permutation([40, 90, 215]).tolist()
    _box(texture, 6, 86, 116, 9, (red, green, blue))
    _box(texture, 12, 98, 66, 24, _GLASS)
    _box(texture, 92, 98, 20, 30, (95, 60, 40))
    return _weathered(texture, random)


def tunnel_lining(random: Generator) -> Image:
    """Concrete slabs, with a stripe and a lamp."""
    texture = _plain((128, 124, 116))
    _box(texture, 0, 84, 128, 44, (176, 172, 160))
    _box(texture, 0, 78, 128, 6, (190, 110, 40))
    for left in (0, 64):
        _box(texture, left, 0, 4, 128, (60, 58, 56))
    _box(texture, 18, 26, 32, 9, (255, 240, 190))
    return _weathered(texture, random)


def tree(random: Generator) -> Image:
    texture = np.zeros((TEXELS, TEXELS, 4), np.uint8)
    _box(texture, 60, 60, 8, 68, (85, 60, 40))
    for _ in range(160):
        x, y = (random.normal((64, 44), (18, 14)).clip((14, 12), (114, 76))).astype(int).tolist()
        shade = random.uniform(0.5, 1.4)
        cv2.circle(texture, (x, y), int(random.integers(3, 9)), (60 * shade, 130 * shade, 45 * shade, 255), -1)
    return texture


def car_end(paint: Colour, lamp: Colour) -> Image:
    """The back or the front, by the colour of its lamps."""
    texture = np.zeros((TEXELS, TEXELS, 4), np.uint8)
    cv2.fillConvexPoly(texture, np.array([(8, 4), (120, 4), (126, 56), (2, 56)]), (*paint, 255))
    cv2.fillConvexPoly(texture, np.array([(18, 12), (110, 12), (115, 50), (13, 50)]), (*_GLASS, 255))
    _box(texture, 0, 56, 128, 50, paint)
    for left in (6, 100):
        _box(texture, left, 104, 22, 22, _TYRE)
        _box(texture, left, 64, 22, 12, lamp)
    _box(texture, 48, 82, 32, 11, (235, 235, 225))
    return texture


def car_side(paint: Colour) -> Image:
    texture = np.zeros((TEXELS, TEXELS, 4), np.uint8)
    cv2.fillConvexPoly(texture, np.array([(0, 4), (84, 4), (104, 56), (0, 56)]), (*paint, 255))
    cv2.fillConvexPoly(texture, np.array([(10, 12), (81, 12), (95, 50), (10, 50)]), (*_GLASS, 255))
    _box(texture, 0, 56, 128, 50, paint)
    for x in (26, 102):
        cv2.ellipse(texture, (x, 102), (10, 24), 0, 0, 360, (*_TYRE, 255), -1)
    return texture


def _plain(colour: Colour) -> Image:
    return np.full((TEXELS, TEXELS, 4), (*colour, 255), np.uint8)


def _box(texture: Image, left: int, top: int, width: int, height: int, colour: Colour) -> None:
    texture[top : top + height, left : left + width] = (*colour, 255)


def _weathered(texture: Image, random: Generator) -> Image:
    texture[..., :3] = (texture[..., :3] * random.normal(1, 0.06, (TEXELS, TEXELS, 1))).clip(0, 255)
    return texture
