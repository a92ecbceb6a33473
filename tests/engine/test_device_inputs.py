"""Inputs and records are the same on any device. On the CPU alone, this shows that they do not depend on chunks."""

import sympy as sp
import xarray as xr

import saltus as sl


def test_signals_noise_draws_and_records_agree_with_the_cpu(device, crowd):
    x, u, kick, noise, record = sp.symbols("x u kick noise record")
    tick = sl.Event("tick", "flow", sp.sin(3 * sl.time), reset={x: x + kick})
    model = sl.Model("kicked", [x], {kick: 0}, {"flow": {x: u - x}}, [tick], inputs=[u], outputs={"push": u})
    values = {"x": sl.Uniform(0, 1), "u": noise + record, "noise": sl.Noise(1, 0.2)}
    values |= {"record": sl.Signal([0.5, 1, 2], [1, -1, 2]), "kick": sl.PerEvent(sl.Normal(0, 1), "tick")}
    options = {"samples": crowd, "until": 2.5, "times": [0.7, 2.5], "record_events": 3}
    there, here = (
        sl.simulate(model, values, device=device, **options),
        sl.simulate(model, values, chunk_size=2, **options),
    )
    xr.testing.assert_allclose(there, here, rtol=0, atol=1e-7)
    assert here.x.std() > 0.1
