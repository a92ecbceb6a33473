import numpy as np
import pytest

import saltus as sl
from saltus.models.plank_and_box import mechanism, plank_and_box

RATES = ("dx", "dy", "dtheta", "dphi")
START = {"x": 1.05, "y": 0.35, "theta": 0.0, "phi": 0.0, **dict.fromkeys(RATES, 0.0), "u1": 2.4, "u2": 15.62}
AFTER = (0.6, -0.3867329126, -0.3222774272, -0.3222774272)


def labels(variable):
    return np.array(variable.flag_meanings.split())[variable.values]


def test_the_flat_impact_closes_both_corners():
    result = sl.simulate(plank_and_box(), START, until=0.6, times=[0.5 + 1e-12], record_events=4)
    assert result.event_time[0, 0].item() == pytest.approx(0.5, abs=1e-12)
    np.testing.assert_allclose([result[f"trajectory_{rate}"].item() for rate in RATES], AFTER, atol=1e-9)
    assert labels(result["mode"]) == "near+far"


def test_the_written_out_impact_map():
    box = mechanism()
    states = [*box.coordinates, *box.coordinates.values()]
    before = dict(zip(states, (1.2, 0.1, 0, 0, 0.6, -1, 0, 0), strict=True)) | box.parameters
    after = [float(value.xreplace(before)) for value in box.impact_map("near", "far").values()]
    np.testing.assert_allclose(after[4:], AFTER, atol=1e-9)


@pytest.mark.parametrize(("tilt", "order"), [(0.01, ["near", "far"]), (-0.01, ["far", "near"])])
def test_a_tilted_box_lands_one_corner_at_a_time(tilt, order):
    result = sl.simulate(plank_and_box(), START | {"theta": tilt}, until=0.6, record_events=2)
    assert list(labels(result.event_name)[0]) == [f"touchdown_{corner}" for corner in order] and result.events == 2


def test_a_tall_boxs_first_corner_lifts_at_the_second_impact():
    tall = START | {"a": 0.1, "b": 0.3, "y": 0.55, "theta": np.array([1e-4, -1e-4])}
    assert list(labels(sl.simulate(plank_and_box(), tall, until=0.502)["mode"])) == ["far", "near"]
