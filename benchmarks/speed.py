"""The library's time for a frame, beside FireNet's in the same run. The events are simulated.

Usage: speed.py [THREADS]

Our time is all the work for a frame: adding its events, its share of the key-frames, and the RGB image. FireNet's is a
bare forward pass with random weights, in the precision and memory layout that suit it best on this machine.
"""

import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import median

import numpy as np
import torch
from streams_for_timing import panning, repeated
from torch import Tensor, nn

from evcolor_ros.core.stream import Events, Frame, Item
from evcolor_ros.core.units import SECOND
from evcolor_ros.nodes.common.process_tuning import keep_freed_memory
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.video_to_events import simulate_events
from evcolor_ros.synthesis.synthesizer import Synthesizer
from evcolor_ros.torch_utils import fastest_precision

SIZE = (346, 260)
EVENT_RATE = 2e6
SECONDS = 2
ROUNDS = 5


class ConvGRU(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.update_gate = nn.Conv2d(2 * channels, channels, 3, padding=1)
        self.reset_gate = nn.Conv2d(2 * channels, channels, 3, padding=1)
        self.candidate = nn.Conv2d(2 * channels, channels, 3, padding=1)

    def forward(self, x: Tensor, state: Tensor) -> Tensor:
        stacked = torch.cat([x, state], dim=1)
        kept = self.reset_gate(stacked).sigmoid_() * state
        candidate = self.candidate(torch.cat([x, kept], dim=1)).tanh_()
        return state.lerp(candidate, self.update_gate(stacked).sigmoid_())


class FireNet(nn.Module):
    """The layers of Scheerlinck et al., "Fast Image Reconstruction with an Event Camera"."""

    def __init__(self, bins: int = 5, channels: int = 16) -> None:
        super().__init__()
        self.head = nn.Conv2d(bins, channels, 3, padding=1)
        self.recurrent = nn.ModuleList(ConvGRU(channels) for _ in range(2))
        self.residual = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, channels, 3, padding=1),
                nn.ReLU(inplace=True),
                nn.Conv2d(channels, channels, 3, padding=1),
            )
            for _ in range(2)
        )
        self.prediction = nn.Conv2d(channels, 1, 1)
        self.states: list[Tensor | None] = [None, None]

    def forward(self, voxels: Tensor) -> Tensor:
        x = self.head(voxels).relu_()
        for index, (recurrent, residual) in enumerate(zip(self.recurrent, self.residual, strict=True)):
            state = self.states[index]
            x = recurrent(x, torch.zeros_like(x) if state is None else state)
            self.states[index] = x
            x = residual(x).add_(x).relu_()
        return self.prediction(x)


@torch.inference_mode()
def firenet_ms() -> float:
    times = []
    for precision in {torch.float32, fastest_precision(torch.device("cpu"))}:
        for layout in (torch.contiguous_format, torch.channels_last):
            network = FireNet().to(precision, memory_format=layout)
            voxels = torch.rand(1, 5, SIZE[1], SIZE[0]).to(precision, memory_format=layout)
            network(voxels)
            start = time.perf_counter()
            for _ in range(6):
                network(voxels)
            times.append((time.perf_counter() - start) / 6)
    return 1e3 * min(times)


def frame_ms(items: list[Item], rate: int) -> float:
    """The mean over the frames of the last second, by when the calibration has settled."""
    synthesizer = Synthesizer(*SIZE, device="cpu")
    tick = SECOND + SECOND // 5
    start = None
    frames = 0
    for item in items:
        if isinstance(item, Frame):
            synthesizer.add_keyframe(item.image, item.t)
            continue
        synthesizer.add_events(item)
        while tick <= item.t[-1]:
            synthesizer.render(tick)
            tick += SECOND // rate
            frames += 1
            if start is None and tick > SECONDS * SECOND:
                start, frames = time.perf_counter(), 0
    return 1e3 * (time.perf_counter() - start) / frames


def with_keyframe_every(items: Iterable[Item], every: int) -> list[Item]:
    """0 leaves no frames at all."""
    items = list(items)
    frames = [item for item in items if isinstance(item, Frame)]
    kept = set(frames[::every]) if every else set()
    return [item for item in items if isinstance(item, Events) or item in kept]


def fixed_camera(background: Frame) -> list[Item]:
    """One second in which three squares drive along a road, which is a fifth of the picture high."""
    views = []
    for step in range(21):
        image = background.image.copy()
        for lane, level in enumerate((20, 240, 130)):
            left = 60 + 60 * lane + round(40 * np.sin(2 * np.pi * step / 20 + lane))
            image[110 + 16 * lane :, left:][:20, :30] = level
        views.append(replace(background, t=step * SECOND // 20, image=image))
    return [item for item in simulate_events(views, SimConfig()) if isinstance(item, Events) or item.t > 0]


def main() -> None:
    keep_freed_memory()
    if len(sys.argv) > 1:
        torch.set_num_threads(int(sys.argv[1]))
    pan = panning(SIZE, EVENT_RATE)
    fixed = fixed_camera(next(item for item in pan if isinstance(item, Frame)))

    def case(second: list[Item], keyframe_every: int, rate: int) -> Callable[[], float]:
        items = with_keyframe_every(repeated(second, SECONDS), keyframe_every)
        return lambda: frame_ms(items, rate)

    cases = {
        "Panning, 100 Hz, key-frames at 20 Hz": case(pan, 1, 100),
        "Panning, 20 Hz, key-frames at 6.7 Hz": case(pan, 3, 20),
        "Fixed camera, 20 Hz, key-frames at 6.7 Hz": case(fixed, 3, 20),
        "Panning, 20 Hz, no frames": case(pan, 0, 20),
    }
    ratios: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(1 + ROUNDS):
        reference = firenet_ms()
        for name, measure in cases.items():
            ratios[name].append(reference / measure())
    print(f"Threads: {torch.get_num_threads()}. Times faster than FireNet, as the median of {ROUNDS} rounds.")
    for name, values in ratios.items():
        print(f"{name:45}{median(values[1:]):5.1f}")


if __name__ == "__main__":
    main()
