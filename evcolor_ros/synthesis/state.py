"""The state of synthesis at one instant, and the three ways on from it: a key-frame, a commit, a picture."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.core.stream import Image, Nanoseconds
from evcolor_ros.registration.views import RigKeyframe
from evcolor_ros.synthesis.backdrop import KEYFRAMES, backdrop
from evcolor_ros.synthesis.calibration import Calibration
from evcolor_ros.synthesis.history import EventHistory
from evcolor_ros.synthesis.light import enlarge, to_light, to_pixels
from evcolor_ros.synthesis.network import ALIGNMENT, Anchor, Memory, Network, Step
from evcolor_ros.synthesis.weights import fastest_precision
from evcolor_ros.synthesis.windows import PLANES, RUNNING, STEP, windows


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
    calibration: Calibration
    anchor: Anchor
    memory: Memory
    running: NDArray[np.float32] | None
    """The event planes that began at or before the key-frame, up to `t`. None at the key-frame itself."""


class Stepper:
    """Derives states from states. It keeps the events, and no state of its own."""

    def __init__(self, usable: NDArray[np.bool_], network: Network, device: torch.device) -> None:
        self._network, self._device, self._precision = network.to(device).eval(), device, fastest_precision(device)
        network.use_precision(self._precision)
        height, width = self._height, self._width = usable.shape
        rows, columns = height + -height % ALIGNMENT, width + -width % ALIGNMENT
        self._planes = np.empty((PLANES, rows, columns), np.float32)
        self.events = EventHistory(usable, columns)

    def at_keyframe(self, state: State | None, keyframe: Keyframe, calibration: Calibration | None) -> State:
        """Restart from `keyframe`, having learned from the way to it. `calibration` serves if there is no past."""
        pixels = self._tensor(keyframe.image)
        past = state.recent_keyframes if state and state.recent_keyframes[-1].shape == pixels.shape else ()
        recent = (*past, pixels)[-KEYFRAMES:]
        key = to_light(pixels)
        if state:
            calibration = state.calibration.updated(state.anchor.key, key, self._count(state, keyframe.t))
        calibration = calibration or Calibration.blank(key)
        fit = calibration.fit()
        anchor = Anchor.of(key, to_light(backdrop(recent)), fit.worth, fit.traits)
        return State(keyframe.t, keyframe, recent, calibration, anchor, Memory.blank(key, self._precision), None)

    def step(self, state: State, t: Nanoseconds) -> tuple[Step, State | None]:
        """Run the network up to `t`, at most a step ahead. A whole step also gives the next state."""
        ages = torch.tensor([[(t - state.keyframe.t) / STEP, (t - state.t) / STEP]], device=self._device)
        step = self._network.step(state.anchor, self._count(state, t), ages, state.memory)
        if t - state.t < STEP:
            return step, None
        memory = step.memory if len(self.events.between(state.t, t)) else state.memory
        return step, replace(state, t=t, memory=memory, running=self._planes[:RUNNING].copy())

    def skip_stillness(self, state: State, t: Nanoseconds) -> State:
        """Pass over the whole steps before `t` that hold no events. They leave the memory as it is."""
        next_event = self.events.first_after(state.t)
        still_steps = (min(t, t if next_event is None else next_event) - state.t - 1) // STEP
        if still_steps <= 0:
            return state
        self._count(state, state.t)
        return replace(state, t=state.t + still_steps * STEP, running=self._planes[:RUNNING].copy())

    def paint(self, state: State, step: Step) -> tuple[Image, Tensor]:
        """The RGB picture, and the logarithm of the error expected at each pixel."""
        light, log_error = self._network.paint(state.anchor, step)
        channels = to_pixels(light)[0, :, : self._height, : self._width].expand(3, -1, -1).cpu().numpy()
        image = np.asarray(cv2.merge(list(channels)), np.uint8)
        if state.keyframe.rig:
            flow = enlarge(step.memory.flow, 4)[0, :, : self._height, : self._width]
            image = state.keyframe.rig.updated(image, np.asarray(cv2.merge(list(flow.cpu().numpy())), np.float32))
        return image, log_error[0, 0, : self._height, : self._width]

    def _count(self, state: State, t: Nanoseconds) -> Tensor:
        bounds = windows(state.keyframe.t, state.t, t)
        self._planes[:RUNNING] = 0 if state.running is None else state.running
        self._planes[RUNNING:] = 0
        if state.running is not None:
            bounds[:RUNNING] = np.maximum(bounds[:RUNNING], state.t)
        self.events.count(bounds, self._planes)
        return torch.from_numpy(self._planes)[None].to(self._device)

    def _tensor(self, image: Image) -> Tensor:
        _, rows, columns = self._planes.shape
        padded = cv2.copyMakeBorder(image, 0, rows - self._height, 0, columns - self._width, cv2.BORDER_REPLICATE)
        return torch.from_numpy(np.stack(cv2.split(padded)))[None].to(self._device)
