"""With NUMBA_DISABLE_JIT=1 the loops run as plain Python, so tests then keep to small inputs."""

import os

import pytest

is_compiled = os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"
large = pytest.mark.skipif(not is_compiled, reason="too large for loops that are not compiled")
