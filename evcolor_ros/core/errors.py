"""Errors that users are meant to read."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line: the thing, the cause, the way out."""


def require(condition: object, message: str) -> None:
    """Raise an `InputError` unless `condition` holds."""
    if not condition:
        raise InputError(message)


# For the modules whose package has another name, and those that an extra of setup.py brings.
_PIP_NAMES = {"cv2": "opencv-python-headless", "serial": "pyserial", "yaml": "pyyaml"}
_EXTRAS = {
    "camera": ("dv_processing",),
    "cluster": ("dask", "distributed"),
    "export": ("onnx", "onnxscript"),
    "perception": ("timm", "torchvision", "transformers"),
    "screen": ("pygame",),
    "train": ("jinja2", "matplotlib", "torchmetrics"),
}


def explain_missing(error: ModuleNotFoundError) -> str:
    """One line that names a missing package, the interpreter that lacks it, and how to get it."""
    module = (error.name or "").partition(".")[0]
    extra = next((extra for extra, modules in _EXTRAS.items() if module in modules), None)
    if extra:
        remedy = f"Run `{sys.executable} -m pip install '.[{extra}]'` in the evcolor_ros folder"
    elif module == "rclpy":
        remedy = f"Source ROS 2, or on x86-64 run `{sys.executable} -m pip install '.[ros]'` in the evcolor_ros folder"
    elif module.endswith(("_msgs", "_srvs")) or module in ("cv_bridge", "message_filters"):
        remedy = f"Install or build the ROS package {module}, and source it"
    else:
        remedy = f"Run `{sys.executable} -m pip install {_PIP_NAMES.get(module, module)}`"
    return f"{sys.executable} lacks {module}. {remedy}."


@contextmanager
def exit_on_bad_input(program: str) -> Iterator[None]:
    """End the program with one line and a non-zero status, where the user can mend the cause."""
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"{program}: {' '.join(str(error).split())}")
    except ModuleNotFoundError as error:
        sys.exit(f"{program}: {explain_missing(error)}")
