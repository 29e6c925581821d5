"""What gets installed, built from a copy of the project with the setuptools commands of colcon and pip."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import Distribution
from pathlib import Path
from xml.etree import ElementTree

import pytest
from test_imports import MODULES, imports, is_ros

import dbow_loop

ROOT = Path(__file__).resolve().parents[1]
MANIFEST = ElementTree.parse(ROOT / "package.xml")


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "install", "out", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path_factory.mktemp("copy") / "source", symlinks=True, ignore=ignored)
    return lambda *arguments: subprocess.run(
        [sys.executable, "setup.py", "-q", *arguments], cwd=source, check=True, capture_output=True
    )


def requirements(folder):
    """Those that need no extra."""
    (metadata,) = folder.glob("*.egg-info")
    lines = Distribution.at(metadata).requires
    return {re.match(r"[\w-]+", line)[0] for line in lines if "extra ==" not in line}


def test_the_version_is_the_same_everywhere():
    assert MANIFEST.findtext("version") == dbow_loop.__version__


def test_the_manifest_names_everything_that_is_imported():
    tops = {name.split(".")[0] for path in MODULES for name in imports(path)}
    # llvmlite comes with numba and lz4 with rosbags; distributed is an extra; rosdep lacks the last two.
    libraries = (
        tops - sys.stdlib_module_names - {"dbow_loop", "llvmlite", "lz4", "distributed", "mcap", "gtsam"}
    )
    keys = {"cv2": "python3-opencv", "rosbags": "python3-rosbags-pip"}
    needed = {keys.get(name, name if is_ros(name) else f"python3-{name}") for name in libraries}
    assert {"rclpy", "python3-numba"} <= needed <= {key.text for key in MANIFEST.iter("exec_depend")}


def test_a_plain_pip_install_brings_no_ros(setup, tmp_path):
    setup("egg_info", "--egg-base", tmp_path)
    names = requirements(tmp_path)
    assert "numba" in names
    assert not [name for name in names if name.startswith(("ros-", "rclpy"))]


def test_an_installation_as_by_colcon_is_complete(setup, tmp_path):
    prefix = tmp_path / "install"
    options = ["--no-compile", "--record", tmp_path / "record", "--single-version-externally-managed"]
    setup("install", "--home", prefix, *options)

    (package,) = (path.parent for path in prefix.rglob("parameter_file.py"))
    for original in MODULES:
        assert (package / original.relative_to(ROOT / "dbow_loop")).is_file()
    models = [path.name for path in (ROOT / "vocab").glob("*.npz")]
    assert models
    assert all((package / "vocab" / name).is_file() for name in models)
    assert (package / "evaluation/report.html").is_file()
    for name in ("package.xml", "config/default.yaml", "launch/loop_closure.launch.py"):
        assert (prefix / "share/dbow_loop" / name).is_file()
    assert (prefix / "share/ament_index/resource_index/packages/dbow_loop").is_file()
    assert os.access(prefix / "lib/dbow_loop/loop_node", os.X_OK)
    # Humble's numba imports pkg_resources, which would stop the node for any that apt names otherwise.
    assert requirements(package.parent) == set()

    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    version = subprocess.check_output([prefix / "bin/dbow-loop", "--version"], cwd=tmp_path, env=environment)
    assert version.split() == [b"dbow-loop", dbow_loop.__version__.encode()]


def test_colcon_learns_of_the_wrapper_that_a_symlink_install_must_link():
    inspect = "import setuptools; from distutils.core import run_setup\n"
    inspect += "print(run_setup('setup.py', ['--dry-run'], stop_after='init').data_files)"
    assert b"bin/dbow-loop" in subprocess.check_output([sys.executable, "-c", inspect], cwd=ROOT)
