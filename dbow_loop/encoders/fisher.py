"""The Fisher vector of Klein, Lev, Sadeh and Wolf (2015), for sets of real-valued vectors."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from dbow_loop.encoders.contract import (
    check_counts,
    checked_arrays,
    checked_set,
    sample_vectors,
    softmax,
    unit,
)
from dbow_loop.encoders.products import dots
from dbow_loop.errors import InputError
from dbow_loop.support.array_file import Layout

PARTS = ("weights", "means", "deviations")
_MAX_PCA_SETS = 4000
_MIN_DEVIATION = 1e-6  # fitted ones are 0.1 or more


@dataclass(frozen=True, eq=False)
class FisherEncoder:
    """ICA, a diagonal Gaussian mixture, the gradients of its log-likelihood, then PCA. All plain arrays."""

    centre: np.ndarray  # of the input vectors
    unmixing: np.ndarray  # input dimensions × independent components
    weights: np.ndarray  # of the Gaussians
    means: np.ndarray  # Gaussians × components
    deviations: np.ndarray
    parts: np.ndarray  # for each of PARTS, whether its gradient is used
    regions: np.ndarray  # regions × vectors of a set, each one's share; no rows for sets of any size
    pca_centre: np.ndarray  # both empty without PCA
    pca: np.ndarray  # output dimensions × gradient dimensions

    LAYOUT: ClassVar[Layout] = {
        **dict.fromkeys(("centre", "weights", "parts", "pca_centre"), (np.float32, 1)),
        **dict.fromkeys(("unmixing", "means", "deviations", "regions", "pca"), (np.float32, 2)),
    }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FisherEncoder":
        """Rebuild an encoder from stored arrays, or say that they do not fit."""
        encoder = cls(**checked_arrays(arrays, cls.LAYOUT))
        gaussians, components = encoder.means.shape
        if not (
            encoder.unmixing.shape == (len(encoder.centre), components)
            and (encoder.weights.shape, encoder.deviations.shape) == ((gaussians,), encoder.means.shape)
            and gaussians
            and encoder.unmixing.size
            and encoder.weights.min() > 0
            and encoder.deviations.min() > _MIN_DEVIATION
            and len(encoder.parts) == len(PARTS)
            and encoder.parts.any()
            and (not len(encoder.regions) or _are_regions(encoder.regions))
        ):
            raise InputError("the Fisher encoder's arrays do not fit together")
        length = (
            max(len(encoder.regions), 1) * gaussians * np.dot(encoder.parts != 0, [1, components, components])
        )
        if (len(encoder.pca) or len(encoder.pca_centre)) and not (
            len(encoder.pca) and encoder.pca.shape[1] == len(encoder.pca_centre) == length
        ):
            raise InputError("the Fisher encoder's PCA does not fit its gradients")
        return encoder

    @classmethod
    def fit(
        cls,
        sets: Sequence[np.ndarray],
        gaussians: int = 32,
        components: int | None = None,
        parts: Sequence[str] = ("means", "deviations"),
        regions: np.ndarray | None = None,
        dimensions: int | None = None,
        whitened: int | None = None,
        seed: int = 0,
    ) -> "FisherEncoder":
        """Fit one mixture to the whole corpus. `components` defaults to all, `dimensions` to no PCA.

        The first `whitened` of PCA's dimensions are scaled to like variances.
        """
        from sklearn.decomposition import FastICA
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        if not parts or set(parts) - set(PARTS):
            raise InputError(f"the parts of a Fisher vector are {', '.join(PARTS)}; got {list(parts)}")
        check_counts(gaussians=gaussians, components=components, dimensions=dimensions, whitened=whitened)
        if regions is not None and not _are_regions(np.asarray(regions)):
            raise InputError("the regions must be a table of shares from 0 to 1, a row for each region")
        vectors = sample_vectors(sets, gaussians, seed)
        centre = vectors.mean(axis=0)
        # Whitened here, because FastICA's own whitening differs between scikit-learn's versions.
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(vectors.T)))
        kept = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1][:components]
        whitening = axes[:, kept] / np.sqrt(variances[kept])
        ica = FastICA(whiten=False, random_state=seed, max_iter=1000, tol=1e-3)
        with warnings.catch_warnings():
            # Among near-Gaussian components it never settles, because any rotation of them is as good.
            warnings.simplefilter("ignore", ConvergenceWarning)
            ica.fit((vectors - centre) @ whitening)
        unmixing = whitening @ ica.components_.T
        mixture = GaussianMixture(
            gaussians, covariance_type="diag", reg_covar=1e-2, tol=1e-2, random_state=seed
        )
        mixture.fit((vectors - centre) @ unmixing)
        arrays: tuple[ArrayLike, ...] = (
            *(centre, unmixing, mixture.weights_, mixture.means_, np.sqrt(mixture.covariances_)),
            *([part in parts for part in PARTS], np.empty((0, 0)) if regions is None else regions),
            *([], np.empty((0, 0))),
        )
        encoder = cls(*(np.array(array, np.float32) for array in arrays))
        return encoder if dimensions is None else encoder._with_pca(sets, dimensions, whitened, seed)

    def _with_pca(
        self, sets: Sequence[np.ndarray], dimensions: int, whitened: int | None, seed: int
    ) -> "FisherEncoder":
        from sklearn.decomposition import PCA

        chosen = np.random.default_rng(seed).permutation(len(sets))[:_MAX_PCA_SETS]
        encoded = np.array([self.encode(sets[i]) for i in chosen])
        if (encoded == encoded[0]).all():
            raise InputError("PCA needs at least 2 different sets")
        # N sets span N − 1 directions. One more would be arbitrary, and whitening would make it the loudest.
        pca = PCA(min(dimensions, len(encoded) - 1, encoded.shape[1]), random_state=seed).fit(encoded)
        axes, variances = pca.components_, pca.explained_variance_
        if whitened:  # so that the few ways in which all sets differ most do not decide their likeness
            variances = np.maximum(variances, variances[:whitened][-1])
            axes = axes * np.sqrt(variances[0] / (variances + 1e-3 * variances[0]))[:, None]
        return replace(self, pca_centre=pca.mean_, pca=np.ascontiguousarray(axes, np.float32))

    def encode(self, vectors: np.ndarray) -> np.ndarray:
        """Turn a set, one vector a row, into one float32 vector of unit length; an empty set into zero."""
        with np.errstate(over="ignore", invalid="ignore"):
            encoded = self.encode_components(self.components(vectors))
        if not np.isfinite(encoded).all():
            raise InputError("a set holds values far beyond those that the encoder was fitted on")
        return encoded

    def components(self, vectors: np.ndarray) -> np.ndarray:
        """The independent components of each vector: over the corpus, white and centred."""
        return dots(checked_set(vectors, len(self.centre)) - self.centre, self.unmixing.T)

    def encode_components(self, components: np.ndarray) -> np.ndarray:
        """`encode`, for a caller who has the components already."""
        gradients = self.gradients(components)
        encoded = unit(unit(np.copysign(np.sqrt(np.abs(gradients)), gradients)).ravel())
        if not self.pca.size:
            return encoded
        # Centring would give an empty set a direction, and so a likeness to real ones.
        centred = encoded - self.pca_centre if len(components) else encoded
        return unit(dots(self.pca, centred[None])[:, 0])

    def gradients(self, components: np.ndarray) -> np.ndarray:
        """The mean log-likelihood's gradient over the root of the Fisher information, a row per region."""
        regions = self.regions if self.regions.size else np.ones((1, len(components)), np.float32)
        if regions.shape[1] != len(components):
            raise InputError(f"the regions are for sets of {regions.shape[1]} vectors, not {len(components)}")
        powers = np.hstack([np.ones_like(components[:, :1]), components, components * components])
        posteriors = softmax(dots(self._log_densities(), powers))
        shares = regions / np.maximum(regions.sum(axis=1, keepdims=True), 1)
        width = components.shape[1]
        needed = powers if self.parts[2] else powers[:, : 1 + width]
        weighted = (shares[:, None, :] * posteriors).reshape(len(shares) * len(posteriors), len(components))
        moments = dots(weighted, needed.T).reshape(len(shares), len(posteriors), -1)
        mass, first, second = moments[..., :1], moments[..., 1 : 1 + width], moments[..., 1 + width :]
        weights, offsets = self.weights[:, None], first - mass * self.means
        by_part = (
            lambda: mass - weights * mass.sum(axis=1, keepdims=True),  # for weights as a softmax
            lambda: offsets / self.deviations,
            lambda: ((second - self.means * (first + offsets)) / self.deviations**2 - mass) * 0.5**0.5,
        )
        used = [part() / np.sqrt(weights) for part, on in zip(by_part, self.parts, strict=True) if on]
        return np.hstack([part.reshape(len(regions), -1) for part in used])

    def _log_densities(self) -> np.ndarray:
        """Each weighted Gaussian's log-density, as coefficients of (1, x, x²)."""
        precisions = self.deviations**-2
        constant = np.log(self.weights) - (np.log(self.deviations) + self.means**2 * precisions / 2).sum(
            axis=1
        )
        return np.hstack([constant[:, None], self.means * precisions, -precisions / 2])


def _are_regions(regions: np.ndarray) -> bool:
    return bool(regions.ndim == 2 and regions.any() and ((regions >= 0) & (regions <= 1)).all())
