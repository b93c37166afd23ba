"""A small renderer for scenes made of flat textured panels."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Image

TEXELS = 128
"""The side of every texture. It must be a power of two."""
_BLUR_LEVELS = 10
_SHARPEST_SIGMA = 0.45
"""In texels. Each level doubles the area of the blur."""
_MAX_TEXELS_PER_PIXEL = 1.5
_NEAR_PLANE_M = 0.5

PANEL = np.dtype([("texture", "i8"), ("corner", "f8", 3), ("across", "f8", 3), ("down", "f8", 3), ("tiles", "f8", 2)])
"""A parallelogram in metres (x right, y down, z ahead), and how often its texture repeats along each side."""


def blur_stack(textures: Sequence[Image]) -> Image:
    """Mipmaps at full size, so that distant panels do not shimmer: (textures, levels, TEXELS, TEXELS, 4).

    The textures are RGBA. In the result, colour is premultiplied by alpha.
    """
    return np.array([[_blurred(texture, level) for level in range(_BLUR_LEVELS)] for texture in textures])


def _blurred(texture: Image, level: int) -> Image:
    premultiplied = np.dstack([texture[..., :3] * (texture[..., 3:] / 255), texture[..., 3]]).astype(np.float32)
    # Textures repeat, so the blur wraps around: tile it, keep the middle, and roll that back into place.
    tiled = cv2.GaussianBlur(np.tile(premultiplied, (2, 2, 1)), (0, 0), _SHARPEST_SIGMA * 2 ** (level / 2))
    half = TEXELS // 2
    return np.roll(tiled[half:-half, half:-half], half, (0, 1)).astype(np.uint8)


def draw_panels(canvas: Image, panels: NDArray[np.void], textures: Image, camera: NDArray[np.float64]) -> None:
    """Paint `panels` in order, as the 3x3 `camera` matrix at the origin sees them."""
    corner, across, down = panels["corner"], panels["across"], panels["down"]
    panel_to_pixels = camera @ np.stack([across, down, corner], axis=2)
    vertices = np.stack([corner, corner + across, corner + down, corner + across + down], axis=1)
    in_front = vertices[..., 2].max(axis=1) > _NEAR_PLANE_M
    edge_on = np.abs(np.linalg.det(panel_to_pixels)) <= 1e-3
    visible = in_front & ~edge_on

    vertices[..., 2] = vertices[..., 2].clip(min=_NEAR_PLANE_M)
    projected = vertices @ camera.T
    projected = projected[..., :2] / projected[..., 2:].clip(min=1e-3)
    boxes = np.stack([projected.min(axis=1) - 1, projected.max(axis=1) + 2], axis=1).clip(0, canvas.shape[1::-1])

    pixels_to_panel = np.linalg.inv(panel_to_pixels[visible])
    drawn = panels[visible]
    _paint(canvas, textures, drawn["texture"], pixels_to_panel, boxes[visible].astype(int), drawn["tiles"])


@kernel(fastmath=True, error_model="numpy")
def _paint(
    canvas: Image,
    textures: Image,
    texture_indices: NDArray[np.int64],
    pixels_to_panel: NDArray[np.float64],
    boxes: NDArray[np.int64],
    tiles: NDArray[np.float64],
) -> None:
    """For each pixel in a panel's box, find its place (u, v) on the panel, from 0 to 1, and blend the texture in."""
    for panel in range(len(texture_indices)):
        m = pixels_to_panel[panel]
        levels = textures[texture_indices[panel]]
        texels_across, texels_down = tiles[panel] * TEXELS
        for y in range(boxes[panel, 0, 1], boxes[panel, 1, 1]):
            for x in range(boxes[panel, 0, 0], boxes[panel, 1, 0]):
                depth = 1 / (m[2, 0] * x + m[2, 1] * y + m[2, 2])
                u = (m[0, 0] * x + m[0, 1] * y + m[0, 2]) * depth
                v = (m[1, 0] * x + m[1, 1] * y + m[1, 2]) * depth
                # How much of the panel one pixel spans, which anti-aliases its edges and chooses the blur.
                du = (abs(m[0, 0] - u * m[2, 0]) + abs(m[0, 1] - u * m[2, 1])) * depth
                dv = (abs(m[1, 0] - v * m[2, 0]) + abs(m[1, 1] - v * m[2, 1])) * depth
                coverage = min(min(u, 1 - u) / du + 0.5, min(v, 1 - v) / dv + 0.5, 1.0)
                if depth <= 0 or coverage <= 0:
                    continue
                level = 0
                texels_per_pixel = du * texels_across * dv * texels_down
                while texels_per_pixel > _MAX_TEXELS_PER_PIXEL and level < _BLUR_LEVELS - 1:
                    level += 1
                    texels_per_pixel /= 2

                # Bilinear sampling, wrapping around the texture.
                column = u * texels_across + TEXELS - 0.5
                row = v * texels_down + TEXELS - 0.5
                red, green, blue, alpha = 0.0, 0.0, 0.0, 0.0
                for neighbour in range(4):
                    i = int(column) + (neighbour & 1)
                    j = int(row) + (neighbour >> 1)
                    weight = coverage * (1 - abs(column - i)) * (1 - abs(row - j))
                    i &= TEXELS - 1
                    j &= TEXELS - 1
                    red += weight * levels[level, j, i, 0]
                    green += weight * levels[level, j, i, 1]
                    blue += weight * levels[level, j, i, 2]
                    alpha += weight * levels[level, j, i, 3]
                transparency = 1 - alpha / 255
                canvas[y, x, 0] = min(canvas[y, x, 0] * transparency + red + 0.5, 255)
                canvas[y, x, 1] = min(canvas[y, x, 1] * transparency + green + 0.5, 255)
                canvas[y, x, 2] = min(canvas[y, x, 2] * transparency + blue + 0.5, 255)
