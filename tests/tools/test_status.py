"""The kernels that `status` asks for are enough."""

import json

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.core.backends import BACKENDS

CALLS = {
    "softmax": ow.softmax,
    "tile": lambda x: ow.tile(x, [2, 1, 1, 1]),
    "add_n": lambda x: ow.add_n([x, x, x]),
    "p_norm": lambda x: ow.p_norm(x, 3.0),
    "conv2d": lambda x: ow.conv2d(x, x, [1, 1], [1, 1]),
    "cumsum": lambda x: ow.cumsum(x, -1, reverse=True),
    "matmul": lambda x: ow.matmul(x, x),
}


class Foreign(np.ndarray):
    pass


def by_the_cpu(name):
    def on_cpu(value):
        if isinstance(value, list):
            return list(map(on_cpu, value))
        return None if value is None else ow.tensor(np.array(value))

    def kernel(xp, *inputs, **attrs):
        attrs |= {"place": "cpu"} if "place" in attrs else {}
        return getattr(ow, name)(*map(on_cpu, inputs), **attrs).numpy()

    return kernel


def derivatives(function, device):
    """The result and two derivatives. The test itself runs no op on the device."""
    x = np.random.default_rng(0).uniform(1, 2, (1, 2, 3, 3))
    x = ow.tensor(x, device=device, requires_grad=True)
    found = [function(x)]
    for _ in range(2):
        seed = np.cos(np.arange(found[-1].size)).reshape(found[-1].shape)
        seed = ow.tensor(seed, device=device)
        found += ow.gradients(found[-1], x, seed, create_graph=True)
    return [each.numpy() for each in found]


@pytest.mark.parametrize("name", CALLS)
def test_an_op_runs_with_just_the_kernels_that_are_needed(cli, name, monkeypatch):
    device = f"only_{name}"
    transfers = lambda a, _: np.array(a).view(Foreign), np.array
    monkeypatch.setitem(BACKENDS, device, ow.Backend(device, np, Foreign, *transfers))

    def status():
        options = "--backend", device, "--dtype", "float64", "--format", "json"
        return json.loads(cli("status", name, *options).out)[device]

    before = status()
    assert list(before["ops"][name]) == ["missing"] and len(before["needed"]) < 30
    for kernel in before["needed"]:
        ow.register_kernel(kernel, backend=device)(by_the_cpu(kernel))
    assert status()["needed"] == {} and "missing" not in status()["ops"][name]
    pairs = zip(
        derivatives(CALLS[name], device), derivatives(CALLS[name], "cpu"), strict=True
    )
    for result, expected in pairs:
        np.testing.assert_allclose(result, expected, 1e-10, 1e-12)


PROGRAMS = {
    **CALLS,
    "gradient": ow.grad(lambda x: (ow.gelu(x) * ow.softmax(x)).sum()),
    "mixed": lambda x: ow.where(x.cast("int32") % 2 == 0, x, x.mean()).clip(0, 1),
    "detached": lambda x: ow.full_like(x, 2) * ow.topk(x, 3)[0],
    "sampled": lambda x: ow.grid_sample(x, x[..., :2] - 2),
    "indexed": lambda x: ow.take_along_axis(x, ow.argmax(x, -1, True), -1),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_calls_exactly_the_kernels_that_are_listed(
    cli, name, monkeypatch, tmp_path
):
    device = f"program_{name}"
    transfers = lambda a, _: np.array(a).view(Foreign), np.array
    monkeypatch.setitem(BACKENDS, device, ow.Backend(device, np, Foreign, *transfers))
    x = np.random.default_rng(0).uniform(1, 3, (1, 2, 3, 3))
    ow.capture(PROGRAMS[name], x).save(tmp_path / "saved.owp")

    def status():
        options = "--backend", device, "--format", "json"
        done = cli("status", "--program", tmp_path / "saved.owp", *options)
        return json.loads(done.out)[device]

    def register(kernel, dtype):
        @ow.register_kernel(kernel, backend=device, dtypes=[dtype])
        def noting(xp, *inputs, **attrs):
            called.add((kernel, dtype))
            return by_the_cpu(kernel)(xp, *inputs, **attrs)

    called = set()
    listed = {(k, d) for k, dtypes in status()["dtypes"].items() for d in dtypes}
    for each in listed:
        register(*each)
    on_device = ow.tensor(x, device=device)
    result = ow.capture(PROGRAMS[name], on_device)(on_device)
    np.testing.assert_allclose(
        result.numpy(), PROGRAMS[name](ow.tensor(x)), 1e-10, 1e-12
    )
    assert called == listed and status()["needed"] == {}


@pytest.mark.parametrize("command", ["status", "generate", "verify"])
def test_a_backend_that_is_not_installed_is_told_so(cli, write, command):
    write("pyproject.toml", '[tool.opwright]\nbackend = "absent"\nout = "absent"')
    done = cli(command)
    assert done.status == 2 and "absent is not installed" in done.err


def test_a_complex_result_of_real_inputs_needs_the_real_part(cli, monkeypatch):
    transfers = lambda a, _: np.array(a).view(Foreign), np.array
    monkeypatch.setitem(BACKENDS, "bare", ow.Backend("bare", np, Foreign, *transfers))

    def needed(dtypes):
        options = "--backend", "bare", "--dtype", dtypes, "--format", "json"
        return json.loads(cli("status", "linspace", *options).out)["bare"]["needed"]

    assert "real" in needed("float32,complex64") and "real" not in needed("float32")
