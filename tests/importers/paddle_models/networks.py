"""Whole models: the small ones that are kept as fixtures, and real networks."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.vision import models

IS_OLD = not paddle.framework.use_pir_api()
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


if IS_OLD:
    FIXTURES["by_hand"] = case(by_hand, ("n", 4, 2, 2), (4,))
else:
    FIXTURES["control"] = case(control, MATRIX)
