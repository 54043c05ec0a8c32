"""Stands for a vendor's graph SDK. It knows nothing of Opwright.

Like many, it is strict: only float32, operands of one rank, and sizes that are fixed
where a layer needs them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}
_ELTWISE = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}


class Network:
    """A tensor is the number of the layer that makes it."""

    def __init__(self) -> None:
        self.layers: list[tuple[str, Callable[..., Any], tuple[int, ...]]] = []

    def _add(self, kind: str, run: Callable[..., Any], *inputs: int) -> int:
        self.layers.append((kind, run, inputs))
        return len(self.layers) - 1

    def input(self) -> int:
        return self._add("input", next)

    def weights(self, array: Any) -> int:
        held = np.array(array, "float32")
        return self._add("weights", lambda: held)

    def eltwise(self, mode: str, a: int, b: int, activation: str = "none") -> int:
        def run(x: Any, y: Any) -> Any:
            if x.ndim != y.ndim:
                raise RuntimeError("eltwise: the operands differ in rank")
            return ACTIVATIONS[activation](_ELTWISE[mode](x, y))

        return self._add(f"{mode}+{activation}".removesuffix("+none"), run, a, b)

    def activation(self, mode: str, x: int) -> int:
        return self._add(mode, ACTIVATIONS[mode], x)

    def dense(self, x: int, weights: Any) -> int:
        return self._add("dense", np.matmul, x, self.weights(weights))

    def row_mean(self, x: int, length: int) -> int:
        return self._add("row_mean", lambda a: a.sum(-1, keepdims=True) / length, x)

    def compile(self, outputs: list[int]) -> Callable[..., list[Any]]:
        def run(*arrays: Any) -> list[Any]:
            given, values = iter(arrays), []
            with np.errstate(all="ignore"):
                for kind, layer, inputs in self.layers:
                    operands = (
                        [given] if kind == "input" else [values[n] for n in inputs]
                    )
                    values.append(layer(*operands))
            return [np.array(values[number]) for number in outputs]

        return run
