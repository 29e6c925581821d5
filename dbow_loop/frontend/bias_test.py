"""Whether the last measurements share an error that is too large for noise and too large to tolerate."""

from collections import deque

import numpy as np

_WINDOWS = np.array([3, 6, 12, 40])  # samples: a short one finds a gross error soon, a long one a small error
_SIGNIFICANT = 25.0  # χ²
_CAP = 9.0  # χ² that one sample may weigh, since a wheel may slip or a lorry fill the view
_CLEARED = 6.0  # χ² by which no error must fit better than the one that was found


class BiasTest:
    """A sample is the normal equations of the errors: with u = (errors, −1), the cost is uᵀ · sample · u."""

    def __init__(self, tolerances: np.ndarray) -> None:
        """`tolerances` are the standard deviations of the errors that a sound rig has."""
        self.found: np.ndarray | None = None  # the errors at their clearest, in tolerances, until they go
        self.slow = False  # whether it took many samples to find them, so that nothing tells when they began
        self.latest = self.pooled = 0.0  # χ² of the last sample and of the worst window; 1 is significant
        self._units = np.outer(*[np.append(tolerances, 1)] * 2)
        self._samples: deque[np.ndarray] = deque(maxlen=int(_WINDOWS[-1]))
        self._peak = 1.0

    def add(self, sample: np.ndarray) -> None:
        if not np.isfinite(sample).all():
            return
        sample = sample * self._units
        self.latest = float(_chi2(sample)) / _SIGNIFICANT
        self._samples.appendleft(sample * _CAP / max(float(_chi2(sample, tolerated=0)), _CAP))
        windows = np.cumsum(self._samples, axis=0)[np.minimum(_WINDOWS, len(self._samples)) - 1]
        scores = _chi2(windows) / _SIGNIFICANT
        self.pooled = float(scores.max())
        if self.pooled > self._peak:
            if self.found is None:
                self.slow = bool(scores[:2].max() < 1)
            worst = windows[np.argmax(scores)]
            self._peak, self.found = self.pooled, np.linalg.lstsq(worst[:-1, :-1], worst[:-1, -1], 1e-3)[0]
        elif self.found is not None:
            quiet = scores[:-1].max() < 0.5
            # Motion that could not show the error, as turning on the spot hides a scale, clears nothing.
            if quiet and _chi2(windows[1]) < _chi2(windows[1], self.found) - _CLEARED:
                self.found, self._peak = None, 1.0
                self._samples.clear()


def _chi2(equations: np.ndarray, errors: np.ndarray | None = None, tolerated: float = 1) -> np.ndarray:
    """Of the best estimate against `errors`, or against none, under its own noise and the tolerances."""
    information, gradient = equations[..., :-1, :-1], equations[..., :-1, -1:]
    if errors is not None:
        gradient = gradient - information @ errors[:, None]
    weights, axes = np.linalg.eigh(information)
    weights = np.maximum(weights, 1e-10 * weights[..., -1:] + 1e-30)
    return ((axes * gradient).sum(axis=-2) ** 2 / (weights * (1 + tolerated * weights))).sum(axis=-1)
