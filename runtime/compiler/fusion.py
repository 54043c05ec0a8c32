"""Which stores share a loop nest.

Every store starts in a nest of its own. Two nests merge when their loops can be made
the same and each value passes between them at the position where it was computed.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple, Protocol

from opwright.runtime.compiler.layout import (
    Access,
    Buffer,
    Ints,
    leaves,
    moved,
    origins,
    refinement,
)
from opwright.runtime.compiler.scalars import Expr, walk

MOST_NODES: Final = 400  # in one kernel; LLVM's time grows faster than its input
MOST_BUFFERS: Final = 32
FEW: Final = 2**12  # elements; so few cost less to visit than a kernel does to launch


class Write(NamedTuple):
    """A store of `value`, which may be a `reduce` over the inner axes of its nest."""

    target: Access
    value: Expr
    # Where the target holds partial results, which a later nest combines: `tile` for
    # one from each tile of the last axis, or the op that combines the rows of a task.
    partial: str | None = None


class Step(Protocol):
    """A nest, or a call of an ordinary kernel."""

    reads: Sequence[Buffer]
    written: Sequence[Buffer]
    is_kept: bool  # even if nothing reads what it writes


class Nest:
    """Loops over `shape`, slowest axis first, none of size one.

    `form` says how they run:

    - `map`: in any order, since nothing is reduced;
    - `row`: passes over the `inner` axes, with lanes along the last of them;
    - `tile`: the same, for each tile of the one inner axis;
    - `column`: passes over the `inner` axes, with lanes along the last other axis.
    """

    is_kept = False

    def __init__(
        self, shape: Ints, writes: Sequence[Write], form: str = "map", inner: Ints = ()
    ) -> None:
        self.shape, self.writes, self.form, self.inner = shape, writes, form, inner
        self.nodes = walk([write.value for write in writes])
        self.loads = [each for each in self.nodes if each.op == "load"]
        self.reads: Sequence[Buffer] = _unique([x.value.buffer for x in self.loads])
        self.written: Sequence[Buffer] = _unique([w.target.buffer for w in writes])
        self.ops: list[str] = []  # the names of the ops that it stands for

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def outer(self) -> Ints:
        return tuple([at for at in range(len(self.shape)) if at not in self.inner])

    def changed(
        self, shape: Ints, inner: Ints, move: Callable[[Access], Access | None]
    ) -> Nest:
        done: dict[Expr, Expr] = {}
        writes = []
        for target, value, partial in self.writes:
            place = move(target)
            assert place is not None
            writes.append(Write(place, moved(value, move, done), partial))
        return Nest(shape, writes, self.form, inner)

    def refined(self, shape: Ints) -> Nest:
        if shape == self.shape:
            return self
        split = enumerate(origins(self.shape, shape))
        inner = tuple([at for at, origin in split if origin in self.inner])
        return self.changed(shape, inner, lambda a: a.reshaped(self.shape, shape))


def _unique(buffers: Sequence[Buffer | None]) -> list[Buffer]:
    return [each for each in dict.fromkeys(buffers) if each is not None]


def collapsed(
    shape: Ints, order: Ints, reduced: Ints, roots: Sequence[Expr], *targets: Access
) -> tuple[list[list[int]], Callable[[Access], Access]]:
    """The runs of axes that can each be one loop, and how accesses then change."""
    accesses = [*targets, *[leaf.value for leaf in leaves(roots)]]
    runs: list[list[int]] = []
    for axis in order:
        if shape[axis] == 1:
            continue
        last = runs[-1][-1] if runs else None
        if (
            last is not None
            and (last in reduced) == (axis in reduced)
            and all(a.strides[last] == a.strides[axis] * shape[axis] for a in accesses)
        ):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs, lambda access: access.permuted([run[-1] for run in runs])


def _aligned(a: Nest, b: Nest) -> tuple[Nest, Nest] | None:
    """Both nests over one shape."""
    if a.size == b.size:
        shape = refinement(a.shape, b.shape)
        return None if shape is None else (a.refined(shape), b.refined(shape))
    if a.size < b.size:
        pair = _aligned(b, a)
        return pair and (pair[1], pair[0])
    # The smaller one may run once for each row of the larger.
    rows = refinement(tuple([a.shape[at] for at in a.outer]), b.shape)
    if rows is None or b.form != "map" or a.form not in ("row", "column"):
        return None
    sizes = [[size] if at in a.inner else [] for at, size in enumerate(a.shape)]
    split = origins(tuple([a.shape[at] for at in a.outer]), rows)
    for size, origin in zip(rows, split, strict=True):
        sizes[a.outer[origin]].append(size)
    a, b = a.refined(tuple([size for each in sizes for size in each])), b.refined(rows)

    def spread(access: Access) -> Access:
        strides = dict(zip(a.outer, access.strides, strict=True))
        padded = [strides.get(at, 0) for at in range(len(a.shape))]
        return access._replace(strides=tuple(padded))

    return a, b.changed(a.shape, (), spread)


def merged(first: Nest, second: Nest) -> Nest | None:
    """One nest that does the work of both, if there is one."""
    buffers = {*first.reads, *second.reads, *first.written, *second.written}
    is_large = len({*first.nodes, *second.nodes}) > MOST_NODES
    pair = None if is_large or len(buffers) > MOST_BUFFERS else _aligned(first, second)
    if pair is None:
        return None
    a, b = pair
    leader = b if a.form == "map" else a
    if b.form != "map" and (leader.form, leader.inner) != (b.form, b.inner):
        return None
    if leader.form == "tile" and len(leader.inner) > 1:
        return None
    for producer, consumer in pair, pair[::-1]:
        complete = {write.target for write in producer.writes if not write.partial}
        for each in consumer.loads:
            if each.value.buffer in producer.written:
                if each.args or each.value not in complete:
                    return None
    nest = Nest(a.shape, [*a.writes, *b.writes], leader.form, leader.inner)
    nest.ops = first.ops + second.ops
    return nest


def schedule(
    steps: Sequence[Step], after: dict[Step, list[Step]], results: Sequence[Buffer]
) -> list[Step]:
    """The steps that `results` need, fused, in an order that they can run in.

    A step follows those that write what it reads, and those that `after` names.
    """
    graph = _Graph()
    for step in _needed(steps, results):
        graph.add(step, after.get(step, []))
    return graph.ordered()


def _needed(steps: Sequence[Step], results: Sequence[Buffer]) -> list[Step]:
    live, kept = set(results), []
    for step in reversed(steps):
        if step.is_kept or not live.isdisjoint(step.written):
            live.update(step.reads)
            kept.append(step)
    return kept[::-1]


class _Graph:
    """Groups of steps, each numbered by its latest. Sets of groups are bit masks."""

    def __init__(self) -> None:
        self.groups: dict[int, Step] = {}
        self.members: dict[int, int] = {}  # the steps in each group
        self.above: dict[int, int] = {}  # the steps of other groups that come first
        self.owner: list[int] = []
        self.numbers: dict[Step, int] = {}
        self.writers: dict[Buffer, list[int]] = {}
        self.readers: dict[Buffer, list[int]] = {}
        self.alike: dict[Ints, list[int]] = {}  # small nests, by shape
        self.apart: list[int] = []  # pairs of steps that must not share a group
        self.last_call = -1

    def add(self, step: Step, after: list[Step]) -> None:
        new = self.numbers[step] = len(self.owner)
        sources = [at for each in step.reads for at in self.writers.get(each, ())]
        before = sources + [self.numbers[each] for each in after]
        self.apart += [1 << new | 1 << self.numbers[each] for each in after]
        if not isinstance(step, Nest):  # calls keep their order: some draw or refuse
            before += [self.last_call] * (self.last_call >= 0)
            self.last_call = new
        self.groups[new], self.members[new], self.above[new] = step, 1 << new, 0
        self.owner.append(new)
        for at in before:
            self.above[new] |= self.members[self.owner[at]] | self.above[self.owner[at]]
        if isinstance(step, Nest):
            # Sharing a loop pays if it spares a second trip over large memory.
            shared = [each for each in step.reads if 2 * each.size >= step.size]
            peers = [at for each in shared for at in self.readers.get(each, ())[-4:]]
            peers += [at for each in step.written for at in self.writers.get(each, ())]
            if step.size <= FEW or step.form == "column":
                peers += self.alike.setdefault(step.shape, [])[-2:]
                self.alike[step.shape].append(new)
            for at in [*sorted(sources, reverse=True), *sorted(peers, reverse=True)]:
                self._try_merging(self.owner[at], new)
            for each in step.reads:
                self.readers.setdefault(each, []).append(new)
        for each in step.written:
            self.writers.setdefault(each, []).append(new)

    def _try_merging(self, old: int, new: int) -> None:
        first, second = self.groups[old], self.groups[new]
        if old == new or not (isinstance(first, Nest) and isinstance(second, Nest)):
            return
        both = self.members[old] | self.members[new]
        above = (self.above[old] | self.above[new]) & ~both
        followers = [
            at
            for at, mask in self.above.items()
            if mask & both and at not in (old, new)
        ]
        is_circular = any(self.members[at] & above for at in followers)
        if is_circular or any(pair & both == pair for pair in self.apart):
            return
        nest = merged(first, second)
        if nest is None:
            return
        del self.groups[old], self.members[old], self.above[old]
        self.groups[new], self.members[new], self.above[new] = nest, both, above
        self.owner = [new if each == old else each for each in self.owner]
        for at in followers:
            self.above[at] |= both | above

    def ordered(self) -> list[Step]:
        """Each group as close to the place of its first step as the others allow."""
        waiting = [(mask & -mask, at) for at, mask in self.members.items()]
        heapq.heapify(waiting)
        done, order = 0, []
        while waiting:
            place, at = heapq.heappop(waiting)
            if missing := self.above[at] & ~done:
                latest = 1 << missing.bit_length()
                heapq.heappush(waiting, (max(latest, place << 1), at))
            else:
                done |= self.members[at]
                order.append(self.groups[at])
        return order
