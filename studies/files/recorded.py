"""Members and recorded signals from tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from saltus.description.model import Model
from saltus.errors import SaltusError, suggest
from saltus.studies.files.names import as_table, as_text, find_name, located, match_keys, match_name
from saltus.studies.files.tables import Table, read_table
from saltus.values.kinds import Floats, Signal, as_number, as_positive

_WITH_UNITS = re.compile(r"(.+?)\s*[(\[](.*)[)\]]")


def value_names(model: Model) -> list[str]:
    """The names that a model takes in `values`."""
    coordinates = model.section.coordinates if model.section else ()
    return [*map(str, (*model.states, *coordinates, *model.parameters, *model.inputs))]


def read_members(
    path: str | PathLike[str],
    model: Model,
    *,
    rename: Mapping[str, str] | None = None,
    ignore: str | Sequence[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    further: Iterable[str] = (),
) -> dict[str, Floats]:
    """One member a row, from CSV, Parquet or netCDF, as a dictionary to use in `values`.

    Each column is named after a state, section coordinate or parameter, or one of the `further` names, in any letter
    case, and may add the model's units in brackets. Any other column must be listed in `rename` or `ignore`.
    """
    with located(path):
        table = read_table(Path(path), separator, decimal, encoding, needs_header=True)
        known = [name for name in (*value_names(model), *further) if name not in map(str, model.inputs)]
        if len(above := table.above_header) == len(table.names) and all(find_name(cell, known) for cell in above):
            raise SaltusError(f"Line {table.header_line} is a second header, such as a row of units. Remove it.")
        listed = ignore if isinstance(ignore, list | tuple) else [ignore]
        ignored = {match_name(as_text(name, "A column to ignore"), table.names, "column") for name in listed}
        renamed = match_keys(as_table(rename or {}), table.names, "column")
        members: dict[str, Floats] = {}
        for column in table.names:
            typed = as_text(renamed.get(column, column), f"The new name of {column!r}")
            if column in ignored or (table.counts_rows(column) and not find_name(typed, known)):
                continue
            if (name := _quantity(typed, known, model.units)) in members:
                raise SaltusError(f"Two columns give {name!r}. Remove one, or list it under ignore.")
            members[name] = table.numbers(column)
        if not members:
            raise SaltusError(f"No column is left to read. Name one after: {', '.join(dict.fromkeys(known))}.")
        return members


def read_signal(
    path: str | PathLike[str],
    *,
    column: str | int | None = None,
    time: str | int | None = None,
    interval: float | None = None,
    scale: float = 1.0,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Signal:
    """A recorded input from CSV, Parquet or netCDF, times `scale`.

    Columns go by name, or by number from 1. `time` defaults to the column called time or t, else the first. A record
    without times starts at 0 and has samples `interval` apart. `column` is needed where more than one is left.
    """
    with located(path):
        table = read_table(Path(path), separator, decimal, encoding, needs_header=False)
        if interval is not None and time is not None:
            raise SaltusError("Both time and interval are given. Remove one.")
        names = [name for name in table.names if not (len(table.names) > 2 and table.counts_rows(name))]
        if interval is None:
            clock = _clock(names) if time is None else _column(time, table)
            names, times = [name for name in names if name != clock], _times(table, clock)
        else:
            times = as_positive(interval, "interval") * np.arange(len(table.frame), dtype=np.float64)
        if not names:
            raise SaltusError("The table has one column. Add a column of times, or give the interval between samples.")
        if column is None and len(names) > 1:
            raise SaltusError(f"The signal could be any of {names}. Say which, as in column = {names[0]!r}.")
        chosen = names[0] if column is None else _column(column, table)
        if interval is None and chosen == clock:
            raise SaltusError(f"The column {chosen!r} is taken as the times. Say which holds them, as in time = 2.")
        return Signal(times, as_number(scale, "scale") * table.numbers(chosen))


def _split_units(header: str) -> tuple[str, str | None]:
    match = _WITH_UNITS.fullmatch(header)
    return (match[1], match[2].strip()) if match else (header, None)


def _quantity(header: str, known: Sequence[str], units: Mapping[str, str]) -> str:
    typed, unit = _split_units(header)
    if (name := find_name(typed, known)) is None:
        raise SaltusError(
            f"The column {header!r} is no state, section coordinate or parameter. {suggest(typed, known)} "
            "Otherwise list it under rename or ignore."
        )
    if unit is not None and unit.casefold() != units.get(name, "").casefold():
        expected = f"the model's {name} is in {units[name]}" if name in units else f"the model gives {name} no units"
        raise SaltusError(f"The column {header!r} has units, and {expected}. Convert it, and call it {name!r}.")
    return name


def _clock(names: Sequence[str]) -> str:
    return next((name for name in names if _split_units(name)[0].casefold() in ("time", "t")), names[0])


def _column(choice: str | int, table: Table) -> str:
    if isinstance(choice, str):
        bare = {_split_units(name)[0]: name for name in table.names}
        return find_name(choice, table.names) or bare[match_name(choice, bare, "column")]
    if choice not in range(1, len(table.names) + 1):
        raise SaltusError(f"There is no column {choice!r}. Give a name, or a number from 1 to {len(table.names)}.")
    return table.names[int(choice) - 1]


def _times(table: Table, clock: str) -> Floats:
    times = table.numbers(clock)
    if len(table.names) > 1 and not (rising := np.diff(times) > 0).all():
        at = int(np.argmin(rising)) + 1
        raise SaltusError(
            f"{table.place(at)} has the time {times[at]} after {times[at - 1]}, in the column {clock!r}. "
            "Times must increase: sort the rows, or say which column holds them, as in time = 2."
        )
    return times
