"""The settings that the nodes declare as parameters."""

import re
from dataclasses import fields
from importlib import import_module
from typing import get_args, get_origin, get_type_hints

import pytest
from support import PROJECT

from evcolor_ros.core.settings import descriptions

pytest.importorskip("rclpy")


def declared_settings():
    for path in sorted((PROJECT / "evcolor_ros/nodes").rglob("*.py")):
        for name in re.findall(r"\.declare\((\w+)", path.read_text()):
            yield getattr(import_module(".".join(path.relative_to(PROJECT).with_suffix("").parts)), name)


def test_every_parameter_has_a_description_and_every_number_a_range():
    kinds = set(declared_settings())
    assert len(kinds) > 15
    lacking = []
    for kind in kinds:
        for setting in fields(kind):
            hint = get_type_hints(kind)[setting.name]
            is_number = get_origin(hint) is not tuple and {int, float} & {hint, *get_args(hint)}
            if setting.name not in descriptions(kind) or (is_number and "range" not in setting.metadata):
                lacking.append(f"{kind.__name__}.{setting.name}")
    assert not lacking
