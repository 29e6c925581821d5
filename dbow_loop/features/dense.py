"""The dense gradient descriptor of Eitz, Hays and Alexa (2012)."""

import cv2
import numpy as np

from dbow_loop.support.kernels import kernel

SIDE = 256  # of the thumbnail that is described
GRID = 28  # patches along each side
CELL = 8  # pixels; also the step between patches
CELLS = 4  # along each side of a patch, which is so one eighth of the thumbnail
BINS = 4
LENGTH = CELLS * CELLS * BINS
_SPAN = GRID + CELLS - 1  # neighbouring patches share their cells


def make_thumbnail(grey: np.ndarray) -> np.ndarray:
    """Scale an image of any shape to SIDE × SIDE."""
    return scaled(grey, SIDE, SIDE)


def encode_thumbnail(thumbnail: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", thumbnail, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def decode_thumbnail(jpeg: bytes) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE) if jpeg else None
    if image is None or image.shape != (SIDE, SIDE):
        raise ValueError("a thumbnail cannot be decoded")
    return np.asarray(image)


def scaled(grey: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize without aliasing. OpenCV's area filter is slow but for a factor of two, so halve."""
    steps = [
        max(0, int(np.log2(old / new) + 0.5)) for old, new in zip(grey.shape, (height, width), strict=True)
    ]
    rows, columns = height << steps[0], width << steps[1]
    grey = cv2.resize(grey, (columns, rows))
    while (rows, columns) != (height, width):
        rows, columns = max(rows // 2, height), max(columns // 2, width)
        grey = cv2.resize(grey, (columns, rows))
    return grey


def dense_gradients(thumbnail: np.ndarray) -> np.ndarray:
    """Describe a uint8 thumbnail by GRID² × LENGTH float32, row by row: unit length, or zero where flat."""
    smooth = cv2.GaussianBlur(thumbnail.astype(np.float32), (5, 5), 1.0)
    return _patches(_cell_histograms(smooth))


def mirrored_gradients(patches: np.ndarray) -> np.ndarray:
    """Each row of LENGTH as it would be if its patch were flipped from left to right."""
    return patches.reshape(-1, CELLS, CELLS, BINS)[:, :, ::-1][..., [0, 3, 2, 1]].reshape(-1, LENGTH)


def patches_within(mask: np.ndarray) -> np.ndarray:
    """Which patches lie mostly where `mask`, an image of any size, is 255."""
    cells = cv2.resize(mask, (_SPAN, _SPAN), interpolation=cv2.INTER_AREA)
    return cv2.blur(cells, (CELLS, CELLS), anchor=(0, 0))[:GRID, :GRID].ravel() > 170


def grid_regions(rows: int, columns: int) -> np.ndarray:
    """Each patch's share in each of rows × columns regions, which blend so that a shift changes little."""
    down, across = (
        np.maximum(0, 1 - np.abs((np.arange(GRID) + 0.5) * n / GRID - 0.5 - np.arange(n)[:, None]))
        for n in (rows, columns)
    )
    return np.kron(down, across).astype(np.float32)


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _cell_histograms(image: np.ndarray) -> np.ndarray:
    """Gradient energy by orientation, pooled with a tent two cells wide."""
    zero, root_two = np.float32(0), np.float32(np.sqrt(2))
    bands = np.zeros((_SPAN + 2, BINS, SIDE), np.float32)
    energy = np.zeros((BINS, SIDE), np.float32)
    for y in range(1, SIDE - 1):
        above, row, below = image[y - 1], image[y], image[y + 1]
        for x in range(SIDE - 2):
            dx, dy = row[x + 2] - row[x], below[x + 1] - above[x + 1]
            # A gradient is the sum of its parts along the two nearest bins: no arctangent needed.
            diagonal = root_two * min(abs(dx), abs(dy))
            energy[0, x + 1] = max(abs(dx) - abs(dy), zero)
            energy[1, x + 1] = diagonal if dx * dy > 0 else zero
            energy[2, x + 1] = max(abs(dy) - abs(dx), zero)
            energy[3, x + 1] = zero if dx * dy > 0 else diagonal
        share = np.float32((y % CELL + 0.5) / CELL)
        rest = np.float32(1) - share
        upper, lower = bands[y // CELL], bands[y // CELL + 1]
        for b in range(BINS):
            for x in range(SIDE):
                upper[b, x] += rest * energy[b, x]
                lower[b, x] += share * energy[b, x]
    tent = (1 - np.abs(np.arange(2 * CELL) + 0.5 - CELL) / CELL).astype(np.float32)
    cells = np.empty((_SPAN, _SPAN * BINS), np.float32)
    for y in range(_SPAN):
        for x in range(_SPAN):
            for b in range(BINS):
                total = zero
                for i in range(2 * CELL):
                    total += tent[i] * bands[y + 1, b, x * CELL + i]
                # The root keeps one lamp or shadow edge from drowning the rest of its patch.
                cells[y, x * BINS + b] = np.sqrt(total)
    return cells


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _patches(cells: np.ndarray) -> np.ndarray:
    patches = np.empty((GRID * GRID, LENGTH), np.float32)
    for y in range(GRID):
        for x in range(GRID):
            patch = patches[y * GRID + x]
            squares = np.float32(0)
            for row in range(CELLS):
                source = cells[y + row, x * BINS :]
                for i in range(CELLS * BINS):
                    patch[row * CELLS * BINS + i] = source[i]
                    squares += source[i] * source[i]
            scale = np.float32(1 / np.sqrt(squares) if squares > 1 else 0)
            for i in range(LENGTH):
                patch[i] *= scale
    return patches
