"""`@kernel`: the one way in which this package declares a loop for Numba to compile.

It is `numba.njit(cache=True, nogil=True)`, but also works where the cache cannot be written or has been damaged, and
tells the user why a first run is slow.
"""

import pickletools
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event


def kernel(function: Callable[..., Any] | None = None, *, signature: str | None = None, **options: Any) -> Any:
    """Use as `@kernel`, or with any of `numba.njit`'s options, as in `@kernel(parallel=True, fastmath=True)`.

    The result is Numba's own dispatcher, so one kernel can call another. A `signature` compiles it at once.
    """
    if function is None:
        return partial(kernel, signature=signature, **options)
    cache_folder = _cache_folder(function)
    if cache_folder is not None:
        _delete_damaged_files(cache_folder, function)
    return numba.njit(signature, cache=cache_folder is not None, nogil=True, **options)(function)


def _cache_folder(function: Callable[..., Any]) -> Path | None:
    """Where Numba would cache `function`: NUMBA_CACHE_DIR, __pycache__ or the user's cache. None if it cannot."""
    try:
        dispatcher: Any = numba.njit(cache=True)(function)
    except RuntimeError:  # None of those folders is writable.
        return None
    if dispatcher is function:  # NUMBA_DISABLE_JIT is set.
        return None
    return Path(dispatcher.stats.cache_path)


def _delete_damaged_files(folder: Path, function: Callable[..., Any]) -> None:
    """A power cut or a full disk leaves empty or partial files. Numba fails on those, but replaces missing ones."""
    for path in folder.glob(f"*.{function.__name__}-*.nb[ic]"):
        if not _holds_whole_pickles(path):
            path.unlink(missing_ok=True)


def _holds_whole_pickles(path: Path) -> bool:
    pickle_count = 2 if path.suffix == ".nbi" else 1  # An index starts with Numba's version.
    try:
        with path.open("rb") as file:
            for _ in range(pickle_count):
                list(pickletools.genops(file))
    except (OSError, ValueError, MemoryError):
        return False
    return True


class _CompileNotice(event.Listener):
    """Prints one line when the first of our kernels is not found in the cache."""

    def __init__(self) -> None:
        self._printed = False

    def on_start(self, compilation: Any) -> None:
        function = compilation.data["dispatcher"].py_func
        if self._printed or not str(function.__module__).startswith("evcolor_ros."):
            return
        self._printed = True
        if _cache_folder(function) is None:
            outlook = "No cache folder is writable, so every run does. Set NUMBA_CACHE_DIR to keep the result."
        else:
            outlook = "Later runs start faster."
        print(f"evcolor: compiling for this machine. {outlook}", file=sys.stderr, flush=True)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
