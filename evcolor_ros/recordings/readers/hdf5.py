"""HDF5 files: MVSEC, DSEC, EDS, M3ED, TUM-VIE, VECtor, event_utils, v2e, Metavision and their like."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from posixpath import join
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (importing it registers Blosc, Zstandard and other filters)
import numpy as np

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.stream import Image
from evcolor_ros.recordings.readers.array_frames import bgr_to_rgb, to_image
from evcolor_ros.recordings.readers.arrays import ArrayFile, ArrayReader
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.columns import find_event_groups
from evcolor_ros.recordings.readers.ddd import DddReader
from evcolor_ros.recordings.readers.dsec import DsecSequence, is_in_dsec_sequence
from evcolor_ros.recordings.readers.event_file import frames_for
from evcolor_ros.recordings.readers.files import right_camera_name
from evcolor_ros.recordings.readers.frame_list import FrameList
from evcolor_ros.recordings.settings import ReaderOptions

_CHUNK_CACHE_BYTES = 16_000_000  # For each array. A compressed chunk that does not fit is unpacked for every slice.
_MAX_GROUP_MEMBERS = 100  # A larger group has an array for each frame, and no events.
_ECF_FILTER = 0x8ECF


def open_reader(path: Path, options: ReaderOptions) -> Reader:
    file = h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES)
    if "dvs/data" in file and file["dvs/data"].dtype.hasobject:
        return DddReader(file, options)
    return _Hdf5Reader(path, file, options)


class _Hdf5Reader(ArrayReader):
    def __init__(self, path: Path, file: h5py.File, options: ReaderOptions) -> None:
        self._path = path
        arrays: dict[str, h5py.Dataset] = {}
        attributes: dict[str, Any] = {}
        _collect(file, "", arrays, attributes, seen=set())
        for group in find_event_groups(arrays):
            for name, array in arrays.items():
                if name.startswith(group):
                    _require_filters(name, array)
        contents = ArrayFile("HDF5", arrays, attributes)

        if is_in_dsec_sequence(path):
            sequence = DsecSequence(path)
            frames = frames_for(path, options) if options.frames else sequence.frames(options.other_camera)
            super().__init__(contents, options, frames, sequence.size, sequence.intrinsics)
            self.format = "DSEC"
        else:
            frames = None if options.frames else _frames_one_by_one(file)
            super().__init__(contents, options, frames or frames_for(path, options))

    @cached_property
    def right_camera(self) -> Reader | None:
        """It is in the same file, or in one with `right` for `left` in its name or its folder's."""
        path = self._path.absolute()
        for other in (path.with_name(right_camera_name(path.name)), path.parent.parent / "right" / path.name):
            is_pair = right_camera_name(path.name) != path.name or path.parent.name == "left"
            if is_pair and other != path and other.is_file():
                return open_reader(other, replace(self._options, frames=None, frame_times=None))
        return self._right_camera_in_file()


def _collect(
    group: h5py.Group, prefix: str, arrays: dict[str, h5py.Dataset], attributes: dict[str, Any], seen: set[h5py.Group]
) -> None:
    seen.add(group)  # A link can lead back to a group above.
    attributes.update({join(prefix, name): value for name, value in group.attrs.items()})
    if prefix and len(group) > _MAX_GROUP_MEMBERS:
        return
    for name, member in group.items():
        path = join(prefix, name)
        if isinstance(member, h5py.Group) and member not in seen:
            _collect(member, path, arrays, attributes, seen)
        elif isinstance(member, h5py.Dataset) and member.shape is not None:
            arrays[path] = member
            attributes.update({join(path, key): value for key, value in member.attrs.items()})


def _require_filters(name: str, array: h5py.Dataset) -> None:
    properties = array.id.get_create_plist()
    for index in range(properties.get_nfilters()):
        number, _, _, filter_name = properties.get_filter(index)
        if h5py.h5z.filter_avail(number):
            continue
        if number == _ECF_FILTER:
            raise InputError(
                "its events are compressed with Prophesee's ECF codec. Install that HDF5 plugin (hdf5_ecf, part of "
                "OpenEB) and put its folder in HDF5_PLUGIN_PATH, or give the RAW file"
            )
        raise InputError(
            f"{name} is compressed with HDF5 filter {number} {filter_name.decode(errors='replace')}. "
            "Install its plugin and put its folder in HDF5_PLUGIN_PATH"
        )


def _frames_one_by_one(file: h5py.File) -> FrameList | None:
    """event_utils keeps each frame in an array of its own, with the time as an attribute, and colour as BGR."""
    group = file.get("images")
    if not isinstance(group, h5py.Group):
        return None
    stamped = [(member.attrs.get("timestamp"), name) for name, member in group.items()]
    if not stamped or any(time is None for time, _ in stamped):
        return None
    stamped.sort(key=lambda entry: (len(entry[1]), entry[1]))

    def images(indices: Sequence[int], depth: BitDepth) -> Iterator[Image]:
        return (bgr_to_rgb(to_image(group[stamped[index][1]][()], depth)) for index in indices)

    return FrameList(np.ravel([time for time, _ in stamped]), images)
