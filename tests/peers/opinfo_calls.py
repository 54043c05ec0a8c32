"""PyTorch's OpInfo samples as calls of our ops.

Each entry is an op, the name of an OpInfo, and a function from PyTorch's arguments to ours. That
gives something false for a sample which our op cannot express.
"""

import numpy as np
from peers.counterparts import ALIKE


def _tensors(*arguments, **options):
    is_plain = all(isinstance(each, np.ndarray | list) for each in arguments)
    return is_plain and not options and arguments


def _same(*arguments, **options):
    return (*arguments, *options.values())


def _each(value, count):
    """One number for each of `count` axes."""
    values = tuple(np.ravel(value).tolist())
    return values * count if len(values) == 1 else values


def _reduction(x, dim=None, keepdim=False, **options):
    return not options and (x, dim, keepdim)


def _over_axes(x, dim=None, keepdim=False):
    return dim != () and (x, dim, keepdim)  # to PyTorch's `all`, () means no axis


def _position(x, dim=None, keepdim=False):
    return x, dim or 0, keepdim, dim is None


def _scan(x, dim, dtype=None):
    return dtype is None and (x, dim)


def _conv(x, w, bias=None, stride=1, padding=0, dilation=1, groups=1):
    rank = w.ndim - 2
    how = padding.upper() if isinstance(padding, str) else "EXPLICIT"
    pads = _each(padding if how == "EXPLICIT" else 0, rank)
    last = (_each(dilation, 2), groups) if rank == 2 else (groups, _each(dilation, 3))
    is_plain = bias is None and x.ndim == w.ndim and not (how == "SAME" and stride != 1)
    return is_plain and (x, w, _each(stride, rank), pads, how, *last)


def _conv_transpose(
    x, w, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    sizes = [_each(each, 2) for each in (stride, padding, output_padding)]
    is_plain = bias is None and x.ndim == 4
    return is_plain and (x, w, *sizes, (), "EXPLICIT", groups, _each(dilation, 2))


def _layout(rank):
    return "NCHW" if rank == 2 else "NCDHW"


def _average(rank):
    def arguments(
        x,
        kernel_size,
        stride=None,
        padding=0,
        ceil_mode=False,
        count_include_pad=True,
        divisor_override=None,
    ):
        sizes = [
            _each(each, rank) for each in (kernel_size, stride or kernel_size, padding)
        ]
        options = ceil_mode, not count_include_pad, _layout(rank), "avg"
        return x.ndim == rank + 2 and not divisor_override and (x, *sizes, *options)

    return arguments


def _maximum(rank, with_index=False):
    def arguments(
        x,
        kernel_size,
        stride=None,
        padding=0,
        dilation=1,
        ceil_mode=False,
        return_indices=False,
    ):
        sizes = [
            _each(each, rank) for each in (kernel_size, stride or kernel_size, padding)
        ]
        options = (
            (False, False, ceil_mode)
            if with_index
            else (ceil_mode, True, _layout(rank))
        )
        is_plain = x.ndim == rank + 2 and set(_each(dilation, rank)) == {1}
        return is_plain and return_indices == with_index and (x, *sizes, *options)

    return arguments


def _adaptive(rank, kind):
    def arguments(x, size, return_indices=False):
        pairs = zip(_each(size, rank), x.shape[-rank:], strict=True)
        sizes = tuple(old if new is None else new for new, old in pairs)
        options = (
            (1,) * rank,
            (0,) * rank,
            False,
            True,
            _layout(rank),
            kind,
            False,
            True,
        )
        return x.ndim == rank + 2 and not return_indices and (x, sizes, *options)

    return arguments


def _interp(x, size=None, scale_factor=None, mode="", align_corners=None, **_):
    if x.ndim != 4 or size is None:
        return None
    return (
        x,
        None,
        None,
        None,
        "NCHW",
        0,
        *_each(size, 2),
        (),
        mode,
        bool(align_corners),
        0,
    )


def _pad3d(x, pad, mode="constant", value=None):
    return x.ndim == 5 and len(pad) == 6 and (x, pad, mode, value or 0.0)


def _pad(x, pad, value=0):
    pairs = [pad[at : at + 2] for at in range(0, len(pad), 2)]
    pairs += [(0, 0)] * (x.ndim - len(pairs))
    return x, [amount for pair in pairs[::-1] for amount in pair], value


def _scatter_reduce(x, dim, index, values, reduce, include_self=True):
    how = {"sum": "add", "prod": "mul"}.get(reduce, reduce)
    return values.shape == index.shape and (x, index, values, dim, how, include_self)


def _fft(is_forward, *last):
    def arguments(x, s=None, dim=None, norm=None):
        axes = range(x.ndim) if dim is None else _each(dim, 1)
        return s is None and (x, tuple(axes), norm or "backward", is_forward, *last)

    return arguments


def _complex_fft(is_forward, *last):
    arguments = _fft(is_forward, *last)
    return lambda x, **options: np.iscomplexobj(x) and arguments(x, **options)


def _batch_norm(
    x, mean, variance, weight=None, bias=None, training=False, momentum=0.1, eps=1e-5
):
    return mean is not None and (
        x,
        mean,
        variance,
        weight,
        bias,
        not training,
        1 - momentum,
        eps,
    )


def _instance_norm(
    x,
    running_mean=None,
    running_var=None,
    weight=None,
    bias=None,
    use_input_stats=True,
    momentum=0.1,
    eps=1e-5,
):
    return use_input_stats and (x, weight, bias, eps)


def _cross_entropy(x, target, weight=None, ignore_index=-100, reduction="mean"):
    is_soft = target.dtype.kind == "f"
    if weight is not None or reduction != "none" or x.ndim < 2:
        return None
    return (
        x,
        target if is_soft else target[:, None],
        is_soft,
        True,
        True,
        ignore_index,
        1,
    )


def _attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **_):
    return not dropout_p and (query, key, value, attn_mask, None, is_causal)


def _spaced(start, end, steps, *base, dtype=None, device=None):
    return np.array(start), np.array(end), np.array(steps), *map(np.array, base), dtype


def _like(x, *value, dtype=None, device=None, requires_grad=False):
    return x, *value, dtype


def _filled(shape, *value, dtype=None, device=None, requires_grad=False):
    return shape, *value, dtype


def _triangle(rows, columns, offset=0, dtype="int64", device=None):
    return rows, columns, offset, dtype


def _unique(x, sorted=True, return_inverse=False, return_counts=False, dim=None):
    return (
        sorted
        and not (return_inverse or return_counts)
        and (x, False, False, False, dim)
    )


_F = "nn.functional."
# fmt: off
CALLS = [(op, name, _tensors) for op, name in ALIKE.items() if op not in ("nonzero", "where")]
CALLS += [(op, op, _same) for op in """
    cholesky_solve cummax cummin diag dist dot flip kthvalue logit mode
    reshape stack tile tril triu unbind unsqueeze
""".split()]
CALLS += [
    *[(op, _F + op, _same) for op in "celu elu hardshrink pixel_shuffle pixel_unshuffle channel_shuffle softshrink".split()],
    *[(op, op, _reduction) for op in "amax amin mean".split()],
    *[(op, op, _over_axes) for op in ("all", "any")],
    *[(op, op, _position) for op in ("argmax", "argmin")],
    *[(op, op, _scan) for op in "cumprod cumsum log_softmax logcumsumexp softmax".split()],
    *[(op, op, _like) for op in "empty_like full_like ones_like zeros_like".split()],
    *[(op, op, _filled) for op in "empty full ones zeros".split()],
    *[(op, op, _triangle) for op in ("tril_indices", "triu_indices")],
    *[(op, op, lambda x, y, rtol=1e-5, atol=1e-8, equal_nan=False: (x, y, rtol, atol, equal_nan)) for op in ("allclose", "isclose")],
    *[("pad3d", f"{_F}pad.{mode}", _pad3d) for mode in "constant reflect replicate circular".split()],
    *[("polygamma", f"polygamma.polygamma_n_{n}", _same) for n in range(5)],
    *[("put_along_axis", f"scatter_reduce.{how}", _scatter_reduce) for how in "sum prod mean amin amax".split()],
    *[("round", f"round.decimals_{n}", _same) for n in ("0", "3", "neg_3")],
    *[(f"pool{n}d", f"{_F}avg_pool{n}d", _average(n)) for n in (2, 3)],
    *[(f"pool{n}d", f"{_F}max_pool{n}d", _maximum(n)) for n in (2, 3)],
    *[(f"pool{n}d", f"{_F}adaptive_{kind}_pool{n}d", _adaptive(n, kind)) for n in (2, 3) for kind in ("avg", "max")],
    ("addmm", "addmm", lambda z, x, y, beta=1, alpha=1: not np.iscomplexobj([beta, alpha]) and (z, x, y, beta, alpha)),
    ("argsort", "sort", lambda x, dim=-1, descending=False, stable=False: (x, dim, descending, stable)),
    ("batch_norm", _F + "batch_norm", _batch_norm),
    ("bce_loss", _F + "binary_cross_entropy", lambda x, y, reduction="mean", weight=None: reduction == "none" and weight is None and (x, y)),
    ("bilinear_interp", _F + "interpolate.bilinear", _interp),
    ("bincount", "bincount", lambda x, weights=None, minlength=0: (x, weights, minlength)),
    ("broadcast_tensors", "broadcast_tensors", lambda *xs: (list(xs),)),
    ("cholesky", "linalg.cholesky", _same),
    ("clip", _F + "hardtanh", lambda x, min_val=-1, max_val=1: x.dtype.kind == "f" and (x, min_val, max_val)),
    ("concat", "cat", lambda xs, dim=0: len({x.ndim for x in xs}) == 1 and (xs, dim)),
    ("conv2d", _F + "conv2d", _conv),
    ("conv2d_transpose", _F + "conv_transpose2d", _conv_transpose),
    ("conv3d", _F + "conv3d", _conv),
    ("cross", "linalg.cross", lambda x, y, dim=-1: (x, y, dim)),
    ("cross_entropy_with_softmax", _F + "cross_entropy", _cross_entropy),
    ("diag_embed", "diag_embed", lambda x, offset=0, dim1=-2, dim2=-1: (x, offset, dim1, dim2)),
    ("diagonal", "diagonal", lambda x, offset=0, dim1=0, dim2=1: (x, offset, dim1, dim2)),
    ("eigh", "linalg.eigh", _same),
    ("eigvalsh", "linalg.eigvalsh", _same),
    ("einsum", "einsum", _same),
    ("embedding", _F + "embedding", lambda w, x, **options: not options and (x, w)),
    ("expand", "expand", _same),
    ("expand_as", "expand_as", _same),
    ("eye", "eye", lambda n, m=-1, dtype=None, **_: (n, m, dtype)),
    ("fft_c2c", "fft.fftn", _complex_fft(True)),
    ("fft_c2c", "fft.ifftn", _complex_fft(False)),
    ("fft_c2r", "fft.irfftn", _complex_fft(False)),
    ("fft_r2c", "fft.rfftn", _fft(True)),
    ("fill", "fill", _same),
    ("flatten", "flatten", lambda x, start_dim=0, end_dim=-1: (x, start_dim, end_dim)),
    ("gelu", _F + "gelu", lambda x, approximate="none": (x, approximate == "tanh")),
    ("grid_sample", _F + "grid_sample", lambda x, grid, mode, padding_mode, align_corners: mode != "bicubic" and (x, grid, mode, padding_mode, align_corners)),
    ("group_norm", _F + "group_norm", lambda x, groups, weight=None, bias=None, eps=1e-5: (x, weight, bias, eps, groups)),
    ("hardsigmoid", _F + "hardsigmoid", lambda x: (x, 1 / 6, 0.5)),
    ("hardtanh", _F + "hardtanh", lambda x, min_val=-1.0, max_val=1.0: (x, min_val, max_val)),
    ("histogram", "histc", lambda x, bins=100, min=0, max=0: (x, None, bins, min, max)),
    ("huber_loss", _F + "huber_loss", lambda x, y, reduction="mean", delta=1.0: reduction == "none" and (x, y, delta)),
    ("index_add", "index_add", lambda x, dim, index, values, alpha=1: alpha == 1 and (x, index, values, dim)),
    ("index_put", "index_put", lambda x, indices, values, accumulate=False: (x, list(indices), values, accumulate)),
    ("index_select", "index_select", lambda x, dim, index: (x, index, dim)),
    ("instance_norm", _F + "instance_norm", _instance_norm),
    ("kldiv_loss", _F + "kl_div", lambda x, y, reduction="mean", log_target=False: (x, y, reduction, log_target)),
    ("layer_norm", _F + "layer_norm", lambda x, shape, weight=None, bias=None, eps=1e-5: (x, weight, bias, eps, x.ndim - len(shape))),
    ("leaky_relu", _F + "leaky_relu", lambda x, negative_slope=0.01: (x, negative_slope)),
    ("linspace", "linspace", _spaced),
    ("logsumexp", "logsumexp", _reduction),
    ("matmul", "matmul", _same),
    ("matrix_power", "linalg.matrix_power", _same),
    ("max", "amax", _reduction),
    ("max_pool2d_with_index", _F + "max_pool2d", _maximum(2, with_index=True)),
    ("meshgrid", "meshgrid.list_of_tensors", lambda xs, indexing: indexing == "ij" and (xs,)),
    ("min", "amin", _reduction),
    ("mish", _F + "mish", _tensors),
    ("nearest_interp", _F + "interpolate.nearest", _interp),
    ("nll_loss", _F + "nll_loss", lambda x, y, weight=None, ignore_index=-100, reduction="mean": x.ndim > 1 and (x, y, weight, ignore_index, reduction)),
    ("nonzero", "nonzero", lambda x, as_tuple=False: not as_tuple and (x,)),
    ("one_hot", _F + "one_hot", lambda x, num_classes=-1: num_classes > 0 and (x, num_classes)),
    ("p_norm", "linalg.vector_norm", lambda x, ord=2, dim=None, keepdim=False: not isinstance(dim, list | tuple) and (x, ord, dim or 0, 1e-12, keepdim, dim is None)),
    ("pad", "constant_pad_nd", _pad),
    ("prelu", _F + "prelu", lambda x, weight: (x, weight, "NCHW", "all" if weight.size == 1 else "channel")),
    ("prod", "prod", _reduction),
    ("put_along_axis", "scatter", lambda x, dim, index, values, **options: not options and np.shape(values) == index.shape and (x, index, values, dim)),
    ("qr", "linalg.qr", _same),
    ("repeat_interleave", "repeat_interleave", lambda x, repeats, dim=None, output_size=None: dim is not None and isinstance(repeats, int) and (x, repeats, dim)),
    ("rms_normalize", _F + "rms_norm", lambda x, shape, weight=None, eps=None: len(shape) == 1 and (x, weight, eps or np.finfo(x.dtype).eps)),
    ("roll", "roll", _same),
    ("scaled_dot_product_attention", _F + "scaled_dot_product_attention", _attention),
    ("searchsorted", "searchsorted", lambda x, v, out_int32=False, right=False, **options: not options and (x, v, out_int32, right)),
    ("select", "select", _same),
    ("selu", _F + "selu", _tensors),
    ("sigmoid_cross_entropy_with_logits", _F + "binary_cross_entropy_with_logits", lambda x, y, reduction="mean", **options: reduction == "none" and not options and (x, y)),
    ("slogdet", "linalg.slogdet", _same),
    ("softplus", _F + "softplus", lambda x, beta=1.0, threshold=20.0: (x, beta, threshold)),
    ("split", "split_with_sizes", _same),
    ("squeeze", "squeeze", _same),
    ("squeeze", "squeeze.multiple", lambda x, dims: dims and (x, dims)),
    ("strided_slice", "slice", lambda x, dim=0, start=0, end=2**31, step=1: (x, dim, start, end, step)),
    ("sum", "sum", lambda x, dim=None, keepdim=False, dtype=None: (x, dim, dtype, keepdim)),
    ("svd", "linalg.svd", lambda x, full_matrices=True: (x, full_matrices)),
    ("take_along_axis", "gather", lambda x, dim, index: (x, index, dim)),
    ("thresholded_relu", _F + "threshold", _same),
    ("topk", "topk", _same),
    ("trace", "trace", _same),
    ("transpose", "permute", _same),
    ("triangular_solve", "linalg.solve_triangular", lambda x, y, upper, left=True, unitriangular=False: left and (x, y, upper, False, unitriangular)),
    ("unfold", _F + "unfold", lambda x, window, dilation=1, padding=0, stride=1: x.ndim == 4 and (x, _each(window, 2), _each(stride, 2), _each(padding, 2) * 2, _each(dilation, 2))),
    ("unique", "unique", _unique),
    ("where", "where", lambda x, condition, y: (condition, x, y)),
]
# fmt: on
