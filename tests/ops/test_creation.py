"""Tensors made from numbers."""

import math

import pytest

import opwright as ow


def test_bounds_keep_every_digit():
    assert ow.arange(0, 0.3, 0.1, "float64").tolist() == [0, 0.1, 0.2]
    assert ow.linspace(0.1, math.pi, 2, "float64").tolist() == [0.1, math.pi]
    assert ow.arange(2**60, 2**60 + 2, 1).tolist() == [2**60, 2**60 + 1]


def test_arange_has_the_kind_of_its_bounds():
    assert ow.arange(0, 2, 1).dtype == "int64"
    assert ow.arange(0, 2, 0.5).dtype == "float32"


@pytest.mark.parametrize("bounds", [(0, 1, 0), (0, math.inf, 1), (math.nan, 1, 1)])
def test_a_range_without_end_is_refused(bounds):
    with pytest.raises(ow.ArgumentError, match="cannot count"):
        ow.arange(*bounds)


def test_a_negative_count_is_refused():
    with pytest.raises(ow.ArgumentError, match="negative"):
        ow.linspace(0, 1, -1)


def test_triangle_indices_cost_only_what_they_return():
    assert ow.tril_indices(10**5, 10**5, 1 - 10**5).tolist() == [[10**5 - 1], [0]]


def test_a_captured_shape_follows_the_call():
    program = ow.capture(
        lambda x: (ow.shape(x), ow.numel(x)), ow.TensorMeta(("n", 2), "float32")
    )
    assert [each.tolist() for each in program(ow.zeros([5, 2]))] == [[5, 2], 10]


@pytest.mark.parametrize("value", [-2, 256.0, math.nan])
def test_a_fill_that_the_dtype_cannot_hold_is_refused(value):
    with pytest.raises(ow.ArgumentError, match="uint8 cannot hold"):
        ow.full_like(ow.tensor([1], "uint8"), value)


def test_counting_down_from_zero_starts_at_positive_zero():
    assert str(ow.arange(0, -1, -0.25).tolist()[0]) == "0.0"
