"""Reads and writes a convolution's tensors inside Numba kernels: channels last, as float32 or bfloat16.

NumPy has no bfloat16, so such a tensor is seen as uint32, with two channels in each word.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload, register_jitable
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.synthesis.cpu.scalar_math import INLINE

Features = NDArray[Any]
"""(H, W * channels) float32, or (H, W * channels / 2) uint32."""

# A bfloat16 is the upper half of a float32.
_HALF_WORD = np.uint32(16)
_UPPER_HALF = np.uint32(0xFFFF0000)
_ROUNDING = np.uint32(0x8000)


def as_features(tensor: Tensor) -> Features:
    """A view of a channels-last tensor (1, C, H, W)."""
    rows = tensor.permute(0, 2, 3, 1).view(tensor.shape[2], -1)
    return (rows.view(torch.uint32) if tensor.dtype == torch.bfloat16 else rows).numpy()


def store_pixel(row: Features, x: int, channels: tuple[np.float32, ...]) -> None:
    """Write all channels of pixel `x`, of which there is an even number."""
    raise NotImplementedError("Only for use inside a kernel.")


def load_pair(row: Features, pair: np.uintp) -> tuple[np.float32, np.float32]:
    """Read the values `2 * pair` and `2 * pair + 1` of the row."""
    raise NotImplementedError("Only for use inside a kernel.")


@register_jitable(**INLINE)
def _rounded_bits(value: np.float32) -> np.uint32:
    return np.uint32(np.float32(value).view(np.uint32) + _ROUNDING)


def _store_float32(row: Features, x: int, channels: tuple[np.float32, ...]) -> None:
    for channel in range(len(channels)):
        row[x * len(channels) + channel] = channels[channel]


def _store_bfloat16(row: Features, x: int, channels: tuple[np.float32, ...]) -> None:
    pairs = len(channels) // 2
    for pair in range(pairs):
        first = _rounded_bits(channels[2 * pair]) >> _HALF_WORD
        second = _rounded_bits(channels[2 * pair + 1]) & _UPPER_HALF
        row[x * pairs + pair] = first | second


def _load_float32(row: Features, pair: np.uintp) -> tuple[np.float32, np.float32]:
    return row[2 * pair], row[2 * pair + 1]


def _load_bfloat16(row: Features, pair: np.uintp) -> tuple[np.float32, np.float32]:
    first = np.uint32(row[pair] << _HALF_WORD)
    second = np.uint32(row[pair] & _UPPER_HALF)
    return first.view(np.float32), second.view(np.float32)


@overload(store_pixel, jit_options=INLINE, strict=False)
def _choose_store(row: Any, x: Any, channels: Any) -> Callable[..., None]:
    return _store_float32 if row.dtype == numba.float32 else _store_bfloat16


@overload(load_pair, jit_options=INLINE, strict=False)
def _choose_load(row: Any, pair: Any) -> Callable[..., Any]:
    return _load_float32 if row.dtype == numba.float32 else _load_bfloat16
