"""The hand-written kernels of acme."""

from opwright.runtime.support import Array, ArrayModule


def haar(xp: ArrayModule, x: Array) -> tuple[Array, Array]:
    pairs = x.reshape(*x.shape[:-1], x.shape[-1] // 2, 2) / 2
    return pairs.sum(-1), pairs[..., 0] - pairs[..., 1]
