"""Standard ops as PyTorch's. A gradient is PyTorch's own, unless `DECLARED` names it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Final, TypeAlias

import torch

from opwright.runtime.core.errors import IndexingError
from opwright.runtime.frameworks import mappers
from opwright.runtime.frameworks.source import Out
from opwright.runtime.rules.indexing import key

Tensor: TypeAlias = torch.Tensor
Ints: TypeAlias = Sequence[int]

# For the dtypes that PyTorch can do little more than store.
_SIGNED = {
    torch.uint16: torch.int16,
    torch.uint32: torch.int32,
    torch.uint64: torch.int64,
}


def _reduced(reduce: Callable[..., Tensor], x: Tensor, axes: Ints, out: Out) -> Tensor:
    """For reductions that take one axis at a time."""
    total = x.to(_wide(out.dtype), copy=not axes)
    for axis in axes:
        total = reduce(total, axis, True)
    return total.reshape(out.shape).to(out.dtype)


def _scanned(scan: Callable[..., Tensor], x: Tensor, axis: int, out: Out) -> Tensor:
    return scan(x.to(_wide(out.dtype)), axis).to(out.dtype)


def _wide(dtype: Any) -> Any:
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def _cast(x: Tensor, dtype: Any) -> Tensor:
    if x.is_complex() and not dtype.is_complex and dtype != torch.bool:
        x = x.real
    elif dtype.is_complex and x.is_floating_point():
        x = x.to(dtype.to_real())  # so that the gradient takes its real part quietly
        return torch.complex(x, torch.zeros_like(x))
    return x.to(dtype, copy=True)


def _sum(x: Tensor, axes: Ints, keepdim: bool, out: Out) -> Tensor:
    if x.dtype != out.dtype or not (x.is_floating_point() or x.is_complex()):
        return _reduced(torch.sum, _cast(x, _wide(out.dtype)), axes, out)
    return torch.sum(x, axes, keepdim) if axes else x.clone()


def _flip(x: Tensor, axes: Ints) -> Tensor:
    if signed := _SIGNED.get(x.dtype):
        return x.view(signed).flip(axes).view(x.dtype)
    return x.flip(axes)


def _forwards(x: Tensor, axes: Ints, *bounds: Ints) -> tuple[Any, list[int]]:
    """The key of a slice that steps forwards, as PyTorch's must, and the axes to flip."""
    slices, flipped = list(key(axes, *bounds)), []
    for axis in axes:
        if (each := slices[axis]).step < 0:
            size = x.shape[axis]
            start, stop = (
                size - 1 - min(max(n + size if n < 0 else n, -1), size - 1)
                for n in (each.start, each.stop)
            )
            slices[axis] = slice(start, stop, -each.step)
            flipped.append(axis)
    return tuple(slices), flipped


def _sliced(x: Tensor, axes: Ints, *bounds: Ints) -> Tensor:
    slices, flipped = _forwards(x, axes, *bounds)
    return (_flip(x, flipped) if flipped else x)[slices]


def _scattered(x: Tensor, value: Tensor, axes: Ints, *bounds: Ints) -> Tensor:
    def placed(whole: Tensor, rest: Ints) -> Tensor:
        if not rest:
            return value.broadcast_to(whole.shape)
        axis, each = rest[0], slices[rest[0]]
        part = placed(whole[(*[slice(None)] * axis, each)], rest[1:])
        return whole.slice_scatter(part, axis, each.start, each.stop, each.step)

    if x.is_complex():  # PyTorch cannot differentiate it there
        parts = (x.real, value.real), (x.imag, value.imag)
        return torch.complex(*[_scattered(*part, axes, *bounds) for part in parts])
    slices, flipped = _forwards(x, axes, *bounds)
    result = placed(x.flip(flipped) if flipped else x, axes)
    return result.flip(flipped) if flipped or not axes else result


def _checked(x: Tensor, valid: Tensor, problem: str) -> Tensor:
    try:  # the index has an axis, as PyTorch reads a 0-d one on the host
        return x[None][(~valid).sum()[None]][0]
    except IndexError:
        raise IndexingError(problem) from None


def _table(x: Tensor, indices: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """x with its indexed axes as one, and the checked rows that the indices name.

    PyTorch's own indexing adds into repeated indices in no fixed order, as does its
    gradient, and checks no index of an empty result.
    """
    rows: Any = None
    for index, size in zip(indices, x.shape, strict=False):
        index = index.long()
        row = torch.where(index < 0, index + size, index)
        row = _checked(row, (row >= 0) & (row < size), "an index is out of range")
        rows = row if rows is None else rows * size + row
    return x.flatten(0, len(indices) - 1), rows


def _index_get(x: Tensor, indices: list[Tensor], out: Out) -> Tensor:
    table, rows = _table(x, indices)
    return table.index_select(0, rows.flatten()).reshape(out.shape)


def _index_set(x: Tensor, indices: list[Tensor], value: Tensor, adds: bool) -> Tensor:
    table, rows = _table(x, indices)
    rest, ones = table.shape[1:], [1] * (table.ndim - 1)
    value = value.broadcast_to((*rows.shape, *rest)).reshape(rows.numel(), *rest)
    rows = rows.flatten()
    if adds:
        places, wide = rows.reshape(*rows.shape, *ones).expand_as(value), _wide(x.dtype)
        table = table.to(wide).scatter_add(0, places, value.to(wide)).to(x.dtype)
    else:  # of two stores, the last stays and gets the gradient
        count = table.shape[0]
        own = torch.arange(count, device=x.device)
        turns = torch.arange(count, count + rows.shape[0], device=x.device)
        last = own.scatter_reduce(0, rows, turns, "amax")
        table = torch.cat([table, value]).index_select(0, last)
    return table.reshape(x.shape)


def _power(x: Tensor, y: Any) -> Tensor:
    if not torch.is_tensor(y) and (x.is_floating_point() or y in (1, 2, 3)):
        return torch.pow(x, y.real if isinstance(y, complex) else y)
    y = torch.as_tensor(y, dtype=x.dtype, device=x.device)
    if x.is_complex():  # PyTorch's is NaN at zero
        return torch.where(y == 0, 1, torch.pow(x, y))
    return torch.pow(x, y)


def _generator(seed: int, out: Out) -> dict[str, Any]:
    options = {"dtype": _wide(out.dtype), "device": out.device}
    if seed:
        options["generator"] = torch.Generator(out.device).manual_seed(seed % 2**64)
    return options


def _uniform(low: float, high: float, seed: int, out: Out) -> Tensor:
    share = torch.rand(out.shape, **_generator(seed, out))
    drawn = (low * (1 - share) + high * share).to(out.dtype)
    return torch.where(drawn < high, drawn, low)  # rounding may reach the end


def _gaussian(mean: float, std: float, seed: int, out: Out) -> Tensor:
    return (torch.randn(out.shape, **_generator(seed, out)) * std + mean).to(out.dtype)


_AS_NUMBERS = "(x.byte() if x.dtype == torch.bool else x)"
_MADE = "dtype=out.dtype, device=out.device"

MAPPERS: Final[dict[str, Any]] = mappers.SHARED | {
    # The shared names are aliases of these, and cost one more dispatch.
    "multiply": "torch.mul(x, y)",
    "subtract": "torch.sub(x, y)",
    "divide": "torch.div(x, y)",
    "elementwise_pow": "_power(x, y_number)",
    "pow": "_power(x if x.dtype == out.dtype else _cast(x, out.dtype), y)",
    "flip": _flip,
    "sign": "torch.where(x != x, x.detach(), torch.sign(x))",
    "conj": "torch.conj(x).clone()",
    "real": "torch.real(x).clone()",
    "imag": "torch.imag(x).clone() if x.is_complex() else torch.zeros_like(x)",
    "erf": "torch.erf(x.to(_wide(x.dtype))).to(x.dtype)",
    "erfc": "torch.erfc(x)",
    "erfinv": "torch.erfinv(x)",
    "lgamma": "torch.lgamma(x)",
    "rsqrt": "torch.rsqrt(x)",
    "reciprocal": "torch.reciprocal(x)",
    "complex": "torch.complex(*[t.to(out.dtype.to_real()) for t in (real, imag)])",
    "floor_divide": "torch.floor_divide(x, y) if x.is_floating_point() else "
    "torch.floor_divide(x, torch.where(y == 0, 1, y)) * (y != 0)",
    "remainder": "torch.remainder(x, y if x.is_floating_point() else "
    "torch.where(y == 0, 1, y))",
    "relu": "torch.relu(x)",
    "sigmoid": "torch.sigmoid(x)",
    "silu": "x * x.sigmoid() if x.is_complex() else torch.nn.functional.silu(x)",
    "leaky_relu": "torch.nn.functional.leaky_relu(x, negative_slope)",
    "softplus": "torch.nn.functional.softplus(x, beta, threshold)",
    "logsigmoid": "torch.nn.functional.logsigmoid(x)",
    "elu": "torch.nn.functional.elu(x, alpha)",
    "softmax": "torch.softmax(x, axis)",
    "log_softmax": "torch.log_softmax(x, axis)",
    "sum": "_sum(x, axis, keepdim, out)",
    "mean": "torch.mean(x, axis_number, keepdim) if axis else x.clone()",
    "max": "torch.amax(x, axis, keepdim) if axis else x.clone()",
    "min": "torch.amin(x, axis, keepdim) if axis else x.clone()",
    "product": "_reduced(torch.prod, x, axis, out)",
    "first_max": f"torch.argmax({_AS_NUMBERS}, axis)",
    "running_sum": "_scanned(torch.cumsum, x, axis, out)",
    "running_product": "_scanned(torch.cumprod, x, axis, out)",
    "running_argmax": "torch.cummax(x, axis)[1]",
    "sort_order": "torch.argsort(x, dim=axis, descending=descending, stable=True)",
    "full": f"torch.full(shape, value, {_MADE})",
    "iota": "torch.arange(math.prod(shape), device=out.device)"
    ".to(out.dtype).reshape(shape)",
    "assign": "x.clone()",
    "copy_to": "x.to(place, copy=True)",
    "checked": _checked,
    "stop_gradient": "x.detach()",
    "cast": _cast,
    "transpose": "x.permute(perm)",
    "strided_slice": _sliced,
    "slice_scatter": _scattered,
    "index_get": "_index_get(x, indices, out)",
    "index_set": _index_set,
    "uniform": "_uniform(min, max, seed, out)",
    "gaussian": "_gaussian(mean, std, seed, out)",
    "randint": f"torch.randint(low, high, shape, {_MADE})",
    "poisson": "torch.poisson(x.detach().double()).to(x.dtype)",
}
DECLARED: Final = mappers.DECLARED
SCOPE: Final = {**globals(), "xp": torch, "math": math}
