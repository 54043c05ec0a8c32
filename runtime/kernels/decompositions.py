"""Solvers and decompositions, by LAPACK."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule, scipy_for
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.kernels import native
from opwright.runtime.kernels.lapack import linalg_of
from opwright.runtime.kernels.rearranging import lower_triangle
from opwright.runtime.kernels.validity import is_surely_finite

_BLOCK = 32  # a larger triangle is halved, so that most of the work is in products


def substituter(
    xp: ArrayModule, x: TensorMeta, out: TensorMeta, upper: bool, unit: bool
) -> Callable[[Array, Array], Array]:
    """Solves for one triangle of matrices like x."""
    size = x.shape[-1]
    if not out.size:
        return lambda *_: xp.empty(out.shape, x.dtype)
    below = lower_triangle(xp, x.shape, -int(not unit))
    others = xp.eye(size, dtype=x.dtype) if unit and size <= _BLOCK else None
    zero = xp.zeros((), x.dtype)

    def upwards(x: Array, y: Array) -> Array:
        triangle = xp.where(below, zero if others is None else others, x)
        if unit and others is None:
            triangle += xp.eye(size, dtype=x.dtype)
        return _side_by_side(_substituted, xp, triangle, y)

    def downwards(x: Array, y: Array) -> Array:
        return upwards(x[..., ::-1, ::-1], y[..., ::-1, :])[..., ::-1, :].copy()

    solve = upwards if upper else downwards
    if x.dtype.kind != "f" or not native.repays(xp, out.size * size // 4):
        return solve

    def natively(x: Array, y: Array) -> Array:
        out = _side_by_side(partial(_by_blocks, upper=upper, unit=unit), xp, x, y)
        # A singular matrix, an infinity or a NaN shows in the result.
        return out if is_surely_finite(xp, out) else solve(x, y)

    return natively


def _by_blocks(xp: ArrayModule, x: Array, y: Array, upper: bool, unit: bool) -> Array:
    from opwright.runtime.kernels.native.triangles import substitute

    x, out = _batched(xp, x, y), _batched(xp, y, x).copy()
    matrices, sides = [each.reshape(-1, *each.shape[-2:]) for each in (x, out)]
    substitute(matrices, sides, upper, unit)
    return out


def _side_by_side(solve: Any, xp: ArrayModule, x: Array, y: Array) -> Array:
    """Against one matrix, a batch is just more columns."""
    if x.ndim > 2 or y.ndim == 2 or not y.size:
        return solve(xp, x, y)
    moved = y.swapaxes(0, -2)
    columns = solve(xp, x, moved.reshape(len(x), -1))
    return columns.reshape(moved.shape).swapaxes(0, -2)


def _batched(xp: ArrayModule, x: Array, y: Array) -> Array:
    """x, with the leading axes of y as well."""
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    return xp.broadcast_to(x, batch + x.shape[-2:])


def _substituted(xp: ArrayModule, x: Array, y: Array) -> Array:
    # LU has nothing to eliminate in an upper triangle, and so only substitutes.
    if xp is not np:
        return (_eliminated if x.shape[-1] <= _BLOCK else _by_trsm)(xp, x, y)
    out = _by_halves(x, y)
    # But its zeros would carry an infinity or a NaN to rows that do not depend on it.
    is_sure = is_surely_finite(np, out) and is_surely_finite(np, x)
    return out if is_sure else _by_trsm(np, x, y)


def _by_halves(x: Array, y: Array) -> Array:
    """SciPy's `trsm` has threads of its own, which would fight NumPy's for the cores."""
    if x.shape[-1] <= _BLOCK:
        return linalg_of(np).solve(x, y)
    half = x.shape[-1] // 2
    last = _by_halves(x[..., half:, half:], y[..., half:, :])
    rest = y[..., :half, :] - x[..., :half, half:] @ last
    return np.concatenate([_by_halves(x[..., :half, :half], rest), last], -2)


def _by_trsm(xp: ArrayModule, x: Array, y: Array) -> Array:
    if xp is not np and not x.diagonal(0, -2, -1).all():  # cuBLAS would go on
        raise np.linalg.LinAlgError("Singular matrix")
    solve = scipy_for(xp).linalg.solve_triangular
    each, out = _batched(xp, x, y), _batched(xp, y, x).copy()
    for at in np.ndindex(out.shape[:-2]):
        out[at] = solve(each[at], out[at], check_finite=False)
    return nan_kept(xp, out, x)


def nan_kept(xp: ArrayModule, out: Array, x: Array) -> Array:
    """`out`, all NaN for a matrix of x that holds one. LU can lose a NaN pivot."""
    if not is_surely_finite(xp, x):
        xp.copyto(out, math.nan, where=xp.isnan(x).any((-2, -1), keepdims=True))
    return out


def solved(xp: ArrayModule, x: Array, y: Array) -> Array:
    return _side_by_side(_eliminated, xp, x, y)


def _eliminated(xp: ArrayModule, x: Array, y: Array) -> Array:
    if xp is not np:  # CuPy does not broadcast here
        x, y = _batched(xp, x, y), _batched(xp, y, x)
    if not y.shape[-1]:  # some builds of LAPACK then overlook a singular matrix
        linalg_of(xp).inv(x)
    return nan_kept(xp, linalg_of(xp).solve(x, y), x)


def determinant(xp: ArrayModule, x: Array) -> Array:
    return _if_finite(xp, linalg_of(xp).det(x), x)


def _if_finite(xp: ArrayModule, out: Array, x: Array) -> Array:
    """NaN for a matrix that is not finite, of which elimination may even make a zero."""
    if is_surely_finite(xp, x):
        return out
    return xp.where(xp.isfinite(x).all((-2, -1)), out, math.nan)


def signed_logarithm(xp: ArrayModule, x: Array) -> Array:
    sign, logarithm = linalg_of(xp).slogdet(x)
    out = xp.empty_like(x, order="C", shape=(2, *x.shape[:-2]))
    out[0], out[1] = sign, logarithm
    return _if_finite(xp, out, x)


def _adjoint(x: Array) -> Array:
    return x.swapaxes(-1, -2).conj()


def cholesky_factor(xp: ArrayModule, x: Array, upper: bool) -> Array:
    factor = linalg_of(xp).cholesky
    return _adjoint(factor(_adjoint(x))) if upper else factor(x)


def _finite(xp: ArrayModule, x: Array) -> tuple[Array, Array]:
    """x with zeros for what is not finite, and a factor of 1 or NaN for each matrix.

    Given an infinity, LAPACK's SVD may never return.
    """
    is_finite = xp.isfinite(x)
    is_clean = is_finite.all((-2, -1), keepdims=True).astype(x.real.dtype)
    return xp.where(is_finite, x, 0), is_clean / is_clean


def cofactors(xp: ArrayModule, x: Array) -> Array:
    # On another device, asking whether the short way worked would mean a wait.
    if is_surely_finite(xp, x):
        determinant = linalg_of(xp).det(x)[..., None, None]
        if not (abs(determinant) < np.finfo(x.dtype).tiny).any():
            out = determinant * linalg_of(xp).inv(x).swapaxes(-1, -2)
            if is_surely_finite(xp, out):
                return out
    x, taint = _finite(xp, x)
    u, s, vh = linalg_of(xp).svd(x, False)
    is_diagonal = xp.eye(x.shape[-1], dtype=bool)
    others = xp.where(is_diagonal, xp.ones((), s.dtype), s[..., None]).prod(-2)
    phase = (linalg_of(xp).det(u) * linalg_of(xp).det(vh))[..., None, None]
    return phase * taint * xp.matmul(u * others[..., None, :], vh).conj()


def _phases(xp: ArrayModule, vectors: Array) -> Array:
    """The phase of the largest element of each column."""
    at = xp.absolute(vectors).argmax(-2)[..., None, :]
    pivots = xp.take_along_axis(vectors, at, -2)
    return pivots / xp.absolute(pivots)


def eigenpairs(xp: ArrayModule, x: Array, triangle: str) -> tuple[Array, Array]:
    values, vectors = linalg_of(xp).eigh(x, triangle)
    if x.dtype.kind == "c" and x.size:
        vectors *= _phases(xp, vectors).conj()
    return values, vectors


def _completed(xp: ArrayModule, vectors: Array) -> Array:
    """Orthonormal columns, with those added that make them a basis."""
    rows, count = vectors.shape[-2:]
    if rows == count:
        return vectors
    basis = linalg_of(xp).qr(vectors, "complete")[0]
    basis[..., :count] = vectors
    return basis


def singular_triples(xp: ArrayModule, x: Array, full: bool) -> tuple[Array, ...]:
    x, taint = (x, None) if is_surely_finite(xp, x) else _finite(xp, x)
    u, s, vh = linalg_of(xp).svd(x, False)
    if x.dtype.kind == "c" and x.size:
        phases = _phases(xp, u)
        u *= phases.conj()
        vh *= phases.swapaxes(-1, -2)
    if full:  # unlike LAPACK's, this choice of the extra vectors has a known gradient
        u, vh = _completed(xp, u), _completed(xp, vh.swapaxes(-1, -2)).swapaxes(-1, -2)
    return (u, s, vh) if taint is None else (u * taint, s * taint[..., 0], vh * taint)


def singular_values(xp: ArrayModule, x: Array) -> Array:
    x, taint = (x, None) if is_surely_finite(xp, x) else _finite(xp, x)
    values = linalg_of(xp).svd(x, False, False)
    return values if taint is None else values * taint[..., 0]
