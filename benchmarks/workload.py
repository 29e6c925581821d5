"""The data that the rows share. Each piece is made on first use, and the slow ones are kept on disk."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from dbow_loop.errors import InputError
from dbow_loop.images import read_image, to_grey
from dbow_loop.replay import open_input
from dbow_loop.support.array_file import replacing
from dbow_loop.vocabulary.training import train_vocabulary
from dbow_loop.vocabulary.vocabulary import Vocabulary

FEATURES = 1000
FALSE, OVERLAP, LOOP = 0, 128, 255
_TRAINING_FEATURES = 4000  # an image, so that a few thousand images fill most of 10^6 leaves


class Workload:
    def __init__(self, sequences: Path, cache: Path, scale: float = 1.0) -> None:
        self.scale = scale  # of the large map and the patrol
        self.sequences = {path.name: path for path in sorted(sequences.glob("*")) if path.is_dir()}
        if not self.sequences:
            raise InputError(f"{sequences} holds no folders of sequences")
        identity = repr([path.resolve() for path in self.sequences.values()])
        self.cache = cache / hashlib.sha256(identity.encode()).hexdigest()[:8]
        self.cache.mkdir(parents=True, exist_ok=True)

    def folder(self, sequence: str) -> Path:
        if sequence not in self.sequences:
            raise InputError(f"this row needs the sequence {sequence}")
        return self.sequences[sequence]

    def true_pairs(self, sequence: str) -> np.ndarray:
        """A row for each query and a column for each match, of FALSE, OVERLAP, LOOP or too recent."""
        return to_grey(read_image(self.folder(sequence) / "truth" / "pairs.png"))

    def images(self, sequence: str) -> Iterator[np.ndarray]:
        return (to_grey(record.load().decode()) for record in open_input(self.sequences[sequence]).records())

    @cached_property
    def frames(self) -> np.ndarray:
        """OpenCV's ORB of every image, in order, cut into frames x FEATURES x 32."""
        return self._descriptors("frames.npy", FEATURES, lambda image: image)

    @cached_property
    def training_frames(self) -> np.ndarray:
        """The same from the mirrored images, so that the tree has seen none of `frames`."""
        return self._descriptors("training.npy", _TRAINING_FEATURES, lambda image: cv2.flip(image, 1))

    @cached_property
    def vocabulary_file(self) -> Path:
        """A tree of branching 10 and depth 6."""
        return self._kept("tree.npz", lambda path: train_vocabulary(self.training_frames, 10, 6).save(path))

    @cached_property
    def vocabulary_text(self) -> Path:
        return self._kept("tree.txt", lambda path: self.vocabulary.save(path))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.vocabulary_file)

    def keyframe_words(self, vocabulary: Vocabulary) -> Iterator[np.ndarray]:
        """Endless, seeded keyframes of FEATURES words, drawn from the words of the real frames."""
        words = vocabulary.words(self.frames.reshape(-1, 32))
        random = np.random.RandomState(0)
        while True:
            yield words.take(random.randint(len(words), size=FEATURES))

    def _descriptors(self, name: str, count: int, change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        def extract(path: Path) -> None:
            orb = cv2.ORB.create(count)
            images = (image for sequence in self.sequences for image in self.images(sequence))
            images_shown = tqdm(images, desc=name, unit="image", leave=False, disable=None)
            found = [orb.detectAndCompute(change(image), None)[1] for image in images_shown]
            rows = np.concatenate([descriptors for descriptors in found if descriptors is not None])
            with replacing(path) as file:
                np.save(file, rows[: len(rows) // FEATURES * FEATURES].reshape(-1, FEATURES, 32))

        return np.load(self._kept(name, extract))

    def _kept(self, name: str, make: Callable[[Path], object]) -> Path:
        if not (self.cache / name).exists():
            make(self.cache / name)
        return self.cache / name
