"""Lends torch's threads to Numba kernels.

Numba's own `prange` brings a second pool, which fights torch's for the same cores and gains nothing.
"""

import ctypes
from typing import Any

import numba
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Team = tuple[int, int]
"""The address of OpenMP's entry point, and how many threads to ask of it."""

_ENTRY = ctypes.cast(getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0), ctypes.c_void_p).value or 0
_INT, _BYTES = ir.IntType(32), ir.IntType(8).as_pointer()
_WORKER = ir.FunctionType(ir.VoidType(), [_BYTES])
_PARALLEL = ir.FunctionType(ir.VoidType(), [_WORKER.as_pointer(), _BYTES, _INT, _INT])


def team() -> Team:
    return _ENTRY, torch.get_num_threads() if _ENTRY else 1


@intrinsic(prefer_literal=True)
def _share_out(typing: Any, team: Any, kernel: Any, parts: Any, arguments: Any) -> Any:
    """Within a kernel, call `kernel(part, *arguments)` for each of so many parts, in any order."""
    call = kernel.get_call_type(typing, (numba.intp, *arguments), {})

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        next_part = context.get_constant(numba.intp, 0)
        job = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, [next_part, *values[2:]]))
        worker = _worker(context, builder.module, kernel.dispatcher.overloads[call.args], job.type)
        (entry, threads), job = cgutils.unpack_tuple(builder, values[0]), builder.bitcast(job, _BYTES)
        with builder.if_else(builder.icmp_signed(">", threads, threads.type(1))) as (together, alone):
            with together:
                parallel = builder.inttoptr(entry, _PARALLEL.as_pointer())
                builder.call(parallel, [worker, job, builder.trunc(threads, _INT), _INT(0)])
            with alone:
                builder.call(worker, [job])

    return numba.void(team, kernel, numba.intp, arguments), generate


share_out: Any = _share_out  # Numba supplies the first argument.


def _worker(context: Any, module: Any, kernel: Any, job_type: Any) -> Any:
    """A C function that takes the job's parts one by one until none is left."""
    context.add_linking_libs([kernel.library])
    worker = ir.Function(module, _WORKER, module.get_unique_name("worker"))
    worker.linkage = "internal"
    builder = ir.IRBuilder(worker.append_basic_block())
    job = builder.bitcast(worker.args[0], job_type)
    next_part, parts, arguments = (cgutils.gep_inbounds(builder, job, 0, field) for field in range(3))
    parts, arguments = builder.load(parts), cgutils.unpack_tuple(builder, builder.load(arguments))
    with cgutils.for_range(builder, parts):
        part = builder.atomic_rmw("add", next_part, parts.type(1), "monotonic")
        with builder.if_then(builder.icmp_signed(">=", part, parts)):
            builder.ret_void()
        context.call_internal_no_propagate(builder, kernel.fndesc, kernel.signature, [part, *arguments])
    builder.ret_void()
    return worker
