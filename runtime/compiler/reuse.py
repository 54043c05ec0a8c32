"""Keeping little memory live: when nests run, and whose memory they may overwrite."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from opwright.runtime.compiler.calls import Call
from opwright.runtime.compiler.fusion import Nest, Step
from opwright.runtime.compiler.layout import Buffer
from opwright.runtime.compiler.loops import Launch, Passes
from opwright.runtime.native.memory import ALIGNMENT, SMALLEST


class Lifetimes:
    """Who uses each block of memory, be it through a view."""

    def __init__(self, steps: Sequence[Step], results: Sequence[Buffer]) -> None:
        self.bases: dict[Buffer, Buffer] = {}
        self.last_reader: dict[Buffer, Step | None] = {}
        self.writers: dict[Buffer, list[Step]] = {}
        for step in steps:
            self.last_reader.update(dict.fromkeys(map(self.base, step.reads), step))
            for each in step.written:
                if isinstance(step, Call) and step.is_view:
                    self.bases[each] = self.base(step.reads[0])
                else:
                    self.writers.setdefault(each, []).append(step)
        self.last_reader.update(dict.fromkeys(map(self.base, results)))

    def base(self, buffer: Buffer) -> Buffer:
        return self.bases.get(buffer, buffer)

    def freed_by(self, step: Step) -> list[Buffer]:
        """The temporaries that nothing needs after `step`."""
        return [
            each
            for each in step.reads
            if each in self.writers and each not in step.written
            if self.last_reader[each] is step
        ]


def hoisted(steps: Sequence[Step], results: Sequence[Buffer]) -> list[Step]:
    """Each nest that frees as much as it makes, moved up to the last step it follows.

    So a parameter is updated as soon as its gradient exists, not after all the others.
    """
    lifetimes, order = Lifetimes(steps, results), list[Step]()
    touched: dict[Step, set[Buffer]] = {}
    for step in steps:
        own = touched[step] = set(map(lifetimes.base, [*step.reads, *step.written]))
        made = [x for x in step.written if lifetimes.last_reader.get(x) is not step]
        at = len(order)
        if isinstance(step, Nest) and _size(lifetimes.freed_by(step)) >= _size(made):
            while at and own.isdisjoint(touched[order[at - 1]]):
                if order[at - 1].is_kept:
                    break
                at -= 1
        order.insert(at, step)
    return order


def _size(buffers: Sequence[Buffer]) -> int:
    return sum(each.size for each in buffers)


def homes(
    launches: Mapping[Step, Launch],
    lifetimes: Lifetimes,
    donated: Mapping[Buffer, Buffer],
) -> dict[Buffer, Buffer]:
    """For some buffers, an earlier one whose memory they take over.

    That is the input that `donated` offers, or a temporary.
    """
    found = {}
    for nest, launch in launches.items():
        assert isinstance(nest, Nest)
        spare = lifetimes.freed_by(nest)
        for new in launch.buffers:
            if lifetimes.writers.get(new) != [nest]:
                continue
            offered = [donated[new]] if new in donated else []
            for old in offered + spare:
                if _can_overwrite(nest, launch, lifetimes, old, new):
                    found[new] = old
                    spare = [each for each in spare if each is not old]
                    break
    return found


def _can_overwrite(
    nest: Nest, launch: Launch, lifetimes: Lifetimes, old: Buffer, new: Buffer
) -> bool:
    """Whether each element of `old` is dead by the time that of `new` is stored."""
    if (old.dtype, old.size) != (new.dtype, new.size):
        return False
    is_same = (old.shape, old.whole().strides) == (new.shape, new.whole().strides)
    if not is_same and not (old.is_row_major and new.is_row_major):
        return False
    [write, *others] = [each for each in nest.writes if each.target.buffer is new]
    loads = [x for x in nest.loads if lifetimes.base(x.value.buffer) is old]
    same = write.target._replace(buffer=old)
    if others or write.partial or any(x.value != same or x.args for x in loads):
        return False
    if lifetimes.last_reader.get(old) is not nest:
        return False
    last_pass, array = Passes(launch.kernel, 0).passes[-1], launch.buffers.index(new)
    return any(store.place.array == array for store in last_pass.stores)


def packed(
    uses: Sequence[Sequence[Buffer]],
    owner: Callable[[Buffer], Buffer],
    candidates: Collection[Buffer],
) -> tuple[dict[Buffer, int], int]:
    """An offset in one block for each large candidate, and the bytes of that block.

    `uses` has the buffers of each step, and `owner` says whose memory a buffer is in.
    """
    spans: dict[Buffer, range] = {}
    for at, used in enumerate(uses):
        for each in map(owner, used):
            if each in candidates and each.nbytes >= SMALLEST:
                spans[each] = range(spans[each].start if each in spans else at, at + 1)
    offsets: dict[Buffer, int] = {}
    for new in sorted(spans, key=lambda each: -each.nbytes):
        own, offset = spans[new], 0
        rivals = [
            (start, start + old.nbytes)
            for old, start in offsets.items()
            if spans[old].start < own.stop and own.start < spans[old].stop
        ]
        for start, end in sorted(rivals):
            if offset + new.nbytes > start:
                offset = max(offset, end + -end % ALIGNMENT)
        offsets[new] = offset
    return offsets, max([at + each.nbytes for each, at in offsets.items()], default=0)
