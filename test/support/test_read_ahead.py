"""Work that runs ahead keeps its order and its errors, whichever thread does it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from dbow_loop.support.read_ahead import map_ahead


@pytest.fixture(params=["free", "busy"])
def pool(request):
    """A busy pool leaves all the work to the consumer."""
    released = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        if request.param == "busy":
            executor.submit(released.wait)
        yield executor
        released.set()


def test_each_item_is_done_once_and_comes_in_order(pool):
    done = []

    def negated(item):
        done.append(item)
        return -item

    assert list(map_ahead(pool, negated, range(100))) == [-item for item in range(100)]
    assert sorted(done) == list(range(100))


def test_only_a_few_items_are_read_ahead(pool):
    endless = count()
    assert next(map_ahead(pool, str, endless)) == "0"
    assert next(endless) < 20


@pytest.mark.parametrize("following", [0, 20])
def test_an_error_comes_alone_in_its_items_turn(pool, following):
    results = []
    with pytest.raises(ZeroDivisionError) as raised:
        results.extend(map_ahead(pool, lambda item: 6 // item, [3, 2, 0, *[1] * following]))
    assert results == [2, 3]
    assert raised.value.__context__ is None


def test_an_input_that_breaks_off_loses_nothing(pool):
    def cut_short():
        yield from range(11)
        raise OSError

    results = []
    with pytest.raises(OSError):
        results.extend(map_ahead(pool, abs, cut_short()))
    assert results == list(range(11))
