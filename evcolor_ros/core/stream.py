"""What every source yields: events, frames, triggers, progress marks and resets."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.units import Nanoseconds

Image = NDArray[np.uint8]
"""Grey, of shape (height, width), or RGB, of shape (height, width, 3)."""
Floats = NDArray[np.float32]

MAX_SIDE = 4096
_OFF_SENSOR = np.uint16(65535)
"""The largest width or height of a sensor, in pixels."""

_ITEM_OVERHEAD_BYTES = 200  # Roughly what Python needs for an item, besides its arrays.


def require_size(width: int, height: int) -> None:
    require(
        0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE,
        f"A sensor of {width}x{height} pixels is out of range: each side must be 1 to {MAX_SIDE}.",
    )


def require_one_camera(frames: tuple[int, int], events: tuple[int, int]) -> None:
    require(
        frames == events,
        f"The frames are {frames[0]}x{frames[1]} but the events are {events[0]}x{events[1]}, and there is no "
        "registration between the two cameras. Make one with `evcolor register`.",
    )


def format_time(t: Nanoseconds) -> str:
    """Decimal seconds, with nothing lost."""
    return f"{Decimal(t).scaleb(-9):.9f}"


def as_rgb(image: Image) -> Image:
    return image if image.ndim == 3 else np.stack([image] * 3, axis=2)


def _as_coordinates(values: NDArray[Any]) -> NDArray[np.uint16]:
    """A value that does not fit lands off every sensor, instead of wrapping round onto it."""
    if values.dtype != np.uint16 and values.size and not 0 <= values.min() <= values.max() <= _OFF_SENSOR:
        values = np.where((values >= 0) & (values <= _OFF_SENSOR), values, _OFF_SENSOR)
    return np.ascontiguousarray(values, np.uint16)


@dataclass(frozen=True, eq=False)
class Events:
    """Brightness changes as four arrays of one length. Polarity may be given as bool, 0/1 or -1/+1."""

    t: NDArray[np.int64]
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    polarity: NDArray[np.bool_]

    def __post_init__(self) -> None:
        t, x, y, polarity = map(np.asarray, self.columns)
        if t.ndim != 1 or not t.shape == x.shape == y.shape == polarity.shape:
            raise InputError("Events need t, x, y and polarity as flat arrays of one length.")
        if t.size and t.dtype.kind not in "iu":
            raise InputError(f"Event times must be integer nanoseconds, not {t.dtype}.")
        # A frozen dataclass can only be changed in this way.
        object.__setattr__(self, "t", np.ascontiguousarray(t, np.int64))
        object.__setattr__(self, "x", _as_coordinates(x))
        object.__setattr__(self, "y", _as_coordinates(y))
        object.__setattr__(self, "polarity", np.ascontiguousarray(polarity if polarity.dtype == bool else polarity > 0))

    @classmethod
    def empty(cls, count: int) -> "Events":
        """Room for `count` events, not yet filled."""
        return cls(
            t=np.empty(count, np.int64),
            x=np.empty(count, np.uint16),
            y=np.empty(count, np.uint16),
            polarity=np.empty(count, bool),
        )

    @classmethod
    def join(cls, packets: Sequence["Events"]) -> "Events":
        """A copy of the packets, end to end."""
        if not packets:
            return cls.empty(0)
        return cls(
            t=np.concatenate([packet.t for packet in packets]),
            x=np.concatenate([packet.x for packet in packets]),
            y=np.concatenate([packet.y for packet in packets]),
            polarity=np.concatenate([packet.polarity for packet in packets]),
        )

    @property
    def columns(self) -> tuple[NDArray[np.int64], NDArray[np.uint16], NDArray[np.uint16], NDArray[np.bool_]]:
        return self.t, self.x, self.y, self.polarity

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, index: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Events":
        return Events(self.t[index], self.x[index], self.y[index], self.polarity[index])

    def in_order(self) -> "Events":
        """The events sorted by time. Those with one stamp keep their order."""
        if np.any(self.t[1:] < self.t[:-1]):
            return self[np.argsort(self.t, kind="stable")]
        return self

    def split(self, t: Nanoseconds) -> tuple["Events", "Events"]:
        """Of events in time order, those up to and including `t`, and the rest."""
        cut = int(np.searchsorted(self.t, t, "right"))
        return self[:cut], self[cut:]


@dataclass(frozen=True)
class Intrinsics:
    """A camera's calibration, in the terms of sensor_msgs/CameraInfo. All zeros mean uncalibrated.

    `d` holds the distortion coefficients. `k`, `r` and `p` are the camera, rectification and projection matrices, row
    by row, for the image as it is delivered: after any binning and cropping.
    """

    distortion_model: str = ""
    d: tuple[float, ...] = ()
    k: tuple[float, ...] = (0.0,) * 9
    r: tuple[float, ...] = (0.0,) * 9
    p: tuple[float, ...] = (0.0,) * 12

    @classmethod
    def from_matrices(
        cls, distortion_model: str, d: ArrayLike, k: ArrayLike, r: ArrayLike, p: ArrayLike
    ) -> "Intrinsics":
        """`k` and `r` are 3x3 and `p` is 3x4, as matrices or row by row."""

        def flatten(values: ArrayLike, count: int) -> tuple[float, ...]:
            return tuple(np.array(values, float).reshape(count).tolist())

        return cls(distortion_model, flatten(d, -1), flatten(k, 9), flatten(r, 9), flatten(p, 12))


@dataclass(frozen=True, eq=False)
class Frame:
    """An image, stamped with the middle of its exposure."""

    t: Nanoseconds
    image: Image
    frame_id: str = "camera"
    intrinsics: Intrinsics = Intrinsics()
    exposure: Nanoseconds | None = None
    """How long the shutter was open, if the source says."""

    @property
    def size(self) -> tuple[int, int]:
        """The width and height."""
        return self.image.shape[1], self.image.shape[0]


@dataclass(frozen=True)
class Progress:
    """All events up to and including `t` have been delivered."""

    t: Nanoseconds


@dataclass(frozen=True)
class Reset:
    """The clock jumped: what follows does not continue what came before."""


@dataclass(frozen=True)
class Trigger:
    """An edge at the camera's trigger input, on the event clock."""

    t: Nanoseconds
    rising: bool
    channel: int = 0


Item = Events | Frame | Trigger | Progress | Reset


def bytes_of(item: Item) -> int:
    """About how much memory `item` takes."""
    if isinstance(item, Events):
        return _ITEM_OVERHEAD_BYTES + sum(column.nbytes for column in item.columns)
    if isinstance(item, Frame):
        return _ITEM_OVERHEAD_BYTES + item.image.nbytes
    return _ITEM_OVERHEAD_BYTES
