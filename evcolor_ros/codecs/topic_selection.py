"""Which topics of a bag or a live graph hold the events and the key-frames.

Throughout, `types` maps each topic to its message type.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from posixpath import basename, dirname, join

from evcolor_ros.codecs.event_array import EVENT_ARRAYS
from evcolor_ros.codecs.event_cloud import is_event_cloud
from evcolor_ros.codecs.event_packet import EVENT_PACKETS
from evcolor_ros.codecs.messages import CLOUD, COMPRESSED_IMAGE, EVENT_PACKET, IMAGE, deserialize
from evcolor_ros.codecs.topic_names import BAG_NAMESPACE, RIGHT, exposure_beside, info_beside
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
        return info_beside(_base_topic(self.keyframes)) if self.keyframes else None

    @property
    def exposures(self) -> str | None:
        return exposure_beside(_base_topic(self.keyframes)) if self.keyframes else None

    @property
    def are_two_cameras(self) -> bool:
        """By ROS's convention, the topics of one camera share a namespace."""
        return self.keyframes_info not in (None, self.events_info)

    @property
    def triggers(self) -> str:
        return join(dirname(self.events), "triggers")


def holds_events(msgtype: str, raw: bytes, ros1: bool) -> bool:
    """Whether a message of one of the `EVENT_TYPES` holds events."""
    if msgtype == CLOUD:
        return is_event_cloud(deserialize(raw, CLOUD, ros1))
    if msgtype in EVENT_PACKETS:
        return bool(deserialize(raw, EVENT_PACKET, ros1).encoding != "trigger")
    return True


def event_topics(types: Mapping[str, str], probe: Callable[[str], bool]) -> Iterator[str]:
    """`probe` is asked whether a topic of an uncertain type holds events."""
    for topic, msgtype in types.items():
        if msgtype in EVENT_TYPES and (msgtype not in UNCERTAIN_TYPES or probe(topic)):
            yield topic


def choose_events(types: Mapping[str, str], named: str | None, probe: Callable[[str], bool]) -> str:
    """The topic that the user `named`, or else the only event topic, or the left one of a stereo pair."""
    if named:
        return _find_named(types, named, (*EVENT_TYPES, IMAGE), "events")
    candidates = list(event_topics(types, probe))
    if not candidates:
        raise MissingTopic(f"there is no event topic among {_listed(types)}")
    return _require_one(_prefer_left(candidates), "event", "--events-topic, or events:= in a graph")


def choose_keyframes(types: Mapping[str, str], events: str, named: str | None, other_camera: bool) -> str:
    """The event camera's own frames or, with `other_camera`, preferably those of another."""
    if named:
        return _find_named(types, named, _IMAGE_TYPES, "images")
    images = [topic for topic, msgtype in types.items() if msgtype in _IMAGE_TYPES and topic != events]
    own = [topic for topic in images if dirname(_base_topic(topic)) == dirname(events)]
    candidates = _prefer(images, lambda topic: topic not in own) if other_camera else own
    if not candidates:
        others = f". {_listed(images)} may be another camera's, which needs a registration" if images else ""
        raise MissingTopic(f"there is no image topic beside {events}{others}")
    candidates = _prefer_left(candidates)
    candidates = _prefer(candidates, lambda topic: basename(_base_topic(topic)) == "image_color")
    candidates = _prefer(candidates, lambda topic: basename(_base_topic(topic)) == "image_raw")
    compressed_copies = {f"{topic}/compressed" for topic in candidates}
    candidates = [topic for topic in candidates if topic not in compressed_copies]
    return _require_one(candidates, "image", "--keyframes-topic, or keyframes:= in a graph")


def _find_named(types: Mapping[str, str], name: str, accepted_types: tuple[str, ...], content: str) -> str:
    topic = next((topic for topic in types if topic.strip("/") == name.strip("/")), None)
    if topic is None:
        raise MissingTopic(f"there is no topic {name} among {_listed(types)}")
    require(types[topic] in accepted_types, f"{topic} holds {types[topic]}, not {content}")
    return topic


def _prefer(topics: list[str], is_preferred: Callable[[str], bool]) -> list[str]:
    """The preferred topics, or all of them if there are none."""
    return [topic for topic in topics if is_preferred(topic)] or topics


def _require_one(topics: list[str], kind: str, option: str) -> str:
    require(len(topics) == 1, f"there are {len(topics)} {kind} topics: {_listed(topics)}. Choose one with {option}")
    return topics[0]


def _prefer_left(topics: list[str]) -> list[str]:
    """Of a stereo pair. In the bags that we write, only the right camera is named for its side."""
    topics = _prefer(topics, lambda topic: "left" in topic.replace("_", "/").split("/"))
    return _prefer(topics, lambda topic: not topic.startswith(f"{BAG_NAMESPACE}/{RIGHT}/"))


def _base_topic(topic: str) -> str:
    """image_transport's word for a topic without the name of its transport."""
    return topic.removesuffix("/compressed")


def _listed(topics: Mapping[str, str] | list[str]) -> str:
    return ", ".join(sorted(topics)) or "(none)"
