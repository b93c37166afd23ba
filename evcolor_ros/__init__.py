"""Colour video from event cameras, in real time, on a small CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evcolor_ros.core.errors import InputError
    from evcolor_ros.core.stream import Events, Frame, Progress, Reset, Trigger
    from evcolor_ros.flicker.reconstructor import Reconstructor
    from evcolor_ros.recordings.recording import open_recording
    from evcolor_ros.synthesis.synthesizer import Synthesizer

__all__ = [
    "Events",
    "Frame",
    "InputError",
    "Progress",
    "Reconstructor",
    "Reset",
    "Synthesizer",
    "Trigger",
    "open_recording",
]

_MODULE_BY_NAME = {
    "Reconstructor": "flicker.reconstructor",
    "InputError": "core.errors",
    "Synthesizer": "synthesis.synthesizer",
    "open_recording": "recordings.recording",
}


def __getattr__(name: str) -> Any:
    """Load each name on first use: importing torch takes over a second."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULE_BY_NAME.get(name, "core.stream")
    return getattr(import_module(f"{__name__}.{module}"), name)
