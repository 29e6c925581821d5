"""Evidence accumulated along the sequence: a track follows an old route while the camera retraces it.

Everything is in units of the score, and everything fades or grows per step of travel, so a camera that
lingers before a look-alike gains nothing by it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from dbow_loop.database.route import Stop
from dbow_loop.verification.evidence import Contrast

_JUMP = 5.0  # steps that a track may leap along its route
_SHADOW = 8.0  # steps around a track in which a weaker one only sees the same place from afar
_TRACKS = 3  # and so loops of one keyframe; each costs a verification and a pose

# Strong evidence is features, or a contrast that look-alikes hardly reach. It counts at once, and fades fast.
_STRIKING = 1.4  # contrast
_STRIKING_WEIGHT = 0.6
_PASSED_ON = 0.6  # share that a step hands to the next
_CONFIRMED_MEMORY, _UNCONFIRMED_MEMORY = 0.85, 0.6  # with inliers in this keyframe, and without
_MAX_STRONG = 1.2

# Weak evidence is a contrast that is merely above chance. It takes a run of steps, and fades slowly.
_CHANCE = 0.35  # the contrast that the best of a few wrong keyframes reaches
_PLAIN = 0.9  # more than this counts no more, so a loop takes at least eight steps
_RUN_WEIGHT = 0.25
_HOLDING = 0.45  # a contrast that keeps a run from fading
_RUN_MEMORY = 0.95
_MAX_RUN = 1.5
_WORTH_RECKONING = 0.5  # a run that is looked for in two places when it lags

# What a keyframe needs, of either kind, for each unit that it inherits.
_VOUCHING_CONTRAST, _VOUCHING_FEATURES = 0.45, 0.125

# From the same viewpoint, patches outlast any change that ORB does. If they agree less, it is a look-alike.
_SAME_VIEW = 2.0  # the contrast at which aligned features count in full
_LOOK_ALIKE = 0.4  # the share that they always keep

# Signs that the past no longer holds.
_RIVAL = 0.6  # strong evidence for another place
_CERTAIN, _COLLAPSE = 2.0, 10.0  # evidence that no single step can shrink by this factor
_DOUBT = 0.4  # share of its past that a doubted track may use
_RECOVERY = 0.2  # trust regained in each step that holds
_FOLLOWING = 0.2  # a run that shows a route being retraced, and not a camera that looks around
_RETREAT = 5.5  # steps, of the track back along that route and of the camera since it last gained ground
_RETREAT_MEMORY = 0.25


class Sighting(NamedTuple):
    """What the query alone says about one old keyframe."""

    stop: Stop
    features: float
    verified: bool  # by enough inliers, wherever they lie
    contrast: Contrast
    aligned: bool = False  # features show the same viewpoint, and both keyframes have patches

    @property
    def strong(self) -> float:
        belief = min(1.0, max(_LOOK_ALIKE, self.contrast.best / _SAME_VIEW)) if self.aligned else 1.0
        return self.features * belief + max(0.0, self.contrast.robust - _STRIKING) * _STRIKING_WEIGHT


@dataclass(frozen=True)
class Track:
    """The belief that the camera is at `stop`."""

    stop: Stop
    covered: tuple[float, float]  # the stretch of the old route that has given evidence
    heading: int = 1  # along the old route, or -1 against it
    score: float = 0.0
    strong: float = 0.0  # what the next keyframe inherits
    run: float = 0.0
    trust: float = 1.0
    stalled: float = 0.0  # steps of the camera since the track last gained ground
    last: float = 0.0  # the strong evidence of the last keyframe alone
    lag: float = 0.0  # steps that the camera has gained on the track, which may be caught on a landmark

    def expected(self, moved: float) -> list[float]:
        """Where on the old route an equal speed leads: from here, and from where it last kept pace."""
        leads = (moved, moved + self.lag) if self.lag > 1 and self.run > _WORTH_RECKONING else (moved,)
        return [self.stop.travel + self.heading * lead for lead in leads]

    def reaches(self, stop: Stop) -> bool:
        return -_JUMP <= stop.steps_from(self.stop) * self.heading <= _JUMP + self.lag

    def after_cut(self) -> "Track":
        """The view has jumped: at a sharp corner the track is still right, otherwise it will die out."""
        return replace(self, trust=_DOUBT)


def extend_tracks(tracks: list[Track], sightings: list[Sighting], moved: float) -> list[Track]:
    """A track for each of the best few places, best first. An old one goes to its best sighting only."""
    inherited: dict[Stop, Track] = {}
    for track in tracks:
        if near := [each for each in sightings if track.reaches(each.stop)]:
            inherited.setdefault(
                max(near, key=lambda each: each.features + max(0.0, each.contrast.best)).stop, track
            )
    rival = max((sighting.strong for sighting in sightings), default=0.0)
    extended = [_extend(inherited.get(sighting.stop), sighting, moved, rival) for sighting in sightings]
    distinct: list[Track] = []
    for track in sorted(extended, key=lambda track: -track.score):
        if all(abs(track.stop.steps_from(better.stop)) > _SHADOW for better in distinct):
            distinct.append(track)
    return distinct[:_TRACKS]


def worth_following(tracks: list[Track]) -> list[Track]:
    alive = [track for track in tracks if track.strong + track.run > 0.02]
    return sorted(alive, key=lambda track: -track.strong - track.run)


def _extend(track: Track | None, sighting: Sighting, moved: float, rival: float) -> Track:
    travel = sighting.stop.travel
    if track is None:
        track, moved, new_ground = Track(sighting.stop, (travel - 0.5, travel + 0.5)), 1.0, 1.0
    else:
        new_ground = max(0.0, track.covered[0] - travel, travel - track.covered[1])
    strong = track.strong * (_CONFIRMED_MEMORY if sighting.verified else _UNCONFIRMED_MEMORY) ** moved
    run = _longer_run(track.run, sighting, moved, new_ground)
    stalled = 0.0 if new_ground else track.stalled + moved
    behind = (track.covered[track.heading > 0] - travel) * track.heading
    if track.run > _FOLLOWING and behind > 0.5 and behind + stalled >= _RETREAT:
        # The camera has left the route, and the track slides over its look-alikes.
        strong, run = strong * _RETREAT_MEMORY**moved, run * _RETREAT_MEMORY**moved
    if track.last > max(_CERTAIN, _COLLAPSE * sighting.strong) and sighting.contrast.best < _PLAIN:
        track = track.after_cut()  # one that look-alike views have hidden
    trust = min(1.0, track.trust + sighting.strong)
    outshone = rival > max(_RIVAL, 2 * sighting.strong)
    past = (strong + run) * (_DOUBT if outshone else trust)
    # The past never closes a loop alone, or every revisit would end in a false one.
    vouched = max(0.0, sighting.contrast.best) / _VOUCHING_CONTRAST + min(
        strong, sighting.features / _VOUCHING_FEATURES
    )
    return Track(
        sighting.stop,
        covered=(min(track.covered[0], travel), max(track.covered[1], travel)),
        heading=(1 if travel >= track.stop.travel else -1) if new_ground else track.heading,
        score=sighting.strong + min(past, vouched),
        strong=min(strong + sighting.strong * moved * _PASSED_ON, _MAX_STRONG),
        run=run,
        stalled=stalled,
        last=sighting.strong,
        trust=min(1.0, trust + _RECOVERY * moved * (vouched >= 1)),
        lag=0.0 if sighting.features else min(max(track.lag + moved - new_ground, 0.0), _JUMP),
    )


def _longer_run(run: float, sighting: Sighting, moved: float, new_ground: float) -> float:
    """Only spread agreement builds a run, and mostly on new ground. Any agreement keeps one going."""
    spread, best = sighting.contrast.spread, sighting.contrast.best
    if best < _HOLDING:
        run *= _RUN_MEMORY**moved
    if spread > _CHANCE:
        run += (min(spread, _PLAIN) - _CHANCE) * _RUN_WEIGHT * min(moved, new_ground)
    elif best < _CHANCE and not sighting.features:
        run -= min(_CHANCE - best, 1.0) * moved
    return min(max(run, 0.0), _MAX_RUN)
