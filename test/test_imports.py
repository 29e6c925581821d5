"""Imports point one way, and each entry point loads only what it needs."""

import ast
import os
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MODULES = sorted(path for path in (ROOT / "dbow_loop").rglob("*.py") if path.parent.name != "vocab")

# The folders and top-level modules. Each imports only those before it.
LAYERS = """errors support config parameter_file images encoders vocabulary features frame result sensors
    keyframe geometry frontend retrieval map verification graph detector inputs labels ros replay
    evaluation cli __main__""".split()  # noqa: SIM905
NOT_FOR_THE_NODE = {"rosbags", "tqdm", "matplotlib", "sklearn"}


def imports(path):
    """Yield the dotted name of all that a file imports, at any depth."""
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def is_ros(name):
    return name.startswith(("rclpy", "rcl_", "ament_")) or name.endswith(("_msgs", "_srvs", "_interfaces"))


def loaded_by(code):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n{code}"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    return {name.split(".")[0] for name in done.stderr.split()}


def test_imports_point_one_way():
    assert len(MODULES) > 20
    wrong = []
    for path in MODULES:
        layer = path.relative_to(ROOT).with_suffix("").parts[1]
        above = [] if layer == "__init__" else LAYERS[LAYERS.index(layer) + 1 :]
        for name in imports(path):
            top, _, below = name.replace("dbow_loop.LoopDetector", "dbow_loop.detector").partition(".")
            if (top == "dbow_loop" and below.split(".")[0] in above) or (is_ros(top) and layer != "ros"):
                wrong.append(f"{path.relative_to(ROOT)} imports {name}")
    assert wrong == []


def test_all_sql_is_in_the_map_folder():
    sql = re.compile(r"import sqlite3|\b(SELECT|INSERT|PRAGMA|DELETE FROM) ")
    assert {path.parent.name for path in MODULES if sql.search(path.read_text("utf-8"))} == {"map"}


def test_importing_leaves_the_environment_alone(tmp_path):
    # OpenCV's wheel sets variables of its own.
    code = "import os, cv2; before = dict(os.environ); import dbow_loop.detector; assert os.environ == before"
    environment = {"PATH": os.environ["PATH"], "HOME": "/dev/null", "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, check=True)


def test_help_loads_no_heavy_library():
    loaded = loaded_by("from dbow_loop.cli.main import main; main(['--help'])")
    assert "argparse" in loaded
    assert not loaded & {"numpy", "numba", "cv2", "rclpy", *NOT_FOR_THE_NODE}


@pytest.mark.parametrize("module", ["dbow_loop.detector", "dbow_loop.ros.node"])
def test_the_node_needs_few_libraries(module):
    if ".ros." in module:
        pytest.importorskip("rclpy")
    assert not loaded_by(f"import {module}") & NOT_FOR_THE_NODE
