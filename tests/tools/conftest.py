import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest
from libraries import ROOT, opwright


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        return Outcome(opwright(*arguments), *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def write(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(textwrap.dedent(text), encoding="utf-8")

    return write


@pytest.fixture(scope="session")
def shell():
    """Runs a script in which `python`, `pip` and `opwright` are this environment's."""

    def run(script, cwd, *paths, status=0, **variables):
        paths = [*map(str, paths), os.environ.get("PYTHONPATH", "")]
        environment = os.environ | variables
        environment |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            # Nothing is downloaded. To pip, "0" here means no build isolation.
            "PIP_NO_INDEX": "1",
            "PIP_NO_DEPS": "1",
            "PIP_NO_BUILD_ISOLATION": "0",
            "PIP_COMPILE": "0",
        }
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(
            command, cwd=cwd, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture(scope="session")
def examples(tmp_path_factory, shell):
    """Copies of the example library and backend, both installed in `site`."""
    folder = tmp_path_factory.mktemp("examples")
    ignored = shutil.ignore_patterns("generated", "__pycache__")
    for name in "acme", "backend":
        shutil.copytree(ROOT / "examples" / name, folder / name, ignore=ignored)
    shell("(cd acme; opwright generate); pip install -t site ./acme ./backend", folder)
    return folder
