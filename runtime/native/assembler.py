"""Writing a function of LLVM IR as text, which is far quicker than `llvmlite.ir`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Final, NamedTuple

_SUFFIXES: Final = {"float": "f32", "double": "f64", "half": "f16"}


class Typed(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def suffix(vector: str) -> str:
    """How the name of an intrinsic spells a vector type."""
    lanes, element = vector[1:-1].split(" x ")
    return f"v{lanes}{_SUFFIXES.get(element, element)}"


def lane_numbers(lanes: int, element: str) -> Typed:
    numbers = ", ".join(f"{element} {at}" for at in range(lanes))
    return Typed(f"<{lanes} x {element}>", f"<{numbers}>")


class Assembler:
    def __init__(self) -> None:
        self.lines = ["entry:"]
        self.block = "entry"
        self.declarations: dict[str, None] = {}
        self._numbers = itertools.count()

    def emit(self, instruction: str) -> str:
        """The name of the instruction's result."""
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def call(self, result: str, function: str, *args: Typed) -> str:
        types = ", ".join(arg.type for arg in args)
        self.declarations[f"declare {result} @{function}({types})"] = None
        text = f"call {result} @{function}({', '.join(map(str, args))})"
        if result != "void":
            return self.emit(text)
        self.do(text)
        return ""

    def integer(self, op: str, a: str, b: str) -> str:
        """Arithmetic on indices, without the steps that change nothing."""
        if op == "mul" and "0" in (a, b):
            return "0"
        neutral = "1" if op in ("mul", "udiv") else "0"
        if b == neutral or (a == neutral and op in ("add", "mul")):
            return a if b == neutral else b
        if op == "min":
            return self.call("i64", "llvm.smin.i64", Typed("i64", a), Typed("i64", b))
        return self.emit(f"{op} i64 {a}, {b}")

    def shuffle(self, a: Typed, picks: Iterable[int], b: Typed | None = None) -> Typed:
        chosen = [f"i32 {at}" for at in picks]
        mask = f"<{len(chosen)} x i32> <{', '.join(chosen)}>"
        name = self.emit(f"shufflevector {a}, {b or a._replace(name='poison')}, {mask}")
        return Typed(f"<{len(chosen)} x {a.type.partition(' x ')[2]}", name)

    def repeated(self, scalar: Typed, lanes: int) -> Typed:
        kind = f"<{lanes} x {scalar.type}>"
        first = self.emit(f"insertelement {kind} poison, {scalar}, i64 0")
        return self.shuffle(Typed(kind, first), [0] * lanes)

    def lanes_below(self, count: str, lanes: int, has_masks: bool) -> Typed:
        """The mask of the first lanes. `count` is not negative."""
        limited, kind = self.integer("min", count, str(lanes)), f"<{lanes} x i1>"
        if has_masks:  # the bits of an integer, with no vector work
            bits = self.emit(f"xor i64 {self.emit(f'shl i64 -1, {limited}')}, -1")
            if lanes < 64:
                bits = self.emit(f"trunc i64 {bits} to i{lanes}")
            return Typed(kind, self.emit(f"bitcast i{lanes} {bits} to {kind}"))
        limit = Typed("i32", self.emit(f"trunc i64 {limited} to i32"))
        numbers, limits = lane_numbers(lanes, "i32"), self.repeated(limit, lanes)
        return Typed(kind, self.emit(f"icmp slt {numbers}, {limits.name}"))

    def load(self, kind: str, pointer: str, mask: Typed | None = None) -> Typed:
        """Lanes outside the mask are zero, and are not read."""
        if mask is None:
            return Typed(kind, self.emit(f"load {kind}, ptr {pointer}, align 1"))
        where = Typed("ptr", pointer), Typed("i32", "1"), mask
        name = f"llvm.masked.load.{suffix(kind)}.p0"
        zeros = Typed(kind, "zeroinitializer")
        return Typed(kind, self.call(kind, name, *where, zeros))

    def store(self, value: Typed, pointer: str, mask: Typed | None = None) -> None:
        if mask is None:
            self.do(f"store {value}, ptr {pointer}, align 1")
        else:
            where = Typed("ptr", pointer), Typed("i32", "1"), mask
            self.call(
                "void", f"llvm.masked.store.{suffix(value.type)}.p0", value, *where
            )

    def _labels(self, count: int) -> list[str]:
        return [f"b{next(self._numbers)}" for _ in range(count)]

    def _start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def _joined(self, kind: str, *sources: tuple[str, str]) -> str:
        return f"phi {kind} " + ", ".join(f"[{v}, %{block}]" for v, block in sources)

    def loop(
        self,
        start: str,
        stop: str,
        step: int | str,
        carried: Sequence[Typed],
        body: Callable[[str, list[Typed]], Sequence[Typed]],
    ) -> list[Typed]:
        """A loop that runs at least once. `body` maps the carried values to new ones."""
        before, (head, after) = self.block, self._labels(2)
        self.do(f"br label %{head}")
        self._start(head)
        first = len(self.lines)
        initial = [Typed("i64", start), *carried]
        index, *held = [Typed(each.type, self.emit("")) for each in initial]
        updated = list(body(index.name, held))
        following = self.emit(f"add nuw nsw {index}, {step}")
        for at, new in enumerate([following, *[each.name for each in updated]]):
            kind, old = initial[at]
            self.lines[first + at] += self._joined(
                kind, (old, before), (new, self.block)
            )
        is_more = self.emit(f"icmp slt i64 {following}, {stop}")
        self.do(f"br i1 {is_more}, label %{head}, label %{after}")
        self._start(after)
        return updated

    def when(
        self,
        condition: str,
        otherwise: Sequence[Typed],
        body: Callable[[], Sequence[Typed]],
    ) -> list[Typed]:
        """The values that `body` gives if the condition holds, or else `otherwise`."""
        before, (then, after) = self.block, self._labels(2)
        self.do(f"br i1 {condition}, label %{then}, label %{after}")
        self._start(then)
        results, last = body(), self.block
        self.do(f"br label %{after}")
        self._start(after)
        return [
            Typed(kind, self.emit(self._joined(kind, (old, before), (new.name, last))))
            for (kind, old), new in zip(otherwise, results, strict=True)
        ]

    def function(self, header: str) -> str:
        return "\n".join([*self.declarations, header + " {", *self.lines, "}", ""])
