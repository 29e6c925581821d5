"""A rendered hall and a walk through it: images with exact poses, for the demo and the tests.

The world's z axis points up. A pose is the 4×4 camera-to-world matrix of an optical frame (x right, y down,
z ahead), in metres.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product

import cv2
import numpy as np

from dbow_loop.features.calibration import Calibration
from dbow_loop.frame import Frame
from dbow_loop.support import rigid

Size = tuple[int, int]  # width and height

LAP_SECONDS = 24.0
_FIELD_OF_VIEW = np.radians(75)  # horizontal
_TEXELS_PER_METRE = 170
_NEAR = 0.05  # metres; nothing closer is drawn
_BAY = 3.0  # the side of a floor tile, the width of a wall panel and the height of the hall
_HALL = (6.0, 4.5)  # half its length and width
_BLOCK = (3.0, 1.5)  # stands in the middle and hides one side of the hall from the other
_CEILING_GREY = 200
_VEER = np.radians(0.8)  # of the odometry, for each metre


def camera_matrix(size: Size) -> np.ndarray:
    """Return the intrinsics of the pinhole camera that renders images of `size`."""
    width, height = size
    focal = width / 2 / np.tan(_FIELD_OF_VIEW / 2)
    return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])


class Scene:
    """A corridor round a block, with pillars and crates. No two surfaces, or seeds, look alike."""

    def __init__(self, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        self._panels = [_Panel(corner, across, down, random) for corner, across, down in _surfaces(random)]

    def render(self, pose: np.ndarray, size: Size = (640, 480)) -> np.ndarray:
        """Return the grey image that a camera at `pose` sees."""
        return self.render_with_depth(pose, size)[0]

    def render_with_depth(self, pose: np.ndarray, size: Size = (640, 480)) -> tuple[np.ndarray, np.ndarray]:
        """Return the image, and its exact depth in metres: infinite on the ceiling."""
        image = np.full(size[::-1], _CEILING_GREY, np.uint8)
        inverse_depth = np.zeros(size[::-1], np.float32)
        projection = camera_matrix(size) @ np.linalg.inv(pose)[:3]
        for panel in self._panels:
            panel.draw(projection, image, inverse_depth)
        blurred = cv2.GaussianBlur(image, (3, 3), 0.6)  # as a lens does; it also softens the panels' edges
        with np.errstate(divide="ignore"):
            return blurred, 1 / inverse_depth


@dataclass(frozen=True)
class Walk:
    """Frames, each rendered when its image is called, and the true pose of each."""

    frames: list[Frame]
    poses: list[np.ndarray]


def walk(rate: float = 3.0, size: Size = (640, 480), seed: int = 0, laps: float = 1.3) -> Walk:
    """Walk round the block at `rate` frames a second, each lap on a line 30 cm beside the one before."""
    scene = Scene(seed)
    times = np.arange(0, laps * LAP_SECONDS, 1 / rate)
    poses = [pose_at(seconds) for seconds in times]
    frames = [
        Frame(partial(scene.render, pose, size), 10**9 + round(seconds * 1e9), "camera")
        for seconds, pose in zip(times, poses, strict=True)
    ]
    return Walk(frames, poses)


def with_odometry(route: Walk, size: Size = (640, 480)) -> Walk:
    """As a calibrated camera on wheels that measure 1% too much and veer left. Poses are the body's."""
    mounting = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])  # looks along its x
    calibration = Calibration(size, tuple(camera_matrix(size)[[0, 1, 0, 1], [0, 1, 2, 2]]))
    bodies = [pose @ mounting.T for pose in route.poses]
    odometry = [bodies[0]]
    for before, after in pairwise(bodies):
        step = rigid.inverse(before) @ after
        step[:3, 3] *= 1.01
        up = after[2, :3] * _VEER * np.linalg.norm(step[:3, 3])
        odometry.append(odometry[-1] @ step @ rigid.from_motion(np.append(np.zeros(3), up)))
    frames = [
        replace(frame, calibration=calibration, odometry=pose, mounting=mounting)
        for frame, pose in zip(route.frames, odometry, strict=True)
    ]
    return Walk(frames, bodies)


def pose_at(seconds: float) -> np.ndarray:
    """Return the camera's pose at a moment of the walk."""
    laps = seconds / LAP_SECONDS
    here = _centre_line(laps)
    ahead = _centre_line(laps + 0.06) - _centre_line(laps - 0.02)
    yaw = np.arctan2(ahead[1], ahead[0]) + 0.06 * np.sin(0.9 * seconds)
    forward, right = np.array([np.cos(yaw), np.sin(yaw), 0]), np.array([np.sin(yaw), -np.cos(yaw), 0])
    sway = np.array([-0.1 + 0.02 * np.sin(1.7 * seconds), 0, 0.03 * np.sin(1.1 * seconds)])
    pose = np.eye(4)
    pose[:3, :3] = np.column_stack([right, [0, 0, -1], forward]) @ cv2.Rodrigues(sway)[0]
    pose[:3, 3] = [*here, 1.4 + 0.03 * np.sin(2.3 * seconds)] + 0.15 * np.cos(np.pi * laps) * right
    return pose


def _centre_line(laps: float) -> np.ndarray:
    """Return a point of a rounded rectangle down the middle of the corridor, starting on a long side."""
    angle = 2 * np.pi * laps - 2.2
    x = 5.05 * np.cos(angle) - 0.55 * np.cos(3 * angle)
    y = 3.45 * np.sin(angle) + 0.45 * np.sin(3 * angle)
    return np.array([x, y])


class _Panel:
    """A textured rectangle: the points corner + u·across + v·down for u and v from 0 to 1."""

    def __init__(
        self, corner: np.ndarray, across: np.ndarray, down: np.ndarray, random: np.random.Generator
    ) -> None:
        self._to_world = np.vstack([np.column_stack([across, down, corner]), [0, 0, 1]])
        self._pyramid = [_texture(float(np.linalg.norm(across)), float(np.linalg.norm(down)), random)]
        for _ in range(4):
            self._pyramid.append(cv2.resize(self._pyramid[-1], None, None, 0.5, 0.5, cv2.INTER_AREA))

    def draw(self, projection: np.ndarray, image: np.ndarray, inverse_depth: np.ndarray) -> None:
        """Paint the panel wherever it is nearer than what the image holds."""
        to_pixels = projection @ self._to_world
        if np.linalg.det(to_pixels) < 1e-6:  # seen from behind or edge-on
            return
        outline = _outline(to_pixels)
        if not len(outline):
            return
        left, top = np.maximum(np.floor(outline.min(axis=0)), 0).astype(int)
        right, bottom = np.minimum(np.ceil(outline.max(axis=0)) + 1, image.shape[::-1]).astype(int)
        if left >= right or top >= bottom:
            return
        x, y = np.arange(left, right, dtype=np.float32), np.arange(top, bottom, dtype=np.float32)[:, None]
        # A pixel maps to (u, v, 1) / depth.
        u, v, w = (a * x + (b * y + c) for a, b, c in np.linalg.inv(to_pixels).astype(np.float32))
        window = np.s_[top:bottom, left:right]
        edge = w * 1.0001  # neighbours overlap a little, so that rounding leaves no crack
        seen = (u >= 0) & (u <= edge) & (v >= 0) & (v <= edge) & (w > inverse_depth[window])
        if not seen.any():
            return
        np.copyto(inverse_depth[window], w, where=seen)
        texture = self._texture_at(to_pixels, depth=1 / float(w[seen].mean()))
        height, width = texture.shape
        w = np.maximum(w, 1e-3)
        map_x, map_y = u / w * width - 0.5, v / w * height - 0.5
        painted = cv2.remap(texture, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        np.copyto(image[window], painted, where=seen)

    def _texture_at(self, to_pixels: np.ndarray, depth: float) -> np.ndarray:
        """Return the level of the pyramid whose texels are about one pixel large at `depth`."""
        texels_per_pixel = self._pyramid[0].size * depth**3 / np.linalg.det(to_pixels)
        level = round(float(np.log2(texels_per_pixel)) / 2)
        return self._pyramid[min(max(level, 0), len(self._pyramid) - 1)]


def _outline(to_pixels: np.ndarray) -> np.ndarray:
    """Return the pixels of the corners of that part of a panel which is in front of the camera."""
    corners = list(np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]) @ to_pixels.T)
    points = [corner for corner in corners if corner[2] >= _NEAR]
    for a, b in zip(corners, corners[1:] + corners[:1], strict=True):
        if (a[2] < _NEAR) != (b[2] < _NEAR):
            points.append(a + (b - a) * (_NEAR - a[2]) / (b[2] - a[2]))
    return np.array([point[:2] / point[2] for point in points])


_Surface = tuple[np.ndarray, np.ndarray, np.ndarray]  # corner, across and down, as seen from its front


def _surfaces(random: np.random.Generator) -> Iterator[_Surface]:
    for x, y in product(np.arange(-_HALL[0], _HALL[0], _BAY), np.arange(-_HALL[1], _HALL[1], _BAY)):
        yield np.array([x, y + _BAY, 0]), np.array([_BAY, 0, 0]), np.array([0, -_BAY, 0])
    yield from _sides(np.zeros(2), _BLOCK, _BAY)
    for corner, across, down in _sides(np.zeros(2), _HALL, _BAY):
        yield corner + across, -across, down  # the hall's walls face inwards
        half = random.uniform(0.2, 0.3)
        inwards = np.cross(across, down) / _BAY**2
        centre = (corner + random.uniform(0.25, 0.75) * across + half * inwards)[:2]
        height = min(random.uniform(0.6, 4.0), _BAY)
        yield from _sides(centre, (half, half), height)
        lid = np.array([centre[0] - half, centre[1] + half, height])
        yield lid, np.array([2 * half, 0, 0]), np.array([0, -2 * half, 0])


def _sides(centre: np.ndarray, half: tuple[float, float], height: float) -> Iterator[_Surface]:
    """Yield the four sides of an upright box, facing outwards, in panels at most one bay wide."""
    corners = [
        np.array([*(centre + np.multiply(half, s)), height]) for s in [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    ]
    for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
        count = int(np.ceil(np.linalg.norm(end - start) / _BAY))
        for i in range(count):
            yield start + (end - start) * i / count, (end - start) / count, np.array([0, 0, -height])


def _texture(width: float, height: float, random: np.random.Generator) -> np.ndarray:
    """Return a mural of that size in metres: clouds, under shapes that get smaller and more numerous."""
    size = (round(width * _TEXELS_PER_METRE), round(height * _TEXELS_PER_METRE))
    clouds = random.normal(random.uniform(80, 170), 25, (5, 5)).clip(0, 255).astype(np.uint8)
    texture = cv2.resize(clouds, size, interpolation=cv2.INTER_CUBIC)
    for metres, per_square_metre in [(0.7, 0.8), (0.25, 4), (0.09, 16)]:
        for _ in range(round(per_square_metre * width * height)):
            radius = metres * _TEXELS_PER_METRE * random.uniform(0.6, 1.3)
            points = random.uniform(0, size) + radius * _shape(random)
            cv2.fillPoly(texture, [points.astype(np.int32)], (int(random.integers(10, 245)),), cv2.LINE_AA)
    return texture


def _shape(random: np.random.Generator) -> np.ndarray:
    """Return the corners of an upright rectangle, an ellipse or a jagged polygon, about 1 in radius."""
    kind = random.integers(4)
    if kind < 2:
        angles = (np.arange(4) + 0.5) * np.pi / 2 if kind == 0 else np.linspace(0, 2 * np.pi, 32)
        radii = random.uniform(0.3, 1.1, 2)
    else:
        corners = random.integers(3, 9)
        angles = (np.arange(corners) + random.uniform(0, 1, corners)) * 2 * np.pi / corners
        radii = random.uniform(0.3, 1.2, (corners, 1))
    return radii * np.column_stack([np.cos(angles), np.sin(angles)])
