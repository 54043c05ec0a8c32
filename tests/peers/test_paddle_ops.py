"""Every op that Paddle has, against Paddle's own kernels: values and gradients."""

import io
import pickle
import subprocess
import sys
from collections import Counter
from functools import cache
from itertools import filterfalse
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from peers import judging, paddle_calls
from peers.library import OPS, called, gradients, in_single_precision, seeds_for

from opwright.runtime.core.errors import OpError
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify.cases import labels
from opwright.runtime.verify.draw import draw
from opwright.runtime.verify.values import SPECIALS

LISTED = judging.listed("Paddle")
DTYPES = "float64 float32 complex128 complex64 int64 int32 uint8 bool".split()


class Paddle:
    def __init__(self, process):
        self.process = process
        self.names = set(pickle.load(process.stdout))

    def __call__(self, case, seeds):
        """Its results and its gradients. In place of either, a string says why not."""
        op = case.op
        count = sum(not out.intermediate for out in op.outputs)
        unsigned = judging.UNSIGNED.get(op.name, ())
        request = op.name, paddle_calls.arguments(case), count, seeds, unsigned
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        data = pickle.load(self.process.stdout)
        stream, parts = io.BytesIO(data), []
        while stream.tell() < len(data):
            parts.append(pickle.load(stream))
        return parts[0], parts[1] if parts[1:] else None


@pytest.fixture(scope="module")
def paddle():
    command = [sys.executable, "-P", Path(__file__).with_name("paddle_worker.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **pipes) as process:
        yield Paddle(process)


def cases_of(op):
    """The calls that `verify` draws, some with ties and zeros, and those chosen by hand."""
    drawn = [
        case.but(strided=False)
        for case in draw(op, "cpu", 0, ordinary=True).cases
        if not case.error
        and all(a.dtype.name in DTYPES for a in flatten(case.inputs + case.outputs))
    ]
    rich = [case for case in drawn if not case.is_empty and not case.sampled]
    rich.sort(key=lambda case: -min(12, sum(a.size for a in flatten(case.inputs))))
    tied = [case.mapped(_rounded) for case in rich[:3] if op.inputs]
    chosen = [called(op, *each) for each in paddle_calls.CHOSEN.get(op.name, ())]
    return drawn + [case for case in tied if not case.error] + chosen


def _rounded(array):
    return array if np.iscomplexobj(array) else SPECIALS["ties"](None, array) + 0.0


def compare(case, names, ours, theirs):
    """The first difference between two lists of arrays."""
    for name, a, b in zip(names, ours, theirs, strict=True):
        found = judging.mismatch("Paddle", a, b, judging.is_single(case.inputs))
        if found and found[0] == "value" and case.op.random:
            is_alike = (
                scipy.stats.ks_2samp(a.ravel().round(4), b.ravel().round(4)).pvalue
                > 1e-6
            )
            found = None if is_alike else ("value", "the distributions differ")
        if found and not (found[0] == "value" and case.op.name.startswith("empty")):
            return found[0], f"{name}: {found[1]}"
    return None


def compare_values(case, theirs):
    op, triples = case.op, []
    shown = [
        pair
        for pair in zip(op.outputs, case.outputs, strict=True)
        if not pair[0].intermediate
    ]
    for at, ((out, a), b) in enumerate(zip(shown, theirs, strict=False)):
        if not paddle_calls.is_defined(case, out.name) or a is None:
            continue
        if b is None or len(flatten([a])) != len(flatten([b])):
            return "shape", f"{out.name} is absent or has another length"
        change = np.abs if at in judging.UNSIGNED.get(op.name, ()) else np.asarray
        pairs = zip(flatten([a]), flatten([b]), strict=True)
        triples += [(out.name, change(x), change(y)) for x, y in pairs]
    return compare(case, *zip(*triples, strict=True)) if triples else None


def compare_gradients(case, ours, theirs):
    triples = [
        (name, np.zeros_like(b) if a is None else a, b)
        for name, a, b in zip(
            labels(case.op.inputs, case.inputs), ours, theirs, strict=True
        )
        if b is not None
    ]
    return compare(case, *zip(*triples, strict=True))


@cache
def judge(paddle, name):
    op, verdicts = OPS[name], judging.Verdicts(LISTED.get(name, []))
    for case in filterfalse(paddle_calls.is_out_of_bounds, cases_of(op)):
        values, grads = paddle(case, seeds := seeds_for(case))
        if isinstance(values, str) and "float64) of kernel" in values:
            case = in_single_precision(case)
            values, grads = paddle(case, seeds := seeds_for(case))
        arguments = dict(zip(op.arguments, case.inputs + case.attrs, strict=True))
        if isinstance(values, str):
            verdicts.counts[values.split(":")[0]] += 1
            verdicts.notes.append(f"{case}: {values}")
            continue
        found = ("refusal", case.error) if case.error else compare_values(case, values)
        verdicts.add("values", found, arguments, case)
        if found or not seeds:
            continue
        if isinstance(grads, str) or all(each is None for each in grads):
            verdicts.counts["no gradient to compare with"] += 1
            verdicts.notes.append(f"{case}: gradient: {grads}")
            continue
        try:
            ours = gradients(case, seeds)
        except OpError as error:
            verdicts.add("gradients", ("refusal", error), arguments, case)
            continue
        verdicts.add("gradients", compare_gradients(case, ours, grads), arguments, case)
        if name in judging.HERMITIAN:
            folded = map(judging.hermitian_part, (ours, grads))
            verdicts.add(
                "Hermitian gradients", compare_gradients(case, *folded), arguments, case
            )
    return verdicts


@pytest.mark.parametrize("name", paddle_calls.SHARED)
def test_op(paddle, name):
    verdicts = judge(paddle, name)
    assert not verdicts.problems(), "\n".join(verdicts.problems())
    counts, notes = verdicts.counts, "\n".join(verdicts.notes)
    assert counts["values agree"] >= 2, notes
    if (
        any("gradient" in key for key in counts)
        and name not in paddle_calls.NO_GRADIENT
    ):
        assert counts["gradients agree"] + counts["Hermitian gradients agree"], notes


def test_how_much_was_compared(paddle):
    assert set(LISTED) <= set(paddle_calls.SHARED) <= paddle.names
    counts = [judge(paddle, name).counts for name in paddle_calls.SHARED]
    total = sum(counts, Counter())
    ops = Counter(key for each in counts for key in +each)
    print(f"\ncalls: {dict(total)}\nops: {dict(ops)}")
    assert ops["values agree"] >= 284 and total["values agree"] >= 3000
    assert ops["gradients agree"] >= 200 and total["gradients agree"] >= 1500
