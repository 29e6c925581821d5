"""`dbow-loop vocab`: train, convert and describe vocabularies."""

import argparse
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbow_loop.cli import options
from dbow_loop.cli.run import progress_bar
from dbow_loop.config import Config
from dbow_loop.errors import FrameError, InputError

if TYPE_CHECKING:
    import numpy as np

    from dbow_loop.replay import Recording

_OUT_HELP = "FILE.npz for our format, FILE.txt for ORB-SLAM's"
_FILE_HELP = "a vocabulary of dbow_loop, ORB-SLAM, DBoW2, DBoW3 or FBoW"


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "vocab", help="train, convert or describe a vocabulary", description="Work with vocabularies."
    )
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    trainer = actions.add_parser("train", help="train a vocabulary and a place model on your own images")
    trainer.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="bags, videos or folders")
    trainer.add_argument("--out", type=Path, required=True, metavar="FILE", help=_OUT_HELP)
    trainer.add_argument(
        "--place-model",
        metavar="FILE|none",
        help="where to write the place model (default: mine.place.npz for --out mine.npz)",
    )
    trainer.add_argument(
        "--topic", help="the bags' image or features topic or the data sets' camera, if they have several"
    )
    for name, default, meaning in (
        ("--branching", 10, "children of a node"),
        ("--depth", 5, "levels, for up to branching^depth words"),
        ("--max-images", 5000, "of longer input, this many evenly spaced images are used"),
        ("--seed", 0, "the same input and seed give the same files"),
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

    from dbow_loop.features.place_training import MAX_IMAGES
    from dbow_loop.replay import open_input
    from dbow_loop.vocabulary.formats import orbslam
    from dbow_loop.vocabulary.training import check_training_options, train_vocabulary

    # Whatever can be refused is refused before the long work.
    _check_output(arguments.out)
    place_file = _place_file(arguments)
    check_training_options(arguments.branching, arguments.depth, arguments.seed)
    if orbslam.names_text(arguments.out):
        orbslam.check_loader_limits(arguments.branching, arguments.depth)
    if arguments.max_images < 1:
        raise InputError(f"--max-images must be at least 1, not {arguments.max_images}")
    recordings = [open_input(path, arguments.topic) for path in arguments.inputs]

    images, thumbnails = [], []
    stride = 1
    for index, (descriptors, thumbnail) in enumerate(_describe(recordings, arguments.max_images)):
        images.append(descriptors)
        if place_file and thumbnail is not None and index % stride == 0:
            thumbnails.append(thumbnail)
            if len(thumbnails) > MAX_IMAGES:  # they stay evenly spaced, however many more come
                thumbnails, stride = thumbnails[::2], 2 * stride
    with tqdm(total=arguments.depth, desc="Training", unit="level") as progress:
        vocabulary = train_vocabulary(
            images, arguments.branching, arguments.depth, arguments.seed, progress.update
        )
    vocabulary.save(arguments.out)
    print(f"Wrote {arguments.out}: {len(vocabulary)} words from {len(images)} images", flush=True)
    if place_file:
        _train_place_model(thumbnails, place_file, arguments)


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
    options.check_writable(path)


def _place_file(arguments: argparse.Namespace) -> Path | None:
    if arguments.place_model == "none":
        return None
    path = Path(arguments.place_model or arguments.out.with_suffix(".place.npz"))
    if path.suffix.lower() != ".npz" or path.resolve() == arguments.out.resolve():
        raise InputError(f"--place-model must be none or a FILE.npz other than --out, not {path}")
    options.check_writable(path)
    return path


def _train_place_model(thumbnails: list["np.ndarray"], path: Path, arguments: argparse.Namespace) -> None:
    from dbow_loop.features.place_training import fit_to_site

    print("Fitting the place model", flush=True)
    try:
        model = fit_to_site(thumbnails, arguments.seed)
    except InputError as error:
        if arguments.place_model:  # it was asked for by name
            raise
        options.warn(f"{error}; use the vocabulary with the one that ships")
        return
    model.save(path)
    print(f"Wrote {path}: a place model from {len(thumbnails)} images")


def _describe(recordings: list["Recording"], most: int) -> Iterator[tuple["np.ndarray", "np.ndarray | None"]]:
    """Descriptors and thumbnail of up to `most` evenly spaced frames. The others are not decoded."""
    from dbow_loop.features.extractor import Extractor

    extractor = Extractor(Config())
    total = max(sum(map(len, recordings)), 1)
    records = chain.from_iterable(recording.records() for recording in recordings)
    chosen = islice((record for index, record in enumerate(records) if index * most % total < most), most)
    skipped, first_reason = 0, ""
    progress = progress_bar(min(total, most), "image")
    for record in chosen:
        progress.update()
        frame = record.frame()
        try:
            if frame.image is not None:
                description = extractor.describe(frame.image)
                yield description.descriptors, description.thumbnail
            elif frame.features is not None:
                yield (frame.features() if callable(frame.features) else frame.features).descriptors, None
        except FrameError as error:
            skipped, first_reason = skipped + 1, first_reason or f"{record.name}: {error}"
    progress.close()
    for recording in recordings:
        options.print_warnings(recording)
    if skipped:
        options.warn(f"images skipped: {skipped}. The first was {first_reason}")
