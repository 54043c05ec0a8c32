"""Every standard op and backward op, on the cases of `verify`, beside the CPU."""

import warnings
from contextlib import suppress

import numpy as np
import pytest

from opwright.runtime.core.dtypes import is_inexact
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.library import STANDARD, ops_of
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify import spec
from opwright.runtime.verify.cases import arrays_of
from opwright.runtime.verify.draw import draw
from opwright.runtime.verify.outcomes import Unchecked
from opwright.runtime.verify.references import check_reference
from opwright.runtime.verify.tolerances import is_identical, same_results

pytestmark = pytest.mark.xdist_group("cuda")

OPS = {name: op for name, op in ops_of(STANDARD).items() if not op.twin_of}

# The only ops that wait for a GPU, by cause. docs/gpu.md names the same causes.
WAITING = {
    "the size of a result depends on values": """arange linspace logspace nonzero
        masked_select masked_select_grad unique unique_consecutive bincount segment_pool""",
    "an index must be in range": """index_get index_set index_put index_select index_add
        gather gather_nd take_along_axis put_along_axis index_sample embedding one_hot
        scatter scatter_nd_add scatter_reduce nll_loss cross_entropy_with_softmax
        index_get_grad index_set_grad index_select_grad gather_grad take_along_axis_grad
        index_add_grad embedding_grad scatter_reduce_grad""",
    "other values must be valid": "checked poisson bernoulli multinomial histogram",
    "a seed is given as a tensor": "dropout",
    "a factorisation can fail": """inverse matrix_power solve solve_columns
        triangular_solve cholesky cholesky_solve cofactor eigh eigvalsh svd svdvals
        solve_columns_grad triangular_solve_grad cholesky_grad det_grad cofactor_grad
        slogdet_grad qr_factors_grad svd_grad""",
    "a copy is complete on return": "copy_to",
}
MAY_WAIT = {name for names in WAITING.values() for name in names.split()}


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # references overflow on purpose
        yield


def moved(case, gpu):
    """An op without inputs is told where to run."""
    pairs = zip(case.op.attrs, case.attrs, strict=True)
    attrs = [gpu if a.type == "Place" and not case.op.inputs else v for a, v in pairs]
    return case.but(device=gpu, attrs=tuple(attrs))


def compare(case, outputs, gpu):
    def rerun(other):
        return moved(other, gpu).outputs

    got = arrays_of(outputs)
    if case.op.random:  # each device has a stream of its own
        for mine, theirs in zip(flatten(got), flatten(case.outputs), strict=True):
            assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype)
    elif not is_identical(got, case.outputs):
        with suppress(Unchecked):
            if case.kind != "ordinary" and spec.part(case.op, "reference"):
                check_reference(case, got, rerun)
            else:
                same_results(case, got, rerun, "the CPU")


def gradients(case):
    """Of the sum of the squares of the results, for each inexact input."""
    tensors = case.tensors()
    inputs = [each for each in flatten(tensors) if each.meta.inexact]
    for each in inputs:
        each.requires_grad = True
    outputs = [out for out in flatten(case.apply(tensors)) if out.requires_grad]
    if outputs:
        sum(abs(out * out).sum() for out in outputs).backward()
    return arrays_of([each.grad for each in inputs if each.grad is not None])


def compare_gradients(case, there):
    try:
        wanted = gradients(case)
    except OpError as error:
        with pytest.raises(type(error)):
            gradients(there)
        return
    for mine, theirs in zip(gradients(there), wanted, strict=True):
        assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype)
        if not case.op.random:
            np.testing.assert_allclose(mine, theirs, rtol=1e-7, atol=1e-9)


def is_double(case):
    arrays = flatten(case.inputs + case.outputs)
    dtypes = {array.dtype.name for array in arrays if is_inexact(array.dtype)}
    return dtypes and dtypes <= {"float64", "complex128"}


@pytest.mark.parametrize("name", OPS)
def test_runs_as_on_the_cpu(name, gpu, machine):
    compared = waits = 0
    for case in draw(OPS[name], "cpu", 0).cases:
        there = moved(case, gpu)
        tensors = there.tensors()
        if case.error:
            with pytest.raises(type(case.error)):
                there.apply(tensors)
            continue
        machine.waits = machine.read = 0
        outputs = there.apply(tensors)
        waits += machine.waits
        if all(out.device == gpu for out in flatten(outputs)):
            assert all(out._data.device.id == 1 for out in flatten(outputs))
            assert machine.read <= machine.waits, f"{case} copies an array to the host"
        else:
            assert any(attr.type == "Place" for attr in case.op.attrs)
        compare(case, outputs, gpu)
        if case.kind == "ordinary" and is_double(case) and not case.op.forward:
            compare_gradients(case, there)
        compared += 1
    assert compared
    assert bool(waits) == (name in MAY_WAIT)


def test_the_ops_that_may_wait_exist():
    assert MAY_WAIT.issubset(OPS)
