import csv
import signal
import subprocess
import sys

import cv2
import pytest
from recordings import encoded, write_bag

from dbow_loop.cli.main import main
from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.parameter_file import load_config
from dbow_loop.replay import open_input
from dbow_loop.replay.rendered import walk

HEADER = (
    "query_index,match_index,query_session,match_session,query_camera,match_camera,query_stamp,match_stamp,"
    "score,inliers,evidence,pose,tx,ty,tz,qx,qy,qz,qw,"
    "cov_00,cov_01,cov_02,cov_03,cov_04,cov_05,cov_11,cov_12,cov_13,cov_14,cov_15,"
    "cov_22,cov_23,cov_24,cov_25,cov_33,cov_34,cov_35,cov_44,cov_45,cov_55"
)
RATE = 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A walk that revisits its start, whose fourth image is cut."""
    path = tmp_path_factory.mktemp("walk")
    for index, frame in enumerate(walk(RATE).frames):
        content = encoded(frame.image(), ".jpg")
        (path / f"{index}.jpg").write_bytes(content[:999] if index == 3 else content)
    return path


def run(source, out, *more):
    return main(["run", str(source), "--out", str(out), *map(str, more)])


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".partial"}


def test_a_run_writes_what_the_detector_finds(folder, tmp_path, capsys):
    assert run(folder, tmp_path, "--all-frames", "--rate", RATE, "-p", "min_age:=12") == 0
    config = Config(all_frames=True, min_age=12.0)
    with LoopDetector(config) as detector:
        results = [detector.process(frame) for frame in open_input(folder, rate=RATE)]

    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "candidates.csv",
        "frames.csv",
        "loops.csv",
        "matches.csv",
        "params_used.yaml",
        "retracted.csv",
    ]
    assert load_config(tmp_path / "params_used.yaml") == config
    for table in ("loops", "candidates"):
        order = (lambda loop: loop.query.id) if table == "loops" else (lambda _: 0)
        loops = [loop for result in results for loop in sorted(getattr(result, table), key=order)]
        assert loops
        assert (tmp_path / f"{table}.csv").read_text().splitlines()[0] == f"{HEADER},reported_index"
        for row, loop in zip(rows(tmp_path / f"{table}.csv"), loops, strict=True):
            assert (row["query_index"], row["match_index"]) == (str(loop.query.index), str(loop.match.index))
            assert (float(row["score"]), int(row["inliers"])) == (loop.score, loop.inliers)
            assert row["query_stamp"] == f"{loop.query.index / RATE:.9f}"
            assert (row["pose"], row["tx"], row["qw"]) == ("none", "", "")

    output = capsys.readouterr().out
    assert f"Frames: {len(results)}   keyframes: {len(results) - 1}" in output
    assert "3.jpg: input: the JPEG is cut short" in output
    assert "min_age" in output


def test_a_bag_gives_the_loops_of_its_folder(folder, tmp_path):
    images = [bytes(record.load().data) for record in open_input(folder).records()]
    bag = write_bag(tmp_path / "bag", {"/image/compressed": images}, "mcap", period_ns=10**9 // RATE)
    assert run(folder, tmp_path / "a", "--rate", RATE) == run(bag, tmp_path / "b") == 0
    from_folder, from_bag = (rows(tmp_path / name / "loops.csv") for name in "ab")
    assert from_bag[0]["query_stamp"].endswith("23456789")
    no_stamps = {"query_stamp": "", "match_stamp": ""}
    assert [row | no_stamps for row in from_folder] == [row | no_stamps for row in from_bag]


def test_a_failed_run_is_one_line_and_keeps_the_earlier_one(folder, tmp_path, capsys):
    out = tmp_path / "out"
    out.mkdir()
    (out / "loops.csv").write_text("earlier")
    (tmp_path / "junk").mkdir()
    (tmp_path / "junk/1.jpg").write_text("junk")
    images = [cv2.imread(str(folder / f"{index}.jpg")) for index in range(10, 50)]
    stalled = write_bag(tmp_path / "stalled", {"/image": images}, period_ns=0)
    for source, more, message in [
        (tmp_path / "gone", [], "does not exist"),
        (folder, ["-p", "min_agee:=1"], "did you mean min_age"),
        (folder, ["--params", tmp_path / "gone.yaml"], "gone.yaml: No such file"),
        (folder, ["-p", "vocabulary:=gone.npz"], "gone.npz"),
        (folder, ["--out", out / "loops.csv"], "is a file"),
        (tmp_path / "junk", [], "the first is 1.jpg"),
        (stalled, [], "--rate"),
    ]:
        assert run(source, out, *more) == 1
        last_line = capsys.readouterr().err.splitlines()[-1]
        assert last_line.startswith("dbow-loop: error: ")
        assert message in last_line
        assert files(out) == {"loops.csv": b"earlier"}


def test_ctrl_c_is_clean(folder, tmp_path):
    for index in range(3000):
        (tmp_path / f"{index}.jpg").symlink_to(folder / f"{index % 50}.jpg")
    command = [sys.executable, "-m", "dbow_loop", "run", tmp_path, "--out", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("Reading")
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=120)
    assert (process.returncode, errors.splitlines()[-1]) == (130, "dbow-loop: interrupted")
    assert "Traceback" not in errors
    assert files(tmp_path / "out") == {}
