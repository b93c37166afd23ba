"""16-bit frames reduced to 8 bits, keeping their brightness.

A 16-bit frame does not say how many of its bits are used. Many drivers put 10 or 12 bits in the low end, and such a
frame is nearly black if only its high byte is kept.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Image

_COMMON_DEPTHS = (10, 12, 16)
# A DAVIS shifts its 10 bits into the high end. These bits are then zero in every pixel, however dark the scene is.
_PADDING_BITS = 0b111111
_SAMPLES = 16  # Frames that are looked at ahead, spread over a file.

_log = logging.getLogger(__name__)


class BitDepth:
    """Converts the frames of one camera.

    Unless `bits` is given, the depth is the smallest common one that holds every value seen so far. It never falls,
    so a dark frame stays dark and the brightness does not flicker.
    """

    def __init__(self, bits: int | None = None) -> None:
        require(bits is None or 8 <= bits <= 16, f"A bit_depth of {bits} is out of range: use 8 to 16.")
        self.bits = bits
        """The depth in use. None until it is set, or a 16-bit frame has shown it."""
        self._is_fixed = bits is not None
        self._has_seen_16_bits = False

    def look_ahead(self, convert_frame: Callable[[float, "BitDepth"], object]) -> None:
        """For a file: start from the depth that frames all through it show, so that a dark beginning stays dark.

        `convert_frame(share, depth)` converts, with `depth`, the frame at that share of the file's length.
        """
        for sample in range(_SAMPLES):
            if self._is_fixed or self.bits == 16:
                return
            alone = BitDepth()
            with suppress(InputError):  # A damaged frame is reported when its turn comes.
                convert_frame(sample / _SAMPLES, alone)
            if sample == 0 and not alone._has_seen_16_bits:
                return
            if alone.bits is not None:
                self.bits = max(alone.bits, self.bits or 0)

    def to_uint8(self, pixels: NDArray[Any]) -> Image:
        """`pixels` are uint16 of any shape, with no alpha channel. uint8 pixels are returned as they are."""
        if pixels.dtype == np.uint8:
            return pixels
        require(
            pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2,
            f"a frame holds {pixels.dtype} values, not 8-bit or 16-bit unsigned ones",
        )
        self._has_seen_16_bits = True
        if not self._is_fixed and self.bits != 16:
            self._update_depth(pixels)
        shift = (self.bits or 16) - 8
        return np.minimum(pixels >> shift, 255).astype(np.uint8)

    def _update_depth(self, pixels: NDArray[Any]) -> None:
        used_bits = int(np.bitwise_or.reduce(pixels, axis=None))
        if used_bits == 0:
            return
        needed = next(bits for bits in _COMMON_DEPTHS if used_bits < 2**bits)
        if self.bits is None:
            # A flat frame, such as a sensor's black level of 64 or 256, has zeros there by chance.
            is_padded = used_bits & _PADDING_BITS == 0 and pixels.min() != pixels.max()
            self.bits = 16 if is_padded else needed
        elif needed > self.bits:
            _log.warning(
                "The 16-bit frames turn out to use %d bits, not %d, so the earlier ones were too bright. "
                "Set bit_depth to %d.",
                needed,
                self.bits,
                needed,
            )
            self.bits = needed
