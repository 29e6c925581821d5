"""Clocks and scales."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import NamedTuple, TypeVar

import numpy as np

from dbow_loop.errors import InputError

Item = TypeVar("Item")
# The child reads its own peak, because getrusage would count this process's too.
_MEASURED = """
import atexit, sys, time
peak = lambda: open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
atexit.register(lambda: print(time.process_time(), peak()))
from dbow_loop.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


class Figure(NamedTuple):
    what: str
    value: float
    unit: str


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def command(*arguments: object) -> Cost:
    """Run `dbow-loop` in a process of its own."""
    start, line = time.perf_counter(), [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    process = subprocess.run(line, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if process.returncode:
        raise InputError(f"dbow-loop {arguments[0]} failed:\n{process.stderr}")
    cpu_seconds, peak_kb = map(float, process.stdout.split()[-2:])
    return Cost(seconds, cpu_seconds, peak_kb / 1024, process.stdout)


def milliseconds(call: Callable[[Item], object], items: Iterable[Item]) -> np.ndarray:
    """The wall time of `call` on each item. Making the items is not counted."""
    times: list[float] = []
    for item in watched(items, times):
        call(item)
    return np.array(times)


def watched(items: Iterable[Item], times: list[float]) -> Iterator[Item]:
    """Yield `items`, and append to `times` the milliseconds that the consumer spends on each."""
    for item in items:
        start = time.perf_counter()
        yield item
        times.append(1000 * (time.perf_counter() - start))


def bytes_held(root: object) -> int:
    """The size of all the data that `root` refers to, spare capacity included."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not isinstance(item, type | ModuleType | FunctionType):
            seen.add(id(item))
            total += sys.getsizeof(item)
            waiting += [item.base] if isinstance(item, np.ndarray) else gc.get_referents(item)
    return total
