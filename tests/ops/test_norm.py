"""Running statistics, and the accuracy of normalisation."""

import numpy as np
import pytest

import opwright as ow

BATCH = np.array([[1.0, 10.0], [3.0, 30.0]])


def statistics():
    return ow.tensor(np.zeros(2)), ow.tensor(np.ones(2))


def train(x, mean, variance):
    return ow.batch_norm(x, mean, variance, momentum=0.75)[0]


@pytest.mark.parametrize("is_captured", [False, True])
def test_training_updates_the_running_statistics(is_captured):
    mean, variance = statistics()
    x = ow.tensor(BATCH, requires_grad=True)
    step = ow.capture(train, x.meta, mean.meta, mean.meta) if is_captured else train
    (step(x, mean, variance) + step(x, mean, variance)).sum().backward()
    assert mean.tolist() == [0.875, 8.75]
    assert variance.tolist() == [1, 44.3125]
    assert not mean.requires_grad and not variance.requires_grad


def test_inference_writes_nothing_and_can_be_captured():
    mean, variance = statistics()

    def infer(x):
        return ow.batch_norm(x, mean, variance, is_test=True, epsilon=3.0)[0]

    program = ow.capture(infer, ow.TensorMeta(("batch", 2), "float64"))
    assert program(BATCH).tolist() == infer(BATCH).tolist() == (BATCH / 2).tolist()
    assert (mean.tolist(), variance.tolist()) == ([0, 0], [1, 1])


def test_an_empty_batch_leaves_the_statistics_alone():
    mean, variance = statistics()
    assert train(BATCH[:0], mean, variance).shape == (0, 2)
    assert (mean.tolist(), variance.tolist()) == ([0, 0], [1, 1])


def test_a_large_offset_does_not_cancel_the_variance():
    x = np.float32([[10_000, 10_002]])
    assert ow.layer_norm(x, epsilon=0.0).tolist() == [[-1, 1]]


@pytest.mark.parametrize("normalize", [ow.layer_norm, ow.rms_normalize])
def test_half_inputs_take_wide_weights_and_do_not_overflow(normalize):
    out = normalize(np.float16([[-600, 600]]), np.float32([2, 3]))
    assert (out.dtype, out.tolist()) == (np.float16, [[-2, 3]])


def _channels_first(x, epsilon):
    rows = ow.zeros([x.shape[0]], x.dtype)
    return ow.batch_norm(x.T, rows, rows + 1, epsilon=epsilon)[0].T


# Each normalises the rows of a matrix.
LAYERS = {
    "layer": lambda x, epsilon: ow.layer_norm(x, None, None, epsilon),
    "rms": lambda x, epsilon: ow.rms_normalize(x, None, epsilon),
    "group": lambda x, epsilon: ow.group_norm(x, None, None, epsilon, 1),
    "instance": lambda x, epsilon: ow.instance_norm(x[None], None, None, epsilon)[0],
    "batch": _channels_first,
}
ROW = np.array([3.0, -1, 2, -4, 1, -1, 5, -5])  # whose mean is zero
SEED = np.array([1.0, 2, -1, 0, 3, -2, -4, 1])  # and so is this one's


def with_gradient(layer, epsilon):
    def run(x, seed):
        out, pull_back = ow.vjp(lambda x: LAYERS[layer](x, epsilon), x)
        return out, *pull_back(seed)

    return run


def expected(sizes, epsilon):
    """Also the deviations, in whose units a gradient is of the order of one."""
    deviation = np.hypot(sizes * np.sqrt(np.mean(ROW**2)), np.sqrt(epsilon))
    out = ROW * sizes / deviation
    return out, SEED - out * np.mean(SEED * out, 1, keepdims=True), deviation


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(
    ("dtype", "epsilon"), [("float32", 1e-5), ("float32", 1e-50), ("bfloat16", 0.0)]
)
def test_rows_whose_squares_leave_float32_are_normalised(layer, dtype, epsilon):
    sizes = 2.0 ** np.array([[0], [62], [80], [120], [-70], [-84], [-110], [3]])
    run, tolerance = with_gradient(layer, epsilon), 1e-5 if dtype == "float32" else 0.02
    out, slope, deviation = expected(sizes, epsilon)
    for each, copies in *[(run, 1)] * 10, (ow.jit(run), 1), (run, 2**11):
        x = ow.tensor(np.tile(ROW * sizes, (copies, 1)), dtype)
        found = each(x, ow.tensor(np.broadcast_to(SEED, x.shape), dtype))
        value, gradient = (a.numpy()[-8:].astype("float64") for a in found)
        np.testing.assert_allclose(value, out, tolerance)
        np.testing.assert_allclose(gradient * deviation, slope, 0, 4 * tolerance)


def test_a_hot_call_still_sees_a_row_that_overflows():
    usual, large = ow.tensor([ROW], "float32"), ow.tensor([ROW * 2.0**80], "float32")
    for _ in range(20_000):
        wanted = ow.rms_normalize(usual, None, 0.0)
    np.testing.assert_allclose(ow.rms_normalize(large, None, 0.0), wanted, 1e-6)


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(("epsilon", "power"), [(1e-5, 70), (0.0, -70)])
@pytest.mark.parametrize("target", [None, "onnxruntime"])
def test_without_a_wider_dtype_such_a_row_is_nan(layer, epsilon, power, target):
    if target:
        pytest.importorskip(target)
    run, dtype = with_gradient(layer, epsilon), "float32" if target else "float64"
    for each in [ow.jit(run, target)] if target else [run, ow.jit(run)]:
        sizes = 2.0 ** np.array([[0], [power * 7.5 if dtype == "float64" else power]])
        found = each(ow.tensor(ROW * sizes, dtype), ow.tensor([SEED] * 2, dtype))
        np.testing.assert_allclose(found[0][0], expected(sizes, epsilon)[0][0], 1e-5)
        assert all(ow.isnan(result[1]).all() for result in found)


def test_running_statistics_take_an_epsilon_below_float32():
    x, zeros = ow.tensor([[0, 1e-25]]), ow.zeros([2])
    out = ow.batch_norm(x, zeros, zeros, is_test=True, epsilon=1e-50)[0]
    np.testing.assert_allclose(out, [[0, 1]], 1e-6)
