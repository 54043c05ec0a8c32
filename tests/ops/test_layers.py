"""Attention with nothing to look at, and sizes that come as tensors."""

import numpy as np
import pytest

import opwright as ow


@pytest.mark.parametrize("hidden", [False, -np.inf])
def test_a_query_that_may_look_nowhere_gives_zeros(hidden):
    x = ow.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    seen = True if hidden is False else 0.0
    out = ow.scaled_dot_product_attention(x, x, x, [[hidden, hidden], [seen, hidden]])
    out.sum().backward()
    assert out.tolist() == [[0, 0], [1, 2]]
    assert x.grad.tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize("interpolate", [ow.bilinear_interp, ow.nearest_interp])
@pytest.mark.parametrize(
    "request_",
    [
        {"out_size": np.array([3, 6])},
        {"size_tensor": [np.array([3]), np.array([6])]},
        {"scale_tensor": np.float32([0.3, 2])},
        {"scale": [0.3, 2]},
    ],
)
def test_each_way_to_give_a_size(interpolate, request_):
    x = ow.tensor(np.arange(30.0).reshape(1, 1, 10, 3), requires_grad=True)
    out = interpolate(x, **request_)
    assert out.tolist() == interpolate(x, out_h=3, out_w=6).tolist()
    out.sum().backward()
    assert x.grad.sum().item() == pytest.approx(18)


def test_grid_sample_far_away_and_at_nan():
    grid = np.array([[[[np.inf, 0], [0, -1e30], [np.nan, 0]]]])
    for mode in "bilinear", "nearest":
        out = ow.grid_sample(np.ones((1, 1, 2, 2)), grid, mode)
        np.testing.assert_array_equal(out.numpy().ravel(), [0, 0, np.nan])
