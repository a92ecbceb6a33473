"""An optimal control problem, checked."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from saltus.description.arguments import as_mapping
from saltus.description.expressions import as_formula, as_symbolic, map_modes
from saltus.description.model import Model, bind
from saltus.ensemble.assignment import Assignment, by_name
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError, suggest
from saltus.studies.control.boundaries import Boundary, Transition, guard_surface, reset_boundary, target_boundary
from saltus.studies.control.formulas import function, named
from saltus.studies.control.hamiltonian import TAG, Hamiltonian
from saltus.values.kinds import Floats, as_number
from saltus.variational.closing import close_loop

# With a looser tolerance, integration errors would pass for crossed guards and for ways downhill.
LOOSEST = 1e-9


class Problem:
    """`model` has the controls as its only inputs, and `constants` holds every number but the `start`."""

    def __init__(
        self,
        model: Model,
        values: Mapping[Any, Any],
        settings: Settings,
        *,
        running_cost: Any,
        bounds: Any = None,
        target: Any = None,
        terminal_cost: Any = 0,
    ) -> None:
        self.settings = settings.replace(tolerance=min(settings.tolerance, LOOSEST))
        self.values = by_name(values)
        self.model, numbers = _plant(model, self.values, settings)
        self.start = np.array([numbers.pop(state.name) for state in self.model.states])
        self.constants: dict[str, Any] = numbers
        if np.ndim(settings.until) or np.ndim(settings.start_time) or settings.until <= settings.start_time:
            raise SaltusError("until and start_time must be single numbers, with until the later.")
        self.start_time, self.until = settings.start_time, settings.until
        self.start_mode = settings.start_mode or next(iter(model.modes))
        self.span = self.until - self.start_time

        self.running_cost = self._running_cost(running_cost)
        self.terminal_cost = self._final(as_formula(terminal_cost, "The terminal cost"), "The terminal cost")
        self.equations = self._target(target)
        self.bounds = self._bounds(bounds)
        sides = {u: tuple(map(math.isfinite, pair)) for u, pair in self.bounds.items()}
        frozen = tuple(self.running_cost.items()) if isinstance(self.running_cost, dict) else self.running_cost
        self.hamiltonian = _hamiltonian(self.model, frozen, tuple(sides.items()))
        for u, symbols in self.hamiltonian.limits.items():
            self.constants |= {s.name: end for s, end in zip(symbols, self.bounds[u], strict=True) if s is not None}

    def target(self, mode: str) -> Boundary:
        return target_boundary(self.model, self.equations, self.terminal_cost, mode)

    def reset(self, transition: Transition) -> Boundary:
        return reset_boundary(self.model, transition)

    def surface(self, transition: Transition) -> Boundary:
        return guard_surface(self.model, transition.events[0])

    def curvatures(self, mode: str, states: Floats, times: Floats) -> Floats:
        """∂²L/∂u² at each of some points, where it must be positive definite."""
        count, point = len(self.model.inputs), named(self.model.states, states) | {"time": times}
        matrices = self.hamiltonian[mode].curvatures(self.constants | point).reshape(-1, count, count)
        finite = matrices[np.isfinite(matrices).all(axis=(1, 2))]
        # With a unit diagonal, the test is the same in any units.
        sizes = np.sqrt(np.abs(np.einsum("kii->ki", finite))) + 1e-100
        if (np.linalg.eigvalsh(finite / sizes[:, None] / sizes[:, :, None]) < 1e-12).any():
            raise SaltusError(
                f"The running cost in mode {mode!r} is not strictly convex in the inputs, so no one control minimises "
                "the Hamiltonian. Give every input a positive weight."
            )
        return matrices

    def flow_jacobian(self, mode: str, points: Floats, times: Floats, scale: Floats) -> Floats:
        """Of the Hamiltonian flow in scaled (x, p), with the bounds lifted: saturation hides an input's power."""
        hamiltonian = self.hamiltonian
        ends = [pair for limits in hamiltonian.limits.values() for pair in zip(limits, (-1e100, 1e100), strict=True)]
        values = self.constants | {symbol.name: end for symbol, end in ends if symbol is not None}
        values |= named(hamiltonian.phase, points[:, None]) | {"time": times[:, None]}
        columns = hamiltonian[mode].linearised(values | named(hamiltonian.directions, np.diag(scale)))
        return np.nan_to_num(np.swapaxes(columns / scale, -1, -2), posinf=0, neginf=0)

    def run(self, model: Model, values: Mapping[str, Any], **options: Any) -> Columns:
        """One batch of a model derived from this problem's. Members that are not finite must be left out."""
        constants = {name: value for name, value in self.constants.items() if name in model.symbols}
        ensemble = Ensemble(model, {**constants, **values}, Settings(outputs=(), **options))
        return ensemble.run(0, ensemble.size)

    def _running_cost(self, given: Any) -> Any:
        if isinstance(given, Mapping):
            for mode in given.keys() - self.model.modes.keys():
                raise SaltusError(f"The running cost names the mode {mode!r}. {suggest(mode, self.model.modes)}")
        where = "The running cost"
        return map_modes(lambda formula: bind(as_formula(formula, where), where, self.model.symbols), given)

    def _final(self, formula: sp.Expr, where: str) -> sp.Expr:
        formula = bind(formula, where, self.model.symbols)
        for u in self.model.dependencies([formula]) & set(self.model.inputs):
            raise SaltusError(f"{where} depends on the input {u}, which can jump at the end. Use states and time.")
        return formula

    def _target(self, given: Any) -> tuple[sp.Expr, ...]:
        states, equations = {state.name: state for state in self.model.states}, []
        if isinstance(given, Mapping):
            for name, value in by_name(given).items():
                if name not in states:
                    raise SaltusError(f"The target fixes {name!r}, which is not a state. {suggest(name, states)}")
                equations.append(states[name] - as_formula(value, f"The target of {name}"))
        elif given is not None:
            for item in given if isinstance(given, list | tuple) else [given]:
                if isinstance(item, bool):
                    raise SaltusError(f"The target holds {item}. Python's == compares formulas: write sympy.Eq(a, b).")
                item = as_symbolic(item, "The target")
                if not isinstance(item, sp.Eq | sp.Expr):
                    raise SaltusError(f"The target {item} is not an equation. Give sympy.Eq(a, b), or a - b.")
                equations.append(item.lhs - item.rhs if isinstance(item, sp.Eq) else item)
        if len(equations) > len(states):
            raise SaltusError(f"The target has {len(equations)} equations for {len(states)} states. Drop some.")
        equations = [self._final(equation, "The target") for equation in equations]
        for equation in equations:
            if self.model.dependencies([equation]).isdisjoint(self.model.states):
                raise SaltusError(f"The target {equation} = 0 holds no state. Correct it or drop it.")
        return tuple(equations)

    def _bounds(self, given: Any) -> dict[sp.Symbol, tuple[float, float]]:
        controls, bounds = {u.name: u for u in self.model.inputs}, {}
        for name, pair in by_name(as_mapping(given, "bounds")).items():
            if name not in controls:
                raise SaltusError(f"bounds names {name!r}, which is not a free input. {suggest(name, controls)}")
            if isinstance(pair, str) or not isinstance(pair, Sequence | np.ndarray) or len(pair) != 2:
                raise SaltusError(f"The bounds of {name} are {pair!r}. Give (low, high), with None for no bound.")
            low, high = self._bound(name, pair[0], -math.inf), self._bound(name, pair[1], math.inf)
            if not low < high:
                raise SaltusError(f"The bounds of {name} are {low} and {high}. Give low < high, or {name} a value.")
            if math.isfinite(low) or math.isfinite(high):
                bounds[controls[name]] = (low, high)
        return bounds

    def _bound(self, name: str, given: Any, absent: float) -> float:
        where, model = f"A bound of {name}", self.model
        formula = bind(as_formula(absent if given is None else given, where), where, model.symbols)
        if formula.is_number:
            return float(formula)
        if model.dependencies([formula]) - {*model.parameters, *model.definitions}:
            raise SaltusError(f"{where} is {formula}, which moves. Give a number, or a formula of parameters.")
        return function(model, dict(model.definitions), [formula], next(iter(model.modes)))(self.constants).item()


def _plant(model: Model, values: Mapping[Any, Any], settings: Settings) -> tuple[Model, dict[str, float]]:
    """The model whose inputs are those left to choose, and the number of each of its states and parameters."""
    closed, rest = close_loop(model, values)
    for name, value in rest.items():
        if not isinstance(value, int | float | np.number | np.ndarray | sp.Expr) or np.ndim(value):
            raise SaltusError(
                f"{name} is given {value!r:.80}, and an optimal control problem takes numbers and input laws only. "
                "Solve once for each case, and perturb a solution with optimal_ensemble."
            )
    if settings.start_mode is not None and settings.start_mode not in model.modes:
        raise SaltusError(f"start_mode is {settings.start_mode!r}. {suggest(settings.start_mode, model.modes)}")
    taken = {f"costate_{state}" for state in model.states}
    taken |= {"hamiltonian", "arc"} & {*map(str, (*model.states, *model.inputs))}
    for name in (*closed.symbols, *closed.outputs):
        if name.startswith(TAG) or f"_{TAG}" in name or name in taken:
            raise SaltusError(f"The name {name!r} is one that optimal control makes for itself. Rename it.")
    numbers = Assignment(closed, rest, settings).numbers
    plant = _held(closed, tuple(u for u in closed.inputs if u.name in rest))
    if not plant.inputs:
        raise SaltusError(
            f"The model {model.name!r} has no input left to choose. Declare inputs=[...], and leave them out of values."
        )
    return plant, {name: as_number(value, f"The value of {name}") for name, value in numbers.items()}


@lru_cache(maxsize=64)
def _held(model: Model, inputs: tuple[sp.Symbol, ...]) -> Model:
    if not inputs:
        return model
    free = [u for u in model.inputs if u not in inputs]
    return model.replace(parameters={**model.parameters, **dict.fromkeys(inputs)}, inputs=free)


@lru_cache(maxsize=64)
def _hamiltonian(model: Model, cost: Any, sides: tuple[tuple[sp.Symbol, tuple[bool, ...]], ...]) -> Hamiltonian:
    """Kept, with its compiled code. Bounds are parameters, so that changing one compiles nothing."""
    limits = {
        u: (sp.Symbol(f"{TAG}low_{u}") if low else None, sp.Symbol(f"{TAG}high_{u}") if high else None)
        for u, (low, high) in sides
    }
    return Hamiltonian(model, dict(cost) if isinstance(cost, tuple) else cost, limits)
