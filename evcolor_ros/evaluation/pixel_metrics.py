"""Scores of one picture against the true one. Both are float32 RGB of shape (height, width, 3), from 0 to 1.

All but `detail` are those of Pini et al., who follow Eigen et al.
"""

import math

import cv2
import numpy as np

from evcolor_ros.core.stream import Floats, Image, as_rgb

_DARKEST = np.float32(1 / 255)
"""Ratios and logarithms treat black as this. The paper does not say what it does."""
_MAX_PSNR = 60.0
"""An exact frame would score infinity, and so would any mean that includes it."""
_DELTA_RATIO = 1.25

# The constants of Wang et al., 2004.
_SSIM_WINDOW = (11, 11)
_SSIM_SIGMA = 1.5
_SSIM_C1 = 0.01**2
_SSIM_C2 = 0.03**2

_DETAIL_SIGMAS_PX = (1.0, 6.0)
"""Detail is what lies between these two blurs: coarser than noise, and finer than changes of tone."""


def to_floats(image: Image) -> Floats:
    return np.divide(as_rgb(image), 255, dtype=np.float32)


def pixel_scores(shown: Floats, true: Floats) -> dict[str, float]:
    absolute_error = np.abs(shown - true)
    squared_error = np.square(absolute_error)
    rmse = math.sqrt(squared_error.mean())
    floored_true = np.maximum(true, _DARKEST)
    log_ratio = np.log(np.maximum(shown, _DARKEST) / floored_true)
    absolute_log_ratio = np.abs(log_ratio)
    scores = {
        "psnr": min(-20 * math.log10(rmse), _MAX_PSNR) if rmse else _MAX_PSNR,
        "ssim": ssim(shown, true),
        "detail": detail(shown, true),
        "l1": absolute_error.mean(),
        "l2": rmse * math.sqrt(true.shape[0] * true.shape[1]),
        "abs_rel": (absolute_error / floored_true).mean(),
        "sqr_rel": (squared_error / floored_true).mean(),
        "rmse": rmse,
        "rmse_log": math.sqrt(np.square(log_ratio).mean()),
        "rmse_scale_invariant": log_ratio.std(),
    }
    for power in (1, 2, 3):
        close = absolute_log_ratio < power * math.log(_DELTA_RATIO)
        scores[f"delta{power}"] = np.count_nonzero(close) / close.size
    return {name: float(score) for name, score in scores.items()}


def ssim(a: Floats, b: Floats) -> float:
    """The structural similarity of Wang et al., as a mean over all pixels and channels."""

    def local_mean(planes: Floats) -> Floats:
        return np.asarray(cv2.GaussianBlur(planes, _SSIM_WINDOW, _SSIM_SIGMA), np.float32)

    mean_a = local_mean(a)
    mean_b = local_mean(b)
    product_of_means = mean_a * mean_b
    squared_means = mean_a * mean_a + mean_b * mean_b
    covariance = local_mean(a * b) - product_of_means
    variances = local_mean(a * a + b * b) - squared_means
    numerator = (2 * product_of_means + _SSIM_C1) * (2 * covariance + _SSIM_C2)
    denominator = (squared_means + _SSIM_C1) * (variances + _SSIM_C2)
    return float((numerator / denominator).mean())


def detail(shown: Floats, true: Floats) -> float:
    """2 <a, b> / (|a|^2 + |b|^2) of the band-passed lumas: 0 for a blank picture, 1 for the true one.

    It ignores overall brightness, which a picture restored from events cannot know and PSNR would mostly measure.
    """
    a, b = _band_passed_luma(shown), _band_passed_luma(true)
    return float(2 * np.vdot(a, b) / (np.vdot(a, a) + np.vdot(b, b) + 1e-6))


def _band_passed_luma(picture: Floats) -> Floats:
    luma = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    fine, coarse = (cv2.GaussianBlur(luma, (0, 0), sigma) for sigma in _DETAIL_SIGMAS_PX)
    return np.asarray(fine - coarse, np.float32)
