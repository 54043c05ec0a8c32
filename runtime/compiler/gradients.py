"""A compiled call as one node of the autodiff graph, with a compiled backward pass.

The forward pass saves what was dear to compute or is small: the results of ordinary
kernels and of reductions. The backward pass computes the rest again, fused.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from opwright.runtime.compiler.decomposition import decomposed, fuses
from opwright.runtime.compiler.flat import LAYOUTS_KEPT, Flat, flat_program, following
from opwright.runtime.compiler.targets import Chosen
from opwright.runtime.core import tape
from opwright.runtime.core.attributes import map_attrs
from opwright.runtime.core.errors import GradientError
from opwright.runtime.core.inference import DtypeRule, ShapeRule
from opwright.runtime.core.lending import last_change
from opwright.runtime.core.library import INTERFACE, STANDARD, Namespace
from opwright.runtime.core.memo import remember
from opwright.runtime.core.op import Op, Output, Values
from opwright.runtime.core.tracing import ambient, flatten, map_tensors
from opwright.runtime.graph.capturing import capture
from opwright.runtime.graph.nodes import Value, attrs_key
from opwright.runtime.graph.passes import SMALL, owners
from opwright.runtime.graph.program import Program
from opwright.runtime.transforms.derivatives import Taped

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

JIT: Final = Op(
    Namespace(STANDARD, "compiled", interface=INTERFACE),
    "jit",
    doc="A call of a compiled function.",
    spec_file="",
    outputs=(Output("results", is_list=True),),
    shape=ShapeRule,
    dtype=DtypeRule,
)


class Saved(NamedTuple):
    inputs: list[Tensor]
    residuals: list[Tensor]


class _Backward(NamedTuple):
    function: Flat  # of the inputs, the residuals and the outputs' gradients
    reached: list[int]  # the inputs that get a gradient
    read: list[int]  # the inputs that it reads


class Differentiable:
    """For a program that draws nothing, so that it can be computed again."""

    def __init__(self, program: Program, target: Chosen) -> None:
        self.program, self.target = program, target
        lowered = decomposed(program)
        shared = owners(lowered)
        returned = {shared.get(value, value) for value in lowered.outputs}
        residuals = [
            value
            for node in lowered.nodes
            for value in flatten(node.outputs)
            if not node.op.view and value not in returned
            if not fuses(node)
            or any(value.meta.size < x.meta.size for x in node.reads())
        ]
        outputs = [*lowered.outputs, *residuals]
        self.forward = Flat(flat_program(lowered, lowered.inputs, outputs), target)
        self._numbers: dict[Any, int] = {}
        numbers = dict(self._numbered(lowered))
        self._residuals = [(numbers[value], value.meta) for value in residuals]
        self._following = following(program, program.inputs, program.outputs)
        self._backwards: dict[Any, _Backward] = {}

    def _numbered(self, program: Program) -> Iterator[tuple[Value, int]]:
        """A number for each value, equal where two programs compute the same."""
        found: dict[Value, int] = {}

        def number(key: Any) -> int:
            return self._numbers.setdefault(key, len(self._numbers))

        for at, value in enumerate(program.inputs):
            found[value] = number(at)
        for value, tensor in program.constants.items():
            content = tensor.numpy().tobytes() if value.meta.size <= SMALL else value
            found[value] = number((value.meta, content))
        for node in program.nodes:
            inputs = repr(map_tensors(found.__getitem__, node.inputs))
            attrs = map_attrs(
                lambda a: [found[a]] if type(a) is Value else a, node.attrs
            )
            for at, value in enumerate(flatten(node.outputs)):
                found[value] = number((node.op, inputs, attrs_key(attrs), at))
        return iter(found.items())

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        results, nodes = self.saving(tensors, tuple([t._node for t in tensors]))
        for tensor, node in zip(results, nodes, strict=True):
            tensor._node = node
        return results

    def saving(
        self, tensors: Sequence[Tensor], parents: tape.Parents
    ) -> tuple[list[Tensor], Values]:
        """The results, and for each the node that takes its gradient."""
        results, count = self.forward(tensors), len(self.program.outputs)
        node = self._node(parents, tensors, results[count:])
        del results[count:]
        return results, self.outlets(node, results)

    def _node(
        self, parents: tape.Parents, inputs: Sequence[Tensor], residuals: list[Tensor]
    ) -> tape.Node:
        saved = Saved(list(map(tape.keep, inputs)), residuals)
        return tape.Node(JIT, self._pullback, parents, (saved,))

    def outlets(self, node: tape.Node, results: list[Tensor]) -> Values:
        tracked = tuple(map(bool, node.parents))
        pairs = zip(results, self._following(tracked), strict=True)
        followed = [out if is_so else None for out, is_so in pairs]
        return tuple(tape.output_nodes(JIT, node, (followed,))[0])

    def _pullback(
        self, node: tape.Node, needs: tape.Parents, grads: Any, results: Values
    ) -> Values:
        return self.pull_back(node, node.saved[0], needs, grads)

    def pull_back(
        self, node: tape.Node, saved: Saved, needs: tape.Parents, grads: Any
    ) -> Values:
        (inputs, residuals), (wanted, seeds) = saved, arrived(needs, grads)
        if ambient.get() or any_followed([*inputs, *seeds.values()]):
            # This pass is itself differentiated or traced.
            check_unchanged(node, inputs)
            found = self.gradients(inputs, wanted, seeds)
        else:
            key = wanted, tuple(seeds)
            backward = self._backwards.get(key) or remember(
                self._backwards, key, self._backward(*key), LAYOUTS_KEPT
            )
            check_unchanged(node, [inputs[at] for at in backward.read])
            computed = backward.function([*inputs, *residuals, *seeds.values()])
            found = dict(zip(backward.reached, computed, strict=True))
        return tuple(map(found.get, range(len(needs))))

    def gradients(
        self, inputs: list[Tensor], wanted: Sequence[int], seeds: dict[int, Tensor]
    ) -> dict[int, Tensor]:
        def run(varied: list[Tensor]) -> list[Tensor]:
            given = dict(enumerate(inputs)) | dict(zip(wanted, varied, strict=True))
            outputs = self.program.run(list(given.values()), {})
            return [outputs[at] for at in seeds]

        taped = Taped("jit", run, [inputs[at] for at in wanted], False)
        pairs = zip(wanted, taped.pull(list(seeds.values()), retain=False), strict=True)
        return {at: grad for at, grad in pairs if grad is not None}

    def _backward(self, wanted: Sequence[int], seeded: Sequence[int]) -> _Backward:
        reached: list[int] = []

        def both_passes(inputs: list[Tensor], seeds: list[Tensor]) -> list[Tensor]:
            found = self.gradients(
                inputs, wanted, dict(zip(seeded, seeds, strict=True))
            )
            reached.extend(found)
            return list(found.values())

        metas = [value.meta for value in self.program.inputs]
        seeds = [self.program.outputs[at].meta for at in seeded]
        joint = decomposed(capture(both_passes, metas, seeds))
        residuals = {number: Value(meta) for number, meta in self._residuals}
        given = {v: residuals[n] for v, n in self._numbered(joint) if n in residuals}
        nodes = [node.reading(lambda v: given.get(v, v)) for node in joint.nodes]
        own, rest = joint.inputs[: len(metas)], joint.inputs[len(metas) :]
        # Two residuals may be equal, and then the second is passed and not read.
        saved = [residuals.pop(n, Value(meta)) for n, meta in self._residuals]
        outputs = [given.get(value, value) for value in joint.outputs]
        program = flat_program(replace(joint, nodes=nodes), own + saved + rest, outputs)
        used = {*outputs, *[value for node in program.nodes for value in node.reads()]}
        read = [at for at, value in enumerate(own) if value in used]
        return _Backward(Flat(program, self.target), reached, read)


def any_followed(tensors: Sequence[Tensor]) -> bool:
    """Whether a trace or autodiff would see an op on them."""
    return any([t._key is None or (t._node and tape.recording()) for t in tensors])


def arrived(
    needs: tape.Parents, grads: Any
) -> tuple[tuple[int, ...], dict[int, Tensor]]:
    """The inputs that need a gradient, and by position the results' gradients."""
    wanted = tuple([at for at, parent in enumerate(needs) if parent])
    return wanted, {at: grads[0, at] for _, at in sorted(grads)}


def check_unchanged(node: tape.Node, tensors: Sequence[Tensor]) -> None:
    for tensor in tensors:
        if tensor._storage and (writer := last_change(tensor._storage, node.order)):
            raise GradientError(
                f"the gradient of a compiled function needs a {tensor._meta} input that "
                f"{writer} has since changed in place; change a clone() instead"
            )
