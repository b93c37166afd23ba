"""Compiles a function of one image row into a loop over all rows, on as many threads as torch uses."""

import os
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable

from evcolor_ros.core.jit import kernel
from evcolor_ros.synthesis.models import formulas
from evcolor_ros.synthesis.restoration import formulas as restoration_formulas

# Numba renews its cache only when a kernel's own file changes. So the cached name depends on all that is inlined.
_SOURCES = [Path(formulas.__file__), Path(restoration_formulas.__file__), *sorted(Path(__file__).parent.glob("*.py"))]
_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))

_is_forked = False


def for_each_row(row_function: Callable[..., None]) -> Callable[..., None]:
    """Returns `run(rows, *arguments)`, which calls `row_function(y, *arguments)` for each row y."""
    register_jitable(fastmath=True, error_model="numpy")(row_function)
    # The serial loop compiles faster, and is the only one that works in a forked process.
    serial = _loop(row_function, parallel=False)
    parallel = _loop(row_function, parallel=True)

    def run(rows: int, *arguments: Any) -> None:
        threads = torch.get_num_threads()
        if threads == 1 or _is_forked or not _shares_threads_with_torch():
            serial(rows, arguments)
            return
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        parallel(rows, arguments)

    return run


def _loop(row_function: Callable[..., None], parallel: bool) -> Any:
    def loop(rows: int, arguments: tuple[Any, ...]) -> None:
        for y in numba.prange(rows):
            row_function(np.intp(y), *arguments)

    # This names its file in the cache.
    loop.__name__ = f"{row_function.__name__}_{'parallel' if parallel else 'serial'}_{_CHECKSUM:08x}"
    loop.__qualname__ = loop.__name__
    return kernel(loop, parallel=parallel, fastmath=True, error_model="numpy")


@cache
def _shares_threads_with_torch() -> bool:
    """Whether Numba runs on OpenMP, as torch does. Any other pool would fight torch's for the cores."""
    torch_threads = torch.get_num_threads()
    numba.get_num_threads()  # Starts Numba's threads, which overwrites OpenMP's thread count.
    torch.set_num_threads(torch_threads)
    return bool(numba.threading_layer() == "omp")


def _note_fork() -> None:
    global _is_forked
    _is_forked = True


os.register_at_fork(after_in_child=_note_fork)
