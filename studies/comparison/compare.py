"""The study `compare`."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.resources import check_memory
from saltus.campaign.run import RunOptions, run_ensemble
from saltus.description.model import Model
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.storage.files import PathLike, check_destination, load, save
from saltus.storage.provenance import restore
from saltus.studies.comparison.assessment import Theory
from saltus.studies.comparison.first_order import Request, against_homogenization
from saltus.studies.comparison.maps import BasinComparison, MarginComparison
from saltus.studies.comparison.perturbation import Perturbation, Unsupported
from saltus.studies.comparison.shares import Shares
from saltus.studies.comparison.verdict import TITLES, verdict
from saltus.studies.derived import changed
from saltus.studies.orbits.batches import check_names, split_options
from saltus.studies.statistics import as_confidence
from saltus.values.kinds import as_count, as_number, as_numbers, as_positive

_OWN_NAMES = ("standing", "deviation", "remainder", "cone", "estimate", "wasserstein", "perturbation_scale")
# Arrays of one number for each member and state that are alive at once, at the most.
_COPIES = 12


def compare(
    model: Model | xr.Dataset | PathLike,
    values: Mapping[Any, Any] | None = None,
    *,
    nominal: Mapping[Any, Any] | None = None,
    horizon: float | None = None,
    accuracy: float = 0.1,
    epsilons: Any = None,
    directions: int = 256,
    homogenization: bool | None = None,
    basin: Any = None,
    margin: Any = None,
    confidence: float = 0.95,
    out: PathLike | None = None,
    overwrite: bool = False,
    **options: Any,
) -> xr.Dataset:
    """An ensemble against the homogenization about its nominal, a basin map and a friction-margin map.

    Give a model and values with the options of `simulate` or `return_map`, or a stored result alone. The result is
    the ensemble with the statistics added, and `attrs["verdict"]` in plain words. docs/compare.md describes it.

    | Option | Meaning |
    |---|---|
    | `nominal` | the unperturbed value of any name; by default the centre of each that varies |
    | `horizon` | the time at which the homogenization is tested; by default `until` |
    | `accuracy` | the remainder that is acceptable, as a share of the member's deviation from the nominal |
    | `epsilons`, `directions` | the scales of the perturbation to run and to fit, and how many members to scale |
    | `homogenization`, `basin`, `margin` | None compares where the model allows it, True insists, and False skips |
    | `basin`, `margin` | also a map, its file, or the values over which to compute one |
    """
    out = None if out is None else check_destination(out, overwrite)
    if options.get("shard") is not None:
        raise SaltusError("A comparison needs all members. Run and merge the shards, then compare the merged file.")
    how, deciding = split_options(options)
    stored, ensemble = _ensemble(model, values, deciding)
    check_names(ensemble.model, ensemble.values, _OWN_NAMES)
    needed = 8 * _COPIES * ensemble.size * (len(ensemble.model.states) + 2)
    check_memory(needed, f"A comparison of {ensemble.size:,} members", "Compare fewer.")
    where = {name: options[name] for name in ("threads", "cluster") if options.get(name) is not None}
    request = Request(
        as_positive(accuracy, "accuracy"),
        None
        if epsilons is None
        else np.unique([as_positive(e, "An epsilon") for e in as_numbers(epsilons, "epsilons")]),
        as_count(directions, "directions"),
        where,
    )
    repeated = ensemble.members.cells > 1 and ensemble.members.count > 1
    shares = Shares(as_confidence(confidence), 1 / ensemble.members.cells if repeated else 1.0)
    horizon = None if horizon is None else as_number(horizon, "horizon")

    skipped: dict[str, str] = {}

    def prepared(name: str, asked: Any, prepare: Callable[[], Any]) -> Any:
        try:
            return None if asked is False else prepare()
        except Unsupported as reason:
            if asked is not None:
                raise SaltusError(f"The ensemble cannot be compared with {TITLES[name]}: {reason}.") from None
            skipped[name] = str(reason)

    maps = [
        prepared("basin", basin, lambda: BasinComparison(ensemble, True if basin is None else basin)),
        prepared("grip", margin, lambda: MarginComparison(ensemble, True if margin is None else margin)),
    ]
    theory = prepared("homogenization", homogenization, lambda: Theory(Perturbation(ensemble, nominal), horizon))
    if not (theory or any(maps)):
        reasons = "".join(f" Not with {TITLES[name]}: {reason}." for name, reason in skipped.items())
        raise SaltusError(f"There is nothing to compare the ensemble with.{reasons}")

    result, draft = (stored, None) if stored is not None else _run(ensemble, how, out, overwrite)
    parts = [against_homogenization(result, theory, request, shares)] if theory else []
    parts += [one.run(result.status, shares, where) for one in maps if one]
    result = _joined(result, parts, {"confidence": shares.confidence, "not_compared": json.dumps(skipped)})
    if out is not None:
        save(result, out, overwrite)
    if draft is not None:
        draft.unlink()
    return result


def _ensemble(model: Any, values: Any, deciding: dict[str, Any]) -> tuple[xr.Dataset | None, Ensemble]:
    if isinstance(model, Model) or callable(model):
        if values is None or (deciding.get("until") is None and deciding.get("crossings") is None):
            raise SaltusError(
                "A new ensemble needs its values, and until= or crossings=. Give them, or a stored result."
            )
        return None, Ensemble(model, values, Settings.of(**deciding))
    result = model if isinstance(model, xr.Dataset) else load(model)
    device = deciding.pop("device", None) or "cpu"
    for name in [*(name for name, value in deciding.items() if value is not None), *["values"] * (values is not None)]:
        raise SaltusError(f"A stored result has its own {name}. Leave that out, or give the model to run it anew.")
    if result.attrs.get("study") not in ("simulate", "return_map", "compare") or "summary" in result.attrs:
        raise SaltusError("That is not an ensemble with all its members. Give a result of simulate or return_map.")
    model, values, settings = restore(result)
    ensemble = Ensemble(model, values, settings.replace(device=device))
    if list(result.status.sizes.items()) != list(ensemble.shape.items()):
        raise SaltusError(
            f"The result was cut or reordered from its shape {ensemble.shape}. Give it as it was written."
        )
    added = json.loads(result.attrs.get("comparison_names", "[]"))
    result = result.drop_vars(added, errors="ignore").compute()
    result.attrs = {name: value for name, value in result.attrs.items() if name not in added}
    return result, ensemble


def _run(ensemble: Ensemble, how: RunOptions, out: Any, overwrite: bool) -> tuple[xr.Dataset, Any]:
    """With a file to write, the members go to one beside it first, from which an interrupted run resumes."""
    draft = out and out.with_name(f"{out.name}.ensemble.nc")
    with run_ensemble(ensemble, changed(how, out=draft, overwrite=overwrite)) as result:
        return result.compute(), draft


def _joined(result: xr.Dataset, parts: list[xr.Dataset], attrs: dict[str, Any]) -> xr.Dataset:
    names: list[str] = []
    for part in parts:
        result, attrs = result.assign_coords(part.coords).assign(part.data_vars), attrs | part.attrs
        names += map(str, part.variables)
    result = result.assign_attrs(study="compare", **attrs, comparison_names=json.dumps([*names, *attrs]))
    return result.assign_attrs(verdict=verdict(result))
