"""The study `compare`."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.resources import check_memory
from saltus.description.model import Model
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.storage.files import PathLike, open_result
from saltus.storage.provenance import restore
from saltus.studies.batches import check_names, split_options
from saltus.studies.comparison.assessment import Theory
from saltus.studies.comparison.findings import FINDINGS, conclude
from saltus.studies.comparison.first_order import FirstOrder
from saltus.studies.comparison.maps import BasinComparison, MarginComparison
from saltus.studies.comparison.members import Comparison
from saltus.studies.comparison.perturbation import Perturbation, Unsupported
from saltus.studies.comparison.verdict import TITLES
from saltus.studies.derived import run_study_ensemble
from saltus.studies.statistics import as_confidence
from saltus.values.kinds import as_count, as_number, as_numbers, as_positive

# Those of the statistics that a model might well use too. The members' own columns are checked as they are made.
_OWN_NAMES = (
    *("cone", "estimate", "wasserstein", "perturbation_scale", "quantile_level", "deviation_mean", "margin_bias"),
    *("integration_error", "order_agreement"),
)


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
    if options.get("summary"):
        raise SaltusError(
            "A comparison keeps every member, so it takes no summary. With out= it needs little memory, however many."
        )
    how, deciding = split_options({**options, "out": out, "overwrite": overwrite})
    accuracy, directions = as_positive(accuracy, "accuracy"), as_count(directions, "directions")
    confidence, horizon = as_confidence(confidence), None if horizon is None else as_number(horizon, "horizon")
    if epsilons is not None:
        epsilons = np.unique([as_positive(one, "An epsilon") for one in as_numbers(epsilons, "epsilons")])
    skipped: dict[str, str] = {}

    def checked(name: str, asked: Any, build: Callable[[], Any]) -> Any:
        try:
            return None if asked is False else build()
        except Unsupported as reason:
            if asked is not None:
                raise SaltusError(f"The ensemble cannot be compared with {TITLES[name]}: {reason}.") from None
            skipped[name] = str(reason)

    with ExitStack() as files:
        if not (isinstance(model, xr.Dataset) or callable(model) or isinstance(model, Model)):
            model = files.enter_context(open_result(model))
        if isinstance(model, xr.Dataset):  # it has its own step, whatever lies at `out`
            stored, plain = _stored(model, values, deciding | {"step": options.get("step")})
        else:
            stored, plain = None, _new(model, values, deciding)
        check_names(plain.model, plain.values, _OWN_NAMES)
        if out is None:  # before any work, by what a comparison holds at the least
            _check_memory(plain.size, 8 * len(plain.assignment.starts))
        candidates = (
            checked("basin", basin, lambda: BasinComparison(plain, True if basin is None else basin)),
            checked("grip", margin, lambda: MarginComparison(plain, True if margin is None else margin)),
        )
        theory = checked("homogenization", homogenization, lambda: Theory(Perturbation(plain, nominal), horizon))
        if not ((maps := [one for one in candidates if one]) or theory):
            reasons = "".join(f" Not with {TITLES[name]}: {reason}." for name, reason in skipped.items())
            raise SaltusError(f"There is nothing to compare the ensemble with.{reasons}")

        for one in maps:
            one.prepare({name: options[name] for name in ("threads", "cluster") if options.get(name) is not None})
        first_order = theory and FirstOrder(theory, accuracy, epsilons, directions, confidence)
        attrs = {"confidence": confidence, "not_compared": json.dumps(skipped)}
        members = Comparison(plain, stored, first_order, maps, attrs)
        if out is None:
            _check_memory(members.size, members.member_bytes)
        return run_study_ensemble(members, how, conclude)


def _check_memory(size: int, member_bytes: int) -> None:
    check_memory(size * member_bytes, f"A comparison of {size:,} members", "Write it to disk with out=, or take fewer.")


def _new(model: Any, values: Any, deciding: dict[str, Any]) -> Ensemble:
    if values is None or (deciding.get("until") is None and deciding.get("crossings") is None):
        raise SaltusError("A new ensemble needs its values, and until= or crossings=. Give them, or a stored result.")
    return Ensemble(model, values, Settings.of(**deciding))


def _stored(result: xr.Dataset, values: Any, deciding: dict[str, Any]) -> tuple[xr.Dataset | None, Ensemble]:
    """A summary has dropped its members, so they are run again: all of them, or `samples` in each cell."""
    changes = {name: value for name, value in {**deciding, "values": values}.items() if value is not None}
    for name in changes.keys() - {"device", *["samples"] * ("summary" in result.attrs)}:
        raise SaltusError(f"A stored result has its own {name}. Leave that out, or give the model to run it anew.")
    if "shard" in result.attrs:
        raise SaltusError("That is one shard's note. Merge the shards, and compare their result.")
    if result.attrs.get("study") not in ("simulate", "return_map", "compare"):
        raise SaltusError("That is not a plain ensemble. Give a result of simulate or return_map.")
    model, values, settings = restore(result)
    ensemble = Ensemble(model, values, settings.replace(**{"device": "cpu", **changes}))
    if "summary" in result.attrs:
        return None, ensemble
    if list(result.status.sizes.items()) != list(ensemble.shape.items()):
        raise SaltusError(
            f"The result was cut or reordered from its shape {ensemble.shape}. Give it as it was written."
        )
    added = [*json.loads(result.attrs.get("comparison_names", "[]")), *FINDINGS]
    result = result.drop_vars(added, errors="ignore")
    result.attrs = {name: value for name, value in result.attrs.items() if name not in added}
    return result, ensemble
