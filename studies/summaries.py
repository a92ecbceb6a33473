"""The few lines that are printed about a result."""

from collections.abc import Iterable, Sequence

from xarray import DataArray

from saltus.description.names import NUMERICAL_FAILURES
from saltus.studies.outcomes import count_flags, percent


def table(rows: Iterable[Sequence[str]]) -> str:
    """Indented columns of text: the first aligned to the left, the others to the right."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join(f"  {'  '.join(cells)}".rstrip() for cells in lines)


def outcome_table(flags: DataArray) -> str:
    """The count and share of each outcome that occurs. Numerical failures have rows of their own."""
    rows = [("outcome", "members", "share")]
    for name, count in count_flags(flags).items():
        note = " (numerical failure)" if name in NUMERICAL_FAILURES else ""
        rows.append((name + note, f"{count:,}", percent(count / flags.size)))
    return table(rows)
