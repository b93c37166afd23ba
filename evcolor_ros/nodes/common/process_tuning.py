"""For our own processes alone. As a library, we leave the allocator to the program."""

import ctypes
import gc

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """Else glibc returns each frame's buffers to the kernel, and faulting them in again can double its time."""
    for option, value in ((_M_TRIM_THRESHOLD, 256 << 20), (_M_MMAP_THRESHOLD, 32 << 20), (_M_ARENA_MAX, 1)):
        ctypes.CDLL(None).mallopt(option, value)


def prepare_for_real_time(working_bytes: int) -> None:
    """Fault the memory in now, and spare the collector a walk through torch. Either would hold up a few frames."""
    touched = [b"\1" * (1 << 20) for _ in range(working_bytes >> 20)]
    del touched
    gc.freeze()
