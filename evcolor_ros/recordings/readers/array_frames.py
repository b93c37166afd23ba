"""The frames among a set of named arrays: a stack of images, and an array of their times."""

import re
from collections.abc import Iterator, Mapping, Sequence
from posixpath import basename, dirname, join
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.stream import Image
from evcolor_ros.recordings.readers.columns import Array, EventColumns
from evcolor_ros.recordings.readers.frame_list import FrameList
from evcolor_ros.recordings.readers.intrinsics import stored_intrinsics
from evcolor_ros.recordings.settings import ReaderOptions

_STACK_NAME = re.compile(r"(aps_)?(images?|frames?|imgs?)(_raw|_color)?|rgb|data")
_TIMES_NAME = re.compile(r"((images?|frames?|imgs?)(_raw|_color)?_)?(t|ts|times?|timestamps?)")
_EVENT_INDICES_NAME = re.compile(r"(images?|frames?)(_raw)?_(event_inds|event_indices|idx)")
_BGR_STACKS = ("ovc/rgb/data",)  # M3ED stores colour as OpenCV decoded it.
_CHANNEL_COUNTS = (1, 3, 4)


class MissingFrames(InputError):
    """The file has images that cannot be used. Its events still can."""


def find_frames(
    arrays: Mapping[str, Array], event_group: str, events: EventColumns, event_offset: Any, options: ReaderOptions
) -> FrameList | None:
    """`event_offset` is what the file adds to its event times, in their unit."""
    name = _choose_stack(arrays, event_group, options.keyframes_topic)
    if name is None:
        return None
    stack = arrays[name]

    times = _nearest_array(arrays, name, _TIMES_NAME, events)
    if times is None:
        indices = _nearest_array(arrays, name, _EVENT_INDICES_NAME, events)
        if indices is None:
            raise MissingFrames(f"no array has a time for each of the {stack.shape[0]} frames in {name}")
        rows = indices.astype(np.int64).clip(0, len(events) - 1).tolist()
        times = np.array([events.time_at(row).item() for row in rows]) + event_offset

    # Floating-point images run up to 1 or up to 255. One dark frame would not tell which.
    scale = 1
    if stack.dtype.kind == "f":
        samples = {0, stack.shape[0] // 2, stack.shape[0] - 1}
        scale = 255 if max(np.max(stack[index : index + 1]) for index in samples) <= 1 else 1

    def images(indices: Sequence[int], depth: BitDepth) -> Iterator[Image]:
        for index in indices:
            image = to_image(stack[index : index + 1][0], depth, scale)
            yield bgr_to_rgb(image) if name in _BGR_STACKS else image

    return FrameList(times, images, intrinsics=stored_intrinsics(arrays, dirname(name)))


def to_image(pixels: NDArray[Any], depth: BitDepth, float_scale: int = 1) -> Image:
    """`pixels` are (H, W), (H, W, C) or (C, H, W)."""
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNEL_COUNTS:
        require(pixels.shape[0] in _CHANNEL_COUNTS, f"a frame of shape {pixels.shape} is not grey or colour")
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 3:
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]
    if pixels.dtype.kind == "f":
        pixels = np.rint(pixels * float_scale).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(depth.to_uint8(pixels))


def bgr_to_rgb(image: Image) -> Image:
    return image if image.ndim == 2 else np.ascontiguousarray(image[..., ::-1])


def _choose_stack(arrays: Mapping[str, Array], event_group: str, named: str | None) -> str | None:
    stacks = [name for name, array in arrays.items() if len(array.shape) in (3, 4) and array.shape[0]]
    if named:
        require(named.strip("/") in stacks, f"there are no images at {named}, only at {', '.join(stacks) or '(none)'}")
        return named.strip("/")

    side, other_side = ("right", "left") if "right" in event_group.split("/") else ("left", "right")
    stacks = [name for name in stacks if _STACK_NAME.fullmatch(basename(name).lower())]
    stacks = [name for name in stacks if other_side not in name.split("/")]
    stacks = [name for name in stacks if dirname(name) in (event_group, dirname(event_group))] or stacks
    for word in ("rgb", side):  # Each step narrows the choice, unless it would leave nothing.
        stacks = [name for name in stacks if word in name.split("/")] or stacks
    if len(stacks) > 1:
        raise MissingFrames(f"it has {len(stacks)} sets of images: {', '.join(stacks)}. Choose with --keyframes-topic")
    return stacks[0] if stacks else None


def _nearest_array(
    arrays: Mapping[str, Array], stack_name: str, pattern: re.Pattern[str], events: EventColumns
) -> NDArray[Any] | None:
    """The array with a fitting name and one value for each frame, beside the stack or in a group above it."""
    count = arrays[stack_name].shape[0]
    group = dirname(stack_name)
    while True:
        for name, array in arrays.items():
            is_candidate = name == join(group, basename(name)) and pattern.fullmatch(basename(name).lower())
            if is_candidate and array.shape in ((count,), (count, 1)) and array is not events.sources["t"][0]:
                return np.ravel(array[:])
        if not group:
            return None
        group = dirname(group)
