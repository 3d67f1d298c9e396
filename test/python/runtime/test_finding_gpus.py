"""Which HIP is loaded, and which device `auto` stands for."""

import os
import subprocess
import sys

import numpy as np
import plans
import pytest
from environment import BUILD, ROOT

import rocq
from rocq._devices import default_target

STAND_IN = BUILD / "lib" / "librocq_stand_in_hip.so"
EXAMPLES = ROOT / "examples"
# Answers the question for the driver's file as a machine with or without a GPU would.
DRIVER = """
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int access(const char *path, int mode) {
  if (strcmp(path, "/dev/kfd") == 0)
    path = getenv("KFD");
  return faccessat(AT_FDCWD, path, mode, 0);
}"""


@pytest.fixture(scope="module")
def hsaco():
    return plans.hsaco(plans.twice())


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "driver.so"
    command = ["clang", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    return path


@pytest.fixture
def choose(driver, tmp_path):
    """Opens `auto` twice in a new process, which finds packages and ROCm in `tmp_path` first."""

    def choose(chips="", has_driver=False, **more):
        script = "from rocq._devices import *; print(open_device('auto').name); open_device('auto')"
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ROCQ_")} | {
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {driver}",
            "KFD": "/" if has_driver else "/absent",
            "PYTHONPATH": f"{tmp_path}:{os.environ['PYTHONPATH']}",
            "ROCM_PATH": str(tmp_path),
            "ROCQ_STAND_IN_CHIPS": chips,
            **more,
        }
        command = [sys.executable, "-c", script]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        return done.stdout.strip(), done.stderr

    return choose


def install(path):
    path.parent.mkdir(parents=True)
    path.symlink_to(STAND_IN)
    (path.parents[1] / "__init__.py").write_text("raise SystemExit('this is not to be imported')")


@pytest.mark.parametrize("library", ["", str(STAND_IN)], ids=["no HIP", "HIP"])
def test_a_machine_without_a_gpu_falls_back_and_says_so_once(choose, library):
    device, said = choose(ROCQ_HIP_LIBRARY=library)
    assert device == "emulator"
    assert said.count("this machine has no AMD GPU, so kernels run on the emulator") == 1


def test_a_gpu_that_hip_does_not_reach_is_an_error(choose):
    device, said = choose(has_driver=True, ROCQ_HIP_LIBRARY=str(STAND_IN))
    assert not device
    assert "has an AMD GPU, but HIP finds none" in said


def test_a_gpu_without_hip_is_an_error(choose):
    device, said = choose(has_driver=True)
    assert not device
    assert "cannot find HIP; install ROCm" in said


def test_a_broken_hip_is_an_error(choose, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libamdhip64.so.7").write_text("cut short")
    device, said = choose()
    assert not device
    assert "cannot load HIP" in said and "libamdhip64.so.7: file too short" in said


def test_finds_the_hip_of_pytorch(choose, tmp_path):
    install(tmp_path / "torch" / "lib" / "libamdhip64.so")
    assert choose("gfx942") == ("hip:0", "")


def test_finds_rocm_from_pip(choose, tmp_path):
    install(path := tmp_path / "_rocm_sdk_core" / "lib" / "libamdhip64.so.7")
    (tmp_path / "rocm_sdk.py").write_text(
        f"def find_libraries(name): return [{{'amdhip64': '{path}'}}[name]]"
    )
    assert choose("gfx942") == ("hip:0", "")


@pytest.mark.parametrize("device", ["auto", "hip:0"])
@pytest.mark.parametrize(
    ("library", "message"),
    [
        ("/absent/libamdhip64.so", "cannot load HIP .*absent"),
        ("libm.so.6", "needs ROCm 6 or later"),
    ],
)
def test_names_an_unusable_library(hip, hsaco, monkeypatch, device, library, message):
    monkeypatch.setenv("ROCQ_HIP_LIBRARY", library)
    with pytest.raises(RuntimeError, match=message):
        rocq.Program(hsaco, device=device)([1.0])


def test_a_hip_that_cannot_count_its_gpus_is_an_error(hip, hsaco):
    hip.standInFail(b"hipGetDeviceCount", 1, 35)
    with pytest.raises(RuntimeError, match="hipGetDeviceCount failed"):
        rocq.Program(hsaco)([1.0])


def test_a_gpu_of_another_chip_is_an_error(hip, hsaco):
    hip.standInReset(b"gfx950,gfx1036")
    message = "is for gfx942, but hip:0 is a gfx950 and hip:1 is a gfx1036.*ROCQ_DEVICE=emulator"
    with pytest.raises(RuntimeError, match=message):
        rocq.Program(hsaco)([1.0])
    assert rocq.Program(hsaco).emulate([1.0]).outputs[0] == 2


def test_passes_over_the_gpu_of_a_processor(hip):
    hip.standInReset(b"gfx1036,gfx1201")
    assert default_target("auto") == "gfx1201:units=32"
    hip.standInReset(b"gfx1036")
    with pytest.raises(
        RuntimeError, match="compiles for no GPU of this machine: hip:0 is a gfx1036"
    ):
        default_target("auto")


def test_the_environment_chooses_for_auto(hip, hsaco, monkeypatch):
    monkeypatch.setenv("ROCQ_DEVICE", "emulator")
    assert rocq.Program(hsaco).device == "emulator"
    assert rocq.Program(hsaco, device="hip:1").device == "hip:1"


def test_names_a_wrong_chip(hip, hsaco):
    with pytest.raises(ValueError, match="compiled for gfx942, but hip:0 is a gfx1201"):
        rocq.Program(hsaco, device="hip:0")([1.0])


def test_names_a_missing_gpu(hip, hsaco):
    with pytest.raises(RuntimeError, match="there is no hip:2: HIP finds 2 GPUs"):
        rocq.Program(hsaco, device="hip:2")([1.0])


@pytest.mark.parametrize(
    ("chips", "device"), [(b"gfx942", "emulator"), (b"gfx942,gfx1036,gfx942", "hip:0")]
)
def test_the_ranks_of_one_process_take_the_gpus_of_their_chip(hip, chips, device):
    hip.standInReset(chips)
    source = """func.func @sum(%x: tensor<64xf16>) -> tensor<64xf16> {
      %y = rocq.all_reduce %x ranks = 2 : tensor<64xf16>
      return %y : tensor<64xf16>
    }"""
    program = rocq.compile(source, "gfx942")
    assert program.device == device
    assert (program(np.full((2, 64), 1.5, np.float16)) == 3).all()


def test_the_example_of_collectives_runs_with_one_gpu(hip, monkeypatch):
    monkeypatch.setenv("ROCQ_STAND_IN_CHIPS", "gfx950")
    command = [sys.executable, EXAMPLES / "tensor_parallel_mlp.py", "--ranks", "2"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "ranks agree" in done.stdout
    assert "2 ranks need a GPU each, and this machine has 1" in done.stderr
