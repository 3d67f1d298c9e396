"""The table of real workloads, on a small layer."""

import dataclasses
import re
import sys

import llama
import llama_peers
import pytest
from workloads import Matmul


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setattr(llama, "SHAPES", [(2048, 2048)] * 2)
    monkeypatch.setattr(llama_peers, "RDNA_TILES", [(16, 64, 256, 4, 2)])

    def run(formats):
        llama_peers._checked_gemms.cache_clear()
        flags = ["--chips", "gfx1201", "--formats", formats, "--rows", "1"]
        monkeypatch.setattr(sys, "argv", ["llama", *flags])
        llama.main()
        cell = r"\| (\w+) \| (\d+) \((\d+)%, (\d+)\) \|"
        return {who: [*map(int, rest)] for who, *rest in re.findall(cell, capsys.readouterr().out)}

    return run


def test_both_compilers_do_the_whole_job_and_stay_under_the_roofline(run):
    cells = run("FP8 per row")
    assert list(cells) == ["rocq", "Triton"]
    for kilocycles, share, launches in cells.values():
        # The weights of both layers, at 640 GB/s and 2.92 GHz.
        assert kilocycles * share / 100 == pytest.approx(2 * 2048**2 / 640 * 2.92 / 1000, rel=0.05)
        assert share < 100
        # Each layer quantizes, and then multiplies.
        assert launches >= 4


def test_a_peer_that_is_wrong_is_refused(run, monkeypatch):
    right = Matmul.operands

    def wrong(matmul):
        operands = right(matmul)
        return dataclasses.replace(operands, exact=operands.exact * 1.02)

    monkeypatch.setattr(Matmul, "operands", wrong)
    with pytest.raises(SystemExit, match=r"Triton with .* is wrong by"):
        run("FP8 per row")
