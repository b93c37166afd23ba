"""Motion during a cycle mixes the colours of different places. Such pixels are marked, and lose their fringes."""

import cv2
import numpy as np

from evcolor_ros.core.stream import Floats

_CALM, _WILD = 0.04, 0.09
"""Changes between two pictures, beyond their noise, at which doubt begins and is complete."""


def confidence(colours: Floats, previous: Floats | None) -> Floats:
    """From 0 where the scene changed since the cycle before, to 1 where it stood still."""
    if previous is None:
        return np.ones(colours.shape[:2], np.float32)
    red, green, blue = cv2.split(np.abs(cv2.blur(colours - previous, (3, 3))))
    change = cv2.max(cv2.max(red, green), blue)
    noise = min(4 * float(np.quantile(change[::4, ::4], 0.4)), 0.08)
    return np.asarray((_WILD + noise - cv2.dilate(change, np.ones((3, 3)))) / (_WILD - _CALM), np.float32).clip(0, 1)


def defringed(colours: Floats, sure: Floats) -> Floats:
    """Where it is not sure, a pixel keeps its brightness and takes the hue of its sure neighbours, or grey."""
    if sure.min() == 1:
        return colours
    weight = cv2.merge([sure] * 3)
    grey = cv2.transform(colours, np.full((3, 3), 1 / 3))
    hue = colours - grey
    around = cv2.blur(hue * weight, (11, 11)) / (cv2.blur(weight, (11, 11)) + 0.02)
    return np.asarray(grey + around + weight * (hue - around), np.float32)
