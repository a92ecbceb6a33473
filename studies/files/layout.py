"""Working out from its first lines how a text table is laid out: separator, header and decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from saltus.errors import SaltusError

# In order of preference: a comma or a space is often not a separator, and the others nearly always are.
SEPARATORS = ("\t", ";", "|", ",", " ")

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Layout:
    """The data start after `skipped` lines, and are `width` cells wide.

    `header` is empty where the table has none, and `above` holds the cells of the line before it.
    """

    separator: str
    decimal: str
    header: list[str]
    above: list[str]
    skipped: int
    width: int


def find_layout(lines: Sequence[str], separator: str | None, decimal: str | None, needs_header: bool) -> Layout:
    """The header is the last line without numbers above the data; whatever stands above it is a title."""
    if separator is not None and not (isinstance(separator, str) and len(separator) == 1):
        raise SaltusError(f"separator is {separator!r}. Give one character, such as ';'.")
    if decimal not in (None, ".", ","):
        raise SaltusError(f"decimal is {decimal!r}. Give '.' or ','.")
    splits = [_Split(lines, mark) for mark in ([separator] if separator else SEPARATORS)]
    if not (splits := [split for split in splits if split.numeric]):
        raise SaltusError("The file has no rows of numbers. Give a header of names, then one row of numbers a line.")
    split = max(splits, key=lambda split: split.plausibility(needs_header))
    # Where a header is optional, a line of another width above the data is a title.
    header = split.header if needs_header or split.fits_header else []
    if needs_header and not header:
        raise SaltusError(
            f"Line {split.start + 1} holds numbers, with no header above. Add a line that names each column."
        )
    decimal = decimal or _decimal_mark(split)
    above = split.rows[split.start - 2] if split.start > 1 else []
    return Layout(split.separator, decimal, header, above, split.start, split.width)


class _Split:
    """The lines as one separator cuts them."""

    def __init__(self, lines: Sequence[str], separator: str) -> None:
        self.separator = separator
        cells = [_cells(line, separator) for line in lines]
        self.rows = [_without_empty_end(row) for row in cells]
        patterns = [tuple(bool(_NUMBER.fullmatch(cell)) for cell in row) for row in self.rows]
        # Which cells are numbers in a typical row. A tie goes to the later rows, which cannot be a title.
        typical = Counter(pattern for pattern in reversed(patterns) if any(pattern)).most_common(1)
        self.numeric = typical[0][0] if typical else ()
        above = range(patterns.index(self.numeric) if typical else 0)
        self.start = max((i + 1 for i in above if self.rows[i] and not any(patterns[i])), default=0)
        self.header = _cells(lines[self.start - 1].lstrip("#%"), separator) if self.start else []
        self.header = _without_empty_end(self.header)
        self.width = max(map(len, [self.header, *cells[self.start :]]), default=0)
        data = [i for i in range(self.start, len(lines)) if self.rows[i]]
        self.regular = 2 * sum(len(cells[i]) >= len(self.header) and any(patterns[i]) for i in data) > len(data)
        self.fits_header = bool(data) and len(self.numeric) <= len(self.header) <= max(len(cells[i]) for i in data)

    def plausibility(self, needs_header: bool) -> tuple[bool, ...]:
        """Best is a table of several columns under as many names. The later tests pick the clearest refusal."""
        several, named, fits = len(self.numeric) > 1, len(self.header) > 1, len(self.header) == len(self.numeric)
        rough = several and (named if needs_header else all(self.numeric))
        return several and fits and self.regular, named and self.regular and self.separator != " ", rough, fits


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _without_empty_end(row: list[str]) -> list[str]:
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]


def _decimal_mark(split: _Split) -> str:
    rows = enumerate(split.rows[split.start :], split.start + 1)
    marked = [(line, cell) for line, row in rows for cell in row if _NUMBER.fullmatch(cell) and set(cell) & {".", ","}]
    marks = Counter(
        mark for _, cell in marked if not _THOUSANDS.fullmatch(cell) for mark in ".," if cell.count(mark) == 1
    )
    if marks:
        return marks.most_common(1)[0][0]
    for line, cell in marked:
        # Semicolons are what spreadsheets write where a point groups thousands.
        if "," in cell or split.separator == ";":
            raise SaltusError(
                f"Line {line} holds {cell!r}, whose mark may group thousands or start the decimals. "
                "Give decimal = ',' or decimal = '.', and write numbers without grouping."
            )
    return "."
