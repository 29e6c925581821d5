"""Poses through `dbow-loop run`, from bags and from the data sets' folders."""

import csv

import cv2
import numpy as np
import pytest
from pose_messages import Messages
from test_poses import POSES, SECOND_LAP, TIMES, frames_of

from benchmarks.rendered_rig import MOUNTING
from dbow_loop.cli.main import main
from dbow_loop.errors import InputError
from dbow_loop.inputs.topics import Auxiliary
from dbow_loop.replay import open_input
from dbow_loop.support import rigid

M = Messages()
STAMPS = [round((100 + seconds) * 1e9) for seconds in TIMES]


def stamped(source):
    return zip(STAMPS, frames_of(source), strict=True)


def run(path, *options):
    out = path.parent / "out"
    assert main(["run", str(path), "--out", str(out), *map(str, options)]) == 0
    with (out / "loops.csv").open() as file:
        return list(csv.DictReader(file))


def assert_metric(rows, poses=POSES):
    metric = [row for row in rows if row["pose"] == "metric"]
    assert len(metric) >= max(4, 0.8 * len(rows))
    for row in metric:
        pose = rigid.from_values([float(row[name]) for name in ("tx", "ty", "tz", "qx", "qy", "qz", "qw")])
        truth = rigid.inverse(poses[int(row["match_index"])]) @ poses[int(row["query_index"])]
        assert (rigid.lengths(rigid.between(pose, truth)) < [0.06, 0.015]).all()
        assert 0 < float(row["cov_55"]) < 1e-3


def test_a_bag_with_late_depth(tmp_path, capsys):
    messages, late = [], []
    for stamp, frame in stamped("depth"):
        depth = bytes(12) + cv2.imencode(".png", (1000 * frame.depth).astype(np.uint16))[1].tobytes()
        messages += [("/cam/color/image_raw", M.image(stamp, frame.image)), *late]
        messages += [("/cam/color/camera_info", M.info(stamp, frame.calibration))]
        late = [
            (
                "/cam/aligned_depth/image_raw/compressedDepth",
                M.compressed(stamp, "16UC1; compressedDepth", depth),
            )
        ]
    bag = M.write_bag(tmp_path / "bag", messages + late)
    assert_metric(run(bag, "--all-frames"))
    assert "With /cam/color/camera_info, /cam/aligned_depth" in capsys.readouterr().out
    assert "metric" not in {row["pose"] for row in run(bag, "--depth", "none")}


def test_a_ros1_stereo_bag_with_a_map(tmp_path):
    ros1, messages = Messages(ros1=True), []
    for stamp, frame in stamped("stereo"):
        for side, image, lens in (
            ("left", frame.image, frame.calibration),
            ("right", frame.right, frame.right_calibration),
        ):
            messages.append((f"/{side}/image_rect", ros1.image(stamp, image, side)))
            messages.append((f"/{side}/camera_info", ros1.info(stamp, lens, side)))
    bag = ros1.write_bag(tmp_path / "stereo.bag", messages)
    assert_metric(run(bag, "--map", tmp_path / "map.db"))
    again = [row for row in run(bag, "--map", tmp_path / "map.db") if row["match_session"] == "0"]
    assert {row["query_session"] for row in again} == {"1"}
    assert_metric(again)


def test_a_bag_with_odometry_tf_static_and_triggers(tmp_path):
    messages, half = [], rigid.from_motion(np.array([0.1, 0, 0.5, 0, 0, 1]))
    picked = [stamp for index, stamp in enumerate(STAMPS) if index % 5 != 2]
    for stamp, frame in stamped("odometry"):
        messages += [
            ("/cam/image", M.image(stamp, frame.image)),
            ("/odom", M.odometry(stamp, frame.odometry)),
        ]
        messages += [("/cam/camera_info", M.info(stamp, frame.calibration))]
        messages += [("/slam/keyframes", M.header(stamp))] * (stamp in picked)
    links = M.transforms(("base", "mast", half), ("mast", "eye", rigid.inverse(half) @ MOUNTING))
    bag = M.write_bag(tmp_path / "bag", [*messages, ("/tf_static", links)])
    rows = run(bag, "--trigger", "/slam/keyframes", "-p", "pose_frame:=body")
    assert_metric(rows, [pose @ rigid.inverse(MOUNTING) for pose in POSES])
    ends = {int(row[side].replace(".", "")) for row in rows for side in ("query_stamp", "match_stamp")}
    assert ends <= set(picked)


def test_a_bag_of_features(tmp_path):
    messages = [("/camera_info", M.info(0, frames_of("landmarks")[0].calibration))]
    messages += [("/features", M.cloud(stamp, frame.features)) for stamp, frame in stamped("landmarks")]
    assert_metric(run(M.write_bag(tmp_path / "bag", messages), "--all-frames"))


def test_two_robots_with_the_same_frame_id(tmp_path):
    messages = []
    for index, (stamp, frame) in enumerate(stamped("depth")):
        robot = "/one" if index < SECOND_LAP else "/two"
        messages += [
            (f"{robot}/image", M.image(stamp, frame.image)),
            (f"{robot}/depth", M.image(stamp, frame.depth)),
        ]
        messages += [(f"{robot}/camera_info", M.info(stamp, frame.calibration))]
        far = rigid.compose(np.eye(3), np.array([500 * (robot == "/two"), 0, 0]))
        messages += [(f"{robot}/odom", M.odometry(stamp, far @ POSES[index], "eye"))]
    rows = run(M.write_bag(tmp_path / "bag", messages), "--topic", "/one/image", "--topic", "/two/image")
    assert_metric(rows)
    assert {(row["query_camera"], row["match_camera"]) for row in rows} == {("1", "0")}


def test_which_topics_go_with_a_camera(tmp_path):
    image, odometry = M.image(1, np.zeros((2, 2), np.uint8)), M.odometry(1, np.eye(4))
    images = ("/a/rgb/image", "/a/depth/image", "/a/depth_registered/image", "/b/image")
    poses = ("/ground_truth/odom", "/b/odom")
    bag = M.write_bag(
        tmp_path / "bag", [(name, image) for name in images] + [(name, odometry) for name in poses]
    )
    assert open_input(bag, "/a/rgb/image").auxiliaries == ["/a/depth_registered/image"]
    assert open_input(bag, "/b/image").auxiliaries == ["/b/odom"]
    with pytest.raises(InputError, match=r"choose one with --odometry: /b/odom"):
        open_input(bag, "/b/image", named={Auxiliary.ODOMETRY: ["/odom"]})
    with pytest.raises(InputError, match="once for each"):
        open_input(bag, ["/a/rgb/image", "/b/image"], named={Auxiliary.DEPTH: ["/a/depth/image"]})


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), image)


def test_a_tum_folder(tmp_path, capsys):
    folder, lens = tmp_path / "tum", frames_of("depth")[0].calibration
    for name, offset in (("rgb", 0), ("depth", 0.012)):
        for index, frame in enumerate(frames_of("depth")):
            save(
                folder / name / f"{index}.png",
                (5000 * frame.depth).astype(np.uint16) if offset else frame.image,
            )
        (folder / f"{name}.txt").write_text(
            "".join(f"{t + offset} {name}/{i}.png\n" for i, t in enumerate(TIMES))
        )
    text = f"image_width: {lens.size[0]}\nimage_height: {lens.size[1]}\ndistortion_coefficients: []\n"
    (folder / "camera.yaml").write_text(text)
    assert {row["pose"] for row in run(folder)} == {"none"}
    assert "has no camera_matrix" in capsys.readouterr().err
    (folder / "camera.yaml").write_text(f"{text}camera_matrix: {lens.matrix.ravel().tolist()}\n")
    assert_metric(run(folder))


def test_a_euroc_folder(tmp_path):
    for camera, image, lens in (("cam0", "image", "calibration"), ("cam1", "right", "right_calibration")):
        folder, lens = tmp_path / "euroc/mav0" / camera, getattr(frames_of("stereo")[0], lens)
        for stamp, frame in stamped("stereo"):
            save(folder / f"data/{stamp}.png", getattr(frame, image))
        (folder / "data.csv").write_text("".join(f"{stamp},{stamp}.png\n" for stamp in STAMPS))
        (folder / "sensor.yaml").write_text(
            f"%YAML:1.0\nT_BS: {{data: {(MOUNTING @ rigid.from_values(lens.placement)).ravel().tolist()}}}\n"
            f"resolution: {list(lens.size)}\nintrinsics: {list(lens.intrinsics)}\n"
            "distortion_model: radial-tangential\ndistortion_coefficients: [0, 0, 0, 0]\n"
        )
    assert_metric(
        run(tmp_path / "euroc", "-p", "pose_frame:=body"), [p @ rigid.inverse(MOUNTING) for p in POSES]
    )


def test_a_kitti_folder_with_stereo_or_a_trajectory(tmp_path, capsys):
    folder, first = tmp_path / "kitti", frames_of("stereo")[0]
    for index, frame in enumerate(frames_of("stereo")):
        save(folder / f"image_0/{index:06}.png", frame.image)
        save(folder / f"image_1/{index:06}.png", frame.right)
    np.savetxt(folder / "times.txt", TIMES, "%e")
    rows = (" ".join(map(str, lens.to_ros()[3])) for lens in (first.calibration, first.right_calibration))
    (folder / "calib.txt").write_text("P0: {}\nP1: {}\n".format(*rows))
    assert_metric(run(folder))

    poses, mono = tmp_path / "odometry.txt", ("--all-frames", "--right", "none", "--odometry")
    np.savetxt(poses, [pose[:3].ravel() for pose in POSES])
    assert "metric" not in {row["pose"] for row in run(folder, *mono, poses)}
    assert "mounting is unknown" in capsys.readouterr().out
    np.savetxt(
        poses, [[seconds, *rigid.to_values(pose)] for seconds, pose in zip(TIMES, POSES, strict=True)], "%f"
    )
    assert_metric(run(folder, *mono, poses, "-p", "mounting:=0 0 0 0 0 0 1"))
    np.savetxt(poses, [pose[:3].ravel() for pose in POSES[1:]])
    with pytest.raises(InputError, match="29 poses without stamps for 30 frames"):
        open_input(folder, named={Auxiliary.ODOMETRY: [str(poses)]})
