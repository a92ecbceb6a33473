"""Running members by the rules of a basin map, and naming their attractors as the map does."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from saltus.description.model import Model
from saltus.ensemble.settings import Settings
from saltus.studies.basins.catalogue import Catalogue
from saltus.studies.basins.naming import distinct_names
from saltus.studies.basins.study import restored
from saltus.studies.basins.survey import sample_of, survey
from saltus.studies.basins.sweep import BasinEnsemble


def classifier(
    basin_map: xr.Dataset, model: Model, values: Mapping[Any, Any], threads: int | None = None, **draws: Any
) -> tuple[BasinEnsemble, list[str]]:
    """The given members, ready to run, and the meanings of their `basin`. `draws` are the settings that draw them.

    An attractor that the map lacks gets a name that it does not use.
    """
    known = restored(basin_map)
    rules = {name: getattr(known.settings, name) for name in ("crossings", "tolerance", "start_time", "start_mode")}
    own = BasinEnsemble(model if model.section else known.model, values, Settings.of(**rules, **draws), {}, False)
    walker = own.walker
    # At the same parameters the map's attractors are theirs too, even those that a survey is too small to meet.
    alike = not (walker.varying or known.walker.varying) and walker.shared == known.walker.shared
    found = known.fates.catalogue if alike else Catalogue.empty(len(walker.coordinates))
    with walker.on_threads(threads):
        own.adopt(survey(walker, sample_of(walker), found))
    names = _names_in(known, own)
    unmatched = [name for name, match in zip(own.attractors, names, strict=True) if match is None]
    spare = iter(distinct_names(unmatched, [*known.outcomes, *own.outcomes[len(names) :]]))
    return own, [*(match or next(spare) for match in names), *own.outcomes[len(names) :]]


def _names_in(known: BasinEnsemble, own: BasinEnsemble) -> list[str | None]:
    """Start a member on each attractor, at the map's nearest setting, and see where the map puts it."""
    ours, theirs, names = own.fates.catalogue, known.fates.catalogue, []
    table = known.walker.table
    spread = np.where(np.ptp(table, axis=0) > 0, np.ptp(table, axis=0), 1)
    for label in range(len(own.attractors)):
        row = (rows := np.flatnonzero(own.labels == label))[len(rows) // 2]
        given = own.walker.shared | dict(zip(own.walker.varying, own.walker.table[ours.setting[row]], strict=True))
        wanted = np.array([given[name] for name in known.walker.varying], float)
        setting = np.argmin((((table - wanted) / spread) ** 2).sum(axis=1), keepdims=True)
        if ours.period[row]:
            (match,), _ = known.fates.follow(ours.centre[[row]], setting, known.walker.crossings)
            match = match if match >= 0 and theirs.period[match] == ours.period[row] else -1
        else:
            match = _same_rest(theirs, known.fates.rests[setting], ours, row)
        name = known.attractors[known.labels[match]] if match >= 0 else None
        names.append(None if name in names else name)
    return names


def _same_rest(theirs: Catalogue, slots: np.ndarray, ours: Catalogue, row: int) -> int:
    return int(theirs.holding(slots, ours.centre[[row]], ours.mode[[row]], ours.status[[row]])[0])
