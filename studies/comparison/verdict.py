"""What a comparison found, in plain words."""

import json

import numpy as np
from xarray import Dataset

from saltus.description.names import NUMERICAL_FAILURES
from saltus.studies.derived import interval_text
from saltus.studies.outcomes import count_flags, percent

TITLES = {"homogenization": "the homogenization", "basin": "a basin map", "grip": "a friction-margin map"}
_NOT_COMPARED = {"in_micro_window": "inside a micro-event window", "left_assumptions": "outside the assumptions"}


def verdict(result: Dataset) -> str:
    """One paragraph for each comparison."""
    paragraphs = [_homogenization(result)] if "standing" in result else []
    paragraphs += [_map(result, kind) for kind in ("basin", "grip") if f"{kind}_confusion" in result]
    skipped = json.loads(result.attrs["not_compared"])
    return "\n".join([*paragraphs, *(f"Not compared with {TITLES[name]}: {why}." for name, why in skipped.items())])


def _homogenization(result: Dataset) -> str:
    counts, size, attrs = count_flags(result.standing), result.standing.size, result.attrs
    labels = _NOT_COMPARED | {name: f"numerical failures ({name})" for name in NUMERICAL_FAILURES if name in counts}
    left = ", ".join(
        f"{counts.get(name, 0):,} ({percent(counts.get(name, 0) / size)}) {words}" for name, words in labels.items()
    )
    members = f"Of {size:,} members there are {left}."
    if "violations" in attrs:
        order = result.deviation_order.item()
        shrinks = f" The deviation from the nominal is of order {order:.2f} in the perturbation." * bool(
            np.isfinite(order)
        )
        reasons = attrs["violations"].replace("\n", " ")
        return f"The nominal is outside the theory, so there is no prediction. {reasons} {members}{shrinks}"
    outcome = _agrees(result, "homogenization")
    words = [f"The homogenization {outcome} with the ensemble at t = {attrs['horizon']:.6g}."]
    if np.isnan(result.remainder_order):
        words.append("No order could be fitted, since members leave the assumptions however small the perturbation.")
    else:
        words.append(f"The order of its remainder is {order_text(result, 'remainder_order')}, and the theory gives 2.")
    if result.sizes["cone"] > 1:
        words.append(f"The lowest in any cone is {result.cone_remainder_order.min().item():.2f}.")
    if any(len(event["guards"]) > 1 for event in json.loads(attrs["macro_events"])):
        words.append(f"A single saltation matrix leaves {order_text(result, 'single_remainder_order')}.")
        if np.isfinite(result.order_agreement):
            words.append(f"The order of the impacts is predicted right for {interval_text(result, 'order_agreement')}.")
    else:
        words.append("No impacts coincide, so it is the ordinary saltation matrix.")
    largest, top = result.largest_epsilon.item(), result.perturbation_scale.max().item()
    reach = (
        f"up to {'at least ' * (largest == top)}{largest:.2g} times this perturbation"
        if largest
        else "at no size tried"
    )
    words.append(
        f"The remainder is within {100 * attrs['accuracy']:.3g}% of the deviation for "
        f"{interval_text(result, 'accurate_share')} of the members, and for 95% of them {reach}."
    )
    return " ".join([*words, members])


def _map(result: Dataset, kind: str) -> str:
    name, counts = TITLES[kind].removeprefix("a "), result[f"{kind}_confusion"]
    outside, size = counts[-1].sum().item(), counts.sum().item()
    beyond = f"{outside:,} ({percent(outside / size)}) of the {size:,} members lie outside it."
    if not np.isfinite(result[f"{kind}_interior_miss"]):
        return (
            f"The {name} ({result.attrs[f'{kind}_map']}) is untested: no member lies among cells that agree. {beyond}"
        )
    words = [
        f"The {name} ({result.attrs[f'{kind}_map']}) {_agrees(result, kind)} "
        f"with the ensemble. It is right for {interval_text(result, f'{kind}_agreement')} of the members on it, and "
        f"away from its boundaries wrong for {interval_text(result, f'{kind}_interior_miss')}."
    ]
    names = result[f"{kind}_outcome"].values.tolist()
    shown = "slips" if "slips" in names else names[int(np.argmax(result[f"observed_{kind}_probability"].values))]
    one = result.sel({f"{kind}_outcome": shown})
    words.append(
        f"The probability of {shown} is {interval_text(one, f'predicted_{kind}_probability')} by the map, and "
        f"{interval_text(one, f'observed_{kind}_probability')} in fact."
    )
    if kind == "grip" and np.isfinite(result.margin_median_error):
        words.append(f"The median error of the margin is {result.margin_median_error.item():.2g}.")
    return " ".join([*words, beyond])


def _agrees(result: Dataset, name: str) -> str:
    return "agrees" if result.attrs[f"{name}_agrees"] else "does NOT agree"


def order_text(result: Dataset, name: str) -> str:
    value, low, high = (result[name + end].item() for end in ("", "_low", "_high"))
    if np.isinf(value):
        return "too high to measure (no remainder above the integrator's error)"
    return "unknown" if np.isnan(value) else f"{value:.2f} ({low:.2f} to {high:.2f})"
