"""How Pini et al. train (their section 4.3): first G against a PatchGAN, then R on the frames of a frozen G.

In training G always starts from a true frame. Only in testing, and so in validation, is the output fed back.
The validation set stops each stage, which then keeps the weights of its best round.
"""

import copy
import statistics
from typing import cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss
from torchmetrics.functional.image import structural_similarity_index_measure as ssim

from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.synthesis.models.pini import LEAKY_SLOPE, LSTMState, PaperNetwork, PaperShape, PaperState
from evcolor_ros.training.data.batch import Batch
from evcolor_ros.training.data.clips import gather_split
from evcolor_ros.training.data.event_frames import SEQUENCE_LENGTH, event_frame_sequences
from evcolor_ros.training.distributed import ProcessGroup
from evcolor_ros.training.settings import TrainConfig
from evcolor_ros.training.tasks.base import Task

_LEARNING_RATE = 2e-4
_ADAM_BETAS = (0.5, 0.999)
_DISCRIMINATOR_EVERY = 8
_SSIM_WEIGHT = 0.5

# The paper leaves these open.
_ADVERSARIAL_WEIGHT = 0.001
_PATIENCE_ROUNDS = 5
_MAX_GENERATOR_SHARE = 0.5
"""G's stage ends this far through the run at the latest."""
_VALIDATION_SEQUENCES = 16


class EarlyStopping(nn.Module):
    """The stage of training and its best weights so far. It is a module so that checkpoints hold it."""

    trains_refiner: Tensor
    best_psnr: Tensor
    rounds_since_best: Tensor

    def __init__(self, network: PaperNetwork) -> None:
        super().__init__()
        self.best = copy.deepcopy(network)
        self.register_buffer("trains_refiner", torch.tensor(False))
        self.register_buffer("best_psnr", torch.tensor(-torch.inf))
        self.register_buffer("rounds_since_best", torch.tensor(0))

    @property
    def is_out_of_patience(self) -> bool:
        return bool(self.rounds_since_best >= _PATIENCE_ROUNDS)

    def record(self, network: PaperNetwork, psnr: float | None) -> None:
        """With no validation score, the newest weights count as the best."""
        if psnr is None or psnr > self.best_psnr:
            self.best.load_state_dict(network.state_dict())
            self.best_psnr.fill_(-torch.inf if psnr is None else psnr)
            self.rounds_since_best.zero_()
        else:
            self.rounds_since_best += 1

    def start_refiner_stage(self, network: PaperNetwork) -> None:
        network.load_state_dict(self.best.state_dict())
        self.trains_refiner.fill_(True)
        self.best_psnr.fill_(-torch.inf)
        self.rounds_since_best.zero_()


class PiniTask(Task):
    network: PaperNetwork

    def __init__(self, config: TrainConfig, reading: ReaderConfig, group: ProcessGroup) -> None:
        super().__init__(config, group)
        with_events = config.event_frames == "polarity_sum"
        self._clips, self._held_out = gather_split(config, reading, SEQUENCE_LENGTH + 1, with_events)
        interval = statistics.median_low(clip.frames[1].t - clip.frames[0].t for clip in self._clips)
        shape = PaperShape(config.width, config.event_frames, interval, refiner_sees_keyframe=True)
        self.network = (self.initial_network(PaperNetwork) or PaperNetwork(shape)).to(group.device)

        self._discriminator = _patch_gan(config.width).to(group.device)
        self._stopping = EarlyStopping(self.network)
        self.helpers.update({"discriminator": self._discriminator, "stopping": self._stopping})

        parts = self.network.generator, self._discriminator, self.network.refiner
        self.optimisers = [torch.optim.Adam(part.parameters(), _LEARNING_RATE, _ADAM_BETAS) for part in parts]
        self._generator_optimiser, self._discriminator_optimiser, self._refiner_optimiser = self.optimisers
        self._parallel_generator, self._parallel_discriminator, self._parallel_refiner = map(group.parallel, parts)

    def examples(self, count: int, seed: int) -> Batch:
        return event_frame_sequences(self._clips, count, self.config, np.random.default_rng(seed))

    def learn(self, batch: Batch, progress: float, random: Generator) -> Tensor:
        stopping = self._stopping
        if not stopping.trains_refiner and (stopping.is_out_of_patience or progress >= _MAX_GENERATOR_SHARE):
            stopping.record(self.network, self._validate(with_refiner=False))
            stopping.start_refiner_stage(self.network)

        frames, event_frames = batch[0] / 255, batch[1].float()
        if stopping.trains_refiner:
            half = max(len(frames) // 2, 1)  # The paper's batches are 8 for G and 4 for R.
            error = self._train_refiner(frames[:half], event_frames[:half])
        else:
            step = random.integers(SEQUENCE_LENGTH)
            error = self._train_generator(frames[:, step], event_frames[:, step], frames[:, step + 1])
        return -10 * error.detach().log10()

    def validate(self) -> float | None:
        return self._validate(with_refiner=True)

    @torch.no_grad()
    def _validate(self, with_refiner: bool) -> float | None:
        if not self._held_out:
            return None
        sequences = event_frame_sequences(self._held_out, _VALIDATION_SEQUENCES, self.config, np.random.default_rng(0))
        levels, event_frames = (field.to(self.group.device) for field in sequences)
        frames = levels / 255
        self.network.refines = with_refiner
        state = PaperState(frames[:, 0], lstm=())
        errors = []
        for step in range(SEQUENCE_LENGTH):
            state = self.network.next_frame(state, event_frames[:, step].float())
            errors.append(mse_loss(state.frame, frames[:, step + 1]))
        # The score decides when to stop, so all processes must have the very same one.
        return self.group.broadcast(float(-10 * torch.stack(errors).mean().log10()), 0)

    def end_round(self) -> float | None:
        psnr = self._validate(with_refiner=bool(self._stopping.trains_refiner))
        self._stopping.record(self.network, psnr)
        return psnr

    @property
    def has_converged(self) -> bool:
        return bool(self._stopping.trains_refiner) and self._stopping.is_out_of_patience

    def result(self) -> PaperNetwork:
        has_best = bool(self._stopping.best_psnr.isfinite())
        return self._stopping.best if has_best else self.network

    def result_psnr(self) -> float | None:
        return float(self._stopping.best_psnr) if self._held_out else None

    def _train_generator(self, before: Tensor, event_frame: Tensor, after: Tensor) -> Tensor:
        condition = torch.cat([before, event_frame], dim=1)
        with self._autocast():
            draft, _ = self._parallel_generator(condition)
            logits = self._discriminator(torch.cat([condition, draft], dim=1))
        error = mse_loss(draft, after)
        _step(self._generator_optimiser, error + _ADVERSARIAL_WEIGHT * _adversarial_loss(logits, is_real=True))

        generator_steps = next(iter(self._generator_optimiser.state.values()))["step"]
        if generator_steps % _DISCRIMINATOR_EVERY == 0:
            real_then_fake = torch.cat([torch.cat([condition, frame], dim=1) for frame in (after, draft.detach())])
            with self._autocast():
                real_logits, fake_logits = self._parallel_discriminator(real_then_fake).chunk(2)
            loss = _adversarial_loss(real_logits, is_real=True) + _adversarial_loss(fake_logits, is_real=False)
            _step(self._discriminator_optimiser, loss)
        return error

    def _train_refiner(self, frames: Tensor, event_frames: Tensor) -> Tensor:
        """`frames` is (B, 7, 3, H, W), starting with the key-frame. `event_frames` is (B, 6, 1, H, W)."""
        lstm: LSTMState = ()
        refined = []
        with self._autocast():
            if self.network.shape.refiner_sees_keyframe:
                _, lstm = self._parallel_refiner(frames[:, 0])
            for step in range(SEQUENCE_LENGTH):
                with torch.no_grad():
                    draft, _ = self.network.generator(torch.cat([frames[:, step], event_frames[:, step]], dim=1))
                frame, lstm = self._parallel_refiner(draft, lstm)
                refined.append(frame)
        shown = torch.stack(refined, dim=1).flatten(0, 1)
        true = frames[:, 1:].flatten(0, 1)
        error = mse_loss(shown, true)
        similarity = cast(Tensor, ssim(shown, true, data_range=1.0))
        _step(self._refiner_optimiser, (1 - _SSIM_WEIGHT) * error + _SSIM_WEIGHT * (1 - similarity))
        return error

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.group.device.type, torch.bfloat16, enabled=self.is_mixed_precision)


def _step(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()


def _adversarial_loss(logits: Tensor, is_real: bool) -> Tensor:
    return binary_cross_entropy_with_logits(logits.float(), torch.full_like(logits, is_real, dtype=torch.float32))


def _patch_gan(width: int) -> nn.Module:
    """The discriminator of Isola et al., which judges patches of 70x70 pixels. It sees G's input and a frame."""
    layers: list[nn.Module] = [nn.Conv2d(4 + 3, width, 4, stride=2, padding=1), nn.LeakyReLU(LEAKY_SLOPE)]
    for inputs, stride in ((width, 2), (2 * width, 2), (4 * width, 1)):
        convolution = nn.Conv2d(inputs, 2 * inputs, 4, stride, padding=1)
        layers += [convolution, nn.InstanceNorm2d(2 * inputs), nn.LeakyReLU(LEAKY_SLOPE)]
    return nn.Sequential(*layers, nn.Conv2d(8 * width, 1, 4, padding=1))
