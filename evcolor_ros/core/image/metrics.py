"""How close a picture is to the true one."""

import math
from collections.abc import Iterable
from statistics import fmean

import cv2

from evcolor_ros.core.stream import Image, as_rgb


def squared_error(shown: Image, true: Image) -> float:
    shown, true = as_rgb(shown), as_rgb(true)
    return cv2.norm(shown, true, cv2.NORM_L2SQR) / shown.size / 255**2


def psnr(squared_errors: Iterable[float]) -> float:
    """In dB, from the error pooled over all frames."""
    error = fmean(squared_errors)
    return -10 * math.log10(error) if error else math.inf
