"""Process-wide tuning: the allocator, thread counts and the DDS profile.

It is for our own executables. As a library, we leave all this to the program.
"""

import ctypes
import gc
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from evcolor_ros.core.settings import ranged, require_ranges

_MIB = 1 << 20

# Options of glibc's mallopt, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8

_MAX_DEFAULT_THREADS = 4  # The network is too small to gain from more.

_SHARED_MEMORY = Path("/dev/shm")
_MAX_SEGMENT_BYTES = 32 * _MIB  # Five 1080p images.
_MIN_SEGMENT_BYTES = _MIB // 2  # Fast DDS's own default.
_SEGMENTS_TO_FIT = 8  # A stereo graph has seven nodes, and other programs need room too.


@dataclass(frozen=True)
class ThreadConfig:
    threads: int = ranged(0, 0, 256)
    """CPU threads for the network. 0 takes half the cores, up to four."""

    def __post_init__(self) -> None:
        require_ranges(self)

    def apply(self) -> None:
        """Call this in the thread that runs the network."""
        import cv2
        import torch

        half_the_cores = max(len(os.sched_getaffinity(0)) // 2, 1)
        threads = self.threads or min(half_the_cores, _MAX_DEFAULT_THREADS)
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)


def keep_freed_memory() -> None:
    """Else glibc returns each frame's buffers to the kernel, and faulting them in again can double its time."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 256 * _MIB)
    mallopt(_M_MMAP_THRESHOLD, 32 * _MIB)
    mallopt(_M_ARENA_MAX, 1)


def limit_spin_waits() -> None:
    """Call this before importing torch or NumPy. Their idle threads would spin, and starve the other nodes."""
    os.environ.setdefault("GOMP_SPINCOUNT", "30000")
    # OpenBLAS spins for 2^28 clock cycles by default, so ten matrix products a second would keep a core busy.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")


@contextmanager
def long_lived_objects() -> Iterator[None]:
    """For imports and warm-up. The garbage collector rests meanwhile, and ignores what they made from then on.

    Its passes over torch's objects would slow the start, and later hold up a few frames each.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def our_dds_profile() -> Iterator[None]:
    """Create the node inside this. Fast DDS's defaults lose VGA images. A user's own profile is left alone."""
    has_own_profile = "FASTRTPS_DEFAULT_PROFILES_FILE" in os.environ or "FASTDDS_DEFAULT_PROFILES_FILE" in os.environ
    if has_own_profile or not os.access(_SHARED_MEMORY, os.W_OK):
        yield
        return
    profile = (files("evcolor_ros") / "config" / "fastdds.xml").read_text()
    segment_bytes = segment_size(shutil.disk_usage(_SHARED_MEMORY).free)
    with tempfile.NamedTemporaryFile("w", dir=_SHARED_MEMORY, prefix="evcolor-", suffix=".xml") as file:
        file.write(profile.replace(f">{_MAX_SEGMENT_BYTES}<", f">{segment_bytes}<"))
        file.flush()
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = file.name
        yield


def segment_size(free_bytes: int) -> int:
    """The shared memory that one node takes. Docker gives a container 64 MB for all its processes."""
    return min(max(free_bytes // _SEGMENTS_TO_FIT, _MIN_SEGMENT_BYTES), _MAX_SEGMENT_BYTES)
