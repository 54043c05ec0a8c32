"""The machine code that plays any recording, and the table that it reads one from.

It checks the arguments, makes the results, and calls each loop. If a check or a loop
fails it calls the fallback instead, which is safe since no argument is ever written.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Final

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from opwright.runtime.native.assembler import Assembler, Typed
from opwright.runtime.native.functions import DATA, Definition
from opwright.runtime.native.machine import Code, host
from opwright.runtime.replay.loops import Unrecordable, capsule_words
from opwright.runtime.replay.recording import MOST_OPERANDS, Block, Ints, Step

MOST_SCRATCH: Final = 2**20  # bytes
_GAP: Final = 64  # between blocks, since NumPy may take neighbours for an overlap

# The table is words: these, then a record for each argument, result and step.
_ARGUMENTS, _RESULTS, _STEPS, _SCRATCH, _FALLBACK, _HEADER = range(6)
# An array's record. With no dtype, the record stands for the object in `_SHAPE`.
_DTYPE, _NDIM, _SHAPE, _STRIDES, _ARRAY = range(5)
# A step's record ends with a slot and an offset for each operand.
_LOOP, _CONTEXT, _DATA, _SIZES, _MOVES, _PLACES = range(6)
_STEP: Final = _PLACES + 2 * MOST_OPERANDS
# Slots hold addresses: zero, the scratch memory, then each argument and each result.
_FIXED, _TEMPORARY, _PASSED = range(3)

# From NumPy's C interface: fields of an array, in words after `DATA`, and a function.
_ITS_NDIM, _ITS_SHAPE, _ITS_STRIDES, _ITS_DTYPE, _ITS_FLAGS = 1, 2, 3, 5, 6
_ALIGNED: Final = 0x100
_NEW_FROM_DESCR: Final = 94
_EQUAL: Final = 2  # CPython's `Py_EQ`


def playing(
    steps: Sequence[Step],
    arguments: Sequence[Any],
    results: Sequence[Block | None],
    fallback: Callable[..., Any],
) -> Callable[..., Any]:
    """A function that gives one result as it is, and several as a tuple.

    An argument is a block, or a value that the function must be given again.
    """
    lists: dict[Ints, Any] = {}

    def address(numbers: Ints) -> int:
        if numbers not in lists:
            lists[numbers] = (ctypes.c_ssize_t * len(numbers))(*numbers)
        return ctypes.addressof(lists[numbers])

    words = [0] * _HEADER
    owned = [fallback, lists, {step.loop.owner for step in steps}]
    places: dict[Block, tuple[int, int]] = {}
    for slot, each in enumerate([*arguments, *results], _PASSED):
        if type(each) is Block:
            array, places[each] = each.array, (slot, 0)
            words += id(array.dtype), array.ndim
            words += address(array.shape), address(array.strides)
        else:
            words += 0, 0, id(each), 0
        owned.append(each.array.dtype if type(each) is Block else each)
    scratch = 0
    for step in steps:
        words += [*step.loop[:3], address(step.sizes), address(step.strides)]
        for block, offset in step.places:
            if block in places:
                pass
            elif block.is_given:
                places[block] = _FIXED, block.start
                owned.append(block.array)
            else:
                places[block] = _TEMPORARY, scratch
                scratch += block.array.nbytes + _GAP + -block.array.nbytes % _GAP
            words += places[block][0], places[block][1] + offset
        words += [0] * (2 * (MOST_OPERANDS - len(step.places)))
    if scratch > MOST_SCRATCH:
        raise Unrecordable("too much scratch memory")
    words[:_HEADER] = len(arguments), len(results), len(steps), scratch, id(fallback)
    return _definition().bound(words, owned)


@cache
def _definition() -> Definition:
    return Definition(Code(host(), _Writer().text()), "replay")


class _Writer(Assembler):
    """Every value is an `i64`, and is taken for an address where one is needed."""

    def text(self) -> str:
        table = self.word(self.emit("ptrtoint ptr %self to i64"), DATA // 8)
        self.given = self.emit("ptrtoint ptr %arguments to i64")
        self.header = header = [self.word(table, at) for at in range(_HEADER)]
        records = self.moved(table, _HEADER)
        made = self.moved(records, self.integer("mul", header[_ARGUMENTS], str(_ARRAY)))
        steps = self.moved(made, self.integer("mul", header[_RESULTS], str(_ARRAY)))
        count = self.integer("add", header[_ARGUMENTS], header[_RESULTS])
        self.slots = self.stack(self.integer("add", count, str(_PASSED)))
        self.results, self.operands = self.stack(header[_RESULTS]), self.stack(
            str(MOST_OPERANDS)
        )
        self.unless(self.equal("%count", header[_ARGUMENTS]), self.fall_back)
        self.times(header[_ARGUMENTS], lambda at: self.check(records, at))
        scratch = self.api("PyMem_Malloc", header[_SCRATCH])
        self.unless(self.emit(f"icmp ne i64 {scratch}, 0"), self.fall_back)
        self.put(self.slots, _FIXED, "0")
        self.put(self.slots, _TEMPORARY, scratch)

        def undo(count: str) -> str:
            self.api("PyMem_Free", scratch)
            self.times(
                count, lambda at: self.api("Py_DecRef", self.word(self.results, at))
            )
            self.api("PyErr_Clear")
            return self.fall_back()

        self.times(header[_RESULTS], lambda at: self.make(made, at, undo))
        self.times(header[_STEPS], lambda at: self.step(steps, at, undo))
        is_well = self.equal(self.api("PyErr_Occurred"), "0")
        self.unless(is_well, lambda: undo(header[_RESULTS]))
        is_one = self.equal(header[_RESULTS], "1")
        self.unless(is_one, lambda: self.several(scratch, undo))
        self.api("PyMem_Free", scratch)
        self.leave(self.word(self.results, 0))
        return self.function(
            "define ptr @replay(ptr %self, ptr %arguments, i64 %count)"
        )

    def check(self, records: str, at: str) -> None:
        record = self.moved(records, self.integer("mul", at, str(_ARRAY)))
        dtype, ndim, shape, strides = (self.word(record, n) for n in range(_ARRAY))
        given = self.word(self.given, at)
        kind = self.word(given, DATA // 8 - 1)

        def require(condition: str) -> None:
            self.unless(condition, self.fall_back)

        def value() -> list[Typed]:
            require(self.equal(kind, self.word(shape, DATA // 8 - 1)))
            self.when(self.equal(kind, str(id(float))), [], same_bits)
            self.when(self.emit(f"icmp ne i64 {kind}, {id(float)}"), [], same_value)
            return []

        def same_bits() -> list[Typed]:  # 0.0 equals -0.0, and NaN nothing
            require(
                self.equal(*[self.word(each, DATA // 8) for each in (given, shape)])
            )
            return []

        def same_value() -> list[Typed]:
            same = self.api("PyObject_RichCompareBool", given, shape, str(_EQUAL))
            require(self.equal(self.integer("and", same, "3"), "1"))
            return []

        def array() -> list[Typed]:
            require(self.equal(kind, str(id(np.ndarray))))
            fields = self.moved(given, DATA // 8)
            require(self.equal(self.word(fields, _ITS_DTYPE), dtype))
            require(
                self.equal(
                    self.integer("and", self.word(fields, _ITS_NDIM), "255"), ndim
                )
            )
            flag = self.integer("and", self.word(fields, _ITS_FLAGS), str(_ALIGNED))
            require(self.equal(flag, str(_ALIGNED)))

            def axis(at: str) -> None:
                for field, wanted in (_ITS_SHAPE, shape), (_ITS_STRIDES, strides):
                    found = self.word(self.word(fields, field), at)
                    require(self.equal(found, self.word(wanted, at)))

            self.times(ndim, axis)
            self.put(self.moved(self.slots, _PASSED), at, self.word(fields, 0))
            return []

        self.when(self.equal(dtype, "0"), [], value)
        self.when(self.emit(f"icmp ne i64 {dtype}, 0"), [], array)

    def make(self, records: str, at: str, undo: Callable[[str], str]) -> None:
        record = self.moved(records, self.integer("mul", at, str(_ARRAY)))
        dtype, ndim, shape, strides = (self.word(record, n) for n in range(_ARRAY))

        def array() -> list[Typed]:
            new = capsule_words(_multiarray_umath._ARRAY_API, None)[_NEW_FROM_DESCR]
            owned = self.api("Py_NewRef", dtype)  # NumPy takes this reference
            made = self.jump(
                str(new), str(id(np.ndarray)), owned, ndim, shape, strides, *"000"
            )
            self.unless(self.emit(f"icmp ne i64 {made}, 0"), lambda: undo(at))
            slot = self.integer("add", self.header[_ARGUMENTS], at)
            self.put(self.moved(self.slots, _PASSED), slot, self.word(made, DATA // 8))
            return [Typed("i64", made)]

        def value() -> list[Typed]:
            return [Typed("i64", self.api("Py_NewRef", shape))]

        kept = self.when(self.equal(dtype, "0"), [Typed("i64", "0")], value)
        [result] = self.when(self.emit(f"icmp ne i64 {dtype}, 0"), kept, array)
        self.put(self.results, at, result.name)

    def step(self, records: str, at: str, undo: Callable[[str], str]) -> None:
        record = self.moved(records, self.integer("mul", at, str(_STEP)))
        loop, context, data, sizes, moves, *places = (
            self.word(record, n) for n in range(_STEP)
        )
        for n, slot, offset in zip(itertools.count(), places[::2], places[1::2]):
            self.put(
                self.operands,
                n,
                self.integer("add", self.word(self.slots, slot), offset),
            )
        status = self.jump(loop, context, self.operands, sizes, moves, data)
        is_well = self.equal(self.integer("and", status, "1"), "0")
        self.unless(is_well, lambda: undo(self.header[_RESULTS]))

    def several(self, scratch: str, undo: Callable[[str], str]) -> str:
        count = self.header[_RESULTS]
        made = self.api("PyTuple_New", count)
        self.unless(self.emit(f"icmp ne i64 {made}, 0"), lambda: undo(count))
        self.times(
            count,
            lambda at: self.api(
                "PyTuple_SetItem", made, at, self.word(self.results, at)
            ),
        )
        self.api("PyMem_Free", scratch)
        return made

    def fall_back(self) -> str:
        return self.api(
            "PyObject_Vectorcall", self.header[_FALLBACK], self.given, "%count", "0"
        )

    def pointer(self, word: str) -> str:
        return self.emit(f"inttoptr i64 {word} to ptr")

    def moved(self, base: str, words: str | int) -> str:
        return self.integer("add", base, self.integer("mul", str(words), "8"))

    def word(self, base: str, at: str | int) -> str:
        return self.emit(f"load i64, ptr {self.pointer(self.moved(base, at))}")

    def put(self, base: str, at: str | int, value: str) -> None:
        self.do(f"store i64 {value}, ptr {self.pointer(self.moved(base, at))}")

    def stack(self, words: str) -> str:
        return self.emit(f"ptrtoint ptr {self.emit(f'alloca i64, i64 {words}')} to i64")

    def equal(self, a: str, b: str) -> str:
        return self.emit(f"icmp eq i64 {a}, {b}")

    def api(self, name: str, *words: str) -> str:
        """By address, since LLVM would abort if it could not find the name."""
        function = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p)
        return self.jump(str(function.value), *words)

    def jump(self, address: str, *words: str) -> str:
        passed = ", ".join(f"i64 {each}" for each in words)
        return self.emit(f"call i64 {self.pointer(address)}({passed})")

    def times(self, count: str, body: Callable[[str], Any]) -> None:
        def each(at: str, carried: list[Typed]) -> list[Typed]:
            body(at)
            return []

        self.when(
            self.emit(f"icmp sgt i64 {count}, 0"),
            [],
            lambda: self.loop("0", count, 1, [], each),
        )

    def unless(self, condition: str, otherwise: Callable[[], str]) -> None:
        """Go on if the condition holds, or else return what `otherwise` computes."""
        failed, after = self._labels(2)
        self.do(f"br i1 {condition}, label %{after}, label %{failed}")
        self._start(failed)
        self.leave(otherwise())
        self._start(after)

    def leave(self, word: str) -> None:
        self.do(f"ret ptr {self.pointer(word)}")
