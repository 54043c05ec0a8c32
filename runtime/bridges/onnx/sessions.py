"""ONNX Runtime as a target of `jit`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Final

import numpy as np

from opwright.runtime.bridges.entry import entries_for
from opwright.runtime.bridges.onnx import needed
from opwright.runtime.bridges.onnx.mapping import convert
from opwright.runtime.bridges.onnx.models import model_of, refer
from opwright.runtime.bridges.onnx.terms import Graph, Term
from opwright.runtime.bridges.registry import Built, Call, Done, Subgraph, Unsupported
from opwright.runtime.core.backends import Array
from opwright.runtime.core.errors import ArgumentError, DeviceError, KernelError
from opwright.runtime.core.tracing import flatten

CPU: Final = "CPUExecutionProvider"
_FATAL_ONLY: Final = 4  # errors reach us as exceptions, and need no printing as well


@cache
def _available() -> list[str]:
    return list(needed("onnxruntime").get_available_providers())


def open_session(
    model: Any,
    weights: Mapping[str, Array],
    provider: str = CPU,
    provider_options: Mapping[str, Any] | None = None,
    threads: int = 0,
) -> Any:
    """`weights` go around protobuf, which would copy them and holds only 2 GB."""
    runtime = needed("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads
    # Idle threads would otherwise spin while our own ops, or other subgraphs, run.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    arrays = [np.ascontiguousarray(array) for array in weights.values()]
    for name, array in zip(weights, arrays, strict=True):
        refer(model, name, array, location="memory")
    values = [runtime.OrtValue.ortvalue_from_numpy(array) for array in arrays]
    if values:
        options.add_external_initializers(list(weights), values)
    try:
        session = runtime.InferenceSession(
            model.SerializeToString(),
            options,
            providers=[(provider, dict(provider_options or {}))],
            enable_fallback=False,
            # It moves a factor across a product, which may then overflow.
            disabled_optimizers=["MatMulScaleFusion"],
        )
    except Exception as error:
        raise KernelError(f"ONNX Runtime cannot load the model: {error}") from error
    if provider not in session.get_providers():
        raise DeviceError(f"ONNX Runtime has {provider}, but could not start it")
    return session


class RuntimeGraph(Graph, Subgraph):
    def __init__(
        self,
        provider: str = CPU,
        provider_options: Mapping[str, Any] | None = None,
        threads: int = 0,
    ) -> None:
        super().__init__()
        if provider not in _available():
            raise DeviceError(
                f"this ONNX Runtime has no provider {provider!r}; it has: "
                f"{', '.join(_available())}"
            )
        if type(threads) is not int or threads < 0:
            raise ArgumentError(f"threads must be a count, not {threads!r}")
        if not isinstance(provider_options, Mapping | None):
            raise ArgumentError(
                f"provider_options must be a dict, not {provider_options!r}"
            )
        self._settings = provider, provider_options, threads

    def convert(self, call: Call) -> Done | Unsupported:
        metas = [each.meta for each in flatten(call.inputs)] + flatten(call.outputs)
        if any([meta.dtype.name == "bfloat16" for meta in metas]):
            return Unsupported("ONNX Runtime exchanges no bfloat16 with NumPy")
        return convert(self, call)

    def build(self, outputs: list[Term]) -> Built:
        names = [f"input{at}" for at in range(len(self.inputs))]
        results = {f"output{at}": term for at, term in enumerate(outputs)}
        model, weights = model_of(self, "subgraph", names, results, lambda _: None)
        session, wanted = open_session(model, weights, *self._settings), list(results)
        # The Python wrapper of a run only checks the feed, which shows on a small model.
        is_direct = self._settings[0] == CPU and hasattr(session, "_sess")

        def built(*arrays: Array) -> Sequence[Array]:
            runner = session._sess if is_direct else session
            # One input is the usual case, and a zip takes several times as long.
            feed = (
                {names[0]: arrays[0]}
                if len(names) == 1
                else dict(zip(names, arrays, strict=True))
            )
            return runner.run(wanted, feed, None)  # type: ignore[no-any-return]

        return built


entries: Final = entries_for("onnxruntime", RuntimeGraph)
