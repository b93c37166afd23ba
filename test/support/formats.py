"""Writers of other people's file formats, made from their descriptions and independent of our readers.

Each takes a new folder and a `Drive` whose times are whole microseconds, and returns the path to open.
"""

import gzip
import json
import struct
import zipfile
from dataclasses import replace
from functools import partial

import cv2
import h5py
import hdf5plugin
import numpy as np
from rosbags import rosbag2

from support.streams import EVENT_ARRAY, SECOND, message, types, write_bag

IMU = "sensor_msgs/msg/Imu"


def microseconds(t):
    return np.asarray(t, np.int64) // 1000


def frame_microseconds(drive):
    return microseconds([frame.t for frame in drive.frames])


def stack(drive):
    return np.array([frame.image for frame in drive.frames])


def bgr(image):
    return image[..., ::-1] if image.ndim == 3 else image


def save_pictures(folder, drive, name="{:06d}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, frame in enumerate(drive.frames):
        cv2.imwrite(str(folder / name.format(index)), bgr(frame.image))


def save_lines(path, values):
    path.write_text("".join(f"{value}\n" for value in values))


def save_hdf5(path, arrays, attributes=None, **compression):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **(compression if np.size(array) > 100 else {}))
        file.attrs.update(attributes or {})
    return path


def columns(events, prefix=""):
    arrays = microseconds(events.t), events.x, events.y, events.polarity.astype(np.uint8)
    return {prefix + name: array for name, array in zip("txyp", arrays, strict=True)}


# Bags. Their stamps are moved to EPOCH.


def ros1_imu(t):
    kinds = types(ros1=True).types
    vector = kinds["geometry_msgs/msg/Vector3"](1.0, 2.0, 9.8)
    readings = {"angular_velocity": vector, "linear_acceleration": vector}
    readings["orientation"] = kinds["geometry_msgs/msg/Quaternion"](0.0, 0.0, 0.0, 1.0)
    return message(IMU, t, True, **readings, **{f"{name}_covariance": np.zeros(9) for name in readings})


def ros1_bag(folder, drive):
    return drive.save(folder / "drive.bag")


def ros1_bags_split_in_time(folder, drive):
    messages = sorted(drive.messages(), key=lambda entry: entry[2])
    write_bag(folder / "run_10.bag", messages[len(messages) // 2 :])
    write_bag(folder / "run_9.bag", messages[: len(messages) // 2])
    return folder


def ros1_bags_split_by_sensor(folder, drive):
    write_bag(folder / "events.bag", [entry for entry in drive.messages() if entry[1] == EVENT_ARRAY])
    write_bag(folder / "camera.bag", [entry for entry in drive.messages() if entry[1] != EVENT_ARRAY])
    return folder


def ros2_bag(folder, drive, storage="SQLITE3", compression=None):
    writer = rosbag2.Writer(folder / "bag", version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for topic, msgtype, t, raw in sorted(drive.messages(), key=lambda entry: entry[2]):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, msgtype, typestore=types(ros1=False))
            writer.write(connections[topic], t, bytes(types(ros1=False).ros1_to_cdr(raw, msgtype)))
    return folder / "bag"


# HDF5


def mvsec(folder, drive):
    events = drive.events
    arrays = {
        "davis/left/events": np.c_[events.x, events.y, events.t / SECOND, np.where(events.polarity, 1, -1)],
        "davis/left/image_raw": stack(drive),
        "davis/left/image_raw_ts": frame_microseconds(drive) / 1e6,
    }
    return save_hdf5(folder / "day_data.hdf5", arrays)


def ddd_export(folder, drive):
    table = np.stack(list(columns(drive.events).values()), axis=1).astype(np.uint32)
    arrays = {"event": table, "frame": stack(drive), "frame_ts": frame_microseconds(drive)[:, None] / 1e6}
    return save_hdf5(folder / "exported.h5", arrays)


def v2e_hdf5(folder, drive):
    arrays = {
        "events": np.stack(list(columns(drive.events).values()), axis=1).astype(np.uint32),
        "frame": stack(drive),
        "frame_ts": frame_microseconds(drive).astype(np.uint32),
        "frame_idx": np.searchsorted(drive.events.t, [frame.t for frame in drive.frames]).astype(np.uint64),
    }
    return save_hdf5(folder / "v2e.h5", arrays, compression="gzip")


def event_utils(folder, drive):
    events = drive.events
    arrays = {"xs": events.x.astype("i2"), "ys": events.y.astype("i2"), "ts": events.t / SECOND, "ps": events.polarity}
    arrays = {f"events/{name}": array for name, array in arrays.items()}
    path = save_hdf5(folder / "sequence.h5", arrays, {"sensor_resolution": drive.size[::-1]})
    with h5py.File(path, "a") as file:
        for index, frame in enumerate(drive.frames):
            image = file.create_dataset(f"images/image{index:09d}", data=bgr(frame.image))
            image.attrs["timestamp"] = frame.t / SECOND
    return path


def eds(folder, drive):
    save_hdf5(folder / "events.h5", columns(drive.events))
    save_pictures(folder / "images", drive, "frame_{:010d}.png")
    save_lines(folder / "images_timestamps.txt", frame_microseconds(drive))
    return folder


def m3ed(folder, drive):
    images = np.array([bgr(frame.image) for frame in drive.frames])
    arrays = {
        **columns(drive.events, "prophesee/left/"),
        **columns(drive.events[::2], "prophesee/right/"),
        "prophesee/left/calib/resolution": drive.size,
        "prophesee/left/calib/intrinsics": [300.0, 301.0, 170.0, 130.0],
        "prophesee/left/calib/distortion_coeffs": [-0.1, 0.02, 0.0, 0.0],
        "prophesee/left/calib/distortion_model": "radtan",
        "prophesee/right/calib/resolution": drive.size,
        "ovc/ts": frame_microseconds(drive),
        "ovc/left/data": np.zeros((len(images), 8, 8, 1), np.uint8),
        "ovc/rgb/data": images if images.ndim == 4 else images[..., None],
    }
    return save_hdf5(folder / "car_data.h5", arrays, compression="lzf")


def dsec_events(path, events):
    """TUM-VIE and VECtor have this layout too."""
    offset = int(microseconds(events.t[0]))
    arrays = columns(events, "events/")
    arrays["events/t"] = (arrays["events/t"] - offset).astype(np.uint32)
    arrays["t_offset"] = offset
    arrays["ms_to_idx"] = np.searchsorted(arrays["events/t"], np.arange(0, arrays["events/t"][-1], 1000))
    path.parent.mkdir(parents=True, exist_ok=True)
    return save_hdf5(path, arrays, **hdf5plugin.Blosc(cname="zstd", clevel=1))


def dsec(folder, drive):
    dsec_events(folder / "events/left/events.h5", drive.events)
    save_pictures(folder / "images/left/rectified", drive)
    save_lines(folder / "images/timestamps.txt", frame_microseconds(drive))
    return folder


def vector(folder, drive):
    return dsec_events(folder / "desk.synced.left_event.hdf5", drive.events)


def metavision_hdf5(folder, drive):
    record = np.dtype({"names": list("xypt"), "formats": ["<u2", "<u2", "<i2", "<i8"], "offsets": [0, 2, 4, 8]})
    table = np.zeros(len(drive.events), record)
    for name, column in columns(drive.events).items():
        table[name] = column
    return save_hdf5(folder / "recording.hdf5", {"CD/events": table}, {"geometry": "{}x{}".format(*drive.size)})


# NumPy


def time_lens(folder, drive, subpixels=1, names="txyp", subfolders=("events", "images"), with_times=True):
    events_folder, images_folder = (folder / name for name in subfolders)
    events_folder.mkdir()
    cuts = [0, *np.searchsorted(drive.events.t, [frame.t for frame in drive.frames[1:-1]]), len(drive.events)]
    for index in range(len(cuts) - 1):
        t, x, y, polarity = columns(drive.events[cuts[index] : cuts[index + 1]]).values()
        arrays = t.astype(np.float64), x * np.uint16(subpixels), y * np.uint16(subpixels), polarity
        np.savez(events_folder / f"{index:06d}.npz", **dict(zip(names, arrays, strict=True)))
    save_pictures(images_folder, drive)
    if with_times:
        save_lines(images_folder / "timestamp.txt", frame_microseconds(drive))
    return folder


hs_ergb = partial(time_lens, subpixels=32, subfolders=("events_aligned", "images_corrected"))
bs_ergb = partial(time_lens, subpixels=32, names=("timestamp", "x", "y", "polarity"))


def evreal(folder, drive):
    images = stack(drive)
    np.save(folder / "events_ts.npy", drive.events.t / SECOND)
    np.save(folder / "events_xy.npy", np.c_[drive.events.x, drive.events.y])
    np.save(folder / "events_p.npy", drive.events.polarity.astype(np.uint8))
    np.save(folder / "images.npy", images if images.ndim == 4 else images[..., None])
    np.save(folder / "images_ts.npy", frame_microseconds(drive)[:, None] / 1e6)
    (folder / "metadata.json").write_text(json.dumps({"sensor_resolution": drive.size[::-1]}))
    return folder


def npy_table(folder, drive):
    t, x, y, polarity = columns(drive.events).values()
    np.save(folder / "table.npy", np.array([x, y, polarity, t]).T)
    return folder / "table.npy"


def npz_columns(folder, drive):
    np.savez_compressed(folder / "all.npz", **columns(drive.events))
    return folder / "all.npz"


# Text


def event_lines(events, order="txyp", separator=" ", in_seconds=True):
    texts = {name: column.astype(str).tolist() for name, column in columns(events).items()}
    if in_seconds:
        texts["t"] = [f"{seconds:.6f}" for seconds in (events.t / SECOND).tolist()]
    return "".join(separator.join(row) + "\n" for row in zip(*(texts[name] for name in order), strict=True))


def ecd_text(folder, drive):
    (folder / "events.txt").write_text(event_lines(drive.events))
    save_pictures(folder / "images", drive)
    lines = (f"{frame.t / SECOND:.6f} images/{index:06d}.png" for index, frame in enumerate(drive.frames))
    save_lines(folder / "images.txt", lines)
    return folder


def ecd_zip(folder, drive):
    (folder / "unzipped").mkdir()
    ecd_text(folder / "unzipped", drive)
    with zipfile.ZipFile(folder / "drive.zip", "w") as archive:
        for file in (folder / "unzipped").rglob("*.*"):
            archive.write(file, file.relative_to(folder))
    return folder / "drive.zip"


def davis_csv(folder, drive):
    (folder / "events.csv").write_text("x,y,timestamp,polarity\n" + event_lines(drive.events, "xytp", ",", False))
    save_pictures(folder, drive, "frame_{:05d}.png")
    rows = (f"{index},{t}" for index, t in enumerate(frame_microseconds(drive)))
    save_lines(folder / "frames.csv", ["frame_id,timestamp", *rows])
    return folder


def metavision_csv_gz(folder, drive):
    text = "%geometry:{},{}\n".format(*drive.size) + event_lines(drive.events, "xypt", ",", in_seconds=False)
    (folder / "cd.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    return folder / "cd.csv.gz"


# iniVation


def libcaer_packets(drive, exposure_us=0, packet_events=4096):
    """(time in microseconds, header, data), in order of time."""
    packets = []

    def add(kind, item_bytes, count, t, data):
        header = struct.pack("<hhiiiiii", kind, 1, item_bytes, 4, t >> 31, count, count, count)
        packets.append((t, header, data))

    for start in range(0, len(drive.events), packet_events):
        t, x, y, on = (c.astype(np.int64) for c in columns(drive.events[start : start + packet_events]).values())
        add(1, 8, len(t), int(t[0]), np.c_[x << 17 | y << 2 | on << 1 | 1, t % 2**31].astype("<u4").tobytes())
    for frame, t in zip(drive.frames, frame_microseconds(drive).tolist(), strict=True):
        opened, closed = (t - exposure_us // 2) % 2**31, (t + exposure_us // 2) % 2**31
        channels = 3 if frame.image.ndim == 3 else 1
        head = struct.pack("<9i", channels << 1 | 1, opened, closed, opened, closed, *frame.size, 0, 0)
        add(2, 36 + 2 * frame.image.size, 1, t, head + (frame.image.astype("<u2") << 8).tobytes())
    return sorted(packets, key=lambda packet: packet[0])


def aedat3(folder, drive, exposure_us=0):
    header = f"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DAVIS{drive.size[0]}B\r\n#!END-HEADER\r\n"
    body = b"".join(head + data for _, head, data in libcaer_packets(drive, exposure_us))
    (folder / "caer.aedat").write_bytes(header.encode() + body)
    return folder / "caer.aedat"


def ddd(folder, drive, exposure_us=0):
    packets = libcaer_packets(drive, exposure_us)
    with h5py.File(folder / "rec.hdf5", "w") as file:
        rows = len(packets) + 10  # The table grows in blocks.
        table = file.create_dataset("dvs/data", (rows, 3), h5py.vlen_dtype(np.uint8))
        host_times = file.create_dataset("dvs/timestamp", (rows,), np.int64)
        for row, (t, header, data) in enumerate(packets):
            host_times[row] = 1_500_000_000_000_000 + t
            for column, cell in enumerate((bytes(8), header, data)):
                table[row, column] = np.frombuffer(cell, np.uint8)
    return folder / "rec.hdf5"


def aedat2(folder, drive, exposure_us=0):
    """As jAER records a DAVIS with a global shutter, which reads out column by column."""
    width, height = drive.size
    t, x, y, on = (column.astype(np.int64) for column in columns(drive.events).values())
    records = [np.c_[(height - 1 - y) << 22 | (width - 1 - x) << 12 | on << 11, t]]
    pixel_x, pixel_y = (grid.ravel() for grid in np.mgrid[:width, :height])
    reads = 1 << 31 | pixel_y << 22 | pixel_x << 12
    for frame, middle in zip(drive.frames, frame_microseconds(drive), strict=True):
        signal = 1023 - 4 * frame.image[height - 1 - pixel_y, pixel_x].astype(np.int64)
        records.append(np.c_[reads | 1023, np.full(len(reads), middle - exposure_us // 2)])
        records.append(np.c_[reads | 1 << 10 | signal, np.full(len(reads), middle + exposure_us // 2)])
    records = np.concatenate(records)
    header = f"#!AER-DAT2.0\r\n# AEChip: eu.seebetter.ini.chips.davis.DAVIS{width}C\r\n#End Of ASCII Header\r\n"
    body = records[np.argsort(records[:, 1], kind="stable")].astype(">u4").tobytes()
    (folder / "jaer.aedat").write_bytes(header.encode() + body)
    return folder / "jaer.aedat"


def aedat4(folder, drive, exposure_us=0, right=None):
    """Through iniVation's own library. `right` makes it a stereo file."""
    from datetime import timedelta

    import dv_processing as dv

    path = str(folder / "dv.aedat4")
    config = dv.io.MonoCameraWriter.DAVISConfig
    if right is None:
        writers = [dv.io.MonoCameraWriter(path, config("left", drive.size))]
    else:
        stereo = dv.io.StereoCameraWriter(path, config("left", drive.size), config("right", right.size))
        writers = [stereo.left, stereo.right]
    for writer, camera in zip(writers, (drive, right), strict=False):
        # Events and frames take turns, as they do from a camera.
        start = -1
        for frame in [*camera.frames, None]:
            end = 2**62 if frame is None else frame.t
            store = dv.EventStore()
            for row in zip(*(column.tolist() for column in columns(camera.between(start, end)).values()), strict=True):
                store.push_back(*row[:3], bool(row[3]))
            writer.writeEvents(store)
            start = end
            if frame is not None:
                picture = dv.Frame(frame.t // 1000 - exposure_us // 2, np.ascontiguousarray(bgr(frame.image)))
                picture.exposure = timedelta(microseconds=exposure_us)
                writer.writeFrame(picture)
    return folder / "dv.aedat4"


# Prophesee


def save_raw(path, header, words):
    path.write_bytes("".join(f"% {line}\n" for line in header).encode() + words.tobytes())
    return path


def without_repeats(words):
    """Of rows of state words that end in an event word, drop the state that has not changed."""
    needed = np.ones(words.shape, bool)
    needed[1:, :-1] = words[1:, :-1] != words[:-1, :-1]
    return words[needed]


def evt2_words(events):
    t, x, y, on = (column.astype(np.int64) for column in columns(events).values())
    return np.c_[8 << 28 | t >> 6 & 0xFFFFFFF, on << 28 | (t & 63) << 22 | x << 11 | y]


def evt2(folder, drive):
    header = ["evt 2.0", "geometry {}x{}".format(*drive.size)]
    return save_raw(folder / "evt2.raw", header, without_repeats(evt2_words(drive.events)).astype("<u4"))


def evt21(folder, drive, endianness="little"):
    heads = evt2_words(replace(drive.events, x=drive.events.x & np.uint16(0xFFE0))).astype(np.uint64)
    masks = np.c_[np.zeros(len(heads), int), 1 << (drive.events.x.astype(int) & 31)].astype(np.uint64)
    high, low = (heads, masks) if endianness == "little" else (masks, heads)
    header = ["format EVT21;endianness={};width={};height={}".format(endianness, *drive.size), "end"]
    return save_raw(folder / "evt21.raw", header, without_repeats(high << np.uint64(32) | low).astype("<u8"))


def evt3(folder, drive):
    t, x, y, on = (column.astype(np.int64) for column in columns(drive.events).values())
    words = np.c_[8 << 12 | t >> 12 & 0xFFF, 6 << 12 | t & 0xFFF, y, 2 << 12 | on << 11 | x]
    header = ["evt 3.0", "format EVT3;width={};height={}".format(*drive.size), "end"]
    return save_raw(folder / "evt3.raw", header, without_repeats(words).astype("<u2"))


def dat(folder, drive):
    t, x, y, on = (column.astype(np.int64) for column in columns(drive.events).values())
    data = bytes([12, 8]) + np.c_[t % 2**32, on << 28 | y << 14 | x].astype("<u4").tobytes()
    header = ["Version 2", f"Width {drive.size[0]}", f"Height {drive.size[1]}"]
    return save_raw(folder / "td.dat", header, np.frombuffer(data, np.uint8))


def event_stream(folder, drive):
    """Each event is five bytes. Before it, a byte of 0xFF stands for each 127 microseconds of the wait."""
    t, x, y, on = (column.astype(np.int64) for column in columns(drive.events).values())
    overflows, wait = np.divmod(np.diff(t, prepend=0), 127)
    y = drive.size[1] - 1 - y
    rows = np.c_[np.full(len(t), 0xFF), wait << 1 | on, x & 0xFF, x >> 8, y & 0xFF, y >> 8].astype(np.uint8)
    body = np.repeat(rows.ravel(), np.c_[overflows, np.ones((len(t), 5), int)].ravel())
    (folder / "events.es").write_bytes(b"Event Stream" + struct.pack("<4B2H", 2, 0, 0, 1, *drive.size) + body.tobytes())
    return folder / "events.es"


BAGS = {
    "ROS 1 bag": ros1_bag,
    "ROS 1 bags split in time": ros1_bags_split_in_time,
    "ROS 1 bags split by sensor": ros1_bags_split_by_sensor,
    "SQLite bag": ros2_bag,
    "MCAP bag": partial(ros2_bag, storage="MCAP"),
}
WITH_FRAMES = {
    **BAGS,
    "MVSEC": mvsec,
    "DDD": ddd,
    "DDD export": ddd_export,
    "v2e": v2e_hdf5,
    "event_utils": event_utils,
    "EDS": eds,
    "M3ED": m3ed,
    "DSEC": dsec,
    "Time Lens": time_lens,
    "HS-ERGB": hs_ergb,
    "BS-ERGB": bs_ergb,
    "EVREAL": evreal,
    "ECD text": ecd_text,
    "ECD zip": ecd_zip,
    "CSV": davis_csv,
    "AEDAT 2.0": aedat2,
    "AEDAT 3.1": aedat3,
    "AEDAT4": aedat4,
}
EVENTS_ONLY = {
    "VECtor": vector,
    "Metavision HDF5": metavision_hdf5,
    "Metavision CSV": metavision_csv_gz,
    "npy table": npy_table,
    "npz columns": npz_columns,
    "EVT 2.0": evt2,
    "EVT 2.1": evt21,
    "EVT 2.1 legacy": partial(evt21, endianness="legacy"),
    "EVT 3.0": evt3,
    "DAT": dat,
    "Event Stream": event_stream,
}
LIBRARIES = {"AEDAT4": ("dv_processing", "aedat"), "Event Stream": ("faery",)}
"""What a format needs that an install may lack."""
