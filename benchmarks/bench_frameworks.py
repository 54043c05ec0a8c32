"""Formula ops in PyTorch and JAX, beside the same expressions written by hand."""

import importlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from timing import best_times, table, verdict

from opwright.codegen.cli.main import main

SPEC = """
- op: soft_clip
  args: (Tensor x, float limit = 2.0)
  output: Tensor(out)
  check: limit > 0
  formula: limit * tanh(x / limit)

- op: energy
  args: (Tensor x)
  output: Tensor(out)
  formula: mean(x * x, -1)

- op: gate
  args: (Tensor x)
  output: Tensor(out)
  formula: softmax(x) * sigmoid(x)
"""
SHAPES = (4, 4), (256, 1024)

Function = Callable[[Any], Any]
BY_HAND: dict[str, dict[str, Function]] = {
    "torch": {
        "soft_clip": lambda x, limit=2.0: limit * torch.tanh(x / limit),
        "energy": lambda x: torch.mean(x * x, -1),
        "gate": lambda x: torch.softmax(x, -1) * torch.sigmoid(x),
    },
    "jax": {
        "soft_clip": lambda x, limit=2.0: limit * jnp.tanh(x / limit),
        "energy": lambda x: jnp.mean(x * x, -1),
        "gate": lambda x: jax.nn.softmax(x) * jax.nn.sigmoid(x),
    },
}


def in_torch(f: Function, data: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    x, leaf = torch.tensor(data), torch.tensor(data, requires_grad=True)
    compiled = torch.compile(lambda x: f(x), fullgraph=True, dynamic=False)
    yield "eager", lambda: f(x)
    yield "gradient", lambda: torch.autograd.grad(f(leaf).sum(), leaf)
    yield "compiled", lambda: compiled(x)


def in_jax(f: Function, data: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    x, compiled = jnp.asarray(data), jax.jit(f)
    gradient = jax.jit(jax.grad(lambda x: f(x).sum()))
    yield "eager", lambda: f(x).block_until_ready()
    yield "compiled", lambda: compiled(x).block_until_ready()
    yield "compiled gradient", lambda: gradient(x).block_until_ready()


def compare(target: str, ways: Any) -> None:
    ops, rows = importlib.import_module(f"bench_portable.{target}"), []
    for name, by_hand in BY_HAND[target].items():
        for shape in SHAPES:
            data = np.random.default_rng(0).normal(size=shape).astype("float32")
            torch.compiler.reset()
            pairs = zip(
                ways(getattr(ops, name), data), ways(by_hand, data), strict=True
            )
            for (way, ours), (_, theirs) in pairs:
                np.testing.assert_allclose(ours(), theirs(), rtol=1e-4, atol=1e-6)
                mine, other = best_times(ours, theirs)
                rows.append([name, shape, way, mine * 1e6, other * 1e6, mine / other])
    header = ["op", "shape", "run", "ours µs", "by hand µs", "ratio"]
    table(f"Formula ops in {target}", header, rows)
    ratios = [row[-1] for row in rows]
    verdict(f"{target}, ours over by hand", ratios, 1.2, at_most=True)
    verdict(f"{target}, the worst case", [max(ratios)], 1.2, at_most=True)


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "ops.yaml").write_text(SPEC)
    paths = [f"{folder}/ops.yaml", "--out", f"{folder}/bench_portable"]
    assert main(["generate", *paths, "--target", "torch", "--target", "jax"]) == 0
    sys.path.insert(0, folder)
    compare("torch", in_torch)
    compare("jax", in_jax)
