"""The sample of each format version opens in this release, whatever models it ships."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from map_samples import contents, detector, frames, run, sql

from dbow_loop.cli.main import main
from dbow_loop.map.map_file import Access
from dbow_loop.map.schema import VERSION
from dbow_loop.map.store import Store
from dbow_loop.result import PoseKind

DATA = Path(__file__).parents[1] / "data"
EVERY_VERSION = pytest.mark.parametrize("version", range(1, VERSION + 1))


def sample(version, folder):
    return shutil.copy(DATA / f"map_v{version}.db", folder)


@EVERY_VERSION
def test_what_a_sample_holds_is_read(version, tmp_path):
    path = sample(version, tmp_path)
    with Store.inspect(path) as store:
        assert [(info.session, info.frame_id, info.stamp_ns) for info in store.keyframes()] == [
            (0, "front", 0),
            (0, "front", 666_666_667),
            (0, "front", 1_333_333_333),
            (0, "rear", 0),
            (1, "front", 0),
        ]
        assert store.counts().active == 4
        (loop,) = store.loops()
        assert (loop.query.id, loop.match.session, loop.pose.kind) == (4, 0, PoseKind.METRIC)
        query, match = (store.sensors(side.id).camera_pose for side in (loop.query, loop.match))
        np.testing.assert_allclose(match @ loop.pose.transform, query, atol=0.05)
        assert (np.linalg.eigvalsh(loop.pose.covariance) > 0).all()
        features, calibration = store.features(0), store.sensors(0).calibration
        known = np.isfinite(features.points[:, 2])
        rays = features.points[known, :2] / features.points[known, 2:]
        assert known.sum() > 100
        np.testing.assert_allclose(rays, calibration.rays(features.pixels[known]), atol=1e-4)
        assert store.features(3).landmarks[:2].tolist() == [7, 8]
        assert store.thumbnail(0).std() > 10 and store.thumbnail(3) is None
    assert main(["map", "info", path]) == main(["map", "export", path, "--out", str(tmp_path / "out")]) == 0


@EVERY_VERSION
@pytest.mark.parametrize("localization", [False, True])
@pytest.mark.parametrize("own_vocabulary", [False, True])
def test_a_sample_closes_a_loop(version, localization, own_vocabulary, tmp_path):
    path = sample(version, tmp_path)
    ((png,),) = sql(path, "SELECT png FROM images")
    vocabulary = str(DATA / f"map_v{version}_vocabulary.npz") if own_vocabulary else ""
    with detector(path, vocabulary=vocabulary, localization=localization) as opened:
        assert any("this vocabulary" in note for note in opened.notes) != own_vocabulary
        result = opened.process(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE), 0)
    assert result.keyframe.session == 2
    assert result.loops[0].match.id in (1, 4)  # that place on the first lap, or the image itself
    assert len(contents(path)[0]) == (5 if localization else 6)


def test_a_new_map_has_the_format_of_the_newest_sample(tmp_path):
    def layout(path):
        sensors = json.loads(sql(path, "SELECT sensors FROM features WHERE id = 0")[0][0])
        tables = sorted(
            (name, (text or "").split()) for name, text in sql(path, "SELECT name, sql FROM sqlite_master")
        )
        return tables, sorted(sensors), sorted(sensors["calibration"]), len(sensors["mileage"])

    run(tmp_path / "new.db", frames(0, 1, metric=True))
    assert layout(tmp_path / "new.db") == layout(sample(VERSION, tmp_path)), "this needs a new VERSION"


@pytest.mark.parametrize("version", range(1, VERSION))
def test_a_writer_migrates_a_sample_and_loses_nothing(version, tmp_path):
    path = sample(version, tmp_path)
    tables = [name for (name,) in sql(path, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    before = [sql(path, f"SELECT * FROM {table}") for table in tables]
    with closing(Store(path, Access.WRITE)) as store:
        store.file.start_writing()
        # As a crash would leave it, with the migration in the log alone.
        for suffix in ("", "-wal"):
            shutil.copy(f"{path}{suffix}", f"{tmp_path}/crashed.db{suffix}")
    for file in (path, tmp_path / "crashed.db"):
        with Store.inspect(file) as store:
            assert store.file.version() == VERSION and not store.file.notes
        assert [sql(file, f"SELECT * FROM {table}") for table in tables] == before
        assert sql(file, "SELECT * FROM poses") == [(key, None, None) for key in (0, 1, 2, 4)]
    schema = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert sql(path, schema) == sql(sample(VERSION, tmp_path), schema)
