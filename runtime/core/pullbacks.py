"""Declared gradients as functions of tensors, so that they can be staged or compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from opwright.runtime.core.backprop import conform
from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.keys import exact
from opwright.runtime.core.library import listeners
from opwright.runtime.core.memo import remember
from opwright.runtime.core.op import Values
from opwright.runtime.core.plans import PLANS_KEPT
from opwright.runtime.core.runners import Runner, is_small
from opwright.runtime.core.staging import STAGED_AFTER, stage
from opwright.runtime.core.storage import storage_of
from opwright.runtime.core.tape import Bundle, Node, Parents, Pullback, recording
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import ambient, arranged, flatten, map_tensors

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_LEAST_OPS: Final = 3  # fewer take no longer than finding the staged function


def tensors_of(node: Node, grad: Any, results: Values) -> list[Tensor]:
    """What a pullback reads: the saved tensors, then the gradients that arrive."""
    seeds = grad.values() if type(grad) is Bundle else [grad]
    held = flatten((*node.saved, *results, *seeds))
    return [each for each in held if isinstance(each, TensorBase)]  # type: ignore[misc]


def as_function(
    pullback: Pullback, node: Node, needs: Parents, grad: Any, results: Values
) -> Callable[..., Values]:
    """For calls like this one, on their `tensors_of`. It holds no data of this one."""
    op, attrs, meta = node.op, node.attrs, node.meta
    positions = tuple(grad) if type(grad) is Bundle else None
    wanted = tuple([each and Node(None, None, (), meta=each.meta) for each in needs])
    blanks = [
        map_tensors(lambda x: ... if isinstance(x, TensorBase) else x, values)
        for values in (node.saved, results)
    ]

    def fitted(grad: Any, parent: Node | None) -> Any:
        """Undoing a broadcast is a sum, which joins the other ops."""
        if grad is None or parent is None:
            return None
        return conform(grad, parent.meta) if parent.meta else grad

    def gradient(*tensors: Tensor) -> Values:
        given = iter(tensors)
        saved, kept = [
            map_tensors(lambda x: next(given) if x is ... else x, values)
            for values in blanks
        ]
        arrived = (
            next(given)
            if positions is None
            else Bundle(zip(positions, given, strict=True))
        )
        twin = Node(op, None, wanted, saved, kept, attrs, meta)
        return tuple(map(fitted, pullback(twin, wanted, arrived, kept), wanted))

    return gradient


class _Staged(NamedTuple):
    runner: Runner  # of the gradients that are not None, in one list
    layout: Values | None  # how they are arranged, if not just so
    views: list[tuple[int, bool]]  # their places, and whether others hold that memory


class Stageable:
    """A pullback that calls kernels directly, once it is called often on small tensors."""

    __slots__ = ("known", "plain", "run")

    def __init__(self, plain: Pullback) -> None:
        self.plain = plain
        self.forget()
        listeners.append(self.forget)

    def forget(self) -> None:
        self.known: dict[Any, Any] = (
            {}
        )  # a count of calls, and then a `_Staged` or None
        self.run: Pullback = self._pull_back  # what a node holds

    def _pull_back(self, node: Node, needs: Parents, grad: Any, results: Values) -> Any:
        if recording() or capturing() or ambient.get():
            return self.plain(node, needs, grad, results)
        arrays: list[Any] = []
        key = _key(node, needs, (*node.saved, *results, grad), arrays)
        found = self.known.get(key, 1)
        if type(found) is _Staged:
            try:
                grads = found.runner.launch(arrays)
            except OpError:  # op by op, the error names the one that fails
                return self.plain(node, needs, grad, results)
            for at, is_shared in found.views:
                if is_shared or not grads[at]._data.flags.c_contiguous:
                    storage_of(grads[at])  # so that it is copied to become a `grad`
            return arranged(grads, found.layout) if found.layout else grads
        grads = self.plain(node, needs, grad, results)
        if found and key and found < STAGED_AFTER:
            remember(self.known, key, found + 1, PLANS_KEPT)
        elif found and key:
            metas = tuple([each._meta for each in tensors_of(node, grad, results)])
            self.known[key] = None
            if is_small(metas):
                self._stage(
                    key, as_function(self.plain, node, needs, grad, results), metas
                )
        return grads

    def _stage(self, key: Any, gradient: Callable[..., Values], metas: Values) -> None:
        seen: list[Any] = []

        def flat(*variables: Tensor) -> Values:
            seen.extend([variables, gradient(*variables)])
            return tuple(flatten(seen[1]))

        runner, _ = stage(flat, metas, least=_LEAST_OPS)
        if runner and runner.outputs:
            variables, grads = seen
            is_flat = all([isinstance(each, TensorBase) for each in grads])
            layout = None if is_flat else map_tensors(type, grads)
            self.known[key] = _Staged(runner, layout, _views(flatten(grads), variables))
        elif _Staged not in map(type, list(self.known.values())):
            self.run = self.plain


def _key(node: Node, needs: Parents, values: Values, arrays: list[Any]) -> Any:
    """Equal for calls that are alike, or None. It adds the data to `arrays`."""
    key: list[Any] = []
    for each in node.attrs:
        kind = type(each)
        if kind is float or kind is complex:
            each = exact(each)
        key += kind, (*each,) if kind is list else each
    for each in needs:
        key.append(each and (each.meta or True))
    return tuple(key) if _read(values, key, arrays) else None


def _read(values: Any, key: list[Any], arrays: list[Any]) -> bool:
    for each in values:
        if isinstance(each, TensorBase):
            if each._key is None:
                return False
            key.append(each._key)
            arrays.append(each._data)
        elif type(each) is Bundle:
            key += each
            if not _read(each.values(), key, arrays):
                return False
        elif type(each) is list:
            key.append(len(each))
            if not _read(each, key, arrays):
                return False
        else:
            key.append((each,))
    return True


def _views(grads: list[Tensor], inputs: Values) -> list[tuple[int, bool]]:
    held = [id(each._storage or each) for each in (*grads, *inputs)]
    shared = [held.count(each) > 1 for each in held]
    return [(at, shared[at]) for at, g in enumerate(grads) if g._storage or shared[at]]
