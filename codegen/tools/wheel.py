"""A wheel of the Opwright that is running, however it was installed.

Generated code fits only the generator that wrote it, and no package index need have
that one. So a new project takes it along.
"""

from __future__ import annotations

import base64
import hashlib
import io
import os
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import opwright
from opwright.codegen.project import STANDARD, UsageError

_WHEEL = "Wheel-Version: 1.0\nGenerator: opwright\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def running_wheel() -> tuple[str, bytes]:
    """The wheel's file name and its content."""
    try:
        installed = metadata.distribution(STANDARD)
    except metadata.PackageNotFoundError:
        raise UsageError("install Opwright first, with pip") from None
    stem = f"{STANDARD}-{installed.version}"
    info = f"{stem}.dist-info"
    files = dict(_package_files())
    for name in "METADATA", "entry_points.txt":
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    rows = [
        f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()
    ]
    files[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # with a fixed date, so always the same bytes
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()


def _package_files() -> Iterator[tuple[str, bytes]]:
    root = Path(opwright.__file__).parent
    # In a checkout the package's parts are links.
    for folder, below, names in os.walk(root, followlinks=True):
        below[:] = sorted(set(below) - {"__pycache__"})
        for path in sorted(Path(folder, name) for name in names):
            yield path.relative_to(root.parent).as_posix(), path.read_bytes()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
