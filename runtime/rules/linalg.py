"""Shapes, and the order of products, in linear algebra."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opwright.runtime.core.errors import ShapeError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.shapes import broadcast
from opwright.runtime.core.sizes import agree, require
from opwright.runtime.rules.einsum import likely_size
from opwright.runtime.rules.numbers import conjugate
from opwright.runtime.rules.shape import as_rows

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_UNSET_AXIS = 9  # Paddle's default for `cross`


def adjoint(x: Tensor) -> Tensor:
    return conjugate(x).mT


def outer_products(x: Tensor, y: Tensor, like: Tensor) -> Tensor:
    """`x @ y.mT`, as the gradient of `like`.

    If that is one matrix, it is summed over the batch without a matrix for each item.
    """
    if like.ndim > 2 or x.ndim == 2:
        return std.matmul(x, y, False, True)
    left, right = [std.reshape(a, as_rows(a.shape)) for a in (x.mT, y.mT)]
    return std.matmul(left, right, True)


def identity_like(x: Tensor) -> Tensor:
    """The identity matrix with as many columns as x has."""
    return std.eye(x.shape[-1], x.shape[-1], x.dtype, x.device)


def cross_axis(x: Shape, y: Shape, axis: int) -> int:
    """The axis of the vectors, counted from the end."""
    shape = broadcast([("x", x), ("y", y)])
    if axis == _UNSET_AXIS >= len(shape):
        axis = next((at for at, size in enumerate(shape) if size == 3), -1)
    if not -len(shape) <= axis < len(shape):
        raise ShapeError(f"axis {axis} is out of range for {len(shape)} dimensions")
    axis = axis % len(shape) - len(shape)
    for each in x, y:
        problem = f"the vectors must have 3 elements, but a shape is {list(each)}"
        require(len(each) >= -axis, problem)
        agree(each[axis], 3, problem)
    return axis


def interleaved_shapes(x: Shape, y: Shape) -> tuple[Shape, Shape, Shape]:
    """The shapes in which x and y broadcast to their Kronecker product, and its own."""
    left, right = (1,) * (len(y) - len(x)) + x, (1,) * (len(x) - len(y)) + y
    return (
        tuple([each for size in left for each in (size, 1)]),
        tuple([each for size in right for each in (1, size)]),
        tuple([a * b for a, b in zip(left, right, strict=True)]),
    )


def holds_vectors(x: Shape, y: Shape) -> bool:
    """Whether the right side of `solve` is one vector, or one for each matrix."""
    if len(y) != len(x) - 1:
        return len(y) == 1
    pairs = zip(x, y, strict=False)
    return len(y) == 1 or all(a == b for a, b in pairs)


def repeated_product(x: Tensor, count: int) -> Tensor:
    """A positive power, by squaring."""
    if count == 1:
        return x
    half = repeated_product(x, count // 2)
    return half @ half @ x if count % 2 else half @ half


def chain_product(factors: list[Tensor]) -> Tensor:
    """The product, bracketed so as to take the fewest multiplications."""
    count = len(factors)
    edges = [factors[0].shape[0] if factors[0].ndim == 2 else 1]
    edges += [each.shape[1] if each.ndim == 2 else 1 for each in factors[1:]]
    edges.insert(1, factors[0].shape[-1])
    sizes = list(map(likely_size, edges))
    best = {(at, at + 1): (0, at) for at in range(count)}  # the cost, and where to cut
    for length in range(2, count + 1):
        for a, c in enumerate(range(length, count + 1)):
            best[a, c] = min(
                (best[a, b][0] + best[b, c][0] + sizes[a] * sizes[b] * sizes[c], b)
                for b in range(a + 1, c)
            )
    return _bracketed(factors, best, 0, count)


def _bracketed(
    factors: list[Tensor], best: dict[tuple[int, int], tuple[int, int]], a: int, c: int
) -> Tensor:
    if c == a + 1:
        return factors[a]
    cut = best[a, c][1]
    return _bracketed(factors, best, a, cut) @ _bracketed(factors, best, cut, c)


def product_of_others(x: Tensor) -> Tensor:
    """For each element, the product of the rest of its row, with no division."""
    return std.cumprod(x, -1, True) * std.cumprod(x, -1, True, True)


def onto_triangle(grad: Tensor, upper: bool) -> Tensor:
    """The gradient of the triangle from which a Hermitian matrix was read."""
    triangle: Any = std.triu if upper else std.tril
    both: Tensor = triangle(grad + adjoint(grad))
    return both * (1 - identity_like(grad) / 2)
