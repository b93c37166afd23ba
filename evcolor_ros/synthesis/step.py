"""The ways on from a state: to a key-frame, or by a step."""

from dataclasses import replace
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.backdrop import KEYFRAMES, backdrop
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel
from evcolor_ros.synthesis.calibration.threshold import TYPICAL_THRESHOLD
from evcolor_ros.synthesis.events.buffer import EventHistory
from evcolor_ros.synthesis.events.noise_gate import ActivityMask
from evcolor_ros.synthesis.events.representation import NET, PLANES, RUNNING, THIRDS, windows
from evcolor_ros.synthesis.guard import needs_sifting, sift
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.blocks import use_precision
from evcolor_ros.synthesis.models.image_ops import to_intensity
from evcolor_ros.synthesis.models.network import ALIGNMENT
from evcolor_ros.synthesis.state import Advance, Keyframe, State
from evcolor_ros.torch_utils import fastest_precision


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
        rows, columns = self._padded = height + -height % ALIGNMENT, width + -width % ALIGNMENT
        self._still = ActivityMask.none(rows, columns)
        self._everywhere = self._still._replace(ever=self._still.ever + 1, now=self._still.now + 1)
        self.events = EventHistory(usable, columns)

    def at_keyframe(self, state: State | None, keyframe: Keyframe, knowledge: SensorModel | None) -> State:
        """Restart from `keyframe`, having learned from the way to it. `knowledge` serves if there is no past."""
        pixels = self.tensor(keyframe.image)
        past = state.recent_keyframes if state and state.recent_keyframes[-1].shape == pixels.shape else ()
        recent = (*past, pixels)[-KEYFRAMES:]
        key = to_intensity(pixels)
        if state:
            planes = self._count(state, keyframe.t)
            # Judged as one long step, since how many steps have been committed depends on what was rendered.
            planes[THIRDS] = planes[NET] / 3
            stirred = self._still.after(planes).ever.any()
            knowledge = state.knowledge.updated(state.anchor, key, self._on_device(planes), bool(stirred))
        knowledge = knowledge or SensorModel.blank(key, *self._sensor)
        anchor = knowledge.anchor(key, to_intensity(backdrop(recent)))
        return State(keyframe.t, keyframe, recent, knowledge, anchor, self._method.blank(key), self._still, None)

    def step(self, state: State, t: Nanoseconds) -> tuple[Advance, State | None]:
        """The way to `t`, at most a step ahead. A whole step also gives the next state."""
        age, length = (t - state.keyframe.t) / self.step_length, (t - state.t) / self.step_length
        planes, noise = self._count(state, t), state.noise
        gated = self._method.ignores_noise and not state.knowledge.exactness[0]
        stirring = state.stirring.after(planes) if gated else self._everywhere
        running = planes[:RUNNING].copy() if length == 1 else None
        if sifted := needs_sifting(stirring, age, length):
            noise = sift(planes, stirring, state.running, noise)
        elif noise is not None:
            planes[:RUNNING] -= noise
        counts, ages = self._on_device(planes), torch.tensor([[age, length]], device=self._device)

        @cache  # Not a cached_property: before Python 3.12, that would let only one thread step at a time.
        def step() -> Any:
            return self._method.step(state.anchor, counts, ages, state.memory) if stirring.ever.any() else None

        advance = Advance(self._method, state, counts, step, stirring, (self._width, self._height))
        if length < 1:
            return advance, None
        if (next_event := self.events.first_after(state.t)) is None or next_event > t:
            return advance, replace(state, t=t, running=running)  # As `skip_stillness` would leave it.
        memory = step().memory if (stirring.now.any() or not sifted) and step() else state.memory
        return advance, replace(state, t=t, memory=memory, stirring=stirring, running=running, noise=noise)

    def skip_stillness(self, state: State, t: Nanoseconds) -> State:
        """Pass over the whole steps before `t` that hold no events. They leave the memory as it is."""
        next_event = self.events.first_after(state.t)
        still_steps = (min(t, t if next_event is None else next_event) - state.t - 1) // self.step_length
        if still_steps <= 0:
            return state
        running = self._count(state, state.t)[:RUNNING].copy()
        return replace(state, t=state.t + still_steps * self.step_length, running=running)

    def count(self, state: State, t: Nanoseconds) -> Tensor:
        """The event planes for the frame at `t`."""
        return self._on_device(self._count(state, t))

    def tensor(self, image: Image) -> Tensor:
        rows, columns = self._padded
        padded = cv2.copyMakeBorder(image, 0, rows - self._height, 0, columns - self._width, cv2.BORDER_REPLICATE)
        return self._on_device(np.stack(cv2.split(padded)))

    def _count(self, state: State, t: Nanoseconds) -> Floats:
        bounds, planes = windows(state.keyframe.t, state.t, t), np.empty((PLANES, *self._padded), np.float32)
        if state.running is not None:
            bounds[:RUNNING] = np.maximum(bounds[:RUNNING], state.t)
        self.events.count(bounds, planes, state.running)
        return planes

    def _on_device(self, planes: NDArray[Any]) -> Tensor:
        return torch.from_numpy(planes[None]).to(self._device)
