"""A simulated DAVIS: footage in, events and frames out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Frame, Image, Item, Progress, Reset, as_rgb
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.simulation.sensor_params import DAYLIGHT_DAVIS, ideal_sensor
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.stepped_sensor import StepEvents, SteppedSensor


@dataclass(frozen=True)
class Subframe:
    """The scene at an instant between two frames. Only the event pixels see it."""

    t: Nanoseconds
    image: Image


Footage = Iterable[Frame | Subframe | Reset]


def simulate_events(footage: Footage, settings: SimConfig) -> Iterator[Item]:
    sensor = DAYLIGHT_DAVIS._replace(
        on_threshold=settings.threshold, off_threshold=settings.threshold, noise_hz=settings.noise_hz
    )
    sensor = ideal_sensor(settings.threshold) if settings.ideal else sensor
    random, scatter = torch.Generator().manual_seed(settings.seed), np.random.default_rng(settings.seed)
    pixels, before, shape = None, 0, None
    for view in footage:
        if isinstance(view, Reset):
            pixels = None
            yield view
            continue
        light = _light(view.image, settings.mosaic)
        require(shape in (None, shape := light.shape), "its pictures are not all of one size")
        if pixels is None:
            pixels = SteppedSensor(sensor, light, random)
        elif view.t > before:
            yield _events(pixels.advance(light, (view.t - before) / SECOND), before, view.t, scatter)
        if isinstance(view, Frame):
            yield view
        yield Progress(before := view.t)


def _light(image: Image, mosaic: bool) -> torch.Tensor:
    rgb = as_rgb(image).astype(np.float32) / 255
    if not mosaic:
        return torch.from_numpy(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    rggb = np.arange(rgb.shape[0])[:, None] % 2 + np.arange(rgb.shape[1]) % 2
    return torch.from_numpy(np.take_along_axis(rgb, rggb[..., None], axis=2)[..., 0])


def _events(firing: StepEvents, start: Nanoseconds, end: Nanoseconds, scatter: np.random.Generator) -> Events:
    """One step's events in (start, end], on the sensor's microsecond grid."""
    width = firing.signal.shape[1]
    signal, noise, first, spacing = (field.numpy().ravel() for field in firing)
    signal_pixels, noise_pixels = _each_event(signal), _each_event(noise)
    order_in_pixel = np.arange(len(signal_pixels)) - signal_pixels.searchsorted(signal_pixels)
    share = np.concatenate(
        [first[signal_pixels] + order_in_pixel * spacing[signal_pixels], scatter.random(len(noise_pixels))]
    )
    t = np.minimum(start + 1000 * (share.clip(0, 1) * (end - start) // 1000 + 1).astype(np.int64), end)
    y, x = np.divmod(np.concatenate([signal_pixels, noise_pixels]), width)
    return Events(t, x, y, np.concatenate([signal[signal_pixels], noise[noise_pixels]]) > 0).in_order()


def _each_event(counts: np.ndarray) -> np.ndarray:
    pixels = np.flatnonzero(counts != 0)
    return np.repeat(pixels, np.abs(counts[pixels]).astype(np.intp))
