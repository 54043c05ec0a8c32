"""Models that each try a family of ops."""

import numpy as np
import paddle
import paddle.nn.functional as F
from networks import IMAGE, MATRIX, SEQUENCE, Ids, case
from paddle import nn


def each(names, module=paddle):
    return lambda *xs: [getattr(module, name)(*xs) for name in names.split()]


def applied(x, *layers):
    return [layer(x) for layer in layers]


def layers(shape, make):
    return case(applied, shape, layers=make)


def stopped(x):
    flagged = paddle.exp(x)
    flagged.stop_gradient = True
    with paddle.no_grad():
        unrecorded = paddle.sin(x)
    return paddle.concat(paddle.split(x, 1)) * flagged * unrecorded


OPS = {
    "stopped": case(stopped, MATRIX),
    "unary": case(
        each(
            "abs neg sign exp expm1 tanh sin cos tan sinh cosh atan asinh square floor "
            "ceil round trunc erf reciprocal isnan isinf isfinite zeros_like ones_like "
            "assign numel shape stanh tril triu"
        ),
        MATRIX,
    ),
    "positive": case(
        lambda x: each(
            "log log2 log10 log1p sqrt rsqrt asin acos atanh lgamma digamma logit"
        )(F.sigmoid(x)),
        MATRIX,
    ),
    "activations": case(
        each(
            "relu relu6 gelu silu swish mish elu celu selu leaky_relu hardtanh "
            "hardsigmoid hardswish hardshrink softshrink softsign softplus tanhshrink "
            "thresholded_relu log_sigmoid softmax log_softmax normalize glu",
            F,
        ),
        MATRIX,
    ),
    "binary": case(
        each(
            "add subtract multiply divide maximum minimum fmax fmin atan2 remainder "
            "equal not_equal less_than less_equal greater_than greater_equal heaviside"
        ),
        MATRIX,
        MATRIX,
    ),
    "edges": case(
        lambda x: (
            lambda halves: [
                *(halves.round(), F.hardshrink(halves), halves.sign()),
                *(F.thresholded_relu(halves), halves.astype("int32"), halves // -1.5),
                *(paddle.scale(x, x.mean(), 1.0), x.clip(x.mean()), x.detach() * x),
            ]
        )((x * 4).floor() / 2),
        MATRIX,
    ),
    "numbers": case(
        lambda x: [x * 2 + 1, 1 - x, x / 3, x**2, 2**x, x.clip(-0.5, 0.25), x.clip(0)],
        MATRIX,
    ),
    "integers": case(
        lambda i: [
            *(
                (i + 1) * 3,
                i**2,
                i.astype("int32").prod(1),
                (i - 2) // 3,
                (i - 2) % 3,
                i.sum(),
                i.prod(1),
                i & (i + 1),
            ),
            *(i.astype("int32").sum(0), i.astype("int32").cumsum(1), F.one_hot(i, 4)),
            *((i > 1).any(1), (i > 0).all(), paddle.logical_not(i > 1), i.clip(1)),
        ],
        Ids(("n", 3)),
    ),
    "reductions": case(
        lambda x: [
            f(x, *axes)
            for f in (paddle.sum, paddle.mean, paddle.max, paddle.min, paddle.prod)
            + (paddle.amax, paddle.amin, paddle.logsumexp)
            for axes in ((), (-1,), ([0, 2],))
        ]
        + [x.sum(1, "float64", True), x.var(-1), x.argmin(), x.argmax(1, True)],
        SEQUENCE,
    ),
    "scans": case(
        lambda x: [x.cumsum(), x.cumsum(1), x.cumprod(1), x.logcumsumexp(1)], MATRIX
    ),
    "sorting": case(
        lambda x: [*x.topk(2), x.argsort(), x.sort(descending=True), x.kthvalue(2)[0]],
        MATRIX,
    ),
    "shapes": case(
        lambda x: [
            *(x.reshape([0, -1]), x.transpose([2, 0, 1]), x.unsqueeze([0, -1])),
            *(x.flatten(), x.tile([2, 1, 1]), x[:, :1].squeeze(1), x.flip([1])),
            *(x.roll(2, -1), paddle.stack([x, x * 2], 1), x[:, -1], x[..., ::-3]),
            *(*x.split([3, -1], -1), *x.unbind(2)[:2], *x.unstack(2)[:2]),
            *(x[:, :1].expand([-1, 3, -1]), x[:, :1].expand_as(x), x[:, None, 1:]),
            x.repeat_interleave(2, 2),
        ],
        SEQUENCE,
    ),
    "dynamic": case(
        lambda x: (
            lambda n, t: [
                *(x.reshape([n * t, 8]), paddle.zeros([n, 2]), paddle.full([t], 2.5)),
                *(x[:, : t - 1], paddle.ones([1, 1]).expand([n, t]), x[:, t - 1]),
                *(paddle.arange(1, t * 2, 2), x / t.astype("float32")),
                *(paddle.ones([1]).tile([t]), paddle.ones([t, t]).triu(1)),
                paddle.full([2], t, "int64"),
            ]
        )(paddle.shape(x)[0], paddle.shape(x)[1]),
        SEQUENCE,
    ),
    "creation": case(
        lambda x: [
            *(x + paddle.linspace(0, 1, 6), x @ paddle.eye(6, 3)),
            *(x + paddle.arange(0, 3, 0.5, "float32"), paddle.full_like(x, 3, "int32")),
            *paddle.meshgrid(x[0], x[:, 0]),
        ],
        MATRIX,
    ),
    "indexing": case(
        lambda x, i: [
            *(x.gather(i, 1), x.index_select(i, 1), x.t().gather_nd(i.unsqueeze(1))),
            *(paddle.where(x > 0, x, x * 2), x.masked_select(x > 0), (x > 0).nonzero()),
            *(x.take_along_axis(x.argsort(), 1), x.index_sample(x.argsort()), x[:, i]),
            x.t().scatter(i[:1], x.t()[:1]),
        ],
        MATRIX,
        Ids((3,)),
    ),
    "products": case(
        lambda x, y: [
            *(paddle.matmul(x, y, False, True), paddle.bmm(x, y.transpose([0, 2, 1]))),
            *(paddle.einsum("ntd,nsd->nts", x, y), paddle.add_n([x, y, x])),
            *(paddle.dot(x[:, 0], y[:, 0]), paddle.linalg.norm(x, 2, -1)),
        ],
        SEQUENCE,
        SEQUENCE,
    ),
    "convolutions": layers(
        IMAGE,
        lambda: [
            nn.Conv2D(4, 2, 3, 2, "SAME"),
            nn.Conv2D(4, 2, 3, 1, "SAME", 2),
            nn.Conv2D(4, 2, 2, 1, [1, 0, 2, 1], 2, groups=2),
            nn.Conv2D(6, 2, 3, data_format="NHWC"),
            nn.Conv2D(4, 2, 3, padding=1, padding_mode="reflect"),
            nn.Conv2DTranspose(4, 2, 3, 2, 1, 1),
            nn.Conv2DTranspose(4, 4, 2, 2, groups=4),
            nn.Unfold(2),
        ],
    ),
    "pools": layers(
        IMAGE,
        lambda: [
            nn.MaxPool2D(3, 2, ceil_mode=True),
            nn.AvgPool2D(3, 2, 1),
            nn.AvgPool2D(3, 2, 1, ceil_mode=True, exclusive=False),
            nn.AvgPool2D(3, 2, "SAME"),
            nn.AvgPool2D(3, 2, 1, exclusive=False),
            nn.AdaptiveAvgPool2D(4),
            nn.AdaptiveMaxPool2D(4),
        ],
    ),
    "norms": layers(
        IMAGE,
        lambda: [
            *(nn.GroupNorm(2, 4), nn.InstanceNorm2D(4), nn.LayerNorm([6, 6])),
            *(nn.BatchNorm(4), nn.BatchNorm2D(6, data_format="NHWC"), nn.PReLU(4)),
            nn.LocalResponseNorm(3),
        ],
    ),
    "images": case(
        lambda x: [
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, [4, 9], mode="bilinear"),
            F.interpolate(x, [9, 4], mode="bilinear", align_corners=True),
            F.interpolate(x, paddle.shape(x)[2:] * 2, mode="bilinear"),
            *(F.pixel_shuffle(x, 2), F.pad(x, [1, 2, 0, 1], value=3.0)),
            *(F.pad(x, [0, 0, 1, 0, 0, 0, 0, 2]), F.channel_shuffle(x, 2)),
            F.grid_sample(x, x[..., :2].tanh()),
        ],
        IMAGE,
    ),
    "decoder": case(
        lambda x, memory, layer: layer(
            x, memory, paddle.full([paddle.shape(x)[1]] * 2, -np.inf).triu(1)
        ),
        SEQUENCE,
        ("n", 4, 8),
        layers=lambda: [nn.TransformerDecoderLayer(8, 2, 16, activation="gelu")],
    ),
    "volumes": case(
        lambda x, convolution: [
            *(convolution(x), F.max_pool3d(x, 2), F.avg_pool3d(x, 3, 1, 1)),
            F.pad(x, [1, 0, 0, 2, 1, 1], "replicate", data_format="NCDHW"),
        ],
        ("n", 2, 4, 4, 4),
        layers=lambda: [nn.Conv3D(2, 3, 2, padding="SAME")],
    ),
    "resizing": case(
        lambda x: [
            F.interpolate(x, scale_factor=1.7, mode="bilinear"),
            F.interpolate(x, scale_factor=0.6, mode="bilinear", align_mode=1),
            *(F.interpolate(x, [7, 4]), F.interpolate(x, scale_factor=1.25)),
            *(
                F.fold(x[0].reshape([1, 4, 36]), 5, 2, paddings=1),
                F.pixel_unshuffle(x, 2),
            ),
            F.maxout(x, 2),
        ],
        IMAGE,
    ),
    "nearest": case(
        lambda x: [
            F.interpolate(x, [22, 82]),
            F.interpolate(x, scale_factor=[2.9, 2.9]),
            F.interpolate(x, scale_factor=1.005),
        ],
        ("n", 1, 26, 100),
    ),
    "nearest_of_any_size": case(
        lambda x: [F.interpolate(x, [82, 22]), F.interpolate(x, scale_factor=1.15)],
        (1, 1, "n", "t"),
    ),
    "matrices": case(
        lambda x: [
            *(
                x.trace(1),
                x.diagonal(-1),
                x.diag(),
                x[0].diag(),
                x.kron(x),
                paddle.linalg.det(x),
            ),
            *(
                x.inverse(),
                paddle.addmm(x, x, x, 0.5, 2.0),
                x.mv(x[0]),
                x.lerp(x.t(), 0.3),
            ),
            *(
                paddle.cross(x[:3], x[1:], 0),
                paddle.linalg.norm(x),
                x.dist(x.t()),
            ),
            *(x.matrix_power(3), (x * 2).tanh_()),
            *(x.put_along_axis(x.argsort(), x * 2, 1), *x.cummax(1), x.isclose(x.t())),
            *(
                paddle.searchsorted(x[0].sort(), x[1]),
                paddle.linspace(-2.5, 7.5, 4, "int32"),
            ),
        ],
        (4, 4),
    ),
    "losses": case(
        lambda x, ids: [
            *(F.cross_entropy(x, ids), F.nll_loss(x, ids), F.mse_loss(x, x * 2)),
            F.binary_cross_entropy_with_logits(x, F.sigmoid(x * 2)),
            *(F.kl_div(x, F.softmax(x)), F.smooth_l1_loss(x, x * 3)),
        ],
        MATRIX,
        Ids(("n",)),
    ),
}
