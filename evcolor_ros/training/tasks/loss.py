"""What the training of our network minimises. For each frame of an episode, with e the error of the picture,

    log mean(e^2) + 0.4 log mean|e| + 0.2 log mean|gradient of e| + 0.15 log(flow error) + 0.05 (Laplace loss of the
    predicted error).

The logarithms give quiet and busy scenes an equal say, as a mean of PSNRs does. The absolute error and its gradient
count against blur more than the squared error does.
"""

import torch
from torch import Tensor, nn

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.models.formulas import WHITE_LEVEL
from evcolor_ros.synthesis.models.image_ops import to_intensity
from evcolor_ros.synthesis.models.network import Network, RecurrentState
from evcolor_ros.training.data.batch import Episodes, Queries

_ABSOLUTE_WEIGHT = 0.4
_EDGE_WEIGHT = 0.2
_FLOW_WEIGHT = 0.15
_CONFIDENCE_WEIGHT = 0.05

_NEGLIGIBLE_SQUARED_ERROR = 2e-5
"""47 dB. Added inside each logarithm, so that a frame that is already this good gets no more effort."""
_NEGLIGIBLE_ERROR = _NEGLIGIBLE_SQUARED_ERROR**0.5
_NEGLIGIBLE_FLOW_ERROR_PX = 0.5
_FLOW_SMOOTHING_PX = 0.1
_MIN_LOG_ERROR = -9
_ROUNDING_ERROR = 0.002
"""Half an 8-bit level."""
_OVERSHOOT_GRADIENT = 0.1
"""The output is clipped, so overshooting white or black is no error. This much of its gradient is kept."""

_PIXELS = (1, 2, 3)


class SequenceLoss(nn.Module):
    """Runs the network through episodes as synthesis would, and returns the loss and the mean PSNR."""

    def __init__(self, network: Network, *, compiled: bool = False, mixed_precision: bool = False) -> None:
        super().__init__()
        self.network = network
        self._mixed_precision = mixed_precision
        self._query = torch.compile(_query, dynamic=False) if compiled else _query

    def forward(self, *fields: Tensor) -> tuple[Tensor, Tensor]:
        """Takes the fields of `Episodes`, since CUDA graphs take nothing but tensors."""
        episodes = Episodes(*fields)
        keyframe = to_intensity(episodes.keyframe)
        background = to_intensity(episodes.background)
        context = KeyframeContext.of(keyframe, background, episodes.contrast_threshold, episodes.sensor_features)
        # Made to look like every later state, so that one compiled form serves all queries.
        state = RecurrentState(*(zeros.clone().requires_grad_() for zeros in self.network.initial_state(keyframe)))

        squared_errors = []
        other_terms = []
        for query in episodes.queries():
            with torch.autocast(keyframe.device.type, torch.bfloat16, self._mixed_precision, cache_enabled=False):
                state, squared_error, others = self._query(self.network, context, state, query)
            squared_errors.append(squared_error)
            other_terms.append(others)

        # All of these are (queries, episodes).
        shares = (episodes.scored / episodes.scored.sum(1, keepdim=True)).T
        squared = torch.stack(squared_errors)
        # An error far below the camera's own noise is invisible.
        floored = squared + 0.5 * episodes.noise_variance + _NEGLIGIBLE_SQUARED_ERROR
        # Adding the episode's mean keeps its early, easy frames from outweighing the rest.
        losses = (floored + (floored * shares).sum(0)).log() + torch.stack(other_terms)
        psnr = -10 * ((squared.detach() * shares).sum(0) + _NEGLIGIBLE_SQUARED_ERROR).log10()
        return (losses * shares).sum(0).mean(), psnr.mean()


def _query(
    network: Network, context: KeyframeContext, state: RecurrentState, query: Queries
) -> tuple[RecurrentState, Tensor, Tensor]:
    """Predict one frame of each episode. Returns the next state, the mean squared error and the other terms."""
    output = network(context, query.event_bins.float(), query.ages, state)
    intensity, log_error = network.decode(context, output)
    commits = query.commits.view(-1, 1, 1, 1)
    state = RecurrentState(*(torch.where(commits, new, old) for new, old in zip(output.state, state, strict=True)))

    truth = query.truth.float()
    error = intensity.clamp(BLACK_LEVEL, WHITE_LEVEL).lerp(intensity, _OVERSHOOT_GRADIENT) - truth
    absolute_error = error.abs().mean(1, keepdim=True)
    edge_error = (error.diff(dim=2).abs().mean(_PIXELS) + error.diff(dim=3).abs().mean(_PIXELS)) / 2

    log_error = log_error.clamp(min=_MIN_LOG_ERROR)
    laplace_loss = log_error + (absolute_error.detach() + _ROUNDING_ERROR) * (-log_error).exp()

    true_flow = query.flow.float()
    other_terms = (
        _ABSOLUTE_WEIGHT * (absolute_error.mean(_PIXELS) + _NEGLIGIBLE_ERROR).log()
        + _EDGE_WEIGHT * (edge_error + _NEGLIGIBLE_ERROR).log()
        + _FLOW_WEIGHT * (_flow_loss(output.generator_flow, true_flow) + _flow_loss(output.state.flow, true_flow))
        + _CONFIDENCE_WEIGHT * laplace_loss.mean(_PIXELS)
    )
    return state, error.square().mean(_PIXELS), other_terms


def _flow_loss(flow: Tensor, truth: Tensor) -> Tensor:
    """`truth` has a third channel, which is 1 where the flow is known."""
    distance = ((flow - truth[:, :2]).square().sum(1) + _FLOW_SMOOTHING_PX**2).sqrt()
    return ((distance * truth[:, 2]).mean((1, 2)) + _NEGLIGIBLE_FLOW_ERROR_PX).log()
