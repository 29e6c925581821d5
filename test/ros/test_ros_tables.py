"""The tables and the picture of a loop."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dbow_loop.result import Evidence, KeyframeInfo, Loop, Pose, PoseKind
from dbow_loop.ros import tables
from dbow_loop.verification.drawing import draw_match

QUERY = KeyframeInfo(70, 2, 1, "rear", 1_700_000_000_999_999_999, 300, (1920, 1080))
MATCH = KeyframeInfo(5, 1, 0, "front", -1, 20, (640, 480))
NO_PIXELS = np.zeros((0, 2), np.float32)
BY_FEATURES = Loop(QUERY, MATCH, 2.5, Evidence.FEATURES, np.float32([[1440, 270]]), np.float32([[160, 360]]))
BY_APPEARANCE = Loop(QUERY, MATCH, 1.25, Evidence.APPEARANCE, NO_PIXELS, NO_PIXELS)


def test_a_row_holds_both_identities_and_nan_for_the_unknown():
    first, second = tables.loop_details([BY_FEATURES, BY_APPEARANCE], "camera")
    names = ("id", "session", "camera", "index", "sec", "nanosec")
    assert [first[f"query_{name}"] for name in names] == [70, 2, 1, 300, 1_700_000_000, 999_999_999]
    assert [first[f"match_{name}"] for name in names] == [5, 1, 0, 20, -1, 999_999_999]
    assert [second[name] for name in ("score", "inliers", "evidence")] == [1.25, 0, Evidence.APPEARANCE]
    assert first["pose"] == PoseKind.NONE
    assert np.isnan([first["tx"], first["qw"], first["odom_qw"], *first["covariance"]]).all()


def test_a_direction_is_in_the_table_but_is_no_position_of_the_path():
    pytest.importorskip("rclpy")
    from dbow_loop.ros.messages import keyframe_header, to_path

    turn = np.array([[0, -1, 0, 0.6], [1, 0, 0, 0.8], [0, 0, 1, 0], [0, 0, 0, 1]])
    covariance = np.arange(36.0).reshape(6, 6)
    poses = Pose(PoseKind.DIRECTION, turn), Pose(PoseKind.METRIC, turn, covariance)
    loops = [replace(BY_FEATURES, pose=pose, match_odometry=np.eye(4)) for pose in poses]
    rows = tables.loop_details(loops, "body")
    assert rows[["pose", "pose_frame", "ty", "odom_qw"]].tolist() == [(1, 1, 0.8, 1), (2, 1, 0.8, 1)]
    assert rows["covariance"][1].tolist() == list(range(36))
    direction, metric = (pose.pose for pose in to_path(keyframe_header(QUERY), loops).poses)
    assert np.isnan(direction.position.y)
    assert metric.position.y == 0.8
    assert direction.orientation.z == metric.orientation.z == pytest.approx(0.5**0.5)


def test_matches_have_a_row_per_inlier():
    assert tables.matches([BY_APPEARANCE, BY_FEATURES]).tolist() == [(70, 5, 1440, 270, 160, 360)]


@pytest.mark.parametrize("table", [tables.LOOP_COLUMNS, tables.MATCH_COLUMNS])
def test_the_manual_lists_the_columns(table):
    lines = ["| Columns | Type | Meaning |", "|---|---|---|"]
    for columns in table:
        kind = columns.type if columns.count == 1 else f"{columns.count} × {columns.type}"
        lines.append(f"| `{columns.names}` | {kind} | {columns.help} |")
    expected = "\n".join(lines) + "\n\n"
    assert expected in (Path(__file__).parents[2] / "docs" / "node.md").read_text("utf-8"), expected


def test_sensor_msgs_py_reads_the_tables():
    read_points = pytest.importorskip("sensor_msgs_py.point_cloud2").read_points
    from dbow_loop.ros.messages import keyframe_header, to_cloud

    header, loops = keyframe_header(QUERY), [BY_FEATURES, BY_APPEARANCE]
    details = read_points(to_cloud(header, tables.loop_details(loops, "camera")))
    assert details[["query_nanosec", "score"]].tolist() == [(999_999_999, 2.5), (999_999_999, 1.25)]
    assert np.isnan(details["covariance_35"]).all()
    assert read_points(to_cloud(header, tables.matches(loops))).tolist() == [(70, 5, 1440, 270, 160, 360)]
    assert len(read_points(to_cloud(header, tables.matches([BY_APPEARANCE])))) == 0


def test_the_picture_joins_the_matched_spots_of_images_of_different_shapes():
    query, match = np.zeros((2, 256, 256), np.uint8)
    query[60:68, 188:196] = match[188:196, 60:68] = 255
    plain, marked = (draw_match(loop, query, match)[30:-30] for loop in (BY_APPEARANCE, BY_FEATURES))
    green = marked[..., 1].astype(int) - marked[..., 0] > 100
    columns = np.flatnonzero(green.any(axis=0))
    for column in (columns[0], columns[-1]):
        assert plain[green[:, column], column].min() > 200
    assert (plain[..., 0] == plain[..., 1]).all()
