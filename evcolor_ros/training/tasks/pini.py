"""How Pini et al. train: first G against a PatchGAN, then R on the frames of a frozen G."""

import statistics
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss
from torchmetrics.functional.image import structural_similarity_index_measure as ssim

from evcolor_ros.core.accumulation import net_events
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import as_rgb
from evcolor_ros.synthesis.models.image_ops import BLACK_LEVEL, luma
from evcolor_ros.synthesis.models.pini import Cells, PaperNetwork, PaperShape, polarity_frame
from evcolor_ros.training.data.clips import Clip, gather_clips
from evcolor_ros.training.distributed import ProcessGroup
from evcolor_ros.training.settings import TrainConfig
from evcolor_ros.training.tasks.base import Batch, Task

SEQUENCE = 6
_DISCRIMINATOR_EVERY = 8
# The paper leaves these two open.
_ADVERSARIAL_WEIGHT = 0.001
_GENERATOR_SHARE = 0.5


class PaperCourse(Task):
    network: PaperNetwork

    def __init__(self, recipe: TrainConfig, team: ProcessGroup) -> None:
        super().__init__(recipe, team)
        self._real_events = recipe.event_frames == "polarity_sum"
        self._clips, self._held_out = (
            gather_clips(paths, span, SEQUENCE + 1, recipe.seed, self._real_events)
            for paths, span in zip(recipe.split, (recipe.span, (0.0, 1.0)), strict=True)
        )
        interval = statistics.median_low(clip.frames[1].t - clip.frames[0].t for clip in self._clips)
        fresh = PaperNetwork(PaperShape(recipe.width, recipe.event_frames, interval))
        self.network = cast(PaperNetwork, self.initial(PaperNetwork) or fresh).to(team.device)
        self.helpers["discriminator"] = self._discriminator = _patch_gan(recipe.width).to(team.device)
        self.optimisers = [
            torch.optim.Adam(part.parameters(), 2e-4, (0.5, 0.999))
            for part in (self.network.generator, self._discriminator, self.network.refiner)
        ]

    def examples(self, count: int, seed: int) -> Batch:
        return self._sequences(self._clips, count, np.random.default_rng(seed))

    def learn(self, batch: Batch, progress: float, random: Generator) -> Tensor:
        frames, events = batch[0] / 255, batch[1].float()
        with torch.autocast(self.team.device.type, self.precision, enabled=self.precision != torch.float32):
            if progress < _GENERATOR_SHARE:
                step = random.integers(SEQUENCE)
                error = self._teach_generator(frames[:, step], events[:, step], frames[:, step + 1])
            else:
                half = max(len(frames) // 2, 1)  # The paper's batches are 8 for G and 4 for R.
                error = self._teach_refiner(frames[:half], events[:half])
        return -10 * error.detach().log10()

    @torch.no_grad()
    def validate(self) -> float | None:
        if not self._held_out:
            return None
        frames, events = self._sequences(self._held_out, 16, np.random.default_rng(0))
        cells: Cells = ()
        frame, errors = frames[:, 0] / 255, []
        for step in range(SEQUENCE):
            frame, cells = self.network.refiner(self.network.draft(frame, events[:, step].float()), cells)
            errors.append(mse_loss(frame, frames[:, step + 1] / 255))
        return float(-10 * torch.stack(errors).mean().log10())

    def _teach_generator(self, before: Tensor, events: Tensor, after: Tensor) -> Tensor:
        def verdict(frame: Tensor, is_real: float) -> Tensor:
            logits = self._discriminator(torch.cat([before, events, frame], dim=1)).float()
            return binary_cross_entropy_with_logits(logits, torch.full_like(logits, is_real))

        draft = self.network.draft(before, events)
        error = mse_loss(draft, after)
        self._step(0, error + _ADVERSARIAL_WEIGHT * verdict(draft, 1))
        if next(iter(self.optimisers[0].state.values()))["step"] % _DISCRIMINATOR_EVERY == 0:
            self._step(1, verdict(after, 1) + verdict(draft.detach(), 0))
        return error

    def _teach_refiner(self, frames: Tensor, events: Tensor) -> Tensor:
        cells: Cells = ()
        draft, refined = frames[:, 0], []
        for step in range(SEQUENCE):
            with torch.no_grad():
                draft = self.network.draft(draft, events[:, step])
            frame, cells = self.network.refiner(draft, cells)
            refined.append(frame)
        shown, true = torch.cat(refined), frames[:, 1:].transpose(0, 1).flatten(0, 1)
        error = mse_loss(shown, true)
        with torch.autocast(self.team.device.type, enabled=False):
            self._step(2, 0.5 * error + 0.5 * (1 - cast(Tensor, ssim(shown, true, data_range=1.0))))
        return error

    def _step(self, index: int, loss: Tensor) -> None:
        optimiser = self.optimisers[index]
        optimiser.zero_grad()
        loss.backward()
        self.team.average_gradients(optimiser.param_groups[0]["params"])
        optimiser.step()

    def _sequences(self, clips: Sequence[Clip], count: int, random: Generator) -> Batch:
        """Whole frames at the recipe's height, which gives the paper's widths. All are cut to the narrowest."""
        height = self.recipe.size
        widths = [16 * max(int(c.frames[0].size[0] / c.frames[0].size[1] * height / 16 + 0.25), 1) for c in clips]
        sequences = []
        for index in random.integers(len(clips), size=count):
            clip, size = clips[index], (widths[index], height)
            first, left = random.integers(len(clip.frames) - SEQUENCE), random.integers(size[0] - min(widths) + 1)
            chosen = clip.frames[first : first + SEQUENCE + 1]
            frames = torch.from_numpy(np.stack([resized(as_rgb(f.image), size) for f in chosen])).permute(0, 3, 1, 2)
            if self._real_events:
                spans = zip(chosen, chosen[1:], strict=False)
                sums = [resized(net_events(clip.events.split(a.t)[1].split(b.t)[0], a.size), size) for a, b in spans]
                events = polarity_frame(torch.from_numpy(np.stack(sums))[:, None])
            else:
                events = (luma(frames / 255) + BLACK_LEVEL).log().diff(dim=0)
            sequences.append([planes[..., left : left + min(widths)] for planes in (frames, events.half())])
        return [torch.stack(field).to(self.team.device) for field in zip(*sequences, strict=True)]


def _patch_gan(width: int) -> nn.Module:
    """The discriminator of Isola et al., which judges patches of 70x70 pixels."""
    layers: list[nn.Module] = [nn.Conv2d(7, width, 4, 2, 1), nn.LeakyReLU(0.2)]
    for factor, stride in ((1, 2), (2, 2), (4, 1)):
        wider = 2 * factor * width
        layers += [nn.Conv2d(factor * width, wider, 4, stride, 1), nn.InstanceNorm2d(wider), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(8 * width, 1, 4, 1, 1))
