"""Periodic orbits and their Floquet multipliers."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.run import run_ensemble
from saltus.description.model import Model
from saltus.ensemble.columns import Columns
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.studies.batches import Batch, split_options
from saltus.studies.demand.models import rough_contacts, section_needs_sliding
from saltus.studies.orbits.demand import orbit_demand
from saltus.studies.orbits.newton import Orbits, multipliers, solve, statuses
from saltus.studies.orbits.shooting import Shooting, section_settings
from saltus.values.kinds import Floats, as_count
from saltus.variational.validity import FAILED, REGULARITIES


def periodic_orbit(model: Model, values: Mapping[Any, Any], *, crossings: int = 1, **options: Any) -> xr.Dataset:
    """The orbit, stable or not, that returns to its point of the section after `crossings` crossings.

    `values` holds the guess, as section coordinates, and the parameters. A single guess that fails raises a
    SaltusError that says what happened to it. Axes, arrays and distributions are solved as one batch, in which a
    failure is a `status` and leaves NaN. The options are those of `simulate`; the tolerance is 1e-11 unless given.

    The result has each coordinate, the `period` in time, `multiplier_real` and `multiplier_imag` along `multiplier`
    by falling modulus, `stable`, and the map's `jacobian`. docs/orbits.md lists the rest.
    """
    how, options = split_options(options)
    return run_ensemble(OrbitSearch(model, values, section_settings(as_count(crossings, "crossings"), options)), how)


class OrbitSearch(Batch):
    def __init__(
        self, model: Model, values: Mapping[Any, Any], settings: Settings, parameters: Sequence[str] = ()
    ) -> None:
        self.shooting = Shooting(model, values, settings, parameters)
        super().__init__("periodic_orbit", model, values, self.shooting.settings)
        self.own_attributes["replay"] = "impossible"  # the stored values are only the guess
        self.own_coordinates = dict.fromkeys(["of", "by"], np.array(self.shooting.coordinates))
        self.declare("period", units_of="time")
        self.declare("multiplier_real", "multiplier_imag", dimensions=("multiplier",))
        self.declare("jacobian", dimensions=("of", "by"))
        self.declare("stable", "iterations", "residual", "least_crossings")
        self.declare("status", flags=statuses(model))
        self.declare("regularity", flags=REGULARITIES)
        if self.size == 1:  # before any file is begun
            guess, constants, _ = self.on_section(0, 1)
            self.single = solve(self.shooting, guess, constants)
            require_orbit(self.shooting, guess, self.single)

    def run(self, start: int, stop: int, interrupt: threading.Event | None = None) -> Columns:
        if start == stop:
            return {name: column[:0] for name, column in self.run(0, 1).items()}
        guesses, constants, columns = self.on_section(start, stop)
        orbits = self.single if self.size == 1 else solve(self.shooting, guesses, constants, interrupt)
        return columns | orbit_columns(self.shooting, orbits, constants)


def orbit_columns(shooting: Shooting, orbits: Orbits, constants: Mapping[str, Any]) -> Columns:
    """What is reported of each orbit. `constants` are those at which the orbits were solved."""
    found, shots, values = orbits.converged, orbits.shots, multipliers(orbits.shots)
    values[~found] = complex(np.nan, np.nan)
    trusted = ~np.isnan(values[:, 0])
    may_stick = rough_contacts(shooting.model) and not section_needs_sliding(shooting.model)
    demand = {"friction_demand": orbit_demand(shooting, orbits, constants)} if may_stick else {}
    return {
        **demand,
        **dict(zip(shooting.coordinates, np.where(found, orbits.points.T, np.nan), strict=True)),
        "period": np.where(found, shots.time, np.nan),
        "multiplier_real": values.real,
        "multiplier_imag": values.imag,
        "stable": is_stable(values),
        "jacobian": np.where(trusted[:, None, None], shots.jacobian[:, :, : values.shape[1]], np.nan),
        "status": orbits.status,
        "regularity": np.where(found, shots.regularity, FAILED).astype(np.int16),
        "least_crossings": np.where(found, orbits.least_crossings, 0),
        "iterations": orbits.iterations,
        "residual": orbits.residual,
    }


def is_stable(values: Any) -> Any:
    """Asymptotically stable. A multiplier on the unit circle is computed to either side of it, and does not count."""
    return (np.abs(values[..., 0]) < 1 - 1e-8).astype(np.int8)


def require_orbit(shooting: Shooting, guess: Floats, orbits: Orbits) -> None:
    """Raise an error that says what happened to the first guess, unless it converged."""
    if orbits.converged[0]:
        return

    def at(point: Floats) -> str:
        return ", ".join(f"{name} = {value:.6g}" for name, value in zip(shooting.coordinates, point, strict=True))

    status, shots, best = statuses(shooting.model)[orbits.status[0]], orbits.shots, at(orbits.points[0])
    remedy = "Start nearer the orbit: return_map finds a stable one, and a Grid of guesses an unstable one."
    if not shots.returned[0]:
        ending = {"at_rest": "came to rest", "no_return": "ran out of time"}.get(status, f"ended in {status!r}")
        what = (
            f"Its motion {ending} after a time of {shots.time[0]:.6g}, with {shots.crossings[0]} of "
            f"{shooting.settings.crossings} crossings of the section done."
        )
    elif status == "at_rest":
        what = f"Newton's method closed in on {best}, where the motion is at rest and a lap takes no time."
    elif status == "not_closed":
        what = f"From {best} the motion returns once, but a second lap differs from the first."
        remedy = (
            "The section's coordinates do not fix the motion: add the missing one, give start_mode, "
            "or, where the model is forced, use Section(period=) with the forcing's period."
        )
    else:
        what = (
            f"Newton's method stalled after {orbits.iterations[0]} steps at {best}, which the return misses by "
            f"{orbits.residual[0]:.3g}. There may be no orbit at these parameters, or it may take more than "
            f"crossings={shooting.settings.crossings} to repeat."
        )
    raise SaltusError(f"The guess {at(guess[0])} did not converge to a periodic orbit. {what} {remedy}")
