"""CPU forms of the tensor operations that torch is slowest at: resampling, and changes of layout.

They know nothing of the network. Each serves only where `applies`, and is tested against torch's own.
"""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.float32]
_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


def applies(tensor: Tensor) -> bool:
    return torch.is_inference_mode_enabled() and tensor.is_cpu and tensor.shape[0] == 1


def warp(picture: Tensor, flow: Tensor, factor: int, scale: float) -> Tensor:
    """Bilinear, with the border continued, by `scale` times a flow that is enlarged `factor` times."""
    out = torch.empty(picture.shape)
    _warp(picture[0].contiguous().numpy(), flow[0].contiguous().numpy(), factor, np.float32(scale), out[0].numpy())
    return out


def halve(planes: Tensor) -> Tensor:
    _, channels, height, width = planes.shape
    out = torch.empty(1, channels, height // 2, width // 2)
    _halve(planes.contiguous().numpy().reshape(-1, width), out.numpy().reshape(-1, width // 2))
    return out


def unfold(features: Tensor) -> Tensor:
    """A pixel shuffle to twice the size, from interleaved bfloat16 to float32 planes."""
    _, channels, height, width = features.shape
    out = torch.empty(1, channels // 4, 2 * height, 2 * width)
    pairs = features.permute(0, 2, 3, 1).contiguous().view(torch.uint32).numpy().reshape(height, -1)
    _unfold(pairs, out[0].numpy().view(np.uint64), (0,) * (channels // 2))
    return out


@_kernel
def _warp(picture: Floats, flow: Floats, factor: int, scale: np.float32, out: Floats) -> None:
    channels, height, width = picture.shape
    rows, columns, zero = flow.shape[1], flow.shape[2], np.float32(0)
    places = ((np.arange(width) + 0.5) / factor - 0.5).clip(0, columns - 1)
    lefts, shares = places.astype(np.uint32), (places % 1).astype(np.float32)
    wide = np.empty((2, rows + 1, width), np.float32)
    for axis in range(2):
        for row in range(rows + 1):
            line, wider = flow[axis, min(row, rows - 1)], wide[axis, row]
            for x in range(width):
                left, right = line[lefts[x]], line[min(lefts[x] + np.uint32(1), np.uint32(columns - 1))]
                wider[x] = scale * (left + shares[x] * (right - left))

    corners, across, down = np.empty(width, np.uint32), np.empty(width, np.float32), np.empty(width, np.float32)
    # Each pixel is fetched along with its right neighbour, and in a loop of its own, so that the others vectorise.
    pairs = np.lib.stride_tricks.as_strided(picture.reshape(-1).view(np.uint64), (picture.size - 1,), (4,))
    fetched = np.empty((2, width), np.uint64)
    upper, lower = fetched[0].view(np.float32), fetched[1].view(np.float32)
    for y in range(height):
        place = min(max((y + 0.5) / factor - 0.5, 0), rows - 1)
        row, share = int(place), np.float32(place % 1)
        x0, x1, y0, y1 = wide[0, row], wide[0, row + 1], wide[1, row], wide[1, row + 1]
        for x in range(width):
            u, v = np.float32(x) + x0[x] + share * (x1[x] - x0[x]), np.float32(y) + y0[x] + share * (y1[x] - y0[x])
            u, v = min(max(u, zero), np.float32(width - 1)), min(max(v, zero), np.float32(height - 1))
            i, j = min(np.floor(u), np.float32(width - 2)), min(np.floor(v), np.float32(height - 2))
            # Clamped again as integers, so that not even a NaN can lead outside the picture.
            corners[x] = min(max(np.int32(j) * width + np.int32(i), 0), (height - 1) * width - 2)
            across[x], down[x] = u - i, v - j
        for channel in range(channels):
            above, target = pairs[channel * height * width :], out[channel, y]
            below = above[width:]
            for x in range(width):
                fetched[0, x], fetched[1, x] = above[corners[x]], below[corners[x]]
            for x in range(width):
                left = upper[2 * x] + down[x] * (lower[2 * x] - upper[2 * x])
                right = upper[2 * x + 1] + down[x] * (lower[2 * x + 1] - upper[2 * x + 1])
                target[x] = left + across[x] * (right - left)


@_kernel
def _halve(rows: Floats, out: Floats) -> None:
    for y in range(len(out)):
        upper, lower, target = rows[2 * y], rows[2 * y + 1], out[y]
        for x in range(len(target)):
            target[x] = np.float32(0.25) * (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1])


@_kernel
def _unfold(pairs: NDArray[np.uint32], out: NDArray[np.uint64], stride: tuple[int, ...]) -> None:
    for y in range(len(pairs)):
        for pair in range(len(stride)):
            source, target = pairs[y, pair:], out[pair // 2, 2 * y + pair % 2]
            for x in range(len(target)):
                both = np.uint64(source[x * len(stride)])
                target[x] = (both & np.uint64(0xFFFF)) << np.uint64(16) | (both >> np.uint64(16)) << np.uint64(48)
