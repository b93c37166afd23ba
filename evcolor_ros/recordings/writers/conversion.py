"""Any recording as a ROS 2 bag of standard message types."""

import heapq
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from posixpath import isabs, join

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.messages import Message
from evcolor_ros.codecs.topic_names import RIGHT
from evcolor_ros.core.stream import Item
from evcolor_ros.recordings.recording import Recording
from evcolor_ros.recordings.writers.rosbag import open_bag


def write_recording(recording: Recording, items: Iterable[Item], path: Path, overwrite: bool) -> None:
    """Write the recording's `items` on our camera topics, a second camera's under right/, and copy the other topics."""
    streams = [_camera_messages(recording, items), recording.other_messages(stereo=True)]
    right = recording.right_camera()
    if right is not None:
        streams.append(_under(RIGHT, _camera_messages(right, right)))
        # Relative topics are the camera's own, such as the IMU of an AEDAT4 file. The rest are the same for both.
        own_topics = [topic for topic in right.other_topics() if not isabs(topic)]
        if own_topics:
            streams.append(_under(RIGHT, (m for m in right.other_messages() if m.topic in own_topics)))
    with open_bag(path, overwrite) as write:
        for message in heapq.merge(*streams, key=attrgetter("t")):
            write(message)


def _camera_messages(recording: Recording, items: Iterable[Item]) -> Iterator[Message]:
    reader = recording.reader
    other_camera = reader.topics is not None and reader.topics.are_two_cameras
    return StreamEncoder(recording.size, intrinsics=reader.intrinsics, other_camera=other_camera).encode(items)


def _under(namespace: str, messages: Iterable[Message]) -> Iterator[Message]:
    return (message._replace(topic=join(namespace, message.topic)) for message in messages)
