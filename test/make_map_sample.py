"""Write the sample map and vocabulary of the current format, once, when the format gets a new version.

PYTHONPATH=.:test python test/make_map_sample.py
"""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from map_samples import LAP, detector, frames, landmark_frame

from dbow_loop.config import Config
from dbow_loop.features.extractor import Extractor
from dbow_loop.map.schema import VERSION
from dbow_loop.vocabulary.training import train_vocabulary

DATA = Path(__file__).parent / "data"

if __name__ == "__main__":
    path, vocabulary = DATA / f"map_v{VERSION}.db", DATA / f"map_v{VERSION}_vocabulary.npz"
    if path.exists():
        raise SystemExit(f"{path} exists, and the sample of a format never changes")
    descriptors = [Extractor(Config()).describe(frame.image).descriptors for frame in frames(0, 12)]
    train_vocabulary(descriptors, 10, 3).save(vocabulary)
    parameters = {"vocabulary": str(vocabulary), "features": 300}
    with detector(path, **parameters) as first:
        list(first.process_all(frames(2, 5, metric=True)))
        first.process(replace(landmark_frame(20, 0, 7), camera="rear"))
    with detector(path, keep_images=True, max_keyframes=4, **parameters) as second:
        second.process(frames(LAP + 3, LAP + 4, metric=True)[0])
    # Smaller pages, for a smaller file; their size is no part of the format.
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM; PRAGMA journal_mode = WAL;"
        )
