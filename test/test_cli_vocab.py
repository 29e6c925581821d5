import argparse

import cv2
import numpy as np
import pytest
from recordings import encoded, write_bag
from vocabulary_samples import fbow, random_nodes

from dbow_loop import Vocabulary
from dbow_loop.cli import vocab
from dbow_loop.errors import InputError

PICTURES = [
    cv2.blur(np.random.default_rng(i).integers(0, 256, (240, 320, 3), np.uint8), (3, 3)) for i in range(6)
]


def run(*words):
    parser = argparse.ArgumentParser()
    vocab.register(parser.add_subparsers())
    arguments = parser.parse_args(["vocab", *map(str, words)])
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
    ],
)
def test_bad_options_are_refused_before_the_input_is_read(tmp_path, out, more, cause):
    with pytest.raises(InputError, match=cause):
        run("train", tmp_path / "absent", "--out", tmp_path / out, *more)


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
