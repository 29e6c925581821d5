"""What gets installed, built from a copy of the project with the setuptools command that colcon uses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import dbow_loop

ROOT = Path(__file__).resolve().parents[1]


def test_the_version_is_the_same_everywhere():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == dbow_loop.__version__


def test_an_installation_as_by_colcon_is_complete(tmp_path):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "install", "out", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=ignored)
    prefix = tmp_path / "install"
    command = [sys.executable, "setup.py", "-q", "install", "--home", prefix, "--no-compile"]
    command += ["--record", tmp_path / "record", "--single-version-externally-managed"]
    subprocess.run(command, cwd=source, check=True, capture_output=True)

    (package,) = (path.parent for path in prefix.rglob("parameter_file.py"))
    for original in (ROOT / "dbow_loop").rglob("*.py"):
        assert "vocab" in original.parts or (package / original.relative_to(ROOT / "dbow_loop")).is_file()
    models = [path.name for path in (ROOT / "vocab").glob("*.npz")]
    assert models
    assert all((package / "vocab" / name).is_file() for name in models)
    for name in ("package.xml", "config/default.yaml", "launch/loop_closure.launch.py"):
        assert (prefix / "share/dbow_loop" / name).is_file()
    assert (prefix / "share/ament_index/resource_index/packages/dbow_loop").is_file()
    assert os.access(prefix / "lib/dbow_loop/loop_node", os.X_OK)

    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    version = subprocess.check_output([prefix / "bin/dbow-loop", "--version"], cwd=tmp_path, env=environment)
    assert version.split() == [b"dbow-loop", dbow_loop.__version__.encode()]
