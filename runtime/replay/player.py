"""The machine code that plays any recording, and the table that it reads one from.

It checks the arguments, makes the results, and calls each loop. If a check or a loop
fails it calls the fallback instead, which is safe since no argument is ever written.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Final

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from opwright.runtime.native.functions import DATA, Definition
from opwright.runtime.native.machine import Code, host
from opwright.runtime.native.procedure import Int, Pointer, Procedure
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

# From NumPy's C interface: fields of an array, in words after its data, and a function.
_ITS_NDIM, _ITS_SHAPE, _ITS_STRIDES, _ITS_DTYPE, _ITS_FLAGS = 1, 2, 3, 5, 6
_ALIGNED: Final = 0x100
_NEW_FROM_DESCR: Final = 94
# From CPython's: an object's type and its first own field, in words, and `Py_EQ`.
_ITS_TYPE, _ITS_FIELDS = DATA // 8 - 1, DATA // 8
_EQUAL: Final = 2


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


class _Writer(Procedure):
    """Every value is a word, and is taken for an address where one is needed."""

    def text(self) -> str:
        table = Pointer(self, "i64", "%self")[_ITS_FIELDS].as_pointer()
        self.given = Pointer(self, "i64", "%arguments")
        self.header = header = [table[at] for at in range(_HEADER)]
        arguments, results = header[_ARGUMENTS], header[_RESULTS]
        checked = table + _HEADER
        made = checked + arguments * _ARRAY
        steps = made + results * _ARRAY
        self.slots = self.stack(arguments + results + _PASSED)
        self.results, self.operands = self.stack(results), self.stack(MOST_OPERANDS)

        self.require(Int(self, "%count").equals(arguments))
        for at in self.each(0, arguments):
            self.check(checked + at * _ARRAY, at)
        self.scratch = self.api("PyMem_Malloc", header[_SCRATCH])
        self.require(self.scratch.differs(0))
        self.slots[_FIXED], self.slots[_TEMPORARY] = 0, self.scratch

        for at in self.each(0, results):
            self.make(made + at * _ARRAY, at)
        for at in self.each(0, header[_STEPS]):
            self.step(steps + at * _STEP)
        self.undo_if(self.api("PyErr_Occurred").differs(0), results)

        with self.only_if(results.differs(1)):
            several = self.api("PyTuple_New", results)
            self.undo_if(several.equals(0), results)
            for at in self.each(0, results):
                self.api("PyTuple_SetItem", several, at, self.results[at])
            self.results[0] = several
        self.api("PyMem_Free", self.scratch)
        self.do(f"ret ptr {self.results[0].as_pointer().name}")
        return self.function(
            "define ptr @replay(ptr %self, ptr %arguments, i64 %count)"
        )

    def check(self, record: Pointer, at: Int) -> None:
        with self.only_if(record[_DTYPE].equals(0)):
            self.check_value(self.given[at], record[_SHAPE])
        with self.only_if(record[_DTYPE].differs(0)):
            self.slots[at + _PASSED] = self.check_array(self.given[at], record)

    def check_value(self, given: Int, wanted: Int) -> None:
        found, recorded = given.as_pointer(), wanted.as_pointer()
        kind = found[_ITS_TYPE]
        self.require(kind.equals(recorded[_ITS_TYPE]))
        with self.only_if(kind.equals(id(float))):  # 0.0 equals -0.0, and NaN nothing
            self.require(found[_ITS_FIELDS].equals(recorded[_ITS_FIELDS]))
        with self.only_if(kind.differs(id(float))):
            same = self.api("PyObject_RichCompareBool", given, wanted, _EQUAL)
            self.require((same & 3).equals(1))

    def check_array(self, given: Int, record: Pointer) -> Int:
        """The address of its data."""
        array, ndim = given.as_pointer(), record[_NDIM]
        self.require(array[_ITS_TYPE].equals(id(np.ndarray)))
        fields = array + _ITS_FIELDS
        self.require(fields[_ITS_DTYPE].equals(record[_DTYPE]))
        self.require((fields[_ITS_NDIM] & 255).equals(ndim))
        self.require((fields[_ITS_FLAGS] & _ALIGNED).differs(0))
        pairs = [
            (fields[its].as_pointer(), record[ours].as_pointer())
            for its, ours in ((_ITS_SHAPE, _SHAPE), (_ITS_STRIDES, _STRIDES))
        ]
        for axis in self.each(0, ndim):
            for found, wanted in pairs:
                self.require(found[axis].equals(wanted[axis]))
        return fields[0]

    def make(self, record: Pointer, at: Int) -> None:
        dtype, ndim, shape, strides = (record[n] for n in range(_ARRAY))
        with self.only_if(dtype.equals(0)):
            self.results[at] = self.api("Py_NewRef", shape)
        with self.only_if(dtype.differs(0)):
            new = capsule_words(_multiarray_umath._ARRAY_API, None)[_NEW_FROM_DESCR]
            owned = self.api("Py_NewRef", dtype)  # NumPy takes this reference
            array = self.jump(new, id(np.ndarray), owned, ndim, shape, strides, 0, 0, 0)
            self.undo_if(array.equals(0), at)
            self.results[at] = array
            slot = self.header[_ARGUMENTS] + at + _PASSED
            self.slots[slot] = array.as_pointer()[_ITS_FIELDS]

    def step(self, record: Pointer) -> None:
        loop, context, data, sizes, moves, *places = (record[n] for n in range(_STEP))
        for n in range(MOST_OPERANDS):
            self.operands[n] = self.slots[places[2 * n]] + places[2 * n + 1]
        status = self.jump(loop, context, self.operands.as_int(), sizes, moves, data)
        self.undo_if((status & 1).differs(0), self.header[_RESULTS])

    def require(self, condition: str) -> None:
        with self.only_if(self.emit(f"xor i1 {condition}, true")):
            self.fall_back()

    def undo_if(self, condition: str, made: Int) -> None:
        """Let go of the scratch memory and of so many results, and fall back."""
        with self.only_if(condition):
            self.api("PyMem_Free", self.scratch)
            for at in self.each(0, made):
                self.api("Py_DecRef", self.results[at])
            self.api("PyErr_Clear")
            self.fall_back()

    def fall_back(self) -> None:
        call = self.header[_FALLBACK], self.given.as_int(), Int(self, "%count"), 0
        self.leave(f"ptr {self.api('PyObject_Vectorcall', *call).as_pointer().name}")

    def stack(self, words: Int | int) -> Pointer:
        return Pointer(self, "i64", self.emit(f"alloca i64, i64 {words}"))

    def api(self, name: str, *words: Int | int) -> Int:
        """By address, since LLVM would abort if it could not find the name."""
        function = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p)
        return self.jump(function.value or 0, *words)

    def jump(self, address: Int | int, *words: Int | int) -> Int:
        function = Int(self, str(address)).as_pointer().name
        passed = ", ".join(f"i64 {each}" for each in words)
        return Int(self, self.emit(f"call i64 {function}({passed})"))
