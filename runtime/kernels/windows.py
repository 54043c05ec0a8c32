"""Sliding windows as strided views, and sums back into them."""

from __future__ import annotations

import itertools
import math
from functools import cached_property
from typing import Any

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.meta import Shape
from opwright.runtime.rules.windows import Sweeps, steps_of, table_shape

_ALL = slice(None)
_SMALL = 2**13  # elements of all the windows


class Frame:
    """The padded array that windows sweep, and the place of the input in it."""

    def __init__(self, xp: ArrayModule, sweeps: Sweeps) -> None:
        self.xp, self.sweeps, self.rank = xp, sweeps, len(sweeps)
        self.sizes = tuple(sweep.size for sweep in sweeps)
        self.padded = tuple(sweep.reach for sweep in sweeps)
        self.windows = (*[sweep.taps for sweep in sweeps], *steps_of(sweeps))
        self.jumps = [s.dilation for s in sweeps] + [s.stride for s in sweeps]
        self.is_inside = all(sweep.is_inside for sweep in sweeps)
        starts = [max(-sweep.before, 0) for sweep in sweeps]
        ends = [
            max(min(sweep.size, sweep.reach - sweep.before), start)
            for sweep, start in zip(sweeps, starts, strict=True)
        ]
        bounds = list(zip(sweeps, starts, ends, strict=True))
        self.used = (..., *[slice(a, b) for _, a, b in bounds])
        self.place = (..., *[slice(a + s.before, b + s.before) for s, a, b in bounds])

    def view(self, padded: Array) -> Array:
        """The windows of a padded array: its leading axes, the taps, the steps."""
        rank, strides = self.rank, padded.strides
        moves = map(int.__mul__, strides[-rank:] * 2, self.jumps)
        return self.xp.lib.stride_tricks.as_strided(
            padded, padded.shape[:-rank] + self.windows, (*strides[:-rank], *moves)
        )

    def read(self, x: Array) -> Array:
        """The windows of `x`, padded with zeros."""
        if self.is_inside:
            return self.view(x)
        padded = self.zeros(x.shape[: -self.rank], x.dtype)
        padded[self.place] = x[self.used]
        return self.view(padded)

    def zeros(self, leading: Shape, dtype: DType) -> Array:
        """Room for the padding and for all of the input."""
        sizes = self.sizes if self.is_inside else self.padded
        return self.xp.zeros(leading + sizes, dtype)

    def add(self, view: Array, windows: Array) -> None:
        """`view += windows`, in parts within which no two taps share an element."""
        choices: list[list[tuple[Any, Any]]] = []
        for sweep in self.sweeps:
            if sweep.stride >= sweep.extent:
                choices.append([(_ALL, _ALL)])
            elif sweep.taps <= sweep.steps:
                choices.append([(tap, _ALL) for tap in range(sweep.taps)])
            else:
                choices.append([(_ALL, step) for step in range(sweep.steps)])
        for choice in itertools.product(*choices):
            taps, steps = zip(*choice, strict=True)
            part = view[(..., *taps, *steps)]
            part += windows[(..., *taps, *steps)]

    def cropped(self, padded: Array) -> Array:
        if self.is_inside:
            return padded
        out = self.xp.zeros(padded.shape[: -self.rank] + self.sizes, padded.dtype)
        out[self.used] = padded[self.place]
        return out


class Windows:
    """Copies of the windows of arrays with some leading axes, and sums back from them.

    Small arrays go through tables: one `take` starts sooner than padding and striding do.
    """

    def __init__(self, frame: Frame, leading: Shape) -> None:
        self.xp, self.frame, self.leading = frame.xp, frame, leading
        self.shape = leading + table_shape(frame.sweeps)
        self.size = math.prod(leading + frame.sizes)
        self.is_small = 0 < math.prod(self.shape) <= _SMALL and self.size <= 4 * _SMALL
        # Sums take an entry for each tap and element, and strides make those more.
        self.sums_by_table = self.is_small and self.shape[-2] * self.size <= 2 * _SMALL

    @cached_property
    def _positions(self) -> Array:
        """Where each tap of each window lies in x, from 1; 0 stands for padding."""
        numbers = self.xp.arange(1, self.size + 1)
        return self._copied(numbers.reshape(self.leading + self.frame.sizes))

    @cached_property
    def _readers(self) -> Array:
        """For each tap and element, the entry of the windows that holds it, or 0."""
        xp, taps = self.xp, self.shape[-2]
        table = xp.zeros((taps, self.size + 1), "int64")
        entries = xp.arange(1, self._positions.size + 1).reshape(self.shape)
        table[xp.arange(taps)[:, None], self._positions] = entries
        return table[:, 1:].copy()

    def _looked_up(self, array: Array, table: Array) -> Array:
        return self.xp.concatenate((self.xp.zeros(1, array.dtype), array.ravel())).take(
            table
        )

    def _copied(self, x: Array) -> Array:
        return self.frame.read(x).copy().reshape(self.shape)

    def copied(self, x: Array) -> Array:
        return self._looked_up(x, self._positions) if self.is_small else self._copied(x)

    def summed(self, windows: Array) -> Array:
        frame = self.frame
        if self.sums_by_table:
            totals = self._looked_up(windows, self._readers).sum(0, windows.dtype)
            return totals.reshape(self.leading + frame.sizes)
        padded = frame.zeros(self.leading, windows.dtype)
        frame.add(frame.view(padded), windows.reshape(self.leading + frame.windows))
        return frame.cropped(padded)


def windows_of(xp: ArrayModule, shape: Shape, sweeps: Sweeps) -> Windows:
    return Windows(Frame(xp, sweeps), shape[: -len(sweeps)])
