"""Camera models: between pixels and rays. A ray is (x, y) on the plane z = 1 of the optical frame."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.support import rigid

Numbers = Sequence[float] | np.ndarray

_COEFFICIENTS = {"plumb_bob": (4, 5, 8), "rational_polynomial": (5, 8, 12, 14), "equidistant": (4,)}
_SPELLINGS = {  # without case, spaces and punctuation
    "plumb_bob": (
        "plumbbob",
        "radtan",
        "radialtangential",
        "brownconrady",
        "modifiedbrownconrady",
        "pinhole",
    ),
    "rational_polynomial": ("rationalpolynomial",),
    "equidistant": ("equidistant", "equi", "fisheye", "kannalabrandt", "kannalabrandt4", "kb4"),
}
_MODELS = {spelling: model for model, spellings in _SPELLINGS.items() for spelling in spellings}
# With no coefficients, every other model is a plain pinhole.
_CURVED = re.compile("equi|fish|kannala|kb|theta|spher|omni|cylind|panoram|mei|ucm|scaramuzza", re.IGNORECASE)
_MAX_RAY = 6.0  # about 80° off the axis
_ROUND_TRIP = 0.1  # pixels
_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-3)


@dataclass(frozen=True)
class Calibration:
    """Describes the images as they are given: one for rectified images has no distortion."""

    size: tuple[int, int] | None  # width and height; None if unknown
    intrinsics: tuple[float, ...]  # fx, fy, cx, cy
    distortion: tuple[float, ...] = ()
    model: str = "plumb_bob"
    # x y z qx qy qz qw of the optical frame, in any frame that both cameras of a stereo pair share.
    placement: tuple[float, ...] = (0, 0, 0, 0, 0, 0, 1)

    def __post_init__(self) -> None:
        for name in ("intrinsics", "distortion", "placement"):
            values = np.asarray(getattr(self, name), float).ravel()
            if not (np.abs(values) < rigid.LARGEST).all():
                raise InputError(f"the calibration's {name} must be finite, not {values.tolist()}")
            object.__setattr__(self, name, tuple(values.tolist()))
        object.__setattr__(self, "size", self.size and tuple(map(int, self.size)))
        if self.size is not None and (len(self.size) != 2 or min(self.size) < 1):
            raise InputError(f"a calibration's size is a width and a height above 0, not {self.size}")
        model = _MODELS.get(re.sub(r"[\W_]", "", self.model.lower()), self.model)
        if not any(self.distortion) and not _CURVED.search(model):
            model = "plumb_bob"
            object.__setattr__(self, "distortion", ())
        elif model not in _COEFFICIENTS:
            raise InputError(f"the distortion model {model!r} is none of {', '.join(_COEFFICIENTS)}")
        elif model == "equidistant" and not any(self.distortion[4:]):  # some drivers pad to five
            object.__setattr__(self, "distortion", self.distortion[:4])
        object.__setattr__(self, "model", model)
        if (self.distortion or model == "equidistant") and len(self.distortion) not in _COEFFICIENTS[model]:
            raise InputError(f"{len(self.distortion)} distortion coefficients do not fit the model {model}")
        if len(self.intrinsics) != 4 or min(self.intrinsics[:2]) <= 0:
            raise InputError(f"intrinsics are fx, fy, cx, cy with fx and fy above 0, not {self.intrinsics}")
        if len(self.placement) != 7 or rigid.from_values(self.placement) is None:
            raise InputError(f"a placement is x y z qx qy qz qw, not {self.placement}")

    @classmethod
    def from_ros(
        cls,
        size: tuple[int, int],
        k: Numbers,
        d: Numbers,
        model: str,
        r: Numbers,
        p: Numbers,
        rectified: bool,
    ) -> "Calibration | None":
        """Read CameraInfo's matrices, for the raw or the rectified images. None if they are all zero."""
        matrix, projection = np.reshape(k, (3, 3)), np.reshape(p, (3, 4))
        if not all((np.abs(numbers) < rigid.LARGEST).all() for numbers in (matrix, projection)):
            raise InputError("the calibration's camera and projection matrices must be finite")
        projects = min(abs(projection[0, 0]), abs(projection[1, 1])) > 1 / rigid.LARGEST
        if projects and not (rectified or matrix[0, 0]):
            if np.any(d):
                raise InputError(
                    "the calibration has distortion and P, but K is zero, so it fits no raw image"
                )
            rectified = True  # nothing tells the raw image from the rectified one
        if rectified and projects:
            matrix = projection[:, :3]
        if not matrix[0, 0]:
            return None
        # P holds the camera's position, and R its turn, in the pair's rectified frame.
        (fx, _, cx, tx), (_, fy, cy, ty), (*_, tz) = projection
        position = [(cx * tz - tx) / fx, (cy * tz - ty) / fy, -tz] if projects else [0, 0, 0]
        rotation = np.eye(3) if rectified or not np.any(r) else np.reshape(r, (3, 3))
        placement = rigid.checked(rigid.compose(rotation, np.array(position)))
        if placement is None:
            raise InputError("the calibration's rectification matrix is no rotation")
        return cls(
            size if all(size) else None,
            tuple(matrix[[0, 1, 0, 1], [0, 1, 2, 2]]),
            () if rectified else tuple(d),
            "plumb_bob" if rectified else model,
            tuple(rigid.to_values(placement)),
        )

    def to_ros(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """CameraInfo's k, d, r and p, flat: `from_ros` reads them back as those of raw images."""
        placement = np.asarray(rigid.from_values(self.placement))
        projection = self.matrix @ np.column_stack([np.eye(3), -placement[:3, 3]])
        distortion = np.array(self.distortion or np.zeros(5))
        return self.matrix.ravel(), distortion, placement[:3, :3].ravel(), projection.ravel()

    @property
    def matrix(self) -> np.ndarray:
        fx, fy, cx, cy = self.intrinsics
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """Project N × 2 rays."""
        if self.distortion and len(rays):
            return self._distorted(rays)[0]
        return rays * self.intrinsics[:2] + self.intrinsics[2:]

    def pixels_per_ray(self, rays: np.ndarray) -> np.ndarray:
        """The derivative of `pixels`: N × 2 × 2."""
        if self.distortion and len(rays):
            return self._distorted(rays)[1]
        return np.broadcast_to(np.diag(self.intrinsics[:2]), (len(rays), 2, 2))

    def _distorted(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pixels, and their derivative by the ray, which is that by the camera's shift in x and y."""
        fisheye, still = self.model == "equidistant", np.zeros(3)
        points = np.column_stack([rays, np.ones(len(rays))])[:, None]
        project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
        pixels, jacobian = project(points, still, still, self.matrix, np.array(self.distortion))
        shift = 11 if fisheye else 3  # the first of its columns
        return pixels[:, 0], jacobian[:, shift : shift + 2].reshape(-1, 2, 2)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Undistort N × 2 pixels. NaN where the model has no inverse, as in a fisheye's corners."""
        pixels = np.ascontiguousarray(pixels, float)
        if not self.distortion or not len(pixels):
            return (pixels - self.intrinsics[2:]) / self.intrinsics[:2]
        arguments = pixels[:, None], self.matrix, np.array(self.distortion)
        if self.model == "equidistant":
            rays = cv2.fisheye.undistortPoints(*arguments)[:, 0]
        else:
            # The default of five iterations leaves the corners of a wide lens pixels off.
            undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # one function from OpenCV 5
            rays = undistort(*arguments, R=None, P=None, criteria=_CONVERGED)[:, 0]
        error = np.abs(self.pixels(rays) - pixels).max(axis=1)
        rays[~((error < _ROUND_TRIP) & (np.hypot(*rays.T) < _MAX_RAY))] = np.nan
        return rays
