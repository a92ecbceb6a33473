"""The minimised Hamiltonian H(x, p, t) = min over u of p·f + L, and its flow ẋ = ∂H/∂p, ṗ = −∂H/∂x, mode by mode."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import sympy as sp

from saltus.description.derivatives import Tangent
from saltus.description.expressions import ByMode, in_mode, time
from saltus.description.model import Model
from saltus.errors import SaltusError
from saltus.mechanics.algebra import Steps, dot
from saltus.studies.control.formulas import Function, define, degree, function, restated, resting_on
from saltus.studies.control.minimiser import Limits, minimiser
from saltus.variational.tangents import Variational, variational

# Every name that is made here holds this, which a model's own names therefore may not.
TAG = "oc_"
COST = sp.Symbol(f"{TAG}cost")
# Directions of the variational equations in one member. More would lengthen compiling, and fewer the runs.
DIRECTIONS = 2


class Hamiltonian:
    """The inputs of `model` are the controls. `limits` holds the symbols of their bounds, which are parameters."""

    def __init__(self, model: Model, running_cost: ByMode, limits: Mapping[sp.Symbol, Limits]) -> None:
        self.model, self.running_cost, self.limits = model, running_cost, limits
        self.costates = [sp.Symbol(f"costate_{state.name}") for state in model.states]
        self.phase = [*model.states, *self.costates]
        self.directions = [sp.Symbol(f"{TAG}change_{symbol.name}") for symbol in self.phase]
        ends = [end for pair in limits.values() for end in pair if end is not None]
        self.parameters = {**model.parameters, **dict.fromkeys(ends)}
        self.definitions = dict(model.definitions)
        self._modes: dict[str, ModeHamiltonian] = {}
        for mode, flow in model.modes.items():
            for state, rate in flow.items():
                if self.degree(rate, mode) > 1:
                    raise SaltusError(
                        f"The rate of {state} in mode {mode!r} is not affine in the inputs, so the minimising control "
                        "has no closed form. Write it as f(x) + B(x) u, or make the input a state and control its rate."
                    )
            if self.degree(in_mode(running_cost, mode), mode) > 2:
                raise SaltusError(f"The running cost in mode {mode!r} is not quadratic in the inputs. Make it so.")

    def degree(self, formula: sp.Basic, mode: str) -> float:
        return degree(self.definitions, formula, self.model.inputs, mode)

    def __getitem__(self, mode: str) -> "ModeHamiltonian":
        """Derived when first asked for: a solution passes through few of a large model's modes."""
        if mode not in self._modes:
            self._modes[mode] = ModeHamiltonian(self, mode)
        return self._modes[mode]


class ModeHamiltonian:
    """`flow` gives the rates of the states and co-states in terms of the inputs, and `control` the inputs."""

    def __init__(self, whole: Hamiltonian, mode: str) -> None:
        self.whole, self.mode = whole, mode
        model, definitions = whole.model, whole.definitions
        tag = f"{TAG}{list(model.modes).index(mode)}"
        self.running_cost = in_mode(whole.running_cost, mode)
        formulas = restated(definitions, [*model.modes[mode].values(), self.running_cost], mode, {}, f"{tag}in")
        self.value = define(definitions, f"{tag}H", dot(whole.costates, formulas[:-1]) + formulas[-1])

        def along(symbol: sp.Symbol, word: str) -> Tangent:
            return Tangent(definitions, {symbol: 1}, f"{tag}{word}{symbol.name}")

        # The bounds do not move with the state, so H is differentiated with the minimising input held still.
        self.flow = {**model.modes[mode]}
        self.flow |= {p: along(x, "x")(-self.value) for x, p in zip(model.states, whole.costates, strict=True)}
        self.drift = along(time, "t")(self.value)

        slopes = [along(u, "u")(self.value) for u in model.inputs]
        self.curvature = [list(map(along(u, "v"), slopes)) for u in model.inputs]
        # The slopes are affine in u, so their derivatives hold none, and the slopes at u = 0 complete the quadratic.
        slopes = restated(definitions, slopes, mode, dict.fromkeys(model.inputs, sp.S.Zero), f"{tag}rest")
        # An input that neither acts nor costs in this mode is left as near zero as its bounds allow.
        for i, (u, row) in enumerate(zip(model.inputs, self.curvature, strict=True)):
            if row[i] == 0 and u in model.dependencies([*model.modes[mode].values(), self.running_cost], mode):
                raise SaltusError(
                    f"The running cost in mode {mode!r} has no term in {u}², so the best {u} is unbounded or "
                    f"bang-bang. Add one, such as 0.01 * {u}**2, or give {u} a value or a law in the values."
                )
            row[i] = row[i] or sp.S.One
        steps = Steps(f"{tag}step")
        self.control = minimiser(steps, model.inputs, self.curvature, slopes, whole.limits)
        definitions |= steps.definitions

    @cached_property
    def arcs(self) -> Model:
        """The flow of extremals in this mode, with their cost and with no events."""
        return self._model({**self.flow, COST: self.running_cost})

    @cached_property
    def tangents(self) -> Variational:
        return variational(self._model(self.flow), DIRECTIONS)

    @cached_property
    def rates(self) -> Function:
        """ẋ, ṗ, H and ∂H/∂t."""
        return self._function([*self.flow.values(), self.value, self.drift])

    @cached_property
    def linearised(self) -> Function:
        """The derivative of (ẋ, ṗ) along the Hamiltonian's `directions`."""
        whole, definitions = self.whole, self.whole.definitions | self.control
        along = Tangent(definitions, dict(zip(whole.phase, whole.directions, strict=True)), f"{TAG}change")
        return function(whole.model, definitions, list(map(along, self.flow.values())), self.mode)

    @cached_property
    def inputs(self) -> Function:
        return self._function(self.whole.model.inputs)

    @cached_property
    def curvatures(self) -> Function:
        """∂²L/∂u², row after row."""
        return self._function([entry for row in self.curvature for entry in row])

    def _function(self, formulas: Sequence[sp.Expr]) -> Function:
        return function(self.whole.model, self.whole.definitions | self.control, formulas, self.mode)

    def _model(self, flow: Mapping[sp.Symbol, sp.Expr]) -> Model:
        definitions = resting_on(self.whole.definitions | self.control, flow.values(), self.mode)
        name = f"{self.whole.model.name}_extremals"
        return Model(name, list(flow), self.whole.parameters, {self.mode: flow}, definitions=definitions)
