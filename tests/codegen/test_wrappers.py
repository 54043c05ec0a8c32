"""What generated wrappers do, for each feature of a spec."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from libraries import build, opwright
from numpy.testing import assert_allclose

import opwright as ow

SPECS = Path(__file__).with_name("specs")
KERNELS = """
def twice(xp, x):
    return x + x


def twice_grad(xp, out_grad):
    out_grad *= 2
    return out_grad
"""


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    spec = "\n".join(path.read_text() for path in sorted(SPECS.glob("*.yaml")))
    return build(tmp_path_factory.mktemp("features"), spec, kernels=KERNELS)


def leaf(data):
    return ow.tensor(data, "float64", requires_grad=True)


def test_soft_clip_to_second_order(lib):
    x = leaf([0.0, 1.0, 2.0])
    t = np.tanh(x.numpy() / 2)
    out = lib.soft_clip(x, 2)
    [first] = ow.gradients(out.sum(), x, create_graph=True)
    [second] = ow.gradients(first.sum(), x)
    assert_allclose(out, 2 * t)
    assert_allclose(first, [1, 0.786448, 0.419974], atol=1e-6)
    assert_allclose(second, -t * (1 - t * t))
    assert lib.soft_clip(ow.tensor([1], "int32"), 2).dtype == "float32"


def test_pairwise_sq_to_second_order(lib):
    a, b, w = (
        np.random.default_rng(0).normal(size=s) for s in [(3, 2), (4, 2), (3, 4)]
    )
    x, y, differences = leaf(a), leaf(b), a[:, None] - b
    out = lib.pairwise_sq(x, y)
    assert_allclose(out, np.einsum("nmd,nmd->nm", differences, differences))
    dx, dy = ow.gradients((out * w).sum(), [x, y], create_graph=True)
    assert_allclose(dx, 2 * np.einsum("nm,nmd->nd", w, differences))
    assert_allclose(dy, -2 * np.einsum("nm,nmd->md", w, differences))
    dxx, dxy = ow.gradients(dx.sum(), [x, y])
    assert_allclose(dxx, np.outer(2 * w.sum(1), [1, 1]))
    assert_allclose(dxy, np.outer(-2 * w.sum(0), [1, 1]))
    assert_allclose(lib.backward.pairwise_sq_grad(x, y, w)[0], dx)
    with pytest.raises(ow.ShapeError, match="pairwise_sq.*d is 2 in x but 4 in y"):
        lib.pairwise_sq(x, w)
    with pytest.raises(ow.DTypeError, match="float32 or float64"):
        lib.pairwise_sq([[1]], [[1]])


def test_a_formula_gives_the_same_however_often_it_is_called(lib):
    x = ow.tensor([1.0, -0.0])
    for limit in 1.0, 2.0, 2:
        results = [lib.soft_clip(x, limit) for _ in range(20)]
        assert {r.numpy().tobytes() for r in results} == {results[0].numpy().tobytes()}
        assert_allclose(results[-1], limit * np.tanh(x.numpy() / limit), rtol=1e-6)
    assert lib.soft_clip(ow.tensor([1.0, 2.0], requires_grad=True)).requires_grad
    fresh = [ow.zeros_like(x) for _ in range(20)]
    fresh[-2].add_(1)
    assert fresh[-1].tolist() == ow.zeros_like(x).tolist() == [0, 0]


def test_optional_inputs_keywords_and_checks(lib):
    assert str(inspect.signature(lib.affine)).count("= None") == 2
    assert lib.affine([8.0]).tolist() == [1]
    assert lib.affine([8.0], bias=[2.0], lambda_=1).tolist() == [10]
    for _ in range(2):
        with pytest.raises(ow.ArgumentError, match="affine.*lambda_ <= 1 must hold"):
            lib.affine([8.0], lambda_=2)
    x = ow.tensor([8.0])
    assert lib.affine_(x, 2) is x and x.item() == 2


def test_several_outputs_with_one_hidden(lib):
    x = leaf([1.0, 3.0])
    average, spread = lib.moments(x, unit="percent")
    assert (average.item(), spread.item()) == (2, 100)
    (average + spread).sum().backward()
    assert x.grad.tolist() == [-99.5, 100.5]
    with pytest.raises(ow.ArgumentError, match="one of 'plain', 'percent'"):
        lib.moments(x, unit="%")


def test_lists(lib):
    a, b = leaf([1.0]), ow.tensor([2.0], requires_grad=True)
    out = lib.doubled((a, b, [3]))
    assert [t.item() for t in out] == [2, 4, 6]
    (out[0] + 5 * out[1]).sum().backward()
    assert (a.grad.item(), b.grad.item(), b.grad.dtype) == (2, 10, "float32")
    with ow.no_grad():
        lib.doubled_([a, b])
    assert (a.item(), b.item()) == (2, 4)


def test_a_view(lib):
    x, w = ow.tensor([1.0, 2.0], "float64"), leaf(3.0)
    lib.flipped(x)[0] = w
    x.sum().backward()
    assert x.tolist() == [1, 3] and w.grad.item() == 1


def test_invoke(lib):
    assert lib.halved([3.0]).item() == 1.5


def test_a_declared_gradient_replaces_the_derived_one(lib):
    x = leaf([0.6])
    lib.rounded(x, 0.5).sum().backward()
    assert x.grad.item() == 1
    with pytest.raises(ow.GradientError, match="rounded has no gradient for .* step"):
        lib.rounded(x, leaf(0.5)).sum().backward()


def test_a_missing_gradient_is_an_error(lib):
    with pytest.raises(ow.GradientError, match="cubed has no gradient"):
        lib.cubed(leaf(2.0)).backward()
    x = leaf(2.0)
    [first] = ow.gradients(lib.twice(x) * x, x, create_graph=True)
    with pytest.raises(ow.GradientError, match="twice_grad has no gradient"):
        first.backward()


def test_an_op_that_works_only_in_place(lib):
    param, count = ow.tensor([1.0]), ow.tensor(0)
    assert lib.step_(param, [5.0], count, 2) == (param, count)
    assert (param.item(), count.item()) == (-9, 1)
    assert not hasattr(lib, "step")


def test_a_gradient_kernel_that_works_in_place_spoils_no_other(lib):
    for _ in range(2):
        x = leaf([1.0])
        (x + lib.twice(x)).backward(ow.tensor([1.0], "float64"))
        assert x.grad.item() == 3


def test_stubs_name_the_op_and_the_file(lib):
    with pytest.raises(
        NotImplementedError, match="unwritten.*rules/UnwrittenInferMeta.py"
    ):
        lib.unwritten([1.0])


def test_a_filled_in_stub_runs_and_is_kept(tmp_path):
    spec = "- op: f\n  args: (Tensor x, int n)\n  output: Tensor\n  infer_meta: {func: UnchangedInferMeta}"
    package = Path(build(tmp_path, spec).__file__).parent
    stub = package / "kernels" / "f.py"
    assert "def f(xp: ArrayModule, x: Array, *, n: int) -> Array:" in stub.read_text()
    written = stub.read_text().partition("    raise")[0] + "    return x * n\n"
    stub.write_text(written)
    assert opwright("generate", tmp_path / "ops.yaml", "--out", package) == 0
    assert stub.read_text() == written
    assert __import__(package.name).f([2.0], 3).item() == 6


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return x[:1]", r"shape \[1\] as out, but the spec says \[2\]"),
        ("return x.astype('float64')", "float64 as out, but the spec says float32"),
        ("return None", "returned NoneType"),
        ("return 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_kernel_is_held_to_its_spec(body, message, tmp_path):
    spec = "- op: f\n  args: (Tensor x)\n  output: Tensor\n  infer_meta: {func: UnchangedInferMeta}"
    lib = build(tmp_path, spec, kernels=f"def f(xp, x):\n    {body}")
    with pytest.raises(ow.KernelError, match=rf"\.f\(x=float32\[2\]\).*{message}"):
        lib.f([1.0, 2.0])


def test_results_share_no_memory_unless_declared(tmp_path):
    spec = """
    - {op: f, args: (Tensor x), output: Tensor, formula: x}
    - {op: g, args: (Tensor x), output: Tensor, formula: "reshape(x, [-1])"}
    - {op: h, args: (Tensor x), output: Tensor, kernel: {expr: x}}
    """
    lib, x = build(tmp_path, spec), ow.tensor([1.0])
    for op in [lib.f, lib.g, lib.h] * 12:
        op(x).add_(1)
    assert x.item() == 1


def test_an_entry_that_matches_a_standard_op_runs_as_it(tmp_path):
    spec = """
    - {op: tanh, args: (Tensor x), output: Tensor, kernel: {func: tanh}}
    - {op: exp, args: (Tensor input), output: Tensor, infer_meta: {func: UnchangedInferMeta}}
    - {op: relu, args: (Tensor x), output: Tensor}
    - {backward_op: relu_grad, forward: relu, formula: 7 * out_grad}
    """
    lib, x = build(tmp_path, spec), leaf(0.0)
    (lib.tanh(x) + lib.relu(x)).backward()
    assert x.grad.item() == 8
    with pytest.raises(NotImplementedError, match="kernels/exp.py"):
        lib.exp(x)


def test_an_update_of_a_number_is_not_seen_by_the_next_call(tmp_path):
    spec = """
    - op: counted
      args: (Tensor x, Tensor count)
      output: Tensor(out), Tensor(count_out)
      formula: {out: x + count, count_out: count + 1}
      view: (count -> count_out)
    """
    counted = build(tmp_path, spec).counted
    assert [counted(ow.tensor(1.0), 5.0)[0].item() for _ in range(3)] == [6, 6, 6]


def test_lists_of_equal_numbers_do_not_share_a_plan(tmp_path):
    spec = """
    - op: weighted
      args: (Tensor x, Scalar[] weights, float[] divisors = {})
      output: Tensor(out)
      formula: x * weights[0] / divisors[0] if divisors else x * weights[0]
    """
    weighted, x = build(tmp_path, spec).weighted, ow.tensor(1)
    for _ in range(12):
        assert [weighted(x, [w]).dtype for w in (1, 1.0)] == ["int64", "float32"]
        assert [weighted(x, [1], [d]).item() for d in (0.0, -0.0)] == [np.inf, -np.inf]


def test_arguments_may_have_the_names_that_generated_code_uses(tmp_path):
    spec = """
    - op: named
      args: (Tensor Node, Tensor AttributeError, float Value = 2.0)
      output: Tensor(out)
      kernel: {expr: Node_ * AttributeError_ * Value_}
      backward: named_grad
    - backward_op: named_grad
      forward: named
      formula: {Node_grad: out_grad * AttributeError_ * Value_}
    """
    named, x = build(tmp_path, spec).named, leaf(1.0)
    assert ow.gradients(named(x, 3.0), x)[0].item() == 6
    assert ow.capture(lambda x: named(x, 3.0), x.meta)(x).item() == 6


def test_the_dtype_of_a_bare_expression(tmp_path):
    expressions = [
        "x + y",
        "x / y",
        "xp.sin(x) + y",
        "0.5 * x * y",
        "(x > y) | (x < 0)",
    ]
    spec = "".join(
        f"- {{op: f{at}, args: '(Tensor x, Tensor y)', output: Tensor, "
        f"kernel: {{expr: {expression}}}}}\n"
        for at, expression in enumerate(expressions)
    )
    spec += "- {op: sink, args: (Tensor x), output: '', kernel: {expr: None}}"
    lib, x, y = build(tmp_path, spec), ow.tensor([3], "int32"), ow.tensor([2], "int8")
    results = [getattr(lib, f"f{at}")(x, y) for at in range(len(expressions))]
    assert [each.dtype for each in results] == ["int32", *["float32"] * 3, "bool"]
    assert_allclose(ow.concat(results), [5, 1.5, np.sin(3) + 2, 3, 1], rtol=1e-6)
    assert lib.sink(x) is None


@pytest.mark.parametrize(
    "expression",
    [
        "x[x > a] * 2",
        "x * 2 if a < 1 else x / 2",
        "x * 2 ** -a",
        "xp.unique(x // (a + 1)) * 2",
    ],
)
def test_a_kernel_is_held_to_its_spec_after_good_calls(tmp_path, expression):
    spec = f"""
    - op: uneven
      args: (Tensor x, Scalar a)
      output: Tensor(out)
      infer_meta: {{shape: 'x[n] -> out[n]', dtype: x}}
      kernel: {{expr: '{expression}'}}
    """
    uneven, x = build(tmp_path, spec).uneven, ow.tensor([1, 2, 3])
    for _ in range(3):
        assert uneven(x, 0).meta is x.meta
    with pytest.raises(ow.KernelError, match="but the spec says"):
        uneven(x, 1)


def test_a_builtin_is_not_hidden_by_a_later_step(tmp_path):
    spec = """
    - op: spread
      args: (Tensor x)
      output: Tensor(min), Tensor(max)
      formula:
        min: x * max(x.ndim, 2)
        max: min + 1
    """
    low, high = build(tmp_path, spec).spread(ow.tensor(3))
    assert (low.item(), high.item()) == (6, 7)


def test_a_gradient_that_is_a_saved_tensor_is_copied(tmp_path):
    spec = """
    - {op: f, args: "(Tensor x, Tensor y)", output: Tensor, formula: x * y}
    - {backward_op: f_grad, forward: f, formula: {x_grad: y}}
    """
    x, y = leaf(1.0), ow.tensor(2.0, "float64")
    build(tmp_path, spec).f(x + 0, y).backward()
    x.grad.add_(1)
    assert (x.grad.item(), y.item()) == (3, 2)


@pytest.mark.parametrize("target", ["out=out_grad", "out_grad"])
def test_an_expression_that_works_in_place_spoils_no_other_gradient(target, tmp_path):
    spec = f"""
    - {{op: f, args: (Tensor x), output: Tensor, kernel: {{expr: x + x}}}}
    - backward_op: f_grad
      forward: f
      kernel:
        expr: xp.multiply(out_grad, 2, {target})
    """
    lib = build(tmp_path, spec)
    for _ in range(3):
        x = leaf([1.0])
        (x + lib.f(x)).backward(ow.tensor([1.0], "float64"))
        assert x.grad.item() == 3
