"""Fits the two estimators of Cohen et al. to the calibration's scenes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.errors import require
from evcolor_ros.flicker.estimators.cohen_cnn import CnnEstimator
from evcolor_ros.flicker.estimators.cohen_linear import LinearEstimator
from evcolor_ros.flicker.fitting.base import EstimatorFit, LabelledScene, ProgressCallback
from evcolor_ros.flicker.fitting.train import optimise
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig

# The paper states none of these.
_CROP = 32
_BATCH = 6
_STEPS = 900
_LEARNING_RATE = 4e-3
_SSIM_SCALE_WEIGHTS = (0.07, 0.45, 0.48)  # The first three of MS-SSIM's five, which is all that a crop allows.


class LinearFit(EstimatorFit):
    """The linear minimum-mean-square-error solution: matrix = pinv(responses) @ colours."""

    estimator: LinearEstimator

    def __init__(self, rig: Rig, config: FitConfig) -> None:
        self.estimator = LinearEstimator(rig, config)

    def fit(self, scenes: Sequence[LabelledScene], progress: ProgressCallback) -> None:
        responses = []
        colours = []
        for scene in scenes:
            for cycle in scene.cycles:
                responses.append(self.estimator.responses(cycle)[scene.known])
                colours.append(scene.colours[scene.known])
        matrix = np.linalg.pinv(np.concatenate(responses, dtype=float)) @ np.concatenate(colours)
        self.estimator.matrix = torch.from_numpy(matrix).float()


class CnnFit(EstimatorFit):
    """Gradient descent on random crops, with the paper's loss: 0.8 * L1 + 0.2 * (1 - MS-SSIM)."""

    estimator: CnnEstimator

    def __init__(self, rig: Rig, config: FitConfig) -> None:
        require(min(rig.size) >= _CROP, f"The cnn estimator needs a sensor of at least {_CROP}x{_CROP}.")
        self.estimator = CnnEstimator(rig, config)

    def fit(self, scenes: Sequence[LabelledScene], progress: ProgressCallback) -> None:
        from torchmetrics.functional.image import multiscale_structural_similarity_index_measure as ms_ssim

        examples = []  # The input frames, the true colours and the mask, each (channels, height, width).
        for scene in scenes:
            colours = torch.from_numpy(scene.colours).permute(2, 0, 1)
            known = torch.from_numpy(scene.known)[None]
            examples += [(self.estimator.input_frames(cycle).half(), colours, known) for cycle in scene.cycles]

        def loss() -> Tensor:
            crops = [_random_crop(examples[int(torch.randint(len(examples), ()))]) for _ in range(_BATCH)]
            frames, truth, known = map(torch.stack, zip(*crops, strict=True))
            predicted = truth.lerp(self.estimator(frames), known)  # An unknown pixel counts as right.
            similarity = ms_ssim(
                predicted,
                truth,
                data_range=1.0,
                kernel_size=5,
                sigma=0.6,
                betas=_SSIM_SCALE_WEIGHTS,
                normalize="simple",
            )
            return 0.8 * (predicted - truth).abs().mean() + 0.2 * (1 - similarity)

        self.estimator.train()
        optimise(self.estimator.parameters(), loss, self.estimator.config.steps or _STEPS, _LEARNING_RATE, progress)
        self.estimator.eval()


def _random_crop(images: Sequence[Tensor]) -> list[Tensor]:
    """The same square of each (channels, height, width) image, flipped at random."""
    height, width = images[0].shape[1:]
    left = int(torch.randint(width - _CROP + 1, ()))
    top = int(torch.randint(height - _CROP + 1, ()))
    flips = [axis for axis in (1, 2) if torch.rand(()) < 0.5]
    return [image[:, top : top + _CROP, left : left + _CROP].flip(flips).float() for image in images]
