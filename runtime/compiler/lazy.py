"""What mappers compute with: tensors whose elements are expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from opwright.runtime.compiler.layout import Access, Ints
from opwright.runtime.compiler.scalars import Expr
from opwright.runtime.core.errors import KernelError

if TYPE_CHECKING:
    from opwright.runtime.compiler.builder import Builder


def _operator(op: str, reflected: bool = False) -> Callable[[Lazy, Any], Any]:
    if reflected:
        return lambda self, other: self.builder.apply(op, other, self)
    return lambda self, other: self.builder.apply(op, self, other)


class Lazy:
    """A tensor that is computed only where it is used. Its dtype is a name.

    It is made of parts along `axis`, each with its size on that axis and the expression
    for its elements. Only what was concatenated has more than one.
    """

    def __init__(
        self,
        builder: Builder,
        shape: Ints,
        parts: tuple[tuple[int, Expr], ...],
        axis: int | None = None,
    ) -> None:
        self.builder, self.shape = builder, shape
        self.parts = parts if len(parts) > 1 else ((0, parts[0][1]),)
        self.axis = axis if len(parts) > 1 else None

    @property
    def dtype(self) -> str:
        return self.parts[0][1].dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def roots(self) -> list[Expr]:
        return [expr for _, expr in self.parts]

    @property
    def access(self) -> Access | None:
        """Where its elements are, if they are in memory."""
        expr = self.parts[0][1]
        is_stored = self.axis is None and expr.op == "load" and not expr.args
        return expr.value if is_stored else None

    @property
    def constant(self) -> Any:
        """The number that every element is, or None."""
        expr = self.parts[0][1]
        return expr.value if self.axis is None and expr.op == "const" else None

    def part_shape(self, size: int) -> Ints:
        return tuple(
            [size if at == self.axis else n for at, n in enumerate(self.shape)]
        )

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lt__, __gt__ = _operator("lt"), _operator("lt", True)
    __le__, __ge__ = _operator("le"), _operator("le", True)
    __eq__, __ne__ = _operator("eq"), _operator("ne")

    def __neg__(self) -> Lazy:
        return self.builder.apply("neg", self)

    def __abs__(self) -> Lazy:
        return self.builder.apply("abs", self)

    def __invert__(self) -> Lazy:
        return self.builder.apply("not", self)

    def __bool__(self) -> NoReturn:
        raise KernelError("a mapper cannot branch on a tensor's values; use where()")

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"
