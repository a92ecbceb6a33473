"""A result's summary and figures, and the files that hold them."""

import glob
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xarray import Dataset

from saltus.errors import SaltusError, suggest
from saltus.storage.atomic import publishing
from saltus.storage.files import PathLike, as_path, check_destination, load
from saltus.studies.kinds import kind_of, resolve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The metadata that each format would otherwise stamp with the date or the version.
_FORMATS: dict[str, dict[str, None]] = {"png": {"Software": None}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


@dataclass(frozen=True)
class Report:
    """A result, the lines that sum it up, and the files that were written. It prints as the command line does."""

    result: Dataset = field(repr=False)
    summary: str
    files: tuple[Path, ...] = ()

    def __str__(self) -> str:
        return "\n".join([self.summary, *(f"Wrote {path}" for path in self.files)])


def summarize(result: Dataset | PathLike) -> str:
    """A few lines about a result of any kind of study."""
    result = as_result(result)
    return resolve(kind_of(result).summary)(result)


def draw(result: Dataset | PathLike) -> "dict[str, Figure]":
    """The figures of a result of any kind of study, by name, to show or to edit."""
    result = as_result(result)
    return resolve(kind_of(result).figures)(result)


def report(
    result: Dataset | PathLike, out: PathLike | None = None, *, overwrite: bool = False, format: str = "png"
) -> Report:
    """Sum up a result and save its figures as `<stem>.<name>.<format>`, beside its file or in the folder `out`."""
    format = check_format(format)
    source = Path(result.attrs.get("study", "result") + ".nc") if isinstance(result, Dataset) else as_path(result)
    dataset = as_result(result)
    beside = source if out is None else as_path(out) / source.name
    return Report(dataset, summarize(dataset), save_figures(draw(dataset), beside, format, overwrite))


def as_result(result: Dataset | PathLike) -> Dataset:
    return result if isinstance(result, Dataset) else load(result)


def check_format(format: str) -> str:
    if (known := str(format).lower().lstrip(".")) not in _FORMATS:
        raise SaltusError(f"There is no figure format {format!r}. {suggest(format, _FORMATS)}")
    return known


def figure_path(beside: Path, name: str, format: str) -> Path:
    return beside.with_name(f"{beside.name.removesuffix('.nc')}.{name}.{format}")


def check_figures(beside: Path, format: str, overwrite: bool) -> None:
    """Refuse, before a run, any file that one of its figures might replace."""
    before, _, after = figure_path(beside, "\0", format).name.partition("\0")
    for path in sorted(beside.parent.glob(f"{glob.escape(before)}*{after}")):
        if "." not in path.name.removeprefix(before).removesuffix(after):
            check_destination(path, overwrite)


def save_figures(figures: "Mapping[str, Figure]", beside: Path, format: str, overwrite: bool) -> tuple[Path, ...]:
    """Write all the figures or none. A file that already holds the very same figure is no obstacle."""
    contents = {figure_path(beside, name, format): _render(figure, format) for name, figure in figures.items()}
    changed = {
        path: data for path, data in contents.items() if not (os.path.isfile(path) and path.read_bytes() == data)
    }
    for path in changed:
        check_destination(path, overwrite)
    for path, data in changed.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with publishing(path, overwrite=overwrite) as temporary:
            temporary.write_bytes(data)
    return tuple(contents)


def _render(figure: Any, format: str) -> bytes:
    from matplotlib import rc_context

    from saltus.studies.figures.style import DPI

    # Left to itself, savefig would draw everything twice, the first time only to lay it out.
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)
    # Journals ask for TrueType fonts. The salt makes an SVG's identifiers the same each time.
    with io.BytesIO() as file, rc_context({"pdf.fonttype": 42, "svg.hashsalt": "saltus"}):
        figure.savefig(file, format=format, dpi=DPI, metadata=_FORMATS[format])
        return file.getvalue()
