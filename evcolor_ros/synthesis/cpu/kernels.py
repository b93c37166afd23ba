"""CPU forms of the tensor operations that torch is slowest at: resampling, and changes of layout.

They know nothing of the network. Each serves only where `applies`, and is tested against torch's own.
"""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.threads import Team, share_out, team

_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_BAND = 32
"""The rows that a thread takes on at a time."""


def applies(tensor: Tensor) -> bool:
    # torch.compile cannot trace the last question, so training must not get to it.
    return tensor.is_cpu and tensor.shape[0] == 1 and torch.is_inference_mode_enabled()


def warp(picture: Tensor, flow: Tensor, factor: int, scale: float) -> Tensor:
    """Bilinear, with the border continued, by `scale` times a flow that is enlarged `factor` times."""
    return torch.from_numpy(_warp(team(), picture.contiguous().numpy(), flow.contiguous().numpy(), factor, scale))


def halve(planes: Tensor) -> Tensor:
    return torch.from_numpy(_halve(team(), planes.contiguous().numpy()))


def unfold(features: Tensor) -> Tensor:
    """A pixel shuffle to twice the size, from interleaved bfloat16 to float32 planes."""
    pairs = features.permute(0, 2, 3, 1).contiguous().view(torch.uint32).numpy()
    # A tuple's length is known when compiling, which lets the loop be vectorised.
    return torch.from_numpy(_unfold(team(), pairs, (0,) * pairs.shape[3]))


@_kernel
def _bands(rows: int) -> int:
    return (rows + _BAND - 1) // _BAND


@_kernel
def _rows(band: int, rows: int) -> range:
    return range(band * _BAND, min((band + 1) * _BAND, rows))


@_kernel
def _warp(threads: Team, picture: Floats, flow: Floats, factor: int, scale: float) -> Floats:
    rows, columns, width = flow.shape[2], flow.shape[3], picture.shape[3]
    places = ((np.arange(width) + 0.5) / factor - 0.5).clip(0, columns - 1)
    lefts, shares = places.astype(np.uint32), (places % 1).astype(np.float32)
    wide, out = np.empty((2, rows + 1, width), np.float32), np.empty_like(picture)
    for axis in range(2):
        for row in range(rows + 1):
            line, wider = flow[0, axis, min(row, rows - 1)], wide[axis, row]
            for x in range(width):
                left, right = line[lefts[x]], line[min(lefts[x] + np.uint32(1), np.uint32(columns - 1))]
                wider[x] = np.float32(scale) * (left + shares[x] * (right - left))
    share_out(threads, _warp_band, _bands(picture.shape[2]), (picture[0], wide, factor, out[0]))
    return out


@_kernel
def _warp_band(band: int, picture: Floats, wide: Floats, factor: int, out: Floats) -> None:
    """`wide` is the flow, enlarged along its rows, of which the last is repeated."""
    (channels, height, width), zero = picture.shape, np.float32(0)
    corners, across, down = np.empty(width, np.uint32), np.empty(width, np.float32), np.empty(width, np.float32)
    # Each pixel is fetched along with its right neighbour, and in a loop of its own, so that the others vectorise.
    pairs = np.lib.stride_tricks.as_strided(picture.reshape(-1).view(np.uint64), (picture.size - 1,), (4,))
    fetched = np.empty((2, width), np.uint64)
    upper, lower = fetched[0].view(np.float32), fetched[1].view(np.float32)
    for y in _rows(band, height):
        place = min(max((y + 0.5) / factor - 0.5, 0), wide.shape[1] - 2)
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
def _halve(threads: Team, planes: Floats) -> Floats:
    _, channels, height, width = planes.shape
    out = np.empty((channels * height // 2, width // 2), np.float32)
    share_out(threads, _halve_band, _bands(len(out)), (planes.reshape(-1, width), out))
    return out.reshape(1, channels, height // 2, width // 2)


@_kernel
def _halve_band(band: int, rows: Floats, out: Floats) -> None:
    for y in _rows(band, len(out)):
        upper, lower, target = rows[2 * y], rows[2 * y + 1], out[y]
        for x in range(len(target)):
            target[x] = np.float32(0.25) * (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1])


@_kernel
def _unfold(threads: Team, pairs: NDArray[np.uint32], stride: tuple[int, ...]) -> Floats:
    _, height, width, _ = pairs.shape
    out = np.empty((1, len(stride) // 2, 2 * height, 2 * width), np.float32)
    share_out(threads, _unfold_row, height, (pairs.reshape(height, -1), out[0].view(np.uint64), stride))
    return out


@_kernel
def _unfold_row(y: int, pairs: NDArray[np.uint32], out: NDArray[np.uint64], stride: tuple[int, ...]) -> None:
    for pair in range(len(stride)):
        source, target = pairs[y, pair:], out[pair // 2, 2 * y + pair % 2]
        for x in range(len(target)):
            both = np.uint64(source[x * len(stride)])
            target[x] = (both & np.uint64(0xFFFF)) << np.uint64(16) | (both >> np.uint64(16)) << np.uint64(48)
