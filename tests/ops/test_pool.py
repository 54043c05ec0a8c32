"""Pooling: sizes, ties, special values, and inputs that span several blocks."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import opwright as ow


def test_ceil_mode_makes_no_window_beyond_the_input():
    def pool(x):
        return ow.pool2d(x, 1, 2, ceil_mode=True)

    x = np.arange(144, dtype="float32").reshape(1, 1, 12, 12)
    meta = ow.TensorMeta(x.shape)
    assert ow.infer(pool, meta).shape == (1, 1, 6, 6)
    for run in pool, ow.capture(pool, meta), ow.capture(pool, meta).decompose():
        np.testing.assert_array_equal(run(x).numpy(), x[..., ::2, ::2])


def test_a_tie_gives_the_gradient_to_the_first():
    x = ow.tensor(np.zeros((1, 1, 2, 4)), requires_grad=True)
    ow.pool2d(x, 2, 2).sum().backward()
    assert x.grad[0, 0].tolist() == [[1, 0, 1, 0], [0, 0, 0, 0]]


def test_padding_never_wins_and_nan_always_does():
    x = np.full((1, 1, 6, 6), -np.inf)
    x[0, 0, 5, 5] = np.nan
    out, mask = ow.max_pool2d_with_index(x, 3, 2, 1)
    assert mask[0, 0].tolist() == [[0, 1, 3], [6, 7, 9], [18, 19, 35]]
    np.testing.assert_array_equal(out.numpy().ravel(), [-np.inf] * 8 + [np.nan])


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(("kind", "reduce"), [("max", np.nanmax), ("avg", np.nanmean)])
def test_large_inputs(kind, reduce, requires_grad):
    x = np.random.default_rng(0).normal(size=(3, 17, 50, 50))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    windows = sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    out = ow.pool2d(
        ow.tensor(x, requires_grad=requires_grad), 3, 2, 1, pooling_type=kind
    )
    np.testing.assert_allclose(out.detach().numpy(), reduce(windows, (4, 5)))


def test_named_heights_pass_through_a_network():
    filter = np.random.default_rng(0).normal(size=(3, 2, 3, 3))

    def network(x):
        x = ow.conv2d(x, filter, 2, padding_algorithm="SAME")
        x = ow.pool2d(x, 3, 2, 1, ceil_mode=True)
        x = ow.bilinear_interp(x, scale=1.5, align_corners=False, align_mode=0)
        x = ow.pool2d(x, 2, 1, 1, pooling_type="avg")
        return ow.pool2d(x, 3, adaptive=True, pooling_type="avg")

    program = ow.capture(network, ow.TensorMeta(("batch", 2, "height", 9), "float64"))
    for batch, height in (2, 13), (1, 24), (0, 10):
        x = np.random.default_rng(1).normal(size=(batch, 2, height, 9))
        for run in program, program.decompose():
            np.testing.assert_allclose(run(x).numpy(), network(x).numpy())


def test_a_window_of_only_padding_is_refused():
    with pytest.raises(ValueError, match="less than the window"):
        ow.pool2d(np.ones((1, 1, 4, 4)), 2, 1, 2)
