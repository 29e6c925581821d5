"""Recall and false loops of one configuration: on real sequences, on changed copies, and with parts off."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.variations import VARIATIONS, Footage
from benchmarks.workload import FALSE, OVERLAP
from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.frame import Frame
from dbow_loop.result import Result

ABLATIONS = {"no_appearance": "appearance", "no_hamming": "hamming_weighting", "no_live_idf": "live_idf"}
ROWS = ["default", *ABLATIONS, *VARIATIONS, "selection"]
ALL_FRAMES = Config(all_frames=True)
_REVISIT_GAP = 10  # frames without a loop that end a revisit


class Outcome(NamedTuple):
    """For each frame."""

    kept: np.ndarray
    found: np.ndarray
    at_once: np.ndarray  # without hindsight
    false: np.ndarray  # loops
    worst: np.ndarray  # the highest score that a wrong candidate was given, at once or as a late loop

    @classmethod
    def of(cls, results: Iterable[Result], truth: np.ndarray) -> "Outcome":
        kept, found, at_once = np.zeros((3, len(truth)), bool)
        false, worst = np.zeros(len(truth), int), np.zeros(len(truth))
        for now, result in enumerate(results):
            kept[now] = result.keyframe is not None
            for loop in result.loops:
                query, label = loop.query.index, truth[loop.query.index, loop.match.index]
                false[query] += label == FALSE
                found[query] |= label >= OVERLAP
                at_once[query] |= label >= OVERLAP and query == now
            for each in result.candidates:
                if truth[each.query.index, each.match.index] == FALSE:
                    worst[each.query.index] = max(worst[each.query.index], each.score)
        return cls(kept, found, at_once, false, worst)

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


def trial(row: str, footage: Footage, config: Config = ALL_FRAMES) -> tuple[Footage, Config]:
    """The input and the parameters of one row of the table."""
    off = {"selection": "all_frames", **ABLATIONS}.get(row)
    return VARIATIONS[row](footage) if row in VARIATIONS else footage, config.updated(
        {off: False} if off else {}
    )


def sequence_folders(folder: Path) -> dict[str, Path]:
    return {truth.parents[1].name: truth.parents[1] for truth in sorted(folder.glob("*/truth/pairs.png"))}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("sequences", type=Path, help="a folder of sequences, each with truth/pairs.png")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these sequences (default: all)")
    parser.add_argument("--vocabulary", default="", help="a vocabulary file in place of the one that ships")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(ROWS)}")
    folders = sequence_folders(arguments.sequences)
    if not folders or not set(arguments.only or ()) <= folders.keys():
        parser.error(f"{arguments.sequences} holds no such sequence with truth/pairs.png")

    sequences = {name: Footage.read(folders[name]) for name in arguments.only or folders}
    config = ALL_FRAMES.updated({"vocabulary": arguments.vocabulary})
    print("Each cell is recall, false loops if any, and the best score of a wrong candidate.")
    print(f"| Row | {' | '.join(sequences)} | Mean recall | At once | Revisits |")
    print(f"|---|{'--:|' * (len(sequences) + 3)}")
    for row in arguments.rows or ROWS:
        cells, recalls, revisits = [], [], []
        for original in sequences.values():
            footage, parameters = trial(row, original, config)
            found, recall = outcome(footage, parameters), "–"
            if (wanted := footage.wanted & found.kept).any():
                recalls.append((found.recall(wanted), 100 * found.at_once[wanted].mean()))
                recall, revisits = f"{recalls[-1][0]:.0f}", revisits + found.revisits(footage.wanted)
            false = f" **{found.false.sum()} false**" if found.false.any() else ""
            cells.append(f"{recall}{false} ({found.worst.max():.2f})")
        means = [f"{mean:.1f}" for mean in np.mean(recalls, axis=0)] if recalls else ["–", "–"]
        print(f"| {row} | {' | '.join(cells + means)} | {sum(revisits)}/{len(revisits)} |", flush=True)


if __name__ == "__main__":
    main()
