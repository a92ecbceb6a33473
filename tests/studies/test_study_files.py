import math
import shutil
import sys
from pathlib import Path

import pytest
import sympy as sp

import saltus as sl
from saltus.studies import list_studies, read_study
from saltus.studies.files.study import check_options
from saltus.studies.kinds import KINDS, Kind, resolve

MODEL = 'model = "models.py:ball"\n'


@pytest.fixture
def read(tmp_path):
    """Read a study whose folder, which is not the current one, has a models.py of its own."""
    shutil.copy(Path(__file__).parents[1] / "data" / "thrown_ball.py", tmp_path / "models.py")
    (tmp_path / "record.csv").write_text("t,a\n0,1\n2,3\n")

    def read(text, start=MODEL):
        (tmp_path / "study.toml").write_bytes((start + text).encode())
        return read_study(tmp_path / "study.toml")

    return read


def test_numbers_grids_and_distributions(read):
    values = read("""[values]
        a = "pi / 2"
        b = [1, 2.5]
        c = { grid = [0, 1, 3] }
        d = { grid = { stop = 1, start = 0, count = 3 } }
        f = { axis = [3, 1], labels = ["high", "low"] }
        y = { uniform = [1, "1 + 1"] }
        v = { normal = { mean = 0, std = 2 } }
        h = { distribution = "expon", scale = 4 }
        "p, q" = { distribution = "multivariate_normal", mean = [1, 2], cov = [[1, 0.5], [0.5, 1]] }
        e = { per_event = "bounce", uniform = [0.4, 0.6] }
    """).values
    assert values["a"] == math.pi / 2 and values["b"].tolist() == [1, 2.5]
    assert values["c"].values.tolist() == values["d"].values.tolist() == [0, 0.5, 1]
    assert (values["f"].values.tolist(), values["f"].labels) == ([3, 1], ("high", "low"))
    assert (values["y"], values["v"], values["h"].mean()) == (sl.Uniform(1, 2), sl.Normal(0, 2), 4)
    assert values["p", "q"].cov.tolist() == [[1, 0.5], [0.5, 1]]
    assert values["e"] == sl.PerEvent(sl.Uniform(0.4, 0.6), "bounce")


def test_signals_noise_and_laws(read):
    values = read("""[values]
        record = { signal = "record.csv", scale = 2 }
        typed = { signal = { times = [0, 1], values = [5, 6] } }
        suite = { axis = [{ signal = "record.csv" }, { signal = "record.csv", scale = -1 }], labels = ["a", "b"] }
        gust = { noise = [0.1, 2] }
        law = "record * sin(time) - v^2"
        u = { modes = { flight = "law + gust", rest = 0 } }
    """).values
    assert (values["record"].values.tolist(), values["typed"].values.tolist()) == ([2, 6], [5, 6])
    assert [signal.values.tolist() for signal in values["suite"].values] == [[1, 3], [-1, -3]]
    record, v, law, gust = sp.symbols("record v law gust")
    assert values["gust"] == sl.Noise(0.1, 2) and values["law"] == record * sp.sin(sl.time) - v**2
    assert values["u"]["flight"] == law + gust and float(values["u"]["rest"]) == 0


def test_letter_case_byte_order_mark_and_line_ends_do_not_matter(read):
    text = (
        '\ufeffMODEL = "models.py:ball"\nStudy = "Simulate"\n\n[Values]\nY = {Uniform = [1, 2]}\n[OPTIONS]\nUntil = 2'
    )
    study = read(text.replace("\n", "\r\n"), start="")
    assert (study.kind, study.values, study.options) == ("simulate", {"y": sl.Uniform(1, 2)}, {"until": 2})


def test_a_name_in_a_law_is_not_taken_for_the_models_in_another_case(read):
    assert list(read('[values]\nu = "-G * v"\nG = 3').values) == ["u", "G"]


def test_members_come_from_a_table_with_their_own_end_times(read, tmp_path):
    (tmp_path / "starts.csv").write_text("note;Y;gain;until\na;1,5;2;3\nb;2,5;4;5\n")
    study = read('members = { file = "starts.csv", ignore = ["note"] }\n[values]\nu = "-gain * v"')
    assert (study.values["y"].tolist(), study.values["gain"].tolist()) == ([1.5, 2.5], [2, 4])
    assert study.options["until"].tolist() == [3, 5]
    with pytest.raises(sl.SaltusError, match=r"'y' is both in \[values\] and in starts.csv"):
        read('members = { file = "starts.csv", ignore = ["note", "gain"] }\n[values]\ny = 1')


def test_a_model_file_takes_arguments_and_imports_its_neighbours(read, tmp_path):
    (tmp_path / "moon.py").write_text("from models import ball\n\ndef model(share):\n    return ball(10 * share)\n")
    before = list(sys.path)
    study = read('model = "moon.py:model"\n[arguments]\nshare = 0.25', start="")
    assert study.model.parameters[sp.Symbol("g")] == 2.5
    assert sys.path == before and "models" not in sys.modules


def test_a_fault_in_a_model_file_is_one_message_with_its_line(read, tmp_path):
    (tmp_path / "faulty.py").write_text("def model():\n    return 1 / 0\n")
    with pytest.raises(sl.SaltusError, match=r"faulty\.py, line 2: ZeroDivisionError"):
        read('model = "faulty.py:model"', start="")


@pytest.mark.parametrize(
    "text, message",
    [
        ("[valeus]", "Did you mean 'values'"),
        ("samples = 3", r"below the heading \[options\]"),
        ('study = "retrun_map"', "Did you mean 'return_map'"),
        ("[arguments]\ngravty = 1", "Did you mean 'gravity'"),
        ("[options]\nsampels = 1", "Did you mean 'samples'"),
        ("[options]\noverwrite = true", "not set in a study file"),
        ("[options]\nuntil = 1\nUNTIL = 2", "given twice"),
        ('[options]\nuntil = "soon"', "until: 'soon' is not a number"),
        ("[values]\ny = 1\nY = 2", "'y' is given twice"),
        ("[values]\ny = 0,5", "line 3.*decimals with a point"),
        ("[values]\ny = { uniform = [0,5, 1,5] }", r"y: .*uniform = \[low, high\], with decimal points"),
        ("My study\n", "line 2.*start a title or a comment with #"),
        ("[values]\ny = nan", "y: .*finite number"),
        ("[values]\ny = true", "y: true is not a number"),
        ("[values]\ny = { unifrom = [0, 1] }", "Did you mean 'uniform'"),
        ("[values]\ny = { uniform = [0, 1], count = 3 }", "takes no 'count'"),
        ("[values]\ny = { uniform = [1, 1] }", "empty range"),
        ('[values]\ny = { distribution = "describe" }', "no distribution in scipy.stats"),
        ('[values]\ny = { distribution = "norm", scale = -1 }', "outside its domain"),
        ('[values]\ny = { distribution = "lognorm" }', "Its arguments are s, loc, scale"),
        ('[values]\ne = { per_event = "bonce", uniform = [0, 1] }', "Did you mean 'bounce'"),
        ('[values]\nu = { signal = "recrod.csv" }', "Did you mean 'record.csv'"),
        ('[values]\nu = { modes = { fligth = "v" } }', "Did you mean 'flight'"),
        ("# " + "x" * 2**20, "over the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_faults_are_refused_with_the_place_and_the_remedy(read, text, message):
    with pytest.raises(sl.SaltusError, match=rf"study\.toml: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    "model, message",
    [
        ("models.py", "Add the function"),
        ("models.py:bal", "Did you mean 'ball'"),
        ("modles.py:ball", "Did you mean 'models.py'"),
        ("models.py:sp", "must return a saltus.Model"),
        ("no_such_thing", "no shipped model"),
    ],
)
def test_a_model_that_is_not_there(read, model, message):
    with pytest.raises(sl.SaltusError, match=message):
        read(f'model = "{model}"', start="")


def test_a_formula_is_never_run(read, tmp_path):
    with pytest.raises(sl.SaltusError, match="Cannot read the formula"):
        read(f"[values]\nu = \"open('{tmp_path}/made', 'w')\"")
    assert not (tmp_path / "made").exists()


def test_a_kind_declares_how_its_options_are_read(read, tmp_path, monkeypatch):
    def function(model, values, *, to, cost, against, stored, spread, word):
        raise AssertionError("reading a study runs nothing")

    kind = Kind("kinds:probe", "", "", numbers=("to",), formulas=("cost",), values=("against",), paths=("stored",))
    monkeypatch.setitem(KINDS, "probe", kind)
    monkeypatch.setattr("saltus.studies.kinds.probe", function, raising=False)
    options = read("""study = "probe"
        [options]
        to = "1 / 4"
        cost = { flight = ["u^2", "y > 0"] }
        against = { y = { uniform = [0, 1] } }
        stored = "old.nc"
        spread = { grid = [0, 1, 2] }
        word = "pi"
    """).options
    u, y = sp.symbols("u y")
    assert options.pop("spread").tolist() == [0, 1]
    assert options == {
        "to": 0.25,
        "cost": {"flight": [u**2, y > 0]},
        "against": {"y": sl.Uniform(0, 1)},
        "stored": tmp_path / "old.nc",
        "word": "pi",
    }


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_names_functions_that_exist(name):
    kind = KINDS[name]
    assert all(callable(resolve(part)) for part in (kind.function, kind.summary, kind.figures))


@pytest.mark.parametrize("name", list_studies())
def test_every_shipped_study_is_complete(name):
    study = read_study(name)
    check_options(study.kind, study.options)
    assert study.title
