"""Reductions at zeros, kinks, ties, NaNs and the ends of the range."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow

NAN, INF = math.nan, math.inf


def eager(f):
    return f


def decomposed(f):
    def run(*xs):
        metas = [ow.TensorMeta(x.shape, x.dtype) for x in xs]
        return ow.capture(f, *metas).decompose()(*xs)

    return run


paths = pytest.mark.parametrize("path", [eager, decomposed])


def hessian(f, x):
    rows = [ow.grad(lambda v, at=at: ow.grad(f)(v)[at])(x) for at in range(x.size)]
    return ow.stack(rows).numpy()


@paths
@pytest.mark.parametrize(
    "x, expected", [([0, 2, 3], [6, 0, 0]), ([0, 2, 0], [0, 0, 0]), ([0], [1])]
)
def test_the_gradient_of_prod_is_exact_at_zeros(path, x, expected):
    assert path(ow.grad(ow.prod))(ow.tensor(x, "float32")).tolist() == expected


def test_the_second_gradient_of_prod_is_exact_at_zeros():
    found = hessian(ow.prod, ow.tensor([0.0, 2.0, 0.0]))
    assert_array_equal(found, [[0, 0, 2], [0, 0, 0], [2, 0, 0]])


@paths
@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, INF, -1, -INF])
def test_the_gradient_of_dist_is_zero_where_the_points_meet(path, p):
    x = ow.tensor([1.0, 2.0])
    assert path(ow.grad(lambda a, b: ow.dist(a, b, p)))(x, x).tolist() == [0, 0]


def test_the_euclidean_norm_curves_at_a_zero_element():
    assert_allclose(hessian(ow.p_norm, ow.tensor([0.0, 2.0])), [[0.5, 0], [0, 0]])


@paths
@pytest.mark.parametrize("p", [2, 3, -2])
@pytest.mark.parametrize(
    "dtype, unit",
    [("float32", 1e30), ("float32", 1e-30), ("float64", 1e300), ("float64", 1e-300)],
)
def test_norms_neither_overflow_nor_underflow(path, p, dtype, unit):
    norm = path(lambda x: ow.p_norm(x, p))(ow.tensor([3 * unit, 4 * unit], dtype))
    assert_allclose(norm.item(), (3**p + 4**p) ** (1 / p) * unit, 1e-6)


def test_an_epsilon_that_would_change_paddles_gradient_is_refused():
    with pytest.raises(ow.ArgumentError, match="epsilon"):
        ow.p_norm(ow.ones([2]), epsilon=1e-3)


@paths
@pytest.mark.parametrize("op", [ow.argmax, ow.argmin])
def test_the_first_nan_is_the_extreme(path, op):
    assert path(op)(ow.tensor([[NAN, 4.6], [4.6, NAN], [NAN, NAN]])).tolist() == [
        0,
        1,
        0,
    ]


@paths
def test_argmin_finds_the_lowest_integer(path):
    assert path(ow.argmin)(ow.tensor([0, -128, 127], "int8")).item() == 1


def test_a_dtype_too_small_for_a_position_is_refused():
    with pytest.raises(ow.ArgumentError, match="int8"):
        ow.argmax(ow.zeros([200]), dtype="int8")


@paths
def test_logsumexp_at_the_ends_of_the_range(path):
    x = ow.tensor([[1000, 1000], [-INF, -INF], [INF, 0], [-INF, 0], [NAN, 0]])
    found = path(lambda v: ow.logsumexp(v, 1))(x).numpy()
    assert_allclose(found, [1000 + math.log(2), -INF, INF, 0, NAN])


def test_the_gradient_of_logsumexp_survives_a_large_shift():
    assert ow.grad(ow.logsumexp)(ow.tensor([1e8, 1e8])).tolist() == [0.5, 0.5]


def test_ties_share_the_gradient_of_min():
    assert ow.grad(ow.min)(ow.tensor([1.0, 1.0, 2.0])).tolist() == [0.5, 0.5, 0]


@paths
@pytest.mark.parametrize(
    "op, expected",
    [(ow.prod, 1), (ow.any, False), (ow.all, True), (ow.logsumexp, -INF)],
)
def test_a_reduction_of_nothing_is_its_identity(path, op, expected):
    assert path(lambda x: op(x, [1]))(ow.zeros([2, 0])).tolist() == [expected] * 2


@pytest.mark.parametrize("op", [ow.min, ow.argmax, ow.argmin, ow.mode])
def test_there_is_no_choice_among_nothing(op):
    with pytest.raises(ow.OpError):
        op(np.zeros(0))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("axes", [(0,), (1,), (3,), (0, 3), (1, 3), (0, 1, 2), (2,)])
def test_sums_of_many_short_rows(axes, keepdim, order):
    a = np.random.default_rng(0).uniform(0, 1, (300, 7, 1, 3)).astype("float32", order)
    a[5, 0, 0, 0], a[9, 1, 0, 1], a[9, 1, 0, 2] = NAN, INF, -INF
    with np.errstate(invalid="ignore"):
        total = a.sum(axes, "float64", keepdims=keepdim)
    x = ow.asarray(a)
    for _ in range(2):
        found = ow.sum(x, axes, keepdim=keepdim)
        assert found.dtype == "float32" and not np.shares_memory(found.numpy(), a)
        assert_allclose(found, total, rtol=1e-5)
        assert_allclose(ow.mean(x, axes, keepdim), total * total.size / a.size, 1e-5)


@pytest.mark.parametrize("op", [ow.softmax, ow.log_softmax])
def test_softmax_of_many_short_rows_is_that_of_a_few(op):
    a = np.random.default_rng(0).normal(0, 9, (200, 6, 5))
    a[0, 0, 0], a[0, 1, 1], a[0, 2, 2], a[0, 3] = NAN, INF, -INF, -INF
    for x in a, a[:, ::-1], np.asfortranarray(a):
        parts = [op(ow.asarray(part)).numpy() for part in np.split(x, 10)]
        assert_allclose(op(ow.asarray(x)), np.concatenate(parts), 1e-12, 1e-14)
