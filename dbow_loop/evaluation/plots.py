"""The report's plots, as PNG. No text of the user's goes into them; the page holds the legends."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dbow_loop.evaluation.metrics import Evaluation, is_right
from dbow_loop.evaluation.run import ELSEWHERE
from dbow_loop.evaluation.truth import Label

# Told apart with any colour vision.
COLOURS = {"true": "#009e73", "false": "#d5003c", "missed": "#e69f00", "other": "#7a7f87"}
SERIES = ("#0072b2", "#cc79a7", "#56b4e9", "#d55e00", "#009e73", "#e69f00", "#6a3d9a", "#8c6d31", "#222222")
_TRUE_PATH = "#b4b8be"
_MOST_LINES = 3000


def series(index: int) -> str:
    return SERIES[index % len(SERIES)]


def precision_recall(evaluations: Sequence[Evaluation], metrics: Sequence[dict[str, Any]]) -> bytes:
    axes = _axes("Recall, %", "Precision, %")
    for index, (evaluation, figures) in enumerate(zip(evaluations, metrics, strict=True)):
        if (curve := evaluation.curve) and len(curve.recall):
            recall, precision = np.r_[0, curve.recall], np.r_[curve.precision[0], curve.precision]
            axes.plot(100 * recall, 100 * precision, color=series(index), drawstyle="steps-pre")
        if figures["precision"] is not None:
            axes.plot(figures["recall"], figures["precision"], "o", color=series(index), mec="white", ms=10)
    axes.set(xlim=(-2, 102), ylim=(-2, 103))
    return _png(axes)


def scores(evaluation: Evaluation) -> bytes:
    """Every candidate's score along the input, against the threshold."""
    run, truth = evaluation.run, evaluation.truth
    pairs = run.loops if run.candidates is None else run.candidates
    labels = truth.labels(pairs.query, pairs.match) if truth else np.full(len(pairs), Label.UNKNOWN)
    axes = _axes("Frame", "Score")
    for name, rows in _kinds(labels).items():
        axes.plot(pairs.query[rows], pairs.score[rows], ".", color=COLOURS[name], ms=4)
    if run.config:
        axes.axhline(run.config.min_score, color="black", linewidth=1, linestyle="--")
    axes.set_xlim(0, len(run.outcomes))
    return _png(axes)


def trajectory(evaluation: Evaluation, poses: np.ndarray) -> bytes:
    """Seen along the axis in which the camera moves least."""
    axes, shown = _ground(poses[:, :3, 3])
    points, loops = poses[:, shown, 3], evaluation.run.loops
    for part in np.split(points, [len(evaluation.run.outcomes)]):  # the second is the map's, if any
        axes.plot(*part.T, color=_TRUE_PATH, linewidth=1)
    for name, rows in _kinds(evaluation.labels).items():
        rows = np.flatnonzero(rows & (loops.match != ELSEWHERE))
        rows = rows[:: len(rows) // _MOST_LINES + 1]
        ends = np.stack([points[loops.query[rows]], points[loops.match[rows]]], axis=1)
        order = 5 if name == "false" else 3
        axes.add_collection(LineCollection(list(ends), colors=COLOURS[name], linewidths=0.8, zorder=order))
        axes.plot(*ends[:, 0].T, ".", color=COLOURS[name], ms=5, zorder=order)
    # Frames between keyframes would bury the rest.
    missed = np.flatnonzero(evaluation.missed & evaluation.run.is_keyframe)
    axes.plot(*points[missed].T, "x", color=COLOURS["missed"], ms=5, zorder=4)
    return _png(axes)


def paths(odometry: np.ndarray, corrected: np.ndarray, true: np.ndarray | None) -> bytes:
    """Positions before and after the pose graph."""
    axes, shown = _ground(corrected)
    for places, label, colour, width in (
        (true, "truth", _TRUE_PATH, 4),
        (odometry, "odometry", series(3), 1.5),
        (corrected, "corrected", series(0), 1.5),
    ):
        if places is not None:
            known = places[np.isfinite(places).all(axis=1)]
            axes.plot(*known[:, shown].T, label=label, color=colour, linewidth=width)
    axes.legend(loc="upper center", ncol=3, frameon=False)
    axes.margins(0.12)
    return _png(axes)


def similarity(evaluation: Evaluation, frames: np.ndarray, vectors: np.ndarray) -> bytes:
    """Likeness below the diagonal, and the loops, mirrored, above it."""
    axes = _axes("Frame", "Frame")
    count, loops = len(evaluation.run.outcomes), evaluation.run.loops
    if len(frames) > 1:
        nearest = np.searchsorted((frames[1:] + frames[:-1]) / 2, np.linspace(0, count - 1, 600))
        matrix = vectors[nearest] @ vectors[nearest].T
        below = np.tri(len(matrix), dtype=bool)
        low, high = np.percentile(matrix[below], [30, 99.5])
        extent = (-0.5, count - 0.5, count - 0.5, -0.5)
        # Coloured here, because matplotlib scales bytes far more quickly than numbers.
        shades = np.where(below, (matrix - low) / max(high - low, 1e-9), np.nan)
        axes.imshow(
            colormaps["Blues"](shades, bytes=True), extent=extent, aspect="auto", interpolation="nearest"
        )
    if evaluation.truth:
        missed = np.flatnonzero(evaluation.missed & evaluation.run.is_keyframe)
        axes.plot(missed, evaluation.truth.partners[missed], "x", color=COLOURS["missed"], ms=4)
    for name, rows in _kinds(evaluation.labels).items():
        rows = rows & (loops.match >= 0)
        axes.plot(loops.query[rows], loops.match[rows], ".", color=COLOURS[name], ms=4)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    axes.grid(False)
    return _png(axes)


def embedding(points: np.ndarray, groups: np.ndarray | None, marked: Sequence[int]) -> bytes:
    """Coloured by group, or else by time; `marked` are numbered from 1."""
    axes = _axes("", "")
    colours = np.arange(len(points)) if groups is None else list(map(series, groups))
    axes.scatter(*points.T, s=12, c=colours, linewidths=0)
    circle = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "linewidth": 0.8}
    for number, row in enumerate(marked, 1):
        axes.text(*points[row], str(number), ha="center", va="center", fontsize=8, bbox=circle)
    axes.set_axis_off()
    axes.set_position((0.02, 0.02, 0.96, 0.96))
    return _png(axes)


def _kinds(labels: np.ndarray) -> dict[str, np.ndarray]:
    right, false = is_right(labels), labels == Label.FALSE
    return {"other": ~(right | false), "true": right, "false": false}


def _ground(places: np.ndarray) -> tuple[Any, np.ndarray]:
    """Axes in metres, and the two coordinates in which the places spread most."""
    shown = np.sort(np.argsort(np.nanstd(places, axis=0))[1:])
    axes = _axes(*(f"{'xyz'[axis]}, m" for axis in shown))
    axes.set_aspect("equal", adjustable="datalim")
    return axes, shown


def _axes(horizontal: str, vertical: str) -> Any:
    axes = Figure((5.6, 4.2), dpi=150).add_axes((0.125, 0.115, 0.85, 0.86))
    axes.set(xlabel=horizontal, ylabel=vertical)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8eaed")
    axes.set_axisbelow(True)
    return axes


def _png(axes: Any) -> bytes:
    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    image = cv2.cvtColor(np.asarray(canvas.buffer_rgba()), cv2.COLOR_RGBA2BGR)
    return cv2.imencode(".png", image, [cv2.IMWRITE_PNG_COMPRESSION, 2])[1].tobytes()
