"""The part of the image that the network runs on. Before a fixed camera, that is the box around what moves."""

import math
from typing import Any, NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.events.block_statistics import BLOCK

Tensors = TypeVar("Tensors", bound=tuple[Any, ...])

_MIN_BLOCKS = 4
_SIZE_STEP = 1.3
"""Each new size costs the convolutions some milliseconds to prepare, so a side takes only a few sizes."""


class Region(NamedTuple):
    """In blocks."""

    rows: slice
    columns: slice
    whole_shape: tuple[int, int]

    @classmethod
    def around(cls, activity: Floats) -> "Region":
        """It holds all blocks of `activity` that are above zero."""
        rows, columns = activity.shape
        return cls(_span(activity.any(axis=1)), _span(activity.any(axis=0)), (rows, columns))

    @property
    def is_whole(self) -> bool:
        return (self.rows.stop - self.rows.start, self.columns.stop - self.columns.start) == self.whole_shape

    def at_height(self, height: int) -> tuple[slice, slice]:
        """The rows and columns, at the resolution at which the whole is `height` high."""
        scale = height // self.whole_shape[0]
        rows = slice(scale * self.rows.start, scale * self.rows.stop)
        return rows, slice(scale * self.columns.start, scale * self.columns.stop)

    @property
    def pixels(self) -> tuple[slice, slice]:
        return self.at_height(BLOCK * self.whole_shape[0])

    def crop(self, whole: Tensor) -> Tensor:
        """(B, C, H, W), at any resolution. Other shapes pass unchanged."""
        if self.is_whole or whole.ndim != 4:
            return whole
        rows, columns = self.at_height(whole.shape[2])
        return whole[:, :, rows, columns].clone()

    def paste(self, part: Tensor, whole: Tensor) -> Tensor:
        """A copy of `whole` with the region replaced."""
        if self.is_whole:
            return part
        rows, columns = self.at_height(whole.shape[2])
        pasted = whole.clone()
        pasted[:, :, rows, columns] = part
        return pasted

    def crop_each(self, whole: Tensors) -> Tensors:
        """For a NamedTuple of tensors."""
        return whole if self.is_whole else type(whole)(*map(self.crop, whole))

    def paste_each(self, part: Tensors, whole: Tensors) -> Tensors:
        return part if self.is_whole else type(whole)(*map(self.paste, part, whole))


def _span(is_active: Any) -> slice:
    """Of one side, given a boolean for each of its blocks."""
    active = np.flatnonzero(is_active)
    if len(active) == 0:
        return slice(0, len(is_active))
    needed = int(active[-1] - active[0] + 1)
    length = _MIN_BLOCKS
    while length < needed:
        length = math.ceil(length * _SIZE_STEP)
    length = min(length, len(is_active))
    start = min(max(int(active[0]) - (length - needed) // 2, 0), len(is_active) - length)
    return slice(start, start + length)
