"""Stamps as text: the tables that data sets list them in, and their exact spelling in seconds."""

import re
from calendar import timegm
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from dbow_loop.errors import InputError
from dbow_loop.replay.recording import SECOND_NS

MAX_TABLE_BYTES = 2**28

_LAST_STAMP_NS = 2**32 * SECOND_NS  # where ROS time ends
_FIRST_EPOCH_NS = 10**9 * SECOND_NS  # September 2001
_SEPARATORS = ",; \t"
_ROW = re.compile(r"""["']?([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?)["']?(?:[\s,;]+(.*))?""")
_COMMENT = re.compile(r"(^|\s)#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's #REF!
_NO_HEADER = re.compile(r"^\W*\d|\d\.[A-Za-z]{3}")  # starts with a number, or names a numbered file


class Row(NamedTuple):
    line: int
    stamp_ns: int
    rest: str  # what follows the stamp


def read_stamped_rows(path: Path, unit_ns: int) -> list[Row]:
    """Read the lines that start with a stamp, skipping comments, empty rows and a header.

    `unit_ns` is the format's own unit. It gives way only where the numbers cannot be in it.
    """
    rows = []
    for number, content in _contents(path):
        if match := _ROW.fullmatch(content):
            rows.append((number, Decimal(match[1]), match[2] or ""))
        elif content.strip("\"'" + _SEPARATORS) and (rows or _NO_HEADER.search(content)):
            raise InputError(f"{path}, line {number}: {content[:60]!r} does not start with a stamp")
    if not rows:
        raise InputError(f"{path} has no line that starts with a stamp")

    values = [value for _, value, _ in rows]
    if max(values) * unit_ns >= _LAST_STAMP_NS:
        unit_ns = epoch_unit_ns(values) or unit_ns
    elif any(value != value.to_integral_value() for value in values):
        unit_ns = SECOND_NS
    for number, value, _ in rows:
        if not 0 <= value * unit_ns < _LAST_STAMP_NS:
            raise InputError(f"{path}, line {number}: the stamp {value!s:.40} is out of range")
        if value * unit_ns >= _FIRST_EPOCH_NS and 10 ** int(value.as_tuple().exponent) * unit_ns > SECOND_NS:
            raise InputError(f"{path}, line {number}: the stamp {value} was rounded, as by a spreadsheet")
    return [Row(number, round(value * unit_ns), rest) for number, value, rest in rows]


def read_dated_rows(path: Path) -> list[Row]:
    """Read lines such as 2011-09-26 13:02:25.964389445. They name no zone, and are taken as UTC."""
    rows: list[Row] = []
    for number, content in _contents(path):
        text = content.strip("\"'" + _SEPARATORS)
        try:
            whole, _, decimals = text.replace(",", ".").partition(".")
            moment = datetime.strptime(" ".join(whole.replace("T", " ").split()), "%Y-%m-%d %H:%M:%S")
            stamp_ns = timegm(moment.timetuple()) * SECOND_NS + int(decimals.ljust(9, "0")[:9])
        except ValueError:
            if text and (rows or _NO_HEADER.search(text)):
                raise InputError(
                    f"{path}, line {number}: {text[:60]!r} is no time such as 2011-09-26 13:02:25.964389445"
                ) from None
        else:
            if not 0 <= stamp_ns < _LAST_STAMP_NS:
                raise InputError(f"{path}, line {number}: the time {text} is out of range")
            rows.append(Row(number, stamp_ns, ""))
    if not rows:
        raise InputError(f"{path} has no line with a date and a time")
    return rows


def table_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line's number and text."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES >> 20} MiB")
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from enumerate((line.rstrip("\n") for line in file), 1)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _contents(path: Path) -> list[tuple[int, str]]:
    """Each line's number, and what it holds apart from a comment."""
    return [(number, _COMMENT.sub("", line).strip().strip(_SEPARATORS)) for number, line in table_lines(path)]


def epoch_unit_ns(values: Sequence[Decimal]) -> int | None:
    """Return the unit (s, ms, us or ns) in which all values are dates of this century, if there is one."""
    low, high = min(values), max(values)
    units = (SECOND_NS, 10**6, 10**3, 1)
    return next(
        (unit for unit in units if low * unit >= _FIRST_EPOCH_NS and high * unit < _LAST_STAMP_NS), None
    )


def format_stamp(stamp_ns: int) -> str:
    """Seconds with all nine decimals, which a float cannot hold."""
    return f"{Decimal(stamp_ns).scaleb(-9):.9f}"
