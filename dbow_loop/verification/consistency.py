"""Evidence accumulated along the sequence: a track follows an old route while the camera retraces it."""

from dataclasses import dataclass

from dbow_loop.database.route import Stop
from dbow_loop.verification.evidence import Contrast

_FEATURE_MEMORY = 0.8
_APPEARANCE_MEMORY = 0.95
_DRIFT = 0.25
_CAP = 0.9
_RUN = 4.0
_NOW = 0.45
_MAX_RUN = 1.5
_MAX_FEATURES = 1.2
_NEG = -1.0
_STRONG = 1.4
_SW = 0.6
_KEEP = 0.6
_FREE = 0.3
_FALL = 2
_HOLD = 0.6
_FM2 = 0.6
_RIVAL = 0.6
_RV = 0.6


@dataclass(frozen=True)
class Track:
    """The belief that the camera is at `stop`."""

    stop: Stop
    score: float
    features: float  # evidence from matched features that later keyframes inherit
    run: float  # the same from appearance
    covered: tuple[float, float]  # the stretch of the old route that has given evidence
    heading: int  # 1 along the old route, -1 against it

    @property
    def alive(self) -> bool:
        return self.features + self.run > 0.02


def own_evidence(features: float, contrast: Contrast) -> float:
    return features + max(0, contrast.spread - _STRONG) * _SW


def extend(
    track: Track | None,
    stop: Stop,
    moved: float,
    features: float,
    contrast: Contrast,
    verified: bool,
    rival: float,
) -> Track:
    """Join this keyframe's evidence for `stop` to the track that leads there, `moved` steps on."""
    if track is None:
        track, moved = Track(stop, 0, 0, 0, (stop.travel - 0.5, stop.travel + 0.5), 1), 1.0
        new_ground = 1.0
    else:
        new_ground = max(0, track.covered[0] - stop.travel, stop.travel - track.covered[1])
    own = own_evidence(features, contrast)
    now = max(contrast)
    gain = (min(contrast.spread, _CAP) - _DRIFT) / _RUN
    if gain < 0:
        gain = 0 if features else min(0, max(_NEG, now - _DRIFT)) / _RUN * _FALL
    memory = 1 if now > _HOLD else _APPEARANCE_MEMORY
    run = track.run * memory**moved + gain * (min(moved, new_ground + _FREE * moved) if gain > 0 else moved)
    run = min(max(run, 0), _MAX_RUN)
    inherited = track.features * (_FEATURE_MEMORY if verified else _FM2) ** moved
    if rival > max(_RIVAL, 2 * own):
        inherited, run = inherited * _RV, run * _RV
    vouched = max(0, now) / _NOW
    score = own + min(inherited + run, vouched + (inherited if verified else 0))
    kept = min(inherited + own * moved * _KEEP, _MAX_FEATURES)
    covered = min(track.covered[0], stop.travel), max(track.covered[1], stop.travel)
    heading = track.heading if not new_ground else 1 if stop.travel >= track.stop.travel else -1
    return Track(stop, score, kept, run, covered, heading)
