"""The one intrinsic that has two forms. The kernels' own tests try the form for this processor."""

import os
import subprocess
import sys

_TILE = """
import numba, numpy as np
from dbow_loop.support.intrinsics import TILE_COLUMNS, TILE_ROWS, multiply_tile

random, shapes = np.random.default_rng(0), ((TILE_ROWS, 5, 2), (5, TILE_COLUMNS + 3, 2))
a, b = (random.integers(-999, 999, shape, np.int16) for shape in shapes)
out = np.zeros((TILE_ROWS, TILE_COLUMNS + 3), np.int32)
numba.njit(lambda a, b, out: multiply_tile(a, b, out, 3))(a, b, out)
assert np.array_equal(out[:, 3:], np.einsum("ikp,kjp->ij", a.astype(int), b)[:, 3:]) and not out[:, :3].any()
"""


def test_a_tile_is_multiplied_without_avx2():
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_DISABLE_JIT": "0"}
    subprocess.run([sys.executable, "-c", _TILE], env=os.environ | generic, check=True)
