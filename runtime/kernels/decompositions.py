"""Solvers and decompositions, by LAPACK."""

from __future__ import annotations

import math

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule, scipy_for
from opwright.runtime.core.meta import Shape

_SMALL = 32  # up to this size, one batched LU beats a call of `trsm` for each matrix


def substituted(
    xp: ArrayModule, x: Array, y: Array, upper: bool, unit: bool, shape: Shape
) -> Array:
    size = x.shape[-1]
    if not math.prod(shape):
        return xp.empty(shape, x.dtype)
    triangle = xp.triu(x, int(unit)) if upper else xp.tril(x, -int(unit))
    if unit:
        triangle += xp.eye(size, dtype=x.dtype)
    if size <= _SMALL:
        # LU has nothing to eliminate in an upper triangle, and so only substitutes.
        order = slice(None, None, 1 if upper else -1)
        out = solved(xp, triangle[..., order, order], y[..., order, :], shape)
        return xp.ascontiguousarray(out[..., order, :])
    if xp is not np and not triangle.diagonal(0, -2, -1).all():  # cuBLAS would go on
        raise np.linalg.LinAlgError("Singular matrix")
    solve, out = scipy_for(xp).linalg.solve_triangular, xp.empty(shape, x.dtype)
    x, y = xp.broadcast_to(triangle, (*shape[:-1], size)), xp.broadcast_to(y, shape)
    for at in np.ndindex(shape[:-2]):
        out[at] = solve(x[at], y[at], lower=not upper, check_finite=False)
    return nan_kept(xp, out, triangle)


def nan_kept(xp: ArrayModule, out: Array, x: Array) -> Array:
    """`out`, all NaN for a matrix of x that holds one. LU can lose a NaN pivot."""
    xp.copyto(out, math.nan, where=xp.isnan(x).any((-2, -1), keepdims=True))
    return out


def solved(xp: ArrayModule, x: Array, y: Array, shape: Shape) -> Array:
    if x.shape[:-1] != y.shape[:-1]:  # CuPy does not broadcast here
        x, y = xp.broadcast_to(x, (*shape[:-1], shape[-2])), xp.broadcast_to(y, shape)
    return nan_kept(xp, xp.linalg.solve(x, y), x)


def signed_logarithm(xp: ArrayModule, x: Array) -> Array:
    sign, logarithm = xp.linalg.slogdet(x)
    return nan_kept(xp, xp.stack([sign, logarithm])[..., None, None], x)[..., 0, 0]


def _adjoint(x: Array) -> Array:
    return x.swapaxes(-1, -2).conj()


def cholesky_factor(xp: ArrayModule, x: Array, upper: bool) -> Array:
    return _adjoint(xp.linalg.cholesky(_adjoint(x))) if upper else xp.linalg.cholesky(x)


def _finite(xp: ArrayModule, x: Array) -> tuple[Array, Array]:
    """x with zeros for what is not finite, and a factor of 1 or NaN for each matrix.

    Given an infinity, LAPACK's SVD may never return.
    """
    is_finite = xp.isfinite(x)
    is_clean = is_finite.all((-2, -1), keepdims=True).astype(x.real.dtype)
    return xp.where(is_finite, x, 0), is_clean / is_clean


def cofactors(xp: ArrayModule, x: Array) -> Array:
    # On another device, asking whether the short way worked would mean a wait.
    if xp is np and np.isfinite(x).all():
        determinant = np.linalg.det(x)[..., None, None]
        if not (abs(determinant) < np.finfo(x.dtype).tiny).any():
            out = determinant * np.linalg.inv(x).swapaxes(-1, -2)
            if np.isfinite(out).all():
                return out
    x, taint = _finite(xp, x)
    u, s, vh = xp.linalg.svd(x)
    is_diagonal = xp.eye(x.shape[-1], dtype=bool)
    others = xp.where(is_diagonal, xp.ones((), s.dtype), s[..., None]).prod(-2)
    phase = (xp.linalg.det(u) * xp.linalg.det(vh))[..., None, None]
    return phase * taint * xp.matmul(u * others[..., None, :], vh).conj()


def _phases(xp: ArrayModule, vectors: Array) -> Array:
    """The phase of the largest element of each column."""
    at = xp.absolute(vectors).argmax(-2)[..., None, :]
    pivots = xp.take_along_axis(vectors, at, -2)
    return pivots / xp.absolute(pivots)


def eigenpairs(xp: ArrayModule, x: Array, triangle: str) -> tuple[Array, Array]:
    values, vectors = xp.linalg.eigh(x, triangle)
    if x.dtype.kind == "c" and x.size:
        vectors *= _phases(xp, vectors).conj()
    return values, vectors


def _completed(xp: ArrayModule, vectors: Array) -> Array:
    """Orthonormal columns, with those added that make them a basis."""
    rows, count = vectors.shape[-2:]
    if rows == count:
        return vectors
    basis = xp.linalg.qr(vectors, "complete")[0]
    basis[..., :count] = vectors
    return basis


def singular_triples(xp: ArrayModule, x: Array, full: bool) -> tuple[Array, ...]:
    x, taint = _finite(xp, x)
    u, s, vh = xp.linalg.svd(x, False)
    if x.dtype.kind == "c" and x.size:
        phases = _phases(xp, u)
        u *= phases.conj()
        vh *= phases.swapaxes(-1, -2)
    if full:  # unlike LAPACK's, this choice of the extra vectors has a known gradient
        u, vh = _completed(xp, u), _completed(xp, vh.swapaxes(-1, -2)).swapaxes(-1, -2)
    return u * taint, s * taint[..., 0], vh * taint


def singular_values(xp: ArrayModule, x: Array) -> Array:
    x, taint = _finite(xp, x)
    return xp.linalg.svd(x, False, False) * taint[..., 0]
