"""The settings of an evaluation. Importing this does not import torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from evcolor_ros.core.errors import require
from evcolor_ros.recordings.settings import require_span
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.synthesis.settings import MethodName

BASELINES: tuple[MethodName, ...] = ("hold", "integration", "complementary")
CAMERA = "camera"
"""Under a failure, the spoiled frames themselves are scored under this name."""


class PaperProtocol(NamedTuple):
    size: tuple[int, int]
    """The width and height at which pictures are scored."""
    span: tuple[float, float]
    """The test split, as shares of each recording."""
    published_psnr: float
    published_ssim: float


PROTOCOLS = {
    "mvsec": PaperProtocol((256, 192), (0.8, 1.0), 26.366, 0.845),
    "ddd17": PaperProtocol((256, 192), (0.0, 1.0), 29.428, 0.884),
    "kitti": PaperProtocol((416, 128), (0.0, 1.0), 27.295, 0.928),
    "cityscapes": PaperProtocol((256, 128), (0.0, 1.0), 33.315, 0.971),
}
"""From Pini et al., with their scores for G and R. Each synthesizes six frames after a key-frame."""
_PROTOCOL_KEYFRAME_EVERY = 7
_PROTOCOL_THRESHOLD = 0.01
"""Events this fine stand in for the paper's exact log differences."""


@dataclass(frozen=True)
class EvalConfig:
    keyframe_every: int = 6
    """Every Nth frame is a key-frame, and the others are scored."""
    methods: tuple[MethodName, ...] = ("network",)
    """To score beside the three baselines. `generator` is the network without its recurrent refinement."""
    weights: tuple[Path, ...] = ()
    """More networks to score, each under its file's name."""
    span: tuple[float, float] = (0.0, 1.0)
    """The part of the recording to use, as shares of its length."""
    protocol: Literal["mvsec", "ddd17", "kitti", "cityscapes"] | None = None
    """Use the size, split and sequence length of Pini et al. Footage then gets exact log differences."""
    registration: Path | None = None
    """The file from `evcolor register`, if the frames come from another camera."""
    lpips: Literal["alex", "vgg", "squeeze"] | None = None
    """Also score LPIPS with this backbone, which torchvision downloads."""
    detector: str | None = None
    """A Hugging Face model or folder for object detection, such as facebook/detr-resnet-50."""
    segmenter: str | None = None
    """The same for segmentation."""
    perceive: tuple[str, ...] = ()
    """The methods to run the detector and the segmenter on. By default, all."""
    perceive_every: int = 1
    """Run the detector and the segmenter on every Nth scored frame only."""
    device: str = "auto"
    """auto, cpu or cuda."""

    def __post_init__(self) -> None:
        require(self.keyframe_every >= 1, "keyframe_every must be at least 1.")
        require(self.perceive_every >= 1, "perceive_every must be at least 1.")
        require_span(self.span)
        names = [*BASELINES, CAMERA, "network", "generator", *(path.stem for path in self.weights)]
        require(len(set(names)) == len(names), "Each weights file needs a name of its own, and not a method's.")
        require(set(self.perceive) <= set(names), f"perceive takes names from {', '.join(names)}.")

    def under_protocol(self, simulation: SimConfig) -> tuple["EvalConfig", SimConfig]:
        """These settings and the simulator's, as the protocol overrides them."""
        if self.protocol is None:
            return self, simulation
        protocol = PROTOCOLS[self.protocol]
        width, height = protocol.size
        span = protocol.span if self.span == (0, 1) else self.span
        return (
            replace(self, keyframe_every=_PROTOCOL_KEYFRAME_EVERY, span=span),
            replace(simulation, width=width, height=height, ideal=True, threshold=_PROTOCOL_THRESHOLD),
        )
