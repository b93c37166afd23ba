"""An evaluation as JSON, and as one HTML page that needs nothing else."""

import base64
import io
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from evcolor_ros.codecs.image import encode_png
from evcolor_ros.evaluation.evaluate import Evaluation
from evcolor_ros.evaluation.scoring import CONFIDENCE_BINS

_CURVES = {"psnr": "PSNR, dB", "ssim": "SSIM", "l2": "L2", "flicker": "Flicker"}


def is_report_file(file: Path) -> bool:
    """Whether `file` belongs to a report that `write_report` wrote. Other tools use the same file names."""
    try:
        stated_format = json.loads((file.parent / "scores.json").read_bytes())["format"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return stated_format == "evcolor evaluation" and file.name in ("scores.json", "report.html")


def write_report(result: Evaluation, folder: Path) -> None:
    summary = result.summary
    (folder / "scores.json").write_text(json.dumps(summary, indent=2, default=str), encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["png"] = lambda data: f"data:image/png;base64,{base64.b64encode(data).decode()}"
    template = environment.from_string((files("evcolor_ros.evaluation") / "report.html").read_text(encoding="utf-8"))
    methods = summary["methods"]
    page = template.render(
        **summary, metrics=_table_rows(methods), plots=_plots(methods), samples=result.samples, encode=encode_png
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _table_rows(methods: dict[str, Any]) -> list[str]:
    """The name of each score that is a single number, once."""
    names = [name for scores in methods.values() for name, value in scores.items() if isinstance(value, float | int)]
    return list(dict.fromkeys(names))


def _plots(methods: dict[str, Any]) -> bytes:
    """A PNG of each curve by frames since the key-frame, and of the error by confidence."""
    figure = Figure((15, 3.2), layout="constrained")
    *by_step, by_confidence = figure.subplots(1, len(_CURVES) + 1)
    middles = [(index + 0.5) / CONFIDENCE_BINS for index in range(CONFIDENCE_BINS)]
    for scores in methods.values():
        for axes, (metric, title) in zip(by_step, _CURVES.items(), strict=True):
            axes.plot(list(scores["by_step"]), [step[metric] for step in scores["by_step"].values()], marker=".")
            axes.set(title=title, xlabel="Frames since the key-frame")
        by_confidence.plot(middles, scores["l1_by_confidence"], marker=".")
    by_confidence.set(title="L1", xlabel="Confidence")
    for text in figure.legend(by_confidence.lines, list(methods), loc="outside right center").get_texts():
        text.set_parse_math(False)  # A method may be named after a file with a $ in its name.
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()
