"""What every source yields: events, frames, triggers, progress marks and resets."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.units import Nanoseconds

Image = NDArray[np.uint8]
Floats = NDArray[np.float32]

MAX_SIDE = 4096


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
    return image if image.ndim == 3 else np.repeat(image[..., None], 3, axis=2)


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
        object.__setattr__(self, "t", np.ascontiguousarray(t, np.int64))
        object.__setattr__(self, "x", np.ascontiguousarray(x, np.uint16))
        object.__setattr__(self, "y", np.ascontiguousarray(y, np.uint16))
        object.__setattr__(self, "polarity", np.ascontiguousarray(polarity if polarity.dtype == bool else polarity > 0))

    @classmethod
    def empty(cls, count: int) -> "Events":
        """Room for so many events, not yet filled."""
        return cls(*(np.empty(count, kind) for kind in (np.int64, np.uint16, np.uint16, bool)))  # type: ignore[arg-type]

    @classmethod
    def join(cls, packets: Sequence["Events"]) -> "Events":
        """A copy of the packets, end to end."""
        if not packets:
            return cls.empty(0)
        return cls(*map(np.concatenate, zip(*(packet.columns for packet in packets), strict=True)))

    @property
    def columns(self) -> tuple[NDArray[np.int64], NDArray[np.uint16], NDArray[np.uint16], NDArray[np.bool_]]:
        return self.t, self.x, self.y, self.polarity

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, index: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Events":
        return Events(self.t[index], self.x[index], self.y[index], self.polarity[index])

    def in_order(self) -> "Events":
        return self[np.argsort(self.t, kind="stable")] if np.any(self.t[1:] < self.t[:-1]) else self

    def split(self, t: Nanoseconds) -> tuple["Events", "Events"]:
        """Of events in time order, those up to and including `t`, and the rest."""
        cut = int(np.searchsorted(self.t, t, "right"))
        return self[:cut], self[cut:]


@dataclass(frozen=True)
class Intrinsics:
    """A camera's calibration, in the terms of sensor_msgs/CameraInfo. All zeros mean uncalibrated."""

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
    """A picture, HxW grey or HxWx3 RGB, stamped with the middle of its exposure."""

    t: Nanoseconds
    image: Image
    frame_id: str = "camera"
    intrinsics: Intrinsics = Intrinsics()
    exposure: Nanoseconds | None = None
    """How long the shutter was open, if the source says."""

    @property
    def size(self) -> tuple[int, int]:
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
    arrays = item.columns if isinstance(item, Events) else (item.image,) if isinstance(item, Frame) else ()
    return 200 + sum(array.nbytes for array in arrays)
