"""A wheel and a git URL each give a package that works outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from libraries import ROOT

CHECK = """
import acme, opwright, importlib.util, sys
assert opwright.__file__.startswith(sys.prefix), opwright.__file__
assert not any(map(importlib.util.find_spec, ["codegen", "runtime", "generated"]))
x = opwright.tensor([[0.0]], requires_grad=True)
acme.pairwise_sq(acme.soft_clip(x), [[1.0]]).sum().backward()
assert x.grad.item() == -2
"""


def run(*command, **options):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree's files, as a commit of their own."""
    folder = tmp_path / "repository"
    listed = run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).split("\0")
    for name in filter(lambda name: name and os.path.lexists(ROOT / name), listed):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]:
        run(*git, *command, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_opwright_does_the_main_job(source, repository, tmp_path):
    pip, flags = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation"]
    origin = repository if source == "wheel" else f"git+{repository.as_uri()}"
    run(*pip, "wheel", *flags, "--no-cache-dir", "-w", tmp_path, origin)
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    run(
        *pip,
        "--python",
        python,
        "install",
        *flags,
        "--no-compile",
        *tmp_path.glob("*.whl"),
    )
    # Dependencies are borrowed to save a download. This does not bring in the checkout,
    # since the .pth files of a folder that is added like this are not read.
    [site] = tmp_path.glob("env/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    spec = ROOT / "tests/codegen/specs/examples.yaml"
    run(python.with_name("opwright"), "generate", spec, "--out", "acme", cwd=tmp_path)
    run(python, "-c", CHECK, cwd=tmp_path)
