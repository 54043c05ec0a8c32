"""A user's small kernel op, beside the same op through `torch.library.custom_op`."""

import importlib
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from timing import best_times, table, verdict

import opwright as ow
from opwright.codegen.cli.main import main

SPEC = """
- op: by_expr
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  kernel: {expr: x * y}
  backward: by_expr_grad
- backward_op: by_expr_grad
  forward: by_expr
  formula: {x_grad: out_grad * y, y_grad: out_grad * x}

- op: by_func
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  infer_meta: {shape: "x[...], y[...] -> out[...]", dtype: x}
  kernel: {func: product}
  backward: by_func_grad
- backward_op: by_func_grad
  forward: by_func
  formula: {x_grad: out_grad * y, y_grad: out_grad * x}
"""
KERNELS = "def product(xp, x, y):\n    return x * y\n"


@torch.library.custom_op("bench::product", mutates_args=())
def product(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return x * y


product.register_autograd(
    lambda ctx, grad: (grad * ctx.saved_tensors[1], grad * ctx.saved_tensors[0]),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


def build(folder):
    (folder / "mine").mkdir()
    (folder / "mine/kernels.py").write_text(KERNELS)
    (folder / "ops.yaml").write_text(SPEC)
    assert main(["generate", f"{folder}/ops.yaml", "--out", f"{folder}/mine"]) == 0
    sys.path.insert(0, str(folder))
    return importlib.import_module("mine")


def measure(ours, recorded):
    """Microseconds for one call of ours and of PyTorch's, on 16 elements."""
    arrays = np.random.default_rng(0).random((2, 16), "float32")
    x, y = (ow.tensor(each, requires_grad=recorded) for each in arrays)
    a, b = (torch.tensor(each, requires_grad=recorded) for each in arrays)
    np.testing.assert_array_equal(ours(x, y).numpy(), product(a, b).detach().numpy())
    times = best_times(lambda: ours(x, y), lambda: product(a, b), seconds=0.3)
    return [each * 1e6 for each in times]


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        mine = build(Path(folder))
        rows = [
            (kernel, "yes" if recorded else "no", *measure(op, recorded))
            for kernel, op in (("expr", mine.by_expr), ("func", mine.by_func))
            for recorded in (False, True)
        ]
    table(
        "A user's op",
        ("kernel", "requires_grad", "Opwright µs", "custom_op µs", "ratio"),
        [(*row, row[3] / row[2]) for row in rows],
    )
    slowest = min(row[3] / row[2] for row in rows)
    verdict("The slowest case, against torch.library.custom_op", [slowest], 5)
