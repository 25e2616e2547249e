"""Ray is started only by recaffe's own local path, which keeps it on loopback."""

import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from nets import net, operator

from recaffe.predictor import InputError, make_predictor_config

NEGATION = net(operator("Negative", "x", "y"))
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@pytest.fixture(scope="module")
def address(need):
    need("ray")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        with need("recaffe.predictor.tools.batch.on_ray").connected("local") as ray:
            yield ray.get_runtime_context().gcs_address


@pytest.fixture
def batch_command(need, tmp_path):
    """Runs in a process of its own, which has to join the cluster."""
    need("ray")
    (tmp_path / "net.pb").write_bytes(NEGATION.SerializeToString())
    np.save(tmp_path / "x.npy", np.float32([1, 2, 3]))

    def run(address):
        command = [sys.executable, "-m", "recaffe.predictor.cli", "batch", tmp_path / "net.pb", "--device", "reference"]
        options = ["-i", tmp_path / "x.npy", "-o", tmp_path / "out", "--ray", address]
        return subprocess.run([*command, *options], env=os.environ | ON_LOOPBACK, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("wrong", ["", " ", "ray://127.0.0.1:10001"])
def test_a_malformed_address_starts_nothing_and_leaves_the_folder_free(score, tmp_path, need, monkeypatch, wrong):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setattr(need("ray"), "is_initialized", lambda: False)
    monkeypatch.setattr(need("ray"), "init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.setattr(need("ray"), "shutdown", lambda: None)
    np.save(tmp_path / "data/x.npy", np.ones(2, "f4"))
    config = make_predictor_config(NEGATION, device="reference")
    with pytest.raises(InputError, match="HOST:PORT"):
        score(config, ray=wrong)
    assert len(score(config)[0]) == 2


@pytest.mark.slow
def test_an_address_without_a_cluster_is_refused(batch_command):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = batch_command(f"127.0.0.1:{deaf.getsockname()[1]}")
    assert result.returncode == 1
    assert "there is no Ray cluster at" in result.stderr


@pytest.mark.slow
def test_a_cluster_is_joined_by_its_address(batch_command, address, pq, tmp_path):
    assert batch_command(address).returncode == 0
    assert pq.read_table(tmp_path / "out")["y"].to_pylist() == [-1, -2, -3]


@pytest.mark.slow
def test_ray_gives_the_same_rows_though_a_worker_dies(score, save, address):
    for index in range(40):
        save(f"{index:02}.parquet", 300, x=[None if row == 77 else [index + row / 8] for row in range(300)])
    processes = []

    def kill_the_first_worker(progress):
        processes.append(progress.part.process)
        if len(processes) == 1:
            os.kill(processes[0], signal.SIGKILL)

    config = make_predictor_config(NEGATION, device="reference")
    local_rows, local_skipped = score(config)
    rows, skipped = score(config, "ray", batch_size=1, ray="local", on_progress=kill_the_first_worker)
    assert processes[0] != processes[-1]
    assert (len(rows), rows) == (40 * 299, local_rows)
    assert sorted(skipped, key=lambda row: row["file"]) == local_skipped
