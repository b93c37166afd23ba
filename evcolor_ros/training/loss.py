"""What training minimises."""

import torch
from torch import Tensor, nn

from evcolor_ros.synthesis.light import BLACK_LEVEL, WHITE_LEVEL, to_light
from evcolor_ros.synthesis.network import Anchor, Memory, Network
from evcolor_ros.training.episodes import Episodes

_VISIBLE = 2e-5
"""A squared error below this (47 dB) is not worth effort."""


class EpisodeLoss(nn.Module):
    """Runs the network through episodes as synthesis would, and returns the loss and the mean PSNR."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, *fields: Tensor) -> tuple[Tensor, Tensor]:
        episodes = Episodes(*fields)
        anchor = Anchor.of(to_light(episodes.key), to_light(episodes.backdrop), episodes.worth, episodes.traits)
        memory, squared, others = Memory.blank(anchor.key), [], []
        for query, ages in enumerate(episodes.ages.unbind(1)):
            counts = episodes.counts[:, query].to(torch.float32, memory_format=torch.channels_last)
            step = self.network.step(anchor, counts, ages, memory)
            light, log_error = self.network.paint(anchor, step)
            commits = (ages[:, 1] == 1).view(-1, 1, 1, 1)
            memory = Memory(*(new.where(commits, old) for new, old in zip(step.memory, memory, strict=True)))

            # Overshooting white or black is no error, as the output is clipped; a little gradient stays.
            error = light.lerp(light.clamp(BLACK_LEVEL, WHITE_LEVEL), 0.9) - episodes.truth[:, query]
            absolute, flow = error.abs().mean(1, keepdim=True), episodes.flow[:, query].float()
            squared.append(error.square().mean((1, 2, 3)))
            sharpness = (absolute.mean((1, 2, 3)) + _VISIBLE**0.5).log()
            foresight = (log_error + (absolute.detach() + 0.002) * (-log_error.clamp(min=-7)).exp()).mean((1, 2, 3))
            motion = _flow_error(step.draft_flow, flow) + _flow_error(step.memory.flow, flow)
            others.append(0.5 * sharpness + 0.05 * foresight + 0.1 * motion)

        # Logarithms give quiet and wild scenes an equal say, as a mean of PSNRs does.
        each = torch.stack(squared) + 0.5 * episodes.noise_variance + _VISIBLE
        pooled = each.mean(0)
        return ((each + pooled).log() + torch.stack(others)).mean(), -10 * pooled.detach().log10().mean()


def _flow_error(flow: Tensor, truth: Tensor) -> Tensor:
    distance = ((flow - truth[:, :2]).square().sum(1) + 0.01).sqrt()
    return ((distance * truth[:, 2]).mean((1, 2)) + 0.5).log()
