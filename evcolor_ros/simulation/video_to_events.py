"""A simulated DAVIS: footage in, events and frames out."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Floats, Frame, Image, Item, Progress, Reset, as_rgb
from evcolor_ros.core.units import MICROSECOND, SECOND, Nanoseconds
from evcolor_ros.simulation.footage import Footage
from evcolor_ros.simulation.sensor_params import DAYLIGHT_DAVIS, SensorParams, ideal_sensor
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.stepped_sensor import StepEvents, SteppedSensor


def simulate_events(footage: Footage, settings: SimConfig) -> Iterator[Item]:
    """The footage's frames, with the events between them and a progress mark after each picture."""
    params = _sensor_params(settings)
    sensor_random = torch.Generator().manual_seed(settings.seed)
    timing_random = np.random.default_rng(settings.seed)
    sensor = None
    shape = None
    previous_t = 0
    for view in footage:
        if isinstance(view, Reset):
            sensor = None
            yield view
            continue
        light = _light(view.image, settings.mosaic)
        shape = shape or light.shape
        require(light.shape == shape, "its pictures are not all of one size")
        if sensor is None:
            sensor = SteppedSensor(params, light, sensor_random)
        elif view.t > previous_t:
            seconds = (view.t - previous_t) / SECOND
            yield _timed_events(sensor.advance(light, seconds), previous_t, view.t, timing_random)
        if isinstance(view, Frame):
            yield view
        yield Progress(view.t)
        previous_t = view.t


def _sensor_params(settings: SimConfig) -> SensorParams:
    threshold = settings.threshold
    if settings.ideal:
        return ideal_sensor(threshold)
    return DAYLIGHT_DAVIS._replace(on_threshold=threshold, off_threshold=threshold, noise_hz=settings.noise_hz)


def _light(image: Image, mosaic: bool) -> torch.Tensor:
    """What each event pixel receives, from 0 to 1: the luma, or one colour of an RGGB mosaic."""
    rgb = as_rgb(image).astype(np.float32) / 255
    if not mosaic:
        return torch.from_numpy(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    height, width = rgb.shape[:2]
    channel = np.arange(height)[:, None] % 2 + np.arange(width) % 2
    return torch.from_numpy(np.take_along_axis(rgb, channel[..., None], axis=2)[..., 0])


def _timed_events(step: StepEvents, start: Nanoseconds, end: Nanoseconds, random: np.random.Generator) -> Events:
    """One step's events in (start, end], on the sensor's microsecond grid."""
    signal, noise, first, spacing = (field.numpy().ravel() for field in step)
    signal_pixels = _pixel_of_each_event(signal)
    noise_pixels = _pixel_of_each_event(noise)

    order_in_pixel = np.arange(len(signal_pixels)) - signal_pixels.searchsorted(signal_pixels)
    signal_shares = first[signal_pixels] + order_in_pixel * spacing[signal_pixels]
    shares = np.concatenate([signal_shares, random.random(len(noise_pixels))]).clip(0, 1)
    microseconds = (shares * (end - start) // MICROSECOND + 1).astype(np.int64)
    t = np.minimum(start + MICROSECOND * microseconds, end)

    y, x = np.divmod(np.concatenate([signal_pixels, noise_pixels]), step.signal.shape[1])
    polarity = np.concatenate([signal[signal_pixels], noise[noise_pixels]]) > 0
    return Events(t, x, y, polarity).in_order()


def _pixel_of_each_event(counts: Floats) -> NDArray[np.intp]:
    pixels = np.flatnonzero(counts != 0)
    return np.repeat(pixels, np.abs(counts[pixels]).astype(np.intp))
