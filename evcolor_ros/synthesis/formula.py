"""Writes down the arithmetic that a formula on tensors does to one pixel."""

import math
from collections.abc import Callable, Sequence
from functools import partialmethod, reduce
from typing import Any, NamedTuple

Operation = tuple[Any, ...]
"""A name and its operands: ("load", input, channel), ("number", value), or the places of earlier operations."""


class Program(NamedTuple):
    operations: tuple[Operation, ...]
    results: tuple[int, ...]


def trace(formula: Callable[..., Sequence[Any]], channels: Sequence[int]) -> Program:
    """What `formula` does to inputs with so many channels each."""
    record: dict[Operation, int] = {}
    inputs = (Channels.noted(record, [("load", i, c) for c in range(count)]) for i, count in enumerate(channels))
    results = tuple(place for stack in formula(*inputs) for place in stack.places)
    return Program(tuple(record), results)


class Channels:
    """Stands in for an NCHW tensor, with those of its methods that the formulas use."""

    def __init__(self, record: dict[Operation, int], places: list[int]) -> None:
        self._record, self.places, self.shape = record, places, (1, len(places))

    @classmethod
    def noted(cls, record: dict[Operation, int], operations: list[Operation]) -> "Channels":
        return cls(record, [record.setdefault(operation, len(record)) for operation in operations])

    def _apply(self, name: str, *others: "Channels | float", swapped: bool = False) -> "Channels":
        stacks = [x if isinstance(x, Channels) else self.noted(self._record, [("number", x)]) for x in (self, *others)]
        count = max(len(stack.places) for stack in stacks)
        columns = [stack.places * count if len(stack.places) == 1 else stack.places for stack in stacks]
        rows = zip(*(reversed(columns) if swapped else columns), strict=True)
        return self.noted(self._record, [(name, *operands) for operands in rows])

    __add__ = __radd__ = partialmethod(_apply, "fadd")
    __mul__ = __rmul__ = partialmethod(_apply, "fmul")
    __sub__, __rsub__ = partialmethod(_apply, "fsub"), partialmethod(_apply, "fsub", swapped=True)
    __truediv__, __rtruediv__ = partialmethod(_apply, "fdiv"), partialmethod(_apply, "fdiv", swapped=True)
    minimum, maximum = partialmethod(_apply, "minimum"), partialmethod(_apply, "maximum")
    __lt__ = partialmethod(_apply, "less")

    def split(self, size: int, dim: int) -> list["Channels"]:
        assert dim == 1
        return [Channels(self._record, self.places[i : i + size]) for i in range(0, len(self.places), size)]

    def sum(self, dim: int, keepdim: bool) -> "Channels":
        assert keepdim
        return reduce(lambda total, channel: total + channel, self.split(1, dim))

    def clamp(self, min: "Channels | float | None" = None, max: "Channels | float | None" = None) -> "Channels":
        raised = self if min is None else self.maximum(min)
        return raised if max is None else raised.minimum(max)

    def lerp(self, end: "Channels", weight: "Channels") -> "Channels":
        return self + weight * (end - self)

    def sigmoid(self) -> "Channels":
        return 1 / (1 + (-1 * self).exp())

    # LLVM would call the C library for each single value. These series are as exact as float32.

    def exp(self) -> "Channels":
        octaves = self.clamp(-80, 80) * (1 / math.log(2))
        whole = octaves._apply("round")
        terms = [math.log(2) ** n / math.factorial(n) for n in range(7)]
        return whole._apply("power_of_two") * (octaves - whole)._polynomial(terms)

    def log(self) -> "Channels":
        """Of positive numbers."""
        octaves = (self * math.sqrt(2))._apply("exponent")
        rest = self * (-1 * octaves)._apply("power_of_two")
        tanh = (rest - 1) / (rest + 1)
        return octaves * math.log(2) + tanh * (tanh * tanh)._polynomial([2, 2 / 3, 2 / 5, 2 / 7])

    def _polynomial(self, terms: Sequence[float]) -> "Channels":
        return self * (self._polynomial(terms[1:]) if len(terms) > 2 else terms[1]) + terms[0]
