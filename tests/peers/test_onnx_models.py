"""Real ONNX models: one from a model hub, and some that PyTorch exports."""

import io

import numpy as np
import onnx
import pytest
import torch
from huggingface_hub import hf_hub_download
from importers.onnx_cases import assert_same, session
from torch import nn

import opwright as ow

rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def minilm():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def sentences(batch, length):
    ids = rng.integers(30522, size=(batch, length))
    mask = np.arange(length) < rng.integers(1, length + 1, size=(batch, 1))
    return ids, mask.astype("int64"), rng.integers(2, size=ids.shape)


def test_minilm(minilm):
    program, expected = ow.load(minilm), session(minilm)
    compiled = ow.jit(program)
    for batch, length in (1, 1), (1, 9), (3, 20), (8, 64), (1, 512):
        inputs = sentences(batch, length)
        [wanted] = expected(*inputs)
        for form in program, compiled:
            np.testing.assert_allclose(
                form(*inputs).numpy(), wanted, 0, 1e-4, strict=True
            )
    with pytest.raises(ow.ShapeError, match="512"):
        program(*sentences(1, 513))
    stacked = [each.reshape(2, 3, 7) for each in sentences(6, 7)]
    [wanted] = expected(*[each.reshape(6, 7) for each in stacked])
    assert_same(ow.vmap(program)(*stacked), [wanted.reshape(2, 3, 7, -1)], 1e-4)


def test_a_gradient_flows_through_minilm(minilm):
    """To a weight before the first layer, against ONNX Runtime's finite difference."""
    name, model = "embeddings.LayerNorm.weight", onnx.load(minilm)
    [weight] = [each for each in model.graph.initializer if each.name == name]
    start = onnx.numpy_helper.to_array(weight).copy()
    program = ow.from_onnx(minilm, {name: ow.TensorMeta(start.shape)})
    model.graph.initializer.remove(weight)
    model.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, start.shape))
    expected, inputs = session(model), sentences(2, 12)
    probe = rng.normal(size=(2, 12, 384)).astype("float32")
    gradient = ow.grad(lambda w: (program(*inputs, w) * probe).sum())
    step = (rng.normal(size=start.shape) * 1e-3).astype("float32")
    after, before = [expected(*inputs, w)[0] for w in (start + step, start - step)]
    change = ((after - before) * probe).sum(dtype="float64") / 2
    for form in gradient, ow.jit(gradient):
        assert form(start).numpy() @ step == pytest.approx(change, rel=1e-2)


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            *(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.Hardswish()),
            *(nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.GroupNorm(2, 8), nn.PReLU(8)),
            *(
                nn.Conv2d(8, 8, 3, padding=1, groups=8, padding_mode="reflect"),
                nn.GELU(),
            ),
            *(nn.ConvTranspose2d(8, 4, 3, 2, 1, 1), nn.PixelShuffle(2)),
        )

    def forward(self, x):
        mask = nn.functional.interpolate(self.down(x), x.shape[2:], mode="bilinear")
        return (x * mask.sigmoid()).flatten(2).softmax(-1)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.norm = nn.Linear(8, 24), nn.LayerNorm(8)

    def forward(self, x):
        batch, length, _ = x.shape
        q, k, v = self.qkv(self.norm(x)).view(batch, length, 3, 2, 4).unbind(2)
        q, k, v = [each.transpose(1, 2) for each in (q, k, v)]
        heads = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        places = torch.arange(length).float().unsqueeze(1).expand(batch, -1, 8)
        return (heads.transpose(1, 2).reshape(x.shape) + places.sin())[:, -1]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(8, 3, batch_first=True)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])[0]


@pytest.mark.filterwarnings("ignore")  # the exporter's
@pytest.mark.parametrize(
    "kind, opsets, axes, shapes",
    [
        (Vision, (11, 13, 20), (0, 2, 3), [(1, 3, 16, 16), (2, 3, 21, 13)]),
        (Decoder, (14, 17, 20), (0, 1), [(2, 5, 8), (1, 1, 8), (3, 9, 8)]),
        (Recurrent, (9, 14), (0, 1), [(1, 5, 8), (3, 2, 8)]),
    ],
)
def test_exported_by_torch(kind, opsets, axes, shapes):
    torch.manual_seed(0)
    module, names = kind().eval(), {"x": {axis: f"size{axis}" for axis in axes}}
    for opset in opsets:
        file, example = io.BytesIO(), (torch.randn(shapes[0]),)
        options = {"input_names": ["x"], "dynamic_axes": names, "opset_version": opset}
        torch.onnx.export(module, example, file, dynamo=False, **options)
        program = ow.from_onnx(file.getvalue())
        for shape in shapes:
            x = torch.randn(shape, requires_grad=True)
            wanted = module(x)
            probe = torch.randn(wanted.shape)
            wanted.backward(probe)
            got, pull = ow.vjp(program, x.detach().numpy())
            assert_same(got, [wanted.detach().numpy()])
            assert_same(pull(probe.numpy()), [x.grad.numpy()])
        assert_same(ow.jit(program)(x.detach().numpy()), [wanted.detach().numpy()])
