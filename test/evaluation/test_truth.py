"""Truth from every source, and the metrics, without a detector."""

import cv2
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import PERIOD_NS, START_NS, encoded, picture
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.evaluation.criteria import Criteria
from dbow_loop.evaluation.gallery import shelves
from dbow_loop.evaluation.metrics import Evaluation
from dbow_loop.evaluation.run import Run
from dbow_loop.evaluation.sources import TruthSource
from dbow_loop.evaluation.tables import tables
from dbow_loop.evaluation.truth import Label, PoseTruth
from dbow_loop.replay import open_input
from dbow_loop.replay.trajectory import poses_from
from dbow_loop.support import rigid

FRAMES, LAP = 60, 40
PAIRS = [(query, query - LAP) for query in range(LAP, FRAMES)]
MOUNTING = rigid.from_values([0.3, 0, 0.5, -0.5, 0.5, -0.5, 0.5])


def body_at(frame):
    turn = 2 * np.pi * frame / LAP
    return rigid.from_motion(np.array([20 * np.cos(turn), 20 * np.sin(turn), 0, 0, 0, turn]))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for frame in range(FRAMES):
        (tmp_path / f"images/{frame}.png").write_bytes(b"")
    return tmp_path / "images"


def truth_of(path, named=None, frame=None, rate=None, topic=None, **criteria):
    recording = open_input(path, topic, rate)
    source = TruthSource(path, recording, Config(), named and str(named), frame)
    records = list(recording.records())
    return source.truth([r.stamp_ns for r in records], [r.camera for r in records], Criteria(**criteria))


def labels(truth, *pairs):
    return truth.labels(*np.array(pairs).T).tolist()


def matrix():
    result = np.zeros((FRAMES, FRAMES), np.uint8)
    result[tuple(np.array(PAIRS).T)] = 1
    return result


WRITERS = {
    "pairs.txt": lambda path: np.savetxt(path, PAIRS, "%d"),
    "swapped.csv": lambda path: np.savetxt(path, np.fliplr(PAIRS), "%d", ",", header="a,b", comments=""),
    "stamps.txt": lambda path: np.savetxt(path, np.add(PAIRS, 0.01), "%.2f"),
    "lower.txt": lambda path: np.savetxt(path, matrix()),
    "symmetric.csv": lambda path: np.savetxt(path, matrix() + matrix().T + np.eye(FRAMES), "%d", ";"),
    "upper.BMP": lambda path: path.write_bytes(encoded(255 * matrix().T, ".bmp")),
    "dense.mat": lambda path: scipy.io.savemat(path, {"truth": matrix().astype(float), "note": "x"}),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"truth": scipy.sparse.csc_matrix(matrix() * 1.0)}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_pairs_and_matrices_agree(name, folder):
    WRITERS[name](folder.parent / name)
    truth = truth_of(folder, folder.parent / name, band_frames=2)
    assert truth.partners.tolist() == [-1] * LAP + list(range(FRAMES - LAP))
    pairs = (45, 5), (45, 9), (45, 10), (38, 0), (37, 0), (45, 35), (45, 34), (45, -1)
    expected = "LOOP NEAR FALSE NEAR FALSE RECENT FALSE UNKNOWN"
    assert labels(truth, *pairs) == [Label[name] for name in expected.split()]


def test_a_graded_matrix_is_taken_as_it_is(folder):
    graded = 255 * matrix() + 64 * np.triu(np.ones_like(matrix()), -3)
    graded[45, 20] = 128
    cv2.imwrite(str(folder.parent / "graded.png"), graded)
    assert labels(truth_of(folder, folder.parent / "graded.png"), (45, 5), (45, 6), (45, 20), (45, 42)) == [
        255,
        0,
        128,
        64,
    ]


@pytest.mark.parametrize(
    ("rows", "rate", "message"),
    [
        ([(FRAMES, 20)], None, "line 1: 60 is no frame"),
        ([(1.7e9, 1.7e9 + 20)], None, "stamp of no image"),
        ([(50, 10, 0.9)], None, "3 columns .* pairs has 2"),
        (matrix()[1:, 1:], None, "59×59, but the input has 60"),
        (1 - matrix(), None, "most pairs"),
        ([body_at(frame)[:3].ravel() for frame in range(50)], None, "50 poses without stamps"),
        ([[frame / 10, *rigid.to_values(body_at(frame))] for frame in range(FRAMES)], None, "--rate"),
        ([[1e3 + frame, *rigid.to_values(body_at(frame))] for frame in range(FRAMES)], 1, "do not overlap"),
    ],
)
def test_truth_that_does_not_fit_is_an_error(rows, rate, message, folder):
    np.savetxt(folder.parent / "truth.txt", rows, "%.12g")
    with pytest.raises(InputError, match=message):
        truth_of(folder, folder.parent / "truth.txt", rate=rate)


@pytest.mark.parametrize(("rows", "why"), [("none", "no row of numbers"), ("1 0 0 0 " * 3, "3×4 matrix")])
def test_pairs_do_without_a_faulty_trajectory_in_the_folder(rows, why, folder):
    (folder / "groundtruth.txt").write_text(rows)
    (folder.parent / "pairs.txt").write_text("50 10")
    truth = truth_of(folder, folder.parent / "pairs.txt")
    assert (np.flatnonzero(truth.wanted).tolist(), truth.poses) == ([50], {})
    assert why in truth.source


def test_a_trajectory_is_found_and_its_gaps_are_not_judged(folder):
    rows = [
        [frame, *rigid.to_values(body_at(frame))]
        for frame in np.arange(0, FRAMES, 0.5)
        if not 49 < frame < 54
    ]
    np.savetxt(folder / "groundtruth.txt", rows)
    truth = truth_of(folder, rate=1)
    assert "within 2 m and 30°" in truth.rule
    assert "4 of 60 frames have no pose" in truth.rule
    assert np.flatnonzero(truth.wanted).tolist() == [*range(40, 50), *range(54, 60)]
    assert labels(truth, (45, 5), (45, 7), (45, 8), (51, 11)) == [
        Label.LOOP,
        Label.NEAR,
        Label.FALSE,
        Label.UNKNOWN,
    ]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([0.01, 0.1, 0.5]))
def test_the_pose_search_finds_what_comparing_all_pairs_does(seed, step):
    random, count = np.random.default_rng(seed), 200
    places, turns = np.cumsum(random.normal(0, step, (2, count, 3)), axis=1)
    turns = Rotation.from_rotvec(turns / 4)
    poses = poses_from(np.c_[places, turns.as_quat()])
    truth = PoseTruth(np.arange(count) * 10**9, poses, poses, Criteria(distance=0.8))
    for query in range(count):
        close = np.linalg.norm(places - places[query], axis=1) <= 0.8
        close &= (turns * turns[query].inv()).magnitude() <= np.radians(30)
        left = np.flatnonzero(~close[:query]).max(initial=0)
        loops = np.flatnonzero(close[: max(0, min(left, query - 10))])
        assert truth.partners[query] in (loops if len(loops) else [-1])
        assert np.array_equal(
            np.flatnonzero(truth.labels(np.full(query, query), np.arange(query)) == 255), loops
        )


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    """Two cameras, and the same motion as odometry, as poses and as TF at another rate."""
    store, path = get_typestore(Stores.ROS2_HUMBLE), tmp_path_factory.mktemp("truth") / "bag"

    def new(kind, *fields):
        return store.types[kind.replace("/", "/msg/") if "/" in kind else f"geometry_msgs/msg/{kind}"](
            *fields
        )

    def header(frame, name):
        stamp = new("builtin_interfaces/Time", *divmod(START_NS + round(frame * PERIOD_NS), 10**9))
        return new("std_msgs/Header", stamp, name)

    def parts(pose, kind):
        values = rigid.to_values(pose)
        return new(kind, *values[:3]), new("Quaternion", *values[3:])

    def tf(frame, *links):
        moves = [
            new("TransformStamped", header(frame, parent), child, new("Transform", *parts(pose, "Vector3")))
            for parent, child, pose in links
        ]
        return new("tf2_msgs/TFMessage", moves)

    image = np.frombuffer(encoded(picture(0)), np.uint8)
    still = new("TwistWithCovariance", new("Twist", *[new("Vector3", 0, 0, 0)] * 2), np.zeros(36))
    messages = [("/tf_static", tf(0, ("base", "eye", MOUNTING), ("base", "rear", rigid.inverse(MOUNTING))))]
    for frame in np.arange(0, FRAMES, 0.5):
        pose = new("Pose", *parts(body_at(frame), "Point"))
        odometry = header(frame, "odom"), "base", new("PoseWithCovariance", pose, np.zeros(36)), still
        messages += [
            ("/odom", new("nav_msgs/Odometry", *odometry)),
            ("/mocap/pose", new("PoseStamped", header(frame, "map"), pose)),
            ("/tf", tf(frame, ("map", "odom", np.eye(4)), ("odom", "base", body_at(frame)))),
        ]
        for camera in ("eye", "rear") if frame % 1 == 0 else ():
            messages.append(
                (f"/{camera}", new("sensor_msgs/CompressedImage", header(frame, camera), "png", image))
            )
    with rosbag2.Writer(path, version=8) as writer:
        kinds = {topic: message.__msgtype__ for topic, message in messages}
        connections = {
            topic: writer.add_connection(topic, kind, typestore=store) for topic, kind in kinds.items()
        }
        for order, (topic, message) in enumerate(messages):
            writer.write(connections[topic], order, store.serialize_cdr(message, kinds[topic]))
    return path


@pytest.mark.parametrize(("topic", "frame"), [(None, "base"), ("odom", None), ("/tf", None), ("/tf", "base")])
def test_a_bag_gives_the_poses_of_the_camera(topic, frame, bag):
    truth = truth_of(bag, topic, frame, topic="/eye", distance=1, recent=0.5)
    assert truth.source.startswith("/mocap/pose" if topic is None else f"/{topic.strip('/')}")
    np.testing.assert_allclose(
        truth.poses["camera"], [body_at(each) @ MOUNTING for each in range(FRAMES)], atol=1e-6
    )
    assert truth.partners[LAP:].tolist() == list(range(FRAMES - LAP))


def test_each_camera_of_a_rig_has_its_own_pose(bag):
    truth = truth_of(bag, "/tf", topic=["/eye", "/rear"], distance=1, recent=0.5)
    cameras = [record.camera for record in open_input(bag, ["/eye", "/rear"]).records()]
    rear = truth.poses["camera"][np.array(cameras) == "rear"]
    np.testing.assert_allclose(rear[7], body_at(7) @ rigid.inverse(MOUNTING), atol=1e-6)
    assert truth.wanted.sum() == 2 * (FRAMES - LAP)


def test_a_wrong_topic_or_frame_lists_the_right_ones(bag):
    with pytest.raises(InputError, match="one of /mocap/pose, /odom, /tf with"):
        truth_of(bag, "/pose", topic="/eye")
    with pytest.raises(InputError, match="from base, eye, odom, rear"):
        truth_of(bag, "/tf", "camera", topic="/eye")


def test_the_metrics_of_a_small_run(folder):
    np.savetxt(folder.parent / "pairs.txt", [(30, 2), (31, 3), (32, 4), (50, 9)], "%d")
    rows = ["31,3,5", "32,4,4", "40,20,3", "30,2,2", "50,45,9", "50,9,1", "41,21,1"]
    (folder.parent / "candidates.csv").write_text("\n".join(["query_index,match_index,score", *rows]))
    (folder.parent / "loops.csv").write_text("\n".join(["query_index,match_index,score", *rows[:3], rows[4]]))
    run = Run.load(folder.parent, open_input(folder))
    metrics = Evaluation(run, truth_of(folder, folder.parent / "pairs.txt")).metrics()
    expected = {
        "precision": 66.7,
        "recall": 50,
        "false_loops": 1,
        "recent_loops": 1,
        "max_recall_at_full_precision": 50,
        "average_precision": round(25 * (1 + 1 + 3 / 4 + 4 / 6), 1),
        "highest_wrong_score": 3,
        "revisits_found": 1,
    }
    assert {key: metrics[key] for key in expected} == expected
    assert [revisit["delay_seconds"] for revisit in metrics["revisits"]] == [1, None]


def test_late_loops_count_until_15_frames_and_retracted_false_ones_stay_false(folder):
    np.savetxt(folder.parent / "pairs.txt", [(30, 2), (31, 3), (32, 4), (33, 5)], "%d")
    header = "query_index,match_index,reported_index\n"
    (folder.parent / "loops.csv").write_text(header + "33,5,33\n31,3,46\n30,2,46\n")
    (folder.parent / "retracted.csv").write_text(header + "32,4,32\n40,20,40\n")
    evaluation = Evaluation(
        Run.load(folder.parent, open_input(folder)), truth_of(folder, folder.parent / "pairs.txt")
    )
    metrics = evaluation.metrics()
    expected = {"recall": 50, "recall_at_once": 25, "false_loops": 1, "false_but_retracted": 1}
    assert {key: metrics[key] for key in expected} == expected
    assert metrics["revisits"][0]["delay_frames"] == 3
    assert [row[0] for row in tables([metrics])["Results"][:2]] == [
        "Revisits found",
        "Recall among keyframes",
    ]
    assert (40, 20) in [card[:2] for shelf in shelves(evaluation) for card in shelf.cards]


def test_eurocs_truth_is_of_the_body_wherever_it_lies(folder):
    values = np.array([rigid.to_values(body_at(frame)) for frame in range(FRAMES)])
    rows = np.c_[np.arange(FRAMES) * 1e9, values[:, [0, 1, 2, 6, 3, 4, 5]], np.zeros((FRAMES, 9))]
    np.savetxt(folder.parent / "moved.csv", rows, "%.9f", ",")
    assert set(truth_of(folder, folder.parent / "moved.csv", rate=1).poses) == {"body"}
