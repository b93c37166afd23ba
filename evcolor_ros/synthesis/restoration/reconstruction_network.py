"""The recurrent network that makes a grey picture from events, helped by whatever a key-frame still shows.

With L the last picture, E the net events since, and K the key-frame, each pixel becomes

    lerp(lerp(L + k E (L + b), L moved along the flow, a), K, g) + r

The first term is plain integration, with b the black level. The network chooses the flow, the threshold k, the shares
a and g, and the correction r. It also sees event traces: leaky sums whose clock is the number of events per pixel
rather than time, so that the speed of motion makes no difference.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from evcolor_ros.synthesis.restoration.formulas import BLANK_LUMA
from evcolor_ros.synthesis.restoration.pixel_ops import Observation
from evcolor_ros.synthesis.restoration.unet import WarpingUNet, least_squares_flow

TIME_BINS = 3
"""A step's events are counted in this many equal parts of its time."""

_SIGNED_LIFETIMES = (0.15, 0.6, 2.5, 10.0)
_UNSIGNED_LIFETIMES = (0.3, 4.0)
"""How long each trace remembers, in events per pixel."""
_MAX_CLOCK_EVENTS = 3
"""The most that one pixel adds to the clock in one bin, so that hot pixels do not run it."""
_MAX_TRACE = 30.0
_BLANK_LOG_ERROR = -1.5
_TRACES = len(_SIGNED_LIFETIMES) + len(_UNSIGNED_LIFETIMES)

RECONSTRUCTION_INPUTS = TIME_BINS + _TRACES + 7


class Memory(NamedTuple):
    """What one step hands to the next. Each field has the shape (B, channels, H, W)."""

    luma: Tensor
    """The picture. White is about 1, but highlights may lie above."""
    log_error: Tensor
    """The logarithm of the error expected in `luma`."""
    traces: Tensor

    @classmethod
    def blank(cls, like: Tensor) -> "Memory":
        """Nothing known, for pictures of the shape of `like` (B, 1, H, W)."""
        return cls.of(torch.full_like(like, float(BLANK_LUMA)), torch.full_like(like, _BLANK_LOG_ERROR))

    @classmethod
    def of(cls, luma: Tensor, log_error: Tensor) -> "Memory":
        """A start from a picture that was made in another way."""
        return cls(luma, log_error, luma.new_zeros(len(luma), _TRACES, *luma.shape[2:]))


class ReconstructionNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.unet = WarpingUNet(RECONSTRUCTION_INPUTS)

    def forward(self, memory: Memory, events: Tensor, seen: Observation) -> tuple[Memory, Tensor]:
        """Advance over the net `events` (B, TIME_BINS, H, W), to the instant that `seen` shows.

        Also returns the flow (B, 2, H / 8, W / 8): how far away, in pixels, each part of the picture was before.
        """
        traces = traces_after(memory.traces, events)
        ops = self.unet.ops
        planes, change = ops.reconstruction_input(events, traces, memory.luma, memory.log_error, seen)
        half_change = ops.halve(change)
        hint = least_squares_flow(ops.halve(memory.luma) + half_change / 2, half_change)
        outputs, warped, flow = self.unet(planes, memory.luma, hint)
        return Memory(*ops.reconstruction_output(outputs, memory.luma, change, warped, seen), traces), flow


def traces_after(traces: Tensor, events: Tensor) -> Tensor:
    """Let the `traces` (B, traces, H, W) fade while the `events` (B, TIME_BINS, H, W) are added to them."""
    with torch.autocast(events.device.type, enabled=False):
        activity = events.abs()
        lifetimes = events.new_tensor(_SIGNED_LIFETIMES + _UNSIGNED_LIFETIMES)[:, None]
        durations = activity.clamp(max=_MAX_CLOCK_EVENTS).mean((2, 3))[:, None] / lifetimes + 1e-9  # (B, traces, bins)
        total = durations.sum(2, keepdim=True)
        # An event fades over the rest of its own bin, on average, and then over the later bins.
        weights = -(-durations).expm1() / durations * (durations.cumsum(2) - total).exp()
        signed = len(_SIGNED_LIFETIMES)
        added = torch.cat([weights[:, :signed] @ events.flatten(2), weights[:, signed:] @ activity.flatten(2)], dim=1)
        return added.view_as(traces).addcmul_(traces, (-total[..., None]).exp()).clamp_(-_MAX_TRACE, _MAX_TRACE)
