"""Comparing our results with a peer's, but for what docs/differences.md lists."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opwright.runtime.core.tracing import flatten

DIFFERENCES = Path(__file__).parents[2] / "docs" / "differences.md"
# Paddle holds `float` attributes in single precision, whatever the dtype of the call.
TOLERANCES = {"Paddle": {8: 1e-6, 4: 1e-4}, "PyTorch": {8: 1e-7, 4: 1e-4}}
# Results whose signs are a matter of choice. Their magnitudes are compared.
UNSIGNED = {"eigh": (1,), "svd": (0, 2)}
# Ops that read one triangle. The Hermitian parts of their gradients are compared too.
HERMITIAN = "cholesky", "eigh", "eigvalsh"


def hermitian_part(matrices):
    return [each + each.conj().swapaxes(-1, -2) for each in matrices]


def mismatch(peer, ours, theirs, single=False):
    """None, or in which part two arrays differ and how."""
    if ours.shape != theirs.shape:
        return "shape", f"{ours.shape} against {theirs.shape}"
    if ours.dtype != theirs.dtype:
        return "dtype", f"{ours.dtype} against {theirs.dtype}"
    if ours.dtype.kind in "fc":
        tolerance = TOLERANCES[peer][4 if single else np.finfo(ours.dtype).bits // 8]
        # Sums cancel, so small results are held to a part of the usual size.
        finite = np.abs(theirs[np.isfinite(theirs)])
        floor = tolerance * max(np.median(finite) if finite.size else 0, 0.1)
        same = np.isclose(ours, theirs, tolerance, floor, equal_nan=True)
    else:
        same = ours == theirs
    if same.all():
        return None
    return "value", f"{ours[~same][:4]} against {theirs[~same][:4]}"


def is_single(arrays):
    return any(a.dtype.name in ("float32", "complex64") for a in flatten(arrays))


def _has_ties(*arrays):
    values = np.concatenate([np.ravel(each) for each in arrays])
    return np.unique(values).size < values.size


_VOCABULARY = {
    "any": np.any,
    "all": np.all,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "integer": lambda x: x.dtype.kind in "iub",
    "complex": np.iscomplexobj,
    "empty": lambda x: not x.size,
    "tied": _has_ties,
    "triangular": lambda x, upper: np.array_equal(
        x, np.triu(x) if upper else np.tril(x)
    ),
    "singular": lambda x: np.any(np.linalg.matrix_rank(x) < min(x.shape[-2:])),
}


class Difference(NamedTuple):
    parts: tuple[str, ...]
    condition: str

    def covers(self, part, arguments):
        return part in self.parts and eval(self.condition, _VOCABULARY | arguments)


def listed(peer):
    """The differences from one peer, by op."""
    section = DIFFERENCES.read_text().split(f"\n## {peer}\n")[1].split("\n## ")[0]
    found = {}
    for line in section.splitlines():
        if line.startswith("| `"):
            ops, parts, when, reason = line.strip("| ").split(" | ")
            assert reason
            condition = "True" if when == "always" else when.strip("`")
            for name in re.findall(r"`(\w+)`", ops):
                difference = Difference(tuple(parts.split(", ")), condition)
                found.setdefault(name, []).append(difference)
    return found


class Verdicts:
    """What became of the calls of one op."""

    def __init__(self, differences):
        self.differences = differences
        self.counts = Counter()
        self.faults = []
        self.notes = []  # why calls could not be compared
        self.seen = set()

    def add(self, stage, found, arguments, call):
        """Record one comparison of `values` or `gradients`, and what it `found`."""
        if not found:
            self.counts[f"{stage} agree"] += 1
            return
        part = found[0] if stage == "values" else stage.removesuffix("s")
        excuses = [d for d in self.differences if d.covers(part, arguments)]
        self.seen.update(excuses)
        self.counts[f"{stage} differ as listed"] += bool(excuses)
        if not excuses:
            self.faults.append(f"{call}: {part}: {found[1]}")

    def problems(self):
        stale = [d for d in self.differences if d not in self.seen]
        return self.faults + [f"listed, but no call differs: {d}" for d in stale]
