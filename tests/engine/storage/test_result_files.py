import numpy as np
import pytest
import xarray as xr

import saltus as sl
from saltus.storage import files
from saltus.storage.atomic import publishing

RESULT = xr.Dataset({"time": ("member", [1.0, np.nan], {"units": "seconds"})}, attrs={"saltus_format": 1})


def test_a_result_is_the_same_after_its_file(tmp_path):
    xr.testing.assert_identical(sl.load(sl.save(RESULT, tmp_path / "new" / "a b.nc")), RESULT)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["a b.nc"]


def test_a_large_result_opens_lazily(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_EAGER", 0)
    with sl.load(sl.save(RESULT, tmp_path / "a.nc")) as result:
        assert result.time.chunks
        xr.testing.assert_identical(result, RESULT)


def test_a_file_is_overwritten_only_when_asked(tmp_path):
    (path := tmp_path / "a.nc").write_text("mine")
    with pytest.raises(sl.SaltusError, match="already exists"):
        sl.save(RESULT, path)
    assert path.read_text() == "mine"
    assert sl.load(sl.save(RESULT, path, overwrite=True)).time[0] == 1


def test_a_file_that_appears_during_the_write_is_left_alone(tmp_path):
    path = tmp_path / "a.nc"
    with pytest.raises(sl.SaltusError, match="appeared"), publishing(path, overwrite=False) as temporary:
        temporary.write_text("ours")
        path.write_text("theirs")
    assert [item.read_text() for item in tmp_path.iterdir()] == ["theirs"]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = sl.save(RESULT, tmp_path / "a.nc")
    with pytest.raises(TypeError):
        sl.save(RESULT.assign_attrs(bad={}), path, overwrite=True)
    xr.testing.assert_identical(sl.load(path), RESULT)
    assert list(tmp_path.iterdir()) == [path]


def test_impossible_places_and_foreign_files_are_refused(tmp_path):
    (tmp_path / "text").write_text("words")
    RESULT.drop_attrs().to_netcdf(tmp_path / "foreign.nc")
    for path, message in [(tmp_path, "is a folder"), (tmp_path / "text" / "a.nc", "not a writable folder")]:
        with pytest.raises(sl.SaltusError, match=message):
            files.check_destination(path, True)
    for name, message in [("absent", "no file"), ("text", "as netCDF"), ("foreign.nc", "not a result of Saltus")]:
        with pytest.raises(sl.SaltusError, match=message):
            sl.load(tmp_path / name)


def test_a_file_with_labels_can_be_read_again_while_it_is_open(tmp_path):
    labelled = RESULT.assign_coords(ground=["ice", "béton"])
    with files.open_result(path := sl.save(labelled, tmp_path / "a.nc")):
        assert all(sl.load(path).identical(labelled) for _ in range(4))
