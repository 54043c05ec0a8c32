"""The ops that a function needs for its results, recorded once and run many times."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.errors import TraceError
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.pure import outputs_of
from opwright.runtime.core.storage import storage_of
from opwright.runtime.core.tracing import Trace, Traced, flatten, map_tensors, traced
from opwright.runtime.core.views import fresh
from opwright.runtime.transforms.kinds import Kind

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

LARGEST_CONSTANT = 1024  # elements; a script that is kept must not hold much memory


class _Step(NamedTuple):
    op: Op
    inputs: Values  # slots
    attrs: Values
    outputs: list[int]
    function: Callable[..., Any] | None  # as a kind has it
    done: tuple[int, ...] = ()  # the slots that nothing reads afterwards


class Script(NamedTuple):
    slots: list[Tensor | None]  # after those of the arguments; some hold constants
    steps: list[_Step]
    results: list[int]  # the last slot stays empty

    def __call__(self, arguments: list[Tensor]) -> list[Tensor | None]:
        slots = arguments + self.slots
        look_up = slots.__getitem__
        for op, inputs, attrs, outputs, function, done in self.steps:
            if function:
                slots[outputs[0]] = function(*map(look_up, inputs), *attrs)
            else:
                values = outputs_of(op, map_tensors(look_up, inputs), attrs)
                for slot, value in zip(outputs, flatten(values), strict=True):
                    slots[slot] = value
            for slot in done:
                slots[slot] = None
        return list(map(look_up, self.results))


def write_script(
    function: Callable[[list[Tensor]], Sequence[Tensor | None]], metas: list[TensorMeta]
) -> Script | None:
    """The script of `function`, unless it would hold a large constant."""
    writer = _Writer()
    with writer.as_ambient(), captured_by(None):  # a script outlives any capture
        outputs = function(list(map(writer.tensor, metas)))
        results = [-1 if out is None else writer.slot(out) for out in outputs]
    live = set(results)
    steps = []
    for step in reversed(writer.steps):
        if not live.isdisjoint(step.outputs):
            read = flatten(step.inputs)
            steps.append(step._replace(done=tuple({*read, *step.outputs} - live)))
            live.update(read)
    constants = {at: each for at, each in writer.constants.items() if at in live}
    if any(_held(each) > LARGEST_CONSTANT for each in constants.values()):
        return None
    slots = [constants.get(at) for at in range(len(metas), writer.count + 1)]
    return Script(slots, steps[::-1], results)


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
        self.count = 0

    def tensor(self, meta: TensorMeta) -> Tensor:
        if meta.symbolic:
            raise TraceError("a script cannot hold a size that depends on data")
        payload = _Slot(self)
        payload.index, self.count = self.count, self.count + 1
        return traced(payload, meta)

    def slot(self, tensor: Tensor) -> Any:
        if type(fresh(tensor)._data) is _Slot:
            return tensor._data.index
        storage_of(tensor)  # so that it is never handed out as if it were new
        self.constants[self.count] = tensor
        self.count += 1
        return self.count - 1

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        kind = Kind(op, inputs, attrs)  # not kept, since the script is
        if kind.takes_tensors:
            raise TraceError("a script cannot take a tensor as an attribute")
        outputs = map_tensors(self.tensor, kind.outputs)
        slots = [out._data.index for out in flatten(outputs)]
        read = map_tensors(self.slot, inputs)
        self.steps.append(_Step(op, read, attrs, slots, kind.function))
        return outputs
