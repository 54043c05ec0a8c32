"""Reading a transposed operand: a band of rows at a time, turned in registers."""

from __future__ import annotations

from functools import partial

from opwright.runtime.compiler.cpu.transfers import stored_type
from opwright.runtime.compiler.cpu.vectors import Vectors
from opwright.runtime.compiler.loops import TURNED_TILE
from opwright.runtime.compiler.scalars import bits_of
from opwright.runtime.native.assembler import Assembler, Typed


class Band:
    """Scratch memory with the next few rows of one tile, each contiguous.

    The operand is at least `height` long both ways, so a square that would cross its edge
    is moved back to overlap the one before, and nothing needs a mask.
    """

    def __init__(self, out: Assembler, dtype: str, lanes: int) -> None:
        self.out, self.element = out, stored_type(dtype)
        self.side = min(max(lanes // 2, 2), 16)
        self.pitch = TURNED_TILE + self.side  # with room for a square that moved back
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
        vectors: Vectors,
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
        kind = vectors.vector(self.element, side)

        def turn_square(left: str, down: str, _: list[Typed]) -> list[Typed]:
            start = integer("add", integer("mul", left, stride), down)
            pointer, lines = self._moved(corner, start), []
            for _line in range(side):
                lines.append(
                    Typed(kind, out.emit(f"load {kind}, ptr {pointer}, align 1"))
                )
                pointer = self._moved(pointer, stride)
            start = integer("add", integer("mul", down, str(self.pitch)), left)
            target = self._moved(self.memory, start)
            for at, line in enumerate(_transposed(vectors, lines, self.piece)):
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


def _transposed(vectors: Vectors, lines: list[Typed], piece: int) -> list[Typed]:
    """First within each `piece` of 128 bits, where shuffles are cheap; then the pieces."""
    side, starts = len(lines), range(0, len(lines), piece)

    def interleaved(a: Typed, b: Typed, half: int) -> Typed:
        picks = [half + at // 2 + at % 2 * side for at in range(piece)]
        return vectors.shuffle(a, [start + at for start in starts for at in picks], b)

    def every_other(a: Typed, b: Typed, first: int) -> Typed:
        chosen = range(first, 2 * side, 2 * piece)
        return vectors.shuffle(a, [x + at for x in chosen for at in range(piece)], b)

    half = piece // 2
    for _ in range(piece.bit_length() - 1):
        lines = [
            interleaved(lines[start + at], lines[start + at + half], part)
            for start in starts
            for at in range(half)
            for part in (0, half)
        ]
    for _ in range(len(starts).bit_length() - 1):
        lines = [
            every_other(lines[start + at], lines[start + at + piece], first)
            for first in (0, piece)
            for start in starts[::2]
            for at in range(piece)
        ]
    return lines
