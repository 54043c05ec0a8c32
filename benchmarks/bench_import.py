"""Importing ONNX models, and running them, beside ONNX Runtime. All on one thread."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys  # noqa: E402
import time  # noqa: E402
from functools import partial  # noqa: E402

import numpy as np  # noqa: E402
import onnx  # noqa: E402
import onnxruntime  # noqa: E402
from huggingface_hub import hf_hub_download  # noqa: E402
from timing import best_times, process, table  # noqa: E402

import opwright as ow  # noqa: E402

LOADERS = {
    "Opwright": "import sys, opwright as ow; ow.load(sys.argv[1])",
    "ONNX Runtime": "import sys, onnxruntime as o; o.InferenceSession(sys.argv[1])",
}


def loading(path):
    for name, code in LOADERS.items():
        yield name, *min(process([sys.executable, "-c", code, path]) for _ in range(3))


def running(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, program = onnxruntime.InferenceSession(path, options), ow.load(path)
    compiled, rng = ow.jit(program), np.random.default_rng(0)
    for shape in (1, 16), (1, 128), (8, 64):
        ids = rng.integers(30522, size=shape)
        arrays = ids, np.ones_like(ids), np.zeros_like(ids)
        feed = dict(
            zip([each.name for each in session.get_inputs()], arrays, strict=True)
        )
        calls = [partial(form, *map(ow.tensor, arrays)) for form in (program, compiled)]
        times = best_times(*calls, partial(session.run, None, feed))
        yield shape, *[each * 1e3 for each in times]


def growth():
    for count in 1_000, 10_000, 100_000:
        nodes = " ".join(f"v{at + 1} = Add(v{at}, v0)" for at in range(count))
        text = f"chain (float[n] v0) => (float[n] v{count}) {{ {nodes} }}"
        model = onnx.parser.parse_model(f'<opset_import: ["": 21]> {text}')
        start = time.perf_counter()
        ow.from_onnx(model)
        yield count, (time.perf_counter() - start) / count * 1e6


if __name__ == "__main__":
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    table(
        "Loading MiniLM, as a whole process", ("", "seconds", "peak MB"), loading(path)
    )
    header = "batch, length", "eager ms", "compiled ms", "ONNX Runtime ms"
    table("Running MiniLM", header, running(path))
    table("Importing a chain of nodes", ("nodes", "µs a node"), growth())
