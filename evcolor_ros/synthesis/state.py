"""The state of synthesis at one instant, and the three ways on from it: a key-frame, a commit, a picture."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.core.stream import Image
from evcolor_ros.core.tensors import fastest_precision
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.registration.views import RigKeyframe
from evcolor_ros.synthesis.backdrop import KEYFRAMES, backdrop
from evcolor_ros.synthesis.calibration import TYPICAL_THRESHOLD
from evcolor_ros.synthesis.exact import with_exact_brightness
from evcolor_ros.synthesis.guard import guarded, needs_sifting
from evcolor_ros.synthesis.history import EventHistory
from evcolor_ros.synthesis.knowledge import Knowledge
from evcolor_ros.synthesis.layers import use_precision
from evcolor_ros.synthesis.light import enlarge, to_light, to_pixels
from evcolor_ros.synthesis.method import Anchor, Method
from evcolor_ros.synthesis.network import ALIGNMENT
from evcolor_ros.synthesis.stillness import Stirring, spread
from evcolor_ros.synthesis.windows import NET, PLANES, RUNNING, THIRDS, windows


@dataclass(frozen=True, eq=False)
class Keyframe:
    t: Nanoseconds
    image: Image
    """As the event camera sees it."""
    rig: RigKeyframe | None


@dataclass(frozen=True)
class State:
    """A function of the data stamped up to `t`, which is a whole number of steps after the key-frame."""

    t: Nanoseconds
    keyframe: Keyframe
    recent_keyframes: tuple[Tensor, ...]
    knowledge: Knowledge
    anchor: Anchor
    memory: Any
    stirring: Stirring
    running: NDArray[np.float32] | None
    """The event planes that began at or before the key-frame, up to `t`. None at the key-frame itself."""
    noise: NDArray[np.float32] | None = None
    """The part of `running` that is kept from the method, if any is."""


class Advance(NamedTuple):
    """A step that is ready to be painted."""

    step: Any
    """The method's. None if nothing has stirred since the key-frame."""
    stirring: Stirring
    net: Tensor


class Stepper:
    """Derives states from states. It keeps the events, and no state of its own."""

    def __init__(
        self,
        usable: NDArray[np.bool_],
        method: Method,
        device: torch.device,
        contrast: float = TYPICAL_THRESHOLD,
        binned: int = 1,
    ) -> None:
        self._method, self._device, self._sensor = method.to(device).eval(), device, (contrast, binned)
        self.step_length = method.step_length
        use_precision(method, fastest_precision(device))
        height, width = self._height, self._width = usable.shape
        rows, columns = height + -height % ALIGNMENT, width + -width % ALIGNMENT
        self._planes = np.empty((PLANES, rows, columns), np.float32)
        self._still = Stirring.none(rows, columns)
        self._everywhere = self._still._replace(ever=self._still.ever + 1, now=self._still.now + 1)
        self.events = EventHistory(usable, columns)

    def at_keyframe(self, state: State | None, keyframe: Keyframe, knowledge: Knowledge | None) -> State:
        """Restart from `keyframe`, having learned from the way to it. `knowledge` serves if there is no past."""
        pixels = self.tensor(keyframe.image)
        past = state.recent_keyframes if state and state.recent_keyframes[-1].shape == pixels.shape else ()
        recent = (*past, pixels)[-KEYFRAMES:]
        key = to_light(pixels)
        if state:
            counts = self.count(state, keyframe.t)
            # Judged as one long step, since how many steps have been committed depends on what was rendered.
            self._planes[THIRDS] = self._planes[NET] / 3
            stirred = self._still.after(self._planes).ever.any()
            knowledge = state.knowledge.updated(state.anchor, key, counts, bool(stirred))
        knowledge = knowledge or Knowledge.blank(key, *self._sensor)
        anchor = knowledge.anchor(key, to_light(backdrop(recent)))
        return State(keyframe.t, keyframe, recent, knowledge, anchor, self._method.blank(key), self._still, None)

    def step(self, state: State, t: Nanoseconds) -> tuple[Advance, State | None]:
        """Run the method up to `t`, at most a step ahead. A whole step also gives the next state."""
        age, length = (t - state.keyframe.t) / self.step_length, (t - state.t) / self.step_length
        counts = self.count(state, t)
        gated = self._method.ignores_noise and not state.knowledge.exactness[0]
        stirring = state.stirring.after(self._planes) if gated else self._everywhere
        running, noise = self._planes[:RUNNING].copy() if length == 1 else None, state.noise
        if sifted := needs_sifting(stirring, age, length):
            dropped = 1 - spread(stirring.now)
            fresh = self._planes[:RUNNING] - (0 if state.running is None else state.running)
            noise = np.asarray(fresh * dropped + (0 if noise is None else noise), np.float32)
            self._planes[RUNNING:] *= 1 - dropped
        if noise is not None:
            self._planes[:RUNNING] -= noise
            counts = torch.from_numpy(self._planes)[None].to(self._device)
        ages = torch.tensor([[age, length]], device=self._device)
        step = self._method.step(state.anchor, counts, ages, state.memory) if stirring.ever.any() else None
        advance, next_event = Advance(step, stirring, counts[:, NET, None]), self.events.first_after(state.t)
        if length < 1:
            return advance, None
        if next_event is None or next_event > t:  # As `skip_stillness` would leave it.
            return advance, replace(state, t=t, running=running)
        memory = step.memory if step and (stirring.now.any() or not sifted) else state.memory
        return advance, replace(state, t=t, memory=memory, stirring=stirring, running=running, noise=noise)

    def skip_stillness(self, state: State, t: Nanoseconds) -> State:
        """Pass over the whole steps before `t` that hold no events. They leave the memory as it is."""
        next_event = self.events.first_after(state.t)
        still_steps = (min(t, t if next_event is None else next_event) - state.t - 1) // self.step_length
        if still_steps <= 0:
            return state
        self.count(state, state.t)
        return replace(state, t=state.t + still_steps * self.step_length, running=self._planes[:RUNNING].copy())

    def paint(self, state: State, advance: Advance) -> tuple[Image, Tensor]:
        """The RGB picture, and the logarithm of the error expected at each pixel."""
        anchor, (step, stirring, net) = state.anchor, advance
        steps = (state.t - state.keyframe.t) // self.step_length
        light, log_error = self._method.paint(anchor, step) if step else (anchor.key, torch.full_like(net, -6.0))
        flow = self._method.flow(step) if step and state.keyframe.rig else None
        flow = None if flow is None else enlarge(flow, 4)
        if step and self._method.ignores_noise:
            light, flow = guarded(light, log_error, flow, anchor, stirring, steps)
        exactness, threshold = state.knowledge.exactness
        if exactness and self._method.ignores_noise:
            light = light.lerp(with_exact_brightness(light, anchor, threshold * net), exactness)

        visible = 0, slice(None), slice(self._height), slice(self._width)
        image = np.ascontiguousarray(to_pixels(light)[visible].permute(1, 2, 0).cpu().numpy())
        if state.keyframe.rig:
            planes = (net.new_zeros(1, 2, *net.shape[2:]) if flow is None else flow)[visible].cpu().numpy()
            image = state.keyframe.rig.updated(image, np.asarray(cv2.merge(list(planes)), np.float32))
        return image, log_error[visible][0]

    def count(self, state: State, t: Nanoseconds) -> Tensor:
        """The event planes for the frame at `t`. The next call overwrites them."""
        bounds = windows(state.keyframe.t, state.t, t)
        if state.running is not None:
            bounds[:RUNNING] = np.maximum(bounds[:RUNNING], state.t)
        self.events.count(bounds, self._planes, state.running)
        return torch.from_numpy(self._planes)[None].to(self._device)

    def tensor(self, image: Image) -> Tensor:
        _, rows, columns = self._planes.shape
        padded = cv2.copyMakeBorder(image, 0, rows - self._height, 0, columns - self._width, cv2.BORDER_REPLICATE)
        return torch.from_numpy(np.stack(cv2.split(padded)))[None].to(self._device)
