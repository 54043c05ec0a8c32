"""The loops that a replay calls: NumPy's own, and a few that only move or convert.

All have the signature of NumPy's `PyArrayMethod_StridedLoop`, and return -1 to fail.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Final, NamedTuple

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from opwright.runtime.core.dtypes import DType
from opwright.runtime.native.assembler import Assembler, Typed
from opwright.runtime.native.machine import Code, host
from opwright.runtime.native.procedure import Int, Pointer

# NumPy will rename the capsule if it changes the layout, and then nothing is replayed.
_CALL_INFO: Final = b"numpy_1.24_ufunc_call_info"
_CLEAR_FLAGS: Final = 27  # `PyUFunc_clearfperr`, in NumPy's C interface
_FLOATS: Final = {"float32": "float", "float64": "double"}


class Unrecordable(BaseException):
    """The launcher does something that a replay could not repeat exactly.

    It is no `Exception`, or a kernel might catch it and go another way.
    """


class Loop(NamedTuple):
    address: int
    context: int
    data: int
    owner: Any  # what keeps those alive


def capsule_words(capsule: Any, name: bytes | None) -> Any:
    """The memory that a capsule points to, as machine words."""
    words = ctypes.POINTER(ctypes.c_ssize_t)
    signature = ctypes.PYFUNCTYPE(words, ctypes.py_object, ctypes.c_char_p)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


@cache
def of_ufunc(ufunc: Any, dtypes: tuple[DType, ...]) -> Loop:
    resolved, capsule = ufunc._resolve_dtypes_and_context(dtypes)
    if resolved != dtypes:
        raise Unrecordable(f"{ufunc.__name__} has no loop for {dtypes}")
    ufunc._get_strided_loop(capsule)
    address, context, data = capsule_words(capsule, _CALL_INFO)[:3]
    return Loop(address, context, data, capsule)


def _size(out: Assembler, at: int) -> str:
    return Pointer(out, "i64", "%sizes")[at].name


def _stride(out: Assembler, at: int) -> Int:
    return Pointer(out, "i64", "%strides")[at]


@cache
def _compiled(count: int, body: str | Callable[[Assembler], None]) -> Loop:
    """A loop over `body`, in which %p0, %p1... point to one element of each operand.

    As text, it is instructions between semicolons, and fails if it sets %failed.
    """
    out = Assembler()
    starts = [(Pointer(out, "ptr", "%data") + at).load("ptr") for at in range(count)]
    steps = [_stride(out, at) for at in range(count)]

    def each(index: str, carried: list[Typed]) -> list[Typed]:
        for at, (start, step) in enumerate(zip(starts, steps, strict=True)):
            out.do(f"%p{at} = getelementptr i8, {start}, i64 {Int(out, index) * step}")
        if callable(body):
            body(out)
            return carried
        out.do(body.replace(";", "\n"))
        failed = "%failed" if "%failed" in body else "false"
        return [Typed("i1", out.emit(f"or {carried[0]}, {failed}"))]

    [failed] = out.loop("0", _size(out, 0), 1, [Typed("i1", "false")], each)
    out.do(f"ret i32 {out.emit(f'sext {failed} to i32')}")
    header = (
        "define i32 @loop(ptr %context, ptr %data, ptr %sizes, ptr %strides, ptr %_)"
    )
    code = Code(host(), out.function(header))
    return Loop(code.address("loop"), 0, 0, code)


def clearing() -> Loop:
    """Has no operand, and clears the processor's floating-point flags."""
    clear = capsule_words(_multiarray_umath._UFUNC_API, None)[_CLEAR_FLAGS]
    return _compiled(0, f"%clear = inttoptr i64 {clear} to ptr; call void %clear()")


def _bits(dtype: DType) -> str:
    return f"i{8 * dtype.itemsize}"


def _copy(dtype: DType, source: str, target: str) -> str:
    t = _bits(dtype)
    return f"%x = load {t}, ptr {source}, align 1; store {t} %x, ptr {target}, align 1"


def _number(dtype: DType) -> str:
    if dtype.kind not in "biu" and dtype.name not in _FLOATS:
        raise Unrecordable(f"arithmetic of our own on {dtype}")
    return _FLOATS.get(dtype.name, _bits(dtype))


def converting(source: DType, target: DType) -> Loop:
    """From the first operand into the second, as `astype` does."""
    if source == target:
        return _compiled(2, _copy(source, "%p0", "%p1"))
    old, new = _number(source), _number(target)
    is_wider, sign = target.itemsize > source.itemsize, "us"[source.kind == "i"]
    if "b" in (source.kind, target.kind):
        test = "fcmp une" if source.kind == "f" else "icmp ne"
        change = f"%is = {test} {old} %x, zeroinitializer; "
        change += f"%y = {'uitofp' if target.kind == 'f' else 'zext'} i1 %is to {new}"
    elif old == new:
        return converting(source, source)
    elif source.kind == target.kind == "f":
        change = f"%y = {'fpext' if is_wider else 'fptrunc'} {old} %x to {new}"
    elif target.kind == "f":
        change = f"%y = {sign}itofp {old} %x to {new}"
    elif source.kind != "f":
        widen = "sext" if sign == "s" else "zext"
        change = f"%y = {widen if is_wider else 'trunc'} {old} %x to {new}"
    elif target.kind == "i":  # what a number out of range gives is for NumPy to say
        change = f"%less = fneg {old} %x; %is = fcmp olt {old} %x, 0.0; "
        change += f"%size = select i1 %is, {old} %less, {old} %x; "
        change += (
            f"%failed = fcmp uge {old} %size, {2.0 ** (8 * target.itemsize - 1):.1f}; "
        )
        change += f"%y = fptosi {old} %x to {new}"
    else:
        raise Unrecordable(f"a cast from {source} to {target}")
    return _compiled(2, f"%x = load {old}, ptr %p0; {change}; store {new} %y, ptr %p1")


def moving() -> Loop:
    """Copies runs of bytes, whose length is its second size."""
    return _compiled(2, _move)


def _move(out: Assembler) -> None:
    ends = Typed("ptr", "%p1"), Typed("ptr", "%p0")
    length = Typed("i64", _size(out, 1))
    out.call("void", "llvm.memmove.p0.p0.i64", *ends, length, Typed("i1", "false"))


def choosing(dtype: DType) -> Loop:
    """`where`, into the last operand."""
    return _compiled(
        4,
        "%mask = load i8, ptr %p0; %is = icmp ne i8 %mask, 0; "
        f"%from = select i1 %is, ptr %p1, ptr %p2; {_copy(dtype, '%from', '%p3')}",
    )


@cache
def ordering(dtype: DType) -> Loop:
    """A stable `argsort` of lines. An element's place is how many come before it."""
    return _compiled(2, partial(_order, dtype))


def _order(dtype: DType, out: Assembler) -> None:
    t, length = _number(dtype), _size(out, 1)
    steps = _stride(out, 2), _stride(out, 3)

    def place(operand: int, at: str) -> str:
        return (Pointer(out, "i8", f"%p{operand}") + Int(out, at) * steps[operand]).name

    def precedes(a: str, b: str) -> str:
        if dtype.kind != "f":
            return out.emit(f"icmp {'us'[dtype.kind == 'i']}lt {t} {a}, {b}")
        is_less = out.emit(f"fcmp ult {t} {a}, {b}")  # NaN is last
        return out.emit(f"and i1 {is_less}, {out.emit(f'fcmp ord {t} {a}, {a}')}")

    def settle(own: str, _: list[Typed]) -> list[Typed]:
        x = out.emit(f"load {t}, ptr {place(0, own)}")

        def count(other: str, rank: list[Typed]) -> list[Typed]:
            y = out.emit(f"load {t}, ptr {place(0, other)}")
            is_earlier = out.emit(f"icmp slt i64 {other}, {own}")
            stays = out.emit(f"xor i1 {precedes(x, y)}, true")
            wins = out.emit(f"select i1 {is_earlier}, i1 {stays}, i1 {precedes(y, x)}")
            one = out.emit(f"zext i1 {wins} to i64")
            return [Typed("i64", out.integer("add", rank[0].name, one))]

        [rank] = out.loop("0", length, 1, [Typed("i64", "0")], count)
        out.do(f"store i64 {own}, ptr {place(1, rank.name)}")
        return []

    out.loop("0", length, 1, [], settle)


@cache
def finding(dtype: DType, is_max: bool) -> Loop:
    """The position in each line of its first extreme element, or of its first NaN."""
    return _compiled(2, partial(_find, dtype, "gt" if is_max else "lt"))


def _find(dtype: DType, beyond: str, out: Assembler) -> None:
    t, step = _number(dtype), _stride(out, 2)

    def read(at: str) -> str:
        place = Pointer(out, "i8", "%p0") + Int(out, at) * step
        return out.emit(f"load {t}, ptr {place.name}")

    def compare(at: str, found: list[Typed]) -> list[Typed]:
        x, best = read(at), read(found[0].name)
        if dtype.kind == "f":
            wins = out.emit(f"fcmp u{beyond} {t} {x}, {best}")
            wins = out.emit(
                f"and i1 {wins}, {out.emit(f'fcmp ord {t} {best}, {best}')}"
            )
        else:
            wins = out.emit(f"icmp {'us'[dtype.kind == 'i']}{beyond} {t} {x}, {best}")
        return [Typed("i64", out.emit(f"select i1 {wins}, i64 {at}, {found[0]}"))]

    [found] = out.loop("0", _size(out, 1), 1, [Typed("i64", "0")], compare)
    out.do(f"store {found}, ptr %p1")


def expecting(truth: bool) -> Loop:
    """Fails unless its boolean operand is `truth`."""
    test = "eq" if truth else "ne"
    return _compiled(1, f"%x = load i8, ptr %p0; %failed = icmp {test} i8 %x, 0")


def locating() -> Loop:
    """Of an index, a size, a stride and an offset: moves the offset to the index."""
    return _compiled(
        4,
        "%index = load i64, ptr %p0; %size = load i64, ptr %p1; "
        "%stride = load i64, ptr %p2; %offset = load i64, ptr %p3; "
        "%sign = ashr i64 %index, 63; %turn = and i64 %sign, %size; "
        "%at = add i64 %index, %turn; %failed = icmp uge i64 %at, %size; "
        "%far = mul i64 %at, %stride; %sum = add i64 %offset, %far; "
        "store i64 %sum, ptr %p3",
    )


# Their operands are the start of an array, an offset in bytes, and a value.
_ELEMENT: Final = (
    "%offset = load i64, ptr %p1; %p = getelementptr i8, ptr %p0, i64 %offset"
)


def gathering(dtype: DType) -> Loop:
    return _compiled(3, f"{_ELEMENT}; {_copy(dtype, '%p', '%p2')}")


def scattering(dtype: DType) -> Loop:
    return _compiled(3, f"{_ELEMENT}; {_copy(dtype, '%p2', '%p')}")


def adding_at(dtype: DType) -> Loop:
    t, add = _number(dtype), {"f": "fadd", "b": "or"}.get(dtype.kind, "add")
    return _compiled(
        3,
        f"{_ELEMENT}; %x = load {t}, ptr %p; %y = load {t}, ptr %p2; "
        f"%sum = {add} {t} %x, %y; store {t} %sum, ptr %p",
    )
