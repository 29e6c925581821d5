import cv2
import numpy as np
import pytest
from label_samples import drawing, fit_quickly, write_labelled

from dbow_loop.errors import InputError
from dbow_loop.labels.estimators import FisherVectors
from examples import sentences, sketches

GLOVE = 'the 0.5 -1e-2\n" 1 2\ncafé 3 4\n. . . 5 6\nThe 7 8\nunused 9 9\n'
QUESTIONS = "LOC:city Where is Modesto ?\nHUM:ind Who is the café 's cook ?\n"


def written(path, text):
    path.write_bytes(text.encode())
    return path


def test_cropping_undoes_the_place_and_the_margin_of_a_drawing():
    sketch = drawing("wedge", 0)
    assert np.array_equal(
        sketches.cropped(np.pad(sketch, ((5, 300), (90, 0)), constant_values=255)), sketches.cropped(sketch)
    )


def test_the_sketch_example_scores_draws_and_guesses(tmp_path, capsys, monkeypatch):
    fit_quickly(monkeypatch)
    sketches.run(write_labelled(tmp_path / "shapes", 3), tmp_path / "out", None, seed=1)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    accuracies = {(line[0], line[1]): float(line[2].rstrip("%")) for line in lines[1:5]}
    assert accuracies.keys() == {(e, c) for e in ("words", "fisher") for c in ("kNN", "SVM")}
    assert min(accuracies.values()) > 80
    assert sorted(line[2] for line in lines[6:9]) == ["box", "ring", "wedge"]
    for name in ("representatives", "embedding", "retrieved"):
        assert cv2.imread(str(tmp_path / "out" / f"{name}.png")).std() > 0


def test_too_few_sketches_for_the_folds_are_refused(tmp_path):
    with pytest.raises(InputError, match="need 3 sketches"):
        sketches.run(write_labelled(tmp_path, 2), tmp_path / "out", None, seed=1)


@pytest.mark.parametrize(
    "text",
    [
        GLOVE,
        "6 2\n" + GLOVE.replace("\n", " \n"),  # word2vec's
        "\ufeff" + GLOVE.replace("\n", "\r\n\r\n"),
        GLOVE.replace(" ", "\t"),
        GLOVE.replace("é", "e\u0301"),
    ],
)
def test_word_vectors_as_they_are_saved(tmp_path, text):
    vectors = sentences.read_word_vectors(written(tmp_path / "v", text), {"the", '"', "café", ".", "absent"})
    assert list(vectors) == ["the", '"', "café"]
    np.testing.assert_allclose(list(vectors.values()), [[0.5, -0.01], [1, 2], [3, 4]])


@pytest.mark.parametrize("line", ["cut 1", "long 0.1 0.2 0.3", "long 1 2 3 4", "comma 0,5 1,5", "bad nan 1"])
def test_a_bad_line_of_word_vectors_is_named(tmp_path, line):
    with pytest.raises(InputError, match="line 2: expected a word and 2 numbers"):
        sentences.read_word_vectors(written(tmp_path / "v", f"the 1 2\n{line}\n"), {"the"})


def test_a_binary_file_is_refused(tmp_path):
    (tmp_path / "v.bin").write_bytes(b"1 2\nthe " + np.float32([-0.7, 0.3]).tobytes())
    with pytest.raises(InputError, match="not UTF-8 text"):
        sentences.read_word_vectors(tmp_path / "v.bin", {"the"})


@pytest.mark.parametrize(
    "text",
    [
        QUESTIONS,
        "\ufeff" + QUESTIONS.replace("\n", "\r\n\r\n"),
        QUESTIONS.replace(" ?", "?").replace(" 's", "\u2019s").lower(),
        QUESTIONS.replace("é", "e\u0301"),
    ],
)
def test_questions_as_they_are_typed(tmp_path, text):
    assert sentences.read_questions(written(tmp_path / "q", text)) == (
        [["where", "is", "modesto", "?"], ["who", "is", "the", "café", "'s", "cook", "?"]],
        ["LOC", "HUM"],
    )


def test_a_question_without_a_label_is_named(tmp_path):
    with pytest.raises(InputError, match="line 3"):
        sentences.read_questions(written(tmp_path / "q", QUESTIONS + "Why ?\n"))


def test_sentences_of_one_word_or_of_no_known_word_encode():
    vectors = dict(zip("abcdef", np.random.default_rng(0).normal(size=(6, 3)), strict=True))
    sets = sentences.word_sets([["a"], ["unknown"], [], list("abc"), list("def")], vectors)
    encoded = FisherVectors(2, dimensions=3).fit_transform(sets)
    np.testing.assert_allclose(np.linalg.norm(encoded, axis=1), [1, 0, 0, 1, 1], atol=1e-5)
    np.testing.assert_allclose(sentences.means(sets)[:2], [vectors["a"], np.zeros(3)])


def test_fisher_vectors_find_a_telling_word_that_the_mean_drowns(tmp_path, capsys):
    random = np.random.default_rng(0)
    table = [*random.normal(size=(60, 4)), [4, 0, 0, 0], [0, 4, 0, 0]]
    written(tmp_path / "v", "".join(f"w{n} {' '.join(map(str, row))}\n" for n, row in enumerate(table)))
    for name in ("train", "test"):
        words = [[60 + n % 2, *random.integers(0, 60, 20)] for n in range(80)]
        lines = [f"L{row[0]}:x {' '.join(f'w{n}' for n in row)}\n" for row in words]
        written(tmp_path / name, "".join(lines) + "L60:x unknown\n")
    sentences.run(tmp_path / "v", tmp_path / "train", tmp_path / "test")
    mean, fisher = (float(line.split()[1].rstrip("%")) for line in capsys.readouterr().out.splitlines()[1:])
    assert fisher > 90 > mean
