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
_WAVE_PX = 32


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
    if settings.restores:
        _warm_up_restoration(synthesizer)


def _warm_up_restoration(synthesizer: Synthesizer) -> None:
    """A key-frame of waves that move during its exposure, and then a dark one."""
    synthesizer.reset()
    shape = synthesizer.height, synthesizer.width
    phase = np.arange(synthesizer.width) * (2 * np.pi / _WAVE_PX)
    image = np.full((*shape, 3), (100, 110, 120) + 20 * np.sin(phase)[:, None], np.uint8)
    y, x = np.indices(shape, np.uint16).reshape(2, -1)
    order = np.random.default_rng(0).permutation(len(x))
    for start in (0, 40 * MILLISECOND):
        times = np.linspace(start + 1, start + 39 * MILLISECOND, len(x), dtype=np.int64)
        synthesizer.add_events(Events(times, x[order], y[order], np.cos(phase)[x[order]] > 0))
    synthesizer.add_keyframe(image, 30 * MILLISECOND, exposure=40 * MILLISECOND)
    synthesizer.add_keyframe(image // 8, 60 * MILLISECOND)
    synthesizer.render(80 * MILLISECOND)
