import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

import saltus.studies
from saltus.studies.cli import main
from saltus.studies.kinds import KINDS, Kind

# Thrown up from y = 1 under g = 10, the ball escapes past y = 5 if v > sqrt(80) = 8.94: 8 of these 21 speeds do not.
STUDY = """
model = "models.py:ball"
[values]
y = 1
v = { grid = [1.5, 21.5, 21] }
e = { uniform = [0.8, 0.9] }
[options]
until = 2
samples = 10
"""


@pytest.fixture
def saltus_command(tmp_path, monkeypatch, capsys):
    shutil.copy(Path(__file__).parents[1] / "data" / "thrown_ball.py", tmp_path / "models.py")
    (tmp_path / "throw.toml").write_text(STUDY)
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        returned = main(line.split())
        printed = capsys.readouterr()
        assert returned == code, printed.err
        return printed.out if code == 0 else printed.err

    return run


def test_run_prints_the_shares_and_writes_the_result_and_figures(saltus_command):
    words = " ".join(saltus_command("run throw.toml").split())
    assert "finished 80 38.10%" in words and "escape 130 61.90%" in words
    assert xr.load_dataset("throw.nc").status.shape == (21, 10)
    assert Path("throw.outcomes.png").read_bytes().startswith(b"\x89PNG")


def test_flags_replace_the_studys_options(saltus_command):
    assert saltus_command("run throw.toml -o new/a.nc --samples 1e2 --seed 7 --no-figures --quiet") == ""
    result = xr.load_dataset("new/a.nc")
    assert (result.sizes["member"], result.attrs["seed"]) == (100, 7)
    assert not list(Path("new").glob("*.png"))


@pytest.mark.parametrize("existing", ["throw.nc", "throw.outcomes.png"])
def test_run_overwrites_nothing_unasked_and_refuses_before_any_work(saltus_command, existing):
    Path(existing).write_text("precious")
    Path("models.py").write_text("raise RuntimeError('work has begun')")
    assert f"{existing} already exists" in saltus_command("run throw.toml", code=2)
    assert "work has begun" in saltus_command("run throw.toml --overwrite", code=2)
    assert Path(existing).read_text() == "precious"


def test_a_changed_study_does_not_replace_the_earlier_result(saltus_command):
    saltus_command("run throw.toml --no-figures")
    earlier = Path("throw.nc").read_bytes()
    assert "overwrite" in saltus_command("run throw.toml --seed 1", code=2)
    assert Path("throw.nc").read_bytes() == earlier
    saltus_command("run throw.toml --seed 1 --overwrite --no-figures")
    assert xr.load_dataset("throw.nc").attrs["seed"] == 1


def test_a_finished_study_run_again_keeps_its_figures_and_draws_the_missing(saltus_command):
    saltus_command("run throw.toml")
    Path("throw.outcomes.png").write_text("as an earlier release drew it")
    Path("throw.finals.png").unlink()
    assert "throw.outcomes.png" not in saltus_command("run throw.toml")
    assert Path("throw.outcomes.png").read_text() == "as an earlier release drew it"
    assert Path("throw.finals.png").exists()


def test_report_redraws_and_keeps_a_figure_that_was_changed(saltus_command):
    ran = saltus_command("run throw.toml")
    drawn = Path("throw.outcomes.png").read_bytes()
    assert saltus_command("report throw.nc").split("Wrote")[0] == ran.split("Wrote")[0]
    Path("throw.outcomes.png").write_text("edited")
    Path("throw.finals.png").unlink()
    assert "already exists" in saltus_command("report throw.nc", code=2)
    assert Path("throw.outcomes.png").read_text() == "edited" and not Path("throw.finals.png").exists()
    saltus_command("report throw.nc --overwrite")
    assert Path("throw.outcomes.png").read_bytes() == drawn
    saltus_command("report throw.nc --out paper --format pdf")
    assert Path("paper/throw.outcomes.pdf").read_bytes().startswith(b"%PDF")


def test_replay_lists_a_members_events_and_draws_it(saltus_command):
    saltus_command("run throw.toml --no-figures")
    lines = [line.split() for line in saltus_command("replay throw.nc --member 10 --out one.nc").splitlines()]
    first = next(words for words in lines if words[:1] == ["bounce"])
    assert float(first[1]) == pytest.approx((2.5 + math.sqrt(2.5**2 + 20)) / 10, abs=1e-8)
    assert Path("one.member-10.png").exists() and "trajectory_y" in xr.load_dataset("one.nc")
    assert "210" in saltus_command("replay throw.nc --member 210", code=2)


def test_list_and_init(saltus_command):
    assert "biped-basin" in saltus_command("list")
    saltus_command("init biped-basin")
    shipped = Path("biped-basin.toml").read_text()
    Path("biped-basin.toml").write_text("edited")
    assert "already exists" in saltus_command("init biped-basin", code=2)
    assert Path("biped-basin.toml").read_text() == "edited"
    saltus_command("init biped-basin --overwrite")
    assert Path("biped-basin.toml").read_text() == shipped


@pytest.mark.parametrize(
    "line, message",
    [
        ("run biped-basn", "Did you mean 'biped-basin'"),
        ("run throw", "Did you mean 'throw.toml'"),
        ("run trow.toml", "Did you mean 'throw.toml'"),
        ("run throw.toml --format jpeg", "no figure format"),
        ("run throw.toml --samples 0", "samples is 0"),
        ("run throw.toml --out .", "is a folder"),
        ("init biped-basn", "Did you mean 'biped-basin'"),
        ("report throw.toml", "netCDF"),
        ("replay none.nc --member 0", "no file"),
    ],
)
def test_bad_input_is_one_message_and_leaves_no_file(saltus_command, line, message):
    printed = saltus_command(line, code=2)
    assert message in printed and printed.count("\n") == 1
    assert not [*Path().glob("*.nc"), *Path().glob("*.png")] and Path("throw.toml").read_text() == STUDY


def test_a_missing_option_is_named(saltus_command):
    Path("throw.toml").write_text(STUDY.replace("until = 2", ""))
    assert "needs until" in saltus_command("run throw.toml", code=2)


def test_a_kind_that_cannot_write_its_result_has_it_saved(saltus_command, monkeypatch):
    parts = {
        "count": lambda model, values: xr.Dataset({"states": len(model.states)}, attrs={"study": "count"}),
        "words": lambda result: f"{int(result.states)} states",
        "none": lambda result: {},
    }
    for name, function in parts.items():
        monkeypatch.setattr(saltus.studies.kinds, name, function, raising=False)
    monkeypatch.setitem(KINDS, "count", Kind("kinds:count", "kinds:words", "kinds:none"))
    Path("count.toml").write_text('study = "count"\nmodel = "models.py:ball"')
    assert saltus_command("run count.toml") == "2 states\nWrote count.nc\n"
    assert saltus_command("report count.nc") == "2 states\n"


def test_listing_imports_nothing_heavy(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "saltus", "list"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "biped-basin" in done.stdout and "argparse" in imported
    assert not imported & {"numpy", "sympy", "numba", "xarray", "matplotlib"}


def test_a_module_does_not_hide_the_function_of_its_name():
    from saltus.studies.return_map import return_map

    assert saltus.studies.return_map is return_map


def test_the_shipped_random_study_gives_the_reference_share(saltus_command):
    """The reference is 0.1385 ± 0.001; 0.016 is three standard errors of 4,096 independent members."""
    saltus_command("run biped-random --samples 4096 --no-figures")
    assert float((xr.load_dataset("biped-random.nc").status == 0).mean()) == pytest.approx(0.1385, abs=0.016)
