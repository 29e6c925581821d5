"""Evidence accumulated along the sequence: a track follows an old route while the camera retraces it."""

from dataclasses import dataclass

from dbow_loop.database.route import Stop

_FEATURE_MEMORY = 0.7
_APPEARANCE_MEMORY = 0.95
_DRIFT = 0.25
_CAP = 0.9
_RUN = 4.0
_NOW = 0.3
_MAX_RUN = 1.5
_MAX_FEATURES = 1.5
_NEG = -1.0
_STRONG = 1.4
_SW = 0.6
_KEEP = 0.6
_FREE = 0.3
_VER = 0.0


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


def extend(
    track: Track | None, stop: Stop, moved: float, features: float, contrast: float, verified: bool
) -> Track:
    """Join this keyframe's evidence for `stop` to the track that leads there, `moved` steps on."""
    if track is None:
        track, moved = Track(stop, 0, 0, 0, (stop.travel - 0.5, stop.travel + 0.5), 1), 1.0
        new_ground = 1.0
    else:
        new_ground = max(0, track.covered[0] - stop.travel, stop.travel - track.covered[1])
    gain = (max(_NEG, min(contrast, _CAP)) - _DRIFT) / _RUN
    if features:
        gain = max(gain, 0)
    run = track.run * _APPEARANCE_MEMORY**moved + gain * (
        min(moved, new_ground + _FREE * moved) if gain > 0 else moved
    )
    run = min(max(run, 0), _MAX_RUN)
    inherited = track.features * _FEATURE_MEMORY**moved
    own = features + max(0, contrast - _STRONG) * _SW
    score = (
        own
        + min(inherited, 9 if verified else max(0, contrast) / _NOW)
        + min(run, 9 if verified and _VER else max(0, contrast) / _NOW)
    )
    kept = min(inherited + own * moved * _KEEP, _MAX_FEATURES)
    covered = min(track.covered[0], stop.travel), max(track.covered[1], stop.travel)
    heading = track.heading if not new_ground else 1 if stop.travel >= track.stop.travel else -1
    return Track(stop, score, kept, run, covered, heading)
