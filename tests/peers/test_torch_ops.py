"""Our ops against PyTorch's, on its OpInfo samples and on ours: values and gradients."""

import warnings
from collections import Counter
from functools import cache, partial

import numpy as np
import pytest
import torch
from peers import workloads
from peers.comparing import judge
from peers.counterparts import COUNTERPARTS
from peers.differences import Verdicts, listed, totals
from peers.library import OPS, UNSIGNED, called, drawn
from peers.opinfo_calls import CALLS
from torch.utils._pytree import tree_map

from opwright.runtime.core.errors import DTypeError
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify.cases import widen

with warnings.catch_warnings(action="ignore"):
    from torch.testing._internal.common_methods_invocations import op_db

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
OPINFOS = {info.full_name: info for info in op_db}
DTYPES = torch.float64, torch.float32, torch.complex128, torch.int64, torch.bool
NAMES = sorted({name for name, *_ in CALLS} | set(COUNTERPARTS))


@pytest.fixture(autouse=True)
def one_thread():
    """With more, which of PyTorch's writes to one index comes last is left to chance."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def as_outputs(op, result, tensors):
    """PyTorch's result in the form of our outputs."""
    match op.name:
        case "slogdet":
            return [torch.stack([result[0], result[1].to(result[0].dtype)])]
        case "cross_entropy_with_softmax":
            return [None, result.unsqueeze(1)]
        case name if name.endswith("_"):
            return tensors[:1]
    if op.outputs[0].is_list:
        return [list(result)]
    return list(result) if isinstance(result, tuple) else [torch.as_tensor(result)]


def to_numpy(value):
    return value.numpy(force=True).copy() if isinstance(value, torch.Tensor) else value


def ask(call, tensors, case, seeds):
    """Make PyTorch's `call`, whose `tensors` stand for our input arrays."""
    try:
        outputs = as_outputs(case.op, call(), tensors)
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        return f"refused: {error}", None
    pairs = zip(case.op.outputs, tree_map(to_numpy, outputs), strict=False)
    values = {out.name: value for out, value in pairs if value is not None}
    try:
        for (at, item), seed in seeds.items():
            out = outputs[at] if item is None else outputs[at][item]
            if at in UNSIGNED.get(case.op.name, ()):
                seed = seed * np.sign(to_numpy(out))
            if out.requires_grad:
                out.backward(torch.tensor(seed), retain_graph=True)
    except (RuntimeError, ValueError) as error:
        return values, str(error)
    return values, [to_numpy(getattr(each, "grad", None)) for each in tensors]


def opinfo_calls(op, info, translate, dtype):
    """For each sample that our op can express, our case and a way to ask PyTorch."""
    tracked = info.supports_autograd and (dtype.is_floating_point or dtype.is_complex)
    for sample in info.sample_inputs("cpu", dtype, requires_grad=tracked):
        sources = {}

        def leaf(value):
            if not isinstance(value, torch.Tensor):
                return value
            return value.detach().requires_grad_(value.requires_grad)

        def ours(value, sources=sources):
            if isinstance(value, torch.dtype):
                return str(value).removeprefix("torch.")
            array = to_numpy(value)
            sources[id(array)] = value
            return array

        args, options = tree_map(leaf, ((sample.input, *sample.args), sample.kwargs))
        arrays, keywords = tree_map(ours, (args, options))
        arguments = translate(*arrays, **keywords)
        inputs = flatten(arguments[: len(op.inputs)]) if arguments else [None]
        if all(isinstance(each, np.ndarray) for each in inputs):
            tensors = [sources.get(id(each)) for each in inputs]
            call = partial(info.op, *args, **options)
            yield called(op, *arguments), partial(ask, call, tensors)


def judge_on_opinfo(verdicts, op):
    for _, name, translate in filter(lambda entry: entry[0] == op.name, CALLS):
        info = OPINFOS[name]
        for dtype in filter(info.supported_dtypes("cpu").__contains__, DTYPES):
            for case, asker in opinfo_calls(op, info, translate, dtype):
                if isinstance(case.error, DTypeError) and dtype != torch.float64:
                    verdicts.skip(case, "a dtype that we lack")
                else:
                    judge(verdicts, case, asker)


def judge_on_ours(verdicts, op):
    """The drawn calls, and the large one that the benchmark times."""
    large = workloads.large(workloads.small(op))
    if op.name in ("eigh", "eigvalsh", "svd", "svdvals"):
        large = large.mapped(
            widen
        )  # so many close eigenvalues leave vectors few digits
    for case in filter(None, [*drawn(op), large]):
        if workloads.runs_in_torch(case):
            call, tensors = workloads.counterpart(case, not op.name.endswith("_"))
            judge(verdicts, case, partial(ask, call, flatten(tensors)))


@cache
def verdicts_of(name):
    """The verdicts on all calls, and the counts of those on OpInfo's."""
    verdicts = Verdicts("PyTorch", name)
    torch.manual_seed(0)
    judge_on_opinfo(verdicts, OPS[name])
    on_opinfo = Counter(verdicts.counts)
    if name in COUNTERPARTS:
        judge_on_ours(verdicts, OPS[name])
    return verdicts, on_opinfo


@pytest.mark.parametrize("name", NAMES)
def test_op(name):
    verdicts, on_opinfo = verdicts_of(name)
    assert not verdicts.problems, "\n".join(verdicts.problems)
    notes = "\n".join(verdicts.notes)
    assert on_opinfo["values agree"] or all(name != each for each, *_ in CALLS), notes
    assert (verdicts.counts - on_opinfo)[
        "values agree"
    ] or name not in COUNTERPARTS, notes


def test_how_much_was_compared():
    assert set(listed("PyTorch")) <= set(NAMES)
    calls, ops = totals(verdicts_of(name)[1] for name in NAMES)
    assert ops["values agree"] >= 200 and calls["values agree"] >= 5000
    assert ops["gradients agree"] >= 150 and calls["gradients agree"] >= 2500
    calls, ops = totals(
        verdicts_of(name)[0].counts - verdicts_of(name)[1] for name in NAMES
    )
    assert ops["values agree"] >= 270 and calls["values agree"] >= 2500
    assert ops["gradients agree"] >= 190 and calls["gradients agree"] >= 1500
