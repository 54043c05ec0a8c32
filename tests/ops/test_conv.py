"""Convolution at sizes that its kernel splits into blocks, and what it refuses."""

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.core.library import forget_plans
from opwright.runtime.kernels import native


@pytest.fixture(params=["machine code", "BLAS"])
def either_way(request, monkeypatch):
    """A GPU, and complex numbers, take the second way at any size."""
    if request.param == "BLAS":
        monkeypatch.setattr(native, "LARGE", np.inf)
    forget_plans()
    yield
    forget_plans()


def by_shifts(x, filter, stride, padding, groups):
    """A convolution as one product for each tap, with ordinary ops."""
    padded = ow.pad(x, [0, 0, 0, 0, padding, padding, padding, padding])
    taps = filter.shape[-1]
    span = padded.shape[-1] - taps + 1
    total = 0
    for row, column in np.ndindex(taps, taps):
        part = padded[..., row : row + span : stride, column : column + span : stride]
        weights = filter[..., row, column].reshape([groups, -1, filter.shape[1]])
        total = total + weights @ part.reshape([len(x), groups, filter.shape[1], -1])
    return total.reshape([len(x), len(filter), *part.shape[2:]])


@pytest.mark.parametrize(
    ("shape", "outputs", "stride", "padding", "groups"),
    [
        ((7, 48, 15, 15), 32, 1, 1, 1),
        ((3, 16, 40, 40), 24, 2, 1, 2),
        ((5, 24, 20, 20), 4, 1, 1, 2),
        ((2, 4, 40, 40), 24, 1, 0, 1),
        ((5, 21, 30, 30), 21, 1, 3, 21),
        ((3, 21, 64, 64), 42, 2, 0, 21),
    ],
)
@pytest.mark.usefixtures("either_way")
def test_large_convolutions_and_gradients(shape, outputs, stride, padding, groups):
    rng = np.random.default_rng(0)
    x = ow.tensor(rng.normal(size=shape), requires_grad=True)
    filter = rng.normal(size=(outputs, shape[1] // groups, 3, 3))
    filter = ow.tensor(filter, requires_grad=True)
    out = ow.conv2d(x, filter, stride, padding, groups=groups)
    expected = by_shifts(x, filter, stride, padding, groups)
    weights = rng.normal(size=out.shape)
    actual, wanted = (
        [y, *ow.gradients(y, [x, filter], weights)] for y in (out, expected)
    )
    for a, b in zip(actual, wanted, strict=True):
        np.testing.assert_allclose(a.detach().numpy(), b.detach().numpy(), atol=1e-10)


@pytest.mark.parametrize("paddings", [(2, 1, 0, 1, 1, 1), (-1, 3, 1, -1, 0, 0)])
def test_a_deep_volume_equals_the_sum_over_its_channels(paddings, either_way):
    """Many channels for each output take another way through the kernel than one does."""
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(3, 8, 16, 7, 6)), rng.normal(size=(3, 8, 3, 2, 3))

    def whole(x, filter):
        return ow.convolution(x, filter, (1, 2, 1), paddings, (2, 1, 1))

    def by_channel(x, filter):
        return sum(whole(x[:, [c]], filter[:, [c]]) for c in range(8))

    out, pullback = ow.vjp(whole, *arrays)
    wanted, reference = ow.vjp(by_channel, *arrays)
    seed = rng.normal(size=out.shape)
    for a, b in zip((out, *pullback(seed)), (wanted, *reference(seed)), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-10)


@pytest.mark.parametrize("stride", [1, 2, 7])
def test_many_planes_have_the_windows_that_each_has_alone(stride):
    """One is small enough to go through tables."""
    x = np.random.default_rng(0).integers(-9, 9, (400, 1, 9, 8))
    attrs = (3, 2), [stride], (1, 2, 0, 1), (2, 1)
    windows = ow.windows(x, *attrs).numpy()
    sums = ow.add_windows(windows, (9, 8), *attrs).numpy()
    for at in 0, 399:
        assert np.array_equal(windows[at], ow.windows(x[at], *attrs))
        assert np.array_equal(sums[at], ow.add_windows(windows[at], (9, 8), *attrs))


def test_same_padding_honours_dilation():
    x = np.arange(1.0, 6).reshape(1, 1, 1, 5)
    out = ow.conv2d(x, np.ones((1, 1, 1, 2)), padding_algorithm="SAME", dilations=2)
    assert out.reshape(-1).tolist() == [2, 4, 6, 8, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": 2}, "4 channels"),
        ({"strides": [0, 1]}, "strides must be positive"),
        ({"paddings": [1, 1, 1]}, "paddings must hold"),
        ({"paddings": 1, "padding_algorithm": "SAME"}, "paddings must be 0"),
        ({"dilations": 3}, "spans 7"),
        ({"data_format": "NCWH"}, "data_format must be one of"),
    ],
)
def test_conv2d_refuses(options, message):
    with pytest.raises(ValueError, match=message):
        ow.conv2d(np.ones((1, 4, 5, 5)), np.ones((2, 4, 3, 3)), **options)


def test_conv2d_transpose_refuses_a_size_that_no_stride_explains():
    with pytest.raises(ValueError, match=r"output_size\[0\] must be from 5 to 6"):
        ow.conv2d_transpose(
            np.ones((1, 1, 2, 2)), np.ones((1, 1, 3, 3)), 2, output_size=7
        )
