"""What pretrained networks make of a synthesized frame, against what they make of the true one."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from evcolor_ros.core.stream import Image, as_rgb

_CONFIDENT, _FOUND, _OVERLAP = 0.9, 0.5, 0.5

Tally = Counter[Any]


def lpips(backbone: Any, device: Any) -> Callable[[Tensor, Tensor], float]:
    import torchvision  # noqa: F401 (torchmetrics would report its absence less clearly.)
    from torchmetrics.image import LearnedPerceptualImagePatchSimilarity

    metric = LearnedPerceptualImagePatchSimilarity(backbone, normalize=True).to(device)
    return lambda shown, true: float(metric(shown.to(device), true.to(device)))


class TaskMetric:
    task: str

    def __init__(self, model: str, device: Any) -> None:
        from transformers import pipeline

        self._pipeline = pipeline(self.task, model, device=device)
        self._last: dict[str, tuple[bytes, Any]] = {}

    def look(self, viewer: str, image: Image) -> Any:
        """A held key-frame is shown many times, and looked at once."""
        from PIL.Image import fromarray

        if self._last.get(viewer, (None,))[0] != image.tobytes():
            self._last[viewer] = image.tobytes(), self._pipeline(fromarray(as_rgb(image)), threshold=_FOUND)
        return self._last[viewer][1]

    def compare(self, shown: Any, true: Any) -> Tally:
        raise NotImplementedError

    def summarise(self, tally: Tally) -> dict[str, float]:
        raise NotImplementedError


class Detector(TaskMetric):
    task = "object-detection"

    def compare(self, shown: Any, true: Any) -> Tally:
        return match_objects(shown, true)

    def summarise(self, tally: Tally) -> dict[str, float]:
        found = {
            "objects_found": tally["found"] / max(tally["objects"], 1),
            "box_iou": tally["iou"] / max(tally["found"], 1),
        }
        return {"objects": tally["objects"], **found}


class Segmenter(TaskMetric):
    task = "image-segmentation"

    def compare(self, shown: Any, true: Any) -> Tally:
        return match_classes(*(_masks(segments) for segments in (shown, true)))

    def summarise(self, tally: Tally) -> dict[str, float]:
        labels = [label for part, label in tally if part == "true" and tally[part, label]]
        both, true, shown = (np.array([tally[part, label] for label in labels]) for part in ("both", "true", "shown"))
        if not labels:
            return {}
        return {
            "pixel_accuracy": float(both.sum() / true.sum()),
            "class_accuracy": float(np.mean(both / true)),
            "class_iou": float(np.mean(both / (true + shown - both))),
        }


def match_objects(shown: list[dict[str, Any]], true: list[dict[str, Any]]) -> Tally:
    """Each confident object in the true frame may claim one detection of its class that overlaps it."""
    tally: Any = Counter()
    free = [found for found in shown if found["score"] >= _FOUND]
    for wanted in sorted((found for found in true if found["score"] >= _CONFIDENT), key=lambda found: -found["score"]):
        overlaps = [_iou(found["box"], wanted["box"]) * (found["label"] == wanted["label"]) for found in free]
        tally["objects"] += 1
        if max(overlaps, default=0) >= _OVERLAP:
            free.pop(int(np.argmax(overlaps)))
            tally.update(found=1, iou=max(overlaps))
    return Counter(tally)


def match_classes(shown: dict[str, np.ndarray], true: dict[str, np.ndarray]) -> Tally:
    parts = {"shown": shown, "true": true, "both": {label: shown[label] & true[label] for label in shown.keys() & true}}
    return Counter({(part, label): int(mask.sum()) for part, masks in parts.items() for label, mask in masks.items()})


def _masks(segments: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    masks: dict[str, np.ndarray] = {}
    for segment in segments:
        masks[segment["label"]] = masks.get(segment["label"], False) | (np.asarray(segment["mask"]) > 0)
    return masks


def _iou(*boxes: dict[str, float]) -> float:
    low, high = (np.array([[box[f"x{end}"], box[f"y{end}"]] for box in boxes]) for end in ("min", "max"))
    shared = (high.min(0) - low.max(0)).clip(0).prod()
    return float(shared / ((high - low).prod(1).sum() - shared + 1e-9))
