"""Every op that Paddle has, against Paddle's own kernels: values and gradients."""

import io
import pickle
import subprocess
import sys
from functools import cache
from itertools import filterfalse
from pathlib import Path

import numpy as np
import pytest
from peers import paddle_calls
from peers.comparing import judge
from peers.differences import Verdicts, listed, totals
from peers.library import OPS, UNSIGNED, called, drawn, in_single_precision

from opwright.runtime.core.tracing import flatten


class Paddle:
    def __init__(self, process):
        self.process = process
        self.names = set(pickle.load(process.stdout))

    def ask(self, case, seeds):
        name = case.op.name
        shown = [out.name for out in case.op.outputs if not out.intermediate]
        arguments = paddle_calls.arguments(case)
        request = name, arguments, len(shown), seeds, UNSIGNED.get(name, ())
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        stream = io.BytesIO(pickle.load(self.process.stdout))
        values = pickle.load(stream)
        if isinstance(values, str):
            return values, None
        pairs = zip(shown, values, strict=True)
        defined = {n: v for n, v in pairs if paddle_calls.is_defined(case, n)}
        return defined, pickle.load(stream) if seeds else None


@pytest.fixture(scope="module")
def paddle():
    command = [sys.executable, "-P", Path(__file__).with_name("paddle_worker.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **pipes) as process:
        yield Paddle(process)


def cases_of(op):
    """The calls that `verify` draws, some with ties and zeros, and those chosen by hand."""
    cases = drawn(op)
    rich = [case for case in cases if not case.is_empty and not case.sampled]
    rich.sort(key=lambda case: -min(12, sum(a.size for a in flatten(case.inputs))))
    tied = [case.mapped(_coarse) for case in rich[:3] if op.inputs]
    cases += [case for case in tied if not case.error]
    cases += [called(op, *each) for each in paddle_calls.CHOSEN.get(op.name, ())]
    if op.name in paddle_calls.SINGLE_ONLY:
        cases = map(in_single_precision, cases)
    return filterfalse(paddle_calls.is_out_of_bounds, cases)


def _coarse(array):
    return array if np.iscomplexobj(array) else np.trunc(array * 0.7) + 0.0


@cache
def verdicts_of(paddle, name):
    verdicts = Verdicts("Paddle", name)
    for case in cases_of(OPS[name]):
        judge(verdicts, case, paddle.ask)
    return verdicts


def shared(paddle):
    return [name for name in OPS if name in paddle.names - paddle_calls.NAMESAKES]


@pytest.mark.parametrize("name", OPS)
def test_op(paddle, name):
    if name not in shared(paddle):
        pytest.skip("Paddle has no such op")
    verdicts = verdicts_of(paddle, name)
    assert not verdicts.problems, "\n".join(verdicts.problems)
    notes = "\n".join(verdicts.notes)
    assert verdicts.counts["values agree"] >= 3, notes
    if any("gradient" in verdict for verdict in verdicts.counts):
        has_gradient = name not in paddle_calls.NO_GRADIENT
        assert bool(verdicts.agreeing_gradients) == has_gradient, notes


def test_how_much_was_compared(paddle):
    assert set(listed("Paddle")) <= set(shared(paddle))
    calls, ops = totals(verdicts_of(paddle, name).counts for name in shared(paddle))
    assert ops["values agree"] >= 284 and calls["values agree"] >= 4000
    assert ops["gradients agree"] >= 200 and calls["gradients agree"] >= 2500
