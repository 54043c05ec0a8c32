"""Standard ops as JAX's. A gradient is JAX's own, unless `DECLARED` names it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Final, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from opwright.runtime.core.errors import ArgumentError, IndexingError
from opwright.runtime.frameworks import mappers
from opwright.runtime.frameworks.source import Out
from opwright.runtime.rules.indexing import key

Array: TypeAlias = jax.Array

# The key that the caller of a random op passed, in a list so that draws can advance it.
keys: ContextVar[list[Array] | None] = ContextVar("keys", default=None)


def next_key(seed: int = 0) -> Array:
    if seed:
        return jax.random.key(seed % 2**31)
    if (held := keys.get()) is None:
        raise ArgumentError("an op that draws random numbers needs a key in JAX")
    held[0], drawn = jax.random.split(held[0])
    return drawn


def _wide(dtype: Any) -> Any:
    return jnp.float32 if dtype in (jnp.float16, jnp.bfloat16) else dtype


def _cast(x: Array, dtype: Any) -> Array:
    is_to_real = x.dtype.kind == "c" and dtype.kind not in "bc"
    return (x.real if is_to_real else x).astype(dtype)


def _accumulated(
    function: Callable[..., Array], x: Array, axis: Any, out: Out
) -> Array:
    total = function(_cast(x, np.dtype(_wide(out.dtype))), axis if x.ndim else None)
    return total.reshape(out.shape).astype(out.dtype)


def _required(valid: Array, problem: str) -> Array:
    """A zero for what follows to depend on, or an error, which compiled code gives too."""

    def check(holds: Any) -> Any:
        if not np.all(holds):
            raise IndexingError(problem)
        return np.zeros(np.shape(holds), np.int32)

    def on_host(holds: Array) -> Any:
        zero = jax.ShapeDtypeStruct((), np.int32)
        return jax.pure_callback(check, zero, holds, vmap_method="expand_dims")

    holds = jnp.all(valid)
    if not isinstance(holds, jax.core.Tracer):
        return jnp.asarray(check(holds))
    result: Array = lax.cond(holds, lambda _: jnp.int32(0), on_host, holds)
    return result


def _indices(x: Array, indices: Sequence[Array]) -> tuple[Array, ...]:
    """JAX would clamp an index that is out of range, or drop its store."""
    checked = []
    for index, size in zip(indices, x.shape, strict=False):
        wide = index.astype(int)
        valid = (wide >= (-size if index.dtype.kind == "i" else 0)) & (wide < size)
        checked.append(wide + _required(valid, f"an index is out of range for {size}"))
    return tuple(checked)


def _index_get(x: Array, indices: list[Array], out: Out) -> Array:
    at = _indices(x, indices)
    if x.size:
        return x[at]
    # The result depends on the indices, or their check would be dropped.
    is_any = jnp.stack([each.any() for each in at]).any()
    return jnp.full(out.shape, is_any, x.dtype)


def _index_set(x: Array, indices: list[Array], value: Array, adds: bool) -> Array:
    at = tuple(jnp.broadcast_arrays(*_indices(x, indices)))
    if not (x.size and at[0].size):
        return x
    if adds:
        return x.at[at].max(value) if x.dtype == bool else x.at[at].add(value)
    # JAX leaves open which of two stores stays, so both store the last.
    turn = jnp.arange(at[0].size).reshape(at[0].shape)
    last = jnp.zeros(x.shape[: len(at)], turn.dtype).at[at].max(turn)[at]
    rest = x.shape[len(at) :]
    rows = jnp.broadcast_to(value, turn.shape + rest).reshape(turn.size, *rest)
    return x.at[at].set(rows[last])


def _power(x: Array, y: Any) -> Array:
    if not isinstance(y, jax.Array) and y in (1, 2, 3):
        return lax.integer_pow(x, int(y.real))
    if not isinstance(y, jax.Array) and y == 0.5:  # they differ at -inf and -0.0
        return jnp.sqrt(x)
    y = jnp.asarray(y, x.dtype)
    if x.dtype.kind == "c":  # JAX's is NaN at zero
        return jnp.where(y == 0, 1, jnp.power(x, y))
    if x.dtype.kind not in "iu":
        return jnp.power(x, y)
    # JAX's reads only six bits of the exponent. A negative one leaves 0, 1 or -1.
    result, base = jnp.ones_like(x * y), x
    for bit in range(8 * x.dtype.itemsize):
        result, base = jnp.where((y >> bit) & 1, result * base, result), base * base
    return jnp.where((y < 0) & (jnp.abs(x) != 1), 0, result)


def _uniform(low: float, high: float, seed: int, out: Out) -> Array:
    share = jax.random.uniform(next_key(seed), out.shape, _wide(out.dtype))
    drawn = (low * (1 - share) + high * share).astype(out.dtype)
    return jnp.where(drawn < high, drawn, low)  # rounding may reach the end


def _gaussian(mean: float, std: float, seed: int, out: Out) -> Array:
    drawn = jax.random.normal(next_key(seed), out.shape, _wide(out.dtype))
    return (drawn * std + mean).astype(out.dtype)


_KEY = "key(axes, starts, ends, strides)"

MAPPERS: Final[dict[str, Any]] = mappers.SHARED | {
    "elementwise_pow": "_power(x, y_number)",
    "flip": "jnp.flip(x, axis)",
    "sign": "jnp.sign(x)",
    "conj": "jnp.conj(x)",
    "real": "jnp.real(x)",
    "imag": "jnp.imag(x)",
    "erf": "lax.erf(x)",
    "erfc": "lax.erfc(x)",
    "complex": "lax.complex(*jnp.broadcast_arrays("
    "*[t.astype(_wide(t.dtype)) for t in (real, imag)]))",
    "floor_divide": "jnp.floor_divide(x, y) if x.dtype.kind not in 'iu' else "
    "jnp.floor_divide(x, y) * (y != 0)",
    "remainder": "jnp.remainder(x, y)",
    "sigmoid": "lax.logistic(x)",
    "rsqrt": "lax.rsqrt(x)",
    "sum": "_accumulated(jnp.sum, x, axis, out)",
    "mean": "jnp.mean(x, axis, keepdims=keepdim)",
    "max": "jnp.max(x, axis, keepdims=keepdim)",
    "min": "jnp.min(x, axis, keepdims=keepdim)",
    "product": "_accumulated(jnp.prod, x, axis, out)",
    "first_max": "jnp.argmax(x, axis if x.ndim else None)",
    "running_sum": "_accumulated(jnp.cumsum, x, axis, out)",
    "running_product": "_accumulated(jnp.cumprod, x, axis, out)",
    "sort_order": "jnp.argsort(x, axis, descending=descending).astype(out.dtype) "
    "if x.ndim else jnp.zeros((), out.dtype)",
    "full": "jnp.full(shape, value, out.dtype)",
    "iota": "jnp.arange(math.prod(shape)).astype(out.dtype).reshape(shape)",
    "assign": "x",
    "copy_to": "x",
    "checked": "x[None][_required(valid, problem)]",
    "stop_gradient": "lax.stop_gradient(x)",
    "cast": _cast,
    "transpose": "jnp.transpose(x, perm)",
    "strided_slice": f"x[{_KEY}]",
    "slice_scatter": f"x.at[{_KEY}].set(value)",
    "index_get": "_index_get(x, indices, out)",
    "index_set": _index_set,
    "uniform": "_uniform(min, max, seed, out)",
    "gaussian": "_gaussian(mean, std, seed, out)",
    "randint": "jax.random.randint(next_key(), shape, low, high, out.dtype)",
    "poisson": "jax.random.poisson(next_key(), lax.stop_gradient(x)).astype(x.dtype)",
}
DECLARED: Final = mappers.DECLARED | {"abs", "elementwise_pow", "index_set"}
SCOPE: Final = {**globals(), "xp": jnp, "math": math, "key": key}
