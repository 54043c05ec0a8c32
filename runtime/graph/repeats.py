"""One tensor that is given twice, which a function can tell by `a is b`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.meta import TensorMeta

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.graph.program import Program


def firsts(given: Sequence[Any]) -> list[int]:
    """For each tensor or array, where that same object first occurs."""
    seen: dict[int, int] = {}
    return [
        at if isinstance(each, TensorMeta) else seen.setdefault(id(each), at)
        for at, each in enumerate(given)
    ]


def can_replace(general: Program, tied: Program) -> bool:
    """Whether `general` does as `tied` on the calls of that one, or refuses them."""
    repeated = {general.inputs[at] for pair in tied.repeats for at in pair}
    if not repeated.isdisjoint(general.updates):
        return True  # an input that is changed cannot share memory with another
    repeats = dict(tied.repeats)
    return _body(general, repeats) == _body(tied, repeats) and all(
        map(_is_equal, general.constants.values(), tied.constants.values())
    )


def _body(program: Program, repeats: dict[int, int]) -> str:
    """Its text, with repeated inputs as one, and new sizes numbered in order."""
    numbers: dict[str, str] = {}
    text = repr(program).split("\n", 1 + len(program.repeats))[-1]
    text = re.sub(r"%in(\d+)", lambda m: f"%in{repeats.get(int(m[1]), m[1])}", text)
    return re.sub(
        r"\?\d+", lambda m: numbers.setdefault(m[0], f"?{len(numbers)}"), text
    )


def _is_equal(a: Tensor, b: Tensor) -> bool:
    if a._key is None or b._key is None:
        return a._data is b._data
    with captured_by(None):
        return a.numpy().tobytes() == b.numpy().tobytes()
