"""The hand-written rules of acme."""

from opwright import ShapeError, TensorMeta


def halves_meta(x: TensorMeta) -> tuple[TensorMeta, TensorMeta]:
    if not x.ndim or x.shape[-1] % 2 != 0:
        raise ShapeError("the last axis of x must have an even size")
    half = x.replace(shape=(*x.shape[:-1], x.shape[-1] // 2))
    return half, half
