"""A library's ops under what only PyTorch has."""

import importlib
import io
import runpy
import warnings

import numpy as np
import pytest
import torch
from frameworks.library import acme, library
from libraries import ROOT
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad
from torch.testing import assert_close

import opwright as ow
import opwright.torch as std
from opwright.runtime.frameworks.torch.library import DECOMPOSITIONS

# PyTorch's forward mode and compiler use deprecated parts of PyTorch.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch", "ignore:`torch.jit.script:FutureWarning"
)

ops = importlib.import_module(f"{library()}.torch")
example = importlib.import_module(f"{acme()}.torch")
registered = getattr(torch.ops, library())


def draw(*shape, requires_grad=True):
    generator = torch.Generator().manual_seed(sum(shape))
    x = torch.randn(shape, dtype=torch.float64, generator=generator)
    return x.requires_grad_(requires_grad)


def model(x):
    y = ops.pairwise_sq(ops.soft_clip(x, 2.0), ops.squared(x[1:]))
    return ops.pairs(std.concat([y, y], 1)) + ops.skewed(x).sum()


@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        (example.energy, [(2, 4)]),
        (example.roughness, [(2, 4)]),
        (example.steps, [(2, 4)]),
        (example.haar, [(2, 4)]),
        (ops.soft_clip, [(3,)]),
        (ops.kernel_clip, [(2, 3)]),
        (ops.pairwise_sq, [(3, 2), (4, 2)]),
        (registered.pairwise_sq, [(3, 2), (4, 2)]),
    ],
)
def test_gradcheck(f, shapes):
    inputs = [draw(*shape) for shape in shapes]
    assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(f, inputs, check_fwd_over_rev=True)


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        (torch.ops.acme.steps, (draw(2, 4),)),
        (torch.ops.acme.haar, (draw(2, 4),)),
        (registered.kernel_clip, (draw(2, 3).T, 2.0)),
        (registered.pairwise_sq, (draw(3, 2), draw(4, 2))),
        (registered.positives, (draw(5, requires_grad=False),)),
        (registered.spread, ([draw(3, requires_grad=False)] * 2, None)),
    ],
)
def test_opcheck(op, arguments):
    arguments = torch.utils._pytree.tree_map_only(
        torch.Tensor, lambda t: t.detach().requires_grad_(t.requires_grad), arguments
    )
    torch.library.opcheck(op, arguments)


def test_forward_mode_of_a_registered_op_with_an_intermediate_output():
    x = draw(3, requires_grad=False)
    _, tangent = torch.func.jvp(lambda x: registered.sine(x)[0], (x,), (x,))
    assert_close(tangent, x * x.cos())


def test_the_registered_op_has_forward_mode_and_batching():
    x = draw(3, requires_grad=False)
    with forward_ad.dual_level():
        dual = registered.squared(forward_ad.make_dual(x, torch.ones_like(x)))
        assert_close(forward_ad.unpack_dual(dual).tangent, 2 * x)
    assert_close(torch.vmap(registered.squared)(x), x * x)
    slope = torch.func.grad(lambda x: torch.vmap(registered.squared)(x).sum())
    assert_close(slope(x), 2 * x)
    assert_close(torch.func.jvp(registered.squared, (x,), (x,))[1], 2 * x * x)
    assert_close(torch.func.grad(lambda x: registered.squared(x).sum())(x), 2 * x)


@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.jacrev])
def test_nested_derivatives_of_the_registered_op(outer, inner):
    second = outer(inner(lambda x: registered.squared(registered.squared(x))))
    assert second(torch.tensor(3.0)) == 108


def test_one_compilation_serves_every_size():
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=counter)
    for shape in (4, 3), (7, 5), (9, 2):
        x = draw(*shape)
        got, wanted = compiled(x), model(x)
        assert_close(got, wanted)
        assert_close(*[torch.autograd.grad(y.sum(), x) for y in (got, wanted)])
    assert counter.frame_count == 1


def test_a_compiled_call_keeps_the_checks():
    compiled = torch.compile(
        ops.pairs, fullgraph=True, dynamic=True, backend="aot_eager"
    )
    assert compiled(draw(4)).shape == (2, 2)
    with pytest.raises(Exception, match="ShapeError"):
        compiled(draw(5))


def test_changing_attributes_under_compile():
    def f(x, axis, limit):
        return std.sum(ops.soft_clip(x, limit), axis)

    compiled = torch.compile(f, fullgraph=True, dynamic=True, backend="aot_eager")
    for axis, limit in (-2, 2.0), (-1, 3.0), (2, 0.5):
        assert_close(
            compiled(draw(2, 3, 4), axis, limit), f(draw(2, 3, 4), axis, limit)
        )


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_forward_mode_inside_compiled_code(backend):
    def f(x):
        return ops.skewed(x) + ops.squared(x)

    def tangents(x):
        with forward_ad.dual_level():
            plain = forward_ad.unpack_dual(
                f(forward_ad.make_dual(x, x * 0 + 1))
            ).tangent
        return plain, torch.func.jvp(f, (x,), (x * 0 + 1,))[1]

    x = draw(3).detach()
    for tangent in torch.compile(tangents, fullgraph=True, backend=backend)(x):
        assert_close(tangent, x * x + 2 * x)


def test_symbolic_attributes():
    def f(x, offset, power):
        return std.diag(std.pow(x, power), offset)

    compiled = torch.compile(f, fullgraph=True, dynamic=True, backend="aot_eager")
    x = draw(3, 3).detach().abs()
    for offset, power in (0, 1.5), (2, 0.5):
        assert_close(compiled(x, offset, power), x.diag(offset) ** power)


def test_inductor():
    def f(x):
        return ops.squared(ops.soft_clip(x, 2.0))

    assert_close(torch.compile(f, fullgraph=True)(draw(8).detach()), f(draw(8)))


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return ops.pairwise_sq(ops.soft_clip(x, 2.0), x)

    sizes = {"x": {0: torch.export.Dim("n")}}
    given = (draw(4, 3).detach(),)
    program = torch.export.export(Model(), given, dynamic_shapes=sizes, strict=strict)
    called = {str(node.target) for node in program.graph.nodes}
    assert {"aten.tanh.default", f"{library()}.pairwise_sq.default"} <= called
    assert not any("dual" in name or "primal" in name for name in called)
    torch.export.save(program, file := io.BytesIO())
    x = draw(6, 3)
    got, wanted = torch.export.load(file).module()(x), Model()(x)
    assert_close(got, wanted)
    assert_close(*[torch.autograd.grad(y.sum(), x) for y in (got, wanted)])


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_a_declared_gradient(strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            y = ops.skewed_inside(x) + ops.skewed_mapped(x)
            return std.straight_through(y, y, y.detach())

    sizes = {"x": {0: torch.export.Dim("n")}} if strict else None
    x = draw(4)
    program = torch.export.export(
        Model(), (x.detach(),), dynamic_shapes=sizes, strict=strict
    )
    torch.export.save(program, file := io.BytesIO())
    y = torch.export.load(file).module()(x)
    assert_close(y, 4 * x)
    assert_close(torch.autograd.grad(y.sum(), x)[0], 2 * x * x)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        lowered = program.run_decompositions().module()
        native = program.run_decompositions(DECOMPOSITIONS)
    assert_close(torch.autograd.grad(lowered(x).sum(), x)[0], 2 * x * x)
    assert_close(torch.func.grad(lambda x: lowered(x).sum())(x), 2 * x * x)
    assert library() not in str([node.target for node in native.graph.nodes])
    assert_close(native.module()(x), 4 * x)


def test_export_keeps_the_gradient_of_a_parameter():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.w = torch.nn.Parameter(draw(2, 3))

        def forward(self, x):
            return x * (self.w + ops.squared(self.w) + std.layer_norm(self.w))

    x = draw(2, 3).detach().flip(0)
    models = torch.export.export(Model(), (x,)).module(), Model()
    assert_close(*[torch.autograd.grad(m(x).sum(), m.w) for m in models])


def test_autocast_leaves_the_specs_dtypes():
    x = draw(3, 3).detach().float()
    compiled = torch.compile(std.matmul, fullgraph=True, backend="aot_eager")
    with torch.autocast("cpu"):
        products = std.matmul(x, x), compiled(x, x)
        assert std.prod(x.bfloat16()).dtype == torch.bfloat16
        assert (x @ x).dtype == torch.bfloat16
    for product in products:
        assert_close(product, x @ x)


def test_a_formula_runs_on_any_device():
    x = torch.empty(4, 3, device="meta")
    assert std.tril(ops.soft_clip(x)).device.type == "meta"
    assert std.full([2], 1, torch.int8, "meta").device.type == "meta"
    with pytest.raises(ow.DeviceError):
        std.add(x, torch.ones(3))


def test_a_kernel_reads_the_tensors_own_memory():
    seen = []

    @ow.register_kernel(f"{library()}.opaque", override=True)
    def opaque(xp, x):
        seen.append(x)
        return x + 1

    x = torch.ones(3)
    ops.opaque(x)
    assert np.shares_memory(seen[0], x.numpy())


def test_only_what_the_gradient_reads_is_saved():
    x = draw(3)
    ops.squared(x).add_(1).sum().backward()
    assert_close(x.grad, 2 * x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        ops.kernel_clip(x).add_(1).sum().backward()


def test_results_can_be_written_to():
    for _ in range(2):
        assert std.full([2], 1.0).add_(1).tolist() == [2, 2]


def test_a_plan_outlives_the_mode_that_made_it():
    x = draw(11)
    with torch.inference_mode():
        ops.soft_clip(x, 3.0)
    ops.soft_clip(x, 3.0).sum().backward()
    assert_close(x.grad, 1 / torch.cosh(x / 3) ** 2)


def test_ops_that_update_their_inputs():
    param = torch.ones(2)
    std.sgd_(param, torch.tensor(0.5), torch.ones(2))
    assert param.tolist() == [0.5, 0.5]
    mean, variance = torch.zeros(1), torch.ones(1)
    std.batch_norm(torch.tensor([[1.0], [3.0]]), mean, variance, momentum=0.5)
    assert mean.tolist() == [1]


def test_the_example_trains():
    assert runpy.run_path(str(ROOT / "examples/torch_training.py"))["main"]() > 0.95


def test_no_second_tangent_through_an_intermediate_output():
    slope = torch.func.jacfwd(lambda x: registered.sine(x)[0])
    with pytest.raises(ow.GradientError, match="sine has no gradient through"):
        torch.func.jacfwd(slope)(torch.tensor(1.0))


def test_sums_into_repeated_indices_have_an_order():
    generator = torch.Generator().manual_seed(0)
    at = torch.randint(4, (400_000,), generator=generator)
    values = torch.randn(400_000, generator=generator)
    x, threads = torch.zeros(4, requires_grad=True), torch.get_num_threads()
    wanted = np.zeros(4, "float32")
    np.add.at(wanted, at.numpy(), values.numpy())
    torch.set_num_threads(2)
    try:
        for _ in range(10):
            assert std.index_put(x, [at], values, True).tolist() == wanted.tolist()
            [grad] = torch.autograd.grad(std.gather(x, at), x, values)
            assert grad.tolist() == wanted.tolist()
    finally:
        torch.set_num_threads(threads)


def test_an_index_of_an_empty_result_is_checked():
    with pytest.raises(ow.IndexingError):
        std.index_get(torch.zeros(3, 0), [torch.tensor([7])])


def test_an_exported_store_gives_what_it_overwrites_no_gradient():
    class Store(torch.nn.Module):
        def forward(self, x, value):
            return std.index_put(x, [torch.tensor([0, 0])], value)

    x, value = torch.zeros(2), torch.ones(2, requires_grad=True)
    torch.export.export(Store(), (x, value)).module()(x, value).sum().backward()
    assert value.grad.tolist() == [0, 1]
