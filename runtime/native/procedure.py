"""Writing machine code by hand: Python's operators, `for` and `with` emit LLVM IR."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from opwright.runtime.native.assembler import Assembler, Typed


@dataclass(frozen=True)
class Int:
    """A 64-bit integer. A comparison gives the name of its truth."""

    out: Assembler
    name: str

    def __str__(self) -> str:
        return self.name

    def _with(self, op: str, other: Int | int) -> Int:
        return Int(self.out, self.out.integer(op, self.name, str(other)))

    def __add__(self, other: Int | int) -> Int:
        return self._with("add", other)

    def __sub__(self, other: Int | int) -> Int:
        return self._with("sub", other)

    def __mul__(self, other: Int | int) -> Int:
        return self._with("mul", other)

    def __and__(self, other: Int | int) -> Int:
        return Int(self.out, self.out.emit(f"and i64 {self}, {other}"))

    def __divmod__(self, other: Int | int) -> tuple[Int, Int]:
        return self._with("udiv", other), self._with("urem", other)

    def at_most(self, other: Int | int) -> Int:
        return self._with("min", other)

    def __lt__(self, other: Int | int) -> str:
        return self.out.emit(f"icmp slt i64 {self}, {other}")

    def equals(self, other: Int | int) -> str:
        return self.out.emit(f"icmp eq i64 {self}, {other}")

    def differs(self, other: Int | int) -> str:
        return self.out.emit(f"icmp ne i64 {self}, {other}")

    def as_pointer(self, element: str = "i64") -> Pointer:
        return Pointer(self.out, element, self.out.emit(f"inttoptr i64 {self} to ptr"))

    def is_within(self, size: Int) -> str:
        """Whether it is from zero to less than `size`."""
        return self.out.emit(f"icmp ult i64 {self}, {size}")

    def is_outside(self, size: Int) -> str:
        return self.out.emit(f"icmp uge i64 {self}, {size}")


@dataclass(frozen=True)
class Pointer:
    out: Assembler
    element: str
    name: str

    def __add__(self, count: Int | int) -> Pointer:
        text = f"getelementptr {self.element}, ptr {self.name}, i64 {count}"
        return Pointer(self.out, self.element, self.out.emit(text))

    def __getitem__(self, at: Int | int) -> Int:
        """An element of an array of `i64`."""
        return Int(self.out, (self + at).load("i64").name)

    def __setitem__(self, at: Int | int, value: Int | int) -> None:
        (self + at).store(Typed("i64", str(value)))

    def as_int(self) -> Int:
        return Int(self.out, self.out.emit(f"ptrtoint ptr {self.name} to i64"))

    def load(self, kind: str, mask: Typed | None = None) -> Typed:
        return self.out.load(kind, self.name, mask)

    def store(self, value: Typed, mask: Typed | None = None) -> None:
        self.out.store(value, self.name, mask)


class Procedure(Assembler):
    @contextmanager
    def only_if(self, condition: str) -> Iterator[None]:
        then, after = self._labels(2)
        self.do(f"br i1 {condition}, label %{then}, label %{after}")
        self._start(then)
        yield
        self.do(f"br label %{after}")
        self._start(after)

    def leave(self, result: str = "void") -> None:
        """Return `result`, which is spelled with its type."""
        self.do(f"ret {result}")
        self._start(*self._labels(1))

    def each(self, start: Int | int, stop: Int, step: Int | int = 1) -> Iterator[Int]:
        """A loop, as in `for at in out.each(0, size)`."""
        before, (head, body, latch, after) = self.block, self._labels(4)
        self.do(f"br label %{head}")
        self._start(head)
        following = f"%{latch}.index"
        sources = (str(start), before), (following, latch)
        index = Int(self, self.emit(self._joined("i64", *sources)))
        self.do(f"br i1 {index < stop}, label %{body}, label %{after}")
        self._start(body)
        yield index
        self.do(f"br label %{latch}")
        self._start(latch)
        self.do(f"{following} = add nsw i64 {index}, {step}")
        self.do(f"br label %{head}")
        self._start(after)
