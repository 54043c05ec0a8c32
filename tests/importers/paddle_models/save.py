"""Saves models with Paddle, each beside an `.npz` of inputs and Paddle's results.

    python save.py fixtures|networks|doubles|ops FOLDER [NAME...]

Paddle 3 writes `.json`. Paddle 2 writes `.pdmodel`, as Paddle 3 does for some models under
FLAGS_enable_pir_api=0. The fixtures in this folder are from Paddle 3.3.1 and 2.6.2.
"""

import sys
from pathlib import Path

import numpy as np
import paddle
from families import OPS
from networks import FIXTURES, IS_OLD, NETWORKS, Function, Ids, by_hand
from paddle.base.proto.framework_pb2 import ProgramDesc

# The sizes that the names stand for in each run.
RUNS = [{"n": 1, "t": 5}, {"n": 2, "t": 3}, {"n": 5, "t": 8}]
if IS_OLD:  # the tests against Paddle 3 cannot reach these
    FIXTURES |= {name: OPS[name] for name in ("dynamic", "edges")}


def randomise(layer, rng, dtype):
    """Constant starting values, as of a norm, would hide parameters that are swapped."""
    for tensor in layer.state_dict().values():
        if tensor.ndim == 1:
            tensor.set_value(
                tensor.numpy() + rng.uniform(0, 0.3, tensor.shape).astype(dtype)
            )


def drop_call_stacks(path):
    """They are most of an old model, and hold the paths of whoever saved it."""
    program = ProgramDesc.FromString(path.read_bytes())
    for block in program.blocks:
        for op in block.ops:
            for attribute in op.attrs:
                if attribute.name == "op_callstack":
                    attribute.ClearField("strings")
    path.write_bytes(program.SerializeToString())


def save(name, make, folder, runs=RUNS):
    paddle.seed(0)
    dtype = paddle.get_default_dtype()
    rng = np.random.default_rng(0)
    with paddle.utils.unique_name.guard():
        layer, *shapes = make()
    randomise(layer, rng, dtype)
    layer.eval()
    pack = (lambda xs: [xs]) if isinstance(layer, Function) else list
    arrays = {}
    for run, named in enumerate(runs):
        inputs = []
        for at, shape in enumerate(shapes):
            size = [named.get(each, each) for each in shape]
            ids = isinstance(shape, Ids)
            array = (
                rng.integers(4, size=size) if ids else rng.standard_normal(size, dtype)
            )
            arrays[f"{run}.in.{at}"] = array
            inputs.append(paddle.to_tensor(array, stop_gradient=ids))
        # Ops that are made by hand exist only in a static graph.
        function = paddle.jit.to_static(by_hand) if name == "by_hand" else None
        results = function(*inputs) if function else layer(*pack(inputs))
        is_single = isinstance(results, paddle.Tensor)
        for at, result in enumerate([results] if is_single else results):
            arrays[f"{run}.out.{at}"] = result.numpy()
        if name in (*NETWORKS, "convnet", "stopped"):
            # Not by `paddle.grad`, whose result through `LayerNorm` is wrong in 3.3.1.
            (results**3).sum().backward()
            arrays[f"{run}.gradient.0"] = inputs[0].grad.numpy()
    specs = [
        paddle.static.InputSpec(
            [None if isinstance(each, str) else each for each in shape],
            "int64" if isinstance(shape, Ids) else dtype,
            f"x{at}",
        )
        for at, shape in enumerate(shapes)
    ]
    stem = folder / (f"old_{name}" if IS_OLD else name)
    paddle.jit.save(layer, str(stem), pack(specs))
    stem.with_suffix(".pdiparams.info").unlink(missing_ok=True)
    if IS_OLD:
        drop_call_stacks(stem.with_suffix(".pdmodel"))
    np.savez_compressed(stem.with_suffix(".npz"), **arrays)


if __name__ == "__main__":
    group, folder, *names = sys.argv[1:]
    groups = dict(fixtures=FIXTURES, networks=NETWORKS, doubles=NETWORKS, ops=OPS)
    cases = groups[group]
    paddle.set_default_dtype("float64" if group == "doubles" else "float32")
    for name in names or cases:
        save(
            name,
            cases[name],
            Path(folder),
            RUNS[: 2 if group in ("fixtures", "doubles") else None],
        )
