"""The model and ranking tests also run in two slower ways, and then keep to smaller inputs.

NUMBA_DISABLE_JIT=1 runs the loops as plain Python. NUMBA_BOUNDSCHECK=1 checks every index; it needs an empty
NUMBA_CACHE_DIR, or loops that were compiled without the checks would be loaded.
"""

import os

import pytest

is_compiled = os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"
is_usual = is_compiled and os.environ.get("NUMBA_BOUNDSCHECK", "0") == "0"
large = pytest.mark.skipif(not is_compiled, reason="too large for loops that are not compiled")
usual_only = pytest.mark.skipif(not is_usual, reason="slow, and it tries no loop that other tests do not")
