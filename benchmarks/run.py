"""Run every benchmark, or those named: `python benchmarks/run.py eager startup`."""

import compileall
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def main(names: list[str]) -> int:
    # Users run with cached bytecode and with BLAS free to pick its own kernels.
    for name in "PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    for folder in "codegen", "runtime", "generated", "src":
        compileall.compile_dir(HERE.parent / folder, quiet=1)
    scripts = [HERE / f"bench_{name}.py" for name in names] or sorted(
        HERE.glob("bench_*.py")
    )
    # Each has a process of its own, so that none inherits another's threads or memory.
    return max(
        subprocess.run([sys.executable, script]).returncode for script in scripts
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
