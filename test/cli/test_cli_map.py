"""dbow-loop map info, merge and export."""

import csv
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from map_samples import LAP, announced, contents, detector, frames, run, sql, true_pose

from dbow_loop.cli.main import main
from dbow_loop.map.store import Store
from dbow_loop.replay.pose_graph import loop_edges
from dbow_loop.vocabulary.training import train_vocabulary


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    """One robot's two sessions over frames 0 to 14, and another's over frames 10 to 20."""
    folder = tmp_path_factory.mktemp("maps")
    run(folder / "a.db", frames(0, 14, metric=True))
    again = run(folder / "a.db", frames(LAP, LAP + 4, metric=True), pose_frame="body", keep_images=True)
    with Store.inspect(folder / "a.db") as store:
        train_vocabulary([store.features(key).descriptors for key in range(14)], 10, 3).save(folder / "v.npz")
    elsewhere = true_pose(7)  # its odometry starts from another origin
    other = [
        replace(frame, camera="=re\rar", odometry=elsewhere @ frame.odometry)
        for frame in frames(LAP + 10, LAP + 20, metric=True)
    ]
    run(folder / "b.db", other, vocabulary=str(folder / "v.npz"))
    return folder / "a.db", folder / "b.db", announced(again)[1]


def command(capsys, *arguments, status=0):
    assert main(["map", *map(str, arguments)]) == status
    return "".join(capsys.readouterr())


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_info(maps, capsys):
    first, second, loops = maps
    text = command(capsys, "info", first)
    for part in (
        "format 2",
        "keyframes: 18 (18 active, 4 with full images)",
        f"loops: {len(loops)} ({len(loops)} between sessions",
        "(the one that ships)",
        "features 400",
        "camera 0 'front': 14 keyframes, stamps 0.000000000 to 8.666666666",
    ):
        assert part in text
    assert re.search(r"vocabulary: \w+ \(not the one", command(capsys, "info", second))


def test_merge_renumbers_finds_the_loops_between_and_exports_a_graph_that_gtsam_solves(
    maps, tmp_path, capsys
):
    first, second, own_loops = maps
    before = first.read_bytes(), second.read_bytes()
    text = command(capsys, "merge", first, second, "--out", tmp_path / "both.db")
    assert (first.read_bytes(), second.read_bytes()) == before
    assert [path.name for path in tmp_path.iterdir()] == ["both.db"]
    keyframes, loops = contents(tmp_path / "both.db")
    between = loops - own_loops
    assert [(info.session, info.camera) for info in keyframes] == [(0, 0)] * 14 + [(1, 0)] * 4 + [(2, 1)] * 10
    assert loops >= own_loops and len(between) >= 3
    assert all(query >= 18 and abs(query - 8 - match) <= 7 for query, match in between)
    assert "b.db: session 0 -> 2" in text and f"{len(between)} from session 2 into session 0" in text
    with detector(tmp_path / "both.db", localization=True) as opened:
        assert not opened.notes
        assert opened.process(frames(18, 19)[0]).loops[0].match.session == 2

    command(capsys, "export", tmp_path / "both.db", "--out", tmp_path / "out")
    rows = table(tmp_path / "out/keyframes.csv")
    assert len(rows) == 28 and rows[-1]["frame_id"] == "'=re\rar" and rows[1]["stamp"] == "0.666666666"
    assert {
        (int(row["query_id"]), int(row["match_id"])) for row in table(tmp_path / "out/loops.csv")
    } == loops
    assert len(list((tmp_path / "out/images").iterdir())) == 4

    gtsam = pytest.importorskip("gtsam")
    graph, guess = gtsam.readG2o(str(tmp_path / "out/graph.g2o"), True)
    metric = sql(tmp_path / "both.db", "SELECT count(*) FROM loops WHERE pose = 'metric'")[0][0]
    assert (guess.size(), graph.size()) == (28, 13 + 3 + 9 + metric)
    with Store.inspect(tmp_path / "both.db") as store:
        last = [loop for loop in store.loops() if loop.pose.kind.name == "METRIC"][-1]
    rotation_first = np.roll(last.pose.covariance, 3, (0, 1))
    np.testing.assert_allclose(
        graph.at(graph.size() - 1).noiseModel().covariance(), rotation_first, 1e-4, 1e-12
    )
    graph.add(gtsam.NonlinearEqualityPose3(0, guess.atPose3(0)))
    solved = gtsam.LevenbergMarquardtOptimizer(graph, guess).optimize()
    walked = [*range(14), *range(LAP, LAP + 4), *range(LAP + 10, LAP + 20)]
    for values in (guess, solved):
        for key, index in enumerate(walked):
            np.testing.assert_allclose(values.atPose3(key).matrix(), true_pose(index), atol=0.2)


def test_each_graph_gives_its_reader_the_true_chi_squared(maps, tmp_path, capsys):
    gtsam = pytest.importorskip("gtsam")
    command(capsys, "export", maps[0], "--out", tmp_path)
    with Store.inspect(maps[0]) as store:
        sensors = {info: store.sensors(info.id) for info in store.keyframes()}
        *_, (start, end, pose) = loop_edges(store.loops(), sensors)
    error = np.linalg.cholesky(pose.covariance) @ np.ones(6)  # so χ² is 6, with every correlation in play
    off = gtsam.Pose3(gtsam.Rot3.Expmap(error[3:]), error[:3])
    values = gtsam.Values()
    values.insert(start, gtsam.Pose3())
    values.insert(end, gtsam.Pose3(pose.transform).compose(off))
    graph, _ = gtsam.readG2o(str(tmp_path / "graph.g2o"), True)
    assert 2 * graph.at(graph.size() - 1).error(values) == pytest.approx(6, rel=0.02)
    # g2o's EdgeSE3 weighs the translation and the quaternion's vector part.
    information = np.zeros((6, 6))
    information[np.triu_indices(6)] = (tmp_path / "graph_for_g2o.g2o").read_text().split()[-21:]
    residual = np.r_[error[:3], off.rotation().toQuaternion().coeffs()[:3]]
    assert residual @ (information + np.triu(information, 1).T) @ residual == pytest.approx(6, rel=0.02)


def test_maps_that_grew_from_one_file_share_its_sessions(maps, tmp_path, capsys):
    for name, start in (("left.db", LAP + 6), ("right.db", LAP + 8)):
        run(shutil.copy(maps[0], tmp_path / name), frames(start, start + 4))
    text = command(
        capsys, "merge", tmp_path / "left.db", tmp_path / "right.db", "--out", tmp_path / "both.db"
    )
    assert "right.db: session 0 -> 0, session 1 -> 1, session 2 -> 3" in text
    keyframes, loops = contents(tmp_path / "both.db")
    assert len(keyframes) == 18 + 4 + 4
    moved = {(query + 4 * (query >= 18), match) for query, match in contents(tmp_path / "right.db")[1]}
    assert loops >= contents(tmp_path / "left.db")[1] | moved


def test_retired_keyframes_stay_retired_unless_revived(tmp_path, capsys):
    run(tmp_path / "a.db", frames(0, 12), max_keyframes=4)
    for name, flags, active in (("kept.db", [], 4), ("revived.db", ["--revive"], 12)):
        command(capsys, "merge", tmp_path / "a.db", "--out", tmp_path / name, *flags)
        with detector(tmp_path / name) as opened:
            assert len(opened) == len(opened.place_vectors()[0]) == active and not opened.notes
    assert run(tmp_path / "revived.db", frames(5, 6))[0].loops[0].match.index == 5


def test_mistakes_get_one_line_and_change_nothing(maps, tmp_path, capsys):
    first, second, _ = maps
    (tmp_path / "text").write_text("no map")
    before = second.read_bytes()
    for arguments, message in (
        (["info", tmp_path / "none.db"], "No such file"),
        (["info", tmp_path], "not a file"),
        (["export", tmp_path / "text", "--out", tmp_path / "out"], "not a dbow_loop map"),
        (["export", first, "--out", tmp_path / "text"], "needs a folder"),
        (["merge", first, second, "--out", second], "exists"),
        (["merge", first, tmp_path / "text", "--out", tmp_path / "new.db"], "not a dbow_loop map"),
        (["merge", first, second, "--out", tmp_path / "no/new.db"], "no folder"),
    ):
        text = command(capsys, *arguments, status=1)
        assert message in text and text.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["text"]
    assert second.read_bytes() == before
