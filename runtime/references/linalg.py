"""Linear algebra and Fourier transforms by their definitions, without LAPACK."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Array = Any


def cofactor(x: Array) -> Array:
    out = np.zeros_like(x)
    for row, column in np.ndindex(x.shape[-2:]):
        out[..., row, column] = _cofactor(x, row, column)
    return out


def _cofactor(x: Array, row: int, column: int) -> Array:
    minor = np.delete(np.delete(x, row, -2), column, -1)
    return (-1) ** (row + column) * determinant(minor)


def determinant(x: Array) -> Array:
    """By Laplace's expansion along the first row."""
    terms = [x[..., 0, at] * _cofactor(x, 0, at) for at in range(x.shape[-1])]
    return np.sum(terms, 0) if terms else np.ones(x.shape[:-2], x.dtype)


def inverse(x: Array) -> Array:
    return cofactor(x).mT / np.asarray(determinant(x))[..., None, None]


def triangle(x: Array, upper: bool, unit: bool = False) -> Array:
    part = np.triu(x) if upper else np.tril(x)
    return np.where(np.eye(x.shape[-1], dtype=bool) & unit, 1, part)


def hermitian(x: Array, upper: bool) -> Array:
    """The Hermitian matrix that one triangle of x stands for."""
    half = np.triu(x, 1) if upper else np.tril(x, -1)
    return half + half.conj().mT + np.eye(x.shape[-1]) * x.real


def cholesky(x: Array, upper: bool) -> Array:
    rest, out = hermitian(x, upper), np.zeros_like(x)
    for at in range(x.shape[-1]):
        column = (
            rest[..., at : at + 1] / np.sqrt(rest[..., at, at].real)[..., None, None]
        )
        out[..., at:, at] = column[..., at:, 0]
        rest = rest - column * column.conj().mT
    return out.conj().mT if upper else out


def eigenvalues(x: Array) -> Array:
    """Of Hermitian matrices, ascending, by the solver for general ones."""
    return np.sort(np.linalg.eigvals(x).real)


def singular_values(x: Array) -> Array:
    """They and their negatives are the eigenvalues of `[[0, x], [adjoint(x), 0]]`."""
    rows, columns = x.shape[-2:]
    joined = np.zeros((*x.shape[:-2], rows + columns, rows + columns), x.dtype)
    joined[..., :rows, rows:] = np.where(np.isfinite(x), x, 0)
    values = eigenvalues(hermitian(joined, True))[..., ::-1][..., : min(rows, columns)]
    return np.where(np.isfinite(x).all((-2, -1))[..., None], values, np.nan)


def gram(x: Array) -> tuple[Array, Array]:
    """Two arrays that are equal if the columns of x are orthonormal."""
    products = x.conj().mT @ x
    return products, np.zeros_like(products) + np.eye(x.shape[-1])


def dft(x: Array, axes: Sequence[int], normalization: str, forward: bool) -> Array:
    for axis in axes:
        size = x.shape[axis]
        turns = np.outer(range(size), range(size)) / size
        matrix = np.exp((-2j if forward else 2j) * math.pi * turns)
        if normalization == "ortho":
            matrix /= math.sqrt(size)
        elif (normalization == "forward") == forward:
            matrix /= size
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ matrix, -1, axis)
    return x


def hermitian_dft(
    x: Array, axes: Sequence[int], normalization: str, forward: bool, size: int
) -> Array:
    half = np.moveaxis(dft(x, axes[:-1], normalization, forward), axes[-1], 0)
    size = size or 2 * (len(half) - 1)
    whole = np.zeros((size, *half.shape[1:]), complex)
    for at, value in enumerate(half[: size // 2 + 1]):
        whole[at], whole[-at] = value, value.conj()
    return np.moveaxis(dft(whole, [0], normalization, forward).real, 0, axes[-1])
