import json

import numpy as np
import pytest
import sympy as sp
import xarray as xr
from scipy import stats

import saltus as sl
from saltus.ensemble.settings import Settings
from saltus.storage.provenance import attributes, fingerprint, restore

y, v, u, force, low, gain = sp.symbols("y v u force low gain")
g, e = sp.symbols("g lambda", positive=True)


def ball(gravity=9.8):
    return sl.Model(
        "ball ü",
        [y, v],
        {g: gravity, e: None},
        {"flight": {y: v, v: force}, "rest": {y: 0, v: 0}},
        [
            sl.Event("bounce", "flight", y, -1, reset={v: -e * v}, zeno="rest"),
            sl.Event("lost", "rest", when=low & (v < 0), terminal=True),
        ],
        inputs=[u],
        definitions={force: {"flight": sp.factor(2 * u - 2 * g) + 0.1 * v}, low: y < 1},
        outputs={"energy": v**2 / 2 + g * y},
        domain={"flight": y >= 0},
        section=sl.Section(event="bounce", coordinates={"v": v}, embed={y: 0}, defaults={"v": 1}, settled=v < 1e-3),
        units={"y": "m"},
        metadata={"contacts": ["floor"]},
    )


def through_a_file(path, values, settings, **variables):
    sl.save(xr.Dataset(variables, attrs=attributes(ball(), values, settings)), path / "result.nc")
    return restore(sl.load(path / "result.nc"))


def test_a_model_comes_back_tree_for_tree(tmp_path):
    model, _, _ = through_a_file(tmp_path, {}, Settings(until=1))
    for name in ("name", "states", "parameters", "modes", "events", "definitions", "domain", "section", "metadata"):
        assert getattr(model, name) == getattr(ball(), name)
    assert fingerprint(model) == fingerprint(ball()) != fingerprint(ball(gravity=9.81))


@pytest.mark.parametrize("name", ["compass_biped", "painleve_rod", "rocking_block"])
def test_a_derived_model_comes_back_too(name):
    model = getattr(sl.models, name)()
    back, _, _ = restore(xr.Dataset(attrs=attributes(model, {}, Settings(until=1))))
    assert (back.definitions, back.modes, back.events) == (model.definitions, model.modes, model.events)


def test_equations_and_settings_can_be_read_by_eye():
    stored = attributes(ball(), {}, Settings(until=2, seed=7, step=0.25))
    assert "dy/dt = v" in stored["equations"]
    assert "event bounce: where y falls through 0; v <- -v*lambda; go to flight" in stored["equations"]
    assert [stored[name] for name in ("saltus_format", "until", "seed", "step")] == [1, 2, 7, 0.25]


def test_every_kind_of_value_comes_back(tmp_path):
    record = sl.Signal(np.linspace(0, 1, 20_000), np.random.default_rng(0).normal(size=20_000))
    plain = {
        "a": 0.1,
        "b": sl.Uniform(1, 2),
        "c": sl.PerEvent(sl.Normal(0, 0.1), "bounce"),
        "d": sl.Noise(0.1, 2),
        "u": {"flight": gain * sp.sin(sl.time) * g, "rest": 0},
    }
    values = {
        **plain,
        "y": np.array([1.0, 2.0]),
        "grid": sl.Grid(0.1, 0.9, 9),
        "axis": sl.Axis(np.arange(50) / 7),
        "records": sl.Axis([record, sl.Signal([0, 1], [2, 3])], labels=["quake", "ramp"]),
        "skewed": stats.gamma(2.5, scale=np.float64(0.3)),
        ("p", "q"): stats.multivariate_normal([0, 1], [[1, 0.3], [0.3, 2]]),
    }
    settings = Settings(until=np.array([1.0, 3.0]), seed=2**80, times=np.linspace(0, 1, 99), outputs=["energy"])
    columns = {"initial_y": values["y"], "until": settings.until}
    _, back, options = through_a_file(tmp_path, values, settings, **{k: ("member", c) for k, c in columns.items()})

    assert list(back) == list(values)
    assert {name: back[name] for name in plain} == plain
    assert repr(back["grid"]) == "Grid(0.1, 0.9, 9)"
    assert back["records"].labels == ("quake", "ramp")
    assert (options.seed, options.outputs) == (2**80, ("energy",))
    for restored, original in [
        (back["y"], values["y"]),
        (back["axis"].values, values["axis"].values),
        (back["records"].values[0].values, record.values),
        (back["skewed"].ppf(0.3), values["skewed"].ppf(0.3)),
        (back["p", "q"].rvs(3, random_state=1), values["p", "q"].rvs(3, random_state=1)),
        (options.until, settings.until),
        (options.times, settings.times),
    ]:
        np.testing.assert_array_equal(restored, original)


@pytest.mark.parametrize(
    ("attribute", "text", "message"),
    [
        ("saltus_model", "{", "damaged"),
        ("saltus_format", 2, "Upgrade"),
        ("saltus_values", json.dumps([{"name": "y", "value": {"kind": "formula"}}]), "damaged"),
        (
            "saltus_values",
            json.dumps([{"name": "y", "value": {"kind": "scipy", "name": "describe", "args": [], "kwds": {}}}]),
            "not a distribution",
        ),
    ],
)
def test_a_damaged_record_is_refused(attribute, text, message):
    with pytest.raises(sl.SaltusError, match=message):
        restore(xr.Dataset(attrs={**attributes(ball(), {}, Settings(until=1)), attribute: text}))


def test_a_stored_equation_is_never_run(tmp_path):
    stored = attributes(ball(), {}, Settings(until=1))
    data = json.loads(stored["saltus_model"])
    data["modes"]["flight"]["y"] = f"open({str(tmp_path / 'ran')!r}, 'w')"
    with pytest.raises(sl.SaltusError, match="Cannot read the formula"):
        restore(xr.Dataset(attrs={**stored, "saltus_model": json.dumps(data)}))
    assert not (tmp_path / "ran").exists()
