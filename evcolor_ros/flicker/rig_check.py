"""Whether a calibration still holds, judged with its chart in view."""

from collections.abc import Iterable, Iterator
from itertools import permutations
from typing import NamedTuple

import cv2
import numpy as np

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.image.colour import to_bytes
from evcolor_ros.core.stream import Floats, Item
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.fitting.chart_alignment import align, brightness_and_hues
from evcolor_ros.flicker.reconstructor import Reconstructor
from evcolor_ros.flicker.validity import ChartComparison, thumbnail

_CYCLES = 3
_MIN_CHART_SHARE = 0.05  # Of the view.
_MAX_CHART_ERROR = 20  # RMSE, from 0 to 255, after a blur that forgives the alignment.


class RigCheck(NamedTuple):
    holds: bool
    message: str


def check_rig(items: Iterable[Item], calibration: ColourCalibration) -> RigCheck:
    """`items` are a few cycles of events. Without the light, or without the chart, it raises an `InputError`."""
    reconstructor = Reconstructor(*calibration.estimator.rig.size, calibration)
    picture = None
    for count, cycle in enumerate(reconstructor.cycles.run(items), start=1):
        picture = reconstructor.picture(cycle)
        if count == _CYCLES:
            break
    if reconstructor.fault:
        return RigCheck(False, reconstructor.fault)
    if picture is None:
        raise InputError(reconstructor.halted)

    for then, now in _possible_alignments(calibration, (picture.image / 255).astype(np.float32)):
        comparison = ChartComparison.of(then, now)
        if comparison is None:
            continue
        fault = comparison.fault()
        if fault:
            return RigCheck(False, fault)
        error = 255 * float(np.sqrt(np.mean((now - then) ** 2)))
        if error > _MAX_CHART_ERROR:
            return RigCheck(False, f"The chart's colours are off by an RMSE of {error:.0f} of 255. Recalibrate.")
        return RigCheck(True, f"The calibration holds: the chart is within an RMSE of {error:.1f} of 255.")
    raise InputError(
        "The calibration's chart is not in view. Place it as far away as it was, and let it fill the view."
    )


def _possible_alignments(calibration: ColourCalibration, srgb: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The chart's colours then and now, (points, 3): where it stood, then wherever a search finds it."""
    yield calibration.view.clip(0, 1).reshape(-1, 3), thumbnail(srgb).reshape(-1, 3)
    view = brightness_and_hues(srgb)
    for order in permutations(range(3)):  # With swapped wires, the search needs the chart's channels swapped too.
        chart, covered = align(to_bytes(calibration.chart[..., order]), view)
        if covered.mean() >= _MIN_CHART_SHARE:
            then, now = (np.asarray(cv2.blur(image, (3, 3)), np.float32)[covered] for image in (chart, srgb))
            yield then[:, np.argsort(order)], now
