"""`np.linalg` without its Python, which takes longer than LAPACK does on a small matrix.

The loops under it are private, and mark a failure with NaN. So the public function has
the last word if a loop is missing, or if its result is empty or not finite.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.kernels.rearranging import lower_triangle
from opwright.runtime.kernels.validity import is_surely_finite

_LOOPS: Any = getattr(np.linalg, "_umath_linalg", None)
_WIDE = {"f": np.dtype("d"), "F": np.dtype("D")}  # as `np.linalg` computes
_NARROW = {"d": np.dtype("f"), "D": np.dtype("F")}


def linalg_of(xp: ArrayModule) -> Any:
    """What the kernels use of `xp.linalg`."""
    return _DIRECT if xp is np else xp.linalg


def _direct(loop: Callable[..., Any] | None, public: Any) -> Any:
    if loop is None:
        return public

    def run(x: Array, *others: Array) -> Any:
        wide = _WIDE.get(x.dtype.char)
        if wide is None:
            results = loop(x, *others)
        else:
            results = loop(x.astype(wide), *[each.astype(wide) for each in others])
        if type(results) is not tuple:
            if not (results.size and is_surely_finite(np, results)):
                return public(x, *others)
            return results if wide is None else _narrowed(results)
        if not is_surely_finite(np, results[-1]):
            return tuple(public(x, *others))
        return results if wide is None else tuple(map(_narrowed, results))

    return run


def _narrowed(result: Array) -> Array:
    return result.astype(_NARROW[result.dtype.char])


def _named(name: str, public: Any, **options: Any) -> Any:
    return _direct(getattr(_LOOPS, name, None), partial(public, **options))


@lru_cache(64)
def _below_diagonal(rows: int, columns: int) -> Array:
    return lower_triangle(np, (rows, columns), -1)


def _householder(mode: str, x: Array) -> Any:
    rows, columns = x.shape[-2:]
    packed = x.copy()
    scales = _LOOPS.qr_r_raw(packed)  # in place
    count = rows if mode == "complete" else min(rows, columns)
    r = np.where(_below_diagonal(count, columns), 0, packed[..., :count, :])
    if mode == "r":
        return r
    expand = _LOOPS.qr_complete if count > columns else _LOOPS.qr_reduced
    return expand(packed, scales), r


_EIGH, _EIGVALSH = [
    {
        side: _named(f"{public.__name__}_{suffix}", public, UPLO=side)
        for side, suffix in (("L", "lo"), ("U", "up"))
    }
    for public in (np.linalg.eigh, np.linalg.eigvalsh)
]
_HAS_QR = all(hasattr(_LOOPS, f"qr_{n}") for n in ("r_raw", "reduced", "complete"))
_QR = {
    mode: _direct(
        partial(_householder, mode) if _HAS_QR else None,
        partial(np.linalg.qr, mode=mode),
    )
    for mode in ("reduced", "complete", "r")
}
_SVD = {
    (False, True): _named("svd_s", np.linalg.svd, full_matrices=False),
    (False, False): _named("svd", np.linalg.svd, compute_uv=False),
}
_DIRECT = SimpleNamespace(
    inv=_named("inv", np.linalg.inv),
    solve=_named("solve", np.linalg.solve),
    det=_named("det", np.linalg.det),
    slogdet=_named("slogdet", np.linalg.slogdet),
    cholesky=_named("cholesky_lo", np.linalg.cholesky),
    eigh=lambda x, side: _EIGH[side](x),
    eigvalsh=lambda x, side: _EIGVALSH[side](x),
    qr=lambda x, mode: _QR[mode](x),
    svd=lambda x, full_matrices, compute_uv=True: _SVD[full_matrices, compute_uv](x),
)
