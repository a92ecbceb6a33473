import os
import signal
import threading

import dask
import numpy as np
import psutil
import pytest
import sympy as sp
from distributed import Client

import saltus as sl
from saltus.campaign import remote
from saltus.campaign.clusters import Cluster, queue_arguments
from saltus.campaign.parts import Parts
from saltus.codegen import native
from saltus.ensemble.ensemble import Ensemble
from saltus.errors import RunError


def listening_hosts():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {c.laddr.ip for process in family for c in process.net_connections() if c.status == psutil.CONN_LISTEN}


@pytest.fixture(scope="module")
def workers():
    with Cluster.of({"workers": 2}).client() as client:
        client.wait_for_workers(2)
        yield client


def test_threads_and_chunks_change_no_bit(drop, assert_same):
    first = drop(threads=1, chunk_size=10**6, record_events=2)
    for options in ({"threads": 2}, {"threads": 3, "chunk_size": 37}):
        assert_same(drop(record_events=2, **options), first)


def test_chunks_run_at_once_on_dasks_threads(drop, monkeypatch):
    run, meeting, threads = Ensemble.run, threading.Barrier(2, timeout=30), set()

    def meet(self, start, stop, *rest):
        if stop > start:
            threads.add(threading.current_thread())
            meeting.wait()
        return run(self, start, stop, *rest)

    monkeypatch.setattr(Ensemble, "run", meet)
    with dask.config.set(num_workers=2):
        drop(chunk_size=1050)
    assert len(threads - {threading.current_thread()}) == 2


def test_progress_without_a_terminal_is_whole_lines(drop, capsys):
    drop(progress=True)
    printed = capsys.readouterr()
    assert "2,100 of 2,100 members (100%)" in printed.err
    assert "\r" not in printed.err and not printed.out


def test_a_local_cluster_listens_on_loopback_alone(workers):
    assert listening_hosts() == {"127.0.0.1"}


def test_an_active_client_is_used_and_left_running(drop, workers, assert_same, members_run):
    whole, summary = drop(), drop(summary=True)
    members_run.clear()
    with Client(workers.scheduler.address) as client:
        assert_same(drop(chunk_size=300), whole)
        assert client.status == "running"
    assert_same(drop(cluster=workers.scheduler.address, summary=True, chunk_size=300), summary)
    assert not members_run


def test_a_model_from_a_script_and_its_arrays_reach_the_workers(workers, assert_same):
    x, k, u, gain = sp.symbols("x k u gain")
    # Unpickling would multiply this out, and so change its rounding.
    model = sl.Model("local", [x], {k: 1.0}, {"flow": {x: sp.Mul(-0.3, k * x + u, evaluate=False)}}, inputs=[u])
    rng = np.random.default_rng(0)
    values = {"x": rng.random(500), "k": sl.Axis([1, 2, 3]), "u": gain * sp.sin(sl.time), "gain": sl.Noise(1, 0.5)}
    options = {"until": 1 + rng.random(500), "times": [0.5]}
    here = sl.simulate(model, values, **options)
    loaded = workers.run(lambda: len(native._LOADED))
    for chunk_size in (170, 700):
        assert_same(sl.simulate(model, values, cluster=workers, chunk_size=chunk_size, **options), here)
    # The driver, the mode and its examination, however many chunks and runs there were.
    assert all(count - loaded[name] <= 3 for name, count in workers.run(lambda: len(native._LOADED)).items())


def test_the_ensemble_is_shipped_once_and_without_its_arrays(drop, workers, monkeypatch):
    sizes, pack = [], remote.pack
    monkeypatch.setattr(remote, "pack", lambda task: (sizes.append(len(packed := pack(task))), packed)[1])
    drop({"y": np.linspace(1, 2, 20_000), "e": 0.9}, samples=None, cluster=workers, chunk_size=5000)
    assert len(sizes) == 1 and sizes[0] < 20_000


def test_a_worker_killed_in_the_middle_loses_nothing(drop, workers, assert_same, tmp_path, monkeypatch):
    victims, add = list(workers.run(os.getpid).values())[:1], Parts.add

    def add_and_kill(self, span, content):
        add(self, span, content)
        if len(self.sound) == 4:
            os.kill(victims.pop(), signal.SIGKILL)

    monkeypatch.setattr(Parts, "add", add_and_kill)
    assert_same(drop(cluster=workers, chunk_size=64, out=tmp_path / "a.nc"), drop())
    assert not victims


def test_a_cluster_that_has_no_workers_is_given_up(drop):
    from distributed import LocalCluster

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=quiet) as empty:  # noqa: SIM117
        with pytest.raises(RunError, match="no worker for"):
            drop(cluster={"address": empty.scheduler_address, "wait": 0.1})


def test_a_pbs_job_script_asks_for_what_was_given():
    from dask_jobqueue.pbs import PBSJob

    table = {"kind": "pbs", "cores": 8, "memory": "4 GiB", "queue": "long", "python": "/my env/python"}
    arguments = queue_arguments(**Cluster.of({**table, "job_script_prologue": "module load x"}).options)
    del arguments["scheduler_options"]
    script = PBSJob("tcp://127.0.0.1:1", name="w", **arguments).job_script()
    for expected in ("#PBS -q long", "ncpus=8", "\nmodule load x\n", "'/my env/python' -m", "--nthreads 8"):
        assert expected in script
