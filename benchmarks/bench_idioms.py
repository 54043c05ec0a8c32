"""Everyday statements beside PyTorch's: other dtypes, broadcasts, views and writes."""

import time
from functools import partial

import numpy as np
import torch
from timing import against_torch, best_apart, best_times, table, verdict, warmed

import opwright as ow

STATEMENTS = {
    "dtypes": """
        half + half; half * 2; half.sum(1); lib.softmax(half, -1); half @ half
        brain + brain; lib.tanh(brain); double * double; lib.exp(double); double + x
        whole + whole; whole // 3; whole > 3; whole.sum(); byte + byte; mask & mask
        mask.sum(); x * mask; x.to(float16); byte.to(float32) / 255; wave * wave
    """,
    "broadcasts and views": """
        x + row; x.T + y; x[::2, ::2] * 2; x[:, 1:] - x[:, :-1]; x.T.sum(1); x.sum(0)
        x.argmax(0); lib.softmax(x, 0); lib.cumsum(x, 0); x.T.reshape([-1])
        points.sum(1); points.sum(-1); points * points[0, 0]; lib.stack([x, y], -1)
    """,
    "indices and numbers": """
        x[mask]; x[order]; x[:, order]; x[order, order]; x[places]; x[[0, 2]]; x[place]
        x / np.sqrt(2); x**3; x * time.time()
    """,
    "writes": """
        z += y; z += row; z -= 0.1 * y; z[1] += row; z[:, :2] += y[:, :2]; z[...] = y.T
        z[mask] = 0.0; z[order] = row; z[:, ::2] = 1.0; z[1][2] = 3.0
    """,
}


def names_for(lib, size):
    rng = np.random.default_rng(0)
    a, order = rng.random((size, size), "float32"), rng.permutation(size)
    dtypes = {
        name: name if lib is ow else getattr(torch, name)
        for name in ("float16", "bfloat16", "float32", "float64", "int64", "uint8")
    }
    arrays = {"x": a, "y": a / 2, "z": a, "row": a[0], "points": a.reshape(-1, size, 4)}
    arrays |= {"mask": a > 0.5, "order": order, "wave": a * (1 + 1j)}
    names = {name: lib.tensor(array) for name, array in arrays.items()}
    for name, dtype in (
        ("half", "float16"),
        ("brain", "bfloat16"),
        ("double", "float64"),
    ):
        names[name] = names["x"].to(dtypes[dtype])
    for name, dtype in ("whole", "int64"), ("byte", "uint8"):
        names[name] = (names["x"] * 99).to(dtypes[dtype])
    modules = {"lib": lib, "np": np, "time": time}
    return names | dtypes | modules | {"places": order, "place": order[0]}


def as_function(statement, names):
    exec(f"def run():\n    global z\n    {statement}", names)
    return names["run"]


def times(statement, size):
    ours, theirs = (as_function(statement, names_for(lib, size)) for lib in (ow, torch))
    if size < 100:
        return against_torch(partial(best_times, seconds=0.02), warmed(ours), theirs)
    for _ in range(2**25 // size**2):  # as in a loop, which repays compiling
        ours()
    return against_torch(best_apart, ours, theirs)


if __name__ == "__main__":
    for size in 4, 200, 1000:
        rows = []
        for family, text in STATEMENTS.items():
            for statement in map(str.strip, text.strip().replace("\n", ";").split(";")):
                ours, theirs = times(statement, size)
                rows.append(
                    (statement, family, ours * 1e6, theirs * 1e6, theirs / ours)
                )
        header = "statement", "kind", "Opwright µs", "PyTorch µs", "speed"
        table(f"{size}x{size}", header, sorted(rows, key=lambda row: row[-1]))
        speeds = [row[-1] for row in rows]
        verdict(f"{len(rows)} statements, {size}x{size}", speeds, 2 if size == 4 else 1)
