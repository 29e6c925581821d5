"""Advice on getting a library that is missing."""

import shlex
import sys
import sysconfig
from pathlib import Path


def pip_command(*arguments: str) -> str:
    """The command line that installs into this Python."""
    command = [sys.executable, "-m", "pip", "install", *arguments]
    if sys.prefix == sys.base_prefix and Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists():
        command += ["--user", "--break-system-packages"]
    return shlex.join(command)
