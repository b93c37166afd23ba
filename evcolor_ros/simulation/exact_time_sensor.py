"""An event sensor under light that changes in steps, solved event by event.

Colour from flicker rests on microseconds, which the fixed steps of `SteppedSensor` cannot give. Under the light I, a
pixel's level settles exponentially:

    level(t) = target + (level(0) - target) exp(-rate t)
    target = log(I + dark_level),    1 / rate = fastest_s + 1 / (speed (I + speed_floor))

Once the level is a threshold away from its reference, the pixel asks to be read. It is blind until the readout, which
sweeps the rows, gets round to it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Events, Floats
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.simulation.sensor_params import SensorParams

_IDLE_SWEEP_S = 50e-6  # The time that the readout takes to pass over all rows when it has nothing to read.
_RANDOM_TABLE = 1 << 12  # Random numbers are drawn once, and reused in turn.
_EVENTS_PER_PIXEL = 6  # The room in one packet.
_NEVER = 1e9
_SETTLED = -30  # exp() of less would be a slow, subnormal number.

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
        self._params = SensorParams(*map(float, params))  # So that the kernels are compiled for one type only.
        noise_interval_s = 1 / (params.noise_hz + 1e-6)
        on, off, speed = random.standard_normal((3, *light.shape), np.float32)
        pixels = np.zeros((_PLANES, *light.shape), np.float32)
        pixels[_ON_THRESHOLD] = params.on_threshold * np.exp(params.mismatch * on)
        pixels[_OFF_THRESHOLD] = params.off_threshold * np.exp(params.mismatch * off)
        pixels[_SPEED] = params.speed * np.exp(params.speed_mismatch * speed)
        pixels[_LEVEL] = np.log(light + params.dark_level)
        pixels[_REFERENCE] = pixels[_LEVEL] + (random.random(light.shape) - 0.5) * params.on_threshold
        pixels[_JITTER] = 1
        pixels[_NOISE_DUE] = random.exponential(noise_interval_s, light.shape)
        pixels[_DUE] = _NEVER
        self._pixels = pixels
        self._jitters = np.exp(params.threshold_jitter * random.standard_normal(_RANDOM_TABLE, np.float32))
        self._noise_intervals = random.standard_exponential(_RANDOM_TABLE, np.float32) * np.float32(noise_interval_s)
        self._readout = np.zeros(3)

    def expose(self, light: Floats, until: Nanoseconds) -> Events:
        """Hold `light` on the sensor until then, and return the events that leave it meanwhile."""
        seconds = (until - self.t) / SECOND
        pixels = self._pixels
        pixels[_TARGET] = np.log(light + self._params.dark_level)
        _begin_exposure(pixels, light, self._params)

        packets: list[Events] = []
        while not packets or self._readout[_TIME] < seconds:
            packet = Events.empty(_EVENTS_PER_PIXEL * light.size)
            tables = self._jitters, self._noise_intervals
            count = _read_rows(pixels, self._params, seconds, self._readout, *tables, *packet.columns)
            packet.t[:count] += self.t
            packets.append(packet[:count])

        unsettled = np.exp(np.maximum(pixels[_RATE] * -seconds, _SETTLED))
        pixels[_LEVEL] = pixels[_TARGET] + (pixels[_LEVEL] - pixels[_TARGET]) * unsettled
        pixels[_NOISE_DUE] -= seconds
        pixels[_DUE] -= seconds
        self._readout[_TIME] -= seconds
        self.t = until
        return packets[0] if len(packets) == 1 else Events.join(packets)


@kernel(fastmath=True)
def _begin_exposure(pixels: Floats, light: Floats, params: SensorParams) -> None:
    for y in range(light.shape[0]):
        for x in range(light.shape[1]):
            photocurrent_rate = pixels[_SPEED, y, x] * (light[y, x] + params.speed_floor)
            pixels[_RATE, y, x] = 1 / (params.fastest_s + 1 / photocurrent_rate)
            is_waiting_to_be_read = pixels[_DUE, y, x] <= 0
            if not is_waiting_to_be_read:
                _schedule(pixels, y, x, 0.0)


@kernel(fastmath=True, inline="always")
def _schedule(pixels: Floats, y: int, x: int, earliest: float) -> None:
    """Work out when the pixel will next ask to be read."""
    gap = pixels[_TARGET, y, x] - pixels[_REFERENCE, y, x]
    sign = 1 if gap > 0 else -1
    threshold = pixels[_ON_THRESHOLD if gap > 0 else _OFF_THRESHOLD, y, x] * pixels[_JITTER, y, x]
    beyond_threshold = abs(gap) - threshold
    due = _NEVER
    if beyond_threshold > 0:
        whole_change = sign * (pixels[_TARGET, y, x] - pixels[_LEVEL, y, x])
        due = math.log(np.float32(max(whole_change / beyond_threshold, 1))) / pixels[_RATE, y, x]
    if pixels[_NOISE_DUE, y, x] < due:
        due = pixels[_NOISE_DUE, y, x]
        sign = 0
    pixels[_DUE, y, x] = max(due, earliest)
    pixels[_SIGN, y, x] = sign


@kernel(fastmath=True, inline="always")
def _reset(pixels: Floats, y: int, x: int, awake_at: float, jitter: float) -> None:
    """After an event, the pixel takes its level at the end of the refractory period as its reference."""
    unsettled = math.exp(np.float32(max(-awake_at * pixels[_RATE, y, x], _SETTLED)))
    target = pixels[_TARGET, y, x]
    pixels[_REFERENCE, y, x] = target + (pixels[_LEVEL, y, x] - target) * unsettled
    pixels[_JITTER, y, x] = jitter
    _schedule(pixels, y, x, awake_at)


@kernel(fastmath=True)
def _read_rows(
    pixels: Floats,
    params: SensorParams,
    seconds: float,
    readout: NDArray[np.float64],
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
    event_s = 1 / params.readout_rate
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
                        pixels[_NOISE_DUE, y, x] = t + noise_intervals[draw % _RANDOM_TABLE]
                    times[count] = stamp
                    xs[count] = x
                    ys[count] = y
                    count += 1
                    _reset(pixels, y, x, t + params.refractory_s, jitters[draw % _RANDOM_TABLE])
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
