"""Tables of numbers, as programs, editors and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dbow_loop.errors import InputError
from dbow_loop.replay.stamps import table_lines

_COMMENT = re.compile(r"(^|\s)(#(?!N/A|[A-Z/0]+[!?])|%|//).*")  # but not a spreadsheet's #REF!
_EDGES = " \t,;|"
# No pattern here may go over the same characters again and again: a line can be megabytes long.
_UNIT = re.compile(r"(?<!\s)\s*[\[(]([^\])]{0,40})[\])]")


class NumberRow(NamedTuple):
    line: int
    cells: list[str]  # each is a number that `float` and `Decimal` read


class NumberTable:
    """Rows are read as they are asked for, so a large matrix is never held as text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.header: list[str] = []  # once a row is read: lower-case names, with any unit as name[unit]

    def __iter__(self) -> Iterator[NumberRow]:
        """Yield rows of equal length, without comments, empty rows, headings and columns of text."""
        above: list[tuple[int, str]] = []
        first: NumberRow | None = None
        for number, line in table_lines(self.path):
            try:
                cells = _cells(line)
            except csv.Error as error:
                raise InputError(f"{self.path}, line {number}: {error}") from None
            if first is None and 2 * sum(not _is_text(cell) for cell in cells) > len(cells):
                first = NumberRow(number, cells)
                texts = [index for index, cell in enumerate(cells) if _is_text(cell)]
                self._read_heading(above, len(cells), texts)
            if first is None:
                above.append((number, line))
            elif cells:
                yield self._numbers(NumberRow(number, cells), first, texts)
        if first is None:
            raise InputError(f"{self.path} has no row of numbers")

    def _read_heading(self, lines: list[tuple[int, str]], width: int, texts: list[int]) -> None:
        for number, line in lines:
            cells = _cells(line)
            if len(cells) == width and any(map(_is_number, cells)):  # a faulty row, not a title
                self._check(NumberRow(number, cells))
            bare = _UNIT.sub(lambda unit: f"[{''.join(unit[1].split())}]", re.sub(r"[#%]|^\s*//", "", line))
            if len(names := _cells(bare.lower())) == width:
                self.header = [name for index, name in enumerate(names) if index not in texts]

    def _numbers(self, row: NumberRow, first: NumberRow, texts: list[int]) -> NumberRow:
        lacking = range(len(row.cells), len(first.cells))
        if len(row.cells) > len(first.cells) or any(index not in texts for index in lacking):
            raise InputError(
                f"{self.path}, line {row.line}: {len(row.cells)} values, "
                f"but line {first.line} has {len(first.cells)}"
            )
        for index in texts:
            if index not in lacking and _is_number(row.cells[index]):
                self._check(NumberRow(first.line, [first.cells[index]]))
        if texts:
            row = NumberRow(row.line, [cell for index, cell in enumerate(row.cells) if index not in texts])
        self._check(row)
        return row

    def _check(self, row: NumberRow) -> None:
        try:
            list(map(float, row.cells))
        except ValueError:
            wrong = next(cell for cell in row.cells if not _is_number(cell))
            raise InputError(f"{self.path}, line {row.line}: {wrong[:40]!r} is not a number") from None


def _cells(line: str) -> list[str]:
    if any(mark in line for mark in "#%/"):
        line = _COMMENT.sub("", line)
    line = line.replace("−", "-").strip(_EDGES)
    if not any(mark in line for mark in ",;|\"'"):
        return line.split()
    # Between semicolons, tabs or spaces, a comma that stands between digits is a decimal one.
    if ";" in line or "|" in line:
        cells = re.split("[;|]", line)
    elif '"' in line and "," in line and "\t" not in line:
        cells = next(csv.reader([line], skipinitialspace=True))
    elif "," in line and not re.search(r"\d\"?\s+\"?[-+]?\d|\w\t\w", line):
        cells = line.split(",")
    else:
        cells = re.sub(r",(?=[^\W\d])", " ", line).split()  # a remark may follow a comma
    cells = [cell.strip().strip("\"'").strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells if "." in line else [cell.replace(",", ".") for cell in cells]


def _is_text(cell: str) -> bool:
    """Tell a word or a name from a number, even a badly written one."""
    return not (_is_number(cell) or re.fullmatch(r"\W*\d[\W\d]*([eE][-+]?\d+)?", cell))


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
