"""The look that every figure shares: sizes, colours, labels with units, and the legend of outcomes."""

import math
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from xarray import DataArray

from saltus.studies.outcomes import count_flags, flag_codes, percent

# Okabe and Ito's palette, then five of Paul Tol's "muted": both were designed for colour-blind readers.
BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7"),
    *("#56B4E9", "#D55E00", "#F0E442"),
)
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, "#332288", "#882255", "#DDCC77", "#44AA99", "#999933")
GREY = "#BBBBBB"
SEQUENTIAL, DIVERGING = "viridis", "RdBu"

# These mean the same in every figure. Whatever is not a physical outcome has no hue.
_FIXED_COLOURS = {
    "finished": BLUE,
    "converged": SKY,
    "zeno": GREEN,
    "diverged": "#000000",
    "event_limit": "#444444",
    "step_limit": "#777777",
    "outside_domain": GREY,
    "undecided": "#E8E8E8",
}
DPI = 200


def new_figure(rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **subplots: Any) -> Any:
    """A figure and its axes, as `pyplot.subplots` returns them. `size` is the whole figure's, in inches."""
    size = size or (3.2 + 3.2 * columns, 2.4 + 2.2 * rows)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(rows, columns, **subplots)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_prop_cycle(color=PALETTE)
    return figure, grid


def panels(number: int, columns: int = 3, **subplots: Any) -> tuple[Figure, list[Axes]]:
    """A figure of `number` panels, in even rows of at most `columns`."""
    rows = math.ceil(number / columns)
    columns = math.ceil(number / rows)
    figure, grid = new_figure(rows, columns, (2.8 + 3.4 * columns, 1.6 + 2.4 * rows), squeeze=False, **subplots)
    for spare in grid.flat[number:]:
        spare.remove()
    for axes in figure.axes:
        axes.locator_params(nbins=5)
    return figure, list(grid.flat[:number])


def plain(text: object) -> str:
    """A user's text, safe from being read as matplotlib's mathematics."""
    return str(text).replace("$", r"\$")


def label(variable: DataArray, name: str | None = None) -> str:
    """An axis label such as "initial theta (rad)". `name` replaces the variable's own."""
    if name is None:
        name = str(variable.name)
        for prefix in ("initial", "min", "max"):
            if name.startswith(f"{prefix}_"):
                name = name.replace("_", " ", 1)
    units = variable.attrs.get("units", "")
    return plain(name if units in ("", "1") else f"{name} ({units})")


def outcome_colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each outcome. Pass all that can occur, so that a model's colours are the same in every figure."""
    names = list(names)
    fixed = {name: _FIXED_COLOURS[name] for name in names if name in _FIXED_COLOURS}
    free = [colour for colour in PALETTE if colour not in fixed.values()]
    # Past the end of the palette it starts again, paler each time.
    spare = (_paler(colour, turn) for turn in count(1) for colour in free)
    return {name: fixed.get(name) or next(spare) for name in names}


def flag_colours(flags: DataArray) -> dict[str, str]:
    """The colour of each meaning of a variable such as `status`."""
    return outcome_colours(flag_codes(flags))


def colour_legend(figure: Figure, colours: Mapping[str, str], title: str | None = None) -> None:
    """A legend of coloured patches to the right of the panels."""
    patches = [Patch(facecolor=colour, edgecolor="#444444", linewidth=0.4) for colour in colours.values()]
    texts = [plain(text) for text in colours]
    columns = max(1, math.ceil(len(texts) / (3.6 * figure.get_figheight())))  # as many as its height takes
    figure.set_figwidth(figure.get_figwidth() + 2 * (columns - 1))
    figure.legend(
        patches, texts, title=title, loc="outside right center", frameon=False, alignment="left", ncols=columns
    )


def outcome_legend(figure: Figure, flags: DataArray, title: str = "outcome") -> None:
    """The legend of the outcomes that occur in `flags`, each with its share of all members."""
    colours = flag_colours(flags)
    shares = {f"{name}  {percent(n / flags.size)}": colours[name] for name, n in count_flags(flags).items()}
    colour_legend(figure, shares, title)


def _paler(colour: str, times: int) -> str:
    red, green, blue = (1 - (1 - part) / times for part in to_rgb(colour))
    return to_hex((red, green, blue)).upper()
