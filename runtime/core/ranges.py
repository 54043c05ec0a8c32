"""Indices that a formula has made itself, and so knows to be in range.

Checking an index on a GPU means waiting for it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.core.tape import Node


class _OwnIndices(threading.local):
    """`with own_indices:` promises that every index used inside is in range."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1

    def kept_for(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, to be run later under the promise that holds now, if any."""

        def run(*arguments: Any) -> Any:
            with self:
                return function(*arguments)

        return run if self.depth else function

    def cover(self, node: Node) -> Node:
        """Extend the promise that holds now, if any, to the gradient of a call."""
        if self.depth and node.pullback:
            node.pullback = self.kept_for(node.pullback)
        return node


own_indices = _OwnIndices()


def unchecked(op: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """The result of an op whose indices are in range, in its gradient too."""
    with own_indices:
        out = op(*arguments)
        if out._node and out.device != "cpu":  # a wrapper's shortcut may have made it
            own_indices.cover(out._node)
    return out
