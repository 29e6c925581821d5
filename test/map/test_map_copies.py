"""Whatever cp and mv do, during a run or after a crash, a map opens whole or is refused untouched."""

import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from itertools import product
from pathlib import Path

import pytest
from map_samples import contents, detector, frames, run, sql

from dbow_loop.cli.main import main
from dbow_loop.errors import MapError
from dbow_loop.map import write_ahead_log
from dbow_loop.map.store import Store
from dbow_loop.map.write_ahead_log import log_of


@pytest.fixture(autouse=True)
def short_log(monkeypatch):
    """So that a few keyframes fill the log several times."""
    monkeypatch.setattr(write_ahead_log, "_FRAMES", 50)


def snapshot(path):
    """The file and its log, as a crash would leave them. Reading them here would drop SQLite's locks."""
    return tuple(subprocess.run(["cat", part], capture_output=True).stdout for part in (path, log_of(path)))


def lay_out(folder, file, log):
    folder.mkdir()
    (folder / "site.db").write_bytes(file)
    if log:
        log_of(folder / "site.db").write_bytes(log)
    return folder / "site.db"


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-shm")}


def crashed(path, first=0, last=9):
    with detector(path) as opened:
        list(opened.process_all(frames(first, last)))
        file, log = snapshot(path)
    path.write_bytes(file)
    log_of(path).write_bytes(log)
    return path


def keyframes_in(path, **parameters):
    with detector(path, **parameters) as opened:
        return len(opened)


def test_a_file_and_a_log_of_any_two_moments(tmp_path):
    path, moments = tmp_path / "site.db", []
    for first in (0, 7):
        with detector(path) as opened:
            for frame in frames(first, first + 7):
                opened.process(frame)
                moments.append((len(opened), False, *snapshot(path)))
        moments.append((first + 7, True, *snapshot(path)))
    assert len({file for *_, file, _ in moments}) > 4
    for number, ((count, closed, file, own_log), (log_count, _, _, log)) in enumerate(
        product(moments, moments)
    ):
        copy = lay_out(tmp_path / str(number), file, log)
        before = files(copy.parent)
        try:
            with Store.inspect(copy) as store:
                store.file.check()
                assert store.counts().keyframes == (count if closed else log_count)
            assert log or closed
        except MapError as error:
            assert "map recover" in str(error) and not closed and log != own_log
        assert files(copy.parent) == before
        shutil.rmtree(copy.parent)


@pytest.mark.parametrize("localization", [False, True])
@pytest.mark.parametrize("backup_by", ["cp", ".backup", "VACUUM INTO", "release"])
def test_a_backup_that_is_restored_after_a_crash_opens_as_it_was(tmp_path, backup_by, localization):
    path, backup = tmp_path / "site.db", tmp_path / "backup.db"
    with detector(path) as opened, closing(sqlite3.connect(path)) as other:
        list(opened.process_all(frames(0, 5)))
        if backup_by == "VACUUM INTO":
            other.execute("VACUUM INTO ?", (str(backup),))
        elif backup_by == ".backup":
            with closing(sqlite3.connect(backup)) as target:
                other.backup(target)
    if not backup.exists():
        shutil.copy(path if backup_by == "cp" else Path(__file__).parents[1] / "data/map_v1.db", backup)
    crashed(path, 5, 7).rename(tmp_path / "crashed.db")
    backup.rename(path)
    with detector(path, localization=localization) as opened:
        assert "log" in opened.notes[0]
    assert len(contents(path)[0]) == 5
    with pytest.raises(MapError, match="makes it whole") as refusal:
        detector(tmp_path / "crashed.db")
    subprocess.run(shlex.split(str(refusal.value).split("`")[1]), check=True)
    assert keyframes_in(tmp_path / "crashed.db") == 7


def test_a_new_map_does_not_destroy_the_log_of_one_that_was_moved_away(tmp_path):
    crashed(tmp_path / "site.db").rename(tmp_path / "old.db")
    assert keyframes_in(tmp_path / "site.db") == 0
    next(tmp_path.glob("site.db-wal.*")).rename(tmp_path / "old.db-wal")
    assert keyframes_in(tmp_path / "old.db") == 9


@pytest.mark.parametrize("share", [1, 0.7])
def test_the_command_that_a_refusal_names_recovers_what_is_there(tmp_path, capsys, monkeypatch, share):
    file = crashed(tmp_path / "site.db", 0, 30).read_bytes()
    copy = lay_out(tmp_path / "a folder", file[: round(share * len(file))], b"")
    before = files(copy.parent)
    assert main(["map", "info", str(copy)]) == 1
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(capsys.readouterr().err.split("run: dbow-loop")[1])) == 0
    assert files(copy.parent) == before
    saved = contents("recovered.db")[0]
    assert 2 <= len(saved) < 30 and saved == contents("site.db")[0][: len(saved)]
    assert run("recovered.db", frames(1, 2))[0].keyframe.id == len(saved)


def test_info_says_that_a_map_needs_its_log_or_is_damaged_within(tmp_path, capsys):
    path = crashed(tmp_path / "site.db")
    assert main(["map", "info", str(path)]) == 0
    assert "site.db-wal" in capsys.readouterr().out
    sql(path, "SELECT * FROM loops")  # any SQLite program folds the log in
    assert main(["map", "info", str(path)]) == 0
    assert "keyframes: 9" in (text := capsys.readouterr().out) and "-wal" not in text
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(100_000))
    assert main(["map", "info", str(path)]) == 1


@pytest.mark.parametrize("how", ["cp", "mv"])
def test_a_backup_that_is_restored_during_a_run_is_not_harmed(tmp_path, how):
    path, backup = tmp_path / "site.db", tmp_path / "backup.db"
    run(path, frames(0, 3))
    whole = Path(shutil.copy(path, backup)).read_bytes()
    with detector(path) as opened:
        list(opened.process_all(frames(3, 6)))
        subprocess.run([how, backup, path], check=True)
        opened.reset()
        assert "replaced" in opened.fault
    assert path.read_bytes() == whole and keyframes_in(path) == 3


def test_a_map_that_is_moved_or_folded_by_others_during_a_run_loses_nothing(tmp_path):
    path, inputs = tmp_path / "site.db", frames(0, 6)
    with detector(path) as opened:
        for number, frame in enumerate(inputs[:3]):
            sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
            opened.process(frame)
            assert len(contents(lay_out(tmp_path / str(number), *snapshot(path)))[0]) == number + 1
        path.rename(tmp_path / "moved.db")
        list(opened.process_all(inputs[3:]))
        assert not opened.fault
    assert keyframes_in(tmp_path / "moved.db") == 6


def test_a_log_without_marks_counts_only_where_it_fits(tmp_path):
    """As release 0.1.0 left it after a crash."""
    path = Path(shutil.copy(Path(__file__).parents[1] / "data/map_v1.db", tmp_path / "site.db"))
    with closing(sqlite3.connect(path, isolation_level=None)) as release:
        release.execute("INSERT INTO images VALUES (0, zeroblob(100000))")
        file, log = snapshot(path)
    run(tmp_path / "other.db", frames(0, 3))
    for name, beside, images in (("own", file, 2), ("other", (tmp_path / "other.db").read_bytes(), 0)):
        copy = lay_out(tmp_path / name, beside, log)
        keyframes_in(copy)
        assert sql(copy, "SELECT count(*) FROM images") == [(images,)]
        assert sql(copy, "PRAGMA integrity_check") == [("ok",)]


def test_a_kill_while_the_log_starts_over_leaves_a_map_that_opens(tmp_path):
    with detector(tmp_path / "site.db"):
        file, log = snapshot(tmp_path / "site.db")
    for length in (32, 56, 5000):
        copy = lay_out(tmp_path / str(length), file, log[:length])
        assert contents(copy)[0] == [] and keyframes_in(copy) == 0


def test_a_map_with_its_log_opens_from_a_read_only_mount(tmp_path):
    copy = lay_out(tmp_path / "disk", *snapshot(crashed(tmp_path / "site.db")))
    mounted = ["unshare", "-rm", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', copy.parent]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    done = subprocess.run(
        [*mounted, sys.executable, "-m", "dbow_loop", "map", "info", copy], capture_output=True
    )
    assert b"keyframes: 9" in done.stdout, done.stderr


@pytest.mark.parametrize("step", ["dbow_loop.replay.map_merging.reindex", "os.link"])
def test_a_killed_merge_leaves_nothing(tmp_path, monkeypatch, step):
    run(tmp_path / "site.db", frames(0, 3))
    monkeypatch.setattr(step, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
    if not (child := os.fork()):
        with suppress(BaseException):
            main(["map", "merge", str(tmp_path / "site.db"), "--out", str(tmp_path / "new.db")])
        os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert [path.name for path in tmp_path.iterdir()] == ["site.db"]
