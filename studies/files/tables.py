"""Reading columns of numbers from CSV and other delimited text, Parquet or netCDF."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from saltus.errors import SaltusError
from saltus.studies.files.layout import find_layout
from saltus.studies.files.text import ENCODING, check_source, decoding
from saltus.values.kinds import Floats

# A table is held in memory: these keep it to a few gigabytes.
MOST_BYTES = 2**31
MOST_CELLS = 200_000_000
# Enough lines to get past any title, and to meet a decimal mark.
_HEAD_LINES, _HEAD_CHARACTERS = 500, 2**20


@dataclass(frozen=True)
class Table:
    """Named columns, whose rows are numbered as the user sees them: by line in text, otherwise from 1."""

    frame: pd.DataFrame
    row_word: str = "Row"
    decimal: str = "."
    above_header: Sequence[str] = ()
    header_line: int = 0

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def place(self, position: int) -> str:
        return f"{self.row_word} {self.frame.index[position]}"

    def counts_rows(self, name: str) -> bool:
        """Whether a column is just the row numbers that pandas and xarray write."""
        column = self.frame[name]
        if name.casefold() not in ("member", "index", "row", "column 1") or column.dtype.kind not in "iuf":
            return False
        return column.iloc[0] in (0, 1) and bool((np.diff(column) == 1).all())

    def numbers(self, name: str) -> Floats:
        column = self.frame[name]
        if column.dtype.kind in "iuf":
            numbers = column.to_numpy(float, na_value=np.nan)
        else:
            numbers = np.array([self._number(str(cell)) for cell in column.tolist()])
        if not (finite := np.isfinite(numbers)).all():
            first = int(np.argmin(finite))
            cell = column.iloc[first]
            found = "nothing" if pd.isna(cell) else repr(str(cell))
            raise SaltusError(
                f"{self.place(first)} holds {found} in the column {name!r}. "
                f"Write a finite number such as 1234{self.decimal}5, or remove the row."
            )
        return numbers

    def _number(self, cell: str) -> float:
        """A cell that the reader left as text: beside a faulty one, or with a typographic minus or hard space."""
        try:
            if "_" in cell or (self.decimal == "," and "." in cell):
                return np.nan
            return float(cell.replace("−", "-").replace(self.decimal, "."))
        except ValueError:
            return np.nan


def read_table(
    path: Path, separator: str | None, decimal: str | None, encoding: str | None, needs_header: bool
) -> Table:
    """The file's suffix says which format it has."""
    check_source(path, MOST_BYTES)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods"):
        raise SaltusError("Workbooks are not read. Save the sheet as CSV.")
    try:
        if suffix in (".parquet", ".pq", ".nc", ".nc4", ".cdf"):
            frame = _read_parquet(path) if suffix in (".parquet", ".pq") else _read_netcdf(path)
            table = Table(frame.rename(columns=str).set_axis(pd.RangeIndex(1, len(frame) + 1)))
        else:
            with decoding("Save it as UTF-8, or give its encoding, such as encoding = 'cp1252' or 'utf-16'."):
                table = _read_text(path, separator, decimal, encoding or ENCODING, needs_header)
    except SaltusError:
        raise
    except (OSError, ValueError, LookupError, csv.Error) as error:
        raise SaltusError(f"The file cannot be read as a table: {str(error).strip()}") from None
    if table.frame.empty:
        raise SaltusError("The table is empty. Give it at least one row of numbers.")
    if repeated := list(table.frame.columns[table.frame.columns.duplicated()]):
        where = f" in the header, line {table.header_line}" if table.header_line else ""
        raise SaltusError(
            f"The name {repeated[0]!r} comes twice{where}. Give each column its own, and remove any row of units."
        )
    return table


def _read_text(path: Path, separator: str | None, decimal: str | None, encoding: str, needs_header: bool) -> Table:
    with path.open(encoding=encoding) as file:
        head = file.read(_HEAD_CHARACTERS).split("\n")[:_HEAD_LINES]
        layout = find_layout(head, separator, decimal, needs_header)
        file.seek(0)
        # Skipped as lines rather than as rows, so that a stray quote in a title swallows nothing.
        list(islice(file, layout.skipped))
        try:
            frame = pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                decimal=layout.decimal,
                names=range(layout.width),
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            reason = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + layout.skipped), str(error).strip())
            raise SaltusError(f"{reason}. Give each row as many cells as the header, and close each quote.") from None
    frame = frame.set_axis(frame.index + layout.skipped + 1).dropna(how="all")
    named = dict(enumerate(layout.header))
    frame = frame[[i for i in frame.columns if named.get(i) or frame[i].notna().any()]]
    if named and len(beyond := frame.loc[:, len(named) :].dropna(how="all")):
        raise SaltusError(
            f"Line {beyond.index[0]} has more cells than the {len(named)} names on line {layout.skipped}. "
            "Name every column; with decimal commas, separate the cells by semicolons."
        )
    frame = frame.rename(columns=lambda i: named.get(i) or f"column {i + 1}")
    return Table(frame, "Line", layout.decimal, layout.above, layout.skipped)


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow.parquet import read_metadata

    metadata = read_metadata(path)
    _check_cells(metadata.num_rows * metadata.num_columns)
    frame = pd.read_parquet(path)
    return frame.reset_index(drop=not any(frame.index.names))


def _read_netcdf(path: Path) -> pd.DataFrame:
    import xarray as xr

    with xr.open_dataset(path, engine="netcdf4", decode_times=False, decode_timedelta=False) as dataset:
        if len(dataset.sizes) != 1:
            raise SaltusError(f"The file has the dimensions {list(dataset.sizes)}. A table has exactly one.")
        _check_cells(max(dataset.sizes.values()) * len(dataset.variables))
        return pd.DataFrame({name: variable.values[()] for name, variable in dataset.variables.items()})


def _check_cells(cells: int) -> None:
    if cells > MOST_CELLS:
        raise SaltusError(f"The table has {cells:,} cells, over the limit of {MOST_CELLS:,}. Split it.")
