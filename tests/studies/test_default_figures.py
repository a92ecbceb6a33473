import io
import runpy
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from matplotlib.colors import to_hex

import saltus as sl
from saltus.studies import draw, return_map, summarize
from saltus.studies.figures.maps import outcome_map
from saltus.studies.figures.members import shown_members
from saltus.studies.figures.style import flag_colours, new_figure, outcome_colours
from saltus.studies.outcomes import percent

BALL = runpy.run_path(str(Path(__file__).parents[1] / "data" / "thrown_ball.py"))["ball"]()
HEIGHTS, SPEEDS = sl.Grid(1, 4, 4), sl.Grid(0.25, 9.25, 10)
RECORDED = {"times": np.linspace(0, 2, 21), "record_events": 4}
KICKS = sl.Axis([sl.Signal([0, 1], [0, size]) for size in (1, 50)], labels=[r"$\small$", "_large"])


def flags(codes, meanings, **coordinates):
    attrs = {"flag_values": np.arange(len(meanings.split())), "flag_meanings": meanings}
    return xr.DataArray(np.array(codes, np.int8), coordinates or None, list(coordinates) or None, attrs=attrs)


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize(
    "values, options, expected",
    [
        ({"y": 1, "v": 0}, {}, {"outcomes", "motion"}),
        ({"y": 1, "v": 0}, RECORDED, {"trajectories", "events"}),
        ({"y": sl.Uniform(1, 4), "v": 6}, {"samples": 50}, {"outcomes", "finals"}),
        ({"y": [1, 2, 3], "v": 7, "e": sl.Uniform(0, 1)}, RECORDED, {"outcomes", "finals", "trajectories", "events"}),
        ({"y": 4, "v": 2, "u": KICKS}, {}, {"outcomes", "finals"}),
        ({"y": sl.Grid(1, 1, 1), "v": sl.Axis([8, 0.01, 1]), "u": KICKS}, {}, {"outcomes", "finals"}),
        ({"y": HEIGHTS, "v": SPEEDS, "e": sl.Grid(0.1, 0.9, 2)}, {}, {"outcomes"}),
    ],
)
def test_every_shape_of_result_is_drawn_with_labelled_axes(values, options, expected):
    figures = draw(sl.simulate(BALL, values, until=2, **options))
    assert set(figures) == expected
    for figure in figures.values():
        figure.savefig(io.BytesIO(), dpi=20)
        assert all(axes.get_xlabel() and axes.get_ylabel() for axes in figure.axes if not axes.get_label())
        assert all(axes.images[0].colorbar.ax.get_ylabel() for axes in figure.axes if axes.images and axes.get_title())


def test_a_map_colours_each_cell_by_the_closed_form():
    result = sl.simulate(BALL, {"y": HEIGHTS, "v": SPEEDS}, until=2)
    figure = draw(result)["outcomes"]
    axes, colours = figure.axes[0], flag_colours(result.status)
    escapes = HEIGHTS.values + SPEEDS.values[:, None] ** 2 / 20 > 5
    drawn = [[to_hex(pixel / 255).upper() for pixel in row] for row in axes.images[0].get_array()]
    assert drawn == np.where(escapes, colours["escape"], colours["finished"]).tolist()
    assert axes.images[0].get_extent() == pytest.approx([0.5, 4.5, -0.25, 9.75])
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("initial y (m)", "initial v (m/s)")
    assert legend_of(figure)[1] == f"escape  {escapes.mean():.2%}"


def test_shares_along_an_axis_match_the_closed_form():
    result = sl.simulate(BALL, {"y": HEIGHTS.values, "v": SPEEDS}, until=2)
    speeds, escaped = draw(result)["outcomes"].axes[0].lines[1].get_data()
    assert escaped == pytest.approx((HEIGHTS.values + speeds[:, None] ** 2 / 20 > 5).mean(axis=1))


def test_one_members_trajectory_jumps_at_its_events():
    figure = draw(sl.simulate(BALL, {"y": 1.25, "v": 0}, until=0.8, times=[0, 0.4, 0.8], record_events=2))[
        "trajectories"
    ]
    times, speeds = next(axes for axes in figure.axes if axes.get_ylabel() == "v (m/s)").lines[0].get_data()
    assert times == pytest.approx([0, 0.4, 0.5, 0.5, 0.8]) and speeds == pytest.approx([0, -4, -5, 2.5, -0.5])
    assert legend_of(figure) == ["bounce"]


def test_kept_crossings_are_drawn():
    figures = draw(return_map(BALL, {"v": 8}, crossings=3, keep=3))
    assert figures["crossings"].axes[0].lines[0].get_ydata() == pytest.approx([4, 2, 1])


def test_an_uneven_axis_is_sorted_and_ticked_with_its_values():
    status = flags([[1, 1], [0, 0], [0, 1]], "finished fall", mu=[100.0, 1.0, 10.0], ground=["$a", "b$"])
    _, axes = new_figure()
    pixels = outcome_map(axes, status).get_array()
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["1", "10", "100"]
    assert (pixels[..., 0] > 0).tolist() == [[False, False, True], [False, True, True]]


def test_a_rare_numerical_failure_is_seen_and_counted_on_its_own():
    status = flags(np.arange(1_000_000) == 777, "finished diverged").rename(dim_0="member")
    assert 777 in shown_members(status, 100, 1)
    summary = " ".join(summarize(xr.Dataset({"status": status}, attrs={"study": "simulate"})).split())
    assert "finished 999,999 99.9999%" in summary and "diverged (numerical failure) 1 0.0001%" in summary


def test_only_all_or_none_reads_as_all_or_none():
    assert [percent(share) for share in (0, 1, 0.5, 3e-7)] == ["0.00%", "100.00%", "50.00%", "0.00003%"]


def test_every_outcome_has_a_colour_of_its_own():
    colours = outcome_colours(["finished", "zeno", "diverged", *(f"ending_{i}" for i in range(40))])
    assert len({colour.upper() for colour in colours.values()}) == 43


def test_a_result_that_stays_on_disk_is_drawn_alike():
    result = sl.simulate(BALL, {"y": sl.Uniform(1, 4), "v": SPEEDS}, samples=10, until=2, **RECORDED)
    eager, lazy = draw(result), draw(result.chunk(member=3))
    assert summarize(result.chunk(member=3)) == summarize(result)
    for name, figure in eager.items():
        np.testing.assert_array_equal(lazy[name].axes[0].lines[0].get_xydata(), figure.axes[0].lines[0].get_xydata())
