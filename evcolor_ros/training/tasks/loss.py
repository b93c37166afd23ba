"""What training minimises."""

import torch
from torch import Tensor, nn

from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.models.image_ops import BLACK_LEVEL, WHITE_LEVEL, to_intensity
from evcolor_ros.synthesis.models.network import Network, RecurrentState
from evcolor_ros.training.data.simulated import Sequences

_VISIBLE = 2e-5
"""A squared error below this (47 dB) is not worth effort."""


class EpisodeLoss(nn.Module):
    """Runs the network through episodes as synthesis would, and returns the loss and the mean PSNR."""

    def __init__(self, network: Network, compiled: bool, precision: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.network = network
        self._precision = precision
        self._query = torch.compile(_query, dynamic=False) if compiled else _query

    def forward(self, *fields: Tensor) -> tuple[Tensor, Tensor]:
        episodes = Sequences(*fields)
        anchor = KeyframeContext.of(
            to_intensity(episodes.key), to_intensity(episodes.backdrop), episodes.worth, episodes.traits
        )
        # Made to look like every later memory, so that one compiled form serves all queries.
        memory = RecurrentState(
            *(blank.clone().requires_grad_() for blank in self.network.initial_state(anchor.keyframe))
        )
        squared, others = [], []
        queries = (episodes.counts, episodes.ages, episodes.truth, episodes.flow)
        for query in zip(*(field.unbind(1) for field in queries), strict=True):
            is_mixed = self._precision != torch.float32
            with torch.autocast(episodes.key.device.type, self._precision, enabled=is_mixed, cache_enabled=False):
                memory, squared_error, other_terms = self._query(
                    self.network, anchor, memory, *(q.clone() for q in query)
                )
            squared.append(squared_error)
            others.append(other_terms)

        # Logarithms give quiet and wild scenes an equal say, as a mean of PSNRs does.
        each = torch.stack(squared) + 0.5 * episodes.noise_variance + _VISIBLE
        shares = (episodes.scored / episodes.scored.sum(1, keepdim=True)).T
        pooled = (each * shares).sum(0)
        return (((each + pooled).log() + torch.stack(others)) * shares).sum(
            0
        ).mean(), -10 * pooled.detach().log10().mean()


def _query(
    network: Network,
    anchor: KeyframeContext,
    memory: RecurrentState,
    counts: Tensor,
    ages: Tensor,
    truth: Tensor,
    flow: Tensor,
) -> tuple[RecurrentState, Tensor, Tensor]:
    step = network(anchor, counts.float(), ages, memory)
    light, log_error = network.decode(anchor, step)
    commits = (ages[:, 1] == 1).view(-1, 1, 1, 1)
    memory = RecurrentState(*(torch.where(commits, new, old) for new, old in zip(step.state, memory, strict=True)))

    # Overshooting white or black is no error, as the output is clipped; a little gradient stays.
    error = light.lerp(light.clamp(BLACK_LEVEL, WHITE_LEVEL), 0.9) - truth
    absolute = error.abs().mean(1, keepdim=True)
    sharpness = (absolute.mean((1, 2, 3)) + _VISIBLE**0.5).log()
    log_error = log_error.clamp(min=-9)
    foresight = (log_error + (absolute.detach() + 0.002) * (-log_error).exp()).mean((1, 2, 3))
    motion = _flow_error(step.generator_flow, flow.float()) + _flow_error(step.state.flow, flow.float())
    return memory, error.square().mean((1, 2, 3)), 0.4 * sharpness + 0.05 * foresight + 0.15 * motion


def _flow_error(flow: Tensor, truth: Tensor) -> Tensor:
    distance = ((flow - truth[:, :2]).square().sum(1) + 0.01).sqrt()
    return ((distance * truth[:, 2]).mean((1, 2)) + 0.5).log()
