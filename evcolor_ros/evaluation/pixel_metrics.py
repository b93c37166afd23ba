"""The pixel metrics of Pini et al., which follow Eigen et al., on pictures from 0 to 1."""

import torch
from torch import Tensor
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

from evcolor_ros.core.stream import Image, as_rgb

_DARKEST = 1 / 255
"""Ratios and logarithms treat black as this. The paper does not say what it does."""
_BEST_PSNR = 60.0


def to_tensor(image: Image) -> Tensor:
    return torch.tensor(as_rgb(image)).permute(2, 0, 1)[None] / 255


def pixel_scores(shown: Tensor, true: Tensor) -> dict[str, float]:
    error, floor = shown - true, true.clamp(min=_DARKEST)
    log_error = (shown.clamp(min=_DARKEST) / floor).log()
    rmse = error.square().mean().sqrt()
    scores = {
        "psnr": peak_signal_noise_ratio(shown, true, data_range=1.0).clamp(max=_BEST_PSNR),
        "ssim": structural_similarity_index_measure(shown, true, data_range=1.0),
        "l1": error.abs().mean(),
        "l2": rmse * error[0, 0].numel() ** 0.5,
        "abs_rel": (error.abs() / floor).mean(),
        "sqr_rel": (error.square() / floor).mean(),
        "rmse": rmse,
        "rmse_log": log_error.square().mean().sqrt(),
        "rmse_scale_invariant": log_error.std(correction=0),
        **{f"delta{n}": (log_error.abs().exp() < 1.25**n).float().mean() for n in (1, 2, 3)},
    }
    return {name: float(score) for name, score in scores.items()}  # type: ignore[arg-type]
