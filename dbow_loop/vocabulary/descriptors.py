"""Binary descriptors as the kernels see them: rows of four 64-bit lanes."""

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.support.intrinsics import popcount, two_distances
from dbow_loop.support.kernels import kernel

DESCRIPTOR_BYTES = 32
LANES = 4
MAX_BRANCHING = 1 << 16


def as_lanes(descriptors: np.ndarray) -> np.ndarray:
    """Check N x 32 uint8 descriptors and return them as N x 4 uint64."""
    if not isinstance(descriptors, np.ndarray):
        raise InputError(f"descriptors must be an N x 32 array of uint8, not {type(descriptors).__name__}")
    if descriptors.dtype != np.uint8 or descriptors.shape[1:] != (DESCRIPTOR_BYTES,):
        raise InputError(
            f"descriptors must be an N x 32 array of uint8, not {descriptors.shape} of {descriptors.dtype}"
        )
    lanes = np.ascontiguousarray(descriptors).view(np.uint64)
    # numba would compile each kernel again for a read-only array.
    return lanes if lanes.flags.writeable and lanes.flags.aligned else lanes.copy()


@kernel(nogil=True, inline="always")
def distance(a: np.ndarray, i: int, b: np.ndarray, j: int) -> int:
    """The Hamming distance between rows a[i] and b[j]."""
    row, other = np.uint64(i), np.uint64(j)
    return (
        popcount(a[row, 0] ^ b[other, 0])
        + popcount(a[row, 1] ^ b[other, 1])
        + popcount(a[row, 2] ^ b[other, 2])
        + popcount(a[row, 3] ^ b[other, 3])
    )


@kernel(nogil=True, inline="always")
def nearest(lanes: np.ndarray, row: int, centres: np.ndarray, first: int, count: int) -> int:
    """Which of the `count` centres from `first` is nearest to lanes[row]. A tie goes to the earliest."""
    if count == 1:
        return 0
    best = 1 << 30
    for pair in range((count + 1) >> 1):
        child = min(2 * pair, count - 2)  # an odd count takes one centre twice
        left, right = two_distances(lanes, row, centres, first + child)
        best = min(best, min(left * MAX_BRANCHING, right * MAX_BRANCHING + 1) + child)
    return best & (MAX_BRANCHING - 1)
