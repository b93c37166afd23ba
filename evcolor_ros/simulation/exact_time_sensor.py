"""An event sensor under light that changes in steps, solved event by event.

Colour from flicker rests on microseconds, which the fixed steps of `SteppedSensor` cannot give. Under the light I, a
pixel's level settles exponentially:

    level(t) = target + (level(0) - target) exp(-rate t)
    target = log(I + dark_level),    1 / rate = fastest_s + 1 / (speed (I + speed_floor))

The level never runs ahead of the light itself, which changes linearly over `rise_s`. Once the level is a threshold away
from its reference, the pixel asks to be read. It is blind until the readout, which sweeps the rows, gets round to it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Events, Floats
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.simulation.sensor_params import SensorParams

_IDLE_SWEEP_S = 50e-6  # The time that the readout takes to pass over all rows when it has nothing to read.
_RANDOM_TABLE_SIZE = 1 << 12  # Random numbers are drawn once, and reused in turn.
_EVENTS_PER_PIXEL = 6  # The room in one packet.
_LOW_LIGHT = 0.25  # Where `low_light_gains` begin.
_NEVER = 1e9  # In seconds.
_MIN_EXPONENT = -30  # exp() of less would be a slow, subnormal number.

# The planes of the pixels' state. Times are in seconds from the start of the current exposure.
_LEVEL = 0  # At that start.
_TARGET = 1
_RATE = 2
_REFERENCE = 3
_ON_THRESHOLD = 4
_OFF_THRESHOLD = 5
_SPEED = 6
_JITTER = 7  # The factor on the threshold for the next event.
_SIGN = 8  # Of the next event: 1 for ON, -1 for OFF, 0 for noise.
_NOISE_DUE = 9
_DUE = 10  # When the pixel next asks to be read.
_PLANES = 11

# The readout's state.
_TIME = 0
_ROW = 1
_EVENTS_READ = 2


class ExactTimeSensor:
    def __init__(self, params: SensorParams, light: Floats, t: Nanoseconds, random: np.random.Generator) -> None:
        """A sensor that has settled on `light`, (height, width), at `t`."""
        self.t = t
        self._params = params
        noise_interval_s = 1 / (params.noise_hz + 1e-6)
        on, off, speed = random.standard_normal((3, *light.shape), np.float32)
        pixels = np.zeros((_PLANES, *light.shape), np.float32)
        pixels[_ON_THRESHOLD] = params.on_threshold * np.exp(params.mismatch * on)
        pixels[_OFF_THRESHOLD] = params.off_threshold * np.exp(params.mismatch * off)
        pixels[_SPEED] = params.speed * np.exp(params.speed_mismatch * speed)
        pixels[_LEVEL] = self._settled_level(light)
        pixels[_REFERENCE] = pixels[_LEVEL] + (random.random(light.shape) - 0.5) * params.on_threshold
        pixels[_JITTER] = 1
        pixels[_NOISE_DUE] = random.exponential(noise_interval_s, light.shape)
        pixels[_DUE] = _NEVER
        self._pixels = pixels
        jitters = np.exp(params.threshold_jitter * random.standard_normal(_RANDOM_TABLE_SIZE, np.float32))
        noise_intervals = random.standard_exponential(_RANDOM_TABLE_SIZE, np.float32) * np.float32(noise_interval_s)
        timing = map(float, (params.readout_rate, params.refractory_s, params.reset_loss, params.rise_s))
        self._readout_constants = (*timing, jitters, noise_intervals)
        self._readout = np.zeros(3)

    def expose(self, light: Floats, until: Nanoseconds) -> Events:
        """Hold `light` on the sensor until then, and return the events that leave it meanwhile."""
        seconds = (until - self.t) / SECOND
        pixels = self._pixels
        params = self._params
        pixels[_TARGET] = self._settled_level(light)
        pixels[_RATE] = 1 / (params.fastest_s + 1 / (pixels[_SPEED] * (light + params.speed_floor)))
        _schedule_all(pixels, float(params.rise_s))

        packets: list[Events] = []
        while not packets or self._readout[_TIME] < seconds:
            packet = Events.empty(_EVENTS_PER_PIXEL * light.size)
            count = _read_rows(pixels, self._readout, seconds, *self._readout_constants, *packet.columns)
            packet.t[:count] += self.t
            packets.append(packet[:count])

        unsettled = np.exp(np.maximum(pixels[_RATE] * -seconds, _MIN_EXPONENT))
        pixels[_LEVEL] = pixels[_TARGET] + (pixels[_LEVEL] - pixels[_TARGET]) * unsettled
        pixels[_NOISE_DUE] -= seconds
        pixels[_DUE] -= seconds
        self._readout[_TIME] -= seconds
        self.t = until
        return packets[0] if len(packets) == 1 else Events.join(packets)

    def _settled_level(self, light: Floats) -> Floats:
        level = np.log(light + self._params.dark_level)
        if self._params.low_light_gains:
            octaves_down = (math.log(_LOW_LIGHT) - level) / math.log(2)
            extra_octaves = np.cumsum([0, *(gain - 1 for gain in self._params.low_light_gains)])
            level -= math.log(2) * np.interp(octaves_down, np.arange(len(extra_octaves)), extra_octaves)
        return level


@kernel(fastmath=True)
def _schedule_all(pixels: Floats, rise_s: float) -> None:
    for y in range(pixels.shape[1]):
        for x in range(pixels.shape[2]):
            is_waiting_to_be_read = pixels[_DUE, y, x] <= 0
            if not is_waiting_to_be_read:
                _schedule(pixels, y, x, 0.0, rise_s)


@kernel(fastmath=True, inline="always")
def _schedule(pixels: Floats, y: int, x: int, earliest: float, rise_s: float) -> None:
    """Work out when the pixel will next ask to be read."""
    gap = pixels[_TARGET, y, x] - pixels[_REFERENCE, y, x]
    sign = 1 if gap > 0 else -1
    threshold = pixels[_ON_THRESHOLD if gap > 0 else _OFF_THRESHOLD, y, x] * pixels[_JITTER, y, x]
    beyond_threshold = abs(gap) - threshold
    due = _NEVER
    if beyond_threshold > 0:
        change = pixels[_TARGET, y, x] - pixels[_LEVEL, y, x]
        due = 0.0
        if sign * change > beyond_threshold:
            due = math.log(np.float32(sign * change / beyond_threshold)) / pixels[_RATE, y, x]
            if due < rise_s:
                due = max(due, rise_s * math.expm1(change - sign * beyond_threshold) / math.expm1(change))
    if pixels[_NOISE_DUE, y, x] < due:
        due = pixels[_NOISE_DUE, y, x]
        sign = 0
    pixels[_DUE, y, x] = max(due, earliest)
    pixels[_SIGN, y, x] = sign


@kernel(fastmath=True, inline="always")
def _reset(pixels: Floats, y: int, x: int, awake_at: float, reset_loss: float, rise_s: float) -> None:
    """After an event, the pixel takes its level at the end of the refractory period as its reference."""
    change = pixels[_TARGET, y, x] - pixels[_LEVEL, y, x]
    so_far = change * (1 - math.exp(np.float32(max(-awake_at * pixels[_RATE, y, x], _MIN_EXPONENT))))
    if awake_at < rise_s:
        light_change_so_far = math.log1p(math.expm1(change) * awake_at / rise_s)
        so_far = light_change_so_far if abs(light_change_so_far) < abs(so_far) else so_far
    sign = pixels[_SIGN, y, x]
    threshold = pixels[_ON_THRESHOLD if sign > 0 else _OFF_THRESHOLD, y, x] * pixels[_JITTER, y, x]
    fired_at_level = pixels[_REFERENCE, y, x] + sign * threshold
    pixels[_REFERENCE, y, x] = fired_at_level + reset_loss * (pixels[_LEVEL, y, x] + so_far - fired_at_level)


@kernel(fastmath=True)
def _read_rows(
    pixels: Floats,
    readout: NDArray[np.float64],
    seconds: float,
    readout_rate: float,
    refractory_s: float,
    reset_loss: float,
    rise_s: float,
    jitters: Floats,
    noise_intervals: Floats,
    times: NDArray[np.int64],
    xs: NDArray[np.uint16],
    ys: NDArray[np.uint16],
    on: NDArray[np.bool_],
) -> int:
    """Sweep the rows until the time is up or the arrays are full, and return the number of events."""
    due = pixels[_DUE]
    height, width = due.shape
    row_due = np.zeros(height, np.float32)
    idle_row_s = _IDLE_SWEEP_S / height
    event_s = 1 / readout_rate
    t = readout[_TIME]
    y = int(readout[_ROW])
    draw = int(readout[_EVENTS_READ])
    count = 0
    idle_rows = 0
    while t < seconds and count + width <= len(times):
        now = np.float32(t)
        count_before = count
        if row_due[y] <= now:
            stamp = min(max(math.ceil(t * 1e6), 1) * 1000, round(seconds * 1e9))  # Whole microseconds.
            soonest = np.float32(_NEVER)
            for x in range(width):
                if due[y, x] <= now:
                    draw += 1
                    on[count] = pixels[_SIGN, y, x] > 0
                    if pixels[_SIGN, y, x] == 0:
                        on[count] = draw % 3 > 0  # Two noise events in three are ON.
                        pixels[_NOISE_DUE, y, x] = t + noise_intervals[draw % _RANDOM_TABLE_SIZE]
                    times[count] = stamp
                    xs[count] = x
                    ys[count] = y
                    count += 1
                    _reset(pixels, y, x, t + refractory_s, reset_loss, rise_s)
                    pixels[_JITTER, y, x] = jitters[draw % _RANDOM_TABLE_SIZE]
                    _schedule(pixels, y, x, t + refractory_s, rise_s)
                soonest = min(soonest, due[y, x])
            row_due[y] = soonest
        t += max((count - count_before) * event_s, idle_row_s)
        y = y + 1 if y + 1 < height else 0
        idle_rows = idle_rows + 1 if count == count_before else 0
        if idle_rows == height:  # Nothing is waiting, so skip to the next request.
            t = max(t, min(float(row_due.min()), seconds))
            idle_rows = 0
    readout[_TIME] = t
    readout[_ROW] = y
    readout[_EVENTS_READ] = draw
    return count
