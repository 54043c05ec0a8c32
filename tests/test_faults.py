"""Whatever writes files is killed, runs out of room, or meets another writer."""

import contextlib
import gc
import io
import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
from libraries import contents, opwright

import opwright as ow

# Children are forked, which is far quicker than starting them. They need no threads.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

STEPS = ("fsync", "link", "replace", "unlink")
NOBODY = 65534
STUB = "- {op: %s, args: (Tensor x), output: Tensor, infer_meta: {func: UnchangedInferMeta}, kernel: {func: %s}}"


def started(work, *arguments, first=lambda: None):
    """Do `work` in a process of its own, which exits with what that returns."""
    if child := os.fork():
        return child
    gc.disable()  # an inherited session of ONNX Runtime would wait for its threads
    status = 99
    try:
        first()
        status = work(*arguments) or 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def interrupted_at(step, number=signal.SIGKILL):
    """Have the process signal itself just before that change to the disk."""
    steps = itertools.count()

    def counted(function):
        def call(*arguments, **options):
            if next(steps) == step:
                os.kill(os.getpid(), number)
            return function(*arguments, **options)

        return call

    return lambda: [setattr(os, name, counted(getattr(os, name))) for name in STEPS]


def is_killed(step, work, *arguments):
    status = status_of(started(work, *arguments, first=interrupted_at(step)))
    assert status in (0, -signal.SIGKILL)
    return status != 0


def overtaken(step, slow, quick):
    """Pause `slow` at a step, and let `quick` go as far as it can meanwhile."""
    paused = started(slow, first=interrupted_at(step, signal.SIGSTOP))
    assert os.WIFSTOPPED(os.waitpid(paused, os.WUNTRACED)[1])
    other = started(quick)
    try:
        # It either ends, or waits for a lock.
        while not os.waitid(os.P_PID, other, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            waiting = Path("/proc/locks").read_text().partition("->")[2]
            if str(other) in waiting.split():
                break
            time.sleep(0.002)
    finally:
        os.kill(paused, signal.SIGCONT)
    assert status_of(paused) == status_of(other) == 0


needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it relies on /proc")


def with_room(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def as_a_user():
    """Permissions do not bind root."""
    if os.getuid() == 0:
        os.setuid(NOBODY)


@pytest.fixture
def public():
    """A folder that any user can reach and write to."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)


def refused(work, *arguments, naming):
    with pytest.raises(OSError) as caught:
        work(*arguments)
    assert caught.value.filename == str(naming)


def generate(folder, op):
    spec = folder / f"{op}.yaml"
    spec.write_text(STUB % (op, op))
    return opwright("generate", spec, "--out", folder / "acme")


@pytest.fixture
def project(tmp_path):
    """A library with work of the user's in it, and what it must become for `new`."""
    folder, whole = tmp_path / "project", tmp_path / "whole"
    folder.mkdir()
    assert generate(folder, "old") == 0
    for path in folder.glob("acme/kernels/*.py"):
        path.write_text(path.read_text() + "# mine\n")
    (folder / "acme/generated/notes.txt").write_text("mine")
    shutil.copytree(folder, whole)
    assert generate(whole, "new") == 0
    return folder, contents(whole)


def test_generate_recovers_from_a_kill_at_any_step(project, tmp_path):
    for step in itertools.count():
        folder = shutil.copytree(project[0], tmp_path / str(step))
        was_killed = is_killed(step, generate, folder, "new")
        assert generate(folder, "new") == 0 and contents(folder) == project[1]
        if not was_killed:
            break
    assert step > 10


def test_a_first_generate_recovers_from_a_kill_at_any_step(tmp_path):
    (whole := tmp_path / "whole").mkdir()
    assert generate(whole, "new") == 0
    for step in itertools.count():
        (folder := tmp_path / str(step)).mkdir()
        was_killed = is_killed(step, generate, folder, "new")
        assert generate(folder, "new") == 0 and contents(folder) == contents(whole)
        if not was_killed:
            break
    assert step > 10


def generate_fails(folder, reason):
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        assert generate(folder, "new") == 1
    assert f"{reason}: '{folder}/acme/generated/" in errors.getvalue()
    assert "opwright-tmp" not in errors.getvalue()


def test_generate_recovers_from_a_full_disk(project):
    folder, whole = project
    child = started(generate_fails, folder, "File too large", first=with_room(900))
    assert status_of(child) == 0
    assert generate(folder, "new") == 0 and contents(folder) == whole


def test_generate_recovers_from_a_read_only_folder(project, public):
    shutil.copytree(project[0] / "acme", public / "acme")
    (public / "acme/generated").chmod(0o555)
    child = started(generate_fails, public, "Permission denied", first=as_a_user)
    assert status_of(child) == 0
    assert contents(public / "acme") == contents(project[0] / "acme")
    (public / "acme/generated").chmod(0o755)
    assert generate(public, "new") == 0


@needs_linux
def test_two_generates_take_turns(project):
    folder, _ = project
    # A run lists the kernels that exist when it starts, so the other must add none.
    (folder / "acme/kernels/slow.py").write_text("def slow(xp, x): ...")
    overtaken(3, lambda: generate(folder, "slow"), lambda: generate(folder, "quick"))
    pages = [path.name for path in folder.glob("acme/generated/docs/ops/*")]
    check = "generate", folder / "quick.yaml", "--out", folder / "acme", "--check"
    assert pages == ["quick.md"] and opwright(*check) == 0


def test_a_failed_init_can_be_tried_again(tmp_path):
    command = "init", tmp_path / "acme"
    assert status_of(started(opwright, *command, first=with_room(10**5))) == 1
    assert not os.listdir(tmp_path)


def test_output_to_a_full_disk_is_a_clear_error(tmp_path):
    with open(tmp_path / "out", "w") as out:
        done = subprocess.run(
            [sys.executable, "-B", "-m", "opwright", "show", "add"],
            stdout=out,
            stderr=subprocess.PIPE,
            preexec_fn=with_room(10),
        )
    assert done.returncode == 1 and done.stderr.startswith(b"opwright: cannot write")


def program(first):
    """Its weights, and with them its file, differ for each number."""
    weights = ow.tensor(np.full(3000, first, "float32"))
    return ow.capture(lambda x: (x * weights * first).mean(), ow.TensorMeta([]))


SAVERS = {
    "save": (lambda p, path: p.save(path), ow.load),
    "onnx": (ow.to_onnx, ow.from_onnx),
    "onnx apart": (lambda p, at: ow.to_onnx(p, at, external_data=True), ow.from_onnx),
}


@pytest.fixture(params=SAVERS)
def saver(request):
    """Functions that write the program for a number, and read its square back."""
    write, read = SAVERS[request.param]
    return (
        lambda n, path: write(program(n), path) and None,
        lambda p: read(p)(1.0).item(),
    )


def test_a_killed_save_never_leaves_a_mixture(saver, tmp_path):
    (save, run), path = saver, tmp_path / "model"
    for step in itertools.count():
        save(2, path)
        is_pair = path.with_suffix(".data").exists()
        if not is_killed(step, save, 3, path):
            break
        assert run(path) in (4, 9) if path.exists() else is_pair
    assert step > 1 and run(path) == 9


@needs_linux
def test_a_save_killed_while_writing_leaves_nothing(saver, tmp_path):
    (save, _), path = saver, tmp_path / "model"
    save(2, path)
    before = contents(tmp_path)
    assert is_killed(0, save, 3, path) and contents(tmp_path) == before


@pytest.mark.parametrize("system", ["with nameless files", "without"])
def test_a_save_to_a_full_disk_changes_nothing(saver, system, tmp_path, monkeypatch):
    (save, _), path = saver, tmp_path / "model"
    if system == "without":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    save(2, path)
    before = contents(tmp_path)
    for room in 0, 5000, max(map(len, before.values())) - 1:
        child = started(
            lambda: refused(save, 3, path, naming=path), first=with_room(room)
        )
        assert status_of(child) == 0 and contents(tmp_path) == before


@needs_linux
def test_two_exports_never_mix_their_files(tmp_path):
    write, read = SAVERS["onnx apart"]
    path = tmp_path / "model"
    write(program(1), path)
    for step in range(7):
        slow, quick = (lambda n=n: write(program(n), path) and None for n in (2, 3))
        overtaken(step, slow, quick)
        assert read(path)(1.0).item() in (4, 9)


def test_a_read_only_file_is_not_replaced(saver, public):
    (save, run), path = saver, public / "model"
    save(2, path)
    path.chmod(0o444)
    child = started(lambda: refused(save, 3, path, naming=path), first=as_a_user)
    assert status_of(child) == 0 and run(path) == 4


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    small = ow.capture(ow.tanh, ow.TensorMeta([]))
    small.save(tmp_path / "file")
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        small.save(pipe)
        assert reader.read() == (tmp_path / "file").read_bytes() and pipe.is_fifo()


def test_a_save_keeps_links_permissions_and_long_names(tmp_path):
    real, link = tmp_path / ("n" * 255), tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    program(3).save(link)
    assert ow.load(real)(1.0).item() == 9 and real.stat().st_mode & 0o777 == 0o600
