import contextlib
import errno
import shutil

import numpy as np
import pytest
import sympy as sp

import saltus as sl
from saltus.campaign import merging, resources
from saltus.campaign.parts import Parts
from saltus.ensemble import pilot
from saltus.errors import RunError
from saltus.storage import provenance

HISTORIES = {"record_events": 2, "times": [0.5, 1.0]}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "a b.nc"


@pytest.fixture
def stopped(drop, out, monkeypatch):
    """Start a run, and press Ctrl-C after its first five chunks of 128."""

    def run(values=None, **options):
        add = Parts.add

        def add_five(self, span, content):
            if span[0] >= 640:
                raise KeyboardInterrupt
            add(self, span, content)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Parts, "add", add_five)
            drop(values, out=out, threads=1, chunk_size=128, **options)
        return sorted(out.parent.glob("*.parts/*-*.npz"), key=lambda path: int(path.name.split(".")[1].split("-")[0]))

    return run


@pytest.mark.parametrize("options", [HISTORIES, {"summary": True}])
def test_a_resumed_run_does_only_what_is_missing(drop, stopped, out, assert_same, members_run, options):
    whole = drop(**options)
    stopped(**options)
    assert not out.exists()
    with pytest.raises(sl.SaltusError, match="unfinished"):
        sl.load(out)
    status = sl.status(out)
    assert (status.finished, status.done, status.missing) == (False, 640, [(640, 2100)])

    members_run.clear()
    assert_same(drop(out=out, threads=2, **options), whole)
    assert sorted(members_run) == list(range(640, 2100))
    assert list(out.parent.iterdir()) == [out]
    assert (sl.status(out).finished, sl.status(out).done) == (True, 2100)


def test_a_finished_run_is_not_run_or_written_again(drop, out, assert_same, members_run):
    first = drop(out=out)
    written = out.stat()
    members_run.clear()
    assert_same(drop(out=out), first)
    for values, options, reason in [
        ({}, {"seed": 1}, "seed"),
        ({"g": 9.0}, {}, "values"),
        ({}, {"summary": True}, "summary"),
    ]:
        with pytest.raises(sl.SaltusError, match=f"already exists.*{reason}"):
            drop(values, out=out, **options)
    assert not members_run
    assert (out.stat().st_ino, out.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    assert drop(out=out, seed=1, overwrite=True).seed == 1


@contextlib.contextmanager
def earlier_release(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pilot, "choose_step", lambda *_: 0.0123)
        patch.setattr(provenance, "versions", lambda: "saltus 0.0.1")
        yield


@pytest.mark.parametrize("study", [sl.simulate, sl.studies.sensitivities])
def test_a_finished_run_of_an_earlier_release_is_returned(out, assert_same, monkeypatch, study):
    def run(**options):
        return study(sl.models.bouncing_ball(), {"y": [1, 2], "v": 0}, until=1, out=out, **options)

    with earlier_release(monkeypatch):
        first = run()
    assert_same(run(), first)
    with pytest.raises(sl.SaltusError, match="differs from this study in step"):
        run(step=0.1)
    assert run(overwrite=True).step != first.step == 0.0123


def test_parts_of_an_earlier_release_are_merged_but_never_added_to(drop, out, assert_same, monkeypatch):
    with earlier_release(monkeypatch):
        whole = drop()
        drop(out=out, shard="0/2")
    with pytest.raises(sl.SaltusError, match=r"made by saltus 0\.0\.1"):
        drop(out=out, shard="1/2", step=whole.step)
    with earlier_release(monkeypatch):
        drop(out=out, shard="1/2")
    assert_same(sl.merge(out), whole)


def test_an_earlier_result_is_not_taken_for_the_run_that_replaces_it(drop, out, monkeypatch):
    with earlier_release(monkeypatch):
        drop(out=out, step=0.1)
    drop(out=out, step=0.1, shard="0/1", overwrite=True)
    assert drop(out=out).versions == "saltus 0.0.1"
    with pytest.raises(sl.SaltusError, match="in the versions"):
        sl.merge(out)
    assert sl.merge(out, overwrite=True).versions == provenance.versions()


@pytest.mark.parametrize(("study", "offered"), [(sl.simulate, True), (sl.studies.compare, False)])
def test_a_full_disk_suggests_a_summary_only_to_a_study_that_takes_one(out, monkeypatch, study, offered):
    monkeypatch.setattr(resources, "free_space", lambda _: 0)
    with pytest.raises(sl.SaltusError, match="more of disk") as refusal:
        study(sl.models.bouncing_ball(), {"y": sl.Normal(1, 0.01), "v": 0}, until=1, samples=10, out=out)
    assert ("summary=True" in str(refusal.value)) == offered


def test_a_slice_of_a_result_is_not_taken_for_it(drop, out):
    sl.save(drop().isel(member=slice(5)), out)
    with pytest.raises(sl.SaltusError, match="already exists"):
        drop(out=out)


def test_damaged_parts_are_redone(drop, stopped, out, assert_same, members_run):
    whole, parts = drop(), stopped()
    flipped = bytearray(parts[0].read_bytes())
    flipped[flipped.index(whole.y.values[0, 5].tobytes())] ^= 1
    parts[0].write_bytes(flipped)
    parts[1].write_bytes(parts[1].read_bytes()[:-30])
    shutil.copy(parts[4], parts[3])
    assert sorted(sl.status(out).damaged) == sorted([parts[0], parts[1], parts[3]])
    next(out.parent.glob("*.parts/*.study.npz")).write_bytes(b"")

    members_run.clear()
    assert_same(drop(out=out), whole)
    assert sorted(members_run) == [*range(256), *range(384, 512), *range(640, 2100)]


def test_parts_of_another_study_are_refused_and_kept(drop, stopped, out, assert_same):
    heights = np.linspace(1, 2, 700)
    parts = stopped({"y": heights}, step=0.05)
    edited = np.where(np.arange(700) == 699, 2.001, heights)
    with pytest.raises(sl.SaltusError, match=r"different study \(it differs in the values or their data files\)"):
        drop({"y": edited}, out=out, step=0.05)
    with pytest.raises(sl.SaltusError, match="differs in the model"):
        model = sl.models.bouncing_ball().replace(name="other")
        sl.simulate(model, {"y": 1, "v": 0}, until=1, out=out)
    assert all(part.exists() for part in parts)
    assert_same(drop({"y": edited}, out=out, overwrite=True), drop({"y": edited}))


def test_overwriting_still_resumes_and_keeps_the_old_file_until_the_end(drop, stopped, out, members_run):
    drop(out=out, seed=1)
    stopped(overwrite=True)
    assert sl.load(out).seed == 1
    assert not sl.status(out).finished
    members_run.clear()
    assert drop(out=out, overwrite=True).seed == 0
    assert min(members_run) == 640


def test_a_full_disk_is_named_and_loses_nothing(drop, out, assert_same, members_run, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"disk is full.*again to resume"):
        patch.setattr(merging, "write_members", fill)
        drop(out=out)
    whole = drop()
    members_run.clear()
    assert_same(drop(out=out), whole)
    assert not members_run


def test_a_file_appears_only_with_its_studys_conclusion(drop, out):
    def interrupted(_):
        raise KeyboardInterrupt

    drop(out=out, shard="0/1")
    with pytest.raises(KeyboardInterrupt):
        sl.merge(out, conclude=interrupted)
    assert not sl.status(out).finished
    sl.merge(out, conclude=lambda members: members.assign(total=members.events.sum()))
    assert sl.load(out).total == drop().events.sum()


def test_what_cannot_fit_is_refused_at_once_with_its_size(drop, out, members_run, monkeypatch):
    with pytest.raises(sl.SaltusError, match=r"needs \d+ TB of memory.*out="):
        drop(samples=10**12)
    with pytest.raises(sl.SaltusError, match=r"needs \d+ TB more of disk.*summary"):
        drop(samples=10**12, out=out)
    with pytest.raises(sl.SaltusError, match=r"needs .* of memory.*pool"):
        drop({"g": sl.Grid(1, 2, 10**5), "e": sl.Grid(0, 1, 10**5)}, summary=True)
    monkeypatch.setattr(resources, "free_space", lambda path: 1000)
    with pytest.raises(sl.SaltusError, match="1 kB is free"):
        drop(out=out)
    assert not members_run
    assert not list(out.parent.iterdir())


@pytest.mark.parametrize("options", [HISTORIES, {"summary": True}])
def test_shards_merge_to_the_whole_and_a_gap_is_refused(drop, out, assert_same, members_run, options):
    for shard in ("2/3", (0, 3)):
        assert "status" not in drop(out=out, shard=shard, **options)
    with pytest.raises(sl.SaltusError, match=r"(?s)gaps.*shards 1/3"):
        sl.merge(out)
    drop(out=out, shard="1/3", **options)
    assert sorted(members_run) == list(range(2100))
    assert not out.exists()
    assert_same(sl.merge(out), drop(**options))
    assert_same(sl.merge(out), drop(**options))
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("options", [{}, {"summary": True}])
def test_shards_in_different_places_may_overlap(drop, tmp_path, assert_same, options):
    paths = [tmp_path / f"{name}.nc" for name in "abcd"]
    for path, shard in zip(paths, ["0/2", "1/2", "1/3"], strict=False):
        drop(out=path, shard=shard, **options)
    drop(out=paths[3], shard="0/2", seed=1, **options)
    with pytest.raises(sl.SaltusError, match="2 different studies"):
        sl.merge(*paths, out=tmp_path / "all.nc")
    assert_same(sl.merge(*paths[:3], out=tmp_path / "all.nc"), drop(**options))


def test_signals_and_labels_pass_through_shards(out, assert_same):
    x, u = sp.symbols("x u")
    model, times = sl.Model("sum", [x], modes={"flow": {x: u}}, inputs=[u]), np.linspace(0, 1, 99)

    def run(last, **options):
        records = sl.Axis([sl.Signal(times, times), sl.Signal(times, [*times[1:], last])], labels=["a", "b $c"])
        return sl.simulate(model, {"x": sl.Axis([1, 2], labels=[10, 20]), "u": records}, until=1, step=0.1, **options)

    run(1.0, out=out, shard="0/2")
    with pytest.raises(sl.SaltusError, match="data files"):
        run(1.5, out=out, shard="1/2")
    run(1.0, out=out, shard="1/2")
    assert_same(sl.merge(out), run(1.0))
    assert_same(run(1.0, out=out), run(1.0))


def test_more_shards_than_members(drop, out, assert_same):
    for index in range(5):
        drop(out=out, shard=(index, 5), samples=1)
    assert_same(sl.merge(out), drop(samples=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shard": "3/3", "out": "x.nc"}, "from 0 to n - 1"),
        ({"shard": "0/3"}, "same out="),
        ({"threads": 0}, "threads is 0"),
        ({"cluster": "slrum"}, "Did you mean 'slurm'"),
        ({"cluster": {"kind": "pbs", "core": 2}}, "Did you mean 'cores'"),
        ({"cluster": {"kind": "slurm", "job_name": "a\nb"}}, "one plain word"),
        ({"cluster": "local", "threads": 2}, "without a cluster"),
    ],
)
def test_bad_options_are_refused(drop, options, message):
    with pytest.raises(sl.SaltusError, match=message):
        drop(**options)
