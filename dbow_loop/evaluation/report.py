"""One HTML page that needs no other file. The template escapes all text."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from dbow_loop.config import PARAMETERS
from dbow_loop.evaluation import plots
from dbow_loop.evaluation.gallery import shelves
from dbow_loop.evaluation.metrics import MISMATCH, Evaluation
from dbow_loop.evaluation.tables import Metrics, Table, tables
from dbow_loop.evaluation.thumbnails import Thumbnails
from dbow_loop.labels.model import LabelModel
from dbow_loop.labels.overview import embedding, representatives
from dbow_loop.parameter_file import format_value

_TEMPLATE = Path(__file__).with_name("report.html")
_REPRESENTATIVES = 8
_ADVICE = {
    "input": "The images are unusable; frames.csv says why.",
    "late": "The stamps are out of order. Mend the driver, or replay with --rate.",
    "stalled": "The stamps do not advance. Mend the driver, or replay with --rate.",
    "selection": "These are no keyframes, which is normal. For more, lower keyframe_change.",
    "age": "The first visit was too recent. Lower min_age.",
    "retrieval": "No place was proposed. Lower min_similarity, or raise features.",
    "matching": "Too few features matched. Raise features, max_hamming, match_ratio or candidates.",
    "geometry": "Too few matches fit one motion. Raise features, or lower min_inliers.",
    "consistency": "The score stayed too low. Lower min_score, as far as the plot of scores allows.",
    "odometry": "Odometry contradicted the loop. Check mounting, or raise max_drift.",
    MISMATCH: "Its loops were false, too recent or retracted. Raise min_score or min_age.",
}


def render(
    name: str,
    evaluations: Sequence[Evaluation],
    metrics: Sequence[Metrics],
    thumbnails: Thumbnails,
    label_model: LabelModel | None,
) -> str:
    """The page for the first run, with the others beside it."""
    first = evaluations[0]
    frames = np.array(list(thumbnails.vectors), np.int64)
    vectors = np.array(list(thumbnails.vectors.values()), np.float32, ndmin=2)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    poses = next(iter(first.truth.poses.values()), None) if first.truth else None
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(png=lambda data: _address("png", data), series=plots.series)
    return environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        name=name,
        runs=metrics,
        colours=plots.COLOURS,
        tables=tables(metrics) | _parameters(evaluations),
        curve=plots.precision_recall(evaluations, metrics) if first.wanted.any() else None,
        scores=[plots.scores(each) for each in evaluations],
        trajectories=[] if poses is None else [plots.trajectory(each, poses) for each in evaluations],
        paths=[
            each.paths and plots.paths(each.paths.odometry, each.paths.corrected, each.paths.true)
            for each in evaluations
        ],
        similarities=[plots.similarity(each, frames, vectors) for each in evaluations],
        advice=[row | {"text": _ADVICE[row["stage"]]} for row in metrics[0].get("missed_by", [])],
        gallery=_gallery(first, thumbnails),
        glance=_glance(first, thumbnails, frames, vectors, label_model) if len(frames) > 2 else None,
    )


def _parameters(evaluations: Sequence[Evaluation]) -> dict[str, Table]:
    configs = [asdict(each.run.config) if each.run.config else {} for each in evaluations]
    rows = [
        [name, *(format_value(config[name]) if config else "–" for config in configs)]
        for name, parameter in PARAMETERS.items()
        if any(config.get(name, parameter.default) != parameter.default for config in configs)
    ]
    return {"Parameters that differ from the defaults": rows} if rows else {}


def _gallery(evaluation: Evaluation, thumbnails: Thumbnails) -> list[dict[str, Any]]:
    found = shelves(evaluation)
    matches = evaluation.run.matches({(card.query, card.match) for shelf in found for card in shelf.cards})
    gallery = []
    for shelf in found:
        cards = []
        for card in shelf.cards:
            sides = [_picture(evaluation, thumbnails, frame) for frame in (card.query, card.match)]
            lines = np.empty((0, 4))
            if all(side["image"] for side in sides):
                sizes = [*thumbnails.sizes[card.query], *thumbnails.sizes[card.match]]
                pixels = matches.get((card.query, card.match), lines)
                # In percent of the two images, which the page draws equally wide.
                lines = pixels / sizes * (50, 100, 50, 100) + (0, 0, 50, 0)
            cards.append(card._asdict() | {"sides": sides, "lines": lines.round(1).tolist()})
        gallery.append(shelf._asdict() | {"cards": cards})
    return gallery


def _glance(
    evaluation: Evaluation,
    thumbnails: Thumbnails,
    frames: np.ndarray,
    vectors: np.ndarray,
    model: LabelModel | None,
) -> dict[str, Any]:
    """Representatives and the embedding: for each label if the run named its places, or else for the map."""
    groups: dict[str, list[int]] = defaultdict(list)
    for row, frame in enumerate(frames.tolist()):
        groups[_label(model, thumbnails.thumbnail(frame)) if model else ""].append(row)
    numbers, marked, shown = np.zeros(len(frames), int), list[int](), []
    for number, (label, rows) in enumerate(sorted(groups.items())):
        numbers[rows] = number
        picks = representatives(vectors[rows], max(2, _REPRESENTATIVES // len(groups)))
        chosen = sorted(rows[pick] for pick in picks)
        pictures = [
            _picture(evaluation, thumbnails, int(frames[row])) | {"number": mark}
            for mark, row in enumerate(chosen, len(marked) + 1)
        ]
        marked += chosen
        shown.append({"label": label, "keyframes": len(rows), "pictures": pictures})
    plot = plots.embedding(embedding(vectors), numbers if model else None, marked)
    return {"plot": plot, "groups": shown, "shown": len(frames), "of": evaluation.run.is_keyframe.sum()}


def _label(model: LabelModel, thumbnail: np.ndarray | None) -> str:
    return "" if thumbnail is None else model.predict(thumbnail)[0][0]


def _picture(evaluation: Evaluation, thumbnails: Thumbnails, frame: int) -> dict[str, Any]:
    thumbnail = thumbnails.thumbnail(frame)
    width, height = thumbnails.sizes.get(frame, (4, 3))
    image = None if thumbnail is None else cv2.imencode(".jpg", thumbnail, [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    return {
        "name": f"{evaluation.run.outcomes[frame].name} (frame {frame})" if frame >= 0 else "from the map",
        "ratio": round(width / height, 3),
        "image": None if image is None else _address("jpeg", image.tobytes()),
    }


def _address(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(data).decode()}"
