"""Saltus: batch Monte Carlo for hybrid dynamical systems."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from saltus.campaign.merging import merge as merge
    from saltus.campaign.merging import status as status
    from saltus.description.events import Event as Event
    from saltus.description.events import Section as Section
    from saltus.description.expressions import time as time
    from saltus.description.model import Model as Model
    from saltus.ensemble.replay import replay as replay
    from saltus.ensemble.simulate import simulate as simulate
    from saltus.errors import SaltusError as SaltusError
    from saltus.mechanics.contacts import Contact as Contact
    from saltus.mechanics.contacts import Strike as Strike
    from saltus.mechanics.lagrange import kinetic_energy as kinetic_energy
    from saltus.mechanics.mechanism import Mechanism as Mechanism
    from saltus.mechanics.variants import one_at_a_time as one_at_a_time
    from saltus.mechanics.variants import without_slip as without_slip
    from saltus.storage.files import load as load
    from saltus.storage.files import save as save
    from saltus.tracking import Reference as Reference
    from saltus.tracking import track as track
    from saltus.values.kinds import Axis as Axis
    from saltus.values.kinds import Grid as Grid
    from saltus.values.kinds import Noise as Noise
    from saltus.values.kinds import Normal as Normal
    from saltus.values.kinds import PerEvent as PerEvent
    from saltus.values.kinds import Signal as Signal
    from saltus.values.kinds import Uniform as Uniform

__version__ = "0.1.0"

# Loaded on first use, so that the command line answers before SymPy and numba are imported.
_HOMES = {
    "Axis": "values.kinds",
    "Contact": "mechanics.contacts",
    "Event": "description.events",
    "Grid": "values.kinds",
    "Mechanism": "mechanics.mechanism",
    "Model": "description.model",
    "Noise": "values.kinds",
    "Normal": "values.kinds",
    "PerEvent": "values.kinds",
    "Reference": "tracking",
    "SaltusError": "errors",
    "Section": "description.events",
    "Signal": "values.kinds",
    "Strike": "mechanics.contacts",
    "Uniform": "values.kinds",
    "load": "storage.files",
    "merge": "campaign.merging",
    "replay": "ensemble.replay",
    "save": "storage.files",
    "kinetic_energy": "mechanics.lagrange",
    "one_at_a_time": "mechanics.variants",
    "simulate": "ensemble.simulate",
    "status": "campaign.merging",
    "time": "description.expressions",
    "track": "tracking",
    "without_slip": "mechanics.variants",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"saltus.{_HOMES[name]}"), name)
    if name in ("models", "studies"):
        return import_module(f"saltus.{name}")
    raise AttributeError(f"module 'saltus' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "models", "studies"]
