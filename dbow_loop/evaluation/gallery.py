"""Which pairs of images a report shows."""

from typing import NamedTuple

import numpy as np

from dbow_loop.evaluation.metrics import Evaluation
from dbow_loop.evaluation.run import Pairs
from dbow_loop.evaluation.truth import Label

_MOST_FALSE, _MOST_WEAK, _MOST_MISSED = 200, 12, 12
_VERDICTS = {
    Label.FALSE: "false",
    Label.RECENT: "too recent",
    Label.NEAR: "right",
    Label.LOOP: "right",
    Label.UNKNOWN: "not judged",
}


class Card(NamedTuple):
    query: int
    match: int
    verdict: str
    text: str


class Shelf(NamedTuple):
    title: str
    cards: list[Card]
    total: int


def shelves(evaluation: Evaluation) -> list[Shelf]:
    run, loops, labels = evaluation.run, evaluation.run.loops, evaluation.labels

    def loop_cards(rows: np.ndarray, loops: Pairs = loops, labels: np.ndarray = labels) -> list[Card]:
        return [
            Card(
                int(loops.query[row]),
                int(loops.match[row]),
                _VERDICTS[Label(labels[row])],
                f"score {loops.score[row]:.2f}, "
                + (f"{loops.inliers[row]} inliers" if loops.inliers[row] else "by appearance"),
            )
            for row in rows
        ]

    order = np.argsort(loops.score, kind="stable")
    false, others = order[labels[order] == Label.FALSE][::-1], order[labels[order] != Label.FALSE]
    undone = np.flatnonzero(evaluation.retracted_labels == Label.FALSE)
    undone_cards = loop_cards(undone[:_MOST_FALSE], run.retracted, evaluation.retracted_labels)
    found = [
        Shelf("False loops, strongest first", loop_cards(false[:_MOST_FALSE]), len(false)),
        Shelf("False loops that were retracted", undone_cards, len(undone)),
        Shelf("The weakest accepted loops", loop_cards(others[:_MOST_WEAK]), len(others)),
    ]
    if evaluation.truth:
        missed = np.flatnonzero(evaluation.missed & run.is_keyframe)
        keyframes = np.flatnonzero(run.is_keyframe)
        cards = []
        for frame in spaced(missed, _MOST_MISSED):
            if (partner := evaluation.truth.partners[frame]) >= 0:  # or else it is in the map
                partner = keyframes[np.argmin(abs(keyframes - partner))]
            cards.append(Card(frame, int(partner), "missed", run.outcomes[frame].reason or "no right loop"))
        found.append(Shelf("Missed keyframes, each beside the place that it shows", cards, len(missed)))
    return [shelf for shelf in found if shelf.cards]


def spaced(frames: np.ndarray, most: int) -> list[int]:
    """All the frames, or `most` of them at even steps."""
    return list(frames[np.linspace(0, len(frames) - 1, min(most, len(frames))).astype(int)].tolist())


def shown_frames(evaluation: Evaluation) -> set[int]:
    return {
        frame for shelf in shelves(evaluation) for card in shelf.cards for frame in (card.query, card.match)
    }
