"""Recall and false loops of one configuration: on real sequences, on changed copies, and with parts off."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.variations import VARIATIONS, Footage, joined
from benchmarks.workload import FALSE, OVERLAP
from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.frame import Frame
from dbow_loop.result import Result

ABLATIONS = {"no_appearance": "appearance", "no_hamming": "hamming_weighting", "no_live_idf": "live_idf"}
ROWS = ["default", *ABLATIONS, *VARIATIONS, "selection", "joined"]
ALL_FRAMES = Config(all_frames=True)
_SAME_PLACE = {"gardens_night"}  # as gardens_day, and no truth relates the two
_REVISIT_GAP = 10  # frames without a loop that end a revisit


class Outcome(NamedTuple):
    """For each frame."""

    kept: np.ndarray
    found: np.ndarray
    false: np.ndarray  # loops
    worst: np.ndarray  # the highest score of a wrong candidate

    @classmethod
    def of(cls, results: Iterable[Result], truth: np.ndarray) -> "Outcome":
        rows = [
            (
                result.keyframe is not None,
                any(labels[loop.match.index] >= OVERLAP for loop in result.loops),
                sum(labels[loop.match.index] == FALSE for loop in result.loops),
                max(
                    (each.score for each in result.candidates if labels[each.match.index] == FALSE), default=0
                ),
            )
            for result, labels in zip(results, truth, strict=True)
        ]
        return cls(*map(np.array, zip(*rows, strict=True)))

    def recall(self, wanted: np.ndarray) -> float:
        return float(100 * self.found[wanted & self.kept].mean())

    def revisits(self, wanted: np.ndarray) -> list[bool]:
        frames = np.flatnonzero(wanted)
        runs = np.split(frames, np.flatnonzero(np.diff(frames) > _REVISIT_GAP) + 1)
        return [bool(self.found[run[0] : run[-1] + 1].any()) for run in runs]


def outcome(footage: Footage, config: Config = ALL_FRAMES) -> Outcome:
    with LoopDetector(config) as detector:
        frames = map(Frame, footage.images, footage.stamps_ns.tolist())
        return Outcome.of(detector.process_all(frames), footage.truth)


def _cells(row: str, sequences: dict[str, Footage], config: Config) -> Iterator[tuple[str, Outcome]]:
    if row == "joined":
        whole = outcome(joined([each for name, each in sequences.items() if name not in _SAME_PLACE]), config)
    start = 0
    for name, footage in sequences.items():
        if row != "joined":
            footage = VARIATIONS[row](footage) if row in VARIATIONS else footage
            off = {"selection": "all_frames", **ABLATIONS}.get(row)
            found = outcome(footage, config.updated({off: False}) if off else config)
        elif name in _SAME_PLACE:
            yield "–", whole
            continue
        else:
            found = Outcome(*(column[start : start + len(footage.images)] for column in whole))
            start += len(footage.images)
        revisits = found.revisits(footage.wanted)
        counted = f" ({sum(revisits)}/{len(revisits)})" if row == "selection" else ""
        yield f"{found.recall(footage.wanted):.1f}{counted}", found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("sequences", type=Path, help="a folder of sequences, each with truth/pairs.png")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--vocabulary", default="", help="a vocabulary file in place of the one that ships")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(ROWS)}")
    folders = sorted(truth.parents[1] for truth in arguments.sequences.glob("*/truth/pairs.png"))
    if not folders:
        parser.error(f"{arguments.sequences} holds no sequence with truth/pairs.png")

    sequences = {folder.name: Footage.read(folder) for folder in folders}
    config = ALL_FRAMES.updated({"vocabulary": arguments.vocabulary})
    print(f"| Row | {' | '.join(sequences)} | False loops | Worst wrong score |")
    print(f"|---|{'--:|' * (len(sequences) + 2)}")
    for row in arguments.rows or ROWS:
        texts, outcomes = zip(*_cells(row, sequences, config), strict=True)
        counted = [each for text, each in zip(texts, outcomes, strict=True) if text != "–"]
        false, worst = sum(each.false.sum() for each in counted), max(each.worst.max() for each in counted)
        print(f"| {row} | {' | '.join(texts)} | {false} | {worst:.2f} |", flush=True)


if __name__ == "__main__":
    main()
