"""Tensors on a GPU: making, moving, sharing and changing them."""

import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.core import backends
from opwright.runtime.core.library import forget_plans
from opwright.runtime.core.storage import wrap
from opwright.runtime.cuda.backend import load
from opwright.runtime.verify import Status, verify
from opwright.runtime.verify.checks import CHECKS


def on(cupy, gpu):
    return cupy.cuda.Device(int(gpu.partition(":")[2] or 0))


def test_there_and_back(gpu):
    x = ow.tensor([1.0, 2.0], requires_grad=True)
    y = x.to(gpu) * 3
    assert y.device == gpu and f"device='{gpu}'" in repr(y)
    y.to("cuda:0").to("cpu").sum().backward()
    assert (x.grad.device, x.grad.tolist()) == ("cpu", [3, 3])
    copy = pickle.loads(pickle.dumps(y.detach()))
    assert (copy.device, copy.tolist()) == (gpu, [3, 6])


def test_nothing_moves_between_gpus_by_way_of_the_host(machine):
    x = ow.tensor(np.arange(6).reshape(2, 3), device="cuda").T
    moved = [x.to("cuda:1"), ow.tensor(x, "float32", "cuda:1"), ow.tensor(x)]
    assert machine.read == 0
    assert [each._data.device.id for each in moved] == [1, 1, 0]
    assert all(each.tolist() == [[0, 3], [1, 4], [2, 5]] for each in moved)


class Lender:
    """Another library's array."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.mark.parametrize("lend", [Lender, lambda array: array])
def test_arrays_are_shared_or_copied_where_they_are(cupy, gpu, lend):
    with on(cupy, gpu):
        array = cupy.arange(3, dtype="float32")
    shared = [ow.asarray(lend(array)), ow.from_dlpack(lend(array))]
    copied = [ow.tensor(lend(array)), ow.asarray(lend(array), "int32")]
    assert (shared[0] + lend(array)).tolist() == [0, 2, 4]
    with on(cupy, gpu):
        array += 1
    assert {each.device for each in shared + copied} == {gpu}
    assert [each.tolist() for each in shared] == [[1, 2, 3]] * 2
    assert [each.tolist() for each in copied] == [[0, 1, 2]] * 2
    assert ow.asarray(lend(array), device="cpu").numpy().tolist() == [1, 2, 3]


def test_sharing_reads_nothing(cupy, gpu, machine):
    x = ow.ones([3], "float32", gpu)
    array = cupy.from_dlpack(x)
    for make in ow.asarray, ow.from_dlpack, ow.tensor:
        assert make(array).device == make(x).device == gpu
    assert machine.waits == 0


def test_a_gradient_keeps_its_copy_of_shared_memory(cupy, gpu):
    x, lent = ow.tensor([1.0], None, gpu, True), ow.tensor([2.0], device=gpu)
    array = cupy.from_dlpack(lent)
    y = (x * lent).sum()
    with on(cupy, gpu):
        array += 5
    y.backward()
    assert (x.grad.tolist(), lent.tolist()) == ([2], [7])


def test_writes_reach_views(gpu):
    x = ow.zeros([2, 3], "float32", gpu)
    row, flat = x[1], x.T.reshape([6])
    row += 1
    x[0, [0, 2]] = 5.0
    x[x > 4] = 7.0
    flat[2] = 9.0
    assert x.tolist() == [[7, 9, 7], [1, 1, 1]] and flat.tolist() == [7, 1, 9, 1, 7, 1]
    assert 9 in x and 8 not in x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ow.pool2d(x, 3, 2, 1),
        lambda x: ow.pool2d(x, 3, pooling_type="avg", adaptive=True),
        lambda x: ow.max_pool2d_with_index(x, 2, 2)[0],
        lambda x: ow.resize(x, [5, 11]),
        lambda x: ow.resize(x, [5, 11], mode="nearest"),
        lambda x: ow.topk(x, 2)[0],
        lambda x: ow.argsort(x)[0],
        lambda x: ow.grid_sample(x, x[..., :2]),
        lambda x: ow.pad3d(x[None], [1] * 6, "reflect"),
    ],
)
def test_a_gradient_at_an_ops_own_indices_does_not_wait(function, gpu, machine):
    x = ow.gaussian([2, 2, 8, 8], place=gpu)
    x.requires_grad = True
    for _ in range(12):  # enough for formulas to be staged
        function(x).sum().backward()
        ow.grad(lambda x: function(x).sum())(x.detach())
    assert machine.waits == 0


def test_training_waits_for_nothing(gpu, machine):
    ow.seed(0)
    images = ow.gaussian([4, 2, 8, 8], place=gpu)
    weights = [ow.gaussian(s, std=0.1, place=gpu) for s in ([3, 2, 3, 3], [27, 5])]

    def loss(weights):
        x = ow.pool2d(ow.gelu(ow.conv2d(images, weights[0])), 2, 2, pooling_type="avg")
        x = ow.dropout(ow.layer_norm(x.reshape([4, 27])), None, 0.1)
        return -ow.log_softmax(x @ weights[1])[:, 0].mean()

    losses = []
    for _ in range(12):  # enough for formulas to be staged
        value, slopes = ow.value_and_grad(loss)(weights)
        losses.append(ow.topk(value[None])[0])
        for weight, slope in zip(weights, slopes, strict=True):
            weight -= 0.1 * slope
    assert machine.waits == 0
    assert losses[-1].item() < losses[0].item()


def test_a_program_reads_no_array(cupy, gpu, machine):
    with on(cupy, gpu):
        scale = ow.asarray(cupy.ones(50, "float32"))
    x, y = ow.ones([2, 50], "float32", gpu)
    program = ow.capture(lambda x, y: x.add_(y * scale), x.meta, y.meta)
    program(x, y)
    assert machine.read <= 1
    assert x.tolist() == [2] * 50


@pytest.mark.parametrize(
    "name", ["multiply", "pool2d", "index_put", "gaussian", "topk"]
)
def test_transforms_and_programs(gpu, machine, name):
    # The stand-in cannot run the CUDA C that `jit` writes.
    checks = [check for check in CHECKS if check.name != "compiled"]
    outcomes = verify(name, device=gpu, checks=checks)
    assert [each.detail for each in outcomes if each.status is Status.FAILED] == []
    assert Status.PASSED in {each.status for each in outcomes}


def test_devices_do_not_mix(gpu):
    x = ow.ones([2], "float32", gpu)
    others = {"cpu", "cuda"} - {gpu}
    for other in np.ones(2), *[x.to(device) for device in others]:
        with pytest.raises(ow.DeviceError, match=f"different devices: x on {gpu} and"):
            x + other
    with pytest.raises(ow.DeviceError, match=r"not copied to the host.*numpy\(\)"):
        np.asarray(x)
    with pytest.raises(ow.DeviceError, match="unknown device 'cuda:99'; the last is"):
        x.to("cuda:99")


def test_a_dtype_that_cupy_lacks(machine, monkeypatch):
    lacking = backends.backend_of("cuda")._replace(lacks=("bfloat16",))
    monkeypatch.setitem(backends.BACKENDS, "cuda", lacking)
    x = ow.ones([11], "float32", "cuda")
    for make in (
        lambda: x.to(dtype="bfloat16"),
        lambda: ow.tensor(x, "bfloat16"),
        lambda: ow.tensor([1], "bfloat16", "cuda"),
    ):
        with pytest.raises(ow.DTypeError, match="cuda has no bfloat16"):
            make()


@pytest.mark.parametrize(
    ("module", "problem"),
    [
        (None, r"CuPy, which is not installed; pip install 'opwright\[cuda\]'"),
        (SimpleNamespace(__version__="13.6.0"), "CuPy 14 or later, not 13.6.0"),
    ],
)
def test_without_cupy(monkeypatch, module, problem):
    monkeypatch.delitem(backends.BACKENDS, "cuda", raising=False)
    monkeypatch.setitem(sys.modules, "cupy", module)
    with pytest.raises(ow.DeviceError, match=problem):
        ow.tensor([1.0], device="cuda")


def test_the_real_cupy_without_a_gpu(monkeypatch):
    real = pytest.importorskip("cupy", reason="CuPy has no build for this system")
    if real.cuda.is_available():
        pytest.skip("there is a GPU")
    monkeypatch.delitem(backends.BACKENDS, "cuda", raising=False)
    with pytest.raises(ow.DeviceError, match="needs an NVIDIA GPU and its driver"):
        ow.tensor([1.0]).to("cuda")


def test_the_real_cupy_fits_the_backend(monkeypatch):
    """Views and addresses need no GPU, so here they are the real ones."""
    real = pytest.importorskip("cupy", reason="CuPy has no build for this system")
    monkeypatch.setattr(real.cuda.runtime, "getDeviceCount", lambda: 1)
    monkeypatch.setitem(backends.BACKENDS, "cuda", load())
    forget_plans()
    memory = real.cuda.MemoryPointer(real.cuda.UnownedMemory(4096, 48, None, 0), 0)
    array = real.ndarray((3, 4), "float32", memory)
    backend = backends.backend_of("cuda")
    x = wrap(array, ow.TensorMeta((3, 4), "float32", "cuda"))
    even, odd = x[:, ::2]._data, x.T[1::2].unsqueeze(0)._data
    assert type(odd) is real.ndarray and odd.shape == (1, 2, 3)
    assert backend.may_share_memory(even, odd) and not backend.lacks
    assert backend.xp.shares_memory(array, odd)
    assert not backend.xp.shares_memory(even, odd)
    forget_plans()
