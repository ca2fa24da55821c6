"""Members trained on a real Dask cluster, with worker processes on loopback."""

import logging
import os
import socket

import numpy as np
import pytest
from distributed import Client, LocalCluster
from installed import EXAMPLE_TABLE, EXAMPLE_TARGET, FIT_EXAMPLE_ARGUMENTS, run_installed_command
from joblib import parallel_config
from pandas.testing import assert_frame_equal

from potentia import InputError, Neutralized, PotentialityClassifier, load, read_table
from potentia.cli.cluster import use_dask_cluster

LOOPBACK_OPTIONS = {
    "host": "127.0.0.1",
    "scheduler_port": 0,
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}


@pytest.fixture(scope="module")
def client():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK_OPTIONS) as cluster, Client(cluster) as client:
        # The active memory manager could drop an idle worker's copy of the data, which would then be sent twice.
        client.amm.stop()
        yield client


def count_executed_tasks(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_dask_fit_equals_local_fit_and_sends_data_to_each_worker_once(client, table):
    def record_unpickling(dask_worker):
        from potentia.training.learner import Problem

        def restore_state(self, state):
            dask_worker.unpickled_types.append(type(self))
            vars(self).update(state)

        dask_worker.unpickled_types = []
        Problem.__setstate__ = restore_state

    def fit_model():
        row_indices = np.arange(len(table[1]))
        return PotentialityClassifier(random_state=0).fit(
            *table, sample_weight=1 + row_indices % 3, groups=row_indices // 2
        )

    client.run(record_unpickling)
    with parallel_config(backend="dask"):
        remote_model = fit_model()
    local_model = fit_model()
    np.testing.assert_array_equal(remote_model.predict_proba(table[0]), local_model.predict_proba(table[0]))
    assert_frame_equal(remote_model.effects(), local_model.effects(), check_exact=True)
    assert list(client.run(lambda dask_worker: len(dask_worker.unpickled_types)).values()) == [1, 1]


def test_scheduler_option_trains_on_cluster(client, tmp_path):
    initial_task_count = count_executed_tasks(client)
    result = run_installed_command(
        *FIT_EXAMPLE_ARGUMENTS, "--max-iter", "5", "--scheduler", client.scheduler.address, "--out", tmp_path
    )
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
    X = read_table(EXAMPLE_TABLE)
    y = X.pop(EXAMPLE_TARGET)
    local_model = PotentialityClassifier(max_iter=5, random_state=0).fit(X, y)
    assert count_executed_tasks(client) - initial_task_count >= local_model.fitted_.run.members
    np.testing.assert_array_equal(load(tmp_path / "model.npz").predict_proba(X), local_model.predict_proba(X))


def test_dask_fit_equals_local_fit_when_workers_die(client, table):
    """Every initial worker exits during training, so no copy of the data survives. The cluster restarts them."""
    initial_worker_pids = set(client.run(os.getpid).values())

    class WorkerKillingRule(Neutralized):
        def apply(self, layers, step, steps):
            if step == 5 and os.getpid() in initial_worker_pids:
                os._exit(1)
            super().apply(layers, step, steps)

    def fit_model():
        return PotentialityClassifier(WorkerKillingRule(), max_iter=10, interpret=False, random_state=0).fit(*table)

    with parallel_config(backend="dask"):
        remote_model = fit_model()
    assert initial_worker_pids - set(client.run(os.getpid, on_error="ignore").values())
    np.testing.assert_array_equal(remote_model.predict_proba(table[0]), fit_model().predict_proba(table[0]))


def test_dask_fit_works_with_one_worker_thread(table):
    def fit_model():
        return PotentialityClassifier(max_iter=5, interpret=False, random_state=0).fit(*table)

    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK_OPTIONS) as cluster,
        Client(cluster) as client,
        parallel_config(backend="dask"),
    ):
        remote_model = fit_model()
        assert count_executed_tasks(client) >= remote_model.fitted_.run.members
    np.testing.assert_array_equal(remote_model.predict_proba(table[0]), fit_model().predict_proba(table[0]))


def test_use_dask_cluster_rejects_address_without_scheduler(monkeypatch):
    monkeypatch.setattr("potentia.cli.cluster._TIMEOUT_SECONDS", 0.5)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"
        with pytest.raises(InputError, match="No Dask scheduler responds"), use_dask_cluster(address):
            pass


def test_use_dask_cluster_rejects_scheduler_without_workers(monkeypatch):
    monkeypatch.setattr("potentia.cli.cluster._TIMEOUT_SECONDS", 2)
    with (
        LocalCluster(n_workers=0, **LOOPBACK_OPTIONS) as cluster,
        pytest.raises(InputError, match="has no workers"),
        use_dask_cluster(cluster.scheduler_address),
    ):
        pass
