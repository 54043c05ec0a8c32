"""One loop IR on other machines: older x86-64, AArch64 and CUDA."""

import ctypes
import itertools
import shutil
import subprocess
from functools import partial

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.compiler import targets
from opwright.runtime.compiler.cpu import backend as cpu
from opwright.runtime.compiler.cuda import backend as cuda
from opwright.runtime.compiler.cuda.emit import OPTIONS, PRELUDE, emit
from opwright.runtime.compiler.executable import Executable
from opwright.runtime.native.machine import Machine, host
from opwright.runtime.native.threads import TASKS

rng = np.random.default_rng(0)
X, Y = rng.uniform(-3, 3, (2, 70, 37)).astype("float32")
N = rng.integers(-9, 9, (2, 300))
FUNCTIONS = ow.exp, ow.expm1, ow.tanh, ow.erf, ow.erfc, ow.sin, ow.cos


def elementary(x):
    return [f(x) for f in FUNCTIONS] + [ow.log(abs(x)), ow.log1p(abs(x)), abs(x) ** x]


def mixed(a, b):
    small, half = a.cast("int8"), b.cast("bfloat16") / 7
    whole = [
        a // b,
        a % b,
        small * small * small,
        a << b,
        ow.argmax(a, 0),
        (a > b).max(),
    ]
    return [*whole, (half * half).cast("float32"), (a / 4).cast("int16"), a / 3 % 2]


CASES = [
    (elementary, X),
    (elementary, X.astype("float64")),
    (mixed, *N),
    (lambda x: [ow.softmax(x), ow.softmax(x, 0)], X),
    (ow.grad(lambda x, w, y: (ow.layer_norm(x, w, w) * y).sum(), (0, 1)), X, Y[0], Y),
    (lambda x, y: [x.T * y.reshape([37, 70]), x[::-1, ::-1] + 1, x[:, ::2] * 2], X, Y),
    (lambda x, at: [(x * 2)[at], x[0][at] + 1], X, N[0]),
    (lambda x: [x.sum(), x.min()], rng.uniform(size=70_000)),
]


def check(target, device="cpu"):
    for f, *arrays in CASES:
        got = ow.jit(f, target)(*[ow.tensor(each, device=device) for each in arrays])
        for a, b in zip(got, f(*map(ow.asarray, arrays)), strict=True):
            bound = {"float32": 1e-5, "float64": 1e-13}.get(a.dtype.name, 0)
            np.testing.assert_allclose(a.numpy(), b.numpy(), bound, bound, strict=True)


def add_target(monkeypatch, backend):
    monkeypatch.setitem(targets.TARGETS, "test", partial(Executable, backend))


def kernels_for(monkeypatch, backend):
    """The kernels of every case, and one for `float16`."""
    found = {}
    add_target(monkeypatch, backend._replace(code=lambda k, _: found.setdefault(k, "")))
    for f, *arrays in [*CASES, (lambda x: x * x + 1, X.astype("float16"))]:
        ow.jit(f, "test").explain(*arrays, code="source")
    return list(found)


@pytest.mark.parametrize(
    ("name", "features"), [("haswell", "+avx2,+fma,+f16c"), ("x86-64", "+sse2")]
)
def test_older_processors(name, features, monkeypatch):
    if not all(host().has(each[1:]) for each in features.split(",")):
        pytest.skip(f"this processor cannot run code for {name}")
    add_target(monkeypatch, cpu.backend(Machine(host().triple, name, features)))
    check("test")


def test_aarch64_code_compiles_to_vector_instructions(monkeypatch):
    backend = cpu.backend(Machine("aarch64-unknown-linux-gnu", "generic", "+neon"))
    texts = [backend.code(kernel, True) for kernel in kernels_for(monkeypatch, backend)]
    assert "fmla" in texts[0] and ".4s" in texts[0] and ".2d" in texts[1]


def cuda_on_host():
    return cuda.backend("cpu")._replace(
        allocator=lambda *meta: partial(np.empty, *meta)
    )


def test_cuda_kernels_compile(monkeypatch):
    """With NVRTC, which is what CuPy compiles them with. It needs no GPU."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="CUDA is not installed")
    kernels = kernels_for(monkeypatch, cuda_on_host())
    texts = [emit(kernel, f"k{at}") for at, kernel in enumerate(kernels)]
    source = (PRELUDE + "".join(texts)).encode()
    options = [each.encode() for each in (*OPTIONS, "-arch=sm_80")]
    _, program = nvrtc.nvrtcCreateProgram(source, b"all.cu", 0, [], [])
    [status] = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    binary = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, binary)
    nvrtc.nvrtcDestroyProgram(program)
    assert all(f".text.k{at}\0".encode() in binary for at in range(len(texts)))


# CUDA's model in C++: the threads of a block take turns, from one barrier to the next.
SIMULATOR = """
#include <math.h>
#include <string.h>
#include <ucontext.h>
#define __global__
#define __device__
#define __launch_bounds__(n)
#define __shared__ static
#define asm(...)
static struct { unsigned x; } blockIdx, threadIdx;
static long long min(long long a, long long b) { return a < b ? a : b; }
static ucontext_t scheduler, contexts[256];
static char stacks[256][16384];
static int waiting;
static void** p;
static void __syncthreads() { ++waiting; swapcontext(&contexts[threadIdx.x], &scheduler); }
extern "C" void launch(void (*kernel)(), unsigned blocks, unsigned threads, void** args) {
  p = args;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (unsigned at = 0; at < threads; ++at) {
      getcontext(&contexts[at]);
      contexts[at].uc_stack = {stacks[at], 0, sizeof stacks[at]};
      contexts[at].uc_link = &scheduler;
      makecontext(&contexts[at], kernel, 0);
    }
    do for (waiting = threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x)
      swapcontext(&scheduler, &contexts[threadIdx.x]);
    while (waiting);
  }
}
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_cuda_kernels_are_right_in_a_simulator(monkeypatch, tmp_path):
    kernels, source = kernels_for(monkeypatch, cuda_on_host()), SIMULATOR + PRELUDE
    for at, kernel in enumerate(kernels):
        text = emit(kernel, f"k{at}")
        types = [
            x.rpartition(" ")[0]
            for x in text.split(f"k{at}(")[1].split(")")[0].split(", ")
        ]
        given = ", ".join(
            f"({kind})p[{n}]" for kind, n in zip(types, itertools.count())
        )
        source += f'{text}extern "C" void run{at}() {{ k{at}({given}); }}\n'
    (tmp_path / "all.cpp").write_text(source)
    command = ["g++", "-shared", "-fPIC", "-w", "all.cpp", "-o", "all.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "all.so"))

    def run(launch, *arrays):
        arrays = np.array(launch.table), *arrays
        pointers = (ctypes.c_void_p * len(arrays))(
            *[each.ctypes.data for each in arrays]
        )
        kernel = library[f"run{kernels.index(launch.kernel)}"]
        library.launch(kernel, launch.table[TASKS], launch.kernel.lanes, pointers)

    add_target(monkeypatch, cuda_on_host()._replace(prepare=lambda x: partial(run, x)))
    check("test")


def test_cuda_source_needs_no_gpu():
    f = ow.jit(ow.softmax, target="cuda")
    assert "__global__" in f.explain(
        ow.TensorMeta((8, 99), device="cuda"), code="source"
    )
    with pytest.raises(ow.DeviceError, match="needs tensors on a cuda device"):
        f(X)


def test_cuda_kernels_run_on_a_gpu():
    try:
        ow.tensor(1.0, device="cuda")
    except ow.DeviceError as error:
        pytest.skip(f"there is no GPU: {error}")
    check(None, "cuda")
