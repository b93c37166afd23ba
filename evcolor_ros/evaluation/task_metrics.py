"""What pretrained networks make of a synthesized frame, against what they make of the true one."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from evcolor_ros.core.stream import Floats, Image, as_rgb

_TRUE_OBJECT_SCORE = 0.9
"""A detection in the true frame counts as an object from this score on."""
_FOUND_SCORE = 0.5
_FOUND_IOU = 0.5
_CACHED_PICTURES = 12

Tally = Counter[Any]
"""Counts that add up over frames."""
Detections = list[dict[str, Any]]
Masks = dict[str, NDArray[np.bool_]]


def lpips(backbone: Any, device: torch.device) -> Callable[[Floats, Floats], float]:
    import torchvision  # noqa: F401 (torchmetrics would report its absence less clearly.)
    from torchmetrics.image import LearnedPerceptualImagePatchSimilarity

    metric = LearnedPerceptualImagePatchSimilarity(backbone, normalize=True).to(device)

    @torch.inference_mode()
    def distance(shown: Floats, true: Floats) -> float:
        return float(metric(*(torch.from_numpy(image).permute(2, 0, 1)[None].to(device) for image in (shown, true))))

    return distance


class TaskMetric(ABC):
    task: str
    """The name of the Hugging Face pipeline."""

    def __init__(self, model: str, device: torch.device) -> None:
        from transformers import pipeline

        self._pipeline = pipeline(self.task, model, device=device)
        self._recent: deque[tuple[Image, Any]] = deque(maxlen=_CACHED_PICTURES)

    def predict(self, image: Image) -> Any:
        """The true frame is asked for once for each method, and a held key-frame for several frames, so cache."""
        from PIL.Image import fromarray

        for known, prediction in self._recent:
            if np.array_equal(known, image):
                return prediction
        prediction = self._pipeline(fromarray(as_rgb(image)), threshold=_FOUND_SCORE)
        self._recent.append((image, prediction))
        return prediction

    @abstractmethod
    def compare(self, shown: Image, true: Image, spoiled: Image | None) -> Tally:
        """`spoiled` is the failing camera's own frame of this instant, if there is one."""

    @staticmethod
    @abstractmethod
    def summarise(tally: Tally) -> dict[str, float]: ...


class Detector(TaskMetric):
    task = "object-detection"

    def compare(self, shown: Image, true: Image, spoiled: Image | None) -> Tally:
        in_spoiled = None if spoiled is None else self.predict(spoiled)
        return match_objects(self.predict(shown), self.predict(true), in_spoiled)

    @staticmethod
    def summarise(tally: Tally) -> dict[str, float]:
        summary = {
            "objects": tally["objects"],
            "objects_found": tally["found"] / max(tally["objects"], 1),
            "box_iou": tally["iou"] / max(tally["found"], 1),
        }
        if tally["lost"]:
            summary |= {"objects_lost": tally["lost"], "objects_recovered": tally["recovered"] / tally["lost"]}
        return summary


class Segmenter(TaskMetric):
    task = "image-segmentation"

    def compare(self, shown: Image, true: Image, spoiled: Image | None) -> Tally:
        return match_classes(_masks(self.predict(shown)), _masks(self.predict(true)))

    @staticmethod
    def summarise(tally: Tally) -> dict[str, float]:
        labels = [label for part, label in tally if part == "true" and tally[part, label]]
        if not labels:
            return {}
        both, true, shown = (np.array([tally[part, label] for label in labels]) for part in ("both", "true", "shown"))
        return {
            "pixel_accuracy": float(both.sum() / true.sum()),
            "class_accuracy": float(np.mean(both / true)),
            "class_iou": float(np.mean(both / (true + shown - both))),
        }


def match_objects(shown: Detections, true: Detections, spoiled: Detections | None = None) -> Tally:
    """Count the true frame's objects, those found again, and of those that `spoiled` lost, the ones recovered."""
    ious = _matched_ious(shown, true)
    found = ious > 0
    counts = {"objects": len(ious), "found": int(found.sum()), "iou": float(ious.sum())}
    if spoiled is not None:
        lost = _matched_ious(spoiled, true) == 0
        counts |= {"lost": int(lost.sum()), "recovered": int((lost & found).sum())}
    return Counter(counts)


def match_classes(shown: Masks, true: Masks) -> Tally:
    """For each class, its pixels in either picture and in both."""
    both = {label: shown[label] & true[label] for label in shown.keys() & true.keys()}
    parts = {"shown": shown, "true": true, "both": both}
    return Counter({(part, label): int(mask.sum()) for part, masks in parts.items() for label, mask in masks.items()})


def _matched_ious(shown: Detections, true: Detections) -> NDArray[np.float64]:
    """Each true object, surest first, may claim one detection of its class. Its IoU is 0 if it finds none."""
    objects = [detection for detection in true if detection["score"] >= _TRUE_OBJECT_SCORE]
    unclaimed = [detection for detection in shown if detection["score"] >= _FOUND_SCORE]
    matched = np.zeros(len(objects))
    for index, wanted in enumerate(sorted(objects, key=lambda detection: -detection["score"])):
        ious = [_iou(other["box"], wanted["box"]) if other["label"] == wanted["label"] else 0 for other in unclaimed]
        if max(ious, default=0) >= _FOUND_IOU:
            matched[index] = max(ious)
            del unclaimed[int(np.argmax(ious))]
    return matched


def _masks(segments: list[dict[str, Any]]) -> Masks:
    masks: Masks = {}
    for segment in segments:
        masks[segment["label"]] = masks.get(segment["label"], False) | (np.asarray(segment["mask"]) > 0)
    return masks


def _iou(a: dict[str, float], b: dict[str, float]) -> float:
    width = max(min(a["xmax"], b["xmax"]) - max(a["xmin"], b["xmin"]), 0)
    height = max(min(a["ymax"], b["ymax"]) - max(a["ymin"], b["ymin"]), 0)
    areas = sum((box["xmax"] - box["xmin"]) * (box["ymax"] - box["ymin"]) for box in (a, b))
    return width * height / (areas - width * height + 1e-9)
