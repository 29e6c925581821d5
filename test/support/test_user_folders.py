"""A user without a home folder gets a private one for kernels and logs."""

import os
import tempfile
from unittest.mock import patch

import pytest

from dbow_loop.errors import DbowLoopError
from dbow_loop.support.user_folders import cache_folder, provide_ros_log_folder


@pytest.fixture
def private(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"dbow_loop-{os.getuid()}"


def folders(**environment):
    """The cache's folder, and ROS_LOG_DIR."""
    with patch.dict(os.environ, environment, clear=True):
        provide_ros_log_folder()
        return cache_folder(), os.environ.get("ROS_LOG_DIR")


def test_a_user_with_a_home_is_left_alone(private, tmp_path):
    assert folders(HOME=str(tmp_path)) == (tmp_path / ".cache/dbow_loop", None)
    assert not list(tmp_path.iterdir())


def test_without_a_home_every_start_gets_the_same_private_folder(private):
    expected = private / "cache", str(private / "log")
    assert folders(HOME="/dev/null") == folders(HOME="/dev/null/home") == expected
    assert private.stat().st_mode & 0o777 == 0o700


def test_folders_that_the_user_chose_are_kept(private, tmp_path):
    chosen = folders(HOME="/dev/null", XDG_CACHE_HOME=str(tmp_path), ROS_HOME=str(tmp_path))
    assert chosen == (tmp_path / "dbow_loop", None)
    assert folders(HOME="/dev/null", ROS_LOG_DIR="logs") == (private / "cache", "logs")


def test_a_service_without_the_variable_gets_a_log_folder(private, tmp_path):
    assert folders(XDG_CACHE_HOME=str(tmp_path))[1] == str(private / "log")


@pytest.mark.parametrize("kind", ["open", "link"])
def test_a_folder_that_others_could_fill_is_not_used(private, tmp_path, kind):
    if kind == "open":
        private.mkdir()
        private.chmod(0o777)
    else:
        private.symlink_to(tmp_path)
    with pytest.warns(UserWarning, match="not this user's alone"):
        used = folders(HOME="/dev/null")[0]
    assert str(used).startswith(f"{private}-")


def test_with_nowhere_to_write_the_variable_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/dev/null")
    with pytest.raises(DbowLoopError, match="set XDG_CACHE_HOME to a writable folder"):
        folders(HOME="/dev/null", ROS_LOG_DIR="logs")
