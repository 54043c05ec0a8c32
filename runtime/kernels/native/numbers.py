"""How routines spell and compare the numbers of a dtype."""

from __future__ import annotations

from opwright.runtime.core.dtypes import DType
from opwright.runtime.kernels.native.routine import FLOATS, Routine
from opwright.runtime.native.assembler import Typed


def element_of(dtype: DType) -> str:
    return FLOATS[dtype.itemsize] if dtype.kind == "f" else f"i{8 * dtype.itemsize}"


def compare(r: Routine, condition: str, a: Typed, b: Typed) -> Typed:
    return Typed("i1", r.emit(f"{condition} {a}, {b.name}"))


def choose(r: Routine, condition: Typed, a: Typed, b: Typed) -> Typed:
    return Typed(a.type, r.emit(f"select {condition}, {a}, {b}"))


def precedes(
    r: Routine, dtype: DType, a: Typed, b: Typed, falling: bool = False
) -> Typed:
    """Whether a comes before b in an order that ends with NaN."""
    relation = "gt" if falling else "lt"
    if dtype.kind != "f":
        return compare(r, f"icmp {'s' if dtype.kind == 'i' else 'u'}{relation}", a, b)
    return r.apply(
        "and", compare(r, f"fcmp u{relation}", a, b), compare(r, "fcmp ord", a, a)
    )
