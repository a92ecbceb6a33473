"""Whether the model really does what an extremal says. The shooting equations know nothing of the other guards."""

import dataclasses
from functools import lru_cache

import numpy as np
import sympy as sp

from saltus.description.expressions import time
from saltus.description.model import Model
from saltus.studies.control.formulas import named, resting_on
from saltus.studies.control.hamiltonian import TAG, Hamiltonian
from saltus.studies.control.segments import MOST_STEPS, H, T, finals
from saltus.studies.control.shooting import Shooting
from saltus.values.kinds import Floats

# Events in this last share of the last segment are not looked for, as a target may lie on a guard.
MARGIN = 1e-3
# The replay's miss of a node, in scaled states, and of a reset's time. It is far above integration errors.
AGREEMENT = 1e-5
# An instant that has more firings than this is accumulation.
MOST_FIRINGS = 32
BEGUN, STEERING, NEXT_STEERING, OPENED = sp.symbols([f"{TAG}{w}" for w in ("begun", "steering", "next", "opened")])


def admissible(shooting: Shooting, nodes: Floats, from_start: bool = True) -> np.ndarray:
    """Replay each extremal under all of the model's events, a segment at a time, and through each reset into the next.

    It passes if events fire at its resets alone, and lead to its modes and states. So the engine's own rules decide
    on directions, conditions, domains and grazing. Every arc needs two segments or more. With `from_start`, the first
    segment runs from the problem's own start, through the events of the first instant.
    """
    problem, modes, count = shooting.problem, shooting.modes, len(shooting.modes)
    hamiltonian, names = problem.hamiltonian, list(problem.model.modes)
    model = _replay(hamiltonian, tuple(sorted(set(shooting.route.modes))))
    resets = np.isin(np.arange(count) + 1, shooting.firsts[1:-1])
    # A window that starts just after a reset could fire it again, and the window before covers that segment anyway.
    windows = np.setdiff1d(np.arange(count), shooting.firsts[1:-1])
    lasts = windows + resets[windows]
    shortened = nodes.copy()
    shortened[:, count - 1, H] *= 1 - MARGIN
    wanted = shooting.shoot(shortened)[:, lasts, shooting.x]
    starts, codes = nodes[:, windows].copy(), np.array([names.index(mode) for mode in modes])
    starts[..., H] = shortened[:, lasts, T] + shortened[:, lasts, H] - starts[..., T]
    opening, begun = codes[windows].copy(), (windows == 0) & from_start
    if from_start:
        starts[:, 0, shooting.x], opening[0] = problem.start, names.index(problem.start_mode)

    passed = np.ones(len(nodes), bool)
    for code in set(opening):
        own = opening == code
        flat, shape = starts[:, own].reshape(-1, nodes.shape[-1]), (len(nodes), own.sum())
        shared = {BEGUN: begun, STEERING: codes[windows], NEXT_STEERING: codes[lasts]}
        values = {symbol.name: np.tile(column[own], len(nodes)).astype(float) for symbol, column in shared.items()}
        values |= named(_next_costates(hamiltonian), nodes[:, lasts[own], shooting.p].reshape(len(flat), -1))
        limits = {"record_events": MOST_FIRINGS, "max_events": MOST_FIRINGS, "max_steps": 10 * MOST_STEPS}
        run = shooting.integrator.run(model, flat, values | {OPENED.name: flat[:, T]}, start_mode=names[code], **limits)
        miss = (finals(run, problem.model.states).reshape(*shape, -1) - wanted[:, own]) / shooting.scales.state
        good = (np.abs(miss) <= AGREEMENT).all(axis=-1) & (run["mode"].reshape(shape) == codes[lasts[own]])
        fired = run["event_time"].reshape(*shape, -1)
        later, due = fired > starts[:, own, T, None], nodes[:, lasts[own], T, None]
        on_time = later & (np.abs(fired - due) <= AGREEMENT * problem.span) & resets[windows[own], None]
        good &= (later == on_time).all(axis=-1) & (on_time.any(axis=-1) == resets[windows[own]])
        passed &= good.all(axis=1)
    return passed


def _next_costates(hamiltonian: Hamiltonian) -> list[sp.Symbol]:
    return [sp.Symbol(f"{TAG}next_{costate.name}") for costate in hamiltonian.costates]


@lru_cache(maxsize=64)
def _replay(hamiltonian: Hamiltonian, modes: tuple[str, ...]) -> Model:
    """The model with its co-states, which any guarded event sets to given values.

    The control is that of the mode `STEERING`, also in the modes that an instant only passes through. Until `BEGUN`,
    a member is in mid-arc, where no mode is being entered: events with no guard, and the domain, are left out.
    """
    model, names = hamiltonian.model, list(hamiltonian.model.modes)
    costates, upcoming = hamiltonian.costates, _next_costates(hamiltonian)
    still = dict.fromkeys([*costates, BEGUN, STEERING], sp.S.Zero)
    flows = {
        mode: {**flow, **still} | (hamiltonian[mode].flow if mode in modes else {})
        for mode, flow in model.modes.items()
    }
    controls = {
        u: sp.Piecewise(*[(hamiltonian[m].control[u], sp.Eq(STEERING, names.index(m))) for m in modes], (0, True))
        for u in model.inputs
    }
    swaps = dict(zip([*costates, STEERING], [*upcoming, NEXT_STEERING], strict=True))
    jump = {BEGUN: 1} | {old: sp.Piecewise((new, time > OPENED), (old, True)) for old, new in swaps.items()}
    events = [
        dataclasses.replace(e, when=e.when & (BEGUN > 0))
        if e.guard is None
        else dataclasses.replace(e, reset={**e.reset, **jump})
        for e in model.events
    ]
    rates = [rate for flow in flows.values() for rate in flow.values()]
    return model.replace(
        states=[*model.states, *still],
        parameters=hamiltonian.parameters | dict.fromkeys([*upcoming, NEXT_STEERING, OPENED]),
        inputs=(),
        definitions=resting_on(hamiltonian.definitions | controls, [*model.definitions, *model.inputs, *rates]),
        modes=flows,
        events=events,
        domain={mode: condition | (BEGUN < 0.5) for mode, condition in model.domain.items()},
        outputs={},
        section=None,
    )
