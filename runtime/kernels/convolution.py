"""Convolution and its two transposes, as matrix products over copied windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.meta import Shape
from opwright.runtime.kernels import native
from opwright.runtime.kernels.windows import Frame, Windows
from opwright.runtime.rules.windows import steps_of, sweeps_over, table_shape

if TYPE_CHECKING:
    from opwright.runtime.kernels.native.convolution import GridConvolver

# Windows are copied a block at a time, so that BLAS finds them still in the cache.
_BLOCK = 2**17  # elements
_FEW = 32  # outputs; with more, the product takes longer than the copy
_COLUMNS = 2**10  # BLAS needs about this many to repay packing a large filter


class Convolver:
    """For one shape of input and filter, each of the three arrays from the other two."""

    def __init__(
        self,
        xp: ArrayModule,
        x: Shape,
        filter: Shape,
        geometry: Sequence[Shape],
        groups: int,
    ) -> None:
        self.xp, self.x, self.filter, self.groups = xp, x, filter, groups
        self.frame = Frame(xp, sweeps_over(x[2:], filter[2:], *geometry))
        rank = self.frame.rank
        taps, self.steps = table_shape(self.frame.sweeps)
        self.outputs, self.depth = filter[0] // groups, filter[1] * taps
        # Windows come as [image, group, channel, *taps, *steps]; the image moves back.
        self.order = (*range(1, rank + 3), 0, *range(rank + 3, 2 * rank + 3))
        each = max(self.depth * self.steps, 1)
        self.y = (x[0], filter[0], *steps_of(self.frame.sweeps))
        images = max(_BLOCK // each, _COLUMNS // self.steps * (self.outputs > 8), 1)
        self.images = max(min(images, x[0]), 1)
        self.together = max(_BLOCK // (each * self.images), 1)

    def _blocks(self) -> list[tuple[slice, slice]]:
        return [
            (slice(image, image + self.images), slice(group, group + self.together))
            for image in range(0, self.x[0], self.images)
            for group in range(0, self.groups, self.together)
        ]

    def _windows(self, x: Array) -> Array:
        grouped = (self.x[0], self.groups, self.filter[1], *self.x[2:])
        return self.frame.read(x.reshape(grouped))

    def _columns(self, windows: Array) -> Array:
        images, groups = windows.shape[:2]
        columns = windows.transpose(self.order).copy()
        return columns.reshape(groups, self.depth, images * self.steps)

    def _grouped(self, y: Array) -> Array:
        return y.reshape(self.x[0], self.groups, self.outputs, self.steps)

    def _rows(self, y: Array) -> Array:
        images, groups = y.shape[:2]
        rows = self.xp.ascontiguousarray(y.transpose(1, 2, 0, 3))
        return rows.reshape(groups, self.outputs, images * self.steps)

    @cached_property
    def _layered(self) -> Convolver | None:
        """The convolution with each tap of the first axis as a filter of its own, if it pays.

        That copies fewer windows. Its results, each shifted by its tap, add up to ours.
        """
        sweeps = self.frame.sweeps
        first = sweeps[0]
        is_deep = (
            self.depth >= 3 * first.taps * self.outputs and 0 < self.outputs <= _FEW
        )
        is_long = first.stride == 1 and first.steps >= 2 * first.extent
        if first.taps == 1 or not (is_deep and is_long):
            return None
        geometry = (
            tuple([s.stride for s in sweeps]),
            tuple([n for s in sweeps for n in (s.before, s.reach - s.size - s.before)]),
            tuple([s.dilation for s in sweeps]),
        )
        filter = (self.filter[0] * first.taps, self.filter[1], 1, *self.filter[3:])
        return Convolver(self.xp, self.x, filter, geometry, self.groups)

    def _shifts(self) -> list[slice]:
        """For each tap of the first axis, the steps of `_layered` at which it counts."""
        first = self.frame.sweeps[0]
        jump = first.dilation * self.steps // first.steps
        return [slice(t * jump, t * jump + self.steps) for t in range(first.taps)]

    def _forward_in_layers(self, inner: Convolver, x: Array, filter: Array) -> Array:
        outputs, channels, taps = self.filter[:3]
        split = filter.reshape(outputs, channels, taps, -1).swapaxes(1, 2)
        layers = inner.forward(x, split).reshape(self.x[0], outputs, taps, inner.steps)
        parts = [layers[:, :, tap, shift] for tap, shift in enumerate(self._shifts())]
        out = parts[0] + parts[1]
        for part in parts[2:]:
            out += part
        return out.reshape(self.y)

    def _to_filter_in_layers(self, inner: Convolver, x: Array, y: Array) -> Array:
        xp, (outputs, channels, taps) = self.xp, self.filter[:3]
        windows, grouped = inner._windows(x), self._grouped(y)
        out = xp.zeros((self.groups, self.outputs, taps, inner.depth), x.dtype)
        for block in inner._blocks():
            rows = grouped[block]
            columns = windows[block].copy()
            columns = columns.reshape(*rows.shape[:2], inner.depth, inner.steps)
            for tap, shift in enumerate(self._shifts()):
                part = out[block[1], :, tap]
                product = xp.matmul(columns[..., shift], rows.swapaxes(2, 3))
                part += product.sum(0).swapaxes(1, 2)
            del columns
        turned = out.reshape(outputs, taps, channels, -1).swapaxes(1, 2)
        return xp.ascontiguousarray(turned).reshape(self.filter)

    def forward(self, x: Array, filter: Array) -> Array:
        if self._layered:
            return self._forward_in_layers(self._layered, x, filter)
        xp, weights = self.xp, filter.reshape(self.groups, self.outputs, self.depth)
        windows, out = self._windows(x), xp.empty(self.y, x.dtype)
        grouped = self._grouped(out)
        for block in self._blocks():
            columns, part = self._columns(windows[block]), grouped[block]
            if len(part) == 1:
                xp.matmul(weights[block[1]], columns, out=part[0])
            else:
                part = part.transpose(1, 2, 0, 3)
                part[...] = xp.matmul(weights[block[1]], columns).reshape(part.shape)
            del columns  # so that the next block gets its memory, and not fresh pages
        return out

    def to_filter(self, x: Array, y: Array) -> Array:
        if self._layered:
            return self._to_filter_in_layers(self._layered, x, y)
        windows, grouped = self._windows(x), self._grouped(y)
        out = self.xp.zeros((self.groups, self.outputs, self.depth), x.dtype)
        for block in self._blocks():
            rows, part = self._rows(grouped[block]).swapaxes(1, 2), out[block[1]]
            part += self.xp.matmul(self._columns(windows[block]), rows).swapaxes(1, 2)
        return out.reshape(self.filter)

    @cached_property
    def _mirror(self) -> Convolver | None:
        """The convolution that is this one's transpose, where that is the cheaper way.

        Copying windows is quicker than adding into them.
        """
        sweeps = self.frame.sweeps
        if any(s.stride != 1 for s in sweeps) or not 0 < self.outputs <= self.filter[1]:
            return None
        paddings = [
            side
            for s in sweeps
            for side in (s.extent - 1 - s.before, s.size + s.before - s.steps)
        ]
        geometry = (1,), tuple(paddings), tuple([s.dilation for s in sweeps])
        filter = (self.x[1], self.outputs, *self.filter[2:])
        return Convolver(self.xp, self.y, filter, geometry, self.groups)

    def to_input(self, y: Array, filter: Array) -> Array:
        xp, frame = self.xp, self.frame
        if self._mirror:
            split = filter.reshape(self.groups, self.outputs, self.filter[1], -1)
            turned = xp.ascontiguousarray(split.swapaxes(1, 2)[..., ::-1])
            return self._mirror.forward(y, turned)
        weights = filter.reshape(self.groups, self.outputs, self.depth).swapaxes(1, 2)
        # BLAS has nothing to offer for an outer product.
        product = xp.multiply if self.outputs == 1 else xp.matmul
        padded = frame.zeros((self.x[0], self.groups, self.filter[1]), y.dtype)
        windows, grouped = frame.view(padded), self._grouped(y)
        for block in self._blocks():
            part = windows[block]
            columns = product(weights[block[1]], self._rows(grouped[block]))
            columns = columns.reshape([part.shape[axis] for axis in self.order])
            frame.add(part, xp.moveaxis(columns, frame.rank + 2, 0))
        return frame.cropped(padded).reshape(self.x)


class SmallConvolver:
    """Like `Convolver`, with all the windows at once."""

    def __init__(self, windows: Windows, general: Convolver) -> None:
        self.windows, self.filter, self.y = windows, general.filter, general.y
        images, groups = general.x[0], general.groups
        self.weights = groups, general.outputs, general.depth
        self.columns = images, groups, general.depth, general.steps
        self.rows = images, groups, general.outputs, general.steps

    def _columns(self, x: Array) -> Array:
        return self.windows.copied(x).reshape(self.columns)

    def forward(self, x: Array, filter: Array) -> Array:
        return (filter.reshape(self.weights) @ self._columns(x)).reshape(self.y)

    def to_filter(self, x: Array, y: Array) -> Array:
        products = y.reshape(self.rows) @ self._columns(x).swapaxes(2, 3)
        return products.sum(0).reshape(self.filter)

    def to_input(self, y: Array, filter: Array) -> Array:
        weights = filter.reshape(self.weights).swapaxes(1, 2)
        return self.windows.summed(weights @ y.reshape(self.rows))


def convolver(
    xp: ArrayModule,
    x: Shape,
    filter: Shape,
    geometry: Sequence[Shape],
    groups: int,
    dtype: DType,
) -> Convolver | SmallConvolver | GridConvolver:
    """The quickest way for these shapes."""
    general = Convolver(xp, x, filter, geometry, groups)
    windows = Windows(general.frame, x[:2])
    # BLAS keeps up for a while, and there are several routines to compile.
    is_large = native.repays(xp, math.prod(windows.shape) // 4)
    if is_large and dtype.kind == "f" and filter[0]:
        from opwright.runtime.kernels.native.convolution import grid_convolver

        return grid_convolver(x, filter, general.frame.sweeps, groups, dtype) or general
    # Before its sum, a filter's gradient takes room for each image.
    is_small = windows.is_small and x[0] * math.prod(filter) <= _BLOCK
    return SmallConvolver(windows, general) if is_small else general
