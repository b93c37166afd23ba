"""Values from launch arguments and ROS parameters, made to fit the fields of a settings dataclass."""

import math
from collections.abc import Mapping
from pathlib import Path
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from evcolor_ros.core.errors import InputError, require

Settings = TypeVar("Settings")


def build_settings(kind: type[Settings], values: Mapping[str, object]) -> Settings:
    """A float takes 20 or "20", a tuple takes a list or "a,b", and an optional field takes "" for nothing."""
    types = get_type_hints(kind)
    fitted = {}
    for name, value in values.items():
        require(name in types, f"There is no setting {name!r}. Choose from {', '.join(types)}.")
        try:
            fitted[name] = _fit(value, types[name])
        except (ValueError, KeyError) as error:
            raise InputError(f"{name} cannot be {value!r}: it takes {_wanted(types[name])}.") from error
    return kind(**fitted)


def _fit(value: Any, kind: Any) -> object:
    options = get_args(kind)
    if NoneType in options:
        return None if value in ("", None) else _fit(value, options[0])
    if get_origin(kind) is tuple:
        parts = value if isinstance(value, list | tuple) else str(value).strip("[]").split(",")
        return tuple(_fit(str(part).strip(), options[0]) for part in parts if str(part).strip())
    text = str(value)
    if get_origin(kind) is Literal:
        return options[options.index(text)]
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    if kind is float and not math.isfinite(float(text)):
        raise ValueError(text)
    return Path(text).expanduser() if kind is Path else kind(text)


def _wanted(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return " or ".join(get_args(kind))
    if get_args(kind):
        return _wanted(get_args(kind)[0])
    return {bool: "true or false", int: "a whole number", float: "a number"}.get(kind, "text")
