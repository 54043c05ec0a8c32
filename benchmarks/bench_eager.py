"""Eager calls beside PyTorch's, without gradients and with."""

from functools import partial

import numpy as np
import torch
from timing import against_torch, best_apart, best_times, table, verdict, warmed

import opwright as ow

# Each op as we spell it and as PyTorch does. x and y are n by n, and c is a mask.
CASES = {
    "add": ("ow.add(x, y)", "torch.add(x, y)"),
    "subtract": ("ow.subtract(x, y)", "torch.sub(x, y)"),
    "multiply": ("ow.multiply(x, y)", "torch.mul(x, y)"),
    "divide": ("ow.divide(x, y)", "torch.div(x, y)"),
    "elementwise_pow": ("ow.elementwise_pow(x, y)", "torch.pow(x, y)"),
    "scale": ("ow.scale(x, 2.5)", "torch.mul(x, 2.5)"),
    "sign": ("ow.sign(x)", "torch.sign(x)"),
    "tanh": ("ow.tanh(x)", "torch.tanh(x)"),
    "exp": ("ow.exp(x)", "torch.exp(x)"),
    "log": ("ow.log(x)", "torch.log(x)"),
    "sqrt": ("ow.sqrt(x)", "torch.sqrt(x)"),
    "relu": ("ow.relu(x)", "torch.relu(x)"),
    "maximum": ("ow.maximum(x, y)", "torch.maximum(x, y)"),
    "where": ("ow.where(c, x, y)", "torch.where(c, x, y)"),
    "equal": ("ow.equal(x, y)", "torch.eq(x, y)"),
    "not_equal": ("ow.not_equal(x, y)", "torch.ne(x, y)"),
    "less_than": ("ow.less_than(x, y)", "torch.lt(x, y)"),
    "less_equal": ("ow.less_equal(x, y)", "torch.le(x, y)"),
    "greater_than": ("ow.greater_than(x, y)", "torch.gt(x, y)"),
    "greater_equal": ("ow.greater_equal(x, y)", "torch.ge(x, y)"),
    "sum": ("ow.sum(x, 1)", "torch.sum(x, 1)"),
    "mean": ("ow.mean(x, 1)", "torch.mean(x, 1)"),
    "max": ("ow.max(x, 1)", "torch.amax(x, 1)"),
    "full": ("ow.full((n, n), 1.5)", "torch.full((n, n), 1.5)"),
    "cast": ("ow.cast(x, 'float64')", "x.to(torch.float64)"),
    "reshape": ("ow.reshape(x, (-1,))", "torch.reshape(x, (-1,))"),
    "transpose": ("ow.transpose(x, (1, 0))", "torch.permute(x, (1, 0))"),
    "squeeze": ("ow.squeeze(z, 0)", "torch.squeeze(z, 0)"),
    "unsqueeze": ("ow.unsqueeze(x, 0)", "torch.unsqueeze(x, 0)"),
    "expand": ("ow.expand(x, (2, n, n))", "x.expand(2, n, n)"),
    "tile": ("ow.tile(x, (2, 2))", "torch.tile(x, (2, 2))"),
    "concat": ("ow.concat([x, y], 0)", "torch.cat([x, y], 0)"),
    "split": ("ow.split(x, (1, n - 1), 0)", "torch.split(x, (1, n - 1), 0)"),
    "slice": ("ow.slice(x, (0,), (1,), (3,))", "torch.narrow(x, 0, 1, 2)"),
    "matmul": ("ow.matmul(x, y)", "torch.matmul(x, y)"),
    "softmax": ("ow.softmax(x, 1)", "torch.softmax(x, 1)"),
    "log_softmax": ("ow.log_softmax(x, 1)", "torch.log_softmax(x, 1)"),
}
# The other ways to call an op.
INTERFACES = {
    text: (text, text)
    for text in (
        *("x + y", "2.5 * x", "x / 3", "x**2", "x @ y", "x + y[0]", "x.T + y"),
        *(
            "x.sum()",
            "x.tanh()",
            "x[1]",
            "x[1:3]",
            "x[:, 1]",
            "x[1:, :-1]",
            "x[i]",
            "x[c]",
        ),
    )
} | {"x.add_(y)": ("x.add_(y)",) * 2, "x[1] = 2": ("x.__setitem__(1, 2.0)",) * 2}


def calls(texts, n, tracked):
    """For both libraries a function that makes the call, or None if it cannot."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0.5, 2, (2, n, n)).astype("float32")
    found = []
    for library, text in zip((ow, torch), texts, strict=True):
        names = {"ow": ow, "torch": torch, "n": n}
        names |= {
            "c": library.tensor(x > y),
            "i": library.tensor(np.arange(n)[::-2].copy()),
        }
        for name, array in ("x", x), ("y", y), ("z", x[None]):
            names[name] = library.tensor(array, requires_grad=tracked)
        if not tracked:
            found.append(eval(f"lambda: {text}", names))
            continue
        if text.startswith(("x.add_", "x.__set")):
            return None
        out = eval(text, names)
        if isinstance(out, list | tuple):
            out, text = out[1], f"{text}[1]"
        if not out.requires_grad:
            return None
        names["g"] = library.tensor(out.detach().numpy())
        exec(
            f"def step():\n x.grad = y.grad = z.grad = None\n ({text}).backward(g)",
            names,
        )
        found.append(names["step"])
    return found


def compare(title, cases, n, tracked, goal):
    rows = []
    for name, texts in cases.items():
        if pair := calls(texts, n, tracked):
            call = warmed(pair[0]) if n < 100 else pair[0]
            ours, theirs = against_torch(
                partial(best_times, seconds=0.05) if n == 4 else best_apart,
                call,
                pair[1],
            )
            rows.append((name, ours * 1e6, theirs * 1e6, theirs / ours))
    title = f"{title}, {n}x{n} float32, {'forward and backward' if tracked else 'no gradient'}"
    rows.sort(key=lambda row: row[3])
    table(title, ("op", "Opwright µs", "PyTorch µs", "speed"), rows)
    verdict(f"{title}, geometric mean", [row[3] for row in rows], goal)


if __name__ == "__main__":
    for title, cases in ("Ops", CASES), ("Operators and indexing", INTERFACES):
        compare(title, cases, 4, False, 2)
        compare(title, cases, 4, True, 2)
    compare("Ops", CASES, 1000, False, 1)
    compare("Ops", CASES, 1000, True, 1)
