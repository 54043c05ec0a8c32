"""One eager op, compiled for the metas and attributes of one plan."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.generated.tensor import Tensor
from opwright.runtime.compiler.captures import captured, is_whole
from opwright.runtime.compiler.flat import LAYOUTS_KEPT, Flat, flat_program
from opwright.runtime.compiler.rows import compiled, modelled
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.formulas import metas_of
from opwright.runtime.core.inplace import stored
from opwright.runtime.core.memo import remember
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.plans import Plan
from opwright.runtime.core.source import Source
from opwright.runtime.core.storage import wrap
from opwright.runtime.core.tracing import arranged, flatten, map_tensors
from opwright.runtime.graph import nodes, running
from opwright.runtime.graph.capturing import capture

if TYPE_CHECKING:
    from opwright.runtime.compiler.gradients import Differentiable


def _whole_run(flat: Flat, arrays: list[Any]) -> Callable[..., Any] | None:
    built = flat.built(arrays)
    return flat.run_for(arrays, built) if is_whole(built) else None


def _is_free(arrays: list[Any], at: int) -> bool:
    """Whether a kernel can overwrite one array while it reads the others."""
    others = arrays[:at] + arrays[at + 1 :]
    is_shared = any([np.may_share_memory(arrays[at], each) for each in others])
    return arrays[at].flags.forc and not is_shared


class FusedOp:
    def __init__(
        self, op: Op, plan: Plan, inputs: Values, attrs: Values, large: int
    ) -> None:
        self.op, self.plan, self.large = op, plan, large
        self.is_exact = op.is_exact
        self.gains = self.computes = False
        self.passes = 1
        self._runs: dict[Any, Any] = {}  # by the strides of the inputs
        self._overwrites: dict[Any, Any] = {}  # likewise
        self._node, self._metas = nodes.Node(op, (), attrs, ()), metas_of(inputs)
        arrangement = repr(map_tensors(lambda _: 0, inputs))
        self._key = op, nodes.attrs_key(attrs), arrangement
        metas, rows = modelled(self._key, self._usual, flatten(self._metas))
        try:
            self.captured = found = captured(self._key, self._usual, metas, large)
        except (OpError, NotImplementedError):
            return  # its formula needs values, or the usual path reports the fault
        self.is_exact = self.is_exact or (not op.kernels and found.is_exact)
        self.computes, self.passes = found.computes, found.passes
        self.gains = found.is_large if self.is_exact else self.computes
        self.flat = compiled(found.program, rows)

    def _usual(self, *tensors: Tensor) -> Values:
        inputs = arranged(tensors, self._metas)
        return running.compute(self._node, inputs, self._node.attrs)

    def __call__(self, inputs: Values) -> Values | None:
        if not self.gains:
            return None
        arrays = [tensor._data for tensor in flatten(inputs)]
        run = self._run_for(inputs, arrays)
        return run and self.captured.arranged(self.flat.wrapped(run(*arrays)))

    def overwrite(self, tensors: list[Tensor], targets: list[Tensor]) -> bool:
        """Store the outputs straight in `targets`, which are among `tensors`."""
        # These kernels are lowered apart from the usual ones, so a sum might differ.
        if not self.computes or not (self.is_exact or self.op.elementwise):
            return False
        if self.flat.metas != [target._meta for target in targets]:
            return False
        arrays = [tensor._data for tensor in tensors]
        places = [list(map(id, tensors)).index(id(target)) for target in targets]
        if not all([_is_free(arrays, at) for at in places]):
            return False
        key = tuple([array.strides for array in arrays])
        if (run := self._overwrites.get(key, ...)) is ...:
            flat = Flat(self.flat.program, None, dict(enumerate(places)))
            run = remember(
                self._overwrites, key, _whole_run(flat, arrays), LAYOUTS_KEPT
            )
        if run is None:
            return False
        for target, result in zip(targets, run(*arrays), strict=True):
            stored(self.op, target, result)  # NumPy skips a copy of an array to itself
        return True

    def recorded(self, inputs: Values) -> Values | None:
        """As one node of the graph, whose gradient is derived from the formula."""
        if not self.computes or self._differentiable is None:
            return None
        return self.captured.arranged(self._differentiable(flatten(inputs)))

    @cached_property
    def _differentiable(self) -> Differentiable | None:
        from opwright.runtime.compiler.derived import derived

        return derived(self._key, self._usual, flatten(self._metas), self.large)

    @cached_property
    def pull_back(self) -> Callable[..., Values]:
        """Takes the declared pullback, and then its arguments."""
        from opwright.runtime.compiler.pullbacks import Declared

        return Declared(self._key, self.op, self.large)

    def _run_for(self, inputs: Values, arrays: list[Any]) -> Any:
        key = tuple([array.strides for array in arrays])
        if key in self._runs:
            return self._runs.get(key)
        if not self.is_exact:
            return remember(
                self._runs, key, _whole_run(self.flat, arrays), LAYOUTS_KEPT
            )
        remember(self._runs, key, None, LAYOUTS_KEPT)  # so the next call is a usual one
        try:
            usual = self._usual(*[wrap(x._data, x._meta) for x in flatten(inputs)])
        except OpError:
            self._runs.pop(key, None)
            return None
        run = self._runs[key] = _whole_run(self._laid_out_like(flatten(usual)), arrays)
        if run:
            self._offer(inputs)
        return run

    def _laid_out_like(self, usual: list[Tensor]) -> Flat:
        """A sum of the result rounds by its layout, which must thus stay as it was."""

        def ordered(out: Tensor, like: Tensor) -> Tensor:
            order = sorted(range(out.ndim), key=lambda at: -abs(like._data.strides[at]))
            turned = out.transpose(order)
            dense = turned.reshape([-1]).reshape(turned.shape)
            return dense.transpose([order.index(at) for at in range(out.ndim)])

        def run(*given: Tensor) -> list[Tensor]:
            return list(map(ordered, self.flat.program.run(list(given), {}), usual))

        program = capture(run, *[value.meta for value in self.flat.program.inputs])
        return Flat(flat_program(program), None)

    def _offer(self, inputs: Values) -> None:
        """Let the wrapper run the kernel itself. A layout that is new makes it fail."""
        op, source = self.op, Source()
        if op.takes_lists or len(op.outputs) > 1 or op.outputs[0].is_list:
            return
        if all([op.attrs[at].keyed for at in op.per_call]):
            names = [f"x{at}" for at in range(len(inputs) + len(op.per_call))]
            given = [x for x, t in zip(names, inputs, strict=False) if t is not None]
            key = "".join(f"{name}.strides, " for name in given)
            run = f"{source.value(self._runs)}[({key})]"
            source.lines.append(f"return {run}({', '.join(given)})[0]")
            self.plan.publish(op, source.function(", ".join(names)), self.flat.metas[0])
