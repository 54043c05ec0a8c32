"""Sliding windows as strided views, and sums back into them."""

from __future__ import annotations

import itertools
from typing import Any

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.meta import Shape
from opwright.runtime.rules.windows import Sweeps, steps_of, table_shape

_ALL = slice(None)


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


def window_frame(xp: ArrayModule, sweeps: Sweeps) -> Frame:
    return Frame(xp, sweeps)


def copy_windows(frame: Frame, x: Array) -> Array:
    leading = x.shape[: -frame.rank]
    return frame.read(x).copy().reshape(leading + table_shape(frame.sweeps))


def summed_windows(frame: Frame, x: Array) -> Array:
    padded = frame.zeros(x.shape[:-2], x.dtype)
    frame.add(frame.view(padded), x.reshape(x.shape[:-2] + frame.windows))
    return frame.cropped(padded)
