"""The study `basins`."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.resources import check_memory
from saltus.campaign.run import RunOptions
from saltus.description.events import Section
from saltus.description.model import Model
from saltus.ensemble.assignment import by_name
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.storage.provenance import restore
from saltus.studies.basins.catalogue import Catalogue
from saltus.studies.basins.fractions import fractions, sampling_error
from saltus.studies.basins.naming import UNDECIDED
from saltus.studies.basins.perturbation import perturbation_units, smallest_perturbation
from saltus.studies.basins.survey import sample_among, sample_of, survey
from saltus.studies.basins.sweep import BasinEnsemble
from saltus.studies.batches import check_names
from saltus.studies.derived import checked_options, run_study_ensemble
from saltus.studies.statistics import as_confidence, proportion
from saltus.values.kinds import as_count, as_positive

_OWN_NAMES = ("basin", "outcome", "fraction", "attractor", "orbit", "separation")
# Sampling to a precision starts with this many members a cell, and stops short of the second number in all.
_FIRST_SAMPLES, MOST_SAMPLES = 1024, 2**32
# Each search takes some ten thousand members.
_MOST_SEARCHES = 1024


def basins(
    model: Model,
    values: Mapping[Any, Any],
    *,
    crossings: int = 1000,
    period: Any = None,
    confidence: float = 0.95,
    precision: float | None = None,
    perturbation: Any = False,
    **options: Any,
) -> xr.Dataset:
    """Find a model's attractors, and which of them, or which ending, each member goes to.

    `values` gives section coordinates, as for `return_map`. A member stops once it is in an attractor, and is
    `undecided` if it is in none after `crossings`. docs/basins.md describes the result.

    | Option | Meaning |
    |---|---|
    | `period` | look at the states every `period` of time, in place of the model's section |
    | `confidence` | the level of the fractions' intervals |
    | `precision` | draw members until every fraction's sampling error is at most this; `samples` is the least |
    | `perturbation` | find the smallest jump that leaves each basin: True, coordinates, or {coordinate: its unit} |

    The other options are those of `simulate`.
    """
    values = by_name(values)
    how, deciding = checked_options(model, options, refused=("times", "record_events", "keep"))
    check_names(model, values, _OWN_NAMES)
    if period is not None:
        model = _strobed(model, period)
    if model.section is None:
        raise SaltusError(f"The model {model.name!r} has no section. Give period=, the time between looks at a member.")
    settings = Settings.of(crossings=as_count(crossings, "crossings"), **deciding)
    if np.ndim(settings.until) or np.ndim(settings.start_time):
        raise SaltusError("until and start_time are shared by all members of a basin study. Give each as one number.")
    own: dict[str, Any] = {"confidence": as_confidence(confidence), "perturbation": {}}
    if perturbation is not False and perturbation is not None:
        coordinates = list(model.section.coordinates)
        varied = [name for name in coordinates if not isinstance(values.get(name, 0), int | float)]
        own["perturbation"] = perturbation_units(perturbation, coordinates, varied)
    if precision is None:
        return _run(_prepared(model, values, settings, own, how), how)
    return _to_precision(model, values, settings, own, how, as_positive(precision, "precision"))


@lru_cache(maxsize=32)
def _strobed(model: Model, period: Any) -> Model:
    return model.replace(section=Section(period=period))


def _prepared(
    model: Model, values: Mapping[Any, Any], settings: Settings, own: Mapping[str, Any], how: RunOptions
) -> BasinEnsemble:
    ensemble = BasinEnsemble(model, values, settings, own, how.summary is not None)
    walker = ensemble.walker
    if own["perturbation"] and len(walker.table) > _MOST_SEARCHES:
        raise SaltusError(
            f"perturbation searches at each of {len(walker.table):,} settings of the parameters, and the limit is "
            f"{_MOST_SEARCHES:,}. Use fewer."
        )
    with walker.on_threads(how.threads):
        ensemble.adopt(survey(walker, sample_of(walker), Catalogue.empty(len(walker.coordinates))))
    return ensemble


def _run(ensemble: BasinEnsemble, how: RunOptions) -> xr.Dataset:
    return run_study_ensemble(ensemble, how, partial(conclude, ensemble=ensemble, threads=how.threads))


def _to_precision(
    model: Model, values: Mapping[Any, Any], settings: Settings, own: dict[str, Any], how: RunOptions, precision: float
) -> xr.Dataset:
    """Small runs show how many members it takes. Only the last is kept, and a run that is resumed repeats them."""
    from scipy.special import ndtri

    samples, score = settings.samples or _FIRST_SAMPLES, ndtri((1 + own["confidence"]) / 2)
    sizing = replace(how, out=None, shard=None, progress=False)
    while True:
        ensemble = _prepared(model, values, settings.replace(samples=samples), own, sizing)
        if not ensemble.members.drawn or ensemble.members.arrays:
            raise SaltusError("precision needs members to draw. Give a start as a distribution, and no arrays.")
        result = _run(ensemble, sizing)
        if (error := sampling_error(result)) <= precision:
            return result if how.out is None else _run(ensemble, how)
        if settings.sampling == "sobol" and how.summary is None:
            # Its error falls faster than 1/√n, by how much depends on the boundary, and powers of two are the best.
            needed = 1 << math.ceil(math.log2(samples * error / precision))
        else:
            # The share that is nearest one half, of those that are still plausible.
            _, low, high = proportion(result["fraction"].values * samples, samples, 1 - 1e-4)
            worst = np.clip(0.5, low, high)
            needed = math.ceil(np.max(worst * (1 - worst)) * (score / precision) ** 2 + 2 / precision)
            if needed <= 16 * samples:
                break
        if needed * ensemble.members.cells > MOST_SAMPLES:
            raise SaltusError(
                f"A precision of {precision:g} takes about {needed * ensemble.members.cells:.2g} members, and the "
                f"limit is {MOST_SAMPLES:.2g}. Ask for less, or give samples= with summary=True."
            )
        samples = min(needed, 8 * samples)
    while True:
        result = _run(_prepared(model, values, settings.replace(samples=max(needed, samples + 1)), own, how), how)
        if "shard" in result.attrs or sampling_error(result) <= precision:
            return result
        needed, how = 2 * needed, replace(how, overwrite=True)  # the file is this call's own


def restored(result: xr.Dataset) -> BasinEnsemble:
    """The ensemble of a result, with the attractors that it holds."""
    ensemble = BasinEnsemble(*restore(result), json.loads(result.attrs["basin_options"]), "summary" in result.attrs)
    names = result["attractor"].values.tolist()
    ensemble.adopt(Catalogue.from_result(result), (result["orbit_attractor"].values, names))
    return ensemble


def conclude(result: xr.Dataset, ensemble: BasinEnsemble | None = None, threads: int | None = None) -> xr.Dataset:
    """Look among the undecided members for attractors that the survey missed, and add the statistics."""
    if "fraction" in result.variables:
        return result
    ensemble = ensemble or restored(result)
    with ensemble.walker.on_threads(threads):
        if not ensemble.tallied:
            result = _with_missed_attractors(result, ensemble)
        if units := ensemble.options["perturbation"]:
            result = result.assign(_perturbations(ensemble, units))
    return fractions(result, ensemble.options["confidence"])


def _with_missed_attractors(result: xr.Dataset, ensemble: BasinEnsemble) -> xr.Dataset:
    walker, surveyed = ensemble.walker, sample_of(ensemble.walker)
    while True:
        known, before = ensemble.fates.catalogue, (ensemble.labels, ensemble.outcomes)
        flat = np.flatnonzero(np.asarray(result["basin"].data == ensemble.outcomes.index(UNDECIDED)))
        if not len(sample := sample_among(walker, np.setdiff1d(flat, surveyed))):
            return result
        surveyed, catalogue = np.union1d(surveyed, sample), survey(walker, sample, known)
        if len(catalogue) == len(known):
            return result
        check_memory(2 * result.nbytes, "Sorting members into newly found attractors", "Split the study.")
        ensemble.adopt(catalogue)
        labels, outcomes = before
        codes = np.array([ensemble.outcomes.index(n if n in ensemble.outcomes else UNDECIDED) for n in outcomes])
        codes[labels] = ensemble.labels[: len(labels)]
        result = result.drop_dims(["orbit", "orbit_point", "attractor"]).load().copy(deep=True)
        result["basin"].values[...] = codes[result["basin"].values]
        result["basin"].attrs = ensemble.describe("basin") or {}
        for name, column in ensemble.follow(walker.starts(flat), walker.settings_of(flat)).items():
            result[name].values.flat[flat] = column
        result = ensemble.annotate(result)


def _perturbations(ensemble: BasinEnsemble, units: Mapping[str, float]) -> dict[str, xr.Variable]:
    catalogue = ensemble.fates.catalogue
    lengths, jumps = np.full(len(catalogue), np.nan), np.full(catalogue.centre.shape, np.nan)
    for row in np.flatnonzero(catalogue.period > 0).tolist():
        lengths[row], jumps[row] = smallest_perturbation(ensemble.fates, row, units)
    own = zip(ensemble.walker.coordinates, jumps.T, strict=True)
    found = {f"perturbation_{name}": ensemble.by_attractor(jump, name) for name, jump in own if name in units}
    return {"perturbation": ensemble.by_attractor(lengths), **found}
