"""Writing a function of LLVM IR as text, which is far quicker than `llvmlite.ir`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple


class Typed(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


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
        step: int,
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
