"""How close an image is to the true one."""

import math
from collections.abc import Iterable
from statistics import fmean

import cv2

from evcolor_ros.core.stream import Image, as_rgb


def squared_error(shown: Image, true: Image) -> float:
    """The mean squared error, with black at 0 and white at 1."""
    shown = as_rgb(shown)
    return cv2.norm(shown, as_rgb(true), cv2.NORM_L2SQR) / shown.size / 255**2


def psnr(squared_errors: Iterable[float]) -> float:
    """In dB, from the error pooled over all frames."""
    error = fmean(squared_errors)
    return -10 * math.log10(error) if error else math.inf
