"""Which topics of a bag or a live graph hold the events and the key-frames."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from posixpath import basename, dirname, join

from evcolor_ros.codecs.event_array import EVENT_ARRAYS
from evcolor_ros.codecs.event_cloud import is_event_cloud
from evcolor_ros.codecs.event_packet import EVENT_PACKETS
from evcolor_ros.codecs.messages import CLOUD, COMPRESSED_IMAGE, EVENT_PACKET, IMAGE, deserialize
from evcolor_ros.codecs.topic_names import info_beside
from evcolor_ros.core.errors import InputError, require

EVENT_TYPES = (*EVENT_ARRAYS, *EVENT_PACKETS, CLOUD)
UNCERTAIN_TYPES = (*EVENT_PACKETS, CLOUD)
"""Only a look inside tells whether these hold events: lidars publish clouds, and some packets hold triggers."""

_IMAGE_TYPES = (IMAGE, COMPRESSED_IMAGE)


class MissingTopic(InputError):
    """In a live graph, it may yet appear."""


@dataclass(frozen=True)
class Topics:
    events: str
    keyframes: str | None

    @property
    def events_info(self) -> str:
        return info_beside(self.events)

    @property
    def keyframes_info(self) -> str | None:
        return self.keyframes and info_beside(_uncompressed(self.keyframes))

    @property
    def are_two_cameras(self) -> bool:
        return self.keyframes_info not in (None, self.events_info)

    @property
    def triggers(self) -> str:
        return join(dirname(self.events), "triggers")


def holds_events(msgtype: str, raw: bytes, ros1: bool) -> bool:
    if msgtype == CLOUD:
        return is_event_cloud(deserialize(raw, CLOUD, ros1))
    return msgtype not in EVENT_PACKETS or deserialize(raw, EVENT_PACKET, ros1).encoding != "trigger"


def event_topics(types: Mapping[str, str], probe: Callable[[str], bool]) -> Iterator[str]:
    """`types` maps topics to message types. `probe` is asked about those of an uncertain type."""
    return (t for t, kind in types.items() if kind in EVENT_TYPES and (kind not in UNCERTAIN_TYPES or probe(t)))


def choose_events(types: Mapping[str, str], named: str | None, probe: Callable[[str], bool]) -> str:
    if named:
        return _named(types, named, (*EVENT_TYPES, IMAGE), "events")
    found = list(event_topics(types, probe))
    if not found:
        raise MissingTopic(f"there is no event topic among {_listed(types)}")
    return _only(_prefer(found, _is_left), "event", "--events-topic, or events:= in a graph")


def choose_keyframes(types: Mapping[str, str], events: str, named: str | None, other_camera: bool) -> str:
    """The event camera's own frames or, with `other_camera`, preferably those of another."""
    if named:
        return _named(types, named, _IMAGE_TYPES, "images")
    images = [topic for topic, kind in types.items() if kind in _IMAGE_TYPES and topic != events]
    own = [topic for topic in images if dirname(_uncompressed(topic)) == dirname(events)]
    found = _prefer(images, lambda topic: topic not in own) if other_camera else own
    if not found:
        others = f". {_listed(images)} may be another camera's, which needs a registration" if images else ""
        raise MissingTopic(f"there is no image topic beside {events}{others}")
    found = _prefer(found, _is_left)
    found = _prefer(found, lambda topic: basename(_uncompressed(topic)) == "image_color")
    found = _prefer(found, lambda topic: basename(_uncompressed(topic)) == "image_raw")
    found = [topic for topic in found if topic == _uncompressed(topic) or _uncompressed(topic) not in found]
    return _only(found, "image", "--keyframes-topic, or keyframes:= in a graph")


def _named(types: Mapping[str, str], name: str, accepted: tuple[str, ...], content: str) -> str:
    topic = next((topic for topic in types if topic.strip("/") == name.strip("/")), None)
    if topic is None:
        raise MissingTopic(f"there is no topic {name} among {_listed(types)}")
    require(types[topic] in accepted, f"{topic} holds {types[topic]}, not {content}")
    return topic


def _prefer(topics: list[str], wanted: Callable[[str], bool]) -> list[str]:
    return list(filter(wanted, topics)) or topics


def _only(topics: list[str], kind: str, option: str) -> str:
    require(len(topics) == 1, f"there are {len(topics)} {kind} topics: {_listed(topics)}. Choose one with {option}")
    return topics[0]


def _is_left(topic: str) -> bool:
    return "left" in topic.replace("_", "/").split("/")


def _uncompressed(topic: str) -> str:
    return topic.removesuffix("/compressed")


def _listed(topics: Mapping[str, str] | list[str]) -> str:
    return ", ".join(sorted(topics)) or "(none)"
