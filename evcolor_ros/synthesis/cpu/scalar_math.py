"""Makes the network's per-pixel formulas callable on single numbers, inside Numba kernels.

LLVM would call the C library for each exp and log, which stops a loop from being vectorised. The polynomials here are
as exact as float32.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from evcolor_ros.core.image.colour import luma
from evcolor_ros.synthesis.models import elementwise, formulas
from evcolor_ros.synthesis.restoration import formulas as restoration_formulas

INLINE: Any = {"fastmath": True, "error_model": "numpy", "forceinline": True}
"""A loop vectorises only if all that it calls is inlined."""

_ONE = np.float32(1)
_LN_2 = np.float32(math.log(2))
_SQRT_2 = np.float32(math.sqrt(2))
_MAX_EXPONENT = np.float32(80)

# The layout of a float32.
_MANTISSA_BITS = np.int32(23)
_EXPONENT_BIAS = np.int32(127)

# Taylor series, highest power first: of 2^x, and of 2 artanh(x) / x in x^2.
_EXP2_TERMS = tuple(np.float32(math.log(2) ** n / math.factorial(n)) for n in reversed(range(7)))
_ARTANH_TERMS = tuple(np.float32(2 / n) for n in (7, 5, 3, 1))


def _on_numbers(on_tensors: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    """Inside a kernel, a call of `on_tensors` runs the decorated function instead."""

    def register(implementation: Callable[..., Any]) -> None:
        overload(on_tensors, jit_options=INLINE, strict=False)(lambda *_: implementation)

    return register


@register_jitable(**INLINE)
def _polynomial(x: np.float32, terms: tuple[np.float32, ...]) -> np.float32:
    total = terms[0]
    for index in range(1, len(terms)):
        total = total * x + terms[index]
    return total


@register_jitable(**INLINE)
def _power_of_two(exponent: np.int32) -> np.float32:
    return np.int32((exponent + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float32)


@_on_numbers(elementwise.exp)
def _exp(x: np.float32) -> np.float32:
    octaves = elementwise.clamp(x, -_MAX_EXPONENT, _MAX_EXPONENT) / _LN_2
    whole = np.rint(octaves)
    return _power_of_two(np.int32(whole)) * _polynomial(octaves - whole, _EXP2_TERMS)


@_on_numbers(elementwise.log)
def _log(x: np.float32) -> np.float32:
    """Of a positive number."""
    octaves = np.int32((np.float32(x * _SQRT_2).view(np.int32) >> _MANTISSA_BITS) - _EXPONENT_BIAS)
    near_one = x * _power_of_two(-octaves)
    tanh = (near_one - _ONE) / (near_one + _ONE)
    return np.float32(octaves) * _LN_2 + tanh * _polynomial(tanh * tanh, _ARTANH_TERMS)


@_on_numbers(elementwise.sigmoid)
def _sigmoid(x: np.float32) -> np.float32:
    return _ONE / (_ONE + elementwise.exp(-x))


@_on_numbers(elementwise.clamp)
def _clamp(x: np.float32, low: np.float32, high: np.float32) -> np.float32:
    return min(max(x, low), high)


@_on_numbers(elementwise.lerp)
def _lerp(start: np.float32, end: np.float32, weight: np.float32) -> np.float32:
    return start + weight * (end - start)


register_jitable(**INLINE)(luma)
for _module in (formulas, restoration_formulas):
    for _, _formula in inspect.getmembers(_module, inspect.isfunction):
        if _formula.__module__ == _module.__name__:
            register_jitable(**INLINE)(_formula)
