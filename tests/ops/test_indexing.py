"""Indices out of range, repeated indices, and the kernels that only large inputs reach."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from opwright.runtime.core.backends import BACKENDS

# Each takes a 3x3 matrix and a vector of one index.
READS = {
    "gather": lambda x, i: ow.gather(x, i, 1),
    "index_select": ow.index_select,
    "gather_nd": lambda x, i: ow.gather_nd(x, i),
    "index_sample": lambda x, i: ow.index_sample(x, i.expand([3, 1])),
    "take_along_axis": lambda x, i: ow.take_along_axis(x, i[None], 0),
    "embedding": lambda x, i: ow.embedding(i, x),
    "one_hot": lambda x, i: ow.one_hot(i, 3),
    "index_add": lambda x, i: ow.index_add(x, i, x[:1]),
    "index_put": lambda x, i: ow.index_put(x, [i], 1.0),
    "scatter": lambda x, i: ow.scatter(x, i, x[:1], False),
    "scatter_nd_add": lambda x, i: ow.scatter_nd_add(x, i, x[0]),
    "put_along_axis": lambda x, i: ow.put_along_axis(x, i[None], 1.0, 1, "amax"),
    "gather_grad": lambda x, i: ow.backward.gather_grad(x, i, x[:, :1], 1),
}


class Lookalike:
    """NumPy under another identity, which takes the paths written for a GPU."""

    def __getattr__(self, name):
        return getattr(np, name)


@pytest.fixture(params=["cpu", "lookalike"])
def device(request, monkeypatch):
    other = BACKENDS["cpu"]._replace(name="lookalike", xp=Lookalike())
    monkeypatch.setitem(BACKENDS, "lookalike", other)
    return request.param


def on(device, *arrays):
    return [ow.tensor(array, device=device) for array in arrays]


@pytest.mark.parametrize("name", READS)
def test_an_index_out_of_range_is_an_error(name, device):
    x, good = on(device, np.ones((3, 3)), [2])
    metas = [ow.TensorMeta(each.shape, each.dtype, device) for each in (x, good)]
    for run in READS[name], ow.capture(READS[name], *metas).decompose():
        run(x, good)
        for wrong in on(device, [3], [-4], [2**62]):
            with pytest.raises(ow.IndexingError):
                run(x, wrong)


@pytest.mark.parametrize("name", READS)
def test_a_huge_unsigned_index_is_not_taken_for_a_negative_one(name):
    with pytest.raises(ow.IndexingError):
        READS[name](ow.ones([3, 3]), ow.tensor([2**64 - 1], "uint64"))


@pytest.mark.parametrize(
    "f",
    [
        lambda i: ow.embedding(i, ow.ones([3, 2])),
        lambda i: ow.one_hot(i, 3),
        lambda i: ow.bincount(i, None),
        lambda i: ow.segment_pool(ow.ones([2]), i),
    ],
)
def test_an_id_does_not_count_from_the_end(f):
    for run in f, ow.capture(f, ow.TensorMeta((2,), "int64")).decompose():
        with pytest.raises(ow.IndexingError):
            run(ow.tensor([2, -1]))


def test_a_sparse_gradient_is_refused():
    with pytest.raises(ow.ArgumentError, match="sparse"):
        ow.embedding([0], ow.ones([3, 2]), sparse=True)


def test_index_put_takes_masks():
    x = ow.zeros([2, 2])
    x.index_put_([np.eye(2) > 0], ow.tensor([1.0, 2.0]))
    assert x.tolist() == [[1, 0], [0, 2]]
    with pytest.raises(ow.IndexingError, match="mask"):
        ow.index_put(x, [np.ones(3, bool)], 1.0)


def test_the_last_value_stays(device):
    x, index, values = on(device, np.zeros(2), [[0, 1], [1, 0]], [[1.0, 2], [3, 4]])
    assert ow.index_put(x, [index], values).tolist() == [4, 3]
    assert ow.index_put(x, [index.mT], values.mT).tolist() == [4, 2]


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("count", [700, 5000])
def test_large_scatters_add_as_numpy_does(axis, count, device):
    rng = np.random.default_rng(0)
    shape = [6, 6, 6]
    shape[axis] = 900
    x, index = rng.normal(size=shape), rng.integers(-900, 900, count)
    values = rng.normal(size=x.take(index, axis).shape)
    sums = np.zeros(shape)
    np.add.at(sums, (*[slice(None)] * axis, index), values)
    tensors = on(device, x, index, values)
    for found, expected in [
        (ow.index_add(*tensors, axis), x + sums),
        (ow.backward.gather_grad(*tensors, axis), sums),
    ]:
        assert_allclose(found.to(device="cpu").numpy(), expected, atol=1e-12)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_large_take_along_an_axis(axis, device):
    rng = np.random.default_rng(0)
    x, index = rng.normal(size=(15, 16, 17)), rng.integers(-15, 15, (15, 16, 17))
    found = ow.take_along_axis(*on(device, x, index), axis)
    assert found.tolist() == np.take_along_axis(x, index, axis).tolist()
    index[3, 4, 5] = 17
    with pytest.raises(ow.IndexingError):
        ow.take_along_axis(*on(device, x, index), axis)


@pytest.mark.parametrize(
    "reduce, expected",
    [
        ("amax", [5, math.nan, 1]),
        ("amin", [1, math.nan, 1]),
        ("mul", [30, math.nan, 1]),
    ],
)
def test_scatters_that_combine(reduce, expected, device):
    arguments = on(device, np.ones(3), [0, 1, 0, -3, 1], [2, math.nan, 5, 3, np.pi])
    assert_array_equal(ow.put_along_axis(*arguments, 0, reduce).tolist(), expected)


def test_the_gradient_of_a_scattered_product_is_exact_at_zeros():
    def total(values):
        return ow.put_along_axis(ow.ones([2]), [0, 1, 0, 1], values, 0, "mul").sum()

    found = ow.grad(total)(ow.tensor([0, math.inf, 3, 2]))
    assert found.tolist() == [3, 2, 0, math.inf]


def test_scans_and_sorts_on_another_backend(device):
    [x] = on(device, [0.0, -1.0, 2.0, 2.0, 1.0])
    assert ow.cummax(x)[1].tolist() == [0, 0, 2, 3, 3]
    assert ow.topk(x, 3)[1].tolist() == [2, 3, 4]
    assert_allclose(
        ow.logcumsumexp(x).tolist(), np.log(np.exp(x.tolist()).cumsum()), 1e-6
    )
