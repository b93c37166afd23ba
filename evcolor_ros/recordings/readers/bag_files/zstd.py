"""Zstandard, which joined the standard library in Python 3.14."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAGIC = b"\x28\xb5\x2f\xfd"

__all__ = ["MAGIC", "zstd"]
