"""Tables of numbers, as programs, editors and spreadsheets save them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dbow_loop.errors import InputError
from dbow_loop.replay.stamps import MAX_TABLE_BYTES

_COMMENT = re.compile(r"(^|\s)(#(?!N/A|[A-Z/0]+[!?])|%|//).*")  # but not a spreadsheet's #REF!
_STARTS_WITH_NUMBER = re.compile(r"""[\s"',;|]*([-+−]?[.,]?\d[-+\d.eE]*|nan)([\s"',;|]|$)""", re.IGNORECASE)
_EMPTY = " \t,;|\"'"
_UNIT = re.compile(r"\s*[\[(]([^\])]*)[\])]")


class NumberRow(NamedTuple):
    line: int
    cells: list[str]  # each is a number that `float` and `Decimal` read


class NumberTable:
    """Rows are read as they are asked for, so a large matrix is never held as text."""

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES >> 20} MiB")
        self.path = path
        self._heading: list[str] = []

    def __iter__(self) -> Iterator[NumberRow]:
        """Yield rows of equal length, skipping comments, empty rows and the text above the first."""
        self._heading = []
        width = 0
        for number, line in enumerate(self._lines(), 1):
            content = _COMMENT.sub("", line) if any(mark in line for mark in "#%/") else line
            if not width and not (_STARTS_WITH_NUMBER.match(content) and _mostly_numbers(_cells(content))):
                self._heading.append(line)
            elif content.strip(_EMPTY):
                cells = _cells(content)
                self._check(number, cells, width := width or len(cells))
                yield NumberRow(number, cells)
        if not width:
            raise InputError(f"{self.path} has no row of numbers")

    def header(self, width: int) -> list[str]:
        """The lower-case names of the columns, with any unit as `name[unit]`; empty if no line names all."""
        for line in reversed(self._heading):
            names = _cells(
                _UNIT.sub(lambda unit: f"[{''.join(unit[1].split())}]", line.lstrip("#%/ ").lower())
            )
            if len(names) == width:
                return names
        return []

    def _lines(self) -> Iterator[str]:
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                yield from (line.rstrip("\n") for line in file)
        except UnicodeDecodeError:
            raise InputError(f"{self.path} is not UTF-8 text; save it as UTF-8") from None

    def _check(self, line: int, cells: list[str], width: int) -> None:
        try:
            list(map(float, cells))
        except ValueError:
            wrong = next(cell for cell in cells if not _is_number(cell))
            raise InputError(f"{self.path}, line {line}: {wrong[:40]!r} is not a number") from None
        if len(cells) != width:
            raise InputError(
                f"{self.path}, line {line}: {len(cells)} numbers, where earlier rows have {width}"
            )


def _cells(line: str) -> list[str]:
    line = line.replace("−", "-").strip(" \t,;|")
    for separator in ";|\t":
        if separator in line and not re.search(r",\s|\s,", line):
            cells = line.split(separator) if separator != "\t" else re.split(r"\t+", line)
            break
    else:
        if re.search(r"""["']\s*,|,\s*["']""", line):
            cells = ["".join(groups) for groups in re.findall(r""""([^"]*)"|([^",\s][^",]*)""", line)]
        elif "," in line and not re.search(r"\d\s+[-+]?\d", line):
            cells = line.split(",")
        else:
            cells = line.split()
    if any(mark in line for mark in ",;|\t\"'"):
        cells = [cell.strip().strip("\"'").strip() for cell in cells]
        if "." not in line:  # so a comma within a cell is a decimal one, and groups no thousands
            cells = [cell.replace(",", ".") for cell in cells]
        if all(map(_is_number, parts := " ".join(cells).split())) and "" not in cells and "\t" in line:
            return parts  # tabs and spaces, mixed
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _mostly_numbers(cells: list[str]) -> bool:
    """Tell a first row, even one with a faulty cell, from a title such as "2024 test drive"."""
    return 2 * sum(any(map(str.isdigit, cell)) or _is_number(cell) for cell in cells) >= len(cells)
