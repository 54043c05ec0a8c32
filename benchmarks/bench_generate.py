"""Generation from cold, as a whole process into an empty folder, beside torchgen."""

import contextlib
import re
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from timing import process, table, verdict

ROOT = Path(__file__).resolve().parent.parent
PADDLE = ROOT.parent / "shared" / "paddle-yaml"
CORE = [
    PADDLE / f"{prefix}{kind}.yaml"
    for prefix in ("", "fused_", "inconsistent/dygraph_")
    for kind in ("ops", "backward")
]
SCRATCH = tempfile.TemporaryDirectory()
ENTRY = re.compile(r"^- (?:backward_op|op|func) *:", re.M)
NAME = re.compile(
    r"^((?:- op|- backward_op| +forward| +backward| +invoke| +func) *: *)", re.M
)


def entries(paths):
    return sum(len(ENTRY.findall(path.read_text())) for path in paths)


def cold(command, runs, statuses=(0,)):
    """The best of `runs`, each with a new output folder.

    All folders stay to the end, as some file systems are slow to reuse what was freed.
    """
    results = []
    for _ in range(runs):
        folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        results.append(process([sys.executable, *command(folder)], statuses))
        if not any(path.is_file() for path in folder.rglob("*")):
            raise RuntimeError("nothing was generated")
    return min(results)


def paddle(specs, runs):
    """Three of Paddle's entries name ops that do not exist, hence the status."""
    flags = "-m", "opwright", "generate", "--keep-going", "--out"
    timed = cold(lambda out: [*flags, out / "library", *specs], runs, (1,))
    return entries(specs), *timed


def standard_library():
    """All that `make generate` runs: the library with its targets, and the importers."""

    def command(folder):
        (folder / "opwright").mkdir()
        (folder / "opwright" / "runtime").symlink_to(ROOT / "runtime")
        return "-m", "opwright", "generate", "--out", folder / "opwright"

    def importer(specs, folder):
        own = folder / specs.parent.name
        own.mkdir()
        (own / "rules").symlink_to(specs.parent / "rules")
        package = f"opwright.runtime.importers.{own.name}"
        files = sorted(specs.glob("*.yaml"))
        return "-m", "opwright", "generate", *files, "--out", own, "--mappers", package

    folders = sorted(ROOT.glob("runtime/importers/*/specs"))
    commands = [command, *[partial(importer, specs) for specs in folders]]
    with contextlib.chdir(ROOT):
        seconds, megabytes = zip(*[cold(each, 5) for each in commands], strict=True)
    files = [*ROOT.glob("*.yaml"), *ROOT.glob("runtime/importers/*/specs/*.yaml")]
    return entries(files), sum(seconds), max(megabytes)


def torchgen():
    source = Path(find_spec("torchgen").origin).parent / "packaged" / "ATen"
    count = entries([source / "native" / "native_functions.yaml"])
    return count, *cold(
        lambda out: [
            "-m",
            "torchgen.gen",
            "-s",
            source,
            "-d",
            out,
            "--aoti-install-dir",
            out,
        ],
        2,
    )


def tenfold(folder):
    """Paddle's core ten times, each copy with its ops, kernels and rules renamed."""
    text = "\n".join(path.read_text() for path in CORE)
    paths = [folder / f"copy{number}.yaml" for number in range(10)]
    for number, path in enumerate(paths):
        path.write_text(NAME.sub(rf"\1c{number}_", text) if number else text)
    return paths


if __name__ == "__main__":
    if not PADDLE.is_dir():
        print(f"\nGeneration is not timed: Paddle's specs are not in {PADDLE}")
        sys.exit()
    runs = {
        "torchgen, its packaged YAML": torchgen(),
        "Opwright, Paddle's core": paddle(CORE, 7),
        "Opwright, ten times that": paddle(tenfold(Path(SCRATCH.name)), 2),
        "Opwright, the standard library": standard_library(),
    }
    rows = [(name, n, s, s / n * 1e3, mb) for name, (n, s, mb) in runs.items()]
    table("Generation", ("input", "entries", "s", "ms per entry", "peak MB"), rows)
    peer, core, large, standard = rows
    verdict("Speed per entry, against torchgen", [peer[3] / core[3]], 10)
    verdict("Peak MB on Paddle's core", [core[4]], 200, at_most=True)
    verdict("Time per entry at ten times the entries", [large[3] / core[3]], 1.2, True)
    verdict(
        "The standard library's time, against the core's",
        [standard[2] / core[2]],
        2,
        True,
    )
    sys.stdout.flush()  # removing so many files can take a while
    SCRATCH.cleanup()
