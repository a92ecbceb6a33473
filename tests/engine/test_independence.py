"""A member's result depends on the study, the seed and its index alone, bit for bit."""

import functools
import random

import numpy as np
import sympy as sp
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import saltus as sl
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings

x, y, z, k, p, u, w = sp.symbols("x y z k p u w")
COUNT = 400


def random_model(seed):
    """Three modes with random flows, guards and resets. Members bounce to rest, blow up, stop or reach a limit."""
    chance = random.Random(seed)

    def term():
        a, b = chance.sample([x, y, z, k, p, u, sl.time], 2)
        shapes = [sp.sin(a - 2 * b), sp.tanh(a * b), a * sp.exp(-(b**2)), sp.atan2(a, 1 + b**2), sp.log(1 + k**2) * a]
        return round(chance.uniform(-2, 2), 2) * chance.choice(shapes)

    modes = {
        "a": {x: y, y: -3 + term() / 4, z: z**3 / 4 + term()},
        "b": {x: term() + term(), y: 0, z: term() - z},
        "c": {x: 0, y: term(), z: sp.sqrt(z + 2) * term()},
    }
    events = [
        sl.Event("bounce", "a", x, -1, reset={y: -k * y}, zeno="b"),
        sl.Event("turn", "a", z + term(), when=x > 1, target="c"),
        sl.Event("turn", "b", sp.sin(3 * sl.time) + term() / 3, 1, reset={z: term()}, target="c"),
        sl.Event("skip", "c", when=z > 1, target="b"),
        sl.Event("throw", "c", sp.cos(2 * sl.time + y), reset={x: abs(x), y: term()}, target="a"),
        sl.Event("stop", "b", x + 0.5, -1, terminal=True),
    ]
    section = sl.Section(period=0.7) if seed % 2 else None
    return sl.Model(
        "random", [x, y, z], {k: 1, p: 0}, modes, events, [u], {"load": x * y + term()}, {"a": x >= 0}, section
    )


def values_for(seed):
    signals = [sl.Signal([0, 1, 2.5], [1, -1, 2]), sl.Signal(np.linspace(1, 3, 20), np.sin(np.arange(20)))]
    values = {"x": sl.Uniform(-0.1, 2), "y": sl.Normal(0, 1), "z": sl.Normal(0, 1), "k": sl.Uniform(0, 0.9)}
    if seed == 0:
        return values | {"p": sl.Axis([0, 1])}
    return values | {
        "p": sl.PerEvent(sl.Normal(0, 1), "turn"),
        "u": w + sp.Symbol("n"),
        "w": sl.Axis(signals),
        "n": sl.Noise(1, 0.5),
    }


@functools.cache
def whole_run(seed):
    records = {"crossings": 7, "keep": 2, "outputs": ["load"]} if seed % 2 else {"times": [0.5, 2, 4]}
    options = Settings(until=5, samples=COUNT // 2, seed=seed, record_events=4, max_events=25, **records)
    ensemble = Ensemble(random_model(seed), values_for(seed), options)
    return ensemble, ensemble.run(0, COUNT)


def assert_same_bits(part, whole, members):
    for name, column in part.items():
        assert np.nan_to_num(column, nan=-7).tobytes() == np.nan_to_num(whole[name][members], nan=-7).tobytes(), name


SEEDS = st.sampled_from(range(3))
quick = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def test_the_random_models_end_in_many_ways():
    assert all(len(np.unique(whole_run(seed)[1]["status"])) >= 4 for seed in range(3))


@quick
@given(SEEDS, st.integers(0, COUNT - 1), st.integers(1, 70))
def test_a_range_of_members_runs_as_in_the_whole(seed, start, length):
    ensemble, whole = whole_run(seed)
    stop = min(start + length, COUNT)
    assert_same_bits(ensemble.run(start, stop), whole, slice(start, stop))


@quick
@given(SEEDS, st.integers(0, 2**32), st.integers(1, 900))
def test_any_lane_and_any_neighbours(seed, shuffle, count):
    ensemble, whole = whole_run(seed)
    members = np.random.default_rng(shuffle).integers(0, COUNT, count)
    values, index = ensemble.members.between(0, COUNT)
    chosen = {name: value[members] if np.ndim(value) else value for name, value in values.items()}
    assert_same_bits(ensemble.run_values(chosen, index[members]), whole, members)


def test_chunks_and_threads():
    model = whole_run(2)[0].model
    first, *others = (
        sl.simulate(model, values_for(2), until=5, samples=100, times=[0.5, 2, 4], chunk_size=size, threads=threads)
        for size, threads in [(None, 1), (7, 2), (33, 3)]
    )
    for other in others:
        xr.testing.assert_identical(first, other)
