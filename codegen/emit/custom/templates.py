"""Folders of templates that add outputs, or take the place of ours."""

from __future__ import annotations

import json
import runpy
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2

from opwright.codegen.emit.custom.model import Record, describe
from opwright.codegen.emit.custom.targets import TARGETS
from opwright.codegen.emit.layout import docstring
from opwright.codegen.emit.long_names import settled
from opwright.codegen.emit.modules import MARK, TEMPLATES, environment, render_ours
from opwright.codegen.emit.render import generated_files
from opwright.codegen.emit.scaffolds import scaffold_files
from opwright.codegen.model.resolved import Library
from opwright.codegen.model.spelling import string_literal

SUFFIX = ".j2"
CONTEXT = "context.py"


class TemplateError(Exception):
    """A template cannot be rendered. The message starts with its file and line."""


class Folder:
    """The templates below one folder, bound to one library."""

    def __init__(self, root: Path, library: Library, model: Record) -> None:
        self.root = root
        self.library = library
        self.model = model
        found = (p.relative_to(root) for p in root.rglob(f"*{SUFFIX}") if p.is_file())
        self.names = sorted(
            path.as_posix().removesuffix(SUFFIX)
            for path in found
            if path.parts[0] != TARGETS and not _is_partial(path.name)
        )
        ours = jinja2.PrefixLoader({"opwright": _loader(TEMPLATES)})
        self.environment = environment().overlay(
            loader=jinja2.ChoiceLoader([_loader(root), ours])
        )
        self.environment.filters = self.environment.filters | {
            "docstring": docstring,
            "quoted": string_literal,
            "json": json.dumps,
        }

    @cached_property
    def values(self) -> Record:
        """What every template here sees."""
        values = {"mark": MARK, "model": self.model}
        if (script := self.root / CONTEXT).is_file():
            with self._blaming(script):
                values |= runpy.run_path(str(script))["context"](self.library)
        return values

    def render(self, name: str, /, **values: Any) -> str:
        values = self.values | values
        with self._blaming(self.root / (name + SUFFIX)):
            return self.environment.get_template(name + SUFFIX).render(values)

    def outputs(self, name: str) -> Iterator[tuple[str, str]]:
        """The files that a template gives: one, or one for each op, less blank ones."""
        path = name.replace("{library}", self.library.name)
        cases: list[tuple[str, Record]] = [(path, {})]
        if "{op}" in name:
            ops = self.values["model"]["ops"]
            cases = [(path.replace("{op}", op["name"]), {"op": op}) for op in ops]
        for output, values in cases:
            if (text := self.render(name, **values)).strip():
                yield output, text

    @contextmanager
    def _blaming(self, entered: Path) -> Iterator[None]:
        """Turn whatever a user's code raises into its innermost line in this folder."""
        try:
            yield
        except Exception as error:
            root = self.root.absolute()
            frames = traceback.extract_tb(error.__traceback__)
            places = [(frame.filename, frame.lineno) for frame in frames]
            if isinstance(error, SyntaxError):
                places.append((error.filename or "", error.lineno))
            own = [p for p in places if Path(p[0]).absolute().is_relative_to(root)]
            path, line = own[-1] if own else (entered, 1)
            message = f"{type(error).__name__}: {error}"
            if isinstance(error, jinja2.TemplateError):
                is_absent = isinstance(error, jinja2.TemplateNotFound)
                message = f"no template {error}" if is_absent else str(error.message)
            raise TemplateError(f"{path}:{line}: error: {message}") from None


def _loader(folder: Path) -> jinja2.BaseLoader:
    return jinja2.FileSystemLoader(folder, encoding="utf-8-sig")


def _is_partial(name: str) -> bool:
    """`_macros.j2` serves other templates, but `__init__.py.j2` is an output."""
    return name.startswith("_") and not name.startswith("__")


def customised(
    library: Library,
    templates: Path | None,
    targets: Mapping[str, Path],
) -> tuple[dict[str, str], dict[str, str]]:
    """The generated files and the scaffolds, with a user's templates and targets."""
    files = generated_files(library)
    scaffolds = scaffold_files(library)
    model = describe(library)
    folders = {
        f"{name}/": Folder(root, library, model) for name, root in targets.items()
    }
    if templates:
        own = folders[""] = Folder(templates, library, model)
        ours = {path.stem for path in TEMPLATES.glob(f"*{SUFFIX}")}
        replaced = ours.intersection(own.names)
        own.names = [name for name in own.names if name not in ours]

        def either(name: str, /, **values: Any) -> str:
            renderer = own.render if name in replaced else render_ours
            return renderer(name, **values)

        if replaced:
            for plain, changed in (
                (files, generated_files(library, either)),
                (scaffolds, scaffold_files(library, either)),
            ):
                for path, text in changed.items():
                    if text != plain[path]:
                        plain[path] = _formatted(path, text, templates)
    for prefix, folder in folders.items():
        for name in folder.names:
            source = folder.root / (name + SUFFIX)
            for path, text in folder.outputs(name):
                if (path := prefix + path) in files:
                    message = f"another template already gives {path}"
                    raise TemplateError(f"{source}:1: error: {message}")
                if folder.values.get("formatted"):  # black is slow
                    files |= settled({path: text}, library)
                else:
                    files[path] = _formatted(path, text, source)
    for name in targets:
        if f"{name}/__init__.py" in files:  # so that `import acme.NAME` finds it
            scaffolds[f"{name}.py"] = (
                f'"""The {name} target of {library.name}."""\n\n'
                f"from {library.name}.generated.{name} import *  # noqa: F403\n"
            )
    return files, scaffolds


def _formatted(path: str, text: str, source: Path) -> str:
    if not path.endswith((".py", ".pyi")):
        return text
    import black

    try:
        compile(text, path, "exec", dont_inherit=True)
    except SyntaxError as error:
        shown = (error.text or "").strip()
        raise TemplateError(
            f"{source}: error: line {error.lineno} of its output {path} is not Python: "
            f"{error.msg}: {shown}"
        ) from None
    return black.format_str(text, mode=black.Mode(is_pyi=path.endswith("i")))
