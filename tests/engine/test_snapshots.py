"""A member that is paused and resumed, or copied, goes on bit for bit."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_array_equal

import saltus as sl
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings

y, v, e, wind = sp.symbols("y v e wind")
BALL = sl.Model(
    "ball",
    [y, v],
    {e: 0.5},
    {"flight": {y: v, v: wind - 2 - v * abs(v) / 4}, "rest": {y: 0, v: 0}},
    [sl.Event("bounce", "flight", y, -1, reset={v: -e * v}, zeno="rest")],
    inputs=[wind],
    outputs={"speed": v},
)
VALUES = {"y": sl.Uniform(1, 2), "v": 0.0, "e": sl.PerEvent(sl.Uniform(0.4, 0.8), "bounce"), "wind": sl.Noise(0.2, 0.3)}
PAUSED = -1


def ensemble_of(model, values, **settings):
    ensemble = Ensemble(model, values, Settings(samples=40, **settings))
    return ensemble, *ensemble.members.between(0, ensemble.size)


def some(values, members):
    return {name: value[members] if np.ndim(value) else value for name, value in values.items()}


def assert_same(found, expected, members):
    assert found.keys() == expected.keys()
    for name, column in found.items():
        assert_array_equal(column, expected[name][members], name)


@pytest.mark.parametrize("time", [0.0, 0.7, 2.9, 4.0])
def test_a_pause_changes_nothing(time):
    ensemble, values, index = ensemble_of(BALL, VALUES, until=9, times=np.linspace(0, 9, 19), record_events=12)
    paused, snapshot = ensemble.run_to_pause(values, index, time)
    members = snapshot.members
    assert len(members) > 20 and (paused["status"][members] == PAUSED).all() and (paused["time"] >= time).all()
    resumed, left = ensemble.run_to_pause(some(values, members), index[members], resumed=snapshot)
    assert not len(left.members)
    assert_same(resumed, ensemble.run_values(values, index), members)


def test_a_walker_pauses_after_a_number_of_strides():
    wheel = sl.models.rimless_wheel()
    ensemble, values, index = ensemble_of(wheel, {"omega": sl.Uniform(1.5, 2)}, crossings=6, until=np.inf, keep=6)
    paused, snapshot = ensemble.run_to_pause(values, index, crossings=2)
    assert (paused["crossings"] == 2).all() and (snapshot["crossings"] == 2).all()
    assert_same(ensemble.run_to_pause(values, index, resumed=snapshot)[0], ensemble.run_values(values, index), index)


def test_a_copy_goes_the_same_way_unless_it_has_draws_of_its_own():
    ensemble, values, index = ensemble_of(BALL, VALUES, until=3)
    copies = ensemble.run_to_pause(values, index, 0.5)[1].take([7, 7, 7])
    found, _ = ensemble.run_to_pause(some(values, copies.members), np.array([7, 7, 1000]), resumed=copies)
    assert_same(some(found, [0, 1]), ensemble.run_values(values, index), [7, 7])
    assert found["y"][2] != found["y"][0]
