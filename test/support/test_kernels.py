"""A cached kernel is used again, but never after the sources have changed."""

import os
import shutil
import subprocess
import sys

import pytest
from test_imports import ROOT

PROBE = """
from dbow_loop.constant import VALUE
from dbow_loop.support.kernels import kernel

@kernel()
def probe():
    return VALUE
"""


@pytest.mark.parametrize("read_only", [False, True])
def test_a_constant_of_another_file_outdates_the_cache(tmp_path, read_only):
    package = tmp_path / "dbow_loop"
    shutil.copytree(ROOT / "dbow_loop/support", package / "support", ignore=shutil.ignore_patterns("__*"))
    shutil.copy(ROOT / "dbow_loop/errors.py", package)
    (package / "__init__.py").touch()
    (package / "probe.py").write_text(PROBE)
    if read_only:  # for root too
        (package / "__pycache__").touch()

    def value_and_cache_hits(value):
        (package / "constant.py").write_text(f"VALUE = {value}")
        code = "from dbow_loop.probe import probe; print(probe(), len(probe.stats.cache_hits))"
        environment = {"HOME": "/dev/null", "TMPDIR": str(tmp_path), "PATH": os.environ["PATH"]}
        return subprocess.check_output(
            [sys.executable, "-Bc", code], cwd=tmp_path, env=environment, text=True
        )

    assert [value_and_cache_hits(value) for value in (1, 1, 2)] == ["1 0\n", "1 1\n", "2 0\n"]
    assert bool(list(tmp_path.glob("dbow_loop-*/cache/kernels/*/*.nbi"))) == read_only
