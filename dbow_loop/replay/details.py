"""The rows of frames.csv and matches.csv, which let a run be explained after it has ended."""

import re

import numpy as np

from dbow_loop.replay.stamps import format_stamp
from dbow_loop.result import Loop, Result

FRAMES, MATCHES = "frames.csv", "matches.csv"
FRAME_COLUMNS = (
    *("name", "frame_id", "stamp", "session", "index", "width", "height"),
    *("stage", "parameter", "reason", "milliseconds"),
)
MATCH_COLUMNS = ("query_session", "query_index", "match_session", "match_index", "pixels")

_KEPT_MATCHES = 40  # enough to draw


def frame_row(name: str, result: Result) -> dict[str, object]:
    row: dict[str, object] = {
        "name": as_text(name),
        "frame_id": as_text(result.frame_id),
        "stamp": format_stamp(result.stamp_ns),
        "milliseconds": " ".join(f"{step}={1000 * spent:.3f}" for step, spent in result.seconds.items()),
    }
    if keyframe := result.keyframe:
        width, height = keyframe.size
        row |= {"session": keyframe.session, "index": keyframe.index, "width": width, "height": height}
    if reason := result.reason:
        row |= {"stage": reason.stage.value, "parameter": reason.parameter, "reason": reason}
    return row


def match_row(loop: Loop) -> dict[str, object]:
    """A sample of the inliers, each as x y in the query and x y in the match."""
    pixels = np.hstack([loop.query_pixels, loop.match_pixels])[:: -(-loop.inliers // _KEPT_MATCHES) or 1]
    text = " ".join(map(str, pixels.round().clip(0).astype(int).ravel().tolist()))
    cells = loop.query.session, loop.query.index, loop.match.session, loop.match.index, text
    return dict(zip(MATCH_COLUMNS, cells, strict=True))


def as_text(name: str) -> str:
    """A name may be in any encoding, and a spreadsheet would run some as formulas."""
    return re.sub(r"^(?=[-+=@\s])", "'", name.encode(errors="replace").decode())
