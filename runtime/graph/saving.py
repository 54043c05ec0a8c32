"""The file of a saved program: a header, a JSON description, and raw constants."""

from __future__ import annotations

import hashlib
import json
import os
import struct
import threading
from contextlib import suppress
from typing import BinaryIO

from opwright.runtime.core.errors import OpError
from opwright.runtime.graph.collector import few_full_collections
from opwright.runtime.graph.describing import describe, rebuild
from opwright.runtime.graph.nodes import ProgramError
from opwright.runtime.graph.program import Program
from opwright.runtime.graph.replacing import replacing

MAGIC = b"OPWRIGHT"
VERSION = 1
# The magic, the version, the bytes of JSON and of constants, and the SHA-256 of both.
_HEADER = struct.Struct("<8sIQQ32s")
_OVERLAPPED = 2**20  # bytes, from which a second thread repays its start


@few_full_collections
def save(program: Program, path: str | os.PathLike[str]) -> None:
    """Replace the file at `path` at once, or leave it as it was."""
    description, constants = describe(program)
    text = json.dumps(description, separators=(",", ":"), check_circular=False)
    parts = [memoryview(text.encode()), *constants]
    with replacing(path) as [file]:
        if sum(map(len, parts)) < _OVERLAPPED or not os.path.isfile(file.fileno()):
            file.writelines([_header(parts), *parts])
        else:
            _write_while_summing(file, parts)


def _write_while_summing(file: BinaryIO, parts: list[memoryview]) -> None:
    """The checksum takes as long as the disk does, so another thread finds it."""
    found: list[bytes] = []
    helper = threading.Thread(target=lambda: found.append(_header(parts)))
    with suppress(RuntimeError):  # at exit, Python may start no thread
        helper.start()
    file.writelines([bytes(_HEADER.size), *parts])
    file.seek(0)
    os.fsync(file.fileno())
    if helper.is_alive():
        helper.join()
    file.write(found[0] if found else _header(parts))


def _header(parts: list[memoryview]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    sizes = len(parts[0]), sum(map(len, parts[1:]))
    return _HEADER.pack(MAGIC, VERSION, *sizes, digest.digest())


@few_full_collections
def load(path: str | os.PathLike[str]) -> Program:
    """The program that `Program.save` wrote. Loading runs no code from the file.

    It imports nothing either, so import the libraries of its ops first.
    """
    try:
        text, data = _read(path)
        program = rebuild(json.loads(text), data)
        program.verify()
    except OpError as error:
        raise ProgramError(f"cannot load {os.fspath(path)}: {error}") from None
    except MemoryError:
        raise ProgramError(
            f"cannot load {os.fspath(path)}: it needs more memory than there is"
        ) from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ProgramError(
            f"cannot load {os.fspath(path)}: its description is malformed "
            f"({type(error).__name__}: {error})"
        ) from None
    return program


def _read(path: str | os.PathLike[str]) -> tuple[bytes, bytes]:
    with open(path, "rb") as file:
        header = file.read(_HEADER.size)
        if not MAGIC.startswith(header[: len(MAGIC)]):
            raise ProgramError("it is not a saved program")
        if len(header) < _HEADER.size:
            raise ProgramError("it is cut short")
        _, version, text_size, data_size, expected = _HEADER.unpack(header)
        if version != VERSION:
            raise ProgramError(
                f"it has format version {version}, and this Opwright reads version "
                f"{VERSION}; upgrade Opwright"
            )
        size, found = (
            _HEADER.size + text_size + data_size,
            os.fstat(file.fileno()).st_size,
        )
        if found != size:
            problem = "cut short" if found < size else "corrupt"
            raise ProgramError(f"it is {problem}: it has {found} bytes, not {size}")
        text, data = file.read(text_size), file.read(data_size)
    digest = hashlib.sha256(text)
    digest.update(data)
    if digest.digest() != expected:
        raise ProgramError("it is corrupt: its checksum does not match")
    return text, data
