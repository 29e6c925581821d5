"""Fit the judge's weights, and report what they give on places that were left out of the fit.

The detector runs once on each sequence and on changed copies of it, and what it measured on each pair of
keyframes is kept. Any weights can then be tried on those tables in milliseconds.
"""

import argparse
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cma
import numpy as np
from joblib import Parallel, delayed
from numba import njit

from benchmarks.accuracy import sequence_folders, trial
from benchmarks.variations import VARIATIONS, Footage
from benchmarks.workload import FALSE, OVERLAP
from dbow_loop import Frame, LoopDetector
from dbow_loop.verification import weights
from dbow_loop.verification.filter import ROW, advance
from dbow_loop.verification.weights import Weights

# Every fit starts from these round numbers, and is drawn back to them a little. They and the formula were
# chosen with all places in view, so even the left-out figures are somewhat flattering.
START = Weights(
    *(0.03, 0.055, 1.2, 0.2, 0.5, 3.5, 0.4),
    *(0.075, 0.13, 2.0, 0.5, 0.1, 4.5, 0.25, 2.0),
    *(0.03, 0.5, 1.4, 1.2, 0.35, 0.06, 0.4, 0.2, 0.45, 0.5, 12.0, 0.5, 3.0, 2.0, 15.0),
)
_PULL = 0.0006
_BOUNDS = dict.fromkeys(("mirror_share", "adaptation", "cut", "shared_cut"), (0.0, 1.0))
# One plain view must close a loop, as for a robot that stands still; and a far place must be a rival.
_BOUNDS |= {"most_at_once": (1.15, np.inf), "spread": (0.025, np.inf), "place_length": (0.0, 15.0)}
_FULL_VOTE = 8  # loop frames; a sequence with fewer would buy whole points with one frame
_NEAR = 0.68
# Wrong scores cost from the first on, and steeply from the second.
_COMFORT, _EDGE, _PRICE = 0.8, 0.88, 0.005
_AT_ONCE = 0.3  # worth of a loop that is not late, beyond its own
_WORTH = {"default": 1.0, "selection": 0.4}
_FOLDS = 4
_SAME_PLACE = {"gardens_night": "gardens_day", "monthly": "stromovka"}
# The first changes are tried on every sequence; the others on the look-alikes, and on two more in turn.
_ON_ALL, _LOOK_ALIKES = 13, ("hallway", "corridor", "courthouse")

# A symmetric building, less all that tells one side from the other or from its mirror image.
_UNFITTED = {("courthouse", row) for row in ("early_detour", "late_start", "mirrored", "right_half")}
# Single views, of which some are blank but for the dirt. It gives false loops unless the night is given up.
_UNFITTED |= {("monthly", "dirt")}


class Record(NamedTuple):
    """What the judge measured on one run."""

    table: np.ndarray  # of ROW
    starts: np.ndarray  # each keyframe's first row, and the end
    labels: np.ndarray  # the truth of each row
    wanted: np.ndarray  # whether each frame is a keyframe that has a loop


class Figures(NamedTuple):
    recall: float
    at_once: float
    worst: float  # the best wrong score
    false: int  # keyframes with a false loop
    merit: float  # both recalls, with soft thresholds
    risk: float


def runs(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each sequence, and its row of `benchmarks.accuracy`."""
    others = [name for name in names if name not in _LOOK_ALIKES]
    for number, row in enumerate([*VARIATIONS, "no_appearance", *_WORTH]):
        turn = [others[(2 * number + i) % len(others)] for i in range(2) if others]
        turn += ["gardens_day"] if row in ("mirrored", "left_half", "right_half") else []
        chosen = names if number < _ON_ALL or row in _WORTH else [*_LOOK_ALIKES, *turn]
        yield from ((name, row) for name in names if name in chosen and (name, row) not in _UNFITTED)


def recorded(folder: Path, row: str, cache: Path) -> Record:
    if not (path := cache / f"{folder.name}.{row}.npz").exists():
        footage, config = trial(row, Footage.read(folder))
        tables, labels, kept = [], [], np.zeros(len(footage.truth), bool)
        with LoopDetector(config) as detector:
            for frame in map(Frame, footage.images, footage.stamps_ns.tolist()):
                if keyframe := detector.process(frame).keyframe:
                    candidates, rows = detector._camera("", keyframe.session)[1].newest
                    tables.append(rows.copy())
                    labels += [footage.truth[keyframe.index, each.entry.info.index] for each in candidates]
                    kept[keyframe.index] = True
        starts = np.cumsum([0, *map(len, tables)])
        table = np.concatenate([np.zeros(0, ROW), *tables])
        np.savez(path, table, starts, np.array(labels, np.uint8), footage.wanted & kept)
    with np.load(path) as arrays:
        return Record(*arrays.values())


@njit(nogil=True)
def _replayed(table, starts, labels, wanted, w):
    at_once, late, wrong = np.zeros(len(wanted)), np.zeros(len(wanted)), np.zeros(len(wanted))
    for k in range(len(starts) - 1):
        advance(table, starts[max(k - 1, 0)], starts[k], starts[k + 1], w)
        for i in range(starts[k], starts[k + 1]):
            if labels[i] >= OVERLAP:
                at_once[int(table[i].frame)] = max(at_once[int(table[i].frame)], table[i].score)
    for i in range(len(table)):
        if labels[i] >= OVERLAP or labels[i] == FALSE:
            best = wrong if labels[i] == FALSE else late
            best[int(table[i].frame)] = max(best[int(table[i].frame)], table[i].score)
    late, at_once, count = late[wanted], at_once[wanted], max(wanted.sum(), 1)
    soft = 1 / (1 + np.exp(10 * (1 - late))) + _AT_ONCE / (1 + np.exp(10 * (1 - at_once)))
    risk = np.maximum(wrong - _COMFORT, 0) ** 2 + 300 * np.maximum(wrong - _EDGE, 0) ** 2
    recalls = 100 * (late >= 1).sum() / count, 100 * (at_once >= 1).sum() / count
    return (
        *recalls,
        wrong.max(),
        (wrong >= 1).sum(),
        soft.sum() / count / (1 + _AT_ONCE),
        np.sqrt(risk.sum()),
    )


def figures(record: Record, tried: Weights) -> Figures:
    return Figures(*_replayed(*record, tried))


def fit(records: dict[tuple[str, str], Record], trials: int) -> Weights:
    """The most recall for which wrong scores keep well under the threshold, by CMA-ES."""
    worths = {
        run: _WORTH[run[1]] * min(1, each.wanted.sum() / _FULL_VOTE)
        for run, each in records.items()
        if run[1] in _WORTH
    }
    bounds = np.array([_BOUNDS.get(name, (0, np.inf)) for name in Weights._fields]).T

    def weights_at(logarithms: np.ndarray) -> Weights:
        return Weights(*np.clip(START * np.exp(logarithms), *bounds).tolist())

    def cost(logarithms: np.ndarray) -> float:
        tried = weights_at(logarithms)
        found = [(figures(records[run], tried), worth) for run, worth in worths.items()]
        merit = sum(each.merit * worth for each, worth in found) / sum(worths.values())
        return _PRICE * sum(each.risk for each, _ in found) - merit + _PULL * logarithms @ logarithms

    options = {"seed": 1, "popsize": 16, "verbose": -9}
    search = cma.CMAEvolutionStrategy(np.zeros(len(START)), 0.12, options)
    while search.countevals < trials:
        # The changed copies only count against, so one is replayed once it has come near the threshold.
        best = weights_at(search.result.xfavorite)
        worths = {run: 0 for run, each in records.items() if figures(each, best).worst > _NEAR} | worths
        for _ in range(5):
            search.tell(tried := search.ask(), list(map(cost, tried)))
    return Weights(*(float(f"{value:.3g}") for value in weights_at(search.result.xfavorite)))


def report(title: str, records: dict[tuple[str, str], Record], weights_of: dict[str, Weights]) -> None:
    found = {run: figures(record, weights_of[run[0]]) for run, record in records.items()}
    print(f"\n{title}\n\n| Sequence | Recall | At once | Best wrong | False | Copies: best wrong | False |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in weights_of:
        own, copies = found[name, "default"], [each for run, each in found.items() if run[0] == name]
        print(
            f"| {name} | {own.recall:.1f} | {own.at_once:.1f} | {own.worst:.2f} | {own.false} "
            f"| {max(each.worst for each in copies):.2f} | {sum(each.false for each in copies)} |"
        )
    with_loops = [found[name, "default"][:2] for name in weights_of if records[name, "default"].wanted.any()]
    print("| Mean | {:.1f} | {:.1f} | | | | |".format(*np.mean(with_loops, axis=0)), flush=True)


def write(fitted: Weights) -> None:
    path = Path(weights.__file__)
    values = fitted._asdict()
    text = re.sub(
        r"(\w+): float = \S+", lambda old: f"{old[1]}: float = {values[old[1]]}", path.read_text("utf-8")
    )
    path.write_text(text, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fit_judge", description=__doc__)
    parser.add_argument("sequences", type=Path, help="a folder of sequences, each with truth/pairs.png")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path.home() / ".cache" / "dbow_loop" / "judge",
        help="keeps the tables; empty it after a change to anything but the filter (default: %(default)s)",
    )
    parser.add_argument("--trials", type=int, default=8000, help="weights that each fit tries")
    parser.add_argument("--write", action="store_true", help="also fit on all places, into weights.py")
    arguments = parser.parse_args()
    if not (folders := sequence_folders(arguments.sequences)):
        parser.error(f"{arguments.sequences} holds no sequence with truth/pairs.png")

    arguments.cache.mkdir(parents=True, exist_ok=True)
    parallel, planned = Parallel(n_jobs=-1, max_nbytes=None), list(runs(list(folders)))
    tables = parallel(delayed(recorded)(folders[name], row, arguments.cache) for name, row in planned)
    records = dict(zip(planned, tables, strict=True))
    places = sorted({_SAME_PLACE.get(name, name) for name in folders})
    folds = {name: places.index(_SAME_PLACE.get(name, name)) % _FOLDS for name in folders}
    fits = parallel(
        delayed(fit)({run: each for run, each in records.items() if folds[run[0]] != fold}, arguments.trials)
        for fold in range(_FOLDS + arguments.write)  # the last leaves out nothing
    )
    if arguments.write:
        write(fits[-1])
    report("Each place left out of its fit", records, {name: fits[fold] for name, fold in folds.items()})
    report(
        "The weights that ship",
        records,
        dict.fromkeys(folders, fits[-1] if arguments.write else weights.WEIGHTS),
    )


if __name__ == "__main__":
    main()
