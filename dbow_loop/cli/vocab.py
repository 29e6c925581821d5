"""`dbow-loop vocab`: train, convert and describe vocabularies."""

import argparse
import os
import sys
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbow_loop.cli import options
from dbow_loop.config import Config
from dbow_loop.errors import FrameError, InputError

if TYPE_CHECKING:
    from dbow_loop.features.extractor import Description
    from dbow_loop.replay import Recording

_OUT_HELP = "FILE.npz for our format, FILE.txt for ORB-SLAM's"
_FILE_HELP = "a vocabulary of dbow_loop, ORB-SLAM, DBoW2, DBoW3 or FBoW"


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "vocab", help="train, convert or describe a vocabulary", description="Work with vocabularies."
    )
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    trainer = actions.add_parser("train", help="train a vocabulary on your own images")
    trainer.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="bags, videos or folders")
    trainer.add_argument("--out", type=Path, required=True, metavar="FILE", help=_OUT_HELP)
    trainer.add_argument(
        "--topic", help="the bags' image topic or the data sets' camera, if they have several"
    )
    for name, default, meaning in (
        ("--branching", 10, "children of a node"),
        ("--depth", 5, "levels, for up to branching^depth words"),
        ("--max-images", 5000, "of longer input, this many evenly spaced images are used"),
        ("--seed", 0, "the same input and seed give the same file"),
    ):
        trainer.add_argument(
            name, type=int, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    trainer.set_defaults(handler=train)

    converter = actions.add_parser("convert", help="write a vocabulary in our format or ORB-SLAM's")
    converter.add_argument("file", type=Path, metavar="FILE", help=_FILE_HELP)
    converter.add_argument("out", type=Path, metavar="OUT", help=_OUT_HELP)
    converter.set_defaults(handler=convert)

    describer = actions.add_parser("info", help="describe a vocabulary")
    describer.add_argument(
        "file", type=Path, nargs="?", metavar="FILE", help=f"{_FILE_HELP} (default: the one that ships)"
    )
    describer.set_defaults(handler=info)


def train(arguments: argparse.Namespace) -> None:
    from tqdm import tqdm

    from dbow_loop.replay import open_input
    from dbow_loop.vocabulary.formats import orbslam
    from dbow_loop.vocabulary.training import check_training_options, train_vocabulary

    # Whatever can be refused is refused before the long work.
    _check_output(arguments.out)
    check_training_options(arguments.branching, arguments.depth, arguments.seed)
    if orbslam.names_text(arguments.out):
        orbslam.check_loader_limits(arguments.branching, arguments.depth)
    if arguments.max_images < 1:
        raise InputError(f"--max-images must be at least 1, not {arguments.max_images}")
    recordings = [open_input(path, arguments.topic) for path in arguments.inputs]

    images = [description.descriptors for description in _describe(recordings, arguments.max_images)]
    with tqdm(total=arguments.depth, desc="Training", unit="level") as progress:
        vocabulary = train_vocabulary(
            images, arguments.branching, arguments.depth, arguments.seed, progress.update
        )
    vocabulary.save(arguments.out)
    print(f"Wrote {arguments.out}: {len(vocabulary)} words from {len(images)} images")


def convert(arguments: argparse.Namespace) -> None:
    from dbow_loop.vocabulary.vocabulary import Vocabulary

    _check_output(arguments.out)
    vocabulary = Vocabulary.load(arguments.file)
    if arguments.out.exists() and arguments.out.samefile(arguments.file):
        raise InputError(f"{arguments.out} is the input itself; choose another name")
    vocabulary.save(arguments.out)
    print(f"Wrote {arguments.out}")


def info(arguments: argparse.Namespace) -> None:
    from dbow_loop.vocabulary.vocabulary import Vocabulary

    vocabulary = Vocabulary.load(arguments.file) if arguments.file else Vocabulary.default()
    tree = vocabulary.tree
    weights = vocabulary.weights[tree.node_words[tree.node_words >= 0]]
    facts = {
        "format": vocabulary.file_format,
        "words": f"{len(weights)}, with ids up to {len(vocabulary) - 1}",
        "branching": tree.branching,
        "depth": tree.depth,
        "weighting": vocabulary.weighting.name,
        "scoring": vocabulary.scoring.name,
        "weights": f"{weights.min():.3g} to {weights.max():.3g}; {(weights == 0).sum()} are 0 and so unused",
        "fingerprint": vocabulary.fingerprint,
    }
    for name, value in facts.items():
        print(f"{name + ':':<13}{value}")


def _check_output(path: Path) -> None:
    if path.suffix.lower() not in (".npz", ".txt"):
        raise InputError(f"cannot tell which format to write to {path}: name it {_OUT_HELP}")
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"cannot write {path}: {path.parent} is not a folder that can be written to")


def _describe(recordings: list["Recording"], most: int) -> Iterator["Description"]:
    """Up to `most` evenly spaced images. The others are not decoded."""
    from tqdm import tqdm

    from dbow_loop.features.extractor import Extractor

    extractor = Extractor(Config())
    total = max(sum(map(len, recordings)), 1)
    records = chain.from_iterable(recording.records() for recording in recordings)
    chosen = islice((record for index, record in enumerate(records) if index * most % total < most), most)
    skipped, first_reason = 0, ""
    interval = 0.1 if sys.stderr.isatty() else 10
    for record in tqdm(chosen, total=min(total, most), desc="Reading", unit="image", mininterval=interval):
        try:
            yield extractor.describe(record.frame().image)
        except FrameError as error:
            skipped, first_reason = skipped + 1, first_reason or f"{record.name}: {error}"
    for recording in recordings:
        options.print_warnings(recording)
    if skipped:
        print(f"dbow-loop: warning: images skipped: {skipped}. The first was {first_reason}", file=sys.stderr)
