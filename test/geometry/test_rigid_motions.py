"""A pose follows the room, not the furniture."""

from contextlib import nullcontext

import numpy as np
import pytest

from dbow_loop.geometry.correspondences import NoPoseError
from dbow_loop.geometry.observations import Observations, homogeneous
from dbow_loop.geometry.rigid_motions import check_spans_scene, room_pose
from dbow_loop.support import rigid

POSE = rigid.from_motion(np.array([0.3, 0.02, 0.15, 0.01, -0.05, 0.02]))
FIELD = np.array([[-0.64, -0.48], [0.64, 0.48]])
PUSHED, TURNED = [0.4, 0, 0, 0, 0, 0], [0, 0, -0.3, 0, 0.1, 0]
WALL, CABINET = ([-2.2, -1.6, 4], [2.2, 1.6, 4.1]), ([-0.5, -0.6, 3], [0.6, 1.2, 3.1])


def solved(seed, motion, still, moving):
    """Each part is a box and the number of its matches."""
    random = np.random.default_rng(seed)
    parts = [random.uniform(*box, (count, 3)) for box, count in (still, moving)]
    move = rigid.from_motion(np.array(motion, float))
    later = (np.vstack([parts[0], parts[1] @ move[:3, :3].T + move[:3, 3]]) - POSE[:3, 3]) @ POSE[:3, :3]
    points, seen = (homogeneous(each[:, :2]) / each[:, 2:] for each in (np.vstack(parts), later))
    noise = np.array([0.0015, 0.0015, 0.003])
    view = Observations(random.normal(seen, noise), np.tile(np.diag(1 / noise), (len(seen), 1, 1)))
    return room_pose(points, view, FIELD)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("motion", [PUSHED, TURNED])
@pytest.mark.parametrize("counts", [(40, 400), (200, 100), (300, 100)])
def test_the_wall_wins_however_many_matches_the_cabinet_has(seed, motion, counts):
    pose, moved = solved(seed, motion, (WALL, counts[0]), (CABINET, counts[1]))
    assert rigid.lengths(rigid.between(pose, POSE))[0] < 0.08
    assert not moved[: counts[0]].any()
    assert moved[counts[0] :].all()


def test_a_few_matches_on_the_wall_refute_the_cabinet():
    with pytest.raises(NoPoseError, match="has moved"):
        solved(0, PUSHED, (WALL, 7), (CABINET, 400))


def test_two_halves_of_a_scene_give_no_pose():
    left, right = ([-2.2, -1.6, 4], [0, 1.6, 4.1]), ([0, -1.6, 4], [2.2, 1.6, 4.1])
    with pytest.raises(NoPoseError, match="has moved"):
        solved(0, PUSHED, (left, 200), (right, 100))


def test_a_cabinet_that_stood_still_is_part_of_the_room():
    pose, moved = solved(0, np.zeros(6), (WALL, 7), (CABINET, 400))
    assert rigid.lengths(rigid.between(pose, POSE))[0] < 0.08
    assert not moved.any()


@pytest.mark.parametrize(
    ("box", "sideways", "refused"),
    [
        (([-0.5, -0.6, 3], [0.4, 0.6, 3.5]), 0, True),
        (([-1, -0.8, 3], [1, 0.8, 3]), 0, True),  # a large poster
        (([-1, -0.8, 2.5], [1, 0.8, 3.5]), 0, False),  # a corner of the room
        (WALL, 0, False),
        (([0.5, -0.9, 2], [1.25, 0.9, 2]), 1.75, False),  # all that the two views share
    ],
)
def test_one_object_alone_gives_no_pose(box, sideways, refused):
    points = np.random.default_rng(0).uniform(*box, (100, 3))
    pose = rigid.compose(np.eye(3), np.array([sideways, 0, 0]))
    with pytest.raises(NoPoseError, match="one object") if refused else nullcontext():
        check_spans_scene(homogeneous(points[:, :2]) / points[:, 2:], pose, FIELD, FIELD)
