"""The judge's numbers, from `python -m benchmarks.fit_judge`. docs/architecture.md has the formula."""

from typing import NamedTuple


class Weights(NamedTuple):
    """Likeness, belief and score are in one unit, in which a loop needs 1. Distances are in steps."""

    # Evidence for a pair
    spread: float = 0.025  # for each cell with an inlier, outside any one quarter of the view
    off_plane: float = 0.0424  # for each cell off the main plane, in views that agree
    overlay: float = 1.26  # for views that agree wherever they overlap
    patches: float = 0.227  # the most that dense patches give
    patch_scale: float = 0.495  # their excess over chance that gives it, where chance does not scatter
    patch_scatter: float = 5.83  # and more, for each unit by which it does
    mirror_share: float = 0.581  # of chance that is taken from the query's mirror image

    # Evidence against it
    disagreement: float = 0.0555  # share of the view that may disagree before the overlay gives nothing
    same_view_shift: float = 0.119  # below it, features count only as far as the patches agree too
    same_view_excess: float = 2.22  # at which they count in full
    mirrored: float = 0.479  # excess of the mirror image's agreement that leaves nothing
    off_plane_share: float = 0.0965  # of the inliers, below which they may lie on a flat object
    flat_object: float = 4.61  # loss for each share of the overlap that disagrees around such an object
    recurring: float = 0.25  # share of the view that outlasts the scene, at which nothing is left
    still: float = 3.29  # weight in that of features fixed to the camera, where the inliers have not moved

    # The filter
    new_place: float = 0.0336  # the likeness that a new place gives
    gain: float = 0.575  # belief for each unit of likeness beyond that, and each step
    most_belief: float = 1.52
    most_at_once: float = 1.15  # of the score, from one keyframe
    collapse: float = 0.319  # share of a hypothesis's usual likeness below which it loses belief
    fade: float = 0.0616  # and below which it lends less of it
    adaptation: float = 0.317  # of a hypothesis's usual likeness, velocity and position, in each step
    cut: float = 0.413  # share of the belief that a cut in only one of the trajectories costs
    shared_cut: float = 0.476  # and in both
    jump: float = 0.648  # belief that each step off the predicted keyframe costs
    support: float = 10.8  # belief that a keyframe may borrow for each unit of its own likeness
    bridge: float = 0.474  # share of the belief on both sides of a gap that is lent beyond that
    rivalry: float = 2.53  # loss of score for each unit by which another place is stronger
    erosion: float = 2.27  # and of belief, in each step
    place_length: float = 9.52  # within which two candidates are no rivals


WEIGHTS = Weights()
