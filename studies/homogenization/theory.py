"""The positive homogenization about a nominal motion, as an object to question."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from saltus.description.model import Model
from saltus.ensemble.assignment import by_name
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError, suggest
from saltus.studies.homogenization.hybrid_time import hybrid_time
from saltus.studies.homogenization.inputs import perturbed_laws
from saltus.studies.homogenization.linear import Linearization, Stop
from saltus.studies.homogenization.macro import MacroEvent
from saltus.studies.homogenization.nominal import TOLERANCE, Nominal
from saltus.studies.homogenization.violations import Violation, describe
from saltus.values.kinds import Floats, as_count, as_numbers

_MOST_LISTED = 10
# Linearizations that are kept, one for each choice of perturbed parameters and inputs.
_MOST_KEPT = 8


def homogenize(model: Model, values: Mapping[Any, Any], *, until: float, **options: Any) -> "Homogenization":
    """The first-order theory about the one motion that `values` describes, through impacts that may coincide.

    A perturbed motion is x(t) = ᾱ(t) + z(t) + O(ε²), where z follows the closed-loop Jacobian, and jumps at each macro
    event by a matrix that depends on the order in which z meets its guards (Rijnen, Chen, van de Wouw, Saccon and
    Nijmeijer, "Sensitivity analysis for trajectories of nonsmooth mechanical systems with simultaneous impacts").
    The options are those of `simulate`, with a `tolerance` of 1e-12 unless given.

    >>> from saltus.models import bouncing_ball
    >>> homogenize(bouncing_ball(), {"y": 1, "v": 0}, until=0.6).predict([[1.0, 0.0]]).round(4)
    array([[-0.0078,  3.3204]])
    """
    settings = Settings.of(**{**options, "until": until, "tolerance": options.get("tolerance") or TOLERANCE})
    return Homogenization(model, values, settings)


class Homogenization:
    """`events` are the nominal's macro events. Unless the theory `holds`, `violations` says where it fails."""

    def __init__(self, model: Model, values: Mapping[Any, Any], settings: Settings) -> None:
        self.model, self.values, self.settings = model, by_name(values), settings
        self.linear = Linearization(Nominal(model, self.values, settings))
        self.linear.check()
        self.states, self.until = tuple(self.linear.nominal.names), self.linear.nominal.until
        self.events: Sequence[MacroEvent] = self.linear.events
        self._others: dict[Any, Linearization] = {}

    @property
    def violations(self) -> list[Violation]:
        found = [violation for linear in (self.linear, *self._others.values()) for violation in linear.violations]
        return list(dict.fromkeys(found))

    @property
    def holds(self) -> bool:
        return not self.violations

    def __repr__(self) -> str:
        count = len(self.events)
        lines = [f"{self.model.name} until t = {self.until:.6g}: {count:,} macro event{'s' * (count != 1)}"]
        for event in self.events[:_MOST_LISTED]:
            lines.append(
                f"  {event.number}. t = {event.time:.6g}, character {event.character}: {', '.join(event.guards)}"
            )
        lines += [f"  and {count - _MOST_LISTED:,} more"] * (count > _MOST_LISTED)
        return "\n".join([*lines, describe(self.violations) or "The assumptions hold."])

    def predict(
        self,
        z0: Any,
        parameters: Mapping[Any, Any] | None = None,
        inputs: Mapping[Any, Any] | None = None,
        times: Any = None,
        *,
        macro: int | None = None,
        orders: Sequence[Sequence[str]] | None = None,
    ) -> Floats:
        """z at `until`, in the shape of z0, which is (members, states). With `times`, (members, times, states).

        `parameters` gives each change as a number or one for each member. `inputs` gives what is added to each input,
        written like `values`. `macro` takes z on the segment after that many macro events, extended to the time.
        `orders` forces one order at each macro event, which is what a single saltation matrix does.
        """
        linear, w = self._perturbation(z0, parameters, inputs)
        if orders is not None and len(orders) != len(self.events):
            raise SaltusError(
                f"orders has {len(orders)} entries. Give one for each of {len(self.events)} macro events."
            )
        z = linear.predict(w, self._stops(times, macro), orders).z
        z = z if np.ndim(times) else z[:, 0]
        return z[0] if np.ndim(z0) == 1 and len(z) == 1 else z

    def orders(
        self, z0: Any, parameters: Mapping[Any, Any] | None = None, inputs: Mapping[Any, Any] | None = None
    ) -> list[Any]:
        """For each macro event, (members, character): the places in its `guards`, in the order in which they fire."""
        linear, w = self._perturbation(z0, parameters, inputs)
        return linear.predict(w, self._stops(None, None)).orders

    def nominal(self, times: Any = None, *, macro: int | None = None) -> Floats:
        """The nominal state at `until`, or as (times, states). `macro` takes that extended segment, ᾱ(t, macro)."""
        stops = self._stops(times, macro)
        if self.linear.nominal.status != "finished" or not np.isnan(self.linear.nominal.zeno_time):
            self.linear.require()
        states = np.array([state for state, _ in self.linear.extended(stops)])
        return states if np.ndim(times) else states[0]

    def hybrid_time(self, result: xr.Dataset) -> xr.Dataset:
        """A result with `event_macro` and `event_micro`, the i and k after each firing, and `event_descriptor`.

        They are −1 from the point where a member leaves the growing sequences about this nominal.
        """
        if "event_time" not in result.variables:
            raise SaltusError("This result has no event log. Run it with record_events=.")
        if result.event_name.attrs.get("flag_meanings", "").split() != list(self.model.event_names):
            raise SaltusError(f"This result's events are not those of {self.model.name!r}. Give one of that model.")
        like = result.event_time.transpose(..., "event")
        names = ("event_time", "event_name", "event_mode")
        log = {name: result[name].transpose(*like.dims).values.reshape(-1, like.shape[-1]) for name in names}
        log["events"] = result.events.transpose(*like.dims[:-1]).values.ravel()
        counted = hybrid_time(self.linear, log).logged
        names = ("event_macro", "event_micro", "event_descriptor")
        return result.assign(
            {name: (like.dims, one.reshape(like.shape)) for name, one in zip(names, counted, strict=True)}
        )

    def _stops(self, times: Any, macro: int | None) -> list[Stop]:
        times = as_numbers(np.atleast_1d(self.until if times is None else times), "times")
        if macro is not None:
            if as_count(macro, "macro", least=0) >= len(self.linear.segments):
                raise SaltusError(f"macro is {macro}. Give one from 0 to {len(self.linear.segments) - 1}.")
            return [Stop(int(macro), float(time)) for time in times]
        first, slack = self.linear.segments[0].time, self.linear.nominal.window
        if times.min() < first - slack or times.max() > self.until + slack:
            raise SaltusError(
                f"times run from {times.min()} to {times.max()}, outside the run's {first} to {self.until}."
            )
        return [self.linear.stop(time) for time in times]

    def _perturbation(self, z0: Any, parameters: Any, inputs: Any) -> tuple[Linearization, Floats]:
        self.linear.require()
        z, changes = self._starts(z0), by_name(parameters or {})
        known = list(self.linear.nominal.constants)
        for name in changes.keys() - set(known):
            hint = "A start's perturbation goes in z0." if name in self.states else suggest(name, known)
            raise SaltusError(f"There is no parameter {name!r} to perturb. {hint}")
        values, amplitudes = perturbed_laws(self.model, self.values, inputs) if inputs else (self.values, {})
        changes = dict(sorted((changes | amplitudes).items()))
        if not changes:
            return self.linear, z
        columns = {name: as_numbers(np.atleast_1d(one), f"The perturbation of {name}") for name, one in changes.items()}
        lengths = {"z0": len(z), **{name: len(column) for name, column in columns.items()}}
        if len(set(lengths.values()) - {1}) > 1:
            raise SaltusError(f"The numbers of members disagree: {lengths}. Make them equal.")
        w = np.empty((max(lengths.values()) if len(z) else 0, z.shape[1] + len(columns)))
        w[:, : z.shape[1]] = z
        for place, column in enumerate(columns.values(), z.shape[1]):
            w[:, place] = column
        return self._linearized(values, tuple(columns)), w

    def _linearized(self, values: Mapping[str, Any], columns: tuple[str, ...]) -> Linearization:
        key = (columns, *((name, _hashable(value)) for name, value in values.items()))
        if (linear := self._others.get(key)) is None:
            nominal = self.linear.nominal if values is self.values else Nominal(self.model, values, self.settings)
            linear = Linearization(nominal, columns)
            self._others = dict(list(self._others.items())[-_MOST_KEPT:]) | {key: linear}
        return linear

    def _starts(self, z0: Any) -> Floats:
        wanted = f"Give finite numbers of shape (members, {len(self.states)}), for {', '.join(self.states)}."
        try:
            z = np.atleast_2d(np.asarray(z0).astype(float, casting="same_kind", copy=False))
        except (TypeError, ValueError):
            raise SaltusError(f"z0 is {z0!r:.60}. {wanted}") from None
        if z.shape[1:] != (len(self.states),):
            raise SaltusError(f"z0 has shape {np.shape(z0)}. {wanted}")
        if not np.isfinite(z).all():
            raise SaltusError(f"z0 is not finite in row {np.argmin(np.isfinite(z).all(axis=1))}. {wanted}")
        return z


def _hashable(value: Any) -> Any:
    return tuple(value.items()) if isinstance(value, Mapping) else float(value) if hasattr(value, "ndim") else value
