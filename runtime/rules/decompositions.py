"""The parts that the gradients of matrix decompositions share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opwright.runtime.core.dtypes import INT64
from opwright.runtime.core.library import std
from opwright.runtime.rules.linalg import adjoint, identity_like

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])`, and zero on the diagonal."""
    is_diagonal = identity_like(values) == 1
    gaps = std.unsqueeze(values, -2) - std.unsqueeze(values, -1)
    return std.where(is_diagonal, 0, x / std.where(is_diagonal, 1, gaps))


def with_phase_fixed(vectors: Tensor, grad: Any, *coupled: Any) -> Any:
    """`grad`, plus what flows through keeping each column's largest element real.

    `coupled` are other vectors that turn with these, and their gradient.
    """
    if vectors.dtype.kind != "c" or 0 in vectors.shape[-2:]:
        return grad
    pairs = [(vectors, grad), *([coupled] if coupled else [])]
    turn = sum(std.imag(std.sum(std.conj(v) * g, -2, None, True)) for v, g in pairs)
    rows = std.iota((vectors.shape[-2], 1), INT64, vectors.device)
    is_pivot = rows == std.argmax(std.real(vectors), -2, True)
    pivots = std.sum(std.where(is_pivot, std.real(vectors), 0), -2, None, True)
    return grad - std.where(is_pivot, turn / pivots * 1j, 0)


def with_completion(vectors: Tensor, grad: Tensor) -> Tensor:
    """The gradient of orthonormal columns, from that of them and of their completion.

    Householder's completion of `q = [top, bottom]` is `[0, 1] + a @ adjoint(z)`, with
    `a = q - [1, 0]` and `z = bottom @ inverse(top - 1)`.
    """
    rows, count = vectors.shape[-2:]
    if grad.shape[-1] == count:
        return grad
    r = std.qr_factors(std.stop_gradient(vectors))[1]
    signs = std.unsqueeze(std.sign(std.real(std.diagonal(r, 0, -2, -1))), -2)
    a = vectors * signs - std.eye(rows, count, vectors.dtype, vectors.device)
    inverse, extra = std.inverse(a[..., :count, :]), grad[..., count:]
    z = a[..., count:, :] @ inverse
    bottom = adjoint(extra) @ a @ adjoint(inverse)
    total = extra @ z + std.concat([-(adjoint(z) @ bottom), bottom], -2)
    return grad[..., :count] + total * signs


def square_qr_grad(q: Tensor, r: Tensor, q_grad: Tensor, r_grad: Tensor) -> Tensor:
    """The gradient of `q @ r`, where r is square."""
    mixed = r_grad @ adjoint(r) - adjoint(q) @ q_grad
    upper = std.triu(mixed) * (1 - identity_like(r) / 2)
    total = q_grad + q @ (upper + adjoint(upper))
    return adjoint(std.triangular_solve(r, adjoint(total)))


def wide_qr_grad(
    x: Tensor, q: Tensor, r: Tensor, q_grad: Tensor, r_grad: Tensor
) -> Tensor:
    """The leading square of x decides q; the rest of r is `adjoint(q)` times the rest."""
    rows = x.shape[-2]
    rest = r_grad[..., rows:]
    q_grad = q_grad + x[..., rows:] @ adjoint(rest)
    square = square_qr_grad(q, r[..., :rows], q_grad, r_grad[..., :rows])
    return std.concat([square, q @ rest], -1)


def singular_vectors_grad(
    u: Tensor, s: Tensor, vh: Tensor, u_grad: Tensor | None, vh_grad: Tensor | None
) -> Tensor:
    """What flows through the reduced factors u and vh of an SVD."""
    v = adjoint(vh)
    v_grad = std.zeros_like(v) if vh_grad is None else adjoint(vh_grad)
    left = with_phase_fixed(
        u, std.zeros_like(u) if u_grad is None else u_grad, v, v_grad
    )
    row, column = std.unsqueeze(s, -2), std.unsqueeze(s, -1)
    a, b = adjoint(u) @ left, vh @ v_grad
    skew_a, skew_b = a - adjoint(a), b - adjoint(b)
    core = over_gaps(skew_a * row + column * skew_b, s * s)
    if u.dtype.kind == "c":
        core = core + std.diag_embed(std.diagonal(skew_a, 0, -2, -1) / (2 * s))
    total = u @ core @ vh
    # The longer vectors can also leave the space that they span.
    if u.shape[-2] != s.shape[-1]:
        total = total + (left - u @ a) / row @ vh
    if v.shape[-2] != s.shape[-1] and vh_grad is not None:
        total = total + u @ adjoint((v_grad - v @ b) / row)
    return total
