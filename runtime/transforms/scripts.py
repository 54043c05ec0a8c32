"""The ops that a function needs for its results, recorded once and run many times."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.errors import TraceError
from opwright.runtime.core.formulas import infer, metas_of
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.storage import storage_of
from opwright.runtime.core.tracing import Trace, Traced, flatten, map_tensors, traced
from opwright.runtime.core.views import fresh
from opwright.runtime.transforms.base import holds_tensors, run

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

LARGEST_CONSTANT = 1024  # elements; a script that is kept must not hold much memory


class _Step(NamedTuple):
    op: Op
    inputs: Values  # slots
    attrs: Values
    outputs: list[int]
    done: tuple[int, ...] = ()  # the slots that nothing reads afterwards


class Script(NamedTuple):
    constants: dict[int, Tensor]
    steps: list[_Step]
    results: list[int | None]

    def __call__(self, arguments: Sequence[Tensor]) -> list[Tensor | None]:
        slots = dict(enumerate(arguments))
        slots.update(self.constants)
        for op, inputs, attrs, outputs, done in self.steps:
            values = run(op, map_tensors(slots.__getitem__, inputs), attrs)
            slots.update(zip(outputs, flatten(values)))  # noqa: B905 - strict= is slow
            for slot in done:
                del slots[slot]
        return [None if slot is None else slots[slot] for slot in self.results]


def write_script(
    function: Callable[[list[Tensor]], Sequence[Tensor | None]], metas: list[TensorMeta]
) -> Script | None:
    """The script of `function`, unless it would hold a large constant."""
    writer = _Writer()
    with writer.as_ambient(), captured_by(None):  # a script outlives any capture
        outputs = function(list(map(writer.tensor, metas)))
        results = [None if out is None else writer.slot(out) for out in outputs]
    live = {slot for slot in results if slot is not None}
    steps = []
    for step in reversed(writer.steps):
        if not live.isdisjoint(step.outputs):
            read = flatten(step.inputs)
            steps.append(step._replace(done=tuple({*read, *step.outputs} - live)))
            live.update(read)
    constants = {at: each for at, each in writer.constants.items() if at in live}
    if any(_held(each) > LARGEST_CONSTANT for each in constants.values()):
        return None
    return Script(constants, steps[::-1], results)


def _held(tensor: Tensor) -> int:
    while tensor._view:
        tensor = tensor._view[0]
    return int(tensor.size)


class _Slot(Traced):
    __slots__ = ("index",)
    index: int


class _Writer(Trace):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[_Step] = []
        self.constants: dict[int, Tensor] = {}
        self._count = 0

    def tensor(self, meta: TensorMeta) -> Tensor:
        if meta.symbolic:
            raise TraceError("a script cannot hold a size that depends on data")
        payload = _Slot(self)
        payload.index, self._count = self._count, self._count + 1
        return traced(payload, meta)

    def slot(self, tensor: Tensor) -> Any:
        if type(fresh(tensor)._data) is _Slot:
            return tensor._data.index
        storage_of(tensor)  # so that it is never handed out as if it were new
        self.constants[self._count] = tensor
        self._count += 1
        return self._count - 1

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        if holds_tensors(attrs):
            raise TraceError("a script cannot take a tensor as an attribute")
        outputs = map_tensors(self.tensor, infer(op, metas_of(inputs), attrs))
        slots = [out._data.index for out in flatten(outputs)]
        self.steps.append(_Step(op, map_tensors(self.slot, inputs), attrs, slots))
        return outputs
