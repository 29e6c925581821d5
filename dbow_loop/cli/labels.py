"""`dbow-loop labels`: learn the names of places, and name images."""

import argparse
import sys
from pathlib import Path
from typing import Any

from dbow_loop.cli import options
from dbow_loop.errors import FrameError, InputError


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "labels", help="learn the names of places, or name images", description="Name places."
    )
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    trainer = actions.add_parser("train", help="train a label model on your own images")
    trainer.add_argument("folder", type=Path, metavar="DIR", help="holds a folder of images for each label")
    trainer.add_argument("--out", type=Path, required=True, metavar="FILE", help="such as places.npz")
    for name, choices, meaning in (
        ("--encoder", ("fisher", "words"), "Fisher vectors over 3×3 regions, or a soft bag of words"),
        ("--classifier", ("svm", "knn"), "support vector machines, or k nearest neighbours"),
    ):
        trainer.add_argument(
            name, choices=choices, default=choices[0], help=f"{meaning} (default: %(default)s)"
        )
    trainer.set_defaults(handler=train)

    predictor = actions.add_parser("predict", help="print image, label and score, separated by tabs")
    predictor.add_argument("images", type=Path, nargs="+", metavar="IMAGE", help="image files")
    predictor.add_argument("--model", type=Path, required=True, metavar="FILE", help="from `labels train`")
    predictor.add_argument("--top", type=int, default=1, metavar="N", help="labels per image (default: 1)")
    predictor.set_defaults(handler=predict)


def train(arguments: argparse.Namespace) -> None:
    from dbow_loop.features.patches import checked_thumbnail
    from dbow_loop.labels.training import image_pipeline, label_model
    from dbow_loop.replay.labelled_folder import read_labelled

    out = arguments.out  # refused before the long work
    if out.suffix.lower() != ".npz":  # so that a slip replaces no image or map
        raise InputError(f"cannot write the model to {out}; name it such as places.npz")
    options.check_writable(out)
    thumbnails, labels = read_labelled(arguments.folder, checked_thumbnail, options.warn)
    print(f"Training on {len(labels)} images of {len(set(labels))} labels", flush=True)
    label_model(image_pipeline(arguments.encoder, arguments.classifier).fit(thumbnails, labels)).save(out)
    print(f"Wrote {out}")


def predict(arguments: argparse.Namespace) -> int:
    from dbow_loop.images import decode_on_white, read_image_bytes
    from dbow_loop.labels.model import LabelModel

    model = LabelModel.load(arguments.model)
    status = 0
    for path in arguments.images:
        try:
            for label, score in model.predict(decode_on_white(read_image_bytes(path)), arguments.top):
                print(f"{path}\t{label}\t{score:.3f}")
        except FrameError as error:  # the other images are still named
            print(f"dbow-loop: error: {path}: {error}", file=sys.stderr)
            status = 1
    return status
