"""The coarse stage: try every plausible scale, turn, mirroring and delay, and all shifts at once by FFT."""

from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from evcolor_ros.core.image.resample import scaling
from evcolor_ros.core.units import MILLISECOND, Nanoseconds
from evcolor_ros.registration.temporal_gradients import MAX_DELAY, Planes, TemporalGradients, band_pass

_SIDE = 64
_ZOOMS = np.geomspace(0.4, 2.5, 25)
_TURNS = np.radians([0, -6, 6])
_MIRRORS = ((1, 1), (-1, 1), (1, -1), (-1, -1))  # A beam splitter mirrors one camera.
_DELAYS = np.arange(-MAX_DELAY, MAX_DELAY + 1, 15 * MILLISECOND)


def search(evidence: TemporalGradients) -> tuple[NDArray[np.float64], Nanoseconds]:
    """A similarity from event pixels to frame pixels, and the frames' delay."""
    coarsen = _SIDE / max(evidence.events.size)
    events = np.stack([band_pass(_shrunk(evidence.event_changes(int(d))[::2], coarsen), 0.8) for d in _DELAYS])
    events /= np.linalg.norm(events.reshape(len(events), -1), axis=1)[:, None, None, None] + 1e-9
    rows, columns = events.shape[2:]
    canvas = fft.next_fast_len(2 * rows, True), fft.next_fast_len(2 * columns, True)
    event_spectra = fft.rfft2(events, canvas).conj().reshape(*events.shape[:2], -1).transpose(2, 0, 1).copy()
    window_spectrum = fft.rfft2(np.ones((rows, columns), np.float32), canvas).conj()

    best = -np.inf, np.eye(3), 0
    for zoom in _ZOOMS:
        # At this zoom, the frames are about `zoom` times as wide as the event camera's view.
        shrink = zoom * columns / evidence.frame_changes.shape[2]
        frames = band_pass(_shrunk(evidence.frame_changes[::2], shrink), 0.8)
        for turn, mirror in product(_TURNS, _MIRRORS):
            placing = _placing(frames.shape[:0:-1], canvas[::-1], turn, mirror)
            placed = np.stack([cv2.warpAffine(frame, placing[:2], canvas[::-1]) for frame in frames])
            spectra = fft.rfft2(placed)
            products = (event_spectra @ spectra.reshape(len(placed), -1).T[..., None])[..., 0].T
            energy = fft.irfft2(fft.rfft2(np.square(placed).sum(axis=0)) * window_spectrum, canvas)
            scores = fft.irfft2(products.reshape(-1, *spectra.shape[1:]), canvas)
            scores /= np.sqrt(np.abs(energy) + 0.05 * energy.max() + 1e-12)
            delay, y, x = np.unravel_index(scores.argmax(), scores.shape)
            if scores[delay, y, x] > best[0]:
                # The correlation is circular: the event view may begin off the canvas's top or left.
                x, y = x - canvas[1] * (x > canvas[1] - columns // 2), y - canvas[0] * (y > canvas[0] - rows // 2)
                to_canvas = np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ scaling(coarsen)
                similarity = np.linalg.inv(placing @ scaling(shrink * evidence.shrink)) @ to_canvas
                best = scores[delay, y, x], similarity, int(_DELAYS[delay])
    return best[1:]


def _shrunk(planes: Planes, factor: float) -> Planes:
    return np.stack([cv2.resize(plane, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA) for plane in planes])


def _placing(
    size: tuple[int, ...], canvas: tuple[int, ...], turn: float, mirror: tuple[int, int]
) -> NDArray[np.float64]:
    """Turn and mirror a picture, and put it in the middle of the canvas."""
    placing = np.eye(3)
    placing[:2, :2] = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * mirror
    placing[:2, 2] = np.subtract(canvas, 1) / 2 - placing[:2, :2] @ np.subtract(size, 1) / 2
    return placing
