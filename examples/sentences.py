"""Classify questions by the Fisher vector of their word vectors, after Klein, Lev, Sadeh and Wolf (2015).

Compares it with the mean of the word vectors, under the same classifier.
"""

import argparse
import re
import sys
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

from dbow_loop.errors import DbowLoopError, InputError
from dbow_loop.labels.estimators import FisherVectors, SvmClassifier

GAUSSIANS = 30
DIMENSIONS = 500
WORD = re.compile(r"'s\b|\w+(?:[-.]\w+)*|``|''|[^\w\s]")
QUESTION = re.compile(r"(\w+):[\w-]*\s+(.+)")


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not empty, with their numbers."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield number, unicodedata.normalize("NFC", line.strip(" \t\n"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_questions(path: Path) -> tuple[list[list[str]], list[str]]:
    """The words and the coarse label of each line such as `LOC:city Where is Modesto ?`."""
    sentences, labels = [], []
    for number, line in lines(path):
        if not (match := QUESTION.fullmatch(line)):
            raise InputError(f"{path}, line {number}: expected a line such as `LOC:city Where is Modesto ?`")
        labels.append(match[1].upper())
        sentences.append(WORD.findall(match[2].lower().replace("\u2019", "'")))
    if not labels:
        raise InputError(f"{path} has no questions")
    return sentences, labels


def read_word_vectors(path: Path, wanted: Collection[str]) -> dict[str, np.ndarray]:
    """The `wanted` words of a GloVe or word2vec text file. Of several cases, the first and commonest wins."""
    vectors: dict[str, np.ndarray] = {}
    width = 0
    for number, line in lines(path):
        fields = re.split(r"[ \t]+", line)  # a word may hold other kinds of space
        if not width and len(fields) == 2 and all(map(str.isdecimal, fields)):
            width = int(fields[1])  # word2vec's header: words and dimensions
            continue
        width = width or max(len(fields) - 1, 1)
        # A few of GloVe's words, such as `. . .`, hold spaces; more numbers than expected are a fault.
        word = " ".join(fields[:-width]).lower()
        try:
            vector = np.array(fields[-width:], float)
            extra = len(fields) > width + 1 and re.fullmatch(r"-?\d[\d.e+-]*", fields[-width - 1])
            if not word or extra or not np.isfinite(vector).all():
                raise ValueError
        except ValueError:
            raise InputError(f"{path}, line {number}: expected a word and {width} numbers") from None
        if word in wanted:
            vectors.setdefault(word, vector.astype(np.float32))
    if not vectors:
        raise InputError(f"{path} has none of the questions' words")
    return vectors


def word_sets(sentences: list[list[str]], vectors: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """The vectors of each sentence's known words; no rows if it has none."""
    width = len(next(iter(vectors.values())))
    return [np.reshape([vectors[w] for w in words if w in vectors], (-1, width)) for words in sentences]


def means(sets: list[np.ndarray]) -> np.ndarray:
    return np.array([vectors.sum(axis=0) / max(len(vectors), 1) for vectors in sets])


def run(vector_file: Path, train_file: Path, test_file: Path) -> None:
    (train, train_labels), (test, test_labels) = read_questions(train_file), read_questions(test_file)
    vectors = read_word_vectors(vector_file, set(chain(*train, *test)))
    print(f"{len(train)} questions to learn from and {len(test)} to test, with {len(vectors)} known words")
    encoders = {
        # Scaled like the Fisher vector, so that the classifier's settings suit both.
        "mean": [FunctionTransformer(means), StandardScaler(), Normalizer()],
        "Fisher": [FisherVectors(GAUSSIANS, dimensions=DIMENSIONS)],
    }
    for name, steps in encoders.items():
        pipeline = make_pipeline(*steps, SvmClassifier()).fit(word_sets(train, vectors), train_labels)
        print(f"{name:<7}{pipeline.score(word_sets(test, vectors), test_labels):.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds trec_train.txt and trec_test.txt")
    parser.add_argument(
        "--vectors", type=Path, help="a word2vec or GloVe text file (default: the folder's glove_50d.txt)"
    )
    arguments = parser.parse_args()
    folder = arguments.folder
    try:
        run(
            arguments.vectors or folder / "glove_50d.txt", folder / "trec_train.txt", folder / "trec_test.txt"
        )
    except (DbowLoopError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
