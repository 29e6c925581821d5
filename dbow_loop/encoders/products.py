"""Matrix products on the calling thread.

BLAS would spread even these small ones over all cores, and beside a busy SLAM system take ten times longer.
"""

import numpy as np

from dbow_loop.support.kernels import kernel


def dots(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`rows @ others.T`."""
    kind = np.result_type(rows, others)
    return _dots(np.ascontiguousarray(rows, kind), np.ascontiguousarray(others, kind))


@kernel(nogil=True, fastmath={"reassoc", "contract"})
def _dots(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    products = np.empty((len(rows), len(others)), rows.dtype)
    last, zero = len(rows) - 1, rows.dtype.type(0)
    for first in range(0, len(rows), 4):  # four at once, which share their loads
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for j in range(len(others)):
            a = b = c = d = zero
            for k in range(rows.shape[1]):
                value = others[j, k]
                a += rows[first, k] * value
                b += rows[second, k] * value
                c += rows[third, k] * value
                d += rows[fourth, k] * value
            products[first, j], products[second, j], products[third, j], products[fourth, j] = a, b, c, d
    return products
