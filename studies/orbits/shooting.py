"""The return map with its derivatives, for a batch of points."""

import copy
import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from saltus.description.model import Model
from saltus.description.names import STATUSES
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.ensemble.sources import is_source
from saltus.errors import SaltusError
from saltus.mechanics.variants import one_at_a_time
from saltus.values.kinds import Floats
from saltus.variational.closing import close_loop
from saltus.variational.tangents import variational
from saltus.variational.validity import REGULAR, ZENO, check_differentiable, regularity, reordered

# Orbits are quoted to nine digits or so, and a few laps cost little.
TOLERANCE = 1e-11
# Enough for a lap that holds a slow chatter. A member that never returns is then given up in milliseconds.
EVENTS_PER_CROSSING = 10_000
# What rounding leaves of a derivative that a reset has wiped out.
FORGOTTEN = 1e-11


def section_settings(crossings: int, options: Mapping[str, Any]) -> Settings:
    """The settings of a study that solves on the section, which records no histories."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & {"times", "keep", "record_events", "outputs"}:
        raise SaltusError(f"{name} does not apply here. Run return_map or simulate from the result to record a motion.")
    settings = Settings.of(**{"tolerance": TOLERANCE, **given}, crossings=crossings)
    return settings if "max_events" in given else settings.replace(max_events=EVENTS_PER_CROSSING * crossings)


@dataclass
class Shots:
    """Where each point lands. `jacobian` is (member, coordinate, coordinate or parameter), and `time` the duration.
    Only `status` means anything where `returned` is false.
    """

    image: Floats
    jacobian: Floats
    time: Floats
    returned: Any
    status: Any
    crossings: Any
    regularity: Any
    events: Any

    def take(self, members: Any) -> Self:
        return type(self)(**{name: column[members] for name, column in vars(self).items()})

    def put(self, members: Any, other: "Shots") -> None:
        for name, column in vars(self).items():
            column[members] = getattr(other, name)


class Shooting:
    """The map over `settings.crossings` crossings, differentiated by the section's coordinates and `parameters`.

    `values` give the input laws and the shared numbers, and the pilot runs on them unless the step is given.
    """

    def __init__(
        self, model: Model, values: Mapping[Any, Any], settings: Settings, parameters: Sequence[str] = ()
    ) -> None:
        closed, values = close_loop(model, values, on_section=True)
        self.model = _with_constants(closed, tuple(u for u in closed.inputs if u.name in (*values, *parameters)))
        assert self.model.section
        for name in (name for name, value in values.items() if is_source(value)):
            raise SaltusError(
                f"{name} is a signal or a random sequence, so the return map is not the same at every crossing. "
                f"Give {name} a number or a formula."
            )
        self.coordinates = list(self.model.section.coordinates)
        self.tangents = variational(one_at_a_time(self.model), [*self.coordinates, *parameters])
        check_differentiable(self.tangents, values)
        pilot = Ensemble(self.tangents.model, values, settings)
        self.settings, self.shared = pilot.settings, pilot.members.shared
        self._ensembles: dict[Any, Ensemble] = {}

    def with_crossings(self, crossings: int) -> "Shooting":
        other, most = copy.copy(self), max(self.settings.max_events, EVENTS_PER_CROSSING * crossings)
        other.settings = self.settings.replace(crossings=crossings, max_events=most)
        return other

    def reordered(self) -> "Shooting":
        """The same map, with simultaneous events taken in the other order."""
        other = copy.copy(self)
        other.tangents = reordered(self.tangents)
        return other

    def run(
        self,
        model: Model,
        points: Floats,
        constants: Mapping[str, Any],
        interrupt: threading.Event | None = None,
        **changes: Any,
    ) -> Columns:
        """The engine's columns for the model or its tangents, from `points` of shape (member, coordinate).

        `constants` are numbers or one value for each member, for parameters, `start_time` and `until`.
        """
        key = (model, self.settings.crossings, self.settings.max_events, *changes.items())
        if key not in self._ensembles:  # building one takes longer than running a few members
            own = dict.fromkeys([*self.coordinates, *map(str, self.model.parameters)], 0.0)
            settings = self.settings.replace(samples=None, start_time=0.0, until=math.inf, **changes)
            self._ensembles[key] = Ensemble(model, own, settings)
        limits = {"start_time": self.settings.start_time, "until": self.settings.until}
        values = {**self.shared, **limits, **constants, **dict(zip(self.coordinates, points.T, strict=True))}
        return self._ensembles[key].run_values(values, np.arange(len(points)), interrupt)

    def __call__(self, points: Floats, constants: Mapping[str, Any], interrupt: threading.Event | None = None) -> Shots:
        tangents, settings = self.tangents, self.settings
        columns = self.run(tangents.model, points, constants, interrupt)
        image, derivatives = self.points(columns), tangents.matrix(columns, [*self.coordinates, "time"])
        finite = np.isfinite(image).all(axis=1) & np.isfinite(derivatives).all(axis=(1, 2))
        complete = columns["crossings"] == settings.crossings
        codes = regularity(tangents, columns, settings.tolerance)
        # Where a lap forgets its start altogether, as in sticking to a wall, a chatter on the way no longer matters.
        codes[(codes == ZENO) & (np.abs(derivatives[:, :-1, : image.shape[1]]).max(axis=(1, 2)) < FORGOTTEN)] = REGULAR
        return Shots(
            image=image,
            jacobian=derivatives[:, :-1],
            time=columns["time"] - constants.get("start_time", settings.start_time),
            returned=complete & finite,
            status=np.where(complete & ~finite, STATUSES.index("diverged"), columns["status"]),
            crossings=columns["crossings"],
            regularity=codes,
            events=columns["events"],
        )

    def points(self, columns: Mapping[str, Any], prefix: str = "") -> Floats:
        """The section's coordinates in some columns, along a last axis."""
        return np.stack([columns[prefix + name] for name in self.coordinates], axis=-1)


@lru_cache(maxsize=64)
def _with_constants(model: Model, inputs: tuple[Any, ...]) -> Model:
    """Inputs that are given numbers become parameters, which may take one value for each member."""
    if not inputs:
        return model
    rest = [symbol for symbol in model.inputs if symbol not in inputs]
    return model.replace(parameters={**model.parameters, **dict.fromkeys(inputs, 0.0)}, inputs=rest)


def pick(constants: Mapping[str, Any], members: Any) -> dict[str, Any]:
    """The constants of some members."""
    return {name: value[members] if np.ndim(value) else value for name, value in constants.items()}
