"""The functions that per-pixel formulas are written in.

Here they take tensors. The CPU backend defines them for single numbers too, so that a formula is written only once.
"""

from typing import Any

Value = Any
"""A tensor, or inside a compiled loop one float32. Constants are np.float32, since a float would make that float64."""


def exp(x: Value) -> Value:
    return x.exp()


def log(x: Value) -> Value:
    return x.log()


def sigmoid(x: Value) -> Value:
    return x.sigmoid()


def clamp(x: Value, low: Value, high: Value) -> Value:
    return x.clamp(float(low), float(high))


def lerp(start: Value, end: Value, weight: Value) -> Value:
    return start.lerp(end, weight)
