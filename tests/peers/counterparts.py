"""Each op as one call of PyTorch, for the tests and for `benchmarks/bench_ops.py`.

A counterpart takes our arguments and binds them to PyTorch's function, so that the cost of
translating them is never timed. It gives something false where PyTorch has no such call.
"""

import math
from functools import partial as call

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, fft, linalg
from torch.optim import adagrad, sgd

# Ops that take the same tensors in both libraries, with PyTorch's name for each.
ALIKE = {name: name for name in """
    abs acos acosh add angle asin asinh atan atan2 atanh bitwise_and bitwise_left_shift
    bitwise_not bitwise_or bitwise_right_shift bitwise_xor bmm ceil complex copysign cos
    cosh digamma erf erfc erfinv exp expm1 floor floor_divide fmax fmin heaviside i0 imag
    isfinite isinf isnan kron lerp lgamma log log10 log1p log2 logical_and logical_not
    logical_or logical_xor masked_select maximum minimum mv neg nextafter nonzero real
    reciprocal remainder rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc where
    """.split()}
ALIKE |= {name: f"special.{name}" for name in ("i0e", "i1", "i1e")}
ALIKE |= {name: f"linalg.{name}" for name in "det multi_dot solve svdvals".split()}
ALIKE |= {
    name: f"nn.functional.{name}"
    for name in "hardswish logsigmoid relu relu6 silu softsign".split()
}
ALIKE |= {
    "as_complex": "view_as_complex",
    "as_real": "view_as_real",
    "assign": "clone",
    "conj": "conj_physical",
    "divide": "true_divide",
    "elementwise_pow": "pow",
    "equal": "eq",
    "equal_all": "equal",
    "gammaincc": "igammac",
    "gammaln": "lgamma",
    "greater_equal": "ge",
    "greater_than": "gt",
    "inverse": "linalg.inv",
    "less_equal": "le",
    "less_than": "lt",
    "mean_all": "mean",
    "multiply": "mul",
    "not_equal": "ne",
    "rint": "round",
    "subtract": "sub",
    "swish": "nn.functional.silu",
    "tanh_shrink": "nn.functional.tanhshrink",
}


def torch_dtype(dtype):
    return None if dtype is None else getattr(torch, np.dtype(dtype).name)


def _alike(path):
    function = torch
    for part in path.split("."):
        function = getattr(function, part)

    def bind(*arguments):
        tensors = [a for a in arguments if isinstance(a, Tensor | list)]
        is_plain = all(a in (-1, True) for a in arguments[len(tensors) :])
        return is_plain and call(function, *tensors)

    return bind


def _same_order(function):
    return lambda *arguments: call(function, *arguments)


def _scan(function):
    def bind(x, axis, *switches):
        return not any(switches) and call(function, x, axis)

    return bind


def _position(function):
    def bind(x, axis, keep, flatten, dtype):
        return dtype == "int64" and call(function, x, None if flatten else axis, keep)

    return bind


def _filled(function):
    return lambda shape, dtype, _: call(function, shape, dtype=torch_dtype(dtype))


def _like(function):
    return lambda x, dtype, _: call(function, x, dtype=torch_dtype(dtype))


def _triangle(function):
    return lambda rows, columns, offset, dtype, _: call(
        function, rows, columns, offset, dtype=torch_dtype(dtype)
    )


def _shuffle(function):
    return lambda x, factor, layout: layout == "NCHW" and call(function, x, factor)


def _is_plain(x, paddings, algorithm, layout):
    """Whether channels come first, and each axis has one padding."""
    return algorithm == "EXPLICIT" and layout[1] == "C" and len(paddings) == x.ndim - 2


def _conv(x, w, strides, paddings, algorithm, groups, dilations, layout):
    function = F.conv2d if x.ndim == 4 else F.conv3d
    return _is_plain(x, paddings, algorithm, layout) and call(
        function, x, w, None, strides, paddings, dilations, groups
    )


def _conv_transpose(x, w, strides, pads, extra, size, how, groups, dilations, layout):
    arguments = None, strides, pads, extra or 0, groups, dilations
    is_plain = _is_plain(x, pads, how, layout) and not size
    return is_plain and call(F.conv_transpose2d, x, w, *arguments)


def _pool(x, size, strides, pads, ceil, exclusive, layout, kind, whole, adaptive, how):
    name = f"{kind}_pool{x.ndim - 2}d"
    if not _is_plain(x, pads, how, layout):
        return None
    if whole or adaptive:
        return call(getattr(F, f"adaptive_{name}"), x, 1 if whole else size)
    options = (1, ceil) if kind == "max" else (ceil, not exclusive)
    return call(getattr(F, name), x, size, strides, pads, *options)


def _interp(mode):
    def bind(x, a, b, c, layout, d, h, w, scale, _, corners, align_mode):
        is_sized = a is None and b is None and c is None and min(h, w) > 0 and not scale
        if not is_sized or layout != "NCHW":
            return None
        if mode == "nearest":
            return not corners and call(F.interpolate, x, (h, w))
        is_known = corners or align_mode == 0
        return is_known and call(F.interpolate, x, (h, w), None, mode, corners)

    return bind


def _batch_norm(x, mean, variance, scale, bias, test, momentum, eps, layout, *switches):
    arguments = mean, variance, scale, bias, not test, 1 - momentum, eps
    return layout == "NCHW" and not any(switches) and call(F.batch_norm, x, *arguments)


def _cross_entropy(x, label, soft, softmax, _, ignored, axis):
    if not softmax or axis != 1:
        return None
    target = label if soft else label.squeeze(1)
    return call(F.cross_entropy, x, target, None, None, ignored, None, "none")


def _kl_div(x, label, how, is_log):
    # With "mean", PyTorch would spend its time on a warning.
    return how != "mean" and call(F.kl_div, x, label, None, None, how, is_log)


def _put_along_axis(x, index, values, axis, how, include_self):
    if how == "assign":
        return call(torch.scatter, x, axis, index, values)
    how = {"add": "sum", "mul": "prod", "multiply": "prod"}.get(how, how)
    return call(
        torch.scatter_reduce, x, axis, index, values, how, include_self=include_self
    )


def _slice(x, axes, starts, ends, strides):
    key = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes, starts, ends, strides, strict=True):
        key[axis] = slice(*bounds)
    return call(Tensor.__getitem__, x, tuple(key))


def _sgd(param, rate, grad, velocity=None, mu=0.0, nesterov=False):
    options = {"weight_decay": 0, "dampening": 0, "maximize": False, "foreach": False}
    options |= {"momentum": mu, "lr": rate.item(), "nesterov": nesterov}
    return call(sgd.sgd, [param], [grad], [velocity], **options)


def _reversed_pairs(paddings):
    return [n for at in range(len(paddings), 0, -2) for n in paddings[at - 2 : at]]


COUNTERPARTS = {name: _alike(path) for name, path in ALIKE.items()}
COUNTERPARTS |= {
    name: _same_order(function)
    for name, function in {
        "all": torch.all,
        "allclose": torch.allclose,
        "amax": torch.amax,
        "amin": torch.amin,
        "any": torch.any,
        "bernoulli": torch.bernoulli,
        "bincount": torch.bincount,
        "celu": F.celu,
        "cholesky_solve": torch.cholesky_solve,
        "clip": torch.clamp,
        "concat": torch.cat,
        "diag_embed": torch.diag_embed,
        "diagonal": torch.diagonal,
        "dist": torch.dist,
        "dot": torch.dot,
        "eigh": linalg.eigh,
        "elu": F.elu,
        "expand": Tensor.expand,
        "fill": torch.fill,
        "flatten": torch.flatten,
        "flip": torch.flip,
        "grid_sample": F.grid_sample,
        "hardshrink": F.hardshrink,
        "hardtanh": F.hardtanh,
        "index_put": torch.index_put,
        "isclose": torch.isclose,
        "kthvalue": torch.kthvalue,
        "leaky_relu": F.leaky_relu,
        "log_softmax": torch.log_softmax,
        "logit": torch.logit,
        "matrix_power": linalg.matrix_power,
        "max": torch.amax,
        "mean": torch.mean,
        "min": torch.amin,
        "mode": torch.mode,
        "multinomial": torch.multinomial,
        "numel": torch.numel,
        "one_hot": F.one_hot,
        "poisson": torch.poisson,
        "pow": torch.pow,
        "qr": linalg.qr,
        "repeat_interleave": torch.repeat_interleave,
        "reshape": torch.reshape,
        "roll": torch.roll,
        "select": torch.select,
        "slogdet": linalg.slogdet,
        "softmax": torch.softmax,
        "softplus": F.softplus,
        "softshrink": F.softshrink,
        "split": torch.split,
        "squeeze": torch.squeeze,
        "stack": torch.stack,
        "stop_gradient": torch.detach,
        "svd": linalg.svd,
        "thresholded_relu": F.threshold,
        "tile": torch.tile,
        "topk": torch.topk,
        "transpose": torch.permute,
        "tril": torch.tril,
        "triu": torch.triu,
        "unbind": torch.unbind,
    }.items()
}
COUNTERPARTS |= {
    "adagrad_": lambda p, g, moment, rate, master, eps, _: master is None
    and call(
        adagrad.adagrad,
        [p],
        [g],
        [moment],
        [torch.tensor(0.0)],
        lr=rate.item(),
        weight_decay=0,
        lr_decay=0,
        eps=eps,
        maximize=False,
    ),
    "addmm": lambda z, x, y, beta, alpha: call(
        torch.addmm, z, x, y, beta=beta, alpha=alpha
    ),
    "affine_grid": lambda x, shape, corners: call(F.affine_grid, x, shape, corners),
    "arange": lambda a, b, step, dtype, _: call(
        torch.arange, a.item(), b.item(), step.item(), dtype=torch_dtype(dtype)
    ),
    "argmax": _position(torch.argmax),
    "argmin": _position(torch.argmin),
    "argsort": lambda x, axis, down, stable: call(
        torch.sort, x, dim=axis, descending=down, stable=True
    ),
    "batch_norm": _batch_norm,
    "bce_loss": lambda x, y: call(F.binary_cross_entropy, x, y, reduction="none"),
    "bilinear_interp": _interp("bilinear"),
    "broadcast_tensors": lambda xs: call(torch.broadcast_tensors, *xs),
    "cast": lambda x, dtype: call(Tensor.to, x, torch_dtype(dtype), False, True),
    "channel_shuffle": _shuffle(torch.channel_shuffle),
    "cholesky": lambda x, upper: call(linalg.cholesky, x, upper=upper),
    "conv2d": lambda x, w, s, p, how, d, groups, layout: _conv(
        x, w, s, p, how, groups, d, layout
    ),
    "conv2d_transpose": _conv_transpose,
    "conv3d": _conv,
    "cross": lambda x, y, axis: call(
        torch.cross, x, y, list(x.shape).index(3) if axis == 9 else axis
    ),
    "cross_entropy_with_softmax": _cross_entropy,
    "cummax": lambda x, axis, dtype: dtype == "int64" and call(torch.cummax, x, axis),
    "cummin": lambda x, axis, dtype: dtype == "int64" and call(torch.cummin, x, axis),
    "cumprod": _scan(torch.cumprod),
    "cumsum": _scan(torch.cumsum),
    "depthwise_conv2d": _conv,
    "diag": lambda x, offset, padding: not padding and call(torch.diag, x, offset),
    "dropout": lambda x, _, p, test, mode, *seeds: mode == "upscale_in_train"
    and call(torch.dropout, x, p, not test),
    "eigvalsh": lambda x, uplo, _: call(linalg.eigvalsh, x, uplo),
    "einsum": lambda xs, equation: call(torch.einsum, equation, *xs),
    "embedding": lambda x, w, padding, _: padding == -1 and call(torch.embedding, w, x),
    "empty": _filled(torch.empty),
    "empty_like": _like(torch.empty_like),
    "expand_as": lambda x, y, _: y is not None and call(Tensor.expand_as, x, y),
    "eye": lambda n, m, dtype, _: call(
        torch.eye, n, n if m < 0 else m, dtype=torch_dtype(dtype)
    ),
    "fft_c2c": lambda x, axes, norm, forward: call(
        fft.fftn if forward else fft.ifftn, x, None, axes, norm
    ),
    "fft_c2r": lambda x, axes, norm, forward, n: not (forward or n)
    and call(fft.irfftn, x, None, axes, norm),
    "fft_r2c": lambda x, axes, norm, forward, half: forward
    and call(fft.rfftn if half else fft.fftn, x, None, axes, norm),
    "fold": lambda x, size, window, s, p, d: p[:2] == p[2:]
    and call(F.fold, x, size, window, d, p[:2], s),
    "frobenius_norm": lambda x, axes, keep, every: not every
    and call(linalg.vector_norm, x, 2, axes, keep),
    "full": lambda shape, value, dtype, _: call(
        torch.full, shape, value, dtype=torch_dtype(dtype)
    ),
    "full_int_array": lambda value, dtype, _: call(
        torch.tensor, value, dtype=torch_dtype(dtype)
    ),
    "full_like": lambda x, value, dtype, _: call(
        torch.full_like, x, value, dtype=torch_dtype(dtype)
    ),
    "gather": lambda x, index, axis: index.ndim == 1
    and call(torch.index_select, x, axis, index),
    "gather_nd": lambda x, index: index.shape[-1]
    and call(Tensor.__getitem__, x, index.long().unbind(-1)),
    "gaussian": lambda shape, mean, std, seed, dtype, _: call(
        torch.normal, mean, std, shape, dtype=torch_dtype(dtype)
    ),
    "gelu": lambda x, rough: (
        call(F.gelu, x, approximate="tanh") if rough else call(F.gelu, x)
    ),
    "group_norm": lambda x, w, b, eps, groups, layout: layout == "NCHW"
    and call(torch.group_norm, x, groups, w, b, eps),
    "gumbel_softmax": lambda x, heat, hard, axis: call(
        F.gumbel_softmax, x, heat, hard, dim=axis
    ),
    "hardsigmoid": lambda x, slope, offset: (slope, offset) == (1 / 6, 0.5)
    and call(F.hardsigmoid, x),
    "histogram": lambda x, w, bins, low, high, density: w is None
    and not density
    and call(torch.histc, x, bins, low, high),
    "huber_loss": lambda x, y, delta: call(F.huber_loss, x, y, "none", delta),
    "index_add": lambda x, index, value, axis: call(
        torch.index_add, x, axis, index, value
    ),
    "index_get": lambda x, indices: call(Tensor.__getitem__, x, tuple(indices)),
    "index_sample": lambda x, index: call(torch.gather, x, 1, index),
    "index_select": lambda x, index, axis: index.ndim == 1
    and call(torch.index_select, x, axis, index),
    "index_set": _same_order(torch.index_put),
    "instance_norm": lambda x, w, b, eps: call(
        F.instance_norm, x, None, None, w, b, True, 0.1, eps
    ),
    "kldiv_loss": _kl_div,
    "l1_norm": lambda x: call(linalg.vector_norm, x, 1),
    "layer_norm": lambda x, w, b, eps, axis: call(
        torch.layer_norm, x, x.shape[axis:], w, b, eps
    ),
    "linspace": lambda a, b, n, dtype, _: call(
        torch.linspace, a.item(), b.item(), n.item(), dtype=torch_dtype(dtype)
    ),
    "logcumsumexp": _scan(torch.logcumsumexp),
    "logspace": lambda a, b, n, base, dtype, _: call(
        torch.logspace,
        a.item(),
        b.item(),
        n.item(),
        base.item(),
        dtype=torch_dtype(dtype),
    ),
    "logsumexp": lambda x, axes, keep, every: not every
    and call(torch.logsumexp, x, axes, keep),
    "matmul": lambda x, y, *flips: not any(flips) and call(torch.matmul, x, y),
    "max_pool2d_with_index": lambda x, size, s, p, whole, adaptive, ceil: not (
        whole or adaptive
    )
    and call(F.max_pool2d_with_indices, x, size, s, p, 1, ceil),
    "meshgrid": lambda xs: call(torch.meshgrid, *xs, indexing="ij"),
    "mish": lambda x, threshold: threshold >= 20 and call(F.mish, x),
    "momentum_": lambda p, g, v, rate, master, mu, nesterov, decay, _, __, scale: (
        master is None
        and not decay
        and scale == 1
        and _sgd(p, rate, g, v, mu, nesterov)
    ),
    "nearest_interp": _interp("nearest"),
    "nll_loss": lambda x, y, w, ignored, how: call(
        F.nll_loss, x, y, w, None, ignored, None, how
    ),
    "ones": _filled(torch.ones),
    "ones_like": _like(torch.ones_like),
    "p_norm": lambda x, p, axis, _, keep, flat: call(
        linalg.vector_norm, x, p, None if flat else axis, keep
    ),
    "pad": lambda x, paddings, value: call(
        torch.constant_pad_nd, x, _reversed_pairs(paddings), value
    ),
    "pad3d": lambda x, paddings, mode, value, layout: layout == "NCDHW"
    and call(F.pad, x, paddings, mode, value),
    "pixel_shuffle": _shuffle(torch.pixel_shuffle),
    "pixel_unshuffle": _shuffle(torch.pixel_unshuffle),
    "polygamma": lambda x, n: call(torch.polygamma, n, x),
    "pool2d": _pool,
    "pool3d": _pool,
    "prelu": lambda x, alpha, layout, mode: layout == "NCHW"
    and mode != "element"
    and call(F.prelu, x, alpha),
    "prod": lambda x, axes, keep, every: (
        call(torch.prod, x)
        if len(axes) == x.ndim and not keep
        else len(axes) == 1 and not every and call(torch.prod, x, axes[0], keep)
    ),
    "put_along_axis": _put_along_axis,
    "randint": lambda low, high, shape, dtype, _: call(
        torch.randint, low, high, shape, dtype=torch_dtype(dtype)
    ),
    "randperm": lambda n, dtype, _: call(torch.randperm, n, dtype=torch_dtype(dtype)),
    "reduce_as": lambda x, target: call(Tensor.sum_to_size, x, target.shape),
    "round": lambda x, decimals: (
        call(torch.round, x, decimals=decimals) if decimals else call(torch.round, x)
    ),
    "scale": lambda x, scale, bias, _: not bias and call(torch.mul, x, scale),
    "scatter": lambda x, index, rows, overwrite: overwrite
    and call(torch.index_put, x, (index,), rows),
    "scatter_nd_add": lambda x, index, values: index.shape[-1]
    and call(torch.index_put, x, index.unbind(-1), values, True),
    "searchsorted": lambda x, v, narrow, right: call(
        torch.searchsorted, x, v, out_int32=narrow, right=right
    ),
    "selu": lambda x, scale, alpha: math.isclose(scale * alpha, 1.7580993408473766)
    and call(torch.selu, x),
    "sgd_": lambda p, rate, g, master, _: master is None and _sgd(p, rate, g),
    "sigmoid_cross_entropy_with_logits": lambda x, y, w, normalize, ignored: (
        w is None
        and not normalize
        and call(F.binary_cross_entropy_with_logits, x, y, reduction="none")
    ),
    "slice": lambda x, axes, starts, ends, _, dropped: not dropped
    and _slice(x, axes, starts, ends, [1] * len(axes)),
    "split_with_num": lambda x, count, axis: call(torch.chunk, x, count, axis),
    "strided_slice": _slice,
    "sum": lambda x, axes, dtype, keep: dtype is None
    and call(torch.sum, x, axes, keep),
    "take_along_axis": lambda x, index, axis: call(torch.gather, x, axis, index),
    "trace": lambda x, offset, *_: x.ndim == 2 and not offset and call(torch.trace, x),
    "triangular_solve": lambda x, y, upper, flip, unit: not flip
    and call(linalg.solve_triangular, x, y, upper=upper, unitriangular=unit),
    "tril_indices": _triangle(torch.tril_indices),
    "triu_indices": _triangle(torch.triu_indices),
    "unfold": lambda x, window, s, p, d: p[:2] == p[2:]
    and call(F.unfold, x, window, d, p[:2], s),
    "uniform": lambda shape, dtype, low, high, *_: (low, high) == (0, 1)
    and call(torch.rand, shape, dtype=torch_dtype(dtype)),
    "unique": lambda x, first, inverse, counts, axis, _: not (
        first or inverse or counts
    )
    and call(torch.unique, x, True, False, False, *axis),
    "unique_consecutive": lambda x, inverse, counts, axis, _: not (inverse or counts)
    and call(torch.unique_consecutive, x, False, False, *axis),
    "unsqueeze": lambda x, axes: len(axes) == 1 and call(torch.unsqueeze, x, *axes),
    "unstack": lambda x, axis, _: call(torch.unbind, x, axis),
    "zeros": _filled(torch.zeros),
    "zeros_like": _like(torch.zeros_like),
}
