"""Variational models and the symbolic pieces of a saltation, below the studies that use them."""

import numpy as np
import pytest
import sympy as sp

import saltus as sl
from saltus.codegen.evaluate import evaluator
from saltus.models import bouncing_ball
from saltus.variational.closing import close_loop
from saltus.variational.saltation import Saltation
from saltus.variational.tangents import variational

DROP = {"y": 5.0, "v": 0.0, "g": 10.0, "e": 0.8}


def test_pieces_give_the_saltation_matrix_of_a_bounce():
    ball = bouncing_ball()
    saltation, (bounce,), (y, v) = Saltation(ball), ball.events, ball.states
    formulas = []
    for state in (y, v):
        tangent = saltation.tangent({state: 1}, state)
        formulas += saltation.jump(bounce, tangent, saltation.time_shift(bounce, tangent)).values()
    evaluate = evaluator(ball.replace(definitions=saltation.definitions), formulas)
    matrix = np.reshape(evaluate({"y": 0, "v": -4.0, "g": 10.0, "e": 0.8}), (2, 2)).T
    np.testing.assert_allclose(matrix, [[-0.8, 0], [(1 + 0.8) * 10 / 4.0, -0.8]], atol=1e-14)


def test_a_free_direction_moves_states_and_parameters():
    free = variational(bouncing_ball(), 1, parameters=["e"])
    seeds = {free.name("y", 0): 2.0, free.name("e", 0): -1.0}
    result = sl.simulate(free.model, free.starts() | seeds | DROP, until=1.5)
    np.testing.assert_allclose(free.matrix(result, ["y", "v"]).ravel(), [2 * 0.1 - 5, 2 * 1.8 - 10], atol=1e-9)


def test_tangents_leave_accumulation_as_it_was():
    tangents = variational(bouncing_ball(), ["y", "e"])
    e = np.array([0.0, 0.5, 0.99])
    result = sl.simulate(tangents.model, tangents.starts() | {"y": 1.0, "v": 0.0, "e": e}, until=100)
    np.testing.assert_allclose(result.zeno_time, np.sqrt(2 / 9.8) * (1 + e) / (1 - e), rtol=1e-7)
    assert (result.status == 0).all() and (result["mode"] == 1).all()


def test_derived_models_are_kept():
    x, u, k = sp.symbols("x u k")
    model = sl.Model("pushed", [x], modes={"flow": {x: u}}, inputs=[u])
    first, second = (close_loop(model, {"x": 1.0, "u": -k * x, "k": gain})[0] for gain in (1.0, 2.0))
    assert first is second
    assert variational(first, ["x", "k"]) is variational(second, [x, k])


def test_added_names_avoid_those_of_the_model():
    x, clash = sp.symbols("x x_tan0")
    tangents = variational(sl.Model("pair", [x, clash], modes={"flow": {x: clash, clash: 0}}), ["x"])
    assert tangents.name("x", 0) != "x_tan0"
    assert len(set(tangents.model.states)) == 2 + 2 + 3


@pytest.mark.parametrize(("wrt", "words"), [(["ee"], "Did you mean 'e'"), (["e", "e"], "twice"), ([], "No derivative")])
def test_bad_directions_are_refused(wrt, words):
    with pytest.raises(sl.SaltusError, match=words):
        variational(bouncing_ball(), wrt)
