"""The picture of a loop."""

import cv2
import numpy as np

from dbow_loop.result import KeyframeInfo, Loop

_HEIGHT = 360
_WIDTHS = (200, 1200)  # the least has room for a caption
_CAPTION_HEIGHT = 26
_MOST_LINES = 40  # more would hide the images
_GREEN, _WHITE = (60, 230, 60), (255, 255, 255)


def draw_match(
    loop: Loop, query_thumbnail: np.ndarray | None, match_thumbnail: np.ndarray | None
) -> np.ndarray:
    """Return a BGR picture: the query left, the match right, and their inliers marked and joined."""
    left, starts = _side(query_thumbnail, loop.query, loop.query_pixels, "now")
    right, ends = _side(match_thumbnail, loop.match, loop.match_pixels, "before")
    picture = np.vstack([np.hstack([left, right]), _caption(_verdict(loop), left.shape[1] + right.shape[1])])
    ends[:, 0] += left.shape[1]
    every = -(-loop.inliers // _MOST_LINES)
    for number, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        for point in (start, end):
            cv2.circle(picture, point, 2, _GREEN, cv2.FILLED, cv2.LINE_AA)
        if number % every == 0:
            cv2.line(picture, start, end, _GREEN, 1, cv2.LINE_AA)
    return picture


def _side(
    thumbnail: np.ndarray | None, keyframe: KeyframeInfo, pixels: np.ndarray, role: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the thumbnail in its image's proportions, under a caption, and where `pixels` fall on it."""
    if thumbnail is None:  # a front end gave features only
        thumbnail = np.zeros((1, 1), np.uint8)
    size = (int(np.clip(_HEIGHT * keyframe.size[0] / keyframe.size[1], *_WIDTHS)), _HEIGHT)
    image = cv2.cvtColor(cv2.resize(thumbnail, size, interpolation=cv2.INTER_CUBIC), cv2.COLOR_GRAY2BGR)
    caption = _caption(f"{role}: keyframe {keyframe.id}, {keyframe.stamp_ns / 1e9:.2f} s", size[0])
    points = (pixels.reshape(-1, 2) + 0.5) * size / keyframe.size - 0.5 + (0, _CAPTION_HEIGHT)
    return np.vstack([caption, image]), points.round().astype(int)


def _verdict(loop: Loop) -> str:
    return f"score {loop.score:.2f}, {loop.inliers} inliers, by {loop.evidence.name.lower()}"


def _caption(text: str, width: int) -> np.ndarray:
    strip = np.zeros((_CAPTION_HEIGHT, width, 3), np.uint8)
    cv2.putText(strip, text, (6, _CAPTION_HEIGHT - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _WHITE, 1, cv2.LINE_AA)
    return strip
