"""The communicator under torchrun: gloo on loopback, and emulated devices that share memory."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.flows

WORKER = Path(__file__).parents[1] / "distributed_worker.py"


def torchrun(scenario, folder, nodes):
    """Runs nodes of two ranks. Returns the ranks that finished, and what all of them printed."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = folder / "log"
    with log.open("w") as output:
        launchers = [
            subprocess.Popen(
                [
                    *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
                    *(f"--nnodes={nodes}", f"--node-rank={node}", "--master-addr=127.0.0.1"),
                    *(f"--master-port={port}", WORKER, scenario, folder),
                ],
                env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            for node in range(nodes)
        ]
        try:
            for launcher in launchers:
                launcher.wait(timeout=300)
        finally:
            for launcher in launchers:
                launcher.terminate()
    return sorted(int(path.stem) for path in folder.glob("*.done")), log.read_text()


def test_two_nodes_of_two_ranks(tmp_path):
    finished, log = torchrun("two_nodes", tmp_path, nodes=2)
    assert finished == [0, 1, 2, 3], log


def test_graphs_replay_until_a_rank_is_killed(hip, tmp_path):
    finished, log = torchrun("killed", tmp_path, nodes=1)
    assert finished == [0], log
    assert "SIGKILL" in log
