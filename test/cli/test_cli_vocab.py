import cv2
import numpy as np
import pytest
from label_samples import fit_quickly
from pose_messages import Messages
from recordings import encoded, write_bag
from vocabulary_samples import fbow, random_nodes

from dbow_loop import LoopDetector, Vocabulary
from dbow_loop.cli.main import build_parser
from dbow_loop.config import Config
from dbow_loop.encoders.contract import unit
from dbow_loop.errors import InputError
from dbow_loop.features import place_training
from dbow_loop.features.extractor import Extractor
from dbow_loop.features.place_model import PlaceModel
from dbow_loop.replay.rendered import LAP_SECONDS, walk

PICTURES = [
    cv2.blur(np.random.default_rng(i).integers(0, 256, (240, 320, 3), np.uint8), (3, 3)) for i in range(6)
]


def run(*words):
    arguments = build_parser().parse_args(["vocab", *map(str, words)])
    arguments.handler(arguments)


def folder_of(path, pictures):
    path.mkdir()
    for index, picture in enumerate(pictures):
        (path / f"{index}.png").write_bytes(encoded(picture))
    return path


def test_bags_and_folders_train_alike(tmp_path, capsys):
    write_bag(tmp_path / "bag", {"/image": PICTURES[3:]})
    run("train", folder_of(tmp_path / "all", PICTURES), "--out", tmp_path / "a.npz", "--depth", 2)
    run(
        "train",
        folder_of(tmp_path / "half", PICTURES[:3]),
        tmp_path / "bag",
        "--out",
        tmp_path / "b.npz",
        "--depth",
        2,
    )
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    assert len(Vocabulary.load(tmp_path / "a.npz")) == 100
    assert "100 words" in capsys.readouterr().out


def test_a_bag_of_features_trains_as_their_images_do(tmp_path):
    messages = Messages()
    described = [Extractor(Config()).describe(picture) for picture in PICTURES[:2]]
    clouds = [("/features", messages.cloud(n * 10**9, d.features)) for n, d in enumerate(described, 1)]
    messages.write_bag(tmp_path / "bag", clouds)
    run("train", tmp_path / "bag", "--out", tmp_path / "a.npz")
    run("train", folder_of(tmp_path / "images", PICTURES[:2]), "--out", tmp_path / "b.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


def test_long_input_is_sampled_evenly(tmp_path):
    run("train", folder_of(tmp_path / "all", PICTURES), "--out", tmp_path / "a.txt", "--max-images", 3)
    run("train", folder_of(tmp_path / "even", PICTURES[::2]), "--out", tmp_path / "b.txt")
    assert (tmp_path / "a.txt").read_bytes() == (tmp_path / "b.txt").read_bytes()


def test_a_broken_image_is_skipped_and_named(tmp_path, capsys):
    folder = folder_of(tmp_path / "images", PICTURES[:2])
    (folder / "1.png").write_bytes(b"broken")
    run("train", folder, "--out", tmp_path / "v.npz")
    assert "1.png" in capsys.readouterr().err
    (folder / "0.png").write_bytes(b"broken")
    with pytest.raises(InputError, match="no descriptors"):
        run("train", folder, "--out", tmp_path / "v.npz")
    assert len(Vocabulary.load(tmp_path / "v.npz")) > 1


@pytest.mark.parametrize(
    ("out", "more", "cause"),
    [
        ("v.yml", [], "which format"),
        ("missing/v.npz", [], "not a folder"),
        ("v.txt", ["--branching", 32], "ORB-SLAM"),
        ("v.npz", ["--depth", 0], "depth"),
        ("v.npz", ["--max-images", 0], "max-images"),
        ("v.npz", ["--place-model", "missing/p.npz"], "not a folder"),
        ("v.npz", ["--place-model", "image.png"], "FILE.npz"),
    ],
)
def test_bad_options_are_refused_before_the_input_is_read(tmp_path, out, more, cause):
    with pytest.raises(InputError, match=cause):
        run("train", tmp_path / "absent", "--out", tmp_path / out, *more)


def test_the_place_model_never_replaces_the_vocabulary(tmp_path):
    with pytest.raises(InputError, match="other than --out"):
        run("train", tmp_path, "--out", tmp_path / "v.npz", "--place-model", tmp_path / "v.npz")


def test_the_detector_finds_loops_with_both_trained_files(tmp_path, monkeypatch):
    fit_quickly(monkeypatch)
    lap = walk(rate=1.5, size=(320, 240))
    views = [frame.image() for frame in lap.frames]
    run("train", folder_of(tmp_path / "site", views), "--out", tmp_path / "site.npz", "--depth", 3)
    files = {"vocabulary": str(tmp_path / "site.npz"), "place_model": str(tmp_path / "site.place.npz")}
    detector = LoopDetector(config=Config(all_frames=True, **files))
    results = [detector.process(view, frame.stamp_ns) for view, frame in zip(views, lap.frames, strict=True)]
    lags = [(loop.query.stamp_ns - loop.match.stamp_ns) / 1e9 for result in results for loop in result.loops]
    assert len(lags) >= 5 and lags == pytest.approx([LAP_SECONDS] * len(lags), abs=4)

    # The fit has seen both laps, and must not have learnt to tell them apart.
    model, extractor = PlaceModel.load(files["place_model"]), Extractor(Config())
    vectors = unit(
        np.float32([model.vector(model.patches(extractor.view(view).thumbnail)) for view in views])
    )
    lap = round(1.5 * LAP_SECONDS)
    assert np.median((vectors[lap:] * vectors[:-lap]).sum(axis=1)) > 0.65


def test_too_few_images_still_give_the_vocabulary(tmp_path, capsys):
    folder = folder_of(tmp_path / "images", PICTURES[:2])
    run("train", folder, "--out", tmp_path / "a.npz", "--place-model", "none")
    assert "place model" not in capsys.readouterr().err
    run("train", folder, "--out", tmp_path / "b.npz")
    assert "20 images or more, not 2" in capsys.readouterr().err
    with pytest.raises(InputError, match="20 images or more"):
        run("train", folder, "--out", tmp_path / "c.npz", "--place-model", tmp_path / "p.npz")
    assert sorted(path.name for path in tmp_path.glob("*.npz")) == ["a.npz", "b.npz", "c.npz"]


def test_of_many_images_few_thumbnails_are_kept_evenly_spaced(tmp_path, monkeypatch):
    kept = []
    monkeypatch.setattr(place_training, "MAX_IMAGES", 2)
    monkeypatch.setattr(
        place_training, "fit_to_site", lambda thumbnails, _: kept.extend(thumbnails) or PlaceModel.load()
    )
    run("train", folder_of(tmp_path / "images", PICTURES), "--out", tmp_path / "v.npz", "--depth", 1)
    assert np.array_equal(kept, [Extractor(Config()).view(picture).thumbnail for picture in PICTURES[::4]])


def test_convert_and_info(tmp_path, capsys):
    paths = [tmp_path / name for name in ("v.fbow", "v.txt", "v.npz")]
    paths[0].write_bytes(fbow(random_nodes(0)))
    run("convert", *paths[:2])
    run("convert", *paths[1:])
    capsys.readouterr()
    reports = []
    for path in paths:
        run("info", path)
        reports.append(
            {
                name: value.strip()
                for name, value in (line.split(":") for line in capsys.readouterr().out.splitlines())
            }
        )
    assert [report.pop("format") for report in reports] == ["FBoW", "ORB-SLAM text", "dbow_loop"]
    assert reports[0] == reports[1] == reports[2] and reports[0]["scoring"] == "L2"
    with pytest.raises(InputError, match="input itself"):
        run("convert", paths[1], paths[1])
