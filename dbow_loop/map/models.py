"""What describes a map's keyframes: the extractor's settings, the vocabulary and the place model."""

from pathlib import Path
from typing import NamedTuple

from dbow_loop.config import Config
from dbow_loop.features.dense import GRID
from dbow_loop.features.place_model import COMPONENTS, PlaceModel
from dbow_loop.vocabulary.vocabulary import Vocabulary

# Raise these whenever the code would make something else of the same image and model.
_ORB_REVISION = 2  # old maps then say that their features differ
_APPEARANCE_REVISION = 1  # old maps then recompute their patches and place vectors


class Models(NamedTuple):
    vocabulary: Vocabulary
    place_model: PlaceModel | None  # None without the second channel

    @classmethod
    def load(cls, config: Config) -> "Models":
        vocabulary = (
            Vocabulary.load(Path(config.vocabulary).expanduser())
            if config.vocabulary
            else Vocabulary.default()
        )
        if not config.appearance:
            return cls(vocabulary, None)
        path = Path(config.place_model).expanduser()
        return cls(vocabulary, PlaceModel.load(path) if config.place_model else PlaceModel.load())

    @property
    def place_dimensions(self) -> int:
        return len(self.place_model.encoder.pca) if self.place_model else 0

    @property
    def fingerprints(self) -> dict[str, str]:
        """Of the models in use, under their names in the map file."""
        fingerprints = {"vocabulary": self.vocabulary.fingerprint}
        if self.place_model:
            recipe = f"{COMPONENTS}x{GRID}x{GRID}/{_APPEARANCE_REVISION}"
            fingerprints["place_model"] = f"{self.place_model.fingerprint}/{recipe}"
        return fingerprints


def extractor_of(config: Config) -> dict[str, object]:
    return {
        "descriptor": "orb",
        "revision": _ORB_REVISION,
        "features": config.features,
        "working_pixels": config.working_pixels,
    }
