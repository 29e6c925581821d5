"""Clocks and scales."""

import gc
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import NamedTuple, TypeVar

import numpy as np

Item = TypeVar("Item")


class Figure(NamedTuple):
    what: str
    value: float
    unit: str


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
