"""What can be checked of the CUDA back end without a GPU. `make test-cuda` also runs the event cases on it."""

import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

import saltus as sl
from saltus.kernel import job as at
from saltus.kernel.drivers.cuda import kernel_function
from saltus.kernel.program import Program


def test_a_gpu_that_is_not_there_is_refused(tmp_path):
    study = ["run", "biped-random", "--samples", "100", "--device", "cuda", "--out", "result.nc"]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": "0"}
    run = subprocess.run(
        [sys.executable, "-m", "saltus", *study], cwd=tmp_path, env=hidden, capture_output=True, text=True
    )
    assert run.returncode == 2
    assert "device='cpu'" in run.stderr
    assert "Traceback" not in run.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs the extra [cuda]")
@pytest.mark.parametrize("name", sl.models.__all__)
def test_every_shipped_model_compiles_for_sm_90(name, monkeypatch):
    import numba
    from numba import cuda
    from numba.cuda import dispatcher

    # numba-cuda asks the device for its capability even when it is given one.
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    model = getattr(sl.models, name)()
    constants = [symbol.name for symbol in (*model.parameters, *model.inputs)]
    program = Program(model, {}, constants, [], list(model.outputs), model.section is not None)
    kinds = (at.PLAN, at.MODE, at.EVENT, at.SOURCE, float, float, np.int64, np.int64)
    signature = tuple(numba.typeof(np.zeros(1, kind)) for kind in kinds)
    ptx, _ = cuda.compile_ptx(kernel_function(program, 256, True), signature, cc=(9, 0))
    assert ".target sm_90" in ptx
    assert "fma.rn.f64" in ptx
    assert "fma.rn.f32" not in ptx
