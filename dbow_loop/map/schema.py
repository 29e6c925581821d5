"""The map file's format, which docs/maps.md describes. Any change to it needs a new VERSION."""

APPLICATION_ID = int.from_bytes(b"DBoW", "big")
VERSION = 2
PAGE_SIZE = 16384  # so that opening reads the words of four keyframes at a time

# What was seen and found. It cannot be recomputed.
_RECORD = """
CREATE TABLE sessions (number INTEGER PRIMARY KEY, uuid TEXT NOT NULL, extractor TEXT NOT NULL);
CREATE TABLE cameras (number INTEGER PRIMARY KEY, frame_id TEXT NOT NULL);
CREATE TABLE keyframes (
    id INTEGER PRIMARY KEY, session INTEGER NOT NULL, camera INTEGER NOT NULL, stamp_ns INTEGER NOT NULL,
    frame_index INTEGER NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
    travel REAL NOT NULL, clock_ns INTEGER NOT NULL
);
CREATE INDEX keyframes_by_identity ON keyframes (session, camera, stamp_ns);
CREATE TABLE features (
    id INTEGER PRIMARY KEY, sensors TEXT NOT NULL, pixels BLOB NOT NULL, angles BLOB NOT NULL,
    octaves BLOB NOT NULL, descriptors BLOB NOT NULL, points BLOB
);
CREATE TABLE landmarks (id INTEGER PRIMARY KEY, landmarks BLOB NOT NULL);
CREATE TABLE thumbnails (id INTEGER PRIMARY KEY, jpeg BLOB NOT NULL);
CREATE TABLE images (id INTEGER PRIMARY KEY, png BLOB NOT NULL);
CREATE TABLE loops (
    query_id INTEGER NOT NULL, match_id INTEGER NOT NULL, score REAL NOT NULL, evidence TEXT NOT NULL,
    inliers INTEGER NOT NULL, pose TEXT NOT NULL, pose_frame TEXT NOT NULL, transform BLOB, covariance BLOB,
    PRIMARY KEY (query_id, match_id)
) WITHOUT ROWID;
CREATE INDEX loops_by_match ON loops (match_id);
CREATE TABLE active (id INTEGER PRIMARY KEY, span REAL NOT NULL, cover INTEGER, cover_score REAL NOT NULL);
"""

# What the models make of the active keyframes. Rows that are missing or of another model are recomputed.
_DERIVED = """
CREATE TABLE models (name TEXT PRIMARY KEY, fingerprint TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE words (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE places (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE patches (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
"""

# What format 2 added. Each keyframe with odometry has a row in `poses`, which is NULL until it is optimised.
_RETRACTED = "CREATE TABLE retracted" + _RECORD.partition("CREATE TABLE loops")[2].partition(";")[0]
_POSES = "CREATE TABLE poses (id INTEGER PRIMARY KEY, frame INTEGER, pose BLOB)"
_UNSOLVED = """SELECT id, NULL AS frame, NULL AS pose FROM features WHERE sensors LIKE '%"odometry":[%'"""

SCHEMA = f"BEGIN; {_RECORD} {_DERIVED} {_RETRACTED}; {_POSES}; PRAGMA user_version = {VERSION}; COMMIT;"

# For each older format: what turns a file into the current one, and what makes it look so to a reader.
MIGRATIONS = {1: (_RETRACTED, _POSES, f"INSERT INTO poses {_UNSOLVED}")}
VIEWS = {
    1: ("CREATE TEMP VIEW retracted AS SELECT * FROM loops WHERE 0", f"CREATE TEMP VIEW poses AS {_UNSOLVED}")
}

# The tables that have a row for each keyframe, under its id.
RECORD_TABLES = ("keyframes", "features", "landmarks", "thumbnails", "images", "poses")
LOOP_TABLES = ("loops", "retracted")
MODEL_TABLES = {"vocabulary": ("words",), "place_model": ("places", "patches")}
ACTIVE_TABLES = ("active", "words", "places", "patches")
