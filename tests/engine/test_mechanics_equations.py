"""A mechanism's matrices, impact maps and refusals, with no integration."""

import json

import numpy as np
import pytest
import sympy as sp

import saltus as sl
from saltus.codegen.evaluate import evaluator

x, y, a, b, dx, dy, da, db = sp.symbols("x y a b dx dy da db")
m, g, mu, e, et, u = sp.symbols("m g mu e et u")
RATES = {x: dx, y: dy, a: da, b: db}


def linkage(**contact):
    """Two bodies on a free base, touching the floor with the tip of the second."""
    elbow = sp.Matrix([x + sp.cos(a), y + sp.sin(a)])
    tip = elbow + sp.Matrix([sp.cos(a + b), sp.sin(a + b)]) / 2
    points = [(m, sp.Matrix([x, y])), (2, elbow), (sp.Rational(1, 3), tip)]
    speeds = sum(mass * (p.jacobian(list(RATES)) * sp.Matrix(list(RATES.values()))).norm() ** 2 for mass, p in points)
    kinetic = (speeds.replace(sp.Abs, lambda z: z) + da**2 / 10 + (da + db) ** 2 / 5) / 2
    potential = sum(mass * g * p[1] for mass, p in points)
    contacts = [sl.Contact("tip", tip[1], tangent=tip[0], friction=mu, **contact)]
    parameters = {m: 1.5, g: 9.81, mu: 0.4, e: 0, et: 0}
    return sl.Mechanism("linkage", RATES, parameters, kinetic=kinetic, potential=potential, contacts=contacts)


def numbers(mechanism, matrix, values):
    return np.array(matrix.xreplace({**mechanism.parameters, **values}), dtype=float)


def random_state(rng):
    return dict(zip([*RATES, *RATES.values()], rng.uniform(-2, 2, 8), strict=True))


def test_matrices_are_those_of_lagranges_equations():
    mechanism, values = linkage(), random_state(np.random.default_rng(0))
    q, v = sp.Matrix(list(RATES)), sp.Matrix(list(RATES.values()))
    energy = sp.Matrix([mechanism.kinetic])
    momentum = energy.jacobian(v).T
    expected = {
        "M": momentum.jacobian(v),
        "B": momentum.jacobian(q) * v - energy.jacobian(q).T,
        "G": sp.Matrix([mechanism.potential]).jacobian(q).T,
        "W": sp.Matrix([mechanism.contacts[0].tangent, mechanism.contacts[0].gap]).jacobian(q),
    }
    for name, matrix in expected.items():
        found = numbers(mechanism, getattr(mechanism, name), values)
        np.testing.assert_allclose(found, numbers(mechanism, matrix, values), atol=1e-12)
    assert not mechanism.M[3, 3].free_symbols


def test_a_mass_matrix_brings_its_own_coriolis_terms():
    polar = sl.Mechanism("polar", {x: dx, a: da}, {m: 1}, mass=[[m, 0], [0, m * x**2]])
    assert list(polar.B) == [-m * x * da**2, 2 * m * x * dx * da]


def test_a_turning_frame_gives_centrifugal_and_coriolis_forces():
    turn = u * sl.time
    position = (x * sp.cos(turn) - y * sp.sin(turn), x * sp.sin(turn) + y * sp.cos(turn))
    table = sl.Mechanism("table", {x: dx, y: dy}, {u: 1}, kinetic=sl.kinetic_energy({x: dx, y: dy}, [(1, position)]))
    assert list(table.B.expand()) == [-(u**2) * x - 2 * u * dy, -(u**2) * y + 2 * u * dx]


@pytest.mark.parametrize(("mode", "sign"), [("stick", 0), ("slip_forward", 1), ("slip_backward", -1)])
def test_accelerations_and_forces_solve_the_constrained_equations(mode, sign):
    mechanism = linkage().replace(stabilisation=0)
    model, values = mechanism.model(), random_state(np.random.default_rng(1))
    names = ["tangential_force", "normal_force", "painleve_ratio"]
    formulas = [*(model.modes[mode][rate] for rate in RATES.values()), *map(sp.Symbol, names)]
    *acceleration, tangential, normal, ratio = map(float, evaluator(model, formulas, mode)(values))
    q, v = sp.Matrix(list(RATES)), sp.Matrix(list(RATES.values()))
    M, W, bias = (numbers(mechanism, item, values) for item in (mechanism.M, mechanism.W, mechanism.B + mechanism.G))
    at_contact = W @ acceleration + numbers(mechanism, (mechanism.W * v).jacobian(q) * v, values).ravel()
    np.testing.assert_allclose(M @ acceleration + bias.ravel(), W.T @ [tangential, normal], atol=1e-11)
    assert at_contact[1] == pytest.approx(0, abs=1e-11)
    assert (tangential + sign * 0.4 * normal if sign else at_contact[0]) == pytest.approx(0, abs=1e-11)
    A = W @ np.linalg.solve(M, W.T)
    assert ratio == pytest.approx(A[0, 1] / A[1, 1])


def test_impacts_follow_chatterjee_and_ruina_and_gain_no_energy():
    mechanism, rng = linkage(restitution=e, tangential_restitution=et), np.random.default_rng(2)
    model = mechanism.model()
    reset = next(event.reset for event in model.events if event.name == "touchdown" and event.guard is not None)
    law = evaluator(
        model, [*(reset[rate] for rate in RATES.values()), *sp.symbols("tangential_impulse normal_impulse")]
    )
    matrices = sp.lambdify([*RATES, m], [mechanism.M, mechanism.W])
    slid = 0
    for _ in range(400):
        values = random_state(rng) | {m: rng.uniform(0.1, 5), mu: rng.uniform(0, 2), e: rng.random()}
        values[et] = rng.uniform(-1, 1)
        M, W = matrices(*(values[symbol] for symbol in (*RATES, m)))
        before = np.array([values[rate] for rate in RATES.values()])
        before *= -np.sign((W @ before)[1])
        A, w = W @ np.linalg.solve(M, W.T), W @ before
        first, second = np.array([0, -w[1] / A[1, 1]]), -np.linalg.solve(A, w)
        impulse = (1 + values[e]) * first + (1 + values[et]) * (second - first)
        if abs(impulse[0]) > values[mu] * impulse[1]:
            kappa = values[mu] * (1 + values[e]) * first[1] / (abs(second[0]) - values[mu] * (second - first)[1])
            impulse, slid = (1 + values[e]) * first + kappa * (second - first), slid + 1
        found = np.array(law(values | dict(zip(RATES.values(), before, strict=True))))
        np.testing.assert_allclose(found, [*(before + np.linalg.solve(M, W.T @ impulse)), *impulse], atol=1e-10)
        assert found[:4] @ M @ found[:4] <= before @ M @ before + 1e-12
    assert 50 < slid < 350


def particle(**changes):
    floor = sl.Contact("floor", y, tangent=x, friction=mu, restitution=e)
    arguments = {"mass": sp.diag(m, m), "potential": m * g * y, "contacts": [floor], "inputs": [u]} | changes
    return sl.Mechanism("particle", {x: dx, y: dy}, {m: 2, g: 10, mu: 0.25, e: 0.5}, **arguments)


def test_the_impact_map_is_written_out():
    mechanism = particle()
    after = sp.Matrix(list(mechanism.impact_map("floor").values()))
    for speed, kept in ((3, 3 - 0.25 * 1.5 * 2), (0.5, 0)):
        state = {x: 1, y: 0, dx: speed, dy: -2}
        np.testing.assert_allclose(numbers(mechanism, after, state).ravel(), [1, 0, kept, 1])


def test_the_impact_map_of_two_walls_stops_both():
    corner = particle(contacts=[sl.Contact("floor", y), sl.Contact("wall", x + y)])
    after = sp.Matrix(list(corner.impact_map("floor", "wall").values()))
    np.testing.assert_allclose(numbers(corner, after, {x: 0, y: 0, dx: -1, dy: -2}), 0, atol=1e-15)


def test_pinned_coordinates_leave_the_equations():
    assert set(particle().model().modes["stick"].values()) == {0}


def test_the_metadata_names_what_the_model_has():
    for model in (linkage().model(), linkage().model(slip=False)):
        (contact,) = json.loads(json.dumps(model.metadata))["contacts"]
        assert {contact[key] for key in ("friction", "normal_force", "force_ratio")} <= model.symbols.keys()
        assert {contact[key] for key in ("force_angle", "painleve_ratio")} <= model.outputs.keys()
        assert {*contact["closed_modes"], "open", "indeterminate"} == model.modes.keys()
        for impact in contact["impacts"]:
            assert impact["event"] in model.event_names and impact["impulse_ratio"] in model.symbols


def walls(count):
    return [sl.Contact(f"wall{i}", y + i * x) for i in range(count)]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: particle(kinetic=dx**2), "either kinetic= or mass="),
        (lambda: particle(mass=[[1, 0]]), "2 × 2"),
        (lambda: particle(mass=[[1, x], [0, 1]]), "not symmetric"),
        (lambda: particle(mass=sp.diag(1, 0)), "coordinate y has the inertia 0"),
        (lambda: particle(mass=None, kinetic=dx**4 + dy**2), "not quadratic"),
        (lambda: particle(potential=u * y), "potential energy uses u"),
        (lambda: particle(potential=a), "uses a, which is not defined"),
        (lambda: particle(forces={dx: 1}), "dx, in forces, is not a coordinate"),
        (lambda: particle(contacts=[sl.Contact("floor", dy)]), "gap of contact 'floor' uses dy"),
        (lambda: particle(contacts=[sl.Contact("floor", g)]), "depends on no coordinate"),
        (lambda: particle(contacts=[sl.Contact("floor", y)] * 2), "repeat"),
        (lambda: particle(contacts=[y]), "list of saltus.Contact"),
        (lambda: particle(contacts=walls(30)), "limit is 256"),
        (lambda: particle(contacts=[sl.Contact("floor", y, slip_velocity=dx**2, friction=1)]), "not linear"),
        (lambda: particle(strikes=[sl.Strike("step", "flor", {x: -x})]), "Did you mean 'floor'"),
        (lambda: particle(strikes=[sl.Strike("step", "floor", {y: 0})]), "a constant"),
        (lambda: particle(strikes=[sl.Strike("step", "floor", {x: x + y})]), "changes the kinetic energy"),
        (lambda: particle(strikes=[sl.Strike("step", "floor", {x: y})]), "loses the coordinate x"),
        (lambda: particle(mass=[[m, m], [m, m]]), "singular"),
        (lambda: particle().model(outputs={"normal_force": y}), "one that a Mechanism generates"),
        (lambda: particle().impact_map("flor"), "Did you mean 'floor'"),
        (lambda: sl.Mechanism("bad", [x, y], mass=sp.eye(2)), "maps each coordinate to its rate"),
        (lambda: sl.Contact("floor", y > 0), "condition"),
        (lambda: sl.Contact("floor", y, friction=mu), "tangent= or slip_velocity="),
        (lambda: sl.Contact("floor", y, restitution=1.5), "from 0 to 1"),
        (lambda: sl.Contact("floor", y, tangent=x, friction=-1), "from 0 to inf"),
    ],
)
def test_bad_descriptions_are_refused(build, message):
    with pytest.raises(sl.SaltusError, match=message):
        build()


def test_a_position_is_matched_to_its_coordinates_by_name():
    x, dx = sp.symbols("x dx")
    carried = sp.Symbol("x", real=True) + 2 * sp.Symbol("time")
    assert sp.expand(sl.kinetic_energy({x: dx}, [(2, [carried])]) - (dx + 2) ** 2) == 0
