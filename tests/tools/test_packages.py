"""The examples, installed as users would install them."""

import re
import shutil

import pytest
from libraries import PADDLE_CORE, ROOT, needs_paddle_specs

pytestmark = pytest.mark.xdist_group("examples")


@pytest.fixture
def run(examples, shell, tmp_path):
    def run(script, cwd=tmp_path, **options):
        return shell(script, cwd, examples / "site", **options)

    return run


def test_their_own_tests_pass(examples, run):
    out = run(f"python -m pytest -q {examples}/acme/tests {examples}/backend/tests")
    assert re.search(r"\n\d+ passed in", out)


def test_the_installed_library_verifies_and_shows(run):
    out = run("opwright verify --package acme --backend cpu --strict haar roughness")
    assert "0 failed" in out
    out = run("opwright show acme.roughness")
    assert re.search(r"Spec .*acme/ops.yaml:\d+", out)
    assert re.search(r"Decomposition +acme.steps\n +acme.energy\n +multiply\n", out)
    assert re.search(r"Backends +cpu: derived\n +sim: missing", out)


def test_a_library_imports_another(run, write):
    write(
        "pyproject.toml",
        '[tool.opwright]\nspecs = ["o.yaml"]\nout = "top"\nimports = ["acme"]',
    )
    write(
        "o.yaml",
        "- {op: rms, args: (Tensor x), output: Tensor, formula: sqrt(energy(x))}",
    )
    code = "import top, opwright as ow; print(top.rms(ow.tensor([1, 7.], device='cpu')).item())"
    out = run(f'opwright generate; python -c "{code}"; opwright show energy')
    assert "\n5.0\nacme.energy(" in out
    out = run("mv o.yaml top; rm pyproject.toml; python -m opwright show top.rms")
    assert re.search(r"Decomposition +acme.energy\n", out)


def test_the_backend_has_what_it_set_out_to_have(examples, run):
    out = run("opwright generate --check; opwright status", examples / "backend")
    assert "is fresh" in out and "0 kernels still needed" in out
    assert re.search(r"\ntanh +float32, float64 +kernel\n", out)
    assert re.search(r"\nsoftmax +float32, float64 +derived\n", out)


def test_verify_tests_the_backend(examples, run, tmp_path):
    out = run("opwright verify tanh relu split", examples / "backend")
    assert "split_grad on sim" in out and " 0 failed, 0 could not be made" in out
    shutil.copytree(examples / "backend", tmp_path / "faulty")
    kernels = tmp_path / "faulty/src/opwright_sim/kernels/arithmetic.py"
    kernels.write_text(kernels.read_text().replace("np.maximum", "np.fmax"))
    out = run("opwright verify relu", tmp_path / "faulty", status=1)
    assert "relu fails the reference check" in out


def test_generate_scaffolds_the_kernels_that_are_needed(examples, run, tmp_path):
    project = tmp_path / "partial"
    shutil.copytree(examples / "backend", project)
    kernels = project / "src/opwright_sim/kernels"
    source = kernels / "arithmetic.py"
    source.write_text(source.read_text().replace('@kernel("max")', "@id"))
    before = set(kernels.glob("*.py"))
    call = """PYTHONPATH=src:$PYTHONPATH python -c "import opwright as ow
print(ow.softmax(ow.tensor([3.0, 3.0], device='sim')).tolist())" """

    assert "missing: " in run("opwright generate --check", project, status=1)
    out = run("opwright generate; opwright status max softmax", project)
    assert re.search(r"\nmax .* stub\n(.*\n)+softmax .* missing\n", out)
    assert "1 kernel still needed" in out and "max(2)" in out
    assert set(kernels.glob("*.py")) - before == {kernels / "max.py"}
    assert "write it in opwright_sim/kernels/max.py" in run(call, project, status=1)

    stub = (kernels / "max.py").read_text()
    body = "return xp.launch(lambda x: x.max(axis, keepdims=keepdim), x)\n"
    (kernels / "max.py").write_text(stub[: stub.index("raise ")] + body)
    assert "[0.5, 0.5]" in run(f"opwright generate --check; {call}", project)


def test_entry_points_are_read_only_for_an_unknown_device(run):
    code = """import sys, opwright as ow
ow.tanh(ow.tensor([1.0], device='cpu'))
assert not {'importlib.metadata', 'opwright_sim'} & set(sys.modules)
ow.tensor(1.0, device='tpu')"""
    out = run(f'python -c "{code}"', status=1)
    assert re.search("unknown device 'tpu'; the backends are: cpu, .*sim", out)


def test_a_broken_backend_hides_no_other(run, write):
    write("bad-1.dist-info/METADATA", "Name: bad\nVersion: 1\n")
    write("bad-1.dist-info/entry_points.txt", "[opwright.backends]\nbad = absent:B\n")
    out = run("python -m opwright status add")
    assert "cannot load the backend bad from absent:B" in out and "\nsim: " in out
    run("python -m opwright status add --backend bad", status=2)


@needs_paddle_specs
@pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++")
def test_a_header_for_all_of_paddle_compiles(cli, shell, tmp_path):
    example = ROOT / "examples/cpp"
    templates = "--templates", example / "templates"
    done = cli("generate", *PADDLE_CORE, "--out", "ops", *templates, "--keep-going")
    count = int(re.search(r"(\d+) ops", done.out)[1])
    flags = "-std=c++17 -Wall -Werror -I ops/generated"
    out = shell(f'g++ {flags} -I "$E" "$E/main.cpp"; ./a.out', tmp_path, E=str(example))
    assert count >= 960 and out == f"{count} kernels\nscale: 6\nno kernel tanh\n"
