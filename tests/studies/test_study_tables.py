import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy as sp

import saltus as sl
from saltus.studies import read_members, read_signal
from saltus.studies.files import tables

BALL = runpy.run_path(str(Path(__file__).parents[1] / "data" / "thrown_ball.py"))["ball"]()
MEMBERS = {"y": [1.5, 2.0, 0.125], "v": [-0.25, 3.0, 1e-5]}
CLEAN = "y,v\n1.5,-0.25\n2,3\n0.125,1e-5\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
AS_SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": "# y      v\n  1.5   -0.25\n  2      3\n  0.125  1e-5\n",
    "decimal commas": EUROPEAN,
    "decimal commas and spaces": EUROPEAN.replace(";", " "),
    "quoted decimal commas": 'y,v\n"1,5","-0,25"\n2,3\n"0,125",1e-5\n',
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "capitals": CLEAN.upper(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,\n  \n"),
    "title": 'Drop test 3, 12" ball\nRun;5\n\n' + CLEAN,
    "spreadsheet title": "sep=;\nStarts, second try;;\n;;\n" + EUROPEAN.replace("\n", ";\n"),
    "units": CLEAN.replace("y,v", "y (m),v [m/s]"),
    "row numbers": ",y,v\n0,1.5,-0.25\n1,2,3\n2,0.125,1e-5\n",
    "typographic minus": CLEAN.replace("-0", "−0"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return path

    return save


def as_lists(members):
    return {name: column.tolist() for name, column in members.items()}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_gives_the_same_members_however_it_was_saved(saved, form):
    assert as_lists(read_members(saved(AS_SAVED[form]), BALL)) == MEMBERS


@pytest.mark.parametrize("separator, decimal", [(",", "."), (";", ",")])
def test_numbers_are_read_to_the_last_bit(tmp_path, separator, decimal):
    numbers = np.random.default_rng(1).normal(size=2000)
    pd.DataFrame({"y": numbers}).to_csv(tmp_path / "a.csv", sep=separator, decimal=decimal, index=False)
    assert np.array_equal(read_members(tmp_path / "a.csv", BALL)["y"], numbers)


def test_parquet_and_netcdf(tmp_path):
    frame = pd.DataFrame(MEMBERS)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.set_index("y").to_parquet(tmp_path / "indexed.parquet")
    frame.rename_axis("member").to_xarray().to_netcdf(tmp_path / "a.nc")
    for name in ("a.parquet", "indexed.parquet", "a.nc"):
        assert as_lists(read_members(tmp_path / name, BALL)) == MEMBERS


def test_columns_can_be_renamed_and_ignored(saved):
    path = saved("Label,Height,v\nfirst,1.5,-0.25\n,2,3\nthird,0.125,1e-5\n")
    assert as_lists(read_members(path, BALL, rename={"height": "y"}, ignore=["label"])) == MEMBERS


@pytest.mark.parametrize(
    "text, message",
    [
        ("y,vv\n1,2\n", "'vv'.*Did you mean 'v'"),
        ("y,u\n1,2\n", "'u' is no state"),
        ("Title\n\ny,v\n1,2\n\n3,n/a\n", "Line 6 holds 'n/a' in the column 'v'"),
        ("y,v\n1,\n3,4\n5,6\n", "Line 2 holds nothing in the column 'v'"),
        ("y,v\n1,2\n3\n5,6\n", "Line 3 holds nothing"),
        ("y,v\n1,inf\n3,4\n", "Line 2 holds 'inf'"),
        ("y,v\n1,True\n3,False\n", "Line 2 holds 'True'"),
        ("y,v\n1,2\ny,v\n3,4\n5,6\n", "Line 3 holds 'y'"),
        ("y,v\n1,5,2,5\n3,5,4,5\n", "Line 2 has more cells.*semicolons"),
        ("Title\ny,v\n" + "1,2\n" * 600 + "1,2,3\n", "line 603"),
        ("y;v\n1,250;2\n", "Line 2 holds '1,250'.*thousands"),
        ("y;v\n1.250;2\n", "Line 2 holds '1.250'.*thousands"),
        ("y;v\n0,5;2\n1.250;0,5\n", "Line 3 holds '1.250'"),
        ("y (cm),v\n1,2\n", "is in m"),
        ("y\ng\n1\n2\n", "Line 2 is a second header"),
        ("y,Y\n1,2\n", "Two columns give 'y'"),
        ("y,y\n1,2\n", "comes twice"),
        ("1,2\n3,4\n", "no header"),
        ("y,v\n", "no rows of numbers"),
        ("", "no rows of numbers"),
    ],
)
def test_a_faulty_or_ambiguous_table_is_refused_with_its_line(saved, text, message):
    with pytest.raises(sl.SaltusError, match=rf"table\.csv: .*{message}"):
        read_members(saved(text), BALL)


def test_an_option_settles_what_is_ambiguous(saved):
    assert read_members(saved("y;v\n1,250;2\n"), BALL, decimal=",")["y"] == [1.25]
    with pytest.raises(sl.SaltusError, match="UTF-8"):
        read_members(saved(CLEAN, "utf-16"), BALL)
    assert as_lists(read_members(saved(CLEAN, "utf-16"), BALL, encoding="utf-16")) == MEMBERS


def test_letter_case_counts_where_the_model_needs_it(saved):
    x, small, large = sp.symbols("x mass MASS")
    model = sl.Model("masses", [x], {small: 1, large: 2}, {"flow": {x: small + large}})
    assert as_lists(read_members(saved("MASS,mass\n1,2\n"), model)) == {"MASS": [1], "mass": [2]}
    with pytest.raises(sl.SaltusError, match="could be 'mass' or 'MASS'"):
        read_members(saved("Mass,x\n1,2\n"), model)


def test_limits_and_damaged_files(tmp_path, monkeypatch, saved):
    for name in ("bad.parquet", "bad.nc"):
        (tmp_path / name).write_text(CLEAN)
        with pytest.raises(sl.SaltusError, match="cannot be read"):
            read_members(tmp_path / name, BALL)
    pd.DataFrame(MEMBERS).to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(tables, "MOST_CELLS", 5)
    with pytest.raises(sl.SaltusError, match="6 cells, over the limit"):
        read_members(tmp_path / "a.parquet", BALL)
    monkeypatch.setattr(tables, "MOST_BYTES", 5)
    with pytest.raises(sl.SaltusError, match="bytes, over the limit"):
        read_members(saved(CLEAN), BALL)


@pytest.mark.parametrize(
    "text, options",
    [
        ("t,a\n0,1.5\n0.5,-2\n1,0\n", {}),
        ("0 1.5\n0.5 -2\n1 0\n", {}),
        ("Station 12, north, in g\n0,1.5\n0.5,-2\n1,0\n", {}),
        ("Accel (g);Time (s)\n1,5;0\n-2;0,5\n0;1\n", {}),
        ("t,north (g),east (g)\n0,9,0.75\n0.5,9,-1\n1,9,0\n", {"column": "East", "scale": 2}),
        ("9 0 1.5\n9 0.5 -2\n9 1 0\n", {"column": 3, "time": 2}),
        ("1.5\n-2\n0\n", {"interval": 0.5}),
        ("acceleration\n1,5\n-2\n0\n", {"interval": 0.5}),
    ],
)
def test_a_record_gives_the_same_signal_however_it_was_saved(saved, text, options):
    signal = read_signal(saved(text), **options)
    assert (signal.times.tolist(), signal.values.tolist()) == ([0, 0.5, 1], [1.5, -2, 0])


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("t,a,b\n0,1,2\n1,2,3\n", {}, "could be any of"),
        ("t,a\n0,1\n1,2\n", {"interval": 1}, "could be any of"),
        ("t,north\n0,1\n1,2\n", {"column": "nrth"}, "Did you mean 'north'"),
        ("a\n1\n2\n", {}, "give the interval"),
        ("t,a\n0,1\n2,2\n\n1,3\n", {}, "Line 5 has the time 1.0 after 2.0"),
    ],
)
def test_a_faulty_record_is_refused(saved, text, options, message):
    with pytest.raises(sl.SaltusError, match=message):
        read_signal(saved(text), **options)
