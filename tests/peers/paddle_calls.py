"""What it takes to make our calls in Paddle, and calls that drawing would not find."""

import numpy as np

# Paddle means something else by these names.
NAMESAKES = {"copy_to"}
SINGLE_ONLY = "clip_by_norm", "l1_norm", "log_loss"
# Ops that take and give floats, but for which Paddle's kernel gives no gradient.
NO_GRADIENT = """
    arange bernoulli bincount clip_by_norm diag_embed empty_like floor_divide full_like
    histogram linspace logspace nextafter ones_like unique unique_consecutive zeros_like
""".split()
# Paddle's Python layer counts these ops' axes from zero, and its kernels rely on that.
_AXES_FROM_ZERO = "fft_c2c fft_c2r fft_r2c put_along_axis split take_along_axis".split()
_rng = np.random.default_rng(0)


def arguments(case):
    """Positional arguments in plain types, as Paddle's Python layer would pass them."""
    name, found = case.op.name, list(case.inputs)
    is_resolved = name in _AXES_FROM_ZERO and not case.error
    values = case.call.attrs if is_resolved else case.attrs
    for attr, value in zip(case.op.attrs, values, strict=True):
        if attr.type == "Place":
            found.append("<cpu>")
        elif attr.type == "DataType" and value is None:
            found.append("<no dtype>")
        elif attr.name != case.op.align:
            found.append(value)
    match name, found:
        # The wheel's signatures of these are not those of the spec files.
        case "argmax" | "argmin", [x, axis, keep, flatten, dtype]:
            return [x, None if flatten else axis, keep, dtype]
        case "repeat_interleave", _:
            return [*found, -1]
        case "unstack", [x, axis, 0] if x.ndim:
            return [x, axis, x.shape[axis]]
        case "linspace" | "logspace", [start, stop, count, *rest]:
            return [start, stop, count.astype("int32"), *rest]
    return found


def is_out_of_bounds(case):
    """Whether Paddle, for want of a check, would read memory that is not its inputs'."""
    match case.op.name, case.inputs:
        case ("add_n", [[*arrays]]) | ("gammaincc", [*arrays]):
            return len({array.shape for array in arrays}) > 1
        case "put_along_axis", [_, indices, values]:
            return indices.dtype == "uint8" or values.shape != indices.shape
        case "take_along_axis", [_, indices]:
            return indices.dtype == "uint8"
        case "cholesky_solve", [x, y]:
            return x.shape[:-2] != y.shape[:-2]
        case "p_norm", [x]:  # it crashes, or gives zero, from one run to the next
            return not x.ndim
        case "group_norm", _:
            return case.attrs[-1] not in ("NCHW", "NHWC")
        case "fft_c2r", [x]:
            axes, *_, size = case.attrs
            return size and size // 2 + 1 != x.shape[axes[-1]]
    return False


def is_defined(case, output):
    """Whether Paddle gives an output a value. It leaves some as memory has them."""
    given = dict(zip(case.op.arguments, case.inputs + case.attrs, strict=True))
    if case.op.name == "batch_norm" and output.startswith("saved_"):
        is_testing = given["is_test"] and not given["trainable_statistics"]
        return not (is_testing or given["use_global_stats"])
    if output.startswith("master_param_out"):
        return given["multi_precision"]
    return output not in ("inner_cache", "xshape", "eigenvectors")


def _x(*shape):
    return _rng.uniform(-2, 2, shape)


def _chances(*shape):
    return _rng.dirichlet(np.ones(shape[-1]), shape[:-1])


def _a(*values):
    return np.array(values)


def _adam(*attributes):
    moments = _x(5), abs(_x(5)), abs(_x(5)), _a(0.5), _a(0.75)
    return _x(5), _x(5), _a(0.1), *moments, None, None, 0.5, 0.75, 1e-8, *attributes


_TIES = _a([1.0, 3.0, 3.0], [1.0, 1.0, 2.0])
_MANY = (64, 64)
_IMAGE, _VOLUME = _x(2, 4, 6, 7), _x(2, 4, 4, 5, 4)
_NO_SIZES = None, None, None
_BOTH = False, True
# fmt: off
CHOSEN = {
    # Enough draws to tell one distribution from another.
    "bernoulli": [(np.full(_MANY, 0.3),)],
    "poisson": [(np.full(_MANY, 3.5),)],
    "multinomial": [(np.tile(_a(0.1, 0.6, 0.3), (4096, 1)), 2, again) for again in _BOTH],
    "gaussian": [(_MANY, 1.5, 0.5)],
    "uniform": [(_MANY, "float64", -2.0, 3.0)],
    "randint": [(-3, 4, _MANY)],
    "randperm": [(4096,)],
    "dropout": [(np.ones(_MANY), None, 0.3, test, mode) for test in _BOTH for mode in ("upscale_in_train", "downgrade_in_infer")],
    "gumbel_softmax": [(np.tile(_x(3), (4096, 1)), heat, hard) for heat in (1.0, 0.25) for hard in _BOTH],
    # Calls within Paddle's narrower range.
    "max": [(_TIES, 1)],
    "min": [(_TIES, 1)],
    "real": [(_x(2, 3) + 1j * _x(2, 3),)],
    "imag": [(_x(2, 3) + 1j * _x(2, 3),)],
    "index_sample": [(_x(2, 3), _a([0, 2], [1, 1]).astype(dtype)) for dtype in ("int32", "int64")],
    "log_loss": [(_chances(6, 2)[:, :1], _chances(6, 2)[:, :1], epsilon) for epsilon in (1e-4, 0.1, 0.5)],
    "maxout": [(_IMAGE, 2, 1), (_x(2, 3, 3, 6), 3, -1)],
    "layer_norm": [(_VOLUME, _x(20), _x(20), 1e-3, 3), (_x(3, 4), None, _x(4)), (_x(3, 4), _x(4))],
    "group_norm": [(_IMAGE, _x(4), _x(4), 1e-3, 2), (_x(2, 3, 3, 6), _x(6), _x(6), 1e-5, 3, "NHWC")],
    "einsum": [([_x(2, 3), _x(3, 4)], "ij,jk->ik"), ([_x(3, 3)], "ii->i"), ([_x(2, 2, 3), _x(2, 3)], "...ij,...j->...i")],
    "cholesky_solve": [(_x(2, 3, 2), np.triu(_x(2, 3, 3)), True), (_x(3, 2), np.tril(_x(3, 3)))],
    "fft_c2r": [
        (_x(3, 4) + 1j * _x(3, 4), axes, norm, forward, size)
        for axes, size in (((1,), 6), ((1,), 7), ((0, 1), 7))
        for norm, forward in (("backward", False), ("ortho", True), ("forward", False))
    ],
    "fold": [
        (_x(2, 12, 6), (4, 5), (2, 3), (2, 1), (0, 0, 0, 0), (1, 1)),
        (_x(2, 8, 9), (5, 3), (2, 2), (2, 1), (1, 1, 1, 1), (1, 2)),
    ],
    "unfold": [(_IMAGE, (2, 3), (2, 1), (1, 0, 2, 1), (1, 2))],
    "cross_entropy_with_softmax": [(_x(3, 4), _chances(3, 4), True), (_a([0.0, 100.0]), _a([0]))],
    "put_along_axis": [
        (_x(3, 4), _a([0, 2], [3, 1], [1, 2]), _x(3, 2), 1, how, own)
        for how in ("assign", "add", "mul", "mean", "amin", "amax") for own in _BOTH
    ],
    "momentum_": [
        (_x(5), _x(5), _x(5), _a(0.1), None, 0.9, nesterov, decay, 0.25)
        for nesterov in _BOTH for decay in ("", "l2_decay")
    ],
    "adam_": [_adam(False, 1000, False, False, most) for most in _BOTH],
    "adamw_": [_adam(1.0, 0.25, True, False, 1000, False, False, most) for most in _BOTH],
    # Where docs/differences.md says that we differ.
    "scale": [(_a(1, 2, 3), 1.5)],
    "acosh": [(_a(-2 + 1j, -0.5 - 1j),)],
    "logit": [(_a(0.5, 1.0).astype("float32"), 1e-6)],
    "heaviside": [(_a(np.nan, 1.0), _a(0.5, 0.5))],
    "prod": [(_a(0.0, 2.0, 3.0),)],
    "p_norm": [(_x(3), 2.0, -1, 0.5)],
    "arange": [(_a(0.5), _a(4.0), _a(1.0), "float64"), (_a(1), _a(9), _a(3), "int64")],
    "linspace": [(_a(0.75), _a(9.75), _a(5), "int32")],
    "embedding": [(_a(0, 1), _x(3, 2), -1, True)],
    "scatter": [(_x(3, 2), _a(0, 1), _x(3, 2))],
    "conv2d": [(_IMAGE, _x(2, 4, 2, 2), (1, 1), (0, 0), "SAME", (2, 2))],
    "conv3d": [(_VOLUME, _x(2, 4, 2, 2, 2), (1, 1, 1), (0, 0, 0), "SAME", 1, (2, 2, 1))],
    "pool2d": [(_x(1, 1, 12, 12), (1, 1), (2, 2), (0, 0), True)],
    "nearest_interp": [(_x(1, 1, 1, 2), *_NO_SIZES, "NCHW", 0, 1, 82, (), "nearest", False)],
    "bce_loss": [(_a(1e-14, 0.5), _a(1.0, 1.0))],
}
# fmt: on
