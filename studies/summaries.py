"""The few lines that are printed about a result."""

from collections.abc import Iterable, Mapping, Sequence

from xarray import DataArray, Dataset

from saltus.description.names import NUMERICAL_FAILURES
from saltus.studies.contents import drawn_names, final_names, swept_dimensions
from saltus.studies.outcomes import count_flags, flag_codes, is_flag, percent

_MOST_EVENTS = 20


def table(rows: Iterable[Sequence[str]]) -> str:
    """Indented columns of text: the first aligned to the left, the others to the right."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join(f"  {'  '.join(cells)}".rstrip() for cells in lines)


def outcome_table(flags: DataArray) -> str:
    """The count and share of each outcome that occurs. Numerical failures have rows of their own."""
    return counts_table(count_flags(flags))


def counts_table(counts: Mapping[str, int]) -> str:
    rows = [("outcome", "members", "share")]
    for name, count in counts.items():
        note = " (numerical failure)" if name in NUMERICAL_FAILURES else ""
        rows.append((name + note, f"{count:,}", percent(count / sum(counts.values()))))
    return table(rows)


def ensemble_summary(result: Dataset) -> str:
    """The size of an ensemble and the share of each outcome; for one member, what became of it."""
    status = result.status
    lengths = [(name, length) for name, length in status.sizes.items() if length > 1]
    heading = f"{result.attrs.get('model', 'model')}: {status.size:,} member{'s' * (status.size != 1)}"
    if swept_dimensions(result):
        heading += f" ({' x '.join(f'{length:,} {name}' for name, length in lengths)})"
    if status.size == 1:
        return f"{heading}\n{member_summary(result)}"
    return f"{heading}\n{outcome_table(status)}"


def member_summary(result: Dataset) -> str:
    """The ending and the events of a result that has one member."""
    member = result.isel(dict.fromkeys(result.status.dims, 0)).compute()
    names = [name for name in ("status", "mode", "time", "events", "crossings") if name in member.variables]
    cell = [str(name) for name, value in member.coords.items() if not value.ndim and name != "member"]
    names = [*dict.fromkeys([*cell, *drawn_names(result), *names, *final_names(result)])]
    outputs = [name.removeprefix("min_") for name in names if name.startswith("min_") and f"max{name[3:]}" in names]
    extremes = {name: (f"min_{name}", f"max_{name}") for name in outputs}
    text = table((name, _cell(member[name])) for name in names if name not in sum(extremes.values(), ()))
    if extremes:
        ranges = [(name, _cell(member[least]), _cell(member[most])) for name, (least, most) in extremes.items()]
        text += f"\n\n{table([('output', 'least', 'most'), *ranges])}"
    if "event_time" not in member.variables or not (logged := int(member.event_time.count())):
        return text
    columns = [member[name] for name in ("event_name", "event_time", "event_mode")]
    rows = [[_cell(column[i]) for column in columns] for i in range(min(logged, _MOST_EVENTS))]
    more = int(member.events) - len(rows)
    return f"{text}\n\n{table([('event', 'time', 'then in mode'), *rows])}" + f"\n  and {more:,} more" * (more > 0)


def _cell(variable: DataArray) -> str:
    value, units = variable.item(), variable.attrs.get("units", "1")
    if is_flag(variable):
        return next((name for name, code in flag_codes(variable).items() if code == value), "none")
    return (f"{value:.9g}" if isinstance(value, float) else str(value)) + f" {units}" * (units != "1")
