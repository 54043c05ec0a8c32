"""What steps may say: named sizes, unused values, tables, and references."""

import numpy as np
import pytest
from libraries import build

import opwright as ow
from opwright.runtime.verify import Status, verify
from opwright.runtime.verify.checks import CHECKS

SPEC = """
- op: sizes
  args: (Tensor extra, Tensor x, Tensor y)
  output: Tensor(out)
  optional: extra
  infer_meta:
    shape: extra[c], x[a, *middle, b, c], y[*front, d] -> out[3 + len(middle) + len(front)]
  formula:
    d: "[]"
    out: tensor([a, *middle, b, c, *front, *d], x.dtype, x.device)

- op: centred_rows
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32, float64]
  infer_meta:
    shape: x[..., n] -> out[..., n]
  formula: x - x.sum(-1, keepdim=True) / n
  reference: x - (x @ np.ones([n, 1])) / n

- op: looked_up
  args: (Tensor x)
  output: Tensor(out)
  formula:
    _, high: topk(x, 1)
    _, low: topk(-x, 1)
    table: tensor([0.1, 0.2, 0.7], x.dtype, x.device)
    out: table[high] - table[low]

- op: ternary
  args: (Tensor w)
  output: Tensor(out), Tensor(scale)
  dtypes: [float32, float64]
  check: w.size > 0
  formula:
    scale: (w.abs().mean() + 1).detach()
    out: straight_through(w, w, rint(w / scale).clip(-1, 1) * scale)
  reference:
    scale: np.abs(w).mean() + 1 + OFFSET
    out: np.clip(np.rint(w / scale), -1, 1) * scale
  surrogate:
    scale: 0
    out: w
"""


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    last = SPEC[SPEC.index("- op: ternary") :].replace("ternary", "off")
    spec = SPEC.replace("OFFSET", "0") + last.replace("OFFSET", "0.1")
    return build(tmp_path_factory.mktemp("steps"), spec)


def test_sizes_are_read_from_inputs_that_are_present_and_yield_to_steps(lib):
    out = lib.sizes(None, ow.zeros([2, 3, 4, 5, 6]), ow.zeros([7, 8, 9]))
    assert out.tolist() == [2, 3, 4, 5, 6, 7, 8]


def test_a_size_may_be_symbolic(lib):
    program = ow.capture(lib.centred_rows, ow.TensorMeta(("rows", "n"))).decompose()
    assert program(ow.tensor([[1.0, 2, 6]])).tolist() == [[-2, -1, 3]]
    assert program(ow.tensor([[1.0, 2]])).tolist() == [[-0.5, 0.5]]


@pytest.mark.parametrize("route", [lambda f: f, ow.jit, ow.vmap])
def test_a_table_has_all_the_digits_of_its_dtype(lib, route):
    x = np.array([[1.0, 2, 3], [3, 1, 2]])
    assert route(lib.looked_up)(x).tolist() == [[0.7 - 0.1], [0.1 - 0.2]]


@pytest.mark.parametrize(
    ("name", "failed"), [("centred_rows", []), ("ternary", []), ("off", ["reference"])]
)
def test_references_in_steps(lib, name, failed):
    checks = [each for each in CHECKS if each.name in ("reference", "gradient")]
    outcomes = verify(f"{lib.__name__}.{name}", checks=checks)
    assert len(outcomes) == 2
    assert [o.check for o in outcomes if o.status is not Status.PASSED] == failed
