"""The judge's numbers, from `python -m benchmarks.fit_judge`. docs/architecture.md has the formula."""

from typing import NamedTuple


class Weights(NamedTuple):
    """Likeness, belief and score are in one unit, in which a loop needs 1. Distances are in steps."""

    # Evidence for a pair
    spread: float = 0.0341  # for each cell with an inlier, outside any one quarter of the view
    off_plane: float = 0.0242  # for each cell off the main plane, in views that agree
    overlay: float = 0.63  # for views that agree wherever they overlap
    patches: float = 0.119  # the most that dense patches give
    patch_scale: float = 0.432  # their excess over chance that gives it, where chance does not scatter
    patch_scatter: float = 2.81  # and more, for each unit by which it does
    mirror_share: float = 0.738  # of chance that is taken from the query's mirror image

    # Evidence against it
    disagreement: float = 0.0716  # share of the view that may disagree before the overlay gives nothing
    same_view_shift: float = 0.19  # below it, features count only as far as the patches agree too
    same_view_excess: float = 2.02  # at which they count in full
    mirrored: float = 1.81  # excess of the mirror image's agreement that leaves nothing
    off_plane_share: float = 0.0684  # of the inliers, below which they may lie on a flat object
    flat_object: float = 5.09  # loss for each share of the overlap that disagrees around such an object
    recurring: float = 0.253  # share of the view that outlasts the scene, at which nothing is left
    still: float = 2.19  # weight in that of features fixed to the camera, where the inliers have not moved

    # The filter
    new_place: float = 0.0408  # the likeness that a new place gives
    gain: float = 1.23  # belief for each unit of likeness beyond that, and each step
    most_belief: float = 1.49
    most_at_once: float = 1.23  # of the score, from one keyframe
    collapse: float = 0.384  # share of a hypothesis's usual likeness below which it loses belief
    fade: float = 0.0787  # and below which it lends less of it
    adaptation: float = 0.379  # of a hypothesis's usual likeness, velocity and position, in each step
    cut: float = 0.453  # share of the belief that a cut in only one of the trajectories costs
    shared_cut: float = 0.3  # and in both
    jump: float = 0.346  # belief that each step off the predicted keyframe costs
    support: float = 15.0  # belief that a keyframe may borrow for each unit of its own likeness
    bridge: float = 0.775  # share of the belief on both sides of a gap that is lent beyond that
    rivalry: float = 2.1  # loss of score for each unit by which another place is stronger
    erosion: float = 1.04  # and of belief, in each step
    place_length: float = 14.0  # within which two candidates are no rivals


WEIGHTS = Weights()
