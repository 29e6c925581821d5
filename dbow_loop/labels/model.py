"""Names images. Loading and predicting need no scikit-learn."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dbow_loop.encoders.fisher import FisherEncoder
from dbow_loop.encoders.soft_words import SoftWordsEncoder
from dbow_loop.errors import InputError
from dbow_loop.features.dense import GRID, LENGTH, dense_gradients
from dbow_loop.features.patches import checked_thumbnail
from dbow_loop.labels.classifiers import Neighbours, SupportVectors, ranked
from dbow_loop.support.array_file import parse_arrays, reading, write_arrays

# These names are stored in the files. A change to the descriptor or to any array needs a new version.
_KIND, _VERSION = "label model", 1
_PARTS: dict[str, dict[str, Any]] = {
    "encoder": {"fisher": FisherEncoder, "words": SoftWordsEncoder},
    "classifier": {"svm": SupportVectors, "knn": Neighbours},
}
_TEXTS = dict.fromkeys(("labels", *_PARTS), (np.uint8, 1))  # UTF-8


@dataclass(frozen=True, eq=False)
class LabelModel:
    """Dense gradients, an encoder and a classifier. It holds no state, so threads may share it."""

    labels: list[str]  # by the classifier's class numbers
    encoder: FisherEncoder | SoftWordsEncoder
    classifier: SupportVectors | Neighbours

    def __post_init__(self) -> None:
        check_labels(self.labels)
        with np.errstate(all="ignore"):
            scores = self._scores(np.eye(GRID * GRID, LENGTH))
        if len(scores) != len(self.labels) or not np.isfinite(scores).all():
            raise InputError("the classifier does not give a score for each label")

    @classmethod
    def load(cls, path: str | Path) -> "LabelModel":
        with reading(Path(path).expanduser(), _KIND) as file:
            try:
                stored = parse_arrays(file, _KIND, _VERSION, _TEXTS)
                texts = {name: array.tobytes().decode() for name, array in stored.items()}
                kinds = {part: choices[texts[part]] for part, choices in _PARTS.items()}
            except (UnicodeDecodeError, KeyError):
                raise InputError("its labels, or the names of its parts, are damaged") from None
            parts = {
                part: kind.from_arrays(parse_arrays(file, _KIND, _VERSION, kind.LAYOUT))
                for part, kind in kinds.items()
            }
            return cls(texts["labels"].split("\n"), **parts)

    def save(self, path: str | Path) -> None:
        texts = {"labels": "\n".join(self.labels)}
        arrays: dict[str, np.ndarray] = {}
        for part, choices in _PARTS.items():
            texts[part] = _name_of(getattr(self, part), choices)
            arrays |= vars(getattr(self, part))
        arrays |= {name: np.frombuffer(text.encode(), np.uint8) for name, text in texts.items()}
        write_arrays(path, _KIND, _VERSION, arrays)

    def predict(self, image: np.ndarray, top: int = 1) -> list[tuple[str, float]]:
        """The `top` best (label, score) for an image or a keyframe's thumbnail, best first."""
        return ranked(self._scores(dense_gradients(checked_thumbnail(image))), self.labels, top)

    def _scores(self, patches: np.ndarray) -> np.ndarray:
        return self.classifier.scores(self.encoder.encode(patches)[None])[0]


def check_labels(labels: Sequence[str]) -> None:
    """Refuse labels that a file, a message or a line of output cannot carry."""
    for label in labels:
        if not (isinstance(label, str) and label) or {"Cc", "Cs"} & set(map(unicodedata.category, label)):
            raise InputError(f"a label must be one line of UTF-8 text without tabs, not {label!r}")
    if len(set(labels)) != len(labels):
        raise InputError("a label is listed twice")


def _name_of(part: object, choices: Mapping[str, type]) -> str:
    return next(name for name, kind in choices.items() if isinstance(part, kind))
