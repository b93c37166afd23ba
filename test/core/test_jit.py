import os
import subprocess
import sys

import pytest

MODULE = """
import sys
from evcolor_ros.core.jit import kernel

__name__ = "evcolor_ros.example"
sys.modules[__name__] = sys.modules["__main__"]

@kernel(fastmath=True)
def double(value):
    return 2 * value

@kernel
def quadruple(value):
    return double(double(value))

print(quadruple(3))
"""


@pytest.fixture
def run(tmp_path):
    """Runs a program with two kernels, and returns what it wrote to stderr."""
    (tmp_path / "example.py").write_text(MODULE)
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home" / "cache")}

    def run_example():
        command = [sys.executable, tmp_path / "example.py"]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert result.stdout == "12\n", result.stderr
        return result.stderr

    return run_example


def test_a_damaged_cache_is_rebuilt_and_only_a_run_that_compiles_says_so(run, tmp_path):
    assert run().count("compiling") == 1
    cache = tmp_path / "__pycache__"
    next(cache.glob("*.quadruple-*.nbi")).write_bytes(b"")
    code = next(cache.glob("*.double-*.nbc"))
    code.write_bytes(code.read_bytes()[:1000])
    assert run().count("compiling") == 1
    assert run() == ""


def test_kernels_run_where_no_cache_can_be_written(run, tmp_path):
    # Files in the folders' places stop even root, which permissions would not.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    assert "NUMBA_CACHE_DIR" in run()
