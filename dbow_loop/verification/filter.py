"""The judge's formula: the likeness of one pair of keyframes, and the filter that sums it over time.

The filter works on a table with a row for each candidate of each keyframe, in order. A row continues one of
the keyframe before, and such a chain is a loop hypothesis. docs/architecture.md states the formula.
"""

from typing import Any

import numpy as np

from dbow_loop.support.kernels import kernel
from dbow_loop.verification.weights import Weights

LONGEST_DELAY = 15  # frames by which hindsight may report a loop late

_QUERY = ("frame", "moved", "cut", "cut_rate", "scatter", "still", "lasting")
_MATCH = ("session", "camera", "distance", "old_cut")
_FEATURES = ("matches", "cells", "spread", "shift", "agreeing", "disagreeing", "planar", "plain")
_PATCHES = ("over_negatives", "over_mirrored", "own_scatter")
_STATE = (
    "vetoed",  # by the odometry
    "likeness",
    "past",  # the belief that it inherits
    "belief",  # and hands on
    "usual",  # likeness of its hypothesis
    "position",  # along the old trajectory, smoothed
    "velocity",  # along that trajectory; negative against it
    "low",  # with `high`, the stretch of that trajectory that has given evidence
    "high",
    "stalled",  # steps of the camera since that stretch last grew
    "ground",  # steps by which this keyframe counts
    "back",  # rows to its predecessor; 0 for none
    "rival",  # the strongest other place
    "score",
)
COLUMNS = (*_QUERY, *_MATCH, *_FEATURES, *_PATCHES, *_STATE)
ROW = np.dtype([(name, np.float64) for name in COLUMNS])

# The resolution of the measurements, in their own units.
_SURE_CELLS, _ALL_CELLS = 25.0, 100.0  # at which inliers show a plane, and beyond which they add nothing
_CONVINCING_CELLS = 18.0  # of `spread`, where nothing else is known
_SAME_PIXELS, _SHAKE = 0.004, 0.015  # shifts of the inliers: 2 and 8 pixels of 640×480
_SLACK = 1.5  # steps by which it may miss the predicted keyframe at no cost
_PATIENCE = 7.0  # steps of the camera in which it may gain no ground
_FASTEST = 2.5  # steps along the old trajectory, for each of the camera
REACH = 8.0  # steps beyond which a candidate continues no hypothesis

_inlined = kernel(error_model="numpy", inline="always")


@kernel(error_model="numpy")
def advance(table: np.ndarray, before: int, start: int, end: int, w: Weights) -> None:
    """Fill in the rows from `start` to `end`, which follow those from `before`, and raise earlier scores."""
    for i in range(start, end):
        table[i].likeness = _likeness(table[i], w)
        _continue_hypothesis(table, before, start, i, w)
    for i in range(start, end):
        c = table[i]
        c.rival = 0.0
        for j in range(start, end):
            if _steps_apart(c, table[j]) > w.place_length:
                c.rival = max(c.rival, _strength(table[j], w))
        c.rival *= 1 - _fading(c.rival, 1.0)  # a place that is itself in doubt contradicts nothing
        c.belief = max(0.0, c.belief - _eroded(c, w))
        c.score = _score(c, 0.0, 0.0, w)
        _look_back(table, i, w)


@kernel(error_model="numpy")
def _likeness(c: Any, w: Weights) -> float:
    """What one pair of keyframes says: evidence for it, times a factor for each kind of evidence against."""
    if np.isnan(c.agreeing):  # a front end's features come without an image
        spread = c.spread / _CONVINCING_CELLS * _fading(c.lasting, w.recurring)
        return 0.0 if c.vetoed else spread
    cells = min(c.cells, _ALL_CELLS)
    sure, agreement = _ramp(cells / _SURE_CELLS), c.agreeing / (c.agreeing + c.disagreeing + 1e-9)
    likeness = w.spread * c.spread + w.off_plane * cells * (1 - c.planar) * sure * agreement
    likeness += w.overlay * np.log1p(cells) * c.agreeing * _ramp(1 - c.disagreeing / w.disagreement)
    if not np.isnan(c.over_negatives):
        excess = c.over_negatives + w.mirror_share * min(c.over_mirrored - c.over_negatives, 1.0)
        if not np.isnan(c.own_scatter):  # from one viewpoint, patches outlast any change that ORB does
            likeness *= 1 - _fading(c.shift, w.same_view_shift) * (1 - _ramp(excess / w.same_view_excess))
        likeness += w.patches * _ramp(excess / (w.patch_scale + w.patch_scatter * c.scatter))
        likeness *= _fading(-c.over_mirrored, w.mirrored)
    flat = 1.0 if c.shift < _SAME_PIXELS else _ramp(1 - (1 - c.planar) / w.off_plane_share)
    likeness *= _ramp(1 - w.flat_object * flat * sure * (1 - agreement) * (c.disagreeing > 0))
    still = c.still * _ramp(1 - c.shift / _SHAKE) / (c.matches + _SURE_CELLS)
    likeness *= _fading(c.lasting + w.still * still, w.recurring)
    if c.shift < _SAME_PIXELS and c.plain > 0.6:  # marks on the lens or the sensor, unless it goes on
        likeness = min(likeness, w.most_at_once / 3)
    return 0.0 if c.vetoed else likeness


@kernel(error_model="numpy")
def _continue_hypothesis(table: np.ndarray, before: int, start: int, i: int, w: Weights) -> None:
    """Give a row the predecessor that hands it most belief."""
    c, chosen, handed = table[i], -1, -np.inf
    for j in range(before, start):
        if _steps_apart(c, table[j]) <= REACH and not (c.vetoed or table[j].vetoed):
            offer = _handed(table[j].belief, table[j], c, w)
            if offer > handed:
                chosen, handed = j, offer
    c.back, c.past, c.usual, c.velocity, c.position, c.ground = 0, 0.0, c.likeness, 0.0, c.distance, 1.0
    c.low, c.high, c.stalled = c.distance - 0.5, c.distance + 0.5, 0.0
    if chosen < 0:
        c.belief = _believed(0.0, 0.0, c, 1.0, 1.0, w)
        return
    p = table[chosen]
    c.back, c.ground = i - chosen, c.moved
    if p.belief > 0:  # old ground counts half, so that lingering before a look-alike gains little
        c.low, c.high = min(p.low, c.distance), max(p.high, c.distance)
        c.stalled = p.stalled + c.moved if p.low <= c.distance <= p.high else 0.0
        c.ground = min(c.moved, max(p.low - c.distance, c.distance - p.high, c.moved / 2))
    expected = p.position + p.velocity * c.moved
    speed = p.velocity + (c.distance - expected) * (w.adaptation**2 if p.back else 1.0)
    fastest = _FASTEST if p.back else 1.0
    c.velocity = min(max(speed, -fastest), fastest)
    c.position = expected + (c.distance - expected) * _ramp(w.adaptation + c.likeness)
    c.belief = _believed(max(handed, 0.0), p.usual, c, c.ground, c.moved, w)
    c.past = min(max(handed, 0.0), c.belief)
    c.usual = p.usual + (c.likeness - p.usual) * w.adaptation * c.moved


@kernel(error_model="numpy")
def _look_back(table: np.ndarray, k: int, w: Weights) -> None:
    """Hindsight: run the same filter backwards along a row's hypothesis, until its belief gives out."""
    now, belief, usual = table[k].frame, 0.0, table[k].likeness
    while 0 < table[k].back <= k and now - table[k - int(table[k].back)].frame <= LONGEST_DELAY:
        later = table[k]
        k -= int(later.back)
        belief = _believed(belief, usual, later, later.ground, later.moved, w) - _eroded(later, w)
        belief = _handed(belief, table[k], later, w)
        if belief <= 0 or table[k].vetoed:
            break
        usual += (later.likeness - usual) * w.adaptation * later.moved
        future = _believed(belief, usual, table[k], 0.0, later.moved, w)
        table[k].score = max(table[k].score, _score(table[k], future, usual, w))


@_inlined
def _believed(belief: float, usual: float, c: Any, ground: float, moved: float, w: Weights) -> float:
    """A hypothesis's belief after one more keyframe."""
    step = c.likeness - max(w.new_place, w.collapse * min(usual, w.most_at_once))
    return min(max(belief + step * (w.gain * ground if step > 0 else moved), 0.0), w.most_belief)


@_inlined
def _handed(belief: float, before: Any, c: Any, w: Weights) -> float:
    """What is left of it after the move between two rows. Of equals, the nearer one wins."""
    off = abs(c.distance - before.position - before.velocity * c.moved)
    # Where cuts are common, one says little; and one that the old trajectory has too may be a sharp corner.
    cut = (w.shared_cut if c.cut and c.old_cut else w.cut * (c.cut + c.old_cut)) * (1 - c.cut_rate) ** 3
    return belief * (1 - cut) - w.jump * max(0.0, off - _SLACK) - 1e-3 * off


@_inlined
def _score(c: Any, future: float, usual: float, w: Weights) -> float:
    """Belief closes no loop without support from the keyframe itself, or every revisit would end in one."""
    past = c.past * _ramp(c.likeness / (w.fade * c.usual + 1e-9))
    ahead = future * _ramp(c.likeness / (w.fade * usual + 1e-9))
    lent = min(past + ahead, w.support * c.likeness) + w.bridge * min(c.past, future) * (c.likeness > 0)
    lent *= _fading(c.stalled, _PATIENCE)  # the camera has moved on, and its match slides over look-alikes
    score = _strength(c, w) - c.past + lent - w.rivalry * max(0.0, c.rival - _strength(c, w) - future)
    # One keyframe cannot outvote a run, but among loops, all of its likeness ranks it.
    return score + max(0.0, c.likeness - w.new_place - w.most_at_once) * _ramp(10 * (score - 1))


@_inlined
def _strength(c: Any, w: Weights) -> float:
    return min(c.likeness - w.new_place, w.most_at_once) + c.past


@_inlined
def _eroded(c: Any, w: Weights) -> float:
    return w.erosion * c.moved * max(0.0, c.rival - _strength(c, w))


@_inlined
def _steps_apart(c: Any, other: Any) -> float:
    same = c.session == other.session and c.camera == other.camera
    return abs(c.distance - other.distance) if same else np.inf


@_inlined
def _ramp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@_inlined
def _fading(value: float, limit: float) -> float:
    """1 up to two thirds of the limit, and 0 from the limit on."""
    return _ramp(3 * (1 - value / limit))
