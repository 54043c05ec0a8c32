"""What a compiled function costs before it computes: its first result, and each call."""

import statistics
import subprocess
import sys
import time

import numpy as np
from bench_jit import LIBRARIES, WORKLOADS, adam, arguments, halves
from timing import best_times, table, verdict

NAMES = ["gelu", "softmax", "layer_norm", "cross_entropy", "adam", "broadcast"]


def first_results(library):
    """Seconds to the first result of each function, in a process that has made tensors."""
    runner = LIBRARIES[library]()
    scope = {"lib": runner.lib, "adam": adam, "halves": halves} | runner.names
    for name in NAMES:
        kinds, count = WORKLOADS[name][:2]
        text = f"lambda {', '.join('abcd'[: len(kinds)])}: {WORKLOADS[name][runner.column]}"
        tensors = list(map(runner.tensor, arguments(kinds, 256, 256)))
        start = time.perf_counter()
        result = runner.forward(eval(text, scope))(*tensors)
        print(f"{name},{time.perf_counter() - start}")
        if count:
            start = time.perf_counter()
            runner.gradient(eval(text, scope), count)(result, *tensors)
            print(f"{name} gradient,{time.perf_counter() - start}")


def compare_first_results():
    times = {}
    for library in ["Opwright", "jax.jit"] * 3:
        output = subprocess.check_output([sys.executable, __file__, library], text=True)
        for name, seconds in (line.split(",") for line in output.splitlines()):
            times.setdefault(name, {}).setdefault(library, []).append(float(seconds))
    rows = []
    for name, found in times.items():
        ours, theirs = (statistics.median(each) * 1e3 for each in found.values())
        rows.append((name, ours, theirs, ours / theirs))
    title = "Time to the first result. The first row also loads our compiler and LLVM"
    table(title, ("function", "Opwright ms", "jax.jit ms", "ratio"), rows)
    verdict("First result, geometric mean", [row[3] for row in rows], 0.5, at_most=True)


def compare_calls():
    import jax

    import opwright as ow

    x, rows = np.ones(4, "float32"), []
    cases = {
        "x * 2 + 1": (lambda x: x * 2 + 1, lambda t: [t(x)]),
        "x * y + z": (lambda x, y, z: x * y + z, lambda t: [t(x), t(x), t(x)]),
        "NumPy in": (lambda x: x * 2 + 1, lambda t: [x]),
        "a dict": (lambda p: p["w"] * p["b"], lambda t: [{"w": t(x), "b": t(x)}]),
        "two results": (lambda x, y: (x + y, (x * y).sum()), lambda t: [t(x), t(x)]),
    }
    for name, (f, given) in cases.items():
        calls = [
            eval("lambda: f(*x)", {"f": jit(f), "x": given(tensor)})
            for jit, tensor in ((ow.jit, ow.tensor), (jax.jit, jax.numpy.asarray))
        ]
        ours, theirs = best_times(*calls)
        rows.append((name, ours * 1e6, theirs * 1e6, ours / theirs))
    table(
        "A call on four elements",
        ("function", "Opwright µs", "jax.jit µs", "ratio"),
        rows,
    )
    verdict("A call, geometric mean", [row[3] for row in rows], 0.5, at_most=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        first_results(sys.argv[1])
    else:
        compare_first_results()
        compare_calls()
