"""Sizes that depend on data, and what a capture assumes about them."""

import numpy as np
import pytest
from libraries import build

import opwright as ow

CASES = {
    "first": lambda x: ow.nonzero(x)[:1],
    "last": lambda x: x[x > 0][-1:].sum(),
    "broadcast": lambda x: x[x > 0][:2] + x.reshape([2, 2]),
    "squeezed": lambda x: ow.squeeze(x[x > 0]),
    "in place": lambda x: x.add_(1)[x > 1][:1],
    "drawing": lambda x: ow.nonzero(ow.uniform([4]) * x > 0.5)[:1],
    "masks": lambda x: ow.index_put(x[x > 0], [x[x > 0] > 1], 7.0),
    "from constants": lambda x: x + ow.arange(2, 3, 1),
}


@pytest.mark.parametrize("target", [None, "onnxruntime"])
@pytest.mark.parametrize("case", CASES)
def test_what_works_eagerly_works_compiled(case, target):
    if target:
        pytest.importorskip(target)
    compiled = ow.jit(CASES[case], target)
    for data in [1, 0, 2, 3], [0, 0, 0, 0], [0, 2, 0, 0], [0, 1, 0, 2]:
        found = []
        for function in CASES[case], compiled:
            ow.seed(0)
            x = ow.tensor(data, "float64")
            try:
                found.append([function(x), x, ow.uniform([1])])
            except ow.ShapeError:
                found.append([x])
        for a, b in zip(*found, strict=True):
            np.testing.assert_array_equal(a.numpy(), b.numpy(), strict=True)


def test_a_size_inside_a_formula_is_no_condition_of_the_program(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    spec = """
    - op: scaled
      args: (Tensor x, Tensor mask, Tensor y)
      output: Tensor(out)
      accumulate: true
      formula: masked_select(x, mask) * y
    """
    scaled, mask = build(tmp_path, spec).scaled, np.array([1, 0, 1, 1]) > 0
    x, y = np.arange(4, dtype="float16"), np.full(3, 2, "float16")
    wide = [ow.tensor(each, "float32") for each in (x, y)]
    for function, wanted in [
        (lambda x: scaled(x, mask, y), [0, 4, 6]),
        (lambda x: x[:3] + scaled(wide[0], mask, wide[1]), [0, 5, 8]),
    ]:
        ow.capture(function, x).decompose().save(tmp_path / "program")
        model = ow.to_onnx(ow.load(tmp_path / "program")).SerializeToString()
        [out] = runtime.InferenceSession(model).run(None, {"input0": x})
        assert out.tolist() == wanted


def test_an_array_is_a_tensor_in_a_call_that_runs_op_by_op():
    compiled = ow.jit(lambda x, scale: x[x > 0][:1].exp() * scale["of"])
    out = compiled(np.zeros(3), scale={"of": np.ones(1)})
    assert (type(out), out.shape) == (ow.Tensor, (0,))
