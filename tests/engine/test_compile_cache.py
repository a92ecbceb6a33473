"""Machine code on disk: it saves time, and nothing that happens to it changes a result."""

import math
import os
import subprocess
import sys

import pytest
import sympy as sp

import saltus as sl
from saltus.codegen import native
from saltus.kernel.drivers import cpu

x, k = sp.symbols("x k")


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Runs a model as a new process would, with an empty cache at first, and counts what it compiled."""
    cpu._driver()  # from the usual cache, as it is slow to compile
    monkeypatch.setenv("SALTUS_CACHE", str(tmp_path / "cache"))
    traced, trace = [], cpu.traced_module
    monkeypatch.setattr(cpu, "traced_module", lambda *unit: traced.append(unit) or trace(*unit))
    alive = []  # machine code lives as long as its entry does

    def run(factor=1, rate=1, **options):
        traced.clear()
        alive.append({})
        monkeypatch.setattr(native, "_LOADED", alive[-1])
        model = sl.Model("decay", [x], {k: 1}, {"flow": {x: -factor * k * x}})
        result = sl.simulate(model, {"x": 1, "k": rate}, until=1, **options)
        assert result.x == pytest.approx(math.exp(-factor * rate), abs=1e-7)
        return len(traced)

    return run


def test_only_a_change_of_formula_compiles(compilations):
    assert [compilations(), compilations(rate=2, tolerance=1e-9, step=0.1), compilations(factor=2)] == [1, 0, 1]


@pytest.mark.parametrize("damage", [lambda code: b"", lambda code: code[:200], lambda code: code[:-1] + b"?"])
def test_a_damaged_entry_is_compiled_again_and_mended(compilations, tmp_path, damage):
    compilations()
    (entry,) = tmp_path.glob("cache/*.bin")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_a_cache_that_cannot_be_made_only_costs_time(compilations, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert [compilations(), compilations()] == [1, 1]


def test_a_read_only_cache_is_still_read(compilations, tmp_path, monkeypatch):
    compilations()
    before, opener = sorted(tmp_path.glob("cache/*")), os.open

    def refuse(path, *rest, **options):
        if str(path).startswith(str(tmp_path)):
            raise PermissionError(13, "Read-only", str(path))
        return opener(path, *rest, **options)

    # Permissions would not stop the superuser.
    monkeypatch.setattr(os, "open", refuse)
    monkeypatch.setattr(type(tmp_path), "write_bytes", refuse)
    assert [compilations(), compilations(factor=2)] == [0, 1]
    assert sorted(tmp_path.glob("cache/*")) == before


NOISY = """
import sys, sympy, saltus as sl
x, u = sympy.symbols("x u")
wrap = sl.Event("wrap", "flow", x - 1, reset={x: 0})
model = sl.Model("noisy", [x], {}, {"flow": {x: u - sympy.sin(x)}}, [wrap], [u])
answer = sl.simulate(model, {"x": 0.9, "u": sl.Noise(3, 0.1)}, until=2, samples=40).x.values.tobytes().hex()
"""


def test_a_second_process_gives_the_same_bits_without_numba():
    exec(NOISY, here := {})
    script = NOISY + "print(answer, 'numba' in sys.modules)"
    second = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300, check=True)
    assert second.stdout.split() == [here["answer"], "False"]
