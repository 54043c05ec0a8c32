"""The differences that docs/differences.md allows, and a tally of comparisons against them."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

_PAGE = Path(__file__).parents[2] / "docs" / "differences.md"
# What a condition may use, besides the op's arguments.
_WORDS = {
    "always": True,
    "any": np.any,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "integer": lambda x: x.dtype.kind in "iub",
    "complex": np.iscomplexobj,
    "empty": lambda x: not x.size,
    "tied": lambda x: np.unique(x).size < x.size,
    "triangular": lambda x, upper: np.array_equal(
        x, np.triu(x) if upper else np.tril(x)
    ),
    "singular": lambda x: np.any(np.linalg.matrix_rank(x) < min(x.shape[-2:])),
}


class Difference(NamedTuple):
    parts: tuple[str, ...]
    condition: str

    def covers(self, part, case):
        arguments = zip(case.op.arguments, case.inputs + case.attrs, strict=True)
        return part in self.parts and eval(self.condition, _WORDS | dict(arguments))


@cache
def listed(peer):
    """The differences from one peer, by op."""
    section = _PAGE.read_text().split(f"\n## {peer}\n")[1].split("\n## ")[0]
    found = {}
    for line in section.splitlines():
        if line.startswith("| `"):
            ops, parts, when, _reason = line.strip("| ").split(" | ")
            difference = Difference(tuple(parts.split(", ")), when.strip("`"))
            for name in re.findall(r"`(\w+)`", ops):
                found.setdefault(name, []).append(difference)
    return found


class Verdicts:
    """What became of the calls of one op."""

    def __init__(self, peer, name):
        self.peer = peer
        self.differences = listed(peer).get(name, [])
        self.counts = Counter()
        self.faults = []
        self.notes = []  # why calls could not be compared
        self.seen = set()

    def add(self, case, stage, found):
        """Record a comparison of values, dtypes or gradients, and what it `found`."""
        if not found:
            self.counts[f"{stage} agree"] += 1
            return
        part = found[0] if stage == "values" else stage.removesuffix("s")
        if excuses := [each for each in self.differences if each.covers(part, case)]:
            self.seen.update(excuses)
            self.counts[f"{stage} differ as listed"] += 1
        else:
            self.faults.append(f"{case}: {part}: {found[1]}")

    def skip(self, case, why):
        self.counts[why.split(":")[0]] += 1
        self.notes.append(f"{case}: {why}")

    @property
    def problems(self):
        stale = [each for each in self.differences if each not in self.seen]
        return self.faults + [f"listed, but no call differs: {each}" for each in stale]

    @property
    def agreeing_gradients(self):
        return self.counts["gradients agree"] + self.counts["Hermitian gradients agree"]


def totals(tallies):
    """For each verdict, how many calls and how many ops had it."""
    tallies = list(tallies)
    calls = sum(tallies, Counter())
    ops = Counter(verdict for each in tallies for verdict in +each)
    print(*(f"\n{key}: {calls[key]} calls of {ops[key]} ops" for key in sorted(calls)))
    return calls, ops
