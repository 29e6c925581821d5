"""A user without a home folder gets a private one for kernels and logs."""

import os
import tempfile
from unittest.mock import patch

import pytest

from dbow_loop.user_folders import provide_user_folders


@pytest.fixture
def private(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"dbow_loop-{os.getuid()}"


def added_to(**environment):
    with patch.dict(os.environ, environment, clear=True):
        provide_user_folders()
        return dict(os.environ.items() - environment.items())


def test_a_user_with_a_home_is_left_alone(private, tmp_path):
    assert added_to(HOME=str(tmp_path)) == {}
    assert not list(tmp_path.iterdir())


def test_without_a_home_every_start_gets_the_same_private_folder(private):
    expected = {"XDG_CACHE_HOME": str(private / "cache"), "ROS_LOG_DIR": str(private / "log")}
    assert added_to(HOME="/dev/null") == added_to(HOME="/dev/null/home") == expected
    assert private.stat().st_mode & 0o777 == 0o700


def test_folders_that_the_user_chose_are_kept(private, tmp_path):
    assert added_to(HOME="/dev/null", XDG_CACHE_HOME=str(tmp_path), ROS_HOME=str(tmp_path)) == {}
    assert added_to(HOME="/dev/null", ROS_LOG_DIR="logs").keys() == {"XDG_CACHE_HOME"}


def test_a_service_without_the_variable_gets_a_log_folder(private, tmp_path):
    assert added_to(XDG_CACHE_HOME=str(tmp_path)) == {"ROS_LOG_DIR": str(private / "log")}


@pytest.mark.parametrize("kind", ["open", "link"])
def test_a_folder_that_others_could_fill_is_not_used(private, tmp_path, kind):
    if kind == "open":
        private.mkdir()
        private.chmod(0o777)
    else:
        private.symlink_to(tmp_path)
    with pytest.warns(UserWarning, match="not this user's alone"):
        used = added_to(HOME="/dev/null")["XDG_CACHE_HOME"]
    assert used.startswith(f"{private}-")


def test_with_nowhere_to_write_the_variables_are_named(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/dev/null")
    with pytest.warns(UserWarning, match="set XDG_CACHE_HOME and ROS_LOG_DIR to a writable folder"):
        assert added_to(HOME="/dev/null") == {}
