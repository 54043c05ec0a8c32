"""Scans at zeros and infinities, and over long axes."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from opwright.runtime.references import scans as references


def test_gradients_of_cumprod_are_exact_at_zeros():
    first = ow.grad(lambda x: ow.cumprod(x).sum())
    x = ow.tensor([2.0, 0.0, 3.0, 0.0])
    assert first(x).tolist() == [1, 8, 0, 0]
    assert ow.grad(lambda v: first(v)[1])(x).tolist() == [4, 0, 2, 6]


def test_a_long_sum_does_not_drift():
    total = ow.cumsum(ow.full([10**6], 0.1))[-1].item()
    assert total == pytest.approx(1e5, rel=1e-6)


def test_logcumsumexp_keeps_early_terms_that_later_ones_dwarf():
    x = ow.tensor([-math.inf, -1000, -1000, 1000], "float64", requires_grad=True)
    out = ow.logcumsumexp(x)
    assert_allclose(out.detach().numpy(), [-math.inf, -1000, math.log(2) - 1000, 1000])
    out.backward(ow.tensor([1, 1, -2, 1], "float64"))
    assert_allclose(x.grad.numpy(), [0, 0, -1, 1], atol=1e-12)


def test_cummax_chooses_the_last_tie_and_keeps_nan():
    values, places = ow.cummax([1.0, 3.0, 3.0, math.nan, 5.0])
    assert_array_equal(values.numpy(), [1, 3, 3, math.nan, math.nan])
    assert places.tolist() == [0, 1, 2, 3, 3]


@pytest.mark.parametrize("cut", range(1, 9))
def test_a_zero_factor_starts_a_recurrence_afresh(cut):
    factor, term = np.ones(9), np.ones(9)
    factor[cut], term[0] = 0, math.inf
    assert ow.recurrence(factor, term).tolist()[cut:] == list(range(1, 10 - cut))


@pytest.mark.parametrize("lines", [1, 2**13])
def test_a_recurrence_overflows_only_where_its_steps_do(lines):
    factor = np.tile([[1, 1, 1e200, 1e200], [1, 1, 1, np.inf]], (lines, 1))
    term = np.tile([[0, 1e-300, 0, 0], [0, 2, -1, 0]], (lines, 1))
    wanted = [[0, 1e-300, 1e-100, 1e100], [0, 2, 1, np.inf]]
    np.testing.assert_allclose(ow.recurrence(factor, term)[:2], wanted)


@pytest.mark.parametrize("lines", [1, 2**13])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("size", [1e30, 1e-30])
def test_merged_factors_may_be_beyond_the_dtype(size, dtype, lines):
    turn = 1j if dtype == "complex64" else -1
    factor = np.tile([1, 1, size * turn, size, 1 / size], (lines, 1)).astype(dtype)
    term = np.tile([0, 1 / size, 0, 0, 1], (lines, 1)).astype(dtype)
    wanted = [0, 1 / size, turn, size * turn, turn + 1]
    out = ow.recurrence(factor, term)[0]
    np.testing.assert_allclose(out[:4], wanted[:4], rtol=1e-6)
    assert out[4].item() == pytest.approx(wanted[4], abs=1e-6)


@pytest.mark.parametrize("shape", [(3, 37), (129, 257)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_complex_recurrence_is_its_steps(shape, axis):
    parts = np.random.default_rng(0).uniform(-0.8, 0.8, (2, *shape, 2))
    factor, term = parts @ [1, 1j]
    factor[2, 2], term[1, 2], term[2, 1] = 0, math.nan, math.nan
    wanted = references.recurred(factor, term, axis)
    np.testing.assert_allclose(ow.recurrence(factor, term, axis), wanted, atol=1e-12)


@pytest.mark.parametrize("shape", [(3,), (0, 2), (3, 4), (2, 3, 4)])
@pytest.mark.parametrize("switches", list(itertools.product([False, True], repeat=3)))
def test_cumsum_of_a_batch_is_that_of_each_element(shape, switches):
    x = np.arange(float(math.prod(shape))).reshape(shape)
    for axis in 0, -1:
        found = ow.vmap(lambda v, axis=axis: ow.cumsum(v, axis, *switches))(x)
        assert found.tolist() == [ow.cumsum(v, axis, *switches).tolist() for v in x]
