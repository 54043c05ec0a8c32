"""Inference follows a formula without computing anything."""

import pytest
from libraries import build

import opwright as ow
from opwright import TensorMeta as M

SPEC = """
- op: ramp
  args: (Tensor x)
  output: Tensor(out)
  formula: x * iota(x.shape, x.dtype) + ones(x.shape, x.dtype)

- op: diagonal_places
  args: (Tensor x)
  output: Tensor(out)
  formula: nonzero(eye(x.shape[0], x.shape[1]))

- op: first_two
  args: (Tensor x)
  output: Tensor(out)
  formula: slice(x, [0], [0], full([1], 2, int64))
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("inferring"), SPEC)


def test_a_formula_makes_no_tensor(library):
    huge = M([2**20, 2**20])
    for op in ow.zeros_like, ow.ones_like, ow.tril, library.ramp:
        assert ow.infer(op, huge) is huge
        assert ow.capture(op, huge).outputs[0].meta is huge


def test_a_size_may_depend_on_a_tensor_that_the_formula_makes(library):
    assert ow.infer(library.diagonal_places, M([7, 11])) is M([7, 2], "int64")
    assert ow.infer(library.first_two, M([7, 11])) is M([2, 11])


def test_equal_metas_stay_one_object_while_others_come_and_go():
    kept = M([123_456, 7])
    for size in range(30_000):
        M([size, 3, 1])
    assert M([123_456, 7]) is kept
