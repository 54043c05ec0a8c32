"""Order among ties and NaNs, and results whose size depends on data."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from opwright.runtime.references.sorting import ranked


def test_a_captured_unique_has_the_size_of_each_call():
    program = ow.capture(
        lambda x: ow.cast(ow.unique(x)[0], "float32"), ow.TensorMeta((3,), "int64")
    )
    for run in program, program.decompose():
        assert run(ow.tensor([3, 1, 3])).tolist() == [1.0, 3.0]
        assert run(ow.tensor([2, 2, 2])).tolist() == [2.0]


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_long_rows_keep_ties_in_order_and_nan_largest(descending, axis):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5, 400))
    x[1], x[2, ::50], x[3, 3:], x[4] = x[1].round(), math.nan, math.nan, 0
    x = x.swapaxes(axis, 1)
    for k, found in [
        (None, ow.argsort(x, axis, descending)),
        (20, ow.topk(x, 20, axis, descending)),
    ]:
        for ours, expected in zip(found, ranked(x, axis, descending, k), strict=True):
            assert_array_equal(ours.numpy(), expected)


def test_every_nan_is_unique():
    values, _, _, counts = ow.unique([math.nan, 1.0, math.nan], return_counts=True)
    assert_array_equal(values.numpy(), [1, math.nan, math.nan])
    assert counts.tolist() == [1, 1, 1]


@pytest.mark.parametrize("right, expected", [(False, [2, 2, 1]), (True, [3, 2, 2])])
def test_searchsorted_puts_nan_last(right, expected):
    sequence, values = [1, 2, math.nan], [math.nan, math.inf, 2]
    assert ow.searchsorted(sequence, values, right=right).tolist() == expected
    assert ow.searchsorted([sequence], [values], right=right).tolist() == [expected]


def test_a_histogram_includes_both_ends_and_nothing_else():
    values = [0, 1, 2, 2.5, -1, math.nan]
    assert ow.histogram(values, None, 2, 0, 2).tolist() == [1, 2]
    with pytest.raises(ow.ArgumentError, match="not finite"):
        ow.histogram(values, None)


def test_unique_rows_that_are_long():
    x = np.zeros((6, 1300))
    x[:, [5, 700, 1299]] = [
        [1, 0, 0],
        [0, 1, 0],
        [0, 0, 1],
        [0, 1, 0],
        [0] * 3,
        [1] * 3,
    ]
    assert ow.unique(x, axis=[0])[0].tolist() == np.unique(x, axis=0).tolist()
