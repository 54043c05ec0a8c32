import sys
from importlib import import_module
from unittest.mock import patch

import pytest

from opwright.runtime.core import backends, operands, widening
from opwright.runtime.core.library import forget_plans


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="use a real GPU")


@pytest.fixture(scope="module")
def cupy(request):
    """The CuPy behind the device `cuda`: the stand-in, or with `--gpu` the real one."""
    if request.config.getoption("--gpu", False):
        backends.backend_of("cuda")
        yield import_module("cupy")
        return
    real = pytest.importorskip("cupy", reason="CuPy has no build for this system")
    stand_ins = import_module("strict_cupy").MODULES
    with pytest.MonkeyPatch.context() as modules, patch.dict(backends.BACKENDS):
        for name, module in stand_ins.items():
            modules.setitem(sys.modules, name, module)
        backends.BACKENDS.pop("cuda", None)
        backends.backend_of("cuda")
        sys.modules["cupy"] = real  # its own code imports it
        yield stand_ins["cupy"]
    forget_plans()
    operands._constants.clear()
    widening._known.clear()


@pytest.fixture(scope="module")
def gpu(cupy):
    """The last GPU, which is not the current one if there are several."""
    return backends.as_device(f"cuda:{cupy.cuda.runtime.getDeviceCount() - 1}")


@pytest.fixture
def machine(request, cupy):
    """The stand-in's counts of waits, and of elements read by the host."""
    if request.config.getoption("--gpu", False):
        pytest.skip("only the stand-in counts")
    machine = import_module("strict_cupy").machine
    machine.waits = machine.read = 0
    return machine
