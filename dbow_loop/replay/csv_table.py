"""The one way in which CSV files are written."""

import csv
from collections.abc import Sequence
from typing import TextIO


class _WithLineFeeds:
    """`csv` quotes a cell only for the characters of its own line ending, so it must be given both."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, row: str) -> None:
        self._file.write(row.removesuffix("\r\n") + "\n")


def start_table(file: TextIO, columns: Sequence[str]) -> "csv.DictWriter[str]":
    """Write the header, and return the writer of the rows."""
    table = csv.DictWriter(_WithLineFeeds(file), columns)
    table.writeheader()
    return table
