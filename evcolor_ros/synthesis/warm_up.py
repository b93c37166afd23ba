"""Does the one-off work of the first frame in advance, so that a live stream does not wait for it."""

from dataclasses import replace

import numpy as np

from evcolor_ros.core.stream import Events
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.registration.registration import Registration
from evcolor_ros.synthesis.settings import SynthesisSettings
from evcolor_ros.synthesis.synthesizer import Synthesizer

_SMALL_SIZE = (64, 64)
_STRIPE_PX = 6


def warm_up(settings: SynthesisSettings, size: tuple[int, int] | None = None) -> None:
    """Check the settings' files, and load or compile the kernels.

    The convolutions are prepared for each size, so call this again once the sensor's is known.
    """
    if settings.registration:
        Registration.load(settings.registration)
    width, height = size or _SMALL_SIZE
    synthesizer = Synthesizer(width, height, **replace(settings, registration=None).for_synthesizer())
    stripes = np.arange(width) // _STRIPE_PX % 2 == 0
    y, x = np.indices((height, width), np.uint16).reshape(2, -1)
    for t, image in ((0, stripes), (20 * MILLISECOND, ~stripes)):
        synthesizer.add_keyframe(np.full((height, width, 3), 100 + 20 * image[:, None], np.uint8), t)
        # Spread over more time than would saturate the sensor.
        times = np.linspace(t + 1, t + 19 * MILLISECOND, len(x), dtype=np.int64)
        synthesizer.add_events(Events(times, x, y, ~image[x]))
    synthesizer.render(40 * MILLISECOND)
