"""A compiled function from a list of tensors to a list of new ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Final, TypeVar

from opwright.runtime.compiler.layout import dense_strides
from opwright.runtime.compiler.targets import Chosen, Runnable, find_target
from opwright.runtime.core.backends import Array
from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.meta import meta_of
from opwright.runtime.core.storage import wrap
from opwright.runtime.core.trees import Branch
from opwright.runtime.graph.nodes import Value
from opwright.runtime.graph.passes import remove_dead
from opwright.runtime.graph.program import Program

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

Kept = TypeVar("Kept")
LAYOUTS_KEPT: Final = 16


def keep(cache: dict[Any, Kept], key: Any, value: Kept, limit: int) -> Kept:
    """Add to a cache, which forgets its oldest entries beyond `limit`."""
    cache[key] = value
    for old in list(cache)[:-limit] if len(cache) > limit else ():
        cache.pop(old, None)
    return value


def flat_program(
    program: Program, inputs: Sequence[Value], outputs: Sequence[Value]
) -> Program:
    """The part of `program` that computes `outputs` from `inputs`."""
    given = set(inputs)
    flat = replace(
        program,
        inputs=list(inputs),
        outputs=list(outputs),
        constants={v: t for v, t in program.constants.items() if v not in given},
        in_structure=Branch(tuple, (), (None,) * len(inputs)),
        out_structure=Branch(tuple, (), (None,) * len(outputs)),
        static_inputs={},
        static_outputs={},
        updates={},
        closure={},
    )
    return remove_dead(flat)


class Flat:
    """It is compiled once for each way that its inputs are laid out in memory."""

    def __init__(
        self,
        program: Program,
        target: Chosen,
        donated: Mapping[int, int] | None = None,
    ) -> None:
        self.program, self.target, self.donated = program, target, donated or {}
        self.metas = [value.meta for value in program.outputs]
        self._runs: dict[Any, Callable[..., Sequence[Array]]] = {}

    def built(self, arrays: Sequence[Array | None]) -> Runnable:
        """Without an array, an input is taken to be in row-major order."""
        strides = [
            _steps(array) or _dense(value.meta.shape)
            for value, array in zip(self.program.inputs, arrays, strict=True)
        ]
        with captured_by(None):
            build = find_target(self.target, self.program)
            return build(self.program, strides, self.donated)

    def run_for(
        self, arrays: Sequence[Array], built: Runnable | None = None
    ) -> Callable[..., Sequence[Array]]:
        key = tuple([getattr(array, "strides", None) for array in arrays])
        run = self._runs.get(key)
        if run is None:
            run = (built or self.built(arrays)).run
            uneven = [_steps(array) is None for array in arrays]
            keep(self._runs, key, run := _copying(run, uneven), LAYOUTS_KEPT)
        return run

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        arrays = [tensor._data for tensor in tensors]
        return self.wrapped(self.run_for(arrays)(*arrays))

    def wrapped(self, arrays: Sequence[Array]) -> list[Tensor]:
        return [
            wrap(a, meta_of(a.shape, m.dtype, m.device) if m.symbolic else m)
            for a, m in zip(arrays, self.metas, strict=True)
        ]


def _steps(array: Array | None) -> tuple[int, ...] | None:
    """The strides in elements. Those of a field of records may not be whole."""
    strides: tuple[int, ...] = getattr(array, "strides", ())
    if array is None or any(step % array.itemsize for step in strides):
        return None
    return tuple([step // array.itemsize for step in strides])


def _dense(shape: Sequence[int]) -> tuple[int, ...]:
    return dense_strides(tuple(shape), range(len(shape)))


def _copying(
    run: Callable[..., Sequence[Array]], copied: list[bool]
) -> Callable[..., Sequence[Array]]:
    def run_on_copies(*arrays: Array) -> Sequence[Array]:
        return run(*[a.copy() if c else a for a, c in zip(arrays, copied, strict=True)])

    return run_on_copies if any(copied) else run
