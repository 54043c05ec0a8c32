"""The captures of eager ops and of their gradients, and whether fusing each one gains."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from opwright.runtime.compiler.calls import Call
from opwright.runtime.compiler.decomposition import decomposed, fuses
from opwright.runtime.compiler.executable import Executable
from opwright.runtime.compiler.flat import flat_program
from opwright.runtime.compiler.rows import FUNCTIONS_KEPT
from opwright.runtime.compiler.targets import Runnable
from opwright.runtime.core import library
from opwright.runtime.core.memo import remember
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.staging import is_repeatable
from opwright.runtime.core.tracing import flatten
from opwright.runtime.core.trees import unflatten_tree
from opwright.runtime.graph.calling import interleave
from opwright.runtime.graph.capturing import capture
from opwright.runtime.graph.nodes import Node
from opwright.runtime.graph.program import Program

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_known: dict[Any, Captured] = {}
library.listeners.append(_known.clear)


class Captured:
    """`program` is flat. A tensor of `large` elements is worth fusing."""

    def __init__(self, whole: Program, program: Program, large: int) -> None:
        self.whole, self.program = whole, program
        met: set[Op] = set()
        nodes = decomposed(program, met).nodes
        met |= {op.sibling(op.backward) for op in met if op.backward}
        is_fusible = all(map(fuses, nodes)) and all(map(is_repeatable, met))
        self.is_exact = all([x.op.view or x.op.original.is_exact for x in nodes])
        found = [x for x in nodes if _size(x) >= large] if is_fusible else []
        self.is_large = bool(found)
        self.passes = max(sum([not x.op.view for x in found]), 1)  # if not fused
        self.computes = not all([x.op.view or _moves(x) for x in found])
        self._is_flat = whole.out_structure == program.out_structure

    def arranged(self, results: list[Tensor]) -> Values:
        """As the function returned them."""
        if self._is_flat and not self.whole.static_outputs:
            return tuple(results)
        leaves = interleave(results, self.whole.static_outputs)
        arranged: Values = unflatten_tree(self.whole.out_structure, leaves)
        return arranged


def _moves(node: Node) -> bool:
    return node.op.original.fusion == "moves"


def _size(node: Node) -> int:
    """How many elements it works on."""
    values = flatten(node.outputs) + ([] if _moves(node) else node.reads())
    return max([each.meta.size for each in values], default=0)


def captured(
    key: Any,
    function: Callable[..., Any],
    metas: list[TensorMeta],
    large: int,
    hollow: int = 0,
) -> Captured:
    """`key` names `function`, which reads only the metas of its last `hollow` arguments."""
    found = _known.get(key := (key, large, *metas))
    if found is None:
        whole = capture(function, *metas)
        program = flat_program(whole, whole.inputs[: len(metas) - hollow])
        found = remember(_known, key, Captured(whole, program, large), FUNCTIONS_KEPT)
    return found


def is_whole(built: Runnable) -> bool:
    """No op may be left out, since that might be the very op that is being fused."""
    steps = built.lowered.steps if isinstance(built, Executable) else ()
    return not any(isinstance(step, Call) and step.note for step in steps)
