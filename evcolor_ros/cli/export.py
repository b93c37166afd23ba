"""`evcolor export`."""

from pathlib import Path

from evcolor_ros.core.files.atomic import require_apart, require_free


def export(
    *, out: Path, width: int = 346, height: int = 260, weights: Path | None = None, overwrite: bool = False
) -> None:
    """Write one step of the synthesis network, with its recurrent state, as ONNX.

    Args:
        out: The .onnx file. Beside it goes an .npz file of inputs and torch's outputs, to check a runtime against.
        width: The sensor's columns.
        height: The sensor's rows.
        weights: Weights from `evcolor train`, instead of the shipped ones.
        overwrite: Replace existing outputs.
    """
    check = out.with_name(f"{out.stem}.check.npz")
    for path in (out, check):
        require_free(path, overwrite)
    if weights:
        require_apart(weights, check)
    from evcolor_ros.synthesis.models.onnx_export import export_onnx

    export_onnx((width, height), weights, out, check, overwrite)
    print(f"Wrote {out} and {check}")
