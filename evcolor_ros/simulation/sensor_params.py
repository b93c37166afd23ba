"""The parameters of a simulated event sensor, for both `SteppedSensor` and `ExactTimeSensor`."""

from typing import NamedTuple

from evcolor_ros.core.image.colour import BLACK_LEVEL


class SensorParams(NamedTuple):
    """The defaults are a DAVIS346 biased for flicker. Light is 1 on a fully lit white surface.

    `SteppedSensor` simulates a batch of sensors at once. For it, any field may be a tensor of shape (sensors, 1, 1).
    """

    on_threshold: float = 0.3
    """The rise in log intensity that fires an ON event."""
    off_threshold: float = 0.3
    """The fall in log intensity that fires an OFF event."""
    mismatch: float = 0.08
    """The spread of the thresholds between pixels, as a fraction."""
    dark_level: float = 0.003
    """The dark current, as an equivalent amount of light."""
    refractory_s: float = 1e-4
    """How long a pixel is blind after each event."""
    noise_hz: float = 0.1
    """Background events per pixel and second."""
    readout_rate: float = 12e6
    """Events per second that can leave the chip."""

    # Only `SteppedSensor` models these.
    bandwidth_hz: float = 800.0
    """The photoreceptor's cut-off in full light. It falls with the light."""
    noise_on_share: float = 0.7
    """The share of background events that are ON."""
    hot_share: float = 0.0001
    """The share of pixels that are hot."""
    hot_hz: float = 300.0
    """The event rate of the hottest pixel."""

    # Only `ExactTimeSensor` models these.
    threshold_jitter: float = 0.04
    """The spread of a pixel's threshold from one event to the next, as a fraction."""
    speed: float = 1500.0
    """How fast a pixel settles, per second and unit of light."""
    speed_mismatch: float = 0.05
    """The spread of the speed between pixels, as a fraction."""
    speed_floor: float = 0.02
    """A pixel's speed in darkness, as an equivalent amount of light."""
    fastest_s: float = 1e-4
    """The time constant that no light can shorten."""
    rise_s: float = 0.0
    """How long the light takes to go from one level to the next."""
    reset_loss: float = 1.0
    """The share of the change while a pixel is blind that it never reports."""
    low_light_gains: tuple[float, ...] = ()
    """The photoreceptor's gain in each octave of light below a quarter of white. It is 1 elsewhere."""


DAYLIGHT_DAVIS = SensorParams(on_threshold=0.2, off_threshold=0.2, dark_level=0.03, refractory_s=5e-4)
"""A DAVIS346 with its default biases, where light runs from 0 to 1 as in its frames."""


def ideal_sensor(threshold: float) -> SensorParams:
    """A `SteppedSensor` without faults, whose events add up to the log differences of the frames."""
    return SensorParams(
        on_threshold=threshold,
        off_threshold=threshold,
        mismatch=0.0,
        dark_level=BLACK_LEVEL,
        refractory_s=0.0,
        noise_hz=0.0,
        readout_rate=1e15,
        bandwidth_hz=1e9,
        hot_share=0.0,
    )
