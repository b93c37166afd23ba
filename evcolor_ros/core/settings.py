"""Settings dataclasses: their ranges, their descriptions, and values for them from launch arguments and parameters."""

import ast
import inspect
import math
from collections.abc import Mapping
from dataclasses import field, fields
from itertools import pairwise
from pathlib import Path
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from evcolor_ros.core.errors import InputError, require

Settings = TypeVar("Settings")


def ranged(default: Any, low: float, high: float) -> Any:
    """A numeric field that takes `low` to `high`. `require_ranges` checks it, and a node shows it on the parameter."""
    return field(default=default, metadata={"range": (low, high)})


def require_ranges(settings: Any) -> None:
    """Call this from `__post_init__`. None is always in range."""
    for setting in fields(settings):
        value = getattr(settings, setting.name)
        if "range" in setting.metadata and value is not None:
            require_in_range(setting.name, value, *setting.metadata["range"])


def require_in_range(name: str, value: float, low: float, high: float) -> None:
    require(low <= value <= high, f"{name} is {value:g}, which is out of range: use {low:g} to {high:g}.")


def descriptions(kind: type) -> dict[str, str]:
    """The docstring under each field of a settings dataclass, as one line."""
    found = {}
    for base in reversed(kind.__mro__[:-1]):
        module = ast.parse(inspect.getsource(inspect.getmodule(base) or base))
        definition = next(n for n in module.body if isinstance(n, ast.ClassDef) and n.name == base.__name__)
        for statement, following in pairwise(definition.body):
            if isinstance(statement, ast.AnnAssign) and isinstance(following, ast.Expr):
                found[ast.unparse(statement.target)] = " ".join(ast.literal_eval(following.value).split())
    return found


def build_settings(kind: type[Settings], values: Mapping[str, object]) -> Settings:
    """A float takes 20 or "20", a tuple takes a list or "a,b", and an optional field takes "" for nothing."""
    types = get_type_hints(kind)
    converted = {}
    for name, value in values.items():
        require(name in types, f"There is no setting {name!r}. Choose from {', '.join(types)}.")
        try:
            converted[name] = _convert(value, types[name])
        except (ValueError, KeyError) as error:
            raise InputError(f"{name} cannot be {value!r}: it takes {accepted_values(types[name])}.") from error
    return kind(**converted)


def _convert(value: Any, kind: Any) -> object:
    options = get_args(kind)
    if NoneType in options:
        return None if value in ("", None) else _convert(value, options[0])
    if get_origin(kind) is tuple:
        parts = value if isinstance(value, list | tuple) else str(value).strip("[]").split(",")
        return tuple(_convert(str(part).strip(), options[0]) for part in parts if str(part).strip())
    text = str(value)
    if get_origin(kind) is Literal:
        return options[options.index(text)]
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    if kind is float and not math.isfinite(float(text)):
        raise ValueError(text)
    return Path(text).expanduser() if kind is Path else kind(text)


def accepted_values(kind: Any) -> str:
    """What a field of this type takes, in words."""
    if get_origin(kind) is Literal:
        return " or ".join(get_args(kind))
    if get_args(kind):
        return accepted_values(get_args(kind)[0])
    return {bool: "true or false", int: "a whole number", float: "a number"}.get(kind, "text")
