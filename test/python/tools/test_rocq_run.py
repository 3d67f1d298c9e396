import io
import os
import resource
import signal
import subprocess
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import plans
import pytest
import reference

import rocq
from rocq._run import main

X = np.arange(100, dtype=np.float32)
OLD = b"an earlier result"


@pytest.fixture(scope="module")
def programs():
    quantized = "!rocq.tensor<?x64, mxfp4>"

    def compile(given, op, result):
        body = f"%y = rocq.{op} %x : {given} -> {result}\nreturn %y : {result}"
        return rocq.compile(f"func.func @f(%x: {given}) -> {result} {{ {body} }}", "gfx950").hsaco

    overrun = plans.twice()
    overrun["launches"][0]["arguments"][1]["bytes"] = 8
    missing = plans.twice()
    missing["launches"][0]["kernel"] = "absent"
    small = plans.diamond()
    small["buffers"][5]["bytes"] = 8
    both = plans.plan(
        [plans.launch("twice", 0, 1), plans.launch("twice", 1, 2)],
        buffers=[{"kind": "result", "index": 1, "part": 0}],
    )
    both["results"] *= 2
    peers = [{"kind": "peer", "distance": distance} for distance in range(2)]
    described = {
        "twice": plans.twice(),
        "diamond": plans.diamond(),
        "ranks": plans.plan([plans.launch("twice", 0, 1)], buffers=peers),
        "both": both,
        "overrun": overrun,
        "missing": missing,
        "small": small,
    }
    return {name: plans.hsaco(plan) for name, plan in described.items()} | {
        "quantize": compile("tensor<?x64xbf16>", "quantize", quantized),
        "dequantize": compile(quantized, "dequantize", "tensor<?x64xbf16>"),
    }


@pytest.fixture(autouse=True)
def folder(programs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROCQ_DEVICE", "emulator")
    for name, hsaco in programs.items():
        Path(f"{name}.hsaco").write_bytes(hsaco)
    np.save("x.npy", X)
    Path("y.npy").write_bytes(OLD)


def run(program, *inputs, output="y.npy", flags=()):
    return main([f"{program}.hsaco", "--input", *inputs, "--output", output, *flags])


def test_is_a_program_that_names_its_device():
    os.rename("x.npy", "dépôt à x.npy")
    command = ["rocq-run", "diamond.hsaco", "--input", "dépôt à x.npy", "--input", "dépôt à x.npy"]
    assert subprocess.check_output([*command, "--output", "é y.npy"]) == b"device: emulator\n"
    np.testing.assert_array_equal(np.load("é y.npy"), 6 * X)


def test_prints_the_counters_of_each_launch(capsys):
    assert run("diamond", "x.npy", "x.npy", flags=["--stats", "--seed", "3"]) == 0
    output = capsys.readouterr().out
    assert output.count("preparation twice, grid 2x1x1") == 1
    assert output.count("launch twice, grid 2x1x1") == 2
    assert "result 0" in output.partition("launch add")[2]


def test_runs_and_times_on_a_gpu(hip, capsys):
    assert run("twice", "x.npy", flags=["--device", "hip:1", "--stats"]) == 0
    assert capsys.readouterr().out == "device: hip:1\n10.0 microseconds a call\n"
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X)


def test_files_have_a_leading_axis_of_ranks(capsys):
    np.save("x.npy", X.reshape(2, 50))
    assert run("ranks", "x.npy", flags=["--stats"]) == 0
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X.reshape(2, 50))
    assert "rank 1, all launches" in capsys.readouterr().out


ROWS = np.random.default_rng(0).normal(size=(3, 64)).astype(ml_dtypes.bfloat16)
PLAIN = ROWS.astype(np.float32)


@pytest.mark.parametrize(
    ("array", "version"),
    [
        (PLAIN, (1, 0)),
        (PLAIN, (2, 0)),
        (PLAIN, (3, 0)),
        (np.asfortranarray(PLAIN), None),
        (PLAIN.astype(">f4"), None),
        (np.asfortranarray(PLAIN.astype(">f8")), None),
        (PLAIN.astype(np.float64) * (1 + 2**-12), None),
        (ROWS, None),
    ],
    ids=["v1", "v2", "v3", "fortran", "big-endian", "all-at-once", "rounded", "bfloat16"],
)
def test_reads_arrays_as_they_are_saved(array, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    assert run("quantize", "x.npy", output="q.safetensors:q") == 0
    assert run("dequantize", "q.safetensors:q") == 0
    y = np.load("y.npy")
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y, reference.round_trip(PLAIN, "mxfp4"))


def test_reads_a_tensor_of_a_gguf_file():
    kind = gguf.GGMLQuantizationType.MXFP4
    blocks = gguf.quantize(PLAIN, kind)
    writer = gguf.GGUFWriter("model.gguf", "llama")
    writer.add_tensor("blk.0.weight", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert run("dequantize", "model.gguf:blk.0.weight") == 0
    np.testing.assert_array_equal(np.load("y.npy"), gguf.dequantize(blocks, kind))


def test_ranks_multiply_their_own_quantized_weights_and_sum():
    source = """
    func.func @f(%x: tensor<?x64xbf16>, %w: !rocq.tensor<8x64, mxfp4> {rocq.weight})
        -> !rocq.tensor<?x8, mxfp8_e4m3> {
      %p = rocq.matmul %x, %w : tensor<?x64xbf16>, !rocq.tensor<8x64, mxfp4> -> tensor<?x8xbf16>
      %y = rocq.all_reduce %p ranks = 2 codec = none : tensor<?x8xbf16>
      %q = rocq.quantize %y : tensor<?x8xbf16> -> !rocq.tensor<?x8, mxfp8_e4m3>
      return %q : !rocq.tensor<?x8, mxfp8_e4m3>
    }"""
    Path("sum.hsaco").write_bytes(rocq.compile(source, "gfx950").hsaco)
    random = np.random.default_rng(0)
    x, w = (random.integers(-1, 2, (2, rows, 64)).astype(np.float32) for rows in (3, 8))
    np.save("x.npy", x)
    rocq.save("w.safetensors", {"w": rocq.quantize(w, "mxfp4")})
    assert run("sum", "x.npy", "w.safetensors:w", output="y.safetensors:y") == 0
    expected = reference.round_trip((x @ w.swapaxes(1, 2)).sum(0), "mxfp8_e4m3")
    np.testing.assert_array_equal(rocq.load("y.safetensors")["y"].dequantize(), [expected] * 2)


def test_rounds_f64_once():
    # Just above a tie of bf16, and beyond one of E2M1 only if it rounds up.
    x = np.full((1, 64), 2.5 + 2**-7 + 2**-40)
    x[0, ::32] = 6
    np.save("x.npy", x)
    assert run("quantize", "x.npy", output="q.safetensors:q") == 0
    assert rocq.load(Path("q.safetensors"))["q"].dequantize()[0, 1] == 3


def test_takes_no_rows():
    np.save("x.npy", PLAIN[:0])
    assert run("quantize", "x.npy", output="q.safetensors:q") == 0
    assert run("dequantize", "q.safetensors:q") == 0
    assert np.load("y.npy").shape == (0, 64)


def test_takes_and_gives_a_tensor_of_rank_0():
    source = """func.func @f(%x: tensor<bf16>) -> tensor<bf16> {
      %y = arith.addf %x, %x : tensor<bf16>
      return %y : tensor<bf16>
    }"""
    Path("scalar.hsaco").write_bytes(rocq.compile(source, "gfx942").hsaco)
    np.save("x.npy", 1.5)
    assert run("scalar", "x.npy") == 0
    assert np.load("y.npy").tolist() == 3


def test_works_in_a_pipeline():
    command = "rocq-run twice.hsaco --input /dev/fd/0 --output /dev/fd/1"
    done = subprocess.run(
        f"cat x.npy | {command} | {command} >> y.npy", shell=True, capture_output=True
    )
    assert done.stderr == 2 * b"device: emulator\n"
    assert Path("y.npy").read_bytes() == OLD + saved(4 * X)


@pytest.mark.parametrize("output", ["pipe.npy", "pipe.safetensors:y"])
def test_writes_into_a_named_pipe(output):
    path = Path(output.removesuffix(":y"))
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert run("twice", "x.npy", output=output) == 0
        assert reader.read().endswith((2 * X).tobytes())
    assert path.is_fifo()


def test_writes_through_a_link_and_keeps_the_permissions():
    os.symlink("y.npy", "link.npy")
    os.chmod("y.npy", 0o640)
    assert run("twice", "x.npy", output="link.npy") == 0
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X)
    assert Path("link.npy").is_symlink() and os.stat("y.npy").st_mode & 0o777 == 0o640


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def claiming(shape):
    file = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def assert_fails(capsys, message, *arguments, **options):
    before = set(os.listdir())
    assert run(*arguments, **options) == 1
    assert message in capsys.readouterr().err
    assert Path("y.npy").read_bytes() == OLD
    assert set(os.listdir()) == before


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "x.npy: not a readable .npy file"),
        (b"1,2,3\n4,5,6\n", "x.npy: not a readable .npy file: the magic string"),
        (saved(X)[:-4], "x.npy: the file is cut off: its array takes 400 bytes"),
        (saved(X).replace(b"'shape'", b"(((((((("[:7]), "x.npy: not a readable .npy file"),
        (claiming((2**50,)), f"takes {2**52} bytes, and it has 0"),
        (claiming((-1,)), "x.npy: not a readable .npy file"),
        (saved(np.array([{}])), "x.npy: not a readable .npy file: it holds pickled objects"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "x.npy: not a readable .npy file"),
        (b"\x93NUMPY\4" + saved(X)[7:], "it has version 4.0, and rocq reads 1 to 3"),
        (b"PK\3\4", "it is a zip archive"),
        (saved(np.zeros(2, "f4,f4")), "and not numbers"),
        (claiming((2**40,)).replace(b"<f4", b"|V0"), "and not numbers"),
        (saved(X[0]), "argument 0 has shape [], but the program takes [?]"),
        (saved(X + 1j), "x.npy: argument 0 must be float32, but is complex64"),
        (saved(X.reshape(4, 25)), "argument 0 has shape [4, 25], but the program takes [?]"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_names_a_faulty_array(capsys, contents, message):
    Path("x.npy").write_bytes(contents)
    assert_fails(capsys, message, "twice", "x.npy")


@pytest.mark.parametrize(
    ("arguments", "output", "message"),
    [
        ("absent x.npy", "y.npy", "absent.hsaco: No such file"),
        ("twice absent.npy", "y.npy", "absent.npy: No such file"),
        ("twice x.npy x.npy", "y.npy", "has 1 argument, but --input names 2"),
        ("twice x.npy", "absent/y.npy", "its folder does not exist"),
        ("twice x.npy", ".", "this is a folder"),
        ("twice x.npy", "/dev/full", "/dev/full: No space left on device"),
        ("both x.npy --output y.npy", "/dev/full", "/dev/full: No space left on device"),
        ("both x.npy --output /dev/full", "y.npy", "/dev/full: No space left on device"),
        ("both x.npy --output y.npy", "./y.npy", "two results would go to the same place"),
        ("twice x.npy", "y.safetensors:__metadata__", "y.safetensors: safetensors keeps the name"),
        ("twice /dev/zero", "y.npy", "/dev/zero: not a readable .npy file"),
        ("twice x.npy --device cuda", "y.npy", "unknown device 'cuda'"),
        ("twice x.npy --step-limit 0", "y.npy", "the step limit is 0"),
        ("ranks x.npy", "y.npy", "needs a leading axis of 2 ranks"),
        ("overrun x.npy", "y.npy", "bounds"),
        ("missing x.npy", "y.npy", "missing.hsaco: the plan is invalid"),
        ("small x.npy x.npy", "y.npy", "uses 400 bytes of workspace 5, which has 8"),
        ("dequantize x.npy", "y.npy", "comes from FILE.safetensors:NAME or FILE.gguf:NAME"),
        ("dequantize w.safetensors", "y.npy", "as in w.safetensors:NAME"),
        ("dequantize w.safetensors:v", "y.npy", "has no tensor 'v'"),
        ("dequantize w.safetensors:w", "y.npy", "QTensor of mxfp4, but is a QTensor of fp8"),
        ("quantize x.npy", "y.npy", "result 0 is quantized, so it goes to FILE.safetensors:NAME"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_the_earlier_file(capsys, arguments, output, message):
    rocq.save("w.safetensors", {"w": rocq.quantize(PLAIN, "fp8"), "x": X})
    assert_fails(capsys, message, *arguments.split(), output=output)


@pytest.mark.parametrize(
    ("contents", "message"),
    [(saved(X)[:-4], "takes 400 bytes, and it has 396"), (claiming((2**50,)), "and it has 0")],
    ids=["cut", "huge"],
)
def test_names_a_pipe_that_ends_early(capsys, contents, message):
    reader, writer = os.pipe()
    os.write(writer, contents)
    os.close(writer)
    assert_fails(capsys, message, "twice", f"/dev/fd/{reader}")
    os.close(reader)


def test_refuses_a_large_file_without_reading_it(capsys):
    os.truncate("twice.hsaco", 2**40)
    assert_fails(capsys, "twice.hsaco: the file is larger than the limit of 1024", "twice", "x.npy")


def test_messages_that_cannot_be_written_are_a_failure():
    command = "rocq-run twice.hsaco --input x.npy --output y.npy > /dev/full"
    done = subprocess.run(command, shell=True, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"rocq-run: error: No space left on device\n")
    assert Path("y.npy").read_bytes() == OLD


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_between_two_outputs_replaces_neither(capsys, monkeypatch, stop):
    def write(file, array):
        file.write(b"half")
        if array[1] == 4:
            signal.raise_signal(stop)

    monkeypatch.setattr(rocq._npy, "write", write)
    assert_fails(capsys, "interrupted", "both", "x.npy", "--output", "y.npy", output="z.npy")


def test_a_disk_that_fills_keeps_the_earlier_file():
    np.save("x.npy", np.zeros(4096, np.float32))
    before = set(os.listdir())
    result = subprocess.run(
        ["rocq-run", "twice.hsaco", "--input", "x.npy", "--output", "y.npy"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (1, "rocq-run: error: y.npy: File too large\n")
    assert Path("y.npy").read_bytes() == OLD
    assert set(os.listdir()) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_the_earlier_file(number):
    endless = plans.twice()
    endless["launches"][0]["grid"] = [2**25, 2**10, 1]
    Path("endless.hsaco").write_bytes(plans.hsaco(endless))
    before = set(os.listdir())
    command = ["rocq-run", "endless.hsaco", "--input", "x.npy", "--output", "y.npy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            child.send_signal(number)
            assert child.communicate(timeout=60)[1] == b"rocq-run: interrupted\n"
        finally:
            child.kill()
    assert child.returncode == 1
    assert Path("y.npy").read_bytes() == OLD
    assert set(os.listdir()) == before
