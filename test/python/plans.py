"""Programs made without the compiler: a few kernels in LLVM IR, and any plan around them."""

import functools
import json
import subprocess
import tempfile
from pathlib import Path

# Each kernel works on the first n floats of its arguments.
_BODIES = {
    "twice": ("x, y", "%r = fadd float %x.v, %x.v"),
    "add": ("a, b, y", "%r = fadd float %a.v, %b.v"),
    # Adds to what `y` holds.
    "accumulate": ("x, y", "%old = load float, ptr addrspace(1) %y.p\n%r = fadd float %old, %x.v"),
    "clear": ("y", "%r = fadd float 0.0, 0.0"),
    # These two use the part of a peer's memory that lies a mebibyte in, clear of its header.
    "send": ("x, y", "%r = fadd float %x.v, 0.0"),
    "receive": ("x, y", "%r = fadd float %x.v, 0.0"),
}


def _kernel(name, pointers, body):
    names = pointers.split(", ")
    far = {"send": "y", "receive": "x"}.get(name)
    lines = [f"%far = add i32 %i, {2**18}"]
    lines += [
        f"%{p}.p = getelementptr float, ptr addrspace(1) %{p}, i32 {'%far' if p == far else '%i'}"
        for p in names
    ]
    lines += [f"%{p}.v = load float, ptr addrspace(1) %{p}.p" for p in names[:-1]]
    parameters = "".join(f"ptr addrspace(1) %{p}, " for p in names)
    newline = "\n"
    return f"""
define amdgpu_kernel void @{name}({parameters}i32 %n) "amdgpu-flat-work-group-size"="1,64" {{
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %base = mul i32 %group, 64
  %i = add i32 %base, %lane
  %inside = icmp ult i32 %i, %n
  br i1 %inside, label %work, label %end
work:
  {newline.join(lines)}
  {body}
  store float %r, ptr addrspace(1) %y.p
  br label %end
end:
  ret void
}}"""


def _through(command, data, source, target):
    with tempfile.TemporaryDirectory() as folder:
        for name, contents in zip(source, data, strict=True):
            Path(folder, name).write_bytes(contents)
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, target).read_bytes()


@functools.cache
def kernels(chip="gfx942"):
    source = "\n".join(_kernel(name, *rest) for name, rest in _BODIES.items()).encode()
    compile = ["llc", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={chip}", "-filetype=obj", "k.ll"]
    code = _through([*compile, "-o", "k.o"], [source], ["k.ll"], "k.o")
    return _through(["ld.lld", "-shared", "k.o", "-o", "k.so"], [code], ["k.o"], "k.so")


def hsaco(plan, chip="gfx942"):
    text = plan if isinstance(plan, str) else json.dumps(plan)
    command = ["llvm-objcopy", "--add-section", ".rocq.plan=plan", "k.so"]
    return _through(command, [kernels(chip), text.encode()], ["k.so", "plan"], "k.so")


def launch(kernel, *buffers, n="s0", **more):
    """Reads all of `buffers` but the last, and writes that."""
    accesses = ["read"] * (len(buffers) - 1) + ["write"]
    pointers = [
        {"buffer": buffer, "access": access, "bytes": ["mul", n, 4]}
        for buffer, access in zip(buffers, accesses, strict=True)
    ]
    return {
        "kernel": kernel,
        "arguments": [*pointers, {"i32": n}],
        "grid": [["ceildiv", n, 64], 1, 1],
        "block": [64, 1, 1],
        "stream": 0,
        "waits": [],
        **more,
    }


def plan(launches, *, inputs=1, buffers=(), preparations=(), weights=()):
    """Vectors of one length. The buffers are the arguments, the result, and then `buffers`."""
    vector = {"dtype": "f32", "shape": ["s0"]}
    return {
        "version": 1,
        "name": "example",
        "target": "mi300x",
        "arguments": [{**vector, "weight": i in weights} for i in range(inputs)],
        "results": [dict(vector)],
        "buffers": [
            *({"kind": "argument", "index": i, "part": 0} for i in range(inputs)),
            {"kind": "result", "index": 0, "part": 0},
            *buffers,
        ],
        "preparations": list(preparations),
        "launches": list(launches),
    }


def scratch(kind="workspace", **more):
    return {"kind": kind, "bytes": ["mul", "s0", 4], **more}


def twice():
    return plan([launch("twice", 0, 1)])


def diamond():
    """2x + 4w. The weight is doubled once, and again on a stream beside the doubling of x."""
    return plan(
        [
            launch("twice", 0, 4),
            launch("twice", 3, 5, stream=1),
            launch("add", 4, 5, 2, stream=2, waits=[0, 1]),
        ],
        inputs=2,
        weights=[1],
        buffers=[scratch("prepared"), scratch(), scratch()],
        preparations=[launch("twice", 1, 3)],
    )
