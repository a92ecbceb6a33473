import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
import xarray as xr
from scipy import stats

import saltus as sl

FIXTURE = Path(__file__).parents[2] / "data" / "format-1.nc"


def test_a_replayed_ball_follows_its_parabola(tmp_path):
    values = {"y": sl.Uniform(1, 2), "v": 0, "g": 10, "e": sl.Grid(0.6, 0.9, 4)}
    result = sl.simulate(sl.models.bouncing_ball(), values, samples=50, until=1, out=tmp_path / "a.nc")
    member = sl.replay(tmp_path / "a.nc", 2 * 50 + 7, times=[0.1, 0.3])
    height = result.initial_y.item(2, 7)
    assert (member.replay, member.e.item(), member.y.item()) == ("identical", result.e[2], result.y[2, 7])
    np.testing.assert_allclose(member.trajectory_y[0], height - 5 * np.array([0.1, 0.3]) ** 2, atol=1e-12)
    assert member.event_time[0, 0] == pytest.approx(np.sqrt(height / 5), abs=1e-12)
    assert sl.replay(result, 0).trajectory_y.notnull().all()


@pytest.mark.parametrize("sampling", ["random", "sobol"])
def test_every_kind_of_value_replays_bit_for_bit(tmp_path, sampling):
    x, v, k, kick, u, noise, record = sp.symbols("x v k kick u noise record")
    events = [sl.Event("kick", "swing", x, 1, reset={v: v + kick})]
    model = sl.Model("kicked", [x, v], {k: 1, kick: 0}, {"swing": {x: v, v: u - k * x}}, events, inputs=[u])
    times = np.linspace(0, 5, 60)
    values = {
        "k": stats.rv_histogram(([1, 2], [8, 9, 10])).freeze(),
        ("x", "v"): stats.multivariate_normal([1, 0], [[0.1, 0.02], [0.02, 0.1]]),
        "kick": sl.PerEvent(stats.expon(scale=0.1), "kick"),
        "u": 0.1 * noise + record,
        "noise": sl.Noise(1, 0.3),
        "record": sl.Axis([sl.Signal(times, np.sin(n * times)) for n in (1, 2)], labels=["slow", "fast"]),
    }
    options = {"until": np.linspace(4, 5, 20), "start_time": np.linspace(0, 1, 20), "sampling": sampling}
    sl.simulate(model, values, out=tmp_path / "a.nc", **options)
    assert sl.replay(tmp_path / "a.nc", 33).replay == "identical"

    summary = sl.simulate(model, values, summary=True, **options)
    worst = int(summary.x_highest_member[0])
    with pytest.raises(sl.SaltusError, match="values="):
        sl.replay(summary, worst)
    member = sl.replay(summary, worst, values={"k": values["k"]})
    assert (member.replay, member.x.item()) == ("identical", summary.x_highest[0])


def test_a_return_map_replays_to_its_last_crossing():
    result = sl.studies.return_map(sl.models.rimless_wheel(), {"omega": sl.Grid(1.5, 3, 4)}, crossings=5, keep=2)
    member = sl.replay(result, 3)
    assert member.event_time.shape == (1, 5)
    assert member.trajectory_omega[0, -1] == member.after_omega[0, -1] == result.omega[3, 0]


def test_a_member_that_is_absent_or_altered_is_refused():
    result = sl.simulate(sl.models.bouncing_ball(), {"y": sl.Grid(1, 2, 5), "v": 0}, until=1)
    with pytest.raises(sl.SaltusError, match="Give 0 to 4"):
        sl.replay(result, 5)
    with pytest.raises(sl.SaltusError, match="whole result"):
        sl.replay(result.isel(initial_y=slice(1, 3)), 0)
    with pytest.raises(sl.SaltusError, match="ends with y ="):
        sl.replay(result.assign(y=result.y + 0.01), 1)
    assert sl.replay(result.assign(y=result.y + 1e-12), 1).replay == "close"


def test_a_format_1_file_still_opens_and_replays():
    """Balls dropped from 1 to 2 m under g = 10. The file is never regenerated."""
    stored = sl.load(FIXTURE)
    assert stored.saltus_format == 1
    np.testing.assert_allclose(stored.event_time[..., 0], np.sqrt(stored.initial_y / 5), atol=1e-12)
    assert sl.replay(FIXTURE, 5).replay in ("identical", "close")


@pytest.fixture
def written(tmp_path):
    values = {"y": sl.Grid(1, 2, 3), "v": 0, "e": sl.Axis([0.1, 0.9], labels=["clay", "steel"])}
    return sl.simulate(sl.models.bouncing_ball(), values, until=1, record_events=1, out=tmp_path / "a.nc")


def test_a_result_opens_in_xarray_without_saltus(tmp_path, written):
    script = (
        "import sys, xarray; sys.modules['saltus'] = None; ds = xarray.open_dataset('a.nc'); "
        "print(ds.mode.flag_meanings.split()[ds.mode.sel(e='clay').values[0, 0]], float(ds.y.sum()))"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ["rest", str(float(written.y.sum()))]
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.nc"), written)


@pytest.mark.skipif(not shutil.which("ncdump"), reason="needs netCDF's ncdump")
def test_a_result_opens_in_ncdump(tmp_path, written):
    text = subprocess.run(["ncdump", tmp_path / "a.nc"], capture_output=True, text=True, check=True).stdout
    for expected in ("short status(initial_y, e, member)", "dy/dt = v", ":saltus_format = 1", '"clay",', '"steel"'):
        assert expected in text
