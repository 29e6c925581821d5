"""`run` and `eval` with odometry: the trajectory, its errors, and a second day in the first one's map."""

import json

import numpy as np
import pytest

pytest.importorskip("gtsam")

from recordings import encoded

from dbow_loop.cli.main import main
from dbow_loop.replay.output import tum_text
from dbow_loop.replay.rendered import camera_matrix, walk, with_odometry
from dbow_loop.replay.trajectory import read_trajectory
from dbow_loop.support import rigid

SIZE, RATE, DAY_NS = (400, 300), 2, 86400 * 10**9


def write_day(folder, route, frames, day):
    """A TUM folder with the body's true poses, and odometry from its own origin."""
    (folder / "rgb").mkdir(parents=True)
    stamps = [route.frames[i].stamp_ns + (20000 + day) * DAY_NS for i in frames]
    for stamp, i in zip(stamps, frames, strict=True):
        (folder / f"rgb/{stamp}.png").write_bytes(encoded(route.frames[i].image()))
    (folder / "rgb.txt").write_text("".join(f"{stamp / 1e9:.1f} rgb/{stamp}.png\n" for stamp in stamps))
    origin = rigid.inverse(route.frames[frames[0]].odometry)
    (folder / "wheels.tum").write_text(
        tum_text(zip(stamps, (origin @ route.frames[i].odometry for i in frames), strict=True))
    )
    (folder / "groundtruth.txt").write_text(
        tum_text(zip(stamps, (route.poses[i] for i in frames), strict=True))
    )
    camera = {
        "image_width": SIZE[0],
        "distortion_coefficients": {"data": [0] * 5},
        "image_height": SIZE[1],
        "camera_matrix": {"data": camera_matrix(SIZE).ravel().tolist()},
    }
    (folder / "lens.yaml").write_text(json.dumps(camera))
    return folder


def evaluate(folder, out, *more):
    rig = "-p", f"calibration:={folder / 'lens.yaml'}", "-p", "mounting:=0 0 0 -0.5 0.5 -0.5 0.5"
    words = "eval", folder, "--odometry", folder / "wheels.tum", "--truth-frame", "body", *rig, "--out", out
    assert main(list(map(str, (*words, *more)))) == 0
    return json.loads((out / "metrics.json").read_text())


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    root, route = tmp_path_factory.mktemp("days"), with_odometry(walk(RATE, SIZE, laps=1.8), SIZE)
    first, second = (
        write_day(root / "first", route, range(62), 0),
        write_day(root / "second", route, range(70, 82), 1),
    )
    return first, second, root, evaluate(first, root / "out", "--map", root / "site.db")


def test_the_trajectory_has_every_frame_and_a_smaller_error(days):
    _, _, root, metrics = days
    assert metrics["frames_with_pose"] == len(read_trajectory(root / "out/trajectory.tum").poses) == 62
    assert metrics["trajectory_error"] < metrics["odometry_error"] / 3
    assert "Path before and after" in (root / "out/report.html").read_text()


@pytest.mark.parametrize("name", ["trajectory", "odometry"])
def test_evo_reads_the_files_and_finds_the_same_error(days, name, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # evo writes its settings there
    files = pytest.importorskip("evo.tools.file_interface")
    first, _, root, metrics = days
    true, ours = map(files.read_tum_trajectory_file, (first / "groundtruth.txt", root / f"out/{name}.tum"))
    ours.align(true)
    error = np.sqrt(np.mean(np.sum((ours.positions_xyz - true.positions_xyz) ** 2, axis=1)))
    assert ours.check()[0] and metrics[f"{name}_error"] == pytest.approx(error, abs=1e-5)


@pytest.mark.parametrize("truth", ["recording", "file", "both days in one", "none"])
def test_a_second_day_is_scored_against_the_truth_of_the_first(days, truth, tmp_path, capsys):
    first, second, root, _ = days
    (tmp_path / "both.tum").write_text(
        "".join((day / "groundtruth.txt").read_text() for day in (first, second))
    )
    given = {
        "recording": ("--map-truth", first),
        "file": ("--map-truth", first / "groundtruth.txt"),
        "both days in one": ("--truth", tmp_path / "both.tum"),
        "none": (),
    }[truth]
    metrics = evaluate(second, tmp_path, "--map", root / "site.db", "-p", "localization:=true", *given)
    assert metrics["frames_with_pose"] >= 10
    if truth == "none":
        assert metrics["unjudged_loops"] == metrics["loops"] and "--map-truth" in capsys.readouterr().err
    else:
        assert metrics["localization_median_max"][1] < 0.3 and metrics["metres_median_p95"][0] < 0.1
        assert metrics["false_loops"] == metrics["unjudged_loops"] == 0 and metrics["keyframe_recall"] > 80


def test_the_path_is_drawn_without_truth_and_a_run_without_odometry_leaves_none(days, tmp_path):
    _, second, root, _ = days
    folder, out = tmp_path / "day", tmp_path / "out"
    folder.mkdir()
    for name in ("rgb", "rgb.txt", "wheels.tum", "lens.yaml"):
        (folder / name).symlink_to(second / name)
    assert "trajectory_error" not in evaluate(
        folder, out, "--map", root / "site.db", "-p", "localization:=true"
    )
    assert "Path before and after" in (out / "report.html").read_text()
    assert main(["run", str(folder), "--out", str(out)]) == 0
    assert not list(out.glob("*.tum"))
