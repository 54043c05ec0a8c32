"""Declared gradients, staged once they are called often on small tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, NamedTuple

from opwright.runtime.core.backprop import conform
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.keys import exact
from opwright.runtime.core.library import listeners
from opwright.runtime.core.memo import remember
from opwright.runtime.core.op import Values
from opwright.runtime.core.plans import PLANS_KEPT
from opwright.runtime.core.runners import Runner, is_small
from opwright.runtime.core.staging import STAGED_AFTER, is_observed, stage
from opwright.runtime.core.storage import storage_of
from opwright.runtime.core.tape import Bundle, Node, Parents, Pullback
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import flatten, map_tensors

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_LEAST_OPS: Final = 3  # fewer take no longer than finding the staged function


class _Staged(NamedTuple):
    runner: Runner
    views: list[tuple[int, bool]]  # among its results, and if others hold that memory


class Stageable:
    """Decorates a generated pullback. Nodes hold its `run`."""

    __slots__ = ("known", "plain", "run")

    def __init__(self, plain: Pullback) -> None:
        self.plain = plain
        self.forget()
        listeners.append(self.forget)

    def forget(self) -> None:
        self.known: dict[Any, Any] = {}  # a count of calls, then a `_Staged` or None
        self.run: Pullback = self._pull_back

    def _pull_back(self, node: Node, needs: Parents, grad: Any, results: Values) -> Any:
        if is_observed():
            return self.plain(node, needs, grad, results)
        arrays: list[Any] = []
        key = _key(node, needs, (*node.saved, *results, grad), arrays)
        found = self.known.get(key, 1)
        if type(found) is _Staged:
            try:
                grads = found.runner.launch(arrays)
            except OpError:  # op by op, the error names the one that fails
                return self.plain(node, needs, grad, results)
            tensors = flatten(grads) if found.views else []
            for at, is_shared in found.views:
                if is_shared or not tensors[at]._data.flags.c_contiguous:
                    storage_of(tensors[at])  # so that it is copied to become a `grad`
            return grads
        grads = self.plain(node, needs, grad, results)
        if found and key:
            is_hot = found >= STAGED_AFTER
            found = self._stage(node, needs, grad, results) if is_hot else found + 1
            remember(self.known, key, found, PLANS_KEPT)
        return grads

    def _stage(
        self, node: Node, needs: Parents, grad: Any, results: Values
    ) -> _Staged | None:
        op, positions = node.op, tuple(grad) if type(grad) is Bundle else None
        assert op and op.backward
        held = node.saved, results, tuple(grad.values() if positions else [grad])
        tensors = [x for part in held for x in flatten(part) if _is_tensor(x)]
        metas = tuple([each._meta for each in tensors])
        if not is_small(metas):
            return None
        views: list[tuple[int, bool]] = []

        def gradient(*variables: Tensor) -> Values:
            given = iter(variables)
            saved, kept, seeds = [
                map_tensors(lambda x: next(given) if _is_tensor(x) else x, part)
                for part in held
            ]
            twin = Node(op, self.plain, needs, saved, kept, node.attrs, node.meta)
            grads = pulled(twin, positions, seeds)
            views.extend(_views(flatten(grads), variables))
            return grads

        runner, _ = stage(op.sibling(op.backward), gradient, metas, least=_LEAST_OPS)
        if runner:
            return _Staged(runner, views)
        if _Staged not in map(type, list(self.known.values())):
            self.run = self.plain
        return None


def pulled(node: Node, positions: Any, seeds: Values) -> Values:
    """The gradient for each parent, in its meta, so that the sums for that join the rest.

    The seeds are for the outputs at `positions`, or with None, for the only one.
    """
    assert node.pullback
    pairs = zip(positions or (), seeds, strict=False)
    arrived = seeds[0] if positions is None else Bundle(pairs)
    grads = node.pullback(node, node.parents, arrived, node.results)
    return tuple(map(_fitted, grads, node.parents))


def _key(node: Node, needs: Parents, values: Values, arrays: list[Any]) -> Any:
    """Equal for calls that are alike, or None. It adds the data to `arrays`."""
    key: list[Any] = []
    for each in node.attrs:
        kind = type(each)
        if kind is float or kind is complex:
            each = exact(each)
        key += kind, (*each,) if kind is list else each
    for parent in needs:
        key.append(parent and (parent.meta or True))
    return tuple(key) if _read(values, key, arrays) else None


def _read(values: Any, key: list[Any], arrays: list[Any]) -> bool:
    """False if a tensor is traced."""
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


def _is_tensor(value: Any) -> bool:
    return isinstance(value, TensorBase)


def _fitted(grad: Any, parent: Node | None) -> Any:
    if grad is None or parent is None:
        return None
    return conform(grad, parent.meta) if parent.meta else grad


def _views(grads: list[Tensor], inputs: Values) -> list[tuple[int, bool]]:
    held = [id(each._storage or each) for each in (*grads, *inputs)]
    shared = [held.count(each) > 1 for each in held]
    return [(at, shared[at]) for at, g in enumerate(grads) if g._storage or shared[at]]
