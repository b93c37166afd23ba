"""An event sensor under light that changes in steps, solved event by event.

Colour from flicker rests on microseconds, which the fixed steps of `SteppedSensor` cannot give. Here each pixel
settles exponentially, the faster the more light it has. Past its threshold it asks to be read, and is blind
until the readout, which sweeps the rows, gets round to it.
"""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Events
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.simulation.sensor_params import SensorParams

_SWEEP_S = 50e-6
"""The time that the readout takes to pass over all rows when it has nothing to read."""
_DRAWS = 1 << 14
_NEVER = 1e9
_LEVEL, _TARGET, _RATE, _REFERENCE, _ON, _OFF, _SPEED, _WOBBLE, _SIGN, _NOISE_DUE, _DUE = range(11)

Plane = NDArray[np.float32]


class ExactTimeSensor:
    def __init__(self, params: SensorParams, light: Plane, t: Nanoseconds, random: np.random.Generator) -> None:
        """A sensor that has settled on `light` at `t`."""
        self.t, self._traits = t, SensorParams(*map(float, params))
        on, off, speed = random.standard_normal((3, *light.shape), np.float32)
        pixels = self._pixels = np.zeros((_DUE + 1, *light.shape), np.float32)
        pixels[_ON] = params.on_threshold * np.exp(params.mismatch * on)
        pixels[_OFF] = params.off_threshold * np.exp(params.mismatch * off)
        pixels[_SPEED] = params.speed * np.exp(params.speed_mismatch * speed)
        pixels[_LEVEL] = np.log(light + params.dark_level)
        pixels[_REFERENCE] = pixels[_LEVEL] + (random.random(light.shape) - 0.5) * params.on_threshold
        pixels[_WOBBLE], pixels[_DUE] = 1, _NEVER
        pixels[_NOISE_DUE] = random.exponential(1 / (params.noise_hz + 1e-6), light.shape)
        self._wobbles = np.exp(params.threshold_jitter * random.standard_normal(_DRAWS, np.float32))
        self._pauses = random.standard_exponential(_DRAWS, np.float32) / np.float32(params.noise_hz + 1e-6)
        self._readout = np.zeros(3)  # Its time, its row, and the number of events so far.

    def expose(self, light: Plane, until: Nanoseconds) -> Events:
        """Hold `light` on the sensor until then, and return the events that leave it meanwhile."""
        seconds, start, self.t = (until - self.t) / SECOND, self.t, until
        self._pixels[_TARGET] = np.log(light + self._traits.dark_level)
        _aim(self._pixels, light, self._traits)
        packets: list[Events] = []
        while not packets or self._readout[0] < seconds:
            room = Events.empty(6 * light.size)
            count = _read(
                self._pixels, self._traits, seconds, self._readout, self._wobbles, self._pauses, *room.columns
            )
            room.t[:count] += start
            packets.append(room[:count])
        level, target, rate = self._pixels[_LEVEL : _RATE + 1]
        level[:] = target + (level - target) * np.exp(np.maximum(rate * -seconds, -30))
        self._pixels[_NOISE_DUE:] -= seconds
        self._readout[0] -= seconds
        return packets[0] if len(packets) == 1 else Events.join(packets)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _aim(pixels: Plane, light: Plane, params: SensorParams) -> None:
    for y in range(light.shape[0]):
        for x in range(light.shape[1]):
            pixels[_RATE, y, x] = 1 / (
                params.fastest_s + 1 / (pixels[_SPEED, y, x] * (light[y, x] + params.speed_floor))
            )
            if pixels[_DUE, y, x] > 0:  # The others have asked already.
                _schedule(pixels, y, x, 0.0)


@numba.njit(cache=True, nogil=True, fastmath=True, inline="always")
def _schedule(pixels: Plane, y: int, x: int, earliest: float) -> None:
    """Work out when the pixel will next ask to be read."""
    gap = pixels[_TARGET, y, x] - pixels[_REFERENCE, y, x]
    sign = 1 if gap > 0 else -1
    beyond = abs(gap) - pixels[_ON if gap > 0 else _OFF, y, x] * pixels[_WOBBLE, y, x]
    due = _NEVER
    if beyond > 0:
        whole_way = sign * (pixels[_TARGET, y, x] - pixels[_LEVEL, y, x])
        due = math.log(np.float32(max(whole_way / beyond, 1))) / pixels[_RATE, y, x]
    if pixels[_NOISE_DUE, y, x] < due:
        due, sign = pixels[_NOISE_DUE, y, x], 0
    pixels[_DUE, y, x], pixels[_SIGN, y, x] = max(due, earliest), sign


@numba.njit(cache=True, nogil=True, fastmath=True)
def _read(
    pixels: Plane,
    params: SensorParams,
    seconds: float,
    readout: NDArray[np.float64],
    wobbles: Plane,
    pauses: Plane,
    times: NDArray[np.int64],
    xs: NDArray[np.uint16],
    ys: NDArray[np.uint16],
    on: NDArray[np.bool_],
) -> int:
    """Sweep the rows until the time is up or the arrays are full."""
    due = pixels[_DUE]
    height, width = due.shape
    row_due = np.zeros(height, np.float32)
    t, y, draw, count, idle_rows = readout[0], int(readout[1]), int(readout[2]), 0, 0
    while t < seconds and count + width <= len(times):
        now, before = np.float32(t), count
        if row_due[y] <= now:
            row, soonest, stamp = due[y], np.float32(_NEVER), max(math.ceil(t * 1e6), 1) * 1000
            for x in range(width):
                if row[x] <= now:
                    draw, sign, awake = draw + 1, pixels[_SIGN, y, x], t + params.refractory_s
                    if sign == 0:
                        pixels[_NOISE_DUE, y, x], sign = t + pauses[draw % _DRAWS], draw % 3 - 0.5
                    times[count], xs[count], ys[count], on[count] = min(stamp, round(seconds * 1e9)), x, y, sign > 0
                    count += 1
                    unsettled = math.exp(np.float32(max(-awake * pixels[_RATE, y, x], -30)))
                    target = pixels[_TARGET, y, x]
                    pixels[_REFERENCE, y, x] = target + (pixels[_LEVEL, y, x] - target) * unsettled
                    pixels[_WOBBLE, y, x] = wobbles[draw % _DRAWS]
                    _schedule(pixels, y, x, awake)
                soonest = min(soonest, row[x])
            row_due[y] = soonest
        t += max((count - before) / params.readout_rate, _SWEEP_S / height)
        y, idle_rows = y + 1 if y + 1 < height else 0, idle_rows + 1 if count == before else 0
        if idle_rows == height:
            t, idle_rows = max(t, min(float(row_due.min()), seconds)), 0
    readout[0], readout[1], readout[2] = t, y, draw
    return count
