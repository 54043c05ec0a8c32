"""The kernels that were lowered for a model, run on fewer rows. See `rows`."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, Final, NamedTuple

from opwright.runtime.compiler import loops
from opwright.runtime.compiler.calls import Call
from opwright.runtime.compiler.cpu import backend
from opwright.runtime.compiler.decomposition import mapper_of, short_name
from opwright.runtime.compiler.executable import Executable
from opwright.runtime.compiler.fusion import Nest, Step
from opwright.runtime.compiler.layout import Access, Buffer, Ints, dense_strides
from opwright.runtime.compiler.mappers import STANDARD
from opwright.runtime.core.backends import Array
from opwright.runtime.graph.program import Program
from opwright.runtime.native.threads import TASKS

MODELS_KEPT: Final = 1024


class Rows(NamedTuple):
    """The sizes of the leading axes."""

    real: Ints
    model: Ints
    prime: int  # it divides the model's rows, and no other size

    def of(self, shape: Ints) -> tuple[Ints, Ints]:
        """The axes of a model's shape that count rows, and their real sizes."""
        if shape[: len(self.model)] == self.model:
            return self.model, self.real
        is_merged = shape[:1] == (math.prod(self.model),)
        return (shape[:1], (math.prod(self.real),)) if is_merged else ((), ())

    def shape_for(self, shape: Ints) -> Ints:
        model, real = self.of(shape)
        return real + shape[len(model) :]

    def strides_for(self, shape: Ints, strides: Ints) -> Ints | None:
        """The model's strides for a real input, if its rows are its slowest axes."""
        model, real = self.of(shape)
        step, rest = _spacing(real, strides), strides[len(model) :]
        if step is None or (step and step < max(map(abs, (0, *rest)))):
            return None
        return *[step * n for n in dense_strides(model, range(len(model)))], *rest


def _spacing(rows: Ints, strides: Ints) -> int | None:
    """From one row to the next, if that is always as far."""
    line = Access(None, 0, strides[: len(rows)]).reshaped(rows, (math.prod(rows),))
    return line and line.strides[0]


def build(
    model: Program,
    rows: Rows,
    program: Program,
    strides: list[Ints],
    donated: Mapping[int, int],
) -> Executable:
    """A target for `program`, which is `model` with the real rows."""
    shapes = [value.meta.shape for value in model.inputs]
    steps = tuple(map(rows.strides_for, shapes, strides))
    lowered = None if None in steps else _lowered(model, steps)
    found = lowered and _shortened(lowered, rows)
    return found or backend.build(program, strides, donated)


@lru_cache(MODELS_KEPT)
def _lowered(model: Program, strides: Any) -> Executable | None:
    """None if it has a user's mapper, which may read the number of rows."""
    built = backend.build(model, list(strides), {})
    ops = {node.op for node in built.program.nodes if not node.op.elementwise}
    is_known = all([mapper_of(op) is STANDARD.get(short_name(op)) for op in ops])
    return built if is_known else None


class _Cut(NamedTuple):
    """How the slowest axis of a buffer is shortened."""

    span: int  # in the model's elements
    model: int
    real: int


def _shortened(model: Executable, rows: Rows) -> Executable | None:
    """None, unless each step surely does to the first rows what it does to all."""
    cuts: dict[Buffer | None, _Cut] = {}
    for buffer in [x for s in model.lowered.steps for x in (*s.reads, *s.written)]:
        own, real = rows.of(buffer.shape)
        span = (_spacing(own, buffer.strides) or 0) * math.prod(own)
        if own and span != buffer.size and buffer not in model.lowered.inputs:
            return None
        if span:
            cuts[buffer] = _Cut(span, math.prod(own), math.prod(real))
    short, steps = copy.copy(model), list[Step]()
    short.launches, short.shape_for = {}, rows.shape_for
    for step in model.lowered.steps:
        if isinstance(step, Nest):
            launch = _launch(step, model.launches[step], cuts, rows.prime)
            if launch is None:
                return None
            short.launches[step] = launch
        elif isinstance(step, Call) and _only_reshapes(step, cuts):
            view = partial(_reshaped, rows.shape_for(step.written[0].shape))
            step = Call(view, step.reads, step.written, is_view=True)
        else:
            return None
        steps.append(step)
    short.lowered = model.lowered._replace(steps=steps)
    return short


def _launch(
    nest: Nest, launch: loops.Launch, cuts: dict[Buffer | None, _Cut], prime: int
) -> loops.Launch | None:
    """If only its first loop runs over rows. Its partial results are added to `cuts`."""
    accesses = [x.value for x in nest.loads] + [write.target for write in nest.writes]
    found = {cuts[x.buffer][1:] for x in accesses if x.buffer in cuts}
    if any([size % prime == 0 for size in nest.shape[bool(found) :]]):
        return None
    if not found:
        return launch
    [(model, real), *others], size = found, math.prod(nest.shape[:1])
    if others or size % model or launch.kernel.turned:
        return None
    for buffer, _, strides in accesses:
        if strides[0] * size != (cuts[buffer].span if buffer in cuts else 0):
            return None
    if any([x.args for x in nest.loads]):
        return None
    launch = loops.shortened(launch, nest, size // model * real)
    for (buffer, _, _), _, kind in nest.writes:
        if buffer and kind and buffer not in cuts:
            if kind == "tile" and len(nest.shape) > 1:
                return None
            count = launch.table[loops.ROWS if kind == "tile" else TASKS]
            cuts[buffer] = _Cut(buffer.size, buffer.shape[0], count)
    return launch


def _only_reshapes(step: Call, cuts: dict[Buffer | None, _Cut]) -> bool:
    if step.note or not step.is_view:
        return False
    [old], [new] = step.reads, step.written
    is_whole = old.size == new.size and (old in cuts) == (new in cuts)
    return is_whole and old.is_row_major and new.is_row_major


def _reshaped(shape: Ints, array: Array) -> list[Array]:
    return [array.reshape(shape)]
