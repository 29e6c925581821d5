"""Work that runs a few items ahead of its consumer, who joins in whenever it would have to wait."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import TypeVar

_AHEAD = 8  # items in flight
In = TypeVar("In")
Out = TypeVar("Out")


def map_ahead(pool: Executor, function: Callable[[In], Out], items: Iterable[In]) -> Iterator[Out]:
    """`pool.map`, but reading only a few items ahead.

    The consumer takes the place of one more thread, which would fight it for a core and for the GIL.
    """
    pending: deque[tuple[In, Future[Out]]] = deque()

    def oldest() -> Out:
        for position in reversed(range(len(pending))):
            if pending[0][1].done():
                break
            item, queued = pending[position]
            if queued.cancel():
                pending[position] = item, _completed(function, item)
        return pending.popleft()[1].result()

    source, broken = iter(items), None
    while True:
        try:
            item = next(source)
        except StopIteration:
            break
        except Exception as error:
            broken = error  # an input that breaks off loses none of the items that it gave before
            break
        pending.append((item, pool.submit(function, item)))
        if len(pending) >= _AHEAD:
            yield oldest()
    while pending:
        yield oldest()
    if broken is not None:
        raise broken


def _completed(function: Callable[[In], Out], item: In) -> Future[Out]:
    """An error waits for its item's turn, as it would in the pool."""
    future: Future[Out] = Future()
    try:
        future.set_result(function(item))
    except Exception as error:
        future.set_exception(error)
    return future
