"""Reading a transposed operand: a band of rows at a time, turned in registers."""

from __future__ import annotations

from functools import partial
from typing import Final

from opwright.runtime.compiler.cpu.transfers import stored_type
from opwright.runtime.compiler.scalars import bits_of
from opwright.runtime.native.assembler import Assembler, Typed

# The columns of a strip. A narrow band stays in the first cache, but what comes from
# memory, as more than `CACHED` elements do, wants long rows.
NARROW, WIDE = 128, 1024
CACHED: Final = 2**21


def strip_width(out: Assembler, rows: str, width: str) -> str:
    """How many columns a task does in all its rows before it goes on to the next."""
    is_cached = out.emit(f"icmp ule i64 {out.integer('mul', rows, width)}, {CACHED}")
    return out.emit(f"select i1 {is_cached}, i64 {NARROW}, i64 {WIDE}")


class Band:
    """Scratch memory with the next few rows of one strip, each contiguous.

    The operand is at least `height` long both ways, so a square that would cross its edge
    is moved back to overlap the one before, and nothing needs a mask.
    """

    def __init__(self, out: Assembler, dtype: str, lanes: int) -> None:
        self.out, self.element = out, stored_type(dtype)
        self.side = min(max(lanes // 2, 2), 16)
        self.pitch = WIDE + self.side  # with room for a square that moved back
        self.piece = min(128 // bits_of(dtype), self.side)
        # Each line of the operand is on a page of its own, so a visit takes two squares.
        self.height = 2 * self.side
        count = self.height * self.pitch
        memory = out.emit(f"alloca {self.element}, i64 {count}, align 64")
        self.memory = self.row = self._moved(memory, str(self.side))

    def _moved(self, pointer: str, count: str) -> str:
        return self.out.emit(
            f"getelementptr {self.element}, ptr {pointer}, i64 {count}"
        )

    def at(self, column: str) -> str:
        return self._moved(self.row, column)

    def advance(
        self,
        source: str,
        stride: str,
        width: str,
        row: str,
        rows: str,
        is_first: str,
    ) -> None:
        """Make `row` the current one. It starts at `source`, its elements `stride` apart."""
        out, integer, side = self.out, self.out.integer, self.side
        aligned = integer("and", row, str(-self.height))
        top = integer("min", aligned, integer("sub", rows, str(self.height)))
        corner = self._moved(source, integer("sub", top, row))

        def turn_square(left: str, down: str, _: list[Typed]) -> list[Typed]:
            start = integer("add", integer("mul", left, stride), down)
            lines = [self._moved(corner, start)]
            while len(lines) < side:
                lines.append(self._moved(lines[-1], stride))
            start = integer("add", integer("mul", down, str(self.pitch)), left)
            target = self._moved(self.memory, start)
            for at, line in enumerate(self._transposed(lines)):
                place = self._moved(target, str(at * self.pitch))
                out.do(f"store {line}, ptr {place}, align 1")
            return []

        def turn_column(column: str, _: list[Typed]) -> list[Typed]:
            left = integer("min", column, integer("sub", width, str(side)))
            return out.loop("0", str(self.height), side, [], partial(turn_square, left))

        is_new = out.emit(
            f"or i1 {is_first}, {out.emit(f'icmp eq i64 {aligned}, {row}')}"
        )
        out.when(is_new, [], lambda: out.loop("0", width, side, [], turn_column))
        below = integer("mul", integer("sub", row, top), str(self.pitch))
        self.row = self._moved(self.memory, below)

    def _transposed(self, lines: list[str]) -> list[Typed]:
        """The columns of the square whose lines start at these addresses.

        Pieces of 128 bits are loaded straight into place, as they seldom cross a cache
        line, and then turned within, where shuffles are cheap.
        """
        out, side, piece = self.out, self.side, self.piece
        starts, half = range(0, side, piece), piece // 2

        def joined(places: list[str], start: int) -> Typed:
            if len(places) == 1:
                kind = f"<{piece} x {self.element}>"
                return out.load(kind, self._moved(places[0], str(start)))
            middle = len(places) // 2
            low, high = joined(places[:middle], start), joined(places[middle:], start)
            return out.shuffle(low, range(piece * len(places)), high)

        def interleaved(a: Typed, b: Typed, first: int) -> Typed:
            picks = [first + at // 2 + at % 2 * side for at in range(piece)]
            return out.shuffle(a, [start + at for start in starts for at in picks], b)

        held = [joined(lines[at::piece], x) for x in starts for at in range(piece)]
        for _ in range(piece.bit_length() - 1):
            held = [
                interleaved(held[start + at], held[start + at + half], first)
                for start in starts
                for at in range(half)
                for first in (0, half)
            ]
        return held
