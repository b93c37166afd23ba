"""Each reader beside the public Python readers of its format, on the same generated file.

Usage: readers.py [EVENTS [FORMAT...]]. Peers that are not installed are left out. To have them all:

    pip install expelliarmus faery event_stream evlib tonic pandas polars dv-processing

Every reader must deliver t, x, y and polarity. Where a format has no library of its own, the peer is h5py, NumPy or
rosbags, loading the arrays as they are stored. The figures are CPU time, from the best of three interleaved rounds.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

os.environ["POLARS_MAX_THREADS"] = "1"

import h5py
import numpy as np
from rosbags.highlevel import AnyReader

from evcolor_ros import Events, Frame, open_recording

sys.path.append(str(Path(__file__).parents[1] / "test"))
from support import formats
from support.streams import MS, SECOND, Drive, random_events

SIZE = (346, 260)
ROUNDS = 3
EVENTS_PER_SECOND = 2_000_000
SLOW_TO_WRITE = ("text", "CSV", "AEDAT4", "SQLite bag", "MCAP bag")  # These get an eighth of the events.

Peer = Callable[[Path], int]
"""Reads a file, and returns how many events it held."""


def count_events(items: Iterable[object]) -> int:
    return sum(len(item) for item in items if isinstance(item, Events))


def with_rosbags(path: Path) -> int:
    """With NumPy views on the messages' bytes, which is about a hundred times as fast as its own deserializer."""
    count = 0
    with AnyReader([path]) as bag:
        stride = 13 if path.suffix == ".bag" else 16
        for connection, _, raw in bag.messages():
            if connection.topic.endswith("events"):
                length = (len(raw) - 28) // stride
                x, y, seconds, nanoseconds, polarity = (
                    np.ndarray(length, kind, raw, 28 + offset, (stride,))
                    for kind, offset in (("u2", 0), ("u2", 2), ("u4", 4), ("u4", 8), ("u1", 12))
                )
                columns = seconds * np.int64(SECOND) + nanoseconds, x.copy(), y.copy(), polarity.copy()
                count += len(columns[0])
    return count


def with_h5py(names: tuple[str, ...], path: Path) -> int:
    with h5py.File(path / "events.h5" if path.is_dir() else path) as file:
        arrays = [file[name][:] for name in names]
    if arrays[0].ndim == 2:
        arrays = [np.ascontiguousarray(column) for column in arrays[0].T]
    elif arrays[0].dtype.names:
        arrays = [np.ascontiguousarray(arrays[0][name]) for name in "txyp"]
    return len(arrays[0])


def with_event_utils(path: Path) -> int:
    """Its own reader loads the four arrays and signs the polarity."""
    with h5py.File(path) as file:
        arrays = [file[f"events/{name}s"][:] for name in "txyp"]
    return len(np.where(arrays[3], 1, -1))


def with_h5py_on_packets(path: Path) -> int:
    """As ddd20-utils does it."""
    count = 0
    with h5py.File(path) as file:
        for _, header, data in file["dvs/data"][:]:
            if len(header) and header[0] == 1:
                address, t = data.view("<u4").reshape(-1, 2).T
                count += len(np.array([t, address >> 17, address >> 2 & 0x7FFF, address >> 1 & 1]).T)
    return count


def with_numpy(path: Path) -> int:
    if (path / "events_ts.npy").exists():
        return min(len(np.load(file)) for file in path.glob("events_*.npy"))
    archives = map(np.load, sorted(path.glob("events/*.npz")) if path.is_dir() else [path])
    return sum(min(len(archive[name]) for name in archive) for archive in archives)


def with_evreal(path: Path) -> int:
    """Its own reader maps the files, and gives each frame interval as floats with a signed polarity."""
    t, xy, polarity = (np.load(path / f"events_{name}.npy", mmap_mode="r") for name in ("ts", "xy", "p"))
    count = 0
    for start in range(0, len(t), EVENTS_PER_SECOND // 20):
        rows = slice(start, start + EVENTS_PER_SECOND // 20)
        columns = np.array(t[rows]), xy[rows, 0].astype("f4"), xy[rows, 1].astype("f4"), 2.0 * polarity[rows] - 1
        count += len(columns[0])
    return count


def with_expelliarmus(encoding: str, path: Path) -> int:
    from expelliarmus import Wizard

    return len(Wizard(encoding).read(path))


def with_faery(path: Path) -> int:
    import faery

    return sum(map(len, faery.events_stream_from_file(path)))


def with_event_stream(path: Path) -> int:
    import event_stream

    return sum(map(len, event_stream.Decoder(path)))


def with_evlib(path: Path) -> int:
    import evlib

    return len(evlib.load_events(str(path / "events.txt" if path.is_dir() else path), sort=False).collect())


def with_aedat(path: Path) -> int:
    import aedat

    return sum(len(packet["events"]) for packet in aedat.Decoder(path) if "events" in packet)


def with_dv_processing(path: Path) -> int:
    import dv_processing as dv

    recording = dv.io.MonoCameraRecording(str(path))
    return sum(len(batch.numpy()) for batch in iter(recording.getNextEventBatch, None))


def with_tonic(path: Path) -> int:
    from tonic import io

    version, data_start, _ = io.read_aedat_header_from_file(path)
    records = io.get_aer_events_from_file(path, version, data_start)
    address = records["address"]
    return len(io.make_structured_array(address >> 17, address >> 2, records["timeStamp"], address >> 1 & 1))


def with_pandas(separator: str, path: Path) -> int:
    import pandas as pd

    return len(pd.read_csv(next(path.glob("events.*")), sep=separator, header=0 if separator == "," else None))


def with_polars(separator: str, path: Path) -> int:
    import polars as pl

    return len(pl.read_csv(next(path.glob("events.*")), separator=separator, has_header=separator == ","))


def h5py_peer(*names: str) -> dict[str, Peer]:
    return {"h5py": partial(with_h5py, names)}


def raw_peers(encoding: str) -> dict[str, Peer]:
    return {"expelliarmus": partial(with_expelliarmus, encoding), "faery": with_faery, "evlib": with_evlib}


def text_peers(separator: str) -> dict[str, Peer]:
    return {"pandas": partial(with_pandas, separator), "polars": partial(with_polars, separator), "evlib": with_evlib}


FORMATS: dict[str, tuple[Callable[..., Path], dict[str, Peer]]] = {
    "ROS 1 bag": (formats.ros1_bag, {"rosbags": with_rosbags}),
    "SQLite bag": (formats.ros2_bag, {"rosbags": with_rosbags}),
    "MCAP bag": (partial(formats.ros2_bag, storage="MCAP"), {"rosbags": with_rosbags}),
    "MVSEC": (formats.mvsec, h5py_peer("davis/left/events")),
    "DSEC, VECtor": (formats.vector, h5py_peer(*(f"events/{name}" for name in "txyp"))),
    "M3ED": (formats.m3ed, h5py_peer(*(f"prophesee/left/{name}" for name in "txyp"))),
    "EDS": (formats.eds, h5py_peer(*"txyp")),
    "event_utils": (formats.event_utils, {"h5py, as event_utils uses it": with_event_utils}),
    "event_utils, unconverted": (formats.event_utils, h5py_peer(*(f"events/{name}s" for name in "txyp"))),
    "v2e": (formats.v2e_hdf5, h5py_peer("events")),
    "Metavision HDF5": (formats.metavision_hdf5, h5py_peer("CD/events")),
    "DDD": (formats.ddd, {"h5py": with_h5py_on_packets}),
    "Time Lens": (formats.time_lens, {"NumPy": with_numpy}),
    "BS-ERGB": (formats.bs_ergb, {"NumPy": with_numpy}),
    "EVREAL": (formats.evreal, {"NumPy, as EVREAL uses it": with_evreal}),
    "EVREAL, unconverted": (formats.evreal, {"NumPy": with_numpy}),
    "npz": (formats.npz_columns, {"NumPy": with_numpy}),
    "AEDAT 2.0": (formats.aedat2, {"tonic": with_tonic, "evlib": with_evlib}),
    "AEDAT 3.1": (formats.aedat3, {"tonic": with_tonic, "evlib": with_evlib}),
    "AEDAT4": (formats.aedat4, {"aedat": with_aedat, "dv-processing": with_dv_processing, "faery": with_faery}),
    "EVT 2.0": (formats.evt2, raw_peers("evt2")),
    "EVT 2.1": (formats.evt21, {"evlib": with_evlib}),
    "EVT 3.0": (formats.evt3, raw_peers("evt3")),
    "DAT": (formats.dat, raw_peers("dat")),
    "Event Stream": (formats.event_stream, {"faery": with_faery, "event_stream": with_event_stream}),
    "text": (formats.ecd_text, text_peers(" ")),
    "CSV": (formats.davis_csv, text_peers(",")),
}


@cache
def make_drive(count: int) -> Drive:
    """The peers read only events, so the frames are tiny."""
    events = random_events(count, size=SIZE, start=SECOND, span_us=count * 10**6 // EVENTS_PER_SECOND)
    return Drive(SIZE, events, [Frame(t, np.zeros((2, 2), np.uint8)) for t in range(SECOND, events.t[-1], 50 * MS)])


def works(peer: Peer, path: Path, count: int) -> bool:
    try:
        return abs(peer(path) - count) <= count // 100
    except KeyboardInterrupt:
        raise
    except BaseException:  # Not installed, or it cannot read this file. A Rust panic is no Exception.
        return False


def best_seconds(readers: dict[Any, Peer], path: Path) -> dict[Any, float]:
    best = dict.fromkeys(readers, float("inf"))
    for _ in range(ROUNDS):
        for name, read in readers.items():
            began = time.process_time()
            read(path)
            best[name] = min(best[name], time.process_time() - began)
    return best


def main(count: int, names: list[str]) -> None:
    print(
        "| Format | M events/s | Fastest peer | Time against it | Time against it, put in order |\n" + "|---" * 5 + "|"
    )
    for name in names or FORMATS:
        write, peers = FORMATS[name]
        events = count // 8 if name in SLOW_TO_WRITE else count
        ours: dict[str, Peer] = {
            "as stored": lambda path: count_events(open_recording(path).as_stored()),
            "in order": lambda path: count_events(open_recording(path)),
        }
        with tempfile.TemporaryDirectory() as folder:
            drive = make_drive(events)
            path = write(Path(folder), replace(drive, frames=[]) if name.startswith("AEDAT") else drive)
            for pictures in Path(folder).glob("images"):
                shutil.rmtree(pictures)
                (pictures.parent / "images.txt").unlink(missing_ok=True)
            assert all(read(path) == events for read in ours.values())
            peers = {peer_name: peer for peer_name, peer in peers.items() if works(peer, path, events)}
            seconds = best_seconds(ours | peers, path)
        fastest = min(peers, key=seconds.__getitem__, default=None)
        ratios = [f"{seconds[way] / seconds[fastest]:.2f}" if fastest else "" for way in ours]
        print(f"| {name} | {events / seconds['as stored'] / 1e6:.0f} | {fastest} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 16_000_000, sys.argv[2:])
