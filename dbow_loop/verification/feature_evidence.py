"""How much two keyframes' matched features say, in units of the score.

A count of inliers says little: a poster gives hundreds, and two hallways dozens. What counts is the
cells of the view that hold an inlier which no flat object explains.
"""

from dataclasses import dataclass, replace

import numpy as np

from dbow_loop.config import Config
from dbow_loop.geometry.coverage import beyond_one_object
from dbow_loop.geometry.matching import match_keyframes
from dbow_loop.geometry.two_view import (
    PLANE_PIXELS,
    epipolar_inliers,
    locally_consistent,
    occupied_cells,
    parallax,
    shift,
)
from dbow_loop.keyframe import Keyframe
from dbow_loop.verification.objects import Box, outside

_CONVINCING_OCCUPIED_CELLS = 16.0
_MAX_PARALLAX = 40.0  # pixels; repeated texture slides further than this along epipolar lines
_MANY = 40  # among fewer inliers, too many of those off the plane are there by chance
_PLANE_NOISE = 0.05  # occupied cells that seem off a flat object, for each inlier on it
_COMPACT = 0.06  # share of a plane's occupied cells that may lie outside one object's window
# Look-alikes resemble each other from the same viewpoint. Views that have shifted far share fewer cells,
# and each says more. Shifts are in an image of area 1.
_ALIGNED, _FAR_SHIFT, _FAR_GAIN = 0.15, 0.4, 2.4
_FLAT = 0.85  # share of the inliers on such a plane that makes it all there is


@dataclass(frozen=True, eq=False)
class FeatureEvidence:
    matches: int  # that their neighbours confirm
    inlier_count: int
    inliers: np.ndarray  # rows of (query feature, other feature); none unless there are enough
    weight: float = 0.0
    aligned: bool = False  # the inliers lie at nearly the same pixels in both views
    flat_object: Box | None = None  # its box in the query, if one gives nearly all the inliers


def weigh_features(query: Keyframe, other: Keyframe, config: Config) -> FeatureEvidence:
    pairs = locally_consistent(query, other, match_keyframes(query, other, config))
    found = _weigh(query, other, pairs, config.min_inliers)
    if found.flat_object is None:
        return found
    # The object has had the geometry to itself. The scene around it may match too, in its own way.
    scene = _weigh(query, other, pairs[outside(query, found.flat_object)[pairs[:, 0]]], config.min_inliers)
    if len(scene.inliers) and scene.weight >= found.weight:
        return replace(scene, flat_object=found.flat_object)
    return found


def _weigh(query: Keyframe, other: Keyframe, pairs: np.ndarray, min_inliers: int) -> FeatureEvidence:
    inliers = epipolar_inliers(query, other, pairs) if len(pairs) >= min_inliers else pairs[:0]
    if len(inliers) < min_inliers:
        return FeatureEvidence(len(pairs), len(inliers), pairs[:0])
    offsets = parallax(query, other, inliers)
    telling = inliers[offsets <= _MAX_PARALLAX]
    flat = inliers[offsets <= PLANE_PIXELS]
    off_plane = float(
        occupied_cells(query, inliers[(offsets > PLANE_PIXELS) & (offsets <= _MAX_PARALLAX), 0]).sum()
    )
    box = None
    if (
        len(flat) > _FLAT * len(telling)
        and _spread(query, other, flat) <= _COMPACT * occupied_cells(query, flat[:, 0]).sum()
    ):
        box = np.percentile(query.features.pixels[flat[:, 0]] / query.info.size, [1, 99], axis=0)
        off_plane = max(0.0, off_plane - _PLANE_NOISE * len(flat))
    # In one rigid scene nearly every consistent match is an inlier; between look-alikes it is not.
    trust = len(inliers) / len(pairs) * min(1.0, len(inliers) / _MANY)
    weight = (_spread(query, other, telling) + trust * off_plane) / _CONVINCING_OCCUPIED_CELLS
    moved = shift(query, other, inliers)
    if box is None:
        weight *= float(np.interp(moved, (_ALIGNED, _FAR_SHIFT), (1, _FAR_GAIN)))
    return FeatureEvidence(len(pairs), len(inliers), inliers, weight, moved < _ALIGNED, box)


def _spread(query: Keyframe, other: Keyframe, pairs: np.ndarray) -> float:
    """Spots beyond any one object, as the mean of both views."""
    return (
        sum(beyond_one_object(occupied_cells(*side), 1) for side in zip((query, other), pairs.T, strict=True))
        / 2
    )
