import cv2
import numpy as np
import pytest

from dbow_loop.replay.rendered import LAP_SECONDS, Scene, camera_matrix, pose_at, walk


@pytest.fixture(scope="module")
def scene():
    return Scene()


def epipolar_errors(scene, first, second, size):
    """Pixels between ORB matches and the lines on which the true poses put them."""
    orb = cv2.ORB_create(1000)
    (points_a, a), (points_b, b) = (
        orb.detectAndCompute(scene.render(p, size), None) for p in (first, second)
    )
    pairs = [m for m, n in cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(a, b, 2) if m.distance < 0.6 * n.distance]
    relative = np.linalg.inv(second) @ first
    inverse = np.linalg.inv(camera_matrix(size))
    fundamental = inverse.T @ np.cross(np.eye(3), relative[:3, 3]) @ relative[:3, :3] @ inverse
    lines = np.array([fundamental @ [*points_a[m.queryIdx].pt, 1] for m in pairs])
    pixels = np.array([[*points_b[m.trainIdx].pt, 1] for m in pairs])
    return np.abs((lines * pixels).sum(axis=1)) / np.hypot(lines[:, 0], lines[:, 1])


@pytest.mark.parametrize("size", [(320, 240), (1280, 720)])
def test_a_revisit_agrees_with_the_true_poses(scene, size):
    errors = epipolar_errors(scene, pose_at(3.0), pose_at(LAP_SECONDS + 3.5), size)
    assert len(errors) > 30
    assert np.median(errors) < 1


def test_the_seed_decides_the_image(scene):
    image = scene.render(pose_at(0))
    assert np.array_equal(image, Scene().render(pose_at(0)))
    assert np.abs(image.astype(int) - Scene(1).render(pose_at(0))).mean() > 20


def test_the_walk_returns_beside_its_start():
    rendered = walk(rate=2, size=(160, 120))
    assert set(np.diff([frame.stamp_ns for frame in rendered.frames])) == {500_000_000}
    assert rendered.frames[0].image().shape == (120, 160)
    start, again = rendered.poses[0], rendered.poses[round(2 * LAP_SECONDS)]
    assert 0.2 < np.linalg.norm(again[:3, 3] - start[:3, 3]) < 0.4
