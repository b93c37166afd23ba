"""Runs a formula that treats each pixel on its own: in torch, or for inference on a CPU as one compiled loop.

Torch makes a pass through memory for each operator, which at full size costs more than the convolutions.
torch.compile would mend that too, but needs a C++ compiler and a minute for each picture size.
"""

import ast
import hashlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from evcolor_ros.synthesis.cpu import kernels
from evcolor_ros.synthesis.formula import Operation, trace
from evcolor_ros.synthesis.threads import Team, share_out, team

Formula = Callable[..., Sequence[Tensor]]
"""From float32 NCHW tensors of one size, or of one pixel that stands for all, to stacks of channels."""

_LANES, _PART = 16, 8192
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), _LANES), ir.VectorType(ir.IntType(32), _LANES)
_ONE_FLOAT = ir.VectorType(ir.FloatType(), 1)
_BITS = {torch.float32: 32, torch.bfloat16: 16, torch.uint8: 8}


def per_pixel(formula: Formula, *inputs: Tensor, interleaved: torch.dtype | None = None) -> Tensor:
    """All the formula's channels, as float32 planes or `interleaved` in that type. The first input sets the size."""
    size = inputs[0].shape[2:]
    if not kernels.applies(inputs[0]) or size.numel() < _LANES:
        out = torch.cat(list(formula(*inputs)), dim=1)
        return out.to(interleaved).contiguous(memory_format=torch.channels_last) if interleaved else out
    inputs = tuple(tensor.contiguous() for tensor in inputs)
    loop, channels = _compile(formula, tuple((tensor.shape, tensor.dtype) for tensor in inputs), interleaved)
    layout = torch.channels_last if interleaved else torch.contiguous_format
    out = torch.empty((1, channels, *size), dtype=interleaved or torch.float32, device="cpu", memory_format=layout)
    loop(team(), size.numel(), out.data_ptr(), tuple(tensor.data_ptr() for tensor in inputs))
    return out


@cache
def _compile(
    formula: Formula, inputs: tuple[tuple[torch.Size, torch.dtype], ...], interleaved: torch.dtype | None
) -> tuple[Callable[..., None], int]:
    size = inputs[0][0][2:]
    # The loop goes by raw addresses, so nothing else may pass.
    assert all(shape[0] == 1 and shape[2:] in (size, (1, 1)) and dtype == torch.float32 for shape, dtype in inputs)
    program = trace(formula, [shape[1] for shape, _ in inputs])
    uniform = [shape[2:] != size for shape, _ in inputs]
    return _loop(repr((*program, uniform, _BITS[interleaved] if interleaved else 0))), len(program.results)


@cache
def _loop(recipe: str) -> Any:
    def loop(threads: Team, pixels: int, out: int, inputs: tuple[int, ...]) -> None:
        share_out(threads, _part, (pixels + _PART - 1) // _PART, (recipe, pixels, out, inputs))

    loop.__qualname__ = f"loop_{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"  # Names its file in Numba's cache.
    return numba.njit(cache=True, nogil=True)(loop)


@numba.njit
def _part(part: int, recipe: str, pixels: int, out: int, inputs: tuple[int, ...]) -> None:
    for start in range(part * _PART, min((part + 1) * _PART, pixels), _LANES):
        _lanes(recipe, min(start, pixels - _LANES), pixels, out, inputs)  # type: ignore[call-arg]


@intrinsic(prefer_literal=True)
def _lanes(_: Any, recipe: Any, start: Any, pixels: Any, out: Any, inputs: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        _Lanes(builder, *arguments[1:]).run(*ast.literal_eval(recipe.literal_value))

    if not isinstance(recipe, numba.types.Literal):  # Older Numba offers the plain type first.
        return None
    return numba.void(recipe, start, pixels, out, inputs), generate


class _Lanes:
    """The instructions for one vector of neighbouring pixels."""

    def __init__(self, builder: Any, start: Any, pixels: Any, out: Any, inputs: Any) -> None:
        self._builder, self._start, self._pixels, self._out = builder, start, pixels, out
        self._inputs = cgutils.unpack_tuple(builder, inputs)

    def run(self, operations: Sequence[Operation], results: Sequence[int], uniform: Sequence[bool], bits: int) -> None:
        values: list[Any] = []
        for name, *operands in operations:
            if name == "load":
                values.append(self._load(operands[0], operands[1], uniform[operands[0]]))
            elif name == "number":
                values.append(_FLOATS(float(operands[0])))
            else:
                values.append(self._compute(name, *(values[place] for place in operands)))
        if bits:
            self._store_interleaved([values[place] for place in results], bits)
        else:
            for channel, place in enumerate(results):
                self._builder.store(values[place], self._in_plane(self._out, channel), align=4)

    def _compute(self, name: str, x: Any, y: Any = None) -> Any:
        build = self._builder
        if name in ("minimum", "maximum"):
            return build.select(build.fcmp_ordered("<" if name == "minimum" else ">", x, y), x, y)
        if name == "less":
            return build.uitofp(build.fcmp_ordered("<", x, y), _FLOATS)
        if name == "round":  # So large a float has no room for a fraction.
            return build.fsub(build.fadd(x, _FLOATS(1.5 * 2**23)), _FLOATS(1.5 * 2**23))
        if name == "power_of_two":
            return build.bitcast(build.shl(build.add(build.fptosi(x, _INTS), _INTS(127)), _INTS(23)), _FLOATS)
        if name == "exponent":
            return build.sitofp(build.sub(build.lshr(build.bitcast(x, _INTS), _INTS(23)), _INTS(127)), _FLOATS)
        return getattr(build, name)(x, y, flags=["contract", "arcp"])

    def _load(self, index: int, channel: int, uniform: bool) -> Any:
        build = self._builder
        if not uniform:
            return build.load(self._in_plane(self._inputs[index], channel), align=4)
        one = build.load(self._at(self._inputs[index], self._start.type(channel), 4, _ONE_FLOAT), align=4)
        return build.shuffle_vector(one, one, _INTS(0))

    def _store_interleaved(self, channels: list[Any], bits: int) -> None:
        build, count = self._builder, len(channels)
        if bits == 8:
            words = [build.fptosi(channel, _INTS) for channel in channels]
        else:
            words = [build.bitcast(channel, _INTS) for channel in channels]
        if bits == 16:  # A bfloat16 is a float32's upper half, rounded.
            words = [build.lshr(build.add(word, _INTS(0x8000)), _INTS(16)) for word in words]
        parts = [build.trunc(word, ir.VectorType(ir.IntType(bits), _LANES)) for word in words]
        while len(parts) > 1:  # LLVM joins vectors only in equal pairs.
            both, seconds = _indices(range(2 * parts[0].type.count)), [*parts[1::2], parts[-1]]
            parts = [build.shuffle_vector(a, b, both) for a, b in zip(parts[::2], seconds, strict=False)]
        order = _indices([channel * _LANES + lane for lane in range(_LANES) for channel in range(count)])
        mixed = build.shuffle_vector(parts[0], parts[0], order)
        build.store(mixed, self._at(self._out, self._start, count * bits // 8, mixed.type), align=1)

    def _in_plane(self, address: Any, channel: int) -> Any:
        plane = self._builder.mul(self._pixels, self._pixels.type(channel))
        return self._at(address, self._builder.add(plane, self._start), 4, _FLOATS)

    def _at(self, address: Any, index: Any, stride: int, kind: Any) -> Any:
        build = self._builder
        return build.inttoptr(build.add(address, build.mul(index, index.type(stride))), kind.as_pointer())


def _indices(order: Sequence[int]) -> Any:
    return ir.VectorType(ir.IntType(32), len(order))(list(order))
