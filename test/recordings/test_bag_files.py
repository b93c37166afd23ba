"""Bags under other names, compressed, split, or left by a recorder that died."""

import shutil
import sqlite3
import struct
from dataclasses import replace

import numpy as np
import pytest
from rosbags import rosbag1
from support import formats
from support.streams import EPOCH, MS, SECOND, Drive, random_events, types

from evcolor_ros import Frame, InputError, open_recording

SIZE = (64, 48)
FRAMES = [Frame(index * 100 * MS, np.full(SIZE[::-1], index, np.uint8)) for index in range(10)]
DRIVE = Drive(SIZE, random_events(3000, size=SIZE, start=MS, span_us=990_000), FRAMES)


def assert_whole(path):
    recording = open_recording(path)
    read = Drive.of(recording)
    assert np.array_equal(read.events.t, DRIVE.events.t + EPOCH)
    assert (read.size, len(read.frames)) == (SIZE, 10)
    return recording


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
@pytest.mark.parametrize("name", ["run #2", "what?", "a%20b"])
def test_any_character_may_be_in_a_bags_path(tmp_path, storage, name):
    folder = formats.ros2_bag(tmp_path, DRIVE, storage).rename(tmp_path / name)
    assert assert_whole(folder).reader.damage is None


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
@pytest.mark.parametrize("compression", [None, "MESSAGE", "FILE"])
def test_a_storage_file_opens_alone_and_in_capitals(tmp_path, storage, compression):
    folder = formats.ros2_bag(tmp_path, DRIVE, storage, compression)
    assert_whole(folder)
    (file,) = folder.glob("bag*")
    assert assert_whole(file.rename(tmp_path / file.name.upper())).reader.damage is None


@pytest.mark.parametrize("compression", ["BZ2", "LZ4"])
def test_compressed_ros1_chunks_that_overlap_in_time(tmp_path, compression):
    writer = rosbag1.Writer(tmp_path / "a.BAG")
    writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    writer.chunk_threshold = 5000
    with writer:
        connections = {}
        for topic, msgtype, t, raw in DRIVE.messages():  # All the events come before the first frame.
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, msgtype, typestore=types(ros1=True))
            writer.write(connections[topic], t, raw)
    stored = [isinstance(item, Frame) for item in assert_whole(tmp_path / "a.BAG").as_stored()]
    assert any(stored[:5])


def test_an_active_bag_gives_even_its_unfinished_chunk(tmp_path):
    data = bytearray(DRIVE.save(tmp_path / "whole.bag").read_bytes())
    # As rosbag leaves it: no position of the index, and a chunk whose size has not been filled in.
    index_field = data.index(b"index_pos=") + len(b"index_pos=")
    data[index_field : index_field + 8] = bytes(8)
    chunk = 13 + 4096
    size_field = chunk + 4 + struct.unpack_from("<I", data, chunk)[0]
    (size,) = struct.unpack_from("<I", data, size_field)
    data[size_field : size_field + 4] = bytes(4)
    (tmp_path / "run.bag.active").write_bytes(data[: size_field + 4 + size])
    assert "cut short" in assert_whole(tmp_path / "run.bag.active").reader.damage


def test_messages_in_a_write_ahead_log_are_read_and_the_files_left_alone(tmp_path):
    (file,) = formats.ros2_bag(tmp_path, DRIVE).glob("*.db3")
    database = sqlite3.connect(file, isolation_level=None)
    messages = database.execute("SELECT * FROM messages").fetchall()
    database.execute("DELETE FROM messages")
    database.execute("PRAGMA journal_mode = WAL")
    database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", messages)
    killed = shutil.copytree(file.parent, tmp_path / "killed")
    database.close()
    before = {path: path.read_bytes() for path in killed.iterdir()}
    assert_whole(killed)
    assert {path: path.read_bytes() for path in killed.iterdir()} == before


@pytest.mark.parametrize(("delay", "cause"), [(0, "for the same time"), (60 * SECOND, "59 s after")])
def test_unrelated_bags_in_one_folder_are_not_joined(tmp_path, delay, cause):
    DRIVE.save(tmp_path / "a.bag")
    later = Drive(SIZE, replace(DRIVE.events, t=DRIVE.events.t + delay), [])
    later.save(tmp_path / "b.bag")
    with pytest.raises(InputError, match=cause):
        open_recording(tmp_path)


def test_packets_that_all_say_0x0_take_the_frames_size(tmp_path):
    assert_whole(replace(DRIVE, size=(0, 0)).save(tmp_path / "a.bag"))
