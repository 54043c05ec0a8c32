import dataclasses

import numpy as np
import pytest
from libraries import build

import opwright as ow
from opwright.runtime.graph.program import Node

M = ow.TensorMeta
SPEC = """
- op: soft_clip
  args: (Tensor x, float limit = 1.0)
  output: Tensor(out)
  check: limit > 0
  formula: limit * tanh(x / limit)

- op: binarize
  args: (Tensor x)
  output: Tensor(out)
  formula: sign(x)
  backward: binarize_grad
- backward_op: binarize_grad
  forward: binarize
  formula:
    x_grad: out_grad

- op: opaque
  args: (Tensor x, Tensor bias)
  output: Tensor(out), Tensor(twice)
  optional: bias
  infer_meta:
    shape: x[n] -> out[n], twice[2 * n]
    dtype: x
  kernel:
    expr: (x + (0 if bias is None else bias), xp.tile(x, 2))

- op: noise
  args: (Tensor x)
  output: Tensor(out)
  random: true
  infer_meta:
    shape: x[...] -> out[...]
    dtype: x
  kernel:
    expr: x + xp.random.default_rng().random(x.shape, x.dtype)

- op: count
  args: (Tensor total, Tensor x)
  output: Tensor(out), Tensor(total_out)
  view: (total -> total_out)
  formula:
    out: x * total
    total_out: total + 1
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("graph"), SPEC)


def names(program):
    return [node.op.name for node in program.nodes]


@pytest.mark.parametrize(
    "y, error, message",
    [
        (M([2, 4]), ow.ShapeError, "axis 1 differs: 3 in x, 4 in y"),
        (M([1, 3]), ow.ShapeError, "axis 0 differs: 2 in x, 1 in y"),
        (M([3]), ow.ShapeError, "ranks differ: 2 in x, 1 in y"),
        (M([2, 3], "float64"), ow.DTypeError, "float32 in x, float64 in y"),
    ],
)
def test_primitives_are_strict(y, error, message):
    with pytest.raises(error, match=message):
        ow.capture(ow.prim.div_p, M([2, 3]), y)


def test_primitives_exist_only_in_programs():
    assert ow.capture(ow.prim.div_p, M([]), M([]))(1.0, 4.0).item() == 0.25
    with pytest.raises(ow.TraceError, match="use divide"):
        ow.prim.div_p(ow.tensor(1.0), ow.tensor(4.0))


def test_casts_and_broadcasts_are_explicit():
    program = ow.capture(ow.add, M([1], "int32"), M([2])).decompose()
    assert names(program) == ["cast_p", "broadcast_p", "add_p"]
    result = program(ow.tensor([2], "int32"), ow.tensor([1.2, 0]))
    np.testing.assert_array_equal(result, np.float32([3.2, 2]), strict=True)


@pytest.mark.parametrize(
    "op, primitive, shapes, attrs",
    [
        (ow.matmul, ow.prim.matmul_p, [(2, 1, 3, 4), (5, 4, 3)], ()),
        (ow.index_get, ow.prim.gather_p, [(3, 3), [(2, 1), (3,)]], ()),
        (ow.index_set, ow.prim.scatter_p, [(3, 2), [(3,)], (2,)], (True,)),
        (ow.slice_scatter, ow.prim.slice_scatter_p, [(3, 2), (1, 2)], (0, 1, 3, 1)),
    ],
)
def test_products_and_indices_broadcast_explicitly(op, primitive, shapes, attrs):
    rng = np.random.default_rng(0)
    x, *rest = [
        [rng.integers(3, size=n) for n in s] if type(s) is list else rng.normal(size=s)
        for s in shapes
    ]
    with pytest.raises(ow.ShapeError, match="differ.*use broadcast_p"):
        ow.capture(primitive, x, *rest, *attrs)
    program = ow.capture(op, x, *rest, *attrs).decompose()
    assert {*names(program)} == {"broadcast_p", primitive.__name__}

    def results(f):
        return ow.value_and_grad(lambda x: (f(x, *rest, *attrs) ** 2).sum())(x)

    for got, wanted in zip(results(program), results(op), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-12)


def test_a_value_is_stored_between_lazy_bounds():
    def f(x, start):
        return ow.slice_scatter(x, ow.full([], 7.0), [0], [start], [3], [1])

    program = ow.capture(f, M([4]), M([], "int64")).decompose()
    program.verify()
    assert program(ow.zeros([4]), 1).tolist() == [0, 7, 7, 0]


def test_keep_and_opaque_kernels(library):
    def f(x):
        return ow.relu(library.opaque(library.soft_clip(ow.softmax(x)), None)[1])

    program = ow.capture(f, M(["n"]))
    lowered = program.decompose(keep=["softmax", ow.relu])
    whole = [node.op.name for node in lowered.nodes if not node.op.twin_of]
    assert whole == ["softmax", "opaque", "relu"]
    x = ow.tensor([1.0, 2.0])
    assert lowered(x).tolist() == f(x).tolist()
    with pytest.raises(ow.ArgumentError, match="no op 'softmx'"):
        program.decompose(keep=["softmx"])


def test_a_check_holds_for_a_size_or_a_lazy_attribute(library):
    by_size = ow.capture(lambda x: library.soft_clip(x, x.size / 2 - 1), M(["n"]))
    by_tensor = ow.capture(library.soft_clip, M([2]), M([]))
    x = ow.tensor([1.0, 2.0])
    for call in lambda: by_size.decompose()(x), lambda: by_tensor(x, -1.0):
        with pytest.raises(ow.OpError, match="> 0"):
            call()
    assert by_tensor(x, 2.0).tolist() == library.soft_clip(x, 2.0).tolist()


def test_declared_gradients_survive_every_step(library, tmp_path):
    def f(x):
        return (library.binarize(x) + 10 * ow.relu(x) + 100 * ow.maximum(x, 0)).sum()

    lowered = ow.capture(f, M(["n"])).decompose().optimize()
    assert all(node.op.twin_of for node in lowered.nodes)
    lowered.save(tmp_path / "p")
    again = ow.capture(lowered, M([3])).decompose()
    for form in lowered, lowered.specialize(n=3), ow.load(tmp_path / "p"), again:
        x = ow.tensor([-1.0, 0.0, 1.0], requires_grad=True)
        form(x).backward()
        assert x.grad.tolist() == ow.grad(form)(x).tolist() == [1, 51, 111]


def test_optimize():
    def f(x):
        ow.exp(x)
        return ow.tanh(x) * ow.tanh(x) + ow.sqrt(ow.full((), 4.0)) + 0.0

    program = ow.capture(f, M([2])).optimize()
    assert names(program) == ["tanh", "multiply", "add", "add"]
    assert sorted(each.item() for each in program.constants.values()) == [0, 2]


def test_folding_makes_no_large_constant():
    program = ow.capture(lambda: ow.full([1000, 1000], 1.0) + 1).optimize()
    assert names(program) == ["full", "add"]


def test_equal_results_stay_separate_tensors():
    program = ow.capture(lambda x: (x + 1, (x + 1)[:]), M([1])).optimize()
    a, b = program(ow.tensor([1.0]))
    a += 1
    assert b.tolist() == [2]
    a, b = ow.capture(lambda: (ow.full([1], 2), ow.full([1], 2))).optimize()()
    a += 1
    assert b.tolist() == [2]


def test_random_ops_are_neither_merged_nor_folded(library):
    def f():
        zeros = ow.full([8], 0.0)
        return library.noise(zeros) - library.noise(zeros)

    program = ow.capture(f).decompose().optimize()
    assert names(program).count("noise") == 2
    assert program().numpy().any() and program().tolist() != program().tolist()


def test_an_op_that_updates_its_input(library):
    def f(total, x):
        return library.count(total, library.count(total, x)[0])[0]

    program = ow.capture(f, M([]), M([]))
    for form in f, program, program.optimize(), program.decompose():
        total = ow.tensor(2.0)
        assert (form(total, ow.tensor(1.0)).item(), total.item()) == (6, 4)


def test_rewrite():
    def rule(node, inputs, attrs):
        if node.op.name == "subtract":
            return inputs[0] + -inputs[1]

    program = ow.capture(lambda x: ow.tanh(x - 1), M(["n"]))
    rewritten = program.rewrite(rule)
    rewritten.verify()
    assert names(rewritten) == ["neg", "add", "tanh"]
    assert {node.source for node in rewritten.nodes} == {program.nodes[0].source}
    assert rewritten(ow.tensor([1.0])).tolist() == [0]
    with pytest.raises(ow.ShapeError, match="what the rule gave for subtract"):
        program.rewrite(lambda node, inputs, attrs: inputs[0].sum())


def test_verify_finds_faults():
    program = ow.capture(lambda x: ow.tanh(x).sum(), M([2]))
    first, second = program.nodes
    mistyped = Node(first.op, first.outputs, (), second.outputs)
    for nodes, message in [
        ([second, first], "undefined value"),
        ([first, first, second], "defined twice"),
        ([first], "never defined"),
        ([first, mistyped], r"must be float32\[2\], but is float32\[\]"),
    ]:
        with pytest.raises(ow.ProgramError, match=message):
            dataclasses.replace(program, nodes=nodes).verify()
