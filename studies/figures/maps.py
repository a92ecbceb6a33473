"""Pictures of a variable over one or two axes of an ensemble. In a map, the first dimension runs across."""

import math
from typing import Any, TypeVar

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm, to_rgba_array
from matplotlib.image import AxesImage
from xarray import DataArray, Dataset

from saltus.studies.contents import is_even
from saltus.studies.figures.style import DIVERGING, GREY, SEQUENTIAL, flag_colours, label, plain
from saltus.studies.outcomes import flag_codes

Cells = TypeVar("Cells", DataArray, Dataset)

# More cells along a side than a saved figure has pixels.
_MOST_CELLS = 2048
_MOST_TICKS = 8
_MOST_NAMED_TICKS = 30


def outcome_map(axes: Axes, flags: DataArray) -> AxesImage:
    """Colour each cell of a 2-D flag variable by its outcome. Add the legend with `style.outcome_legend`."""
    flags = thinned(flags)
    codes, colours = flags.values.T, flag_colours(flags)
    pixels = np.zeros((*codes.shape, 4), np.uint8)
    for name, code in flag_codes(flags).items():
        pixels[codes == code] = np.round(255 * to_rgba_array(colours[name])[0])
    return _image(axes, flags, pixels)


def value_map(
    axes: Axes, values: DataArray, title: str | None = None, centre: float | None = None, **imshow: Any
) -> AxesImage:
    """Colour each cell of a 2-D variable by its value, with a colour bar. NaN is grey.

    With `centre`, values below it are red and values above it blue, as suits a margin.
    """
    values = thinned(values)
    if centre is not None:
        imshow = {"norm": CenteredNorm(centre), "cmap": DIVERGING, **imshow}
    colours = colormaps.get_cmap(imshow.pop("cmap", SEQUENTIAL)).with_extremes(bad=GREY)
    image = _image(axes, values, values.values.T, cmap=colours, **imshow)
    bar = axes.figure.colorbar(image, ax=axes, label=label(values, title))
    if not imshow and (least := float(values.min())) == float(values.max()):
        bar.set_ticks([least], labels=[f"{least:.6g}"])
    return image


def positions_along(axes: Axes, coordinate: DataArray) -> np.ndarray:
    """Label the horizontal axis after a coordinate, of numbers or of names, and return where its values lie."""
    values = coordinate.values
    axes.set_xlabel(label(coordinate))
    if values.dtype.kind not in "iuf":
        _tick_cells(axes.xaxis, values)
        return np.arange(len(values))
    # Values that span decades, and crowd at the low end.
    if 0 < 100 * values.min() <= values.max() and np.mean(values < values.max() / 4) >= 0.5 and not is_even(values):
        axes.set_xscale("log")
    return values


def thinned(variable: Cells, most: int = _MOST_CELLS) -> Cells:
    """At most `most` cells a side, with numbers in rising order."""
    for dimension, length in variable.sizes.items():
        values = variable[dimension].values
        order = np.argsort(values, kind="stable") if values.dtype.kind in "iuf" else np.arange(length)
        variable = variable.isel({dimension: order[:: math.ceil(length / most)]})
    return variable


def _image(axes: Axes, variable: DataArray, pixels: np.ndarray, **imshow: Any) -> AxesImage:
    """Evenly spaced numbers are drawn to scale. Otherwise the cells are equal, and the ticks give their values."""
    extent: list[float] = []
    for axis, dimension in zip((axes.xaxis, axes.yaxis), variable.dims, strict=True):
        values = variable[dimension].values
        axis.set_label_text(label(variable[dimension]))
        if is_even(values):
            half_cell = (values[1] - values[0]) / 2
            extent += [values[0] - half_cell, values[-1] + half_cell]
        else:
            _tick_cells(axis, values)
            extent += [-0.5, len(values) - 0.5]
    left, right, bottom, top = extent
    return axes.imshow(
        pixels, extent=(left, right, bottom, top), origin="lower", aspect="auto", interpolation="nearest", **imshow
    )


def _tick_cells(axis: Axis, values: np.ndarray) -> None:
    numeric = values.dtype.kind in "iuf"
    places = range(0, len(values), math.ceil(len(values) / (_MOST_TICKS if numeric else _MOST_NAMED_TICKS)))
    axis.set_ticks(places, [f"{values[i]:.4g}" if numeric else plain(values[i]) for i in places])
    if not numeric and len(places) > 4 and axis.axes.xaxis is axis:
        axis.set_tick_params(labelrotation=90)
