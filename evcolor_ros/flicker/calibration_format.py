"""The stored format of a colour calibration, and the migration of older files. Importing this needs no torch."""

import numpy as np

from evcolor_ros.core.files.versioned import Arrays, Notes, StoredFormat

_VERSION_1_DOMAIN_GAIN = 5
_VERSION_1_THRESHOLD_COLUMN = 1
_NEVER_LOG_ODDS = -10


def _from_version_1(arrays: Arrays, notes: Notes) -> tuple[Arrays, Notes]:
    """Whatever is missing is left for the loader to report."""
    if "view" in arrays:
        arrays = {**arrays, "chart": arrays["view"]}
    if "estimator.rooms" not in arrays:
        return arrays, notes
    migrated = {name: array for name, array in arrays.items() if name in ("view", "chart") or ".denoiser." in name}
    migrated["estimator.ambient_range"] = arrays["estimator.rooms"]
    try:
        migrated |= condition_estimator_from_version_1(arrays, "estimator.model", "estimator.condition_estimator")
        migrated |= pixel_mlp_from_version_1(arrays, "estimator.model", "estimator.model")
        migrated |= pixel_mlp_from_version_1(arrays, "estimator.elsewhere", "estimator.wide_ambient_model")
        migrated |= pixel_mlp_from_version_1(arrays, "estimator.elsewhere", "estimator.moving_model")
    except (KeyError, ValueError):
        return arrays, notes
    return migrated, notes


def condition_estimator_from_version_1(arrays: Arrays, old: str, new: str) -> Arrays:
    migrated = _renamed(arrays, f"{old}.survey", f"{new}.encoder") | _renamed(arrays, f"{old}.conclude", f"{new}.head")
    migrated |= _with_whitening(arrays, old, "survey.0", f"{new}.encoder.0")
    migrated[f"{new}.offset"] = arrays[f"{old}.offset"]
    return migrated


def pixel_mlp_from_version_1(arrays: Arrays, old: str, new: str) -> Arrays:
    migrated = _renamed(arrays, f"{old}.decide", f"{new}.mlp") | _with_whitening(arrays, old, "sense", f"{new}.input")
    migrated[f"{new}.input.bias"] += _VERSION_1_DOMAIN_GAIN * arrays[f"{old}.realism"]
    condition_weight = arrays[f"{old}.tune.weight"].copy()
    condition_weight[:, _VERSION_1_THRESHOLD_COLUMN] = 0  # Version 1 masked this input when it ran.
    # Version 1 neither took the scene's four colour statistics nor detected steady light.
    migrated[f"{new}.context_input.weight"] = np.pad(condition_weight, ((0, 0), (0, 4)))
    migrated[f"{new}.mlp.5.weight"] = np.pad(arrays[f"{old}.decide.5.weight"], ((0, 1), (0, 0)))
    migrated[f"{new}.mlp.5.bias"] = np.pad(arrays[f"{old}.decide.5.bias"], (0, 1), constant_values=_NEVER_LOG_ODDS)
    return migrated


def _with_whitening(arrays: Arrays, model: str, layer: str, new: str) -> Arrays:
    """Version 1 kept the whitening of the features apart from the first layer. It is now part of that layer."""
    weight = arrays[f"{model}.{layer}.weight"] @ np.transpose(arrays[f"{model}.whitening"])
    bias = arrays[f"{model}.{layer}.bias"] - weight @ arrays[f"{model}.centre"]
    return {f"{new}.weight": weight, f"{new}.bias": bias}


def _renamed(arrays: Arrays, old: str, new: str) -> Arrays:
    return {new + name.removeprefix(old): array for name, array in arrays.items() if name.startswith(f"{old}.")}


CALIBRATION = StoredFormat("evcolor flicker calibration", version=2, migrations={1: _from_version_1})
