"""Bringing a map's words and appearance into line with the models that it is opened with."""

from collections.abc import Iterable, Iterator
from itertools import islice

from dbow_loop.features.place_model import PlaceModel
from dbow_loop.frontend.background import Background
from dbow_loop.frontend.static_mask import StaticMask
from dbow_loop.map.map_file import Statement
from dbow_loop.map.models import Models
from dbow_loop.map.schema import MODEL_TABLES
from dbow_loop.map.store import Store, insertion

_BATCH = 500  # rows to a commit; an interrupted run goes on from the last


def reindex(store: Store, models: Models) -> list[str]:
    """Recompute what is missing or of another model, and say what was done.

    A file that may not be written gets temporary tables, which hide its own.
    """
    file, recorded, notes = store.file, store.fingerprints(), []
    for name, fingerprint in models.fingerprints.items():
        tables, current = MODEL_TABLES[name], recorded.get(name) == fingerprint
        if current and not _lacking(store, name):
            continue
        if not file.writable:
            file.commit(statement for table in tables for statement in _stand_in(table, current))
        elif not current:
            file.commit(
                [*((f"DELETE FROM {table}", ()) for table in tables), insertion("models", name, fingerprint)]
            )
        if not (keys := _lacking(store, name)):
            continue
        if name == "place_model" and models.place_model:
            rows, what = (
                _appearance(store, models.place_model, set(keys)),
                "appearance, from their thumbnails",
            )
        else:
            rows, what = _words(store, models, keys), "words, from their descriptors"
        while batch := list(islice(rows, _BATCH)):
            file.commit(batch)
        kept = "" if file.writable else ", for this run only"
        notes.append(
            f"{file.name}: {len(keys)} keyframes were not indexed with this {name.replace('_', ' ')}; "
            f"recomputed their {what}{kept}"
        )
    return notes


def other_extractors(store: Store, own: dict[str, object]) -> list[str]:
    """Say which sessions' features were extracted differently."""
    sessions: dict[str, list[str]] = {}
    for session, extractor in store.extractors().items():
        if changes := [
            f"{name} {value}, now {own.get(name)}"
            for name, value in extractor.items()
            if value != own.get(name)
        ]:
            sessions.setdefault("; ".join(changes), []).append(str(session))
    return [
        f"{store.file.name}: the features of session {', '.join(numbers)} were extracted differently "
        f"({changes}); they cannot be recomputed, and are matched as they are"
        for changes, numbers in sessions.items()
    ]


def _lacking(store: Store, model: str) -> list[int]:
    """The active keyframes that the model could describe, and has not."""
    query = f"SELECT id FROM active EXCEPT SELECT id FROM {MODEL_TABLES[model][0]} ORDER BY id"
    keys = [key for (key,) in store.file.rows(query)]
    # Asked for each in turn, because in a joint query SQLite reads a page of every keyframe's thumbnail.
    pictured = "SELECT 1 FROM thumbnails WHERE id = ?"
    return [key for key in keys if model != "place_model" or store.file.row(pictured, key)]


def _stand_in(table: str, with_rows: bool) -> Iterator[Statement]:
    yield f"DROP TABLE IF EXISTS temp.{table}", ()
    yield f"CREATE TEMP TABLE {table} (id INTEGER PRIMARY KEY, data BLOB NOT NULL)", ()
    if with_rows:
        yield f"INSERT INTO temp.{table} SELECT * FROM main.{table}", ()


def _words(store: Store, models: Models, keys: Iterable[int]) -> Iterator[Statement]:
    for key in keys:
        words = models.vocabulary.words(store.features(key).descriptors)
        yield insertion("words", key, words.astype("<i4").tobytes())


def _appearance(store: Store, model: PlaceModel, keys: set[int]) -> Iterator[Statement]:
    """Patches depend on what their camera saw before, so all its keyframes are replayed, retired too."""
    trajectories = {
        (entry.info.session, entry.info.camera) for entry in store.entries() if entry.info.id in keys
    }
    for session, camera in sorted(trajectories):
        static_mask, background, step = StaticMask(), Background(), -1
        for entry in list(store.entries(session=session, camera=camera)):
            if (thumbnail := store.thumbnail(entry.info.id)) is None:
                continue
            stepped, step = int(entry.distance) > step, int(entry.distance)
            if stepped:
                static_mask.learn(thumbnail)
            patches = model.patches(thumbnail, static_mask.mask)
            if entry.info.id in keys:
                # The place comes last, as it marks the keyframe as done.
                yield insertion("patches", entry.info.id, background.remove(patches).tobytes())
                yield insertion("places", entry.info.id, model.vector(patches).tobytes())
            if stepped:
                background.learn(patches)
