import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import xarray as xr

import saltus as sl
from saltus.codegen import native
from saltus.studies.cli import main

SALTUS = [sys.executable, "-m", "saltus"]
STUDY = """
model = "bouncing_ball"
[values]
y = { uniform = [1, 2] }
v = 0
e = { grid = [0.3, 0.9, 3] }
[options]
until = 1.5
samples = 4000
"""
SLURM = """
[cluster]
kind = "slurm"
jobs = 2
cores = 1
memory = "1 GiB"
wait = 120
host = "127.0.0.1"
"""
needs_slurm = pytest.mark.skipif("SALTUS_TEST_SLURM" not in os.environ, reason="run under .ci/with-slurm")


@pytest.fixture
def whole(tmp_path, monkeypatch):
    """The unbroken run of drop.toml, which is in the current folder."""
    monkeypatch.chdir(tmp_path)
    Path("drop.toml").write_text(STUDY)
    return sl.studies.run_study("drop.toml", "whole.nc", figures=False).result


@pytest.fixture
def command(capsys):
    def run(line, code=0):
        returned, printed = main(line.split()), capsys.readouterr()
        assert returned == code, printed.err
        return printed.err if code else printed.out

    return run


def wait_for_parts(process, count=3):
    deadline = time.monotonic() + 120
    while len(list(Path().glob("drop.nc.parts/*-*.npz"))) < count:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_stopped_run_keeps_its_work_and_resumes(whole, command, number, code):
    # One member a chunk, so that the run is slow enough to be caught in the middle.
    with subprocess.Popen(
        [*SALTUS, "run", "drop.toml", "--chunk-size=1"], stderr=subprocess.PIPE, text=True
    ) as process:
        wait_for_parts(process)
        process.send_signal(number)
        printed = process.communicate(timeout=20)[1]
    assert process.returncode == code
    assert "Traceback" not in printed and ("Finished work is kept" in printed or code == -9)
    assert not Path("drop.nc").exists() and sl.status("drop.nc").done >= 3
    assert "is unfinished" in command("status drop.nc") and "is unfinished" in command("report drop.nc", code=2)
    command("run drop.toml --no-figures")
    xr.testing.assert_identical(sl.load("drop.nc"), whole)
    assert command("status drop.nc") == "drop.nc is finished: 12,000 members.\n"


def test_a_write_that_fails_exits_with_1_and_resumes(whole, command):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)); "
    script = limit + "from saltus.studies.cli import main; raise SystemExit(main())"
    failed = subprocess.run(
        [sys.executable, "-c", script, "run", "drop.toml", "--chunk-size=2000"], capture_output=True
    )
    assert failed.returncode == 1
    assert b"could not be written" in failed.stderr and b"Traceback" not in failed.stderr
    assert "Every part is there" in command("status drop.nc")
    command("merge drop.nc --no-figures")
    xr.testing.assert_identical(sl.load("drop.nc"), whole)


def test_shards_of_a_summary_merge_and_are_reported(whole, command):
    Path("drop.toml").write_text(
        STUDY + 'summary = { variables = ["y", "time"], bins = { y = { grid = [0, 1, 11] } } }'
    )
    assert "Shard 0/2 is done" in command("run drop.toml --shard 0/2 --summary")
    assert "shards 1/2" in command("merge drop.nc", code=2)
    command("run drop.toml --shard 1/2")
    words = " ".join(command("merge drop.nc.parts").split())
    assert "finished 12,000 100.00%" in words and f"y {float(whole.y.mean()):.6g}" in words
    assert Path("drop.histograms.png").exists() and not Path("drop.nc.parts").exists()
    assert "finished 12,000 100.00%" in " ".join(command("run drop.toml").split())


def test_a_large_result_is_counted_in_full_and_drawn_from_a_sample(whole, monkeypatch):
    monkeypatch.setattr("saltus.studies.figures.ensemble.MOST_MEMBERS", 3000)
    lazy = whole.chunk(member=1500)
    assert "finished 12,000 100.00%" in " ".join(sl.studies.summarize(lazy).split())
    assert "drawn from 3,000 of 12,000 members" in sl.studies.draw(lazy)["outcomes"].get_suptitle()


def test_a_changed_data_file_is_refused(whole, command):
    Path("table.toml").write_text('model = "bouncing_ball"\nmembers = "starts.csv"\n[options]\nuntil = 1\nstep = 0.1')
    Path("starts.csv").write_text("y,v\n1,0\n2,0\n")
    command("run table.toml --shard 0/2")
    Path("starts.csv").write_text("y,v\n1,0\n2.5,0\n")
    assert "data files" in command("run table.toml --shard 1/2", code=2)


@needs_slurm
def test_a_slurm_job_array_shares_a_cold_cache(whole, command, tmp_path):
    line = f"{shlex.join(SALTUS)} run drop.toml --shard $SLURM_ARRAY_TASK_ID/3"
    # The driver is the same for every model and slow to compile, so only the model's own code starts cold.
    (tmp_path / "cache").mkdir()
    for source in native.cache_folder().glob("*.py"):
        if source.stat().st_size < 1000 and "cpu_driver" in source.read_text() and source.with_suffix(".bin").exists():
            shutil.copy(source.with_suffix(".bin"), tmp_path / "cache")
    cold = {**os.environ, "SALTUS_CACHE": str(tmp_path / "cache")}
    subprocess.run(["sbatch", "--wait", "--array=0-2", "--wrap", line], env=cold, check=True, timeout=300)
    logs = [path.read_bytes() for path in Path().glob("slurm-*.out")]
    assert len(logs) == 3 and all(b"is done" in log and b"\r" not in log for log in logs)
    command("merge drop.nc --no-figures")
    xr.testing.assert_identical(sl.load("drop.nc"), whole)


@needs_slurm
def test_a_study_file_gets_its_workers_from_slurm_and_outlives_their_jobs(whole):
    def queued():
        return subprocess.check_output(["squeue", "--noheader", "--name=dask-worker", "--format=%i"], text=True).split()

    Path("drop.toml").write_text(STUDY + SLURM)
    prompt = {**os.environ, "DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "1s"}
    with subprocess.Popen([*SALTUS, "run", "drop.toml", "--chunk-size=50", "--no-figures"], env=prompt) as process:
        try:
            wait_for_parts(process)
            ours = [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == os.getcwd()]
            listening = {c.laddr.ip for p in ours for c in p.net_connections() if c.status == psutil.CONN_LISTEN}
            assert listening == {"127.0.0.1"}
            subprocess.run(["scancel", *queued()], check=True)
            assert process.wait(timeout=200) == 0
        finally:
            process.terminate()
    xr.testing.assert_identical(sl.load("drop.nc"), whole)
    assert len(list(Path().glob("slurm-*.out"))) >= 2
    waiting = ["squeue", "--noheader", "--name=dask-worker", "--states=PENDING,RUNNING"]
    assert not subprocess.check_output(waiting)


@needs_slurm
def test_a_job_that_slurm_refuses_is_an_error(whole, command):
    Path("drop.toml").write_text(STUDY + SLURM + 'queue = "absent"')
    assert "invalid partition" in command("run drop.toml", code=2)


def test_a_shard_draws_nothing_so_no_figure_is_in_its_way(whole):
    Path("drop.outcomes.png").touch()
    assert "Shard 0/3 is done" in sl.studies.run_study("drop.toml", shard="0/3").summary
