"""Label models, their files and their commands."""

import shutil

import cv2
import numpy as np
import pytest
from label_samples import drawing, drawings, fit_quickly, write_labelled
from sklearn.model_selection import GridSearchCV
from test_imports import loaded_by

from dbow_loop.cli.main import main
from dbow_loop.errors import FrameError, InputError
from dbow_loop.features.place_model import DEFAULT_PATH
from dbow_loop.labels.model import LabelModel
from dbow_loop.labels.training import image_pipeline, label_model
from dbow_loop.replay import labelled_folder
from dbow_loop.support.array_file import write_arrays


@pytest.fixture(scope="module", autouse=True)
def quick():
    with pytest.MonkeyPatch.context() as monkeypatch:
        fit_quickly(monkeypatch)
        yield


@pytest.fixture
def folder(tmp_path):
    return write_labelled(tmp_path / "shapes")


@pytest.fixture(scope="module")
def model_file(quick, tmp_path_factory):
    folder = write_labelled(tmp_path_factory.mktemp("shapes"))
    assert labels("train", folder, "--out", folder / "model.npz") == 0
    return folder / "model.npz"


def labels(*words):
    return main(["labels", *map(str, words)])


@pytest.mark.parametrize("encoder", ["fisher", "words"])
@pytest.mark.parametrize("classifier", ["svm", "knn"])
def test_a_saved_model_names_unseen_images_as_its_pipeline_does(tmp_path, encoder, classifier):
    pipeline = image_pipeline(encoder, classifier).fit(*drawings(range(4)))
    label_model(pipeline).save(tmp_path / "model.npz")
    model = LabelModel.load(tmp_path / "model.npz")
    images, truth = drawings([10, 11])
    assert pipeline.predict(images).tolist() == truth
    for image, label, scores in zip(images, truth, pipeline.decision_function(images), strict=True):
        guesses = model.predict(image, top=20)
        assert guesses[0][0] == label
        assert [score for _, score in guesses] == pytest.approx(sorted(scores, reverse=True), abs=1e-3)
    with np.load(tmp_path / "model.npz", allow_pickle=False) as stored:
        assert all(stored[name].dtype != object for name in stored.files)


def test_a_grid_search_runs_from_images():
    grid = {"encoder__words": [30]}
    search = GridSearchCV(image_pipeline("words"), grid, cv=2, error_score="raise").fit(*drawings(range(4)))
    assert label_model(search.best_estimator_).predict(drawing("ring", 10))[0][0] == "ring"


def test_size_and_colour_do_not_change_the_name(model_file):
    model, image = LabelModel.load(model_file), drawing("wedge", 10)
    large = cv2.cvtColor(cv2.resize(image, (640, 480)), cv2.COLOR_GRAY2BGR)
    assert model.predict(large) == [("wedge", pytest.approx(model.predict(image)[0][1], abs=0.1))]
    with pytest.raises(FrameError, match="blank"):
        model.predict(np.zeros((100, 100), np.uint8))


def test_naming_an_image_needs_no_scikit_learn(model_file):
    words = ["labels", "predict", "--model", str(model_file), str(model_file.parent / "box" / "0.png")]
    loaded = loaded_by(f"from dbow_loop.cli.main import main; sys.exit(main({words}))")
    assert "cv2" in loaded and not loaded & {"sklearn", "matplotlib"}


def test_predict_names_the_other_images_when_one_is_broken(model_file, tmp_path, capsys):
    good, missing = model_file.parent / "ring" / "0.png", tmp_path / "missing.png"
    assert labels("predict", "--model", model_file, "--top", 2, missing, good) == 1
    out, err = capsys.readouterr()
    first, second = (line.split("\t") for line in out.splitlines())
    assert first[:2] == [str(good), "ring"] and float(first[2]) > 0 > float(second[2])
    assert str(missing) in err


def test_a_folder_as_people_keep_it(folder, capsys):
    (folder / "box").rename(folder / "Küche, 2. OG")
    (folder / "ring" / "monday").mkdir()
    (folder / "ring" / "0.png").rename(folder / "ring" / "monday" / "A.PNG")
    (folder / "ring" / "again").symlink_to(folder)
    for litter in ("ring/Thumbs.db", "ring/._1.png", "__MACOSX/1.png", ".git/1.png", "wedge/broken.png"):
        (folder / litter).parent.mkdir(exist_ok=True)
        (folder / litter).write_bytes(b"litter")
    shutil.copy(folder / "ring" / "1.png", folder / "stray.png")
    assert labels("train", folder, "--out", folder / "model.npz", "--classifier", "knn") == 0
    out, err = capsys.readouterr()
    assert "12 images of 3 labels" in out
    assert len(err.splitlines()) == 2 and "broken.png" in err and "stray.png" in err
    assert LabelModel.load(folder / "model.npz").predict(drawing("box", 10))[0][0] == "Küche, 2. OG"


@pytest.mark.parametrize("encoder", ["fisher", "words"])
def test_one_image_for_each_label_is_enough(tmp_path, encoder):
    folder = write_labelled(tmp_path / "shapes", 1)
    assert labels("train", folder, "--out", tmp_path / "model.npz", "--encoder", encoder) == 0
    model = LabelModel.load(tmp_path / "model.npz")
    assert [model.predict(image)[0][0] for image in drawings([10])[0]] == model.labels


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shutil.rmtree, "not a folder"),
        (lambda folder: [shutil.rmtree(folder / name) for name in ("box", "ring")], "2 or more labels"),
        (lambda folder: (folder / "dock").mkdir(), "dock has no images"),
        (lambda folder: (folder / "box").rename(folder / "a\tb"), "without tabs"),
        (lambda folder: [path.write_bytes(b"") for path in folder.glob("box/*")], "label box"),
    ],
)
def test_a_bad_folder_is_refused_and_the_old_model_stays(folder, tmp_path, capsys, spoil, cause):
    spoil(folder)
    (tmp_path / "model.npz").write_bytes(b"old")
    assert labels("train", folder, "--out", tmp_path / "model.npz") == 1
    assert cause in capsys.readouterr().err
    assert (tmp_path / "model.npz").read_bytes() == b"old"


def test_too_many_images_are_refused_before_any_is_read(folder, monkeypatch):
    monkeypatch.setattr(labelled_folder, "MAX_EXAMPLES", 11)
    with pytest.raises(InputError, match="12 images, over the limit"):
        labelled_folder.read_labelled(folder, pytest.fail, print)


@pytest.mark.parametrize("out", ["box", "box/0.png", "missing/model.npz"])
def test_a_bad_output_is_refused_before_training(folder, capsys, out):
    assert labels("train", folder, "--out", folder / out) == 1
    printed = capsys.readouterr()
    assert "cannot write" in printed.err and not printed.out


def test_a_damaged_or_foreign_model_is_refused_by_name(model_file, tmp_path):
    path = tmp_path / "bad.npz"
    with np.load(model_file) as stored:
        arrays = {name: stored[name] for name in set(stored.files) - {"kind", "version"}}
    for name, array in arrays.items():
        write_arrays(path, "label model", 1, arrays | {name: array[:1] if array.ndim else -array})
        with pytest.raises(InputError, match=r"bad\.npz"):
            LabelModel.load(path)
    path.write_bytes(model_file.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        LabelModel.load(path)
    with pytest.raises(InputError, match="no label model"):
        LabelModel.load(DEFAULT_PATH)


def test_a_drawing_on_a_transparent_background_is_the_same_drawing(model_file, tmp_path, capsys):
    image = drawings([10])[0][0]
    cv2.imwrite(str(tmp_path / "opaque.png"), image)
    cv2.imwrite(str(tmp_path / "clear.png"), np.dstack([np.zeros_like(image)] * 3 + [255 - image]))
    capsys.readouterr()
    assert labels("predict", "--model", model_file, tmp_path / "opaque.png", tmp_path / "clear.png") == 0
    opaque, clear = (line.split("\t")[1:] for line in capsys.readouterr().out.splitlines())
    assert clear == opaque
