"""Recognise sketches, after Eitz, Hays and Alexa (2012).

Cross-validates both classifiers on both encoders, draws each category's representatives and a map of
all sketches, and then guesses a half-finished drawing.
"""

import argparse
import sys
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline

from dbow_loop.errors import DbowLoopError, InputError
from dbow_loop.features.patches import checked_thumbnail
from dbow_loop.images import decode_on_white, read_image_bytes
from dbow_loop.labels.estimators import KnnClassifier
from dbow_loop.labels.overview import embedding, representatives
from dbow_loop.labels.training import image_pipeline, label_model
from dbow_loop.replay.labelled_folder import read_labelled

FOLDS = 3
MARGIN = 0.1  # of the drawing's size, on each side, so that the outline is in the middle of some patches
REPRESENTATIVES = 4
RETRIEVED = 11
COLUMNS = 12
TOP = 20


def cropped(grey: np.ndarray) -> np.ndarray:
    """A thumbnail of the ink's bounding box, centred on a square of paper of any shade."""
    if not ink(grey).any():
        return checked_thumbnail(grey)  # which refuses a blank page
    left, top, width, height = cv2.boundingRect(ink(grey))
    side = round(max(width, height) * (1 + 2 * MARGIN)) + 2
    page = np.full((side, side), np.median(grey), np.uint8)
    y, x = (side - height) // 2, (side - width) // 2
    page[y : y + height, x : x + width] = grey[top : top + height, left : left + width]
    return checked_thumbnail(page)


def ink(grey: np.ndarray) -> np.ndarray:
    contrast = np.abs(grey.astype(np.int16) - int(np.median(grey)))
    return (contrast > contrast.max() // 6).astype(np.uint8)


def half_finished(sketch: np.ndarray) -> np.ndarray:
    """Keep the left half of the ink. An image does not tell the order of its strokes."""
    last = int(np.median(np.nonzero(ink(sketch))[1]))
    half = sketch.copy()
    half[:, last + 1 :] = np.median(sketch)
    return half


def cross_validate(
    sketches: np.ndarray, labels: np.ndarray, encoder: str, seed: int
) -> tuple[Pipeline, np.ndarray, np.ndarray]:
    """Print the accuracies. Return the last fold's pipeline, vectors of all sketches, and test rows."""
    accuracies = defaultdict(list)
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(labels, labels):
        pipeline = image_pipeline(encoder)
        # The encoder never sees the test sketches, and serves both classifiers.
        vectors = pipeline[:-1].fit(sketches[train]).transform(sketches)
        for name, classifier in (("kNN", KnnClassifier()), ("SVM", pipeline["classifier"])):
            classifier.fit(vectors[train], labels[train])
            accuracies[name].append(classifier.score(vectors[test], labels[test]))
    for name, folds in accuracies.items():
        each = ", ".join(f"{accuracy:.1%}" for accuracy in folds)
        print(f"{encoder:<7}{name}  {np.mean(folds):.1%}  (folds: {each})", flush=True)
    return pipeline, vectors, test


def draw_sheet(path: Path, tiles: list[tuple[str, np.ndarray]]) -> None:
    rows = -(-len(tiles) // COLUMNS)
    figure = Figure(figsize=(COLUMNS * 1.2, rows * 1.4))
    for number, (title, image) in enumerate(tiles):
        row, column = divmod(number, COLUMNS)
        axes = figure.add_axes((column / COLUMNS, (rows - 1 - row) / rows, 1 / COLUMNS, 0.82 / rows))
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        axes.set_title(literal(title), fontsize=9, pad=2)
        axes.set_axis_off()
    figure.savefig(path)


def draw_embedding(path: Path, vectors: np.ndarray, labels: np.ndarray) -> None:
    positions = embedding(vectors)
    figure = Figure(figsize=(12, 12))
    axes = figure.add_axes((0, 0, 1, 1))
    for number, label in enumerate(np.unique(labels)):
        own = positions[labels == label]
        axes.scatter(*own.T, s=12, color=colormaps["tab20"](number % 20))
        axes.annotate(literal(label), np.median(own, axis=0), ha="center", weight="bold")
    axes.set_axis_off()
    figure.savefig(path)


def literal(text: str) -> str:
    return text.replace("$", r"\$")  # or Matplotlib reads a formula


def run(folder: Path, out: Path, drawing_file: Path | None, seed: int) -> None:
    drawing = cropped(decode_on_white(read_image_bytes(drawing_file))) if drawing_file else None
    sketches, labels = map(np.array, read_labelled(folder, cropped, partial(print, file=sys.stderr)))
    rarest, count = Counter(labels).most_common()[-1]
    if count < FOLDS:
        raise InputError(f"{FOLDS} folds need {FOLDS} sketches of each category, and {rarest} has {count}")
    out.mkdir(parents=True, exist_ok=True)

    print(f"Accuracy on {len(labels)} sketches of {len(set(labels))} categories:", flush=True)
    cross_validate(sketches, labels, "words", seed)
    pipeline, vectors, unseen = cross_validate(sketches, labels, "fisher", seed)

    typical = []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        typical += [(label, sketches[row]) for row in rows[representatives(vectors[rows], REPRESENTATIVES)]]
    draw_sheet(out / "representatives.png", typical)
    draw_embedding(out / "embedding.png", vectors, labels)

    filed = np.ones(len(labels), bool)
    if drawing is None:
        row = np.random.default_rng(seed).choice(unseen)
        drawing, filed[row] = half_finished(sketches[row]), False
        print(f"Half of an unseen {labels[row]} looks like:")
    else:
        print(f"{drawing_file} looks like:")
    guesses = label_model(pipeline).predict(drawing, TOP)
    for rank, (label, score) in enumerate(guesses, 1):
        print(f"{rank:>3}. {score:6.2f}  {label}")

    best = guesses[0][0]
    rows = np.flatnonzero(filed & (labels == best))
    likeness = vectors[rows] @ pipeline[:-1].transform([drawing])[0]
    retrieved = [(best, sketches[row]) for row in rows[np.argsort(-likeness)[:RETRIEVED]]]
    draw_sheet(out / "retrieved.png", [("the drawing", drawing), *retrieved])
    print(f"Wrote representatives.png, embedding.png and retrieved.png in {out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder of sketches for each category")
    parser.add_argument("--out", type=Path, default=Path("out/sketches"), help="default: %(default)s")
    parser.add_argument("--drawing", type=Path, help="a drawing to guess (default: half of a test sketch)")
    parser.add_argument("--seed", type=int, default=1, help="picks the folds and that sketch (default: 1)")
    arguments = parser.parse_args()
    if not 0 <= arguments.seed < 2**32:
        parser.error("--seed must be from 0 to 4294967295")
    try:
        run(arguments.folder, arguments.out, arguments.drawing, arguments.seed)
    except (DbowLoopError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
