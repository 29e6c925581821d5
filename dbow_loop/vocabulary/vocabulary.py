"""A vocabulary: a tree of words, their weights, and how vectors are weighted and scored."""

import hashlib
from functools import cached_property
from numbers import Integral
from pathlib import Path

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.support.array_file import reading
from dbow_loop.vocabulary.bow_vector import BowVector, DirectIndex, group
from dbow_loop.vocabulary.descriptors import as_lanes
from dbow_loop.vocabulary.formats import native, orbslam
from dbow_loop.vocabulary.formats.contents import Contents, numbered_types
from dbow_loop.vocabulary.formats.reading import read_vocabulary
from dbow_loop.vocabulary.scoring import Scoring, Weighting, norm, scores_from_overlaps, total_overlap
from dbow_loop.vocabulary.tree import Tree

DEFAULT_PATH = Path(__file__).parents[1] / "vocab" / "orb.npz"
_MIN_DIRECT_INDEX_NODES = 8
_MIN_WEIGHT, _MAX_WEIGHT = 1e-30, 1e30  # so that no score overflows or vanishes


class Vocabulary:
    """Turns binary descriptors into words and bags of words. Several threads may share one."""

    def __init__(
        self,
        tree: Tree,
        weights: np.ndarray,
        weighting: Weighting = Weighting.TF_IDF,
        scoring: Scoring = Scoring.L1,
    ) -> None:
        if len(weights) != tree.word_count:
            raise InputError(f"there are {len(weights)} weights for {tree.word_count} words")
        if not (weights.max() <= _MAX_WEIGHT and ((weights == 0) | (weights >= _MIN_WEIGHT)).all()):
            raise InputError("a word's weight is negative, out of range or not a number")
        if not weights.any():
            raise InputError("every word has the weight 0")
        self.tree = tree
        self.weights = weights
        self.weighting, self.scoring = numbered_types(weighting, scoring)
        self.file_format: str | None = None  # of the file that it was loaded from
        self._word_nodes: dict[int, np.ndarray] = {}
        wide_levels = np.flatnonzero(np.diff(tree.level_starts) >= _MIN_DIRECT_INDEX_NODES)
        self.default_level = int(wide_levels[0]) if len(wide_levels) else tree.depth

    @classmethod
    def load(cls, path: str | Path) -> "Vocabulary":
        """Read a file of ours, ORB-SLAM, DBoW2, DBoW3 or FBoW. The content tells which."""
        with reading(path, "vocabulary") as file:
            file_format, contents = read_vocabulary(file)
            vocabulary = cls(*contents)
        vocabulary.file_format = file_format
        return vocabulary

    @classmethod
    def default(cls) -> "Vocabulary":
        """The vocabulary that ships with the package."""
        return cls.load(DEFAULT_PATH)

    def save(self, path: str | Path) -> None:
        """Write ORB-SLAM's text if the name ends in .txt, and our own format otherwise."""
        write = orbslam.write_text if orbslam.names_text(path) else native.write
        write(path, Contents(self.tree, self.weights, self.weighting, self.scoring))

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for vocabularies that give the same words, whatever their weights or files."""
        digest = hashlib.sha256()
        for array in (self.tree.centres[1:], self.tree.first_child, self.tree.node_words):
            digest.update(array.data)
        return digest.hexdigest()

    def with_types(self, weighting: Weighting | None = None, scoring: Scoring | None = None) -> "Vocabulary":
        """The same tree with another weighting or score. Changing to TF or binary makes every weight 1."""
        weighting = self.weighting if weighting is None else weighting
        keeps_weights = weighting == self.weighting or weighting in (Weighting.TF_IDF, Weighting.IDF)
        weights = self.weights if keeps_weights else np.ones(len(self))
        return Vocabulary(self.tree, weights, weighting, self.scoring if scoring is None else scoring)

    def words(self, descriptors: np.ndarray) -> np.ndarray:
        """The int32 word of each of N x 32 uint8 descriptors."""
        return self.tree.words(as_lanes(descriptors))

    def transform(self, descriptors: np.ndarray, level: int | None = None) -> BowVector:
        """The bag of words of one image, with its direct index at `level`, counted from the root."""
        return self._bag(self.words(descriptors), level)

    def from_words(self, word_ids: np.ndarray, level: int | None = None) -> BowVector:
        """What `transform` gives for descriptors whose words are known."""
        return self._bag(self.checked_words(word_ids), level)

    def checked_words(self, word_ids: np.ndarray) -> np.ndarray:
        """A copy of `word_ids` as int32, or an InputError if they are not words of this vocabulary."""
        ids = np.asarray(word_ids)
        if ids.ndim != 1 or (
            len(ids) and (ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= len(self))
        ):
            raise InputError(f"word ids must be a row of whole numbers from 0 to {len(self) - 1}")
        return ids.astype(np.int32)

    def score(self, a: BowVector, b: BowVector) -> float:
        """The similarity of two vectors; for KL, their divergence."""
        _, in_a, in_b = np.intersect1d(a.words, b.words, assume_unique=True, return_indices=True)
        overlap = total_overlap(self.scoring.value, a.values[in_a], b.values[in_b])
        return float(scores_from_overlaps(self.scoring, np.asarray(overlap), a.values))

    def _bag(self, feature_words: np.ndarray, level: int | None) -> BowVector:
        word_nodes = self._nodes_of_words(self.default_level if level is None else level)
        kept = self.weights.take(feature_words) > 0
        words, starts, _ = group(feature_words, kept)
        counts = starts[1:] - starts[:-1]
        values = self.weights.take(words)
        if self.weighting.counts_repeats:
            values *= counts
        values /= norm(values, self.weighting, self.scoring)
        direct_index = DirectIndex(*group(word_nodes.take(feature_words), kept))
        return BowVector(words, counts, values, feature_words, direct_index)

    def _nodes_of_words(self, level: int) -> np.ndarray:
        if not isinstance(level, Integral) or level < 0:
            raise InputError(f"the level must be a whole number from 0, not {level!r}")
        level = min(level, self.tree.depth)
        if level not in self._word_nodes:
            leaves = self.tree.node_words >= 0
            nodes = np.zeros(len(self), np.int32)
            nodes[self.tree.node_words[leaves]] = self.tree.ancestors(level)[leaves]
            self._word_nodes[level] = nodes
        return self._word_nodes[level]
