"""A small and a large call of each op, which the benchmark times and the tests check."""

import math
import warnings
from contextlib import suppress

import numpy as np
import torch
from peers.counterparts import COUNTERPARTS
from peers.library import called, drawn, in_single_precision

from opwright.runtime.core.dtypes import is_inexact
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.verify.filling import Filler
from opwright.runtime.verify.outlines import Outline

# Inputs for which PyTorch refuses to make a gradient.
CONSTANT = {"batch_norm": (1, 2), "gammaincc": (0,), "nll_loss": (2,)}
LARGE = 2**18  # elements
_rng = np.random.default_rng(0)


def _x(*shape):
    return _rng.standard_normal(shape, "float32")


def _ids(limit, *shape):
    return _rng.integers(limit, size=shape)


def _definite(n=256):
    x = _x(n, n)
    return x @ x.T / n + np.eye(n, dtype="float32")


def _images():
    return _x(8, 32, 32, 32)


def _volumes():
    return _x(2, 16, 16, 24, 24)


# Large calls for the ops whose work depends on more than the number of elements.
# fmt: off
_REALISTIC = {
    "conv2d": lambda: (_images(), _x(64, 32, 3, 3), (1, 1), (1, 1)),
    "depthwise_conv2d": lambda: (_images(), _x(32, 1, 3, 3), (1, 1), (1, 1), "EXPLICIT", 32),
    "conv2d_transpose": lambda: (_images(), _x(32, 16, 4, 4), (2, 2), (1, 1)),
    "conv3d": lambda: (_volumes(), _x(16, 16, 3, 3, 3), (1, 1, 1), (1, 1, 1)),
    "pool2d": lambda: (_images(), (3, 3), (2, 2), (1, 1)),
    "pool3d": lambda: (_volumes(), (2, 2, 2), (2, 2, 2), (0, 0, 0), False, True, "NCDHW", "avg"),
    "max_pool2d_with_index": lambda: (_images(), (2, 2), (2, 2)),
    "unfold": lambda: (_x(2, 32, 32, 32), (3, 3)),
    "fold": lambda: (_x(2, 288, 900), (32, 32), (3, 3)),
    "batch_norm": lambda: (_images(), _x(32), abs(_x(32)), _x(32), _x(32)),
    "group_norm": lambda: (_images(), _x(32), _x(32), 1e-5, 8),
    "instance_norm": lambda: (_images(), _x(32), _x(32)),
    "layer_norm": lambda: (_x(512, 512), _x(512), _x(512)),
    "bilinear_interp": lambda: (_images(), None, None, None, "NCHW", 0, 48, 48),
    "nearest_interp": lambda: (_images(), None, None, None, "NCHW", 0, 64, 64, (), "nearest", False),
    "affine_grid": lambda: (_x(8, 2, 3), (8, 3, 128, 128)),
    "grid_sample": lambda: (_images(), np.tanh(_x(8, 32, 32, 2))),
    "embedding": lambda: (_ids(4096, 16, 128), _x(4096, 128)),
    "gather": lambda: (_x(4096, 128), _ids(4096, 2048)),
    "gather_nd": lambda: (_x(512, 512), _ids(512, LARGE // 4, 2)),
    "index_select": lambda: (_x(512, 512), _ids(512, 512), 1),
    "index_sample": lambda: (_x(512, 512), _ids(512, 512, 512)),
    "take_along_axis": lambda: (_x(512, 512), _ids(512, 512, 512), 0),
    "index_add": lambda: (_x(4096, 128), _ids(4096, 2048), _x(2048, 128)),
    "index_put": lambda: (_x(512, 512), list(_ids(512, 2, LARGE // 4)), _x(LARGE // 4), True),
    "put_along_axis": lambda: (_x(512, 512), _ids(512, 512, 512), _x(512, 512), 1, "add"),
    "scatter": lambda: (_x(4096, 128), _rng.permutation(4096)[:2048], _x(2048, 128)),
    "scatter_nd_add": lambda: (_x(4096, 128), _ids(4096, 2048, 1), _x(2048, 128)),
    "segment_pool": lambda: (_x(2048, 128), np.sort(_ids(256, 2048))),
    "nll_loss": lambda: (_x(512, 512), _ids(512, 512)),
    "cross_entropy_with_softmax": lambda: (_x(512, 512), _ids(512, 512, 1)),
    "one_hot": lambda: (_ids(512, 512), 512),
    "bincount": lambda: (_ids(512, LARGE),),
    "searchsorted": lambda: (np.sort(_x(4096)), _x(LARGE)),
    "unique": lambda: (_ids(4096, LARGE),),
    "cholesky": lambda: (_definite(),),
    "cholesky_solve": lambda: (_x(256, 256), np.linalg.cholesky(_definite())),
    "solve": lambda: (_definite(), _x(256, 256)),
    "triangular_solve": lambda: (_definite(), _x(256, 256)),
    "matrix_power": lambda: (_definite(), 3),
    "kron": lambda: (_x(32, 32), _x(16, 16)),
    "cross": lambda: (_x(LARGE // 4, 3), _x(LARGE // 4, 3), 1),
    "dot": lambda: (_x(LARGE), _x(LARGE)),
    "diag_embed": lambda: (_x(64, 64),),
    "meshgrid": lambda: ([_x(512), _x(512)],),
    "arange": lambda: (np.array(0), np.array(LARGE), np.array(1)),
    "linspace": lambda: (_x(), _x(), np.array(LARGE)),
    "logspace": lambda: (_x(), _x(), np.array(LARGE), np.array(2.0, "float32")),
    "randint": lambda: (0, 10, (512, 512)),
    "randperm": lambda: (LARGE,),
    "full": lambda: ((512, 512), 1.5),
    "full_int_array": lambda: (range(4096),),
    "pixel_shuffle": lambda: (_images(), 2),
    "pixel_unshuffle": lambda: (_images(), 2),
    "reshape": lambda: (_images(), (8, -1)),
    "split": lambda: (_x(512, 512), (128, 384), 1),
    "expand": lambda: (_x(512), (512, 512)),
    "slice": lambda: (_x(512, 512), (0, 1), (8, 8), (-8, -8)),
    "strided_slice": lambda: (_x(512, 512), (1,), (0,), (512,), (2,)),
    "gammaincc": lambda: (abs(_x(128, 128)), abs(_x(128, 128))),
    "matmul": lambda: (_x(512, 512), _x(512, 512)),
    "iota": lambda: ((512, 512),),
    "hardsigmoid": lambda: (_x(512, 512), 1 / 6, 0.5),
    "unbind": lambda: (_images(),),
    "unstack": lambda: (_images(),),
    **dict.fromkeys("empty gaussian ones uniform zeros".split(), lambda: ((512, 512),)),
    **dict.fromkeys("prod product cumprod running_product".split(), lambda: (1 + _x(512, 512) / 64,)),
    **dict.fromkeys("eye tril_indices triu_indices".split(), lambda: (512, 512)),
    **dict.fromkeys("det inverse slogdet".split(), lambda: (_definite(128) / 1.5,)),
    **dict.fromkeys("eigh eigvalsh qr svd svdvals".split(), lambda: (_definite(128),)),
}
# fmt: on


def counterpart(case, tracked=False):
    """PyTorch's call, if it has one, and the tensors that it is bound to."""

    def tensor(array):
        needed = tracked and is_inexact(array.dtype)
        return torch.tensor(np.array(array, order="C"), requires_grad=needed)

    bind = COUNTERPARTS.get(case.op.name, lambda *_: None)
    tensors = tuple(map_tensors(tensor, [value])[0] for value in case.inputs)
    for at in CONSTANT.get(case.op.name, ()):
        map_tensors(torch.Tensor.detach_, [tensors[at]])
    return bind(*tensors, *case.call.attrs), tensors


def runs_in_torch(case):
    refusals = RuntimeError, TypeError, ValueError, IndexError
    with suppress(*refusals), warnings.catch_warnings(action="ignore"):
        call, _ = counterpart(case)
        if call:
            call()
            return True
    return False


def _is_useful(case):
    if case.error or case.is_empty:
        return False
    floats = [a for a in flatten(case.outputs[:1]) if is_inexact(a.dtype)]
    return "empty" in case.op.name or all(np.isfinite(a).all() for a in floats)


def small(op):
    """The first drawn call that PyTorch has, with work to do and the default switches."""
    cases = filter(_is_useful, map(in_single_precision, drawn(op)))

    def drawbacks(case):
        is_trivial = any(a.size < 2 for a in flatten(case.inputs or case.outputs)[:1])
        # On real numbers, these have nothing to do.
        is_trivial |= op.name in ("conj", "real", "imag") and case.dtype.kind != "c"
        pairs = zip(op.attrs, case.attrs, strict=True)
        switched = sum(value != a.default for a, value in pairs if a.type == "bool")
        return not runs_in_torch(case), is_trivial, switched

    return min(cases, key=drawbacks)


def large(case):
    """A call like `case` with about `LARGE` elements, or None if there is none."""
    op = case.op
    if op.name in _REALISTIC:
        return called(op, *_REALISTIC[op.name]())
    first = flatten(case.metas)[0].shape if flatten(case.metas) else ()
    sizes = {size for meta in flatten(case.metas) for size in meta.shape} - {1}
    # Lengthen all axes, or else those of one size: attributes may fix the others.
    for grown in [sizes, *[{size} for size in first if size > 1]]:
        with suppress(OpError, np.linalg.LinAlgError):
            if _is_useful(bigger := _grown(case, grown)):
                return bigger
    return None


def _grown(case, sizes):
    def reach(meta):
        count = sum(size in sizes for size in meta.shape)
        return (LARGE / meta.size) ** (1 / count) if count else math.inf

    metas = flatten(case.metas)
    factor = round(min(LARGE, *map(reach, metas))) if metas else 1
    if not sizes:
        raise OpError("nothing to lengthen")

    def repeats(shape):
        return [factor if size in sizes else 1 for size in shape]

    tiled = map_tensors(lambda a: np.tile(a, repeats(a.shape)), case.inputs)
    # A product of two lengthened axes, as of batch and channels, can fill the memory.
    results = flatten(case.but(inputs=tiled).inferred)
    if any(not meta.symbolic and meta.size > 64 * LARGE for meta in results):
        raise OpError("the result is too large")
    pairs = zip(case.op.arguments, tiled, strict=False)
    given = {name: value for name, value in pairs if name in case.sampled}
    outline = Outline(case.but(inputs=tiled).metas, case.attrs)
    fresh = Filler(case.op, "cpu", 0).filled(outline, given)
    # Not every spec says where its op is defined.
    return fresh if _is_useful(fresh) else case.but(inputs=tiled)
