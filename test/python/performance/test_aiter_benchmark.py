"""The benchmark of AITER's kernels, on a checkout that holds one kernel of our own."""

import sys

import aiter
import pytest
from emulator.kernels import compile_hip

# With the arguments of AITER's bf16 GEMMs.
GEMM = """
struct alignas(16) Slot { union { bf16 *data; int value; }; };
struct Arguments { Slot out, c, a, b, unused[10], m, n, k, rest[4]; };
KERNEL gemm(Arguments args) {
  int row = __builtin_amdgcn_workgroup_id_y() * 16 + THREAD / 16, column = GROUP * 16 + THREAD % 16;
  if (row >= args.m.value) return;
  float sum = 0;
  for (int k = FIRST; k < args.k.value; ++k)
    sum += f32(args.a.data[row * args.k.value + k]) * f32(args.b.data[column * args.k.value + k]);
  args.out.data[row * args.n.value + column] = sum;
}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(first):
        family = tmp_path / "hsa/gfx942/bf16gemm"
        family.mkdir(parents=True)
        table = "knl_name,co_name,tileM,tileN,bPreshuffle,splitK\ngemm,gemm.co,16,16,0,0\n"
        (family / "table.csv").write_text(table)
        (family / "gemm.co").write_bytes(compile_hip(GEMM, "gfx942", f"-DFIRST={first}"))
        aiter.main()

    monkeypatch.setattr(sys, "argv", ["aiter", str(tmp_path)])
    monkeypatch.setattr(aiter, "GROUPS", [g for g in aiter.GROUPS if g.family == "bf16gemm"])
    return run


def test_a_right_kernel_is_counted(run, capsys):
    run(first=0)
    assert "| bf16 GEMM | gfx942 | 1 | 1 |" in capsys.readouterr().out


def test_a_wrong_kernel_fails(run):
    with pytest.raises(SystemExit, match=r"gemm\.co: error"):
        run(first=8)


def test_another_folder_is_refused(run, capsys):
    with pytest.raises(SystemExit):
        aiter.main()
    assert "is no checkout of AITER" in capsys.readouterr().err
