"""Saves models with Paddle, each beside an `.npz` of inputs and Paddle's results.

    python save.py fixtures|networks|doubles|ops FOLDER [NAME...]

Paddle 3 writes `.json`. Paddle 2 writes `.pdmodel`, as Paddle 3 does for some models under
FLAGS_enable_pir_api=0. The fixtures in this folder are from Paddle 3.3.1 and 2.6.2.
"""

import sys
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.base.proto.framework_pb2 import ProgramDesc
from paddle.vision import models

IS_OLD = not paddle.framework.use_pir_api()
# The sizes that the names stand for in each run.
RUNS = [{"n": 1, "t": 5}, {"n": 2, "t": 3}, {"n": 5, "t": 8}]
IMAGE, MATRIX, SEQUENCE = ("n", 4, 6, 6), ("n", 6), ("n", "t", 8)


class Ids(tuple):
    """The shape of an input of integers below 4."""


class Function(nn.Layer):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.parts = function, nn.LayerList(layers)

    def forward(self, inputs):
        return self.function(*inputs, *self.parts)


def convnet():
    layers = nn.Sequential(
        nn.Conv2D(4, 4, 3, padding=1),
        nn.BatchNorm2D(4),
        nn.ReLU6(),
        nn.Conv2D(4, 4, 3, groups=4),
        nn.MaxPool2D(2),
        nn.Flatten(),
        nn.Dropout(0.25, mode="downscale_in_infer"),
        nn.Linear(16, 3),
        nn.Softmax(),
    )
    return layers, IMAGE


def sizes(ids, x, table):
    """Shapes that are computed in the model, two inputs and three outputs."""
    left, right = paddle.split(table(ids) + x, 2, axis=-1)
    both = paddle.concat([right, left * 2], 1).reshape([paddle.shape(x)[0], -1])
    steps = paddle.arange(paddle.shape(x)[1]).astype("float32")
    return both.sum(1), x[:, ::2, 1].argmax(1), x.mean(-1) + steps


def control(x):
    """A loop and a branch on a size."""
    count = paddle.shape(x)[0]
    _, y = paddle.static.nn.while_loop(
        lambda at, y: at < count,
        lambda at, y: [at + 1, y.sin() * 2],
        [paddle.zeros([], count.dtype), x],
    )
    return paddle.static.nn.cond(count > 1, lambda: y * 3, lambda: y.exp())


def by_hand(x, y):
    """Ops that only the interface of Paddle 1 made, and that Paddle 2 still runs."""

    def op(kind, inputs, **attributes):
        helper = paddle.base.layer_helper.LayerHelper(kind)
        outputs = {
            name: helper.create_variable_for_type_inference("float32")
            for name in ["Out", "XShape"][: 1 + (kind == "flatten2")]
        }
        helper.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=attributes)
        return outputs["Out"]

    return [
        op("elementwise_add", {"X": x, "Y": y}, axis=1),
        op("elementwise_mul", {"X": x, "Y": x.sum([1, 2, 3])}, axis=0),
        op("reduce_sum", {"X": x}, dim=[1, -1], keep_dim=True),
        op("reduce_max", {"X": x}, dim=[1], reduce_all=True),
        op("mul", {"X": x, "Y": y.reshape([4, 1])}, x_num_col_dims=2),
        op("matmul", {"X": y.unsqueeze(0), "Y": y.unsqueeze(0)}, transpose_X=True, alpha=0.5),
        op("flatten2", {"X": x[:, :1, :2]}, axis=3),
        op("expand", {"X": y}, expand_times=[2]),
        op("mean", {"X": x}),
        op("sum", {"X": [y, y, y]}),
    ]  # fmt: skip


def written(x):
    y = x * 1
    y[:, 0] = 1.5
    y[:, 1:5:2] = x[:, :2] * 3
    return y + paddle.to_tensor([1.0, 2, 3, 4, 5, -np.inf])


def unsupported(x):
    y = F.rrelu(paddle.renorm(x, 1.0, 0, 2.0), training=False)
    y = F.avg_pool2d(y.reshape([-1, 1, 2, 3]), 2, 1, "SAME", exclusive=False)
    return paddle.static.nn.cond(x.mean() > 0, lambda: y.nanmedian(), lambda: y.sum())


FIXTURES = {
    "convnet": convnet,
    "sizes": lambda: (Function(sizes, nn.Embedding(4, 8)), Ids(("n", "t")), SEQUENCE),
    "written": lambda: (Function(written), MATRIX),
    "unsupported": lambda: (Function(unsupported), MATRIX),
}
NETWORKS = {
    "lenet": lambda: (models.LeNet(), ("n", 1, 28, 28)),
    "resnet18": lambda: (models.resnet18(), ("n", 3, 64, 64)),
    "mobilenet_v2": lambda: (models.mobilenet_v2(), ("n", 3, 64, 64)),
    "encoder": lambda: (nn.TransformerEncoderLayer(64, 4, 128), ("n", "t", 64)),
}


def case(function, *shapes, layers=lambda: ()):
    return lambda: (Function(function, *layers()), *shapes)


def each(names, module=paddle):
    return lambda *xs: [getattr(module, name)(*xs) for name in names.split()]


def applied(x, *layers):
    return [layer(x) for layer in layers]


def layers(shape, make):
    return case(applied, shape, layers=make)


OPS = {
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
}
if IS_OLD:  # the tests against Paddle 3 cannot reach these
    FIXTURES["by_hand"] = case(by_hand, ("n", 4, 2, 2), (4,))
    FIXTURES |= {name: OPS[name] for name in ("dynamic", "edges")}
else:
    FIXTURES["control"] = case(control, MATRIX)


def randomise(layer, rng, dtype):
    """Constant starting values, as of a norm, would hide parameters that are swapped."""
    for tensor in layer.state_dict().values():
        if tensor.ndim == 1:
            tensor.set_value(
                tensor.numpy() + rng.uniform(0, 0.3, tensor.shape).astype(dtype)
            )


def drop_call_stacks(path):
    """They are most of an old model, and hold the paths of whoever saved it."""
    program = ProgramDesc.FromString(path.read_bytes())
    for block in program.blocks:
        for op in block.ops:
            for attribute in op.attrs:
                if attribute.name == "op_callstack":
                    attribute.ClearField("strings")
    path.write_bytes(program.SerializeToString())


def save(name, make, folder, runs=RUNS):
    paddle.seed(0)
    dtype = paddle.get_default_dtype()
    rng = np.random.default_rng(0)
    with paddle.utils.unique_name.guard():
        layer, *shapes = make()
    randomise(layer, rng, dtype)
    layer.eval()
    pack = (lambda xs: [xs]) if isinstance(layer, Function) else list
    arrays = {}
    for run, named in enumerate(runs):
        inputs = []
        for at, shape in enumerate(shapes):
            size = [named.get(each, each) for each in shape]
            ids = isinstance(shape, Ids)
            array = (
                rng.integers(4, size=size) if ids else rng.standard_normal(size, dtype)
            )
            arrays[f"{run}.in.{at}"] = array
            inputs.append(paddle.to_tensor(array, stop_gradient=ids))
        # Ops that are made by hand exist only in a static graph.
        function = paddle.jit.to_static(by_hand) if name == "by_hand" else None
        results = function(*inputs) if function else layer(*pack(inputs))
        is_single = isinstance(results, paddle.Tensor)
        for at, result in enumerate([results] if is_single else results):
            arrays[f"{run}.out.{at}"] = result.numpy()
        if name in (*NETWORKS, "convnet"):
            # Not by `paddle.grad`, whose result through `LayerNorm` is wrong in 3.3.1.
            (results**3).sum().backward()
            arrays[f"{run}.gradient.0"] = inputs[0].grad.numpy()
    specs = [
        paddle.static.InputSpec(
            [None if isinstance(each, str) else each for each in shape],
            "int64" if isinstance(shape, Ids) else dtype,
            f"x{at}",
        )
        for at, shape in enumerate(shapes)
    ]
    stem = folder / (f"old_{name}" if IS_OLD else name)
    paddle.jit.save(layer, str(stem), pack(specs))
    stem.with_suffix(".pdiparams.info").unlink(missing_ok=True)
    if IS_OLD:
        drop_call_stacks(stem.with_suffix(".pdmodel"))
    np.savez_compressed(stem.with_suffix(".npz"), **arrays)


if __name__ == "__main__":
    group, folder, *names = sys.argv[1:]
    groups = dict(fixtures=FIXTURES, networks=NETWORKS, doubles=NETWORKS, ops=OPS)
    cases = groups[group]
    paddle.set_default_dtype("float64" if group == "doubles" else "float32")
    for name in names or cases:
        save(
            name,
            cases[name],
            Path(folder),
            RUNS[: 2 if group in ("fixtures", "doubles") else None],
        )
