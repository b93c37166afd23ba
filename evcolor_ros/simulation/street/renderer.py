"""A small renderer for scenes made of flat textured panels."""

from collections.abc import Sequence

import cv2
import numba
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Image

TEXELS = 128
_BLURS = 10

PANEL = np.dtype([("texture", "i8"), ("corner", "f8", 3), ("across", "f8", 3), ("down", "f8", 3), ("tiles", "f8", 2)])
"""A parallelogram in metres (x right, y down, z ahead), and how often its texture repeats along each side."""


def blur_stack(textures: Sequence[Image]) -> Image:
    """Each RGBA texture at growing blurs, so that distant panels do not shimmer."""

    def blurred(texture: Image, level: int) -> Image:
        weighted = np.dstack([texture[..., :3] * (texture[..., 3:] / 255), texture[..., 3]]).astype(np.float32)
        tiled = cv2.GaussianBlur(np.tile(weighted, (2, 2, 1)), (0, 0), 0.45 * 2 ** (level / 2))
        return np.roll(tiled[TEXELS // 2 : -TEXELS // 2, TEXELS // 2 : -TEXELS // 2], TEXELS // 2, (0, 1)).astype("u1")

    return np.array([[blurred(texture, level) for level in range(_BLURS)] for texture in textures])


def draw_panels(canvas: Image, panels: NDArray[np.void], textures: Image, camera: NDArray[np.float64]) -> None:
    """Paint `panels` in order, as the 3x3 `camera` matrix at the origin sees them."""
    corner, across, down = panels["corner"], panels["across"], panels["down"]
    to_pixels = camera @ np.stack([across, down, corner], axis=2)
    outline = np.stack([corner, corner + across, corner + down, corner + across + down], axis=1)
    seen = (outline[..., 2].max(axis=1) > 0.5) & (np.abs(np.linalg.det(to_pixels)) > 1e-3)
    outline[..., 2] = outline[..., 2].clip(min=0.5)
    projected = outline @ camera.T
    projected = projected[..., :2] / projected[..., 2:].clip(min=1e-3)
    boxes = np.stack([projected.min(axis=1) - 1, projected.max(axis=1) + 2], axis=1).clip(0, canvas.shape[1::-1])
    chosen = panels[seen]
    _paint(
        canvas, textures, chosen["texture"], np.linalg.inv(to_pixels[seen]), boxes[seen].astype(int), chosen["tiles"]
    )


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _paint(
    canvas: Image,
    textures: Image,
    chosen: NDArray[np.int64],
    from_pixels: NDArray[np.float64],
    boxes: NDArray[np.int64],
    tiles: NDArray[np.float64],
) -> None:
    for panel in range(len(chosen)):
        m, blurs = from_pixels[panel], textures[chosen[panel]]
        wide, tall = tiles[panel] * TEXELS
        for y in range(boxes[panel, 0, 1], boxes[panel, 1, 1]):
            for x in range(boxes[panel, 0, 0], boxes[panel, 1, 0]):
                depth = 1 / (m[2, 0] * x + m[2, 1] * y + m[2, 2])
                u, v = (m[0, 0] * x + m[0, 1] * y + m[0, 2]) * depth, (m[1, 0] * x + m[1, 1] * y + m[1, 2]) * depth
                # How much of the panel one pixel spans.
                du = (abs(m[0, 0] - u * m[2, 0]) + abs(m[0, 1] - u * m[2, 1])) * depth
                dv = (abs(m[1, 0] - v * m[2, 0]) + abs(m[1, 1] - v * m[2, 1])) * depth
                cover = min(min(u, 1 - u) / du + 0.5, min(v, 1 - v) / dv + 0.5, 1.0)
                if depth <= 0 or cover <= 0:
                    continue
                blur, texels = 0, du * wide * dv * tall
                while texels > 1.5 and blur < _BLURS - 1:
                    blur, texels = blur + 1, texels / 2
                column, row = u * wide + TEXELS - 0.5, v * tall + TEXELS - 0.5
                red = green = blue = alpha = 0.0
                for tap in range(4):
                    i, j = int(column) + (tap & 1), int(row) + (tap >> 1)
                    weight = cover * (1 - abs(column - i)) * (1 - abs(row - j))
                    i, j = i & (TEXELS - 1), j & (TEXELS - 1)
                    red, green = red + weight * blurs[blur, j, i, 0], green + weight * blurs[blur, j, i, 1]
                    blue, alpha = blue + weight * blurs[blur, j, i, 2], alpha + weight * blurs[blur, j, i, 3]
                through = 1 - alpha / 255
                canvas[y, x, 0] = min(canvas[y, x, 0] * through + red + 0.5, 255)
                canvas[y, x, 1] = min(canvas[y, x, 1] * through + green + 0.5, 255)
                canvas[y, x, 2] = min(canvas[y, x, 2] * through + blue + 0.5, 255)
