"""Every op beside PyTorch's, or those named: `python benchmarks/bench_ops.py relu conv2d`.

Small inputs are the first that `verify` draws from the op's spec. Both libraries get the same
arrays, in single precision, and may use the threads that the environment allows. Small
calls are timed once they are hot; `OPWRIGHT_REPLAY=never` shows what they cost before that.
"""

import sys
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from timing import against_torch, best_apart, best_times, table, verdict, warmed

import opwright as ow
from opwright.runtime.core.dtypes import is_inexact
from opwright.runtime.core.tracing import flatten, map_tensors

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from peers import workloads  # noqa: E402
from peers.library import OPS  # noqa: E402

# Their gradients on large inputs are to stay within three times PyTorch's.
HEAVY = """
    conv2d conv2d_transpose conv3d depthwise_conv2d pool2d pool3d max_pool2d_with_index
    scatter scatter_nd_add index_add index_put put_along_axis embedding
""".split()


class Row(NamedTuple):
    name: str
    inputs: str
    ours: float
    theirs: float | None

    @property
    def speed(self):
        return self.theirs / self.ours if self.theirs else None


def our_call(case, tracked):
    # Both libraries are asked for the same gradients.
    constant = [case.op.inputs[at] for at in workloads.CONSTANT.get(case.op.name, ())]

    def tensors(p, value):
        is_tracked = tracked and p.differentiable and p not in constant

        def tensor(array):
            needed = is_tracked and is_inexact(array.dtype)
            return ow.tensor(np.array(array, order="C"), requires_grad=needed)

        return map_tensors(tensor, [value])[0]

    inputs = list(map(tensors, case.op.inputs, case.inputs))
    return partial(case.op.function, *inputs, *case.attrs), inputs


def with_backward(library, call, inputs, position):
    """A function that runs `call` and the gradient of one result, if that has one."""
    leaves = [each for each in flatten(inputs) if each.requires_grad]
    result = call()
    is_several = isinstance(result, tuple | list)
    out = result[position] if is_several else result
    if not getattr(out, "requires_grad", False):
        return None
    grad = library.tensor(np.ones_like(out.detach().numpy()))

    def step():
        for leaf in leaves:
            leaf.grad = None
        (call()[position] if is_several else call()).backward(grad)

    return step


def calls(case, tracked):
    """Our call, then PyTorch's if it has one. Nothing, for a gradient that we lack."""
    name = case.op.name
    if tracked and name.endswith("_"):
        return []
    ours = our_call(case, tracked)
    theirs = workloads.runs_in_torch(case) and workloads.counterpart(case, tracked)
    if not tracked:
        return [ours[0], theirs[0]] if theirs else [ours[0]]
    # Of several results, the one that a model would go on with.
    step = with_backward(ow, *ours, name in ("cross_entropy_with_softmax", "svd"))
    if not step:
        return []
    try:
        other = theirs and with_backward(torch, *theirs, name in ("slogdet", "svd"))
        return [step, other] if other and not other() else [step]
    except RuntimeError:  # PyTorch has no gradient for it
        return [step]


def python_lines(function):
    """The lines that a call runs: the fewer of two, since one may build a plan."""
    counts = []

    def trace(frame, event, argument):
        counts[-1] += event == "line"
        return trace

    for _ in range(2):
        counts.append(0)
        sys.settrace(trace)
        function()
        sys.settrace(None)
    return min(counts)


def row(case, functions, timer):
    shapes = ["x".join(map(str, a.shape)) or "0-d" for a in flatten(case.inputs)]
    ours, *theirs = (
        against_torch(timer, *functions) if functions[1:] else timer(*functions)
    )
    return Row(case.op.name, " ".join(shapes[:3]), ours, theirs[0] if theirs else None)


def show(title, rows):
    """The rows with the lowest speed first, and then the slowest that stand alone."""
    rows = sorted(rows, key=lambda row: (row.speed or np.inf, -row.ours))
    header = "op", "inputs", "Opwright µs", "PyTorch µs", "speed"
    cells = [
        (
            r.name,
            r.inputs,
            r.ours * 1e6,
            r.theirs * 1e6 if r.theirs else "",
            r.speed or "",
        )
        for r in rows
    ]
    table(title, header, cells)


def main(names):
    modes = {False: "forward", True: "forward and backward"}
    rows = {(size, tracked): [] for size in ("Small", "Large") for tracked in modes}
    lines, only_small = {}, []
    for name in names:
        small = workloads.small(OPS[name])
        large = workloads.large(small)
        only_small += [] if large else [name]
        for tracked in modes:
            if functions := calls(small, tracked):
                warmed(functions[0])
                timer = partial(best_times, seconds=0.02)
                rows["Small", tracked].append(row(small, functions, timer))
            if large and (functions := calls(large, tracked)):
                rows["Large", tracked].append(row(large, functions, best_apart))
                elements = max(a.size for a in flatten(large.inputs + large.outputs))
                lines[name] = python_lines(functions[0]) / elements
    for (size, tracked), found in rows.items():
        show(f"{size} inputs, {modes[tracked]}", found)
    for (size, tracked), found in rows.items():
        if speeds := [each.speed for each in found if each.speed]:
            what = (
                f"{size} inputs, {modes[tracked]}, geometric mean of {len(speeds)} ops"
            )
            if size == "Small":
                verdict(what, speeds, 1.5)
            else:
                print(f"\n{what}: {np.exp(np.mean(np.log(speeds))):.2f}")
    for each in rows["Large", True]:
        if each.name in HEAVY:
            what = f"Large {each.name} with its gradient, times PyTorch's"
            verdict(what, [1 / each.speed], 3, at_most=True)
    if lines:
        # A loop over elements would run at least one line for each.
        most = max(lines, key=lines.get)
        what = f"Most lines of Python for each element of a large input, in {most}"
        verdict(what, [lines[most]], 0.5, at_most=True)
    if only_small:
        print(f"\nNo large input was found for: {', '.join(only_small)}")


if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if name not in OPS]:
        sys.exit(f"no such op: {', '.join(unknown)}")
    warnings.filterwarnings("ignore", module="torch")
    main(sys.argv[1:] or list(OPS))
