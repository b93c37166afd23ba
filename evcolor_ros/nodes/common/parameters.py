"""ROS parameters made from the fields of a settings dataclass, with their descriptions and ranges."""

from collections.abc import Callable, Sequence
from dataclasses import Field, fields
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args, get_type_hints

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.exceptions import InvalidParameterValueException

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.settings import Settings, accepted_values, build_settings, descriptions


def declare_settings(
    node: Any, kind: type[Settings], changeable: tuple[str, ...], on_change: Callable[[Settings], None] | None
) -> Settings:
    described = descriptions(kind)
    types = get_type_hints(kind)
    values = {}
    for setting in fields(kind):  # type: ignore[arg-type]
        name = setting.name
        descriptor = _descriptor(setting, types[name], described.get(name, ""), read_only=name not in changeable)
        try:
            values[name] = node.declare_parameter(name, _as_parameter_value(setting.default), descriptor).value
        except InvalidParameterValueException as error:
            raise InputError(f"{name} is out of range: use {descriptor.additional_constraints}.") from error

    def validate(parameters: list[Any]) -> SetParametersResult:
        changes = {parameter.name: parameter.value for parameter in parameters if parameter.name in changeable}
        try:
            if changes and on_change:
                on_change(build_settings(kind, values | changes))
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        values.update(changes)
        return SetParametersResult(successful=True)

    if changeable:
        node.add_on_set_parameters_callback(validate)
    return build_settings(kind, values)


def parameter_rules(argv: Sequence[str]) -> list[str]:
    """The `-p NAME:=VALUE` pairs of a command line, as arguments for a node.

    Given to the node itself, they win over every parameter file. As global arguments, they lose to some.
    """
    rules = [word for flag, rule in pairwise(argv) if flag in ("-p", "--param") for word in (flag, rule)]
    return ["--ros-args", *rules]


def _descriptor(setting: "Field[Any]", kind: Any, description: str, read_only: bool) -> Any:
    # With dynamic typing, `rate: 20` is as good as `rate: 20.0`. build_settings checks the type.
    descriptor = ParameterDescriptor(description=description, read_only=read_only, dynamic_typing=True)
    descriptor.additional_constraints = accepted_values(kind)
    if "range" in setting.metadata:
        low, high = setting.metadata["range"]
        descriptor.additional_constraints += f" from {low:g} to {high:g}"
        if int in (kind, *get_args(kind)):
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high), step=1)]
        else:
            descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
    return descriptor


def _as_parameter_value(default: object) -> object:
    """ROS has no parameter type for None, a path or an empty list."""
    if default is None or default == ():
        return ""
    if isinstance(default, tuple):
        return list(default)
    if isinstance(default, Path):
        return str(default)
    return default
