"""The second channel: a thumbnail's dense patches, and their Fisher vector."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import numpy as np

from dbow_loop.encoders.fisher import FisherEncoder
from dbow_loop.errors import InputError
from dbow_loop.features.dense import (
    GRID,
    LENGTH,
    dense_gradients,
    grid_regions,
    mirrored_gradients,
    patches_within,
)
from dbow_loop.features.patches import Patches
from dbow_loop.support.array_file import read_arrays, write_arrays

DEFAULT_PATH = Path(__file__).parents[1] / "vocab" / "place.npz"
COMPONENTS = 32
DIMENSIONS = 256
PATCH_LENGTH = 127  # of a patch as it is stored, in int8
_GAUSSIANS = 32
_KIND, _VERSION = "place model", 1


class PlaceModel:
    """Describes what a place looks like, in a way that survives a change of light."""

    def __init__(self, encoder: FisherEncoder) -> None:
        self.encoder = encoder

    @classmethod
    def fit(cls, thumbnails: Sequence[np.ndarray], seed: int = 0, whitened: int = DIMENSIONS) -> "PlaceModel":
        if len(thumbnails) <= DIMENSIONS:
            raise InputError(f"a place model needs more than {DIMENSIONS} images, not {len(thumbnails)}")
        regions = grid_regions(rows=3, columns=2)
        return cls(
            FisherEncoder.fit(
                Patches(thumbnails), _GAUSSIANS, COMPONENTS, ["means"], regions, DIMENSIONS, whitened, seed
            )
        )

    @classmethod
    def load(cls, path: str | Path = DEFAULT_PATH) -> "PlaceModel":
        arrays = read_arrays(path, _KIND, _VERSION, {**FisherEncoder.LAYOUT, "pca": (np.float16, 2)})
        try:
            encoder = FisherEncoder.from_arrays(arrays)
            if encoder.unmixing.shape != (LENGTH, COMPONENTS) or encoder.regions.shape[1] != GRID * GRID:
                raise InputError("it is not for dense gradients")
            if not len(encoder.pca):
                raise InputError("it has no PCA")
        except InputError as error:
            raise InputError(f"{path} is damaged: {error}") from error
        return cls(encoder)

    def save(self, path: str | Path) -> None:
        write_arrays(
            path, _KIND, _VERSION, asdict(self.encoder) | {"pca": self.encoder.pca.astype(np.float16)}
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for models that give the same vectors."""
        return hashlib.sha256(b"".join(array.tobytes() for array in vars(self.encoder).values())).hexdigest()

    @cached_property
    def mirror(self) -> np.ndarray:
        """The matrix that turns a row of components into those of its patch flipped from left to right."""
        unmixing = self.encoder.unmixing
        return (mirrored_gradients(np.linalg.pinv(unmixing)) @ unmixing).astype(np.float32)

    def patches(self, thumbnail: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The independent components of each patch: GRID² × COMPONENTS, and zero where `mask` is."""
        patches = self.encoder.components(dense_gradients(thumbnail))
        if mask is not None:
            patches[~patches_within(mask)] = 0
        return patches

    def vector(self, patches: np.ndarray) -> np.ndarray:
        """The whole view as int8, whose dot products are exact on any machine."""
        vector = self.encoder.encode_components(patches)
        return np.rint(vector * (127 / max(np.abs(vector).max(), 1e-12))).astype(np.int8)
