"""The tables that the node publishes as PointCloud2. Each is defined once, here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbow_loop.config import PARAMETERS
from dbow_loop.result import Evidence, KeyframeInfo, Loop, PoseKind
from dbow_loop.support import rigid

_FRAMES = PARAMETERS["pose_frame"].choices or ()
_POSE = "tx ty tz qx qy qz qw"
_ODOMETRY = " ".join(f"odom_{name}" for name in _POSE.split())


@dataclass(frozen=True)
class Columns:
    """Neighbouring columns that share a type and a description."""

    names: str  # separated by spaces
    type: str
    help: str
    count: int = 1


def _dtype(table: Sequence[Columns]) -> np.dtype:
    return np.dtype(
        [(name, c.type, (c.count,) if c.count > 1 else ()) for c in table for name in c.names.split()],
        align=True,
    )


def _numbered(names: Sequence[str]) -> str:
    return ", ".join(f"{number} {name.lower()}" for number, name in enumerate(names))


LOOP_COLUMNS = (
    Columns("query_id match_id", "uint32", "The keyframes' ids."),
    Columns("query_session match_session", "uint32", "Their sessions."),
    Columns("query_camera match_camera", "uint32", "Their cameras, numbered in order of appearance."),
    Columns("query_index match_index", "uint32", "Positions among the frames that their sessions processed."),
    Columns("query_sec match_sec", "int32", "Their stamps: whole seconds."),
    Columns("query_nanosec match_nanosec", "uint32", "Their stamps: nanoseconds."),
    Columns("score", "float64", "At least `min_score`; higher is safer."),
    Columns("inliers", "uint32", "The loop's rows in `~/matches`."),
    Columns("evidence", "uint8", f"What the loop rests on: {_numbered([e.name for e in Evidence])}."),
    Columns("pose", "uint8", f"The kind of pose: {_numbered([kind.name for kind in PoseKind])}."),
    Columns("pose_frame", "uint8", f"What the pose joins: {_numbered(_FRAMES)}."),
    Columns(_POSE, "float64", "The query in the match's frame. A direction has length 1."),
    Columns("covariance", "float64", "A metric pose's covariance: 6×6, row by row, translation first.", 36),
    Columns(_ODOMETRY, "float64", "The odometry pose stored with the match, in its own session's frame."),
)
MATCH_COLUMNS = (
    Columns("query_id match_id", "uint32", "The loop that the row belongs to."),
    Columns("query_u query_v", "float32", "The pixel in the query image, at its original size."),
    Columns("match_u match_v", "float32", "The pixel in the matched image."),
)
LOOP_DETAILS = _dtype(LOOP_COLUMNS)
MATCHES = _dtype(MATCH_COLUMNS)


def loop_details(loops: Sequence[Loop], pose_frame: str) -> np.ndarray:
    """Return one row per loop. What is unknown is NaN."""
    rows = np.zeros(len(loops), LOOP_DETAILS)
    rows["pose_frame"] = _FRAMES.index(pose_frame)
    for row, loop in zip(rows, loops, strict=True):
        _identify(row, "query", loop.query)
        _identify(row, "match", loop.match)
        row["score"], row["inliers"], row["evidence"] = loop.score, loop.inliers, loop.evidence
        row["pose"], row["covariance"] = loop.pose.kind, loop.pose.covariance.ravel()
        odometry = np.full(7, np.nan) if loop.match_odometry is None else rigid.to_values(loop.match_odometry)
        for name, value in zip(f"{_POSE} {_ODOMETRY}".split(), (*loop.pose.values, *odometry), strict=True):
            row[name] = value
    return rows


def matches(loops: Sequence[Loop]) -> np.ndarray:
    """Return one row per inlier correspondence."""
    rows = np.zeros(sum(loop.inliers for loop in loops), MATCHES)
    start = 0
    for loop in loops:
        part = rows[start : start + loop.inliers]
        part["query_id"], part["match_id"] = loop.query.id, loop.match.id
        part["query_u"], part["query_v"] = loop.query_pixels.reshape(-1, 2).T
        part["match_u"], part["match_v"] = loop.match_pixels.reshape(-1, 2).T
        start += loop.inliers
    return rows


def _identify(row: np.void, role: str, keyframe: KeyframeInfo) -> None:
    for name in ("id", "session", "camera", "index"):
        row[f"{role}_{name}"] = getattr(keyframe, name)
    row[f"{role}_sec"], row[f"{role}_nanosec"] = divmod(keyframe.stamp_ns, 10**9)
