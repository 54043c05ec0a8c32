"""Users' templates and targets, and what the writer does with their outputs."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from libraries import ROOT, contents

SPEC = """
- {op: double, args: (Tensor x), output: Tensor, formula: x + x}
- op: shift
  doc: 'Says "{{ 1 + 1 }}" \\ twice.'
  args: (Tensor x, float by = 1.5)
  output: Tensor
  formula: x + by
"""
NAMES = "{% for op in model.ops %}{{ op.name }} {% endfor %}\n"
OUT = Path("acme/generated")


@pytest.fixture(autouse=True)
def project(cli, write):
    write("ops.yaml", SPEC)
    settings = 'specs = ["ops.yaml"]\nout = "acme"\ntemplates = "t"\n'
    write("pyproject.toml", f"[tool.opwright]\n{settings}")
    Path("t").mkdir()


def test_templates_add_outputs(cli, write):
    write("t/_names.j2", NAMES)
    write("t/{library}.txt.j2", "{% include '_names.j2' %}{{ answer }}")
    write(
        "t/context.py", "def context(library):\n    return {'answer': len(library.ops)}"
    )
    write("t/each/{op}.txt.j2", "{% if op.attrs %}{{ op.attrs[0].default }}{% endif %}")
    write("t/more/__init__.py.j2", "DOCS = [ {{ model.ops[1].doc | quoted }} ]")
    assert cli("generate").status == 0
    assert (OUT / "acme.txt").read_text() == "double shift 2"
    assert contents(OUT / "each") == {"shift.txt": b"1.5"}
    code = (OUT / "more/__init__.py").read_text()
    assert code == """DOCS = ['Says "{{ 1 + 1 }}" \\\\ twice.']\n"""
    assert not (OUT / "_names").exists()


def test_a_template_replaces_ours(cli, write):
    write(
        "t/page.md.j2", "{% include 'opwright/page.md.j2' %}Of {{ model.library }}.\n"
    )
    write("t/package.py.j2", "VERSION=( 2 )")
    assert cli("generate").status == 0
    page = (OUT / "docs/ops/shift.md").read_text()
    assert "# `shift`" in page and page.endswith("Of acme.\n")
    assert (OUT / "__init__.py").read_text() == "VERSION = 2\n"
    assert not (OUT / "page.md").exists()


def test_check_covers_templates_and_their_outputs(cli, write):
    write("t/names.txt.j2", NAMES)
    assert (cli("generate").status, cli("generate", "--check").status) == (0, 0)
    write("t/names.txt.j2", "other\n")
    stale = cli("generate", "--check")
    assert stale.status == 1 and "+other" in stale.out
    assert cli("generate").status == 0 and (OUT / "names.txt").read_text() == "other\n"
    write(OUT / "names.txt", "edited\n")
    assert "-edited" in cli("generate", "--check").out


def test_an_output_without_the_mark_goes_only_if_it_is_as_we_wrote_it(cli, write):
    for name in "deep/er/same", "edited":
        write(f"t/{name}.j2", NAMES)
    cli("generate")
    write(OUT / "edited", "mine")
    refused = cli("generate")
    assert refused.status == 1 and "edited is in the way" in refused.err
    for template in list(Path("t").rglob("*.j2")):
        template.unlink()
    assert cli("generate").status == cli("generate", "--check").status == 0
    assert (OUT / "edited").read_text() == "mine" and not (OUT / "deep").exists()


def test_an_output_does_not_replace_a_users_file(cli, write):
    write(OUT / "notes.txt", "mine")
    write("t/notes.txt.j2", NAMES)
    assert cli("generate").status == 1
    assert contents(Path("acme")) == {"generated/notes.txt": b"mine"}


@pytest.mark.parametrize(
    "name", ["..", "a/..", "..\\x", "a\nb", "MANIFEST", "link/x", "interface.json"]
)
def test_an_output_cannot_leave_its_folder_or_take_anothers_place(cli, write, name):
    Path("elsewhere").mkdir()
    OUT.mkdir(parents=True)
    (OUT / "link").symlink_to("../../elsewhere")
    write(f"t/{name}.j2", "text")
    assert cli("generate").status == 1
    assert os.listdir("acme") == ["generated"] and os.listdir(OUT) == ["link"]
    assert not os.listdir("elsewhere")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.j2", "\n{% if %}", r"t/a.j2:2: error: Expected an expression"),
        ("a.j2", "\n\n{{ model.opps }}", r"t/a.j2:3: error: .*opps"),
        ("a.j2", "\n{{ 1 / 0 }}", r"t/a.j2:2: error: ZeroDivisionError"),
        (
            "a.j2",
            "{% include '_bad.j2' %}",
            r"t/_bad.j2:2: error: 'nobody' is undefined",
        ),
        ("a.j2", "\n{% include '../ops.yaml' %}", r"t/a.j2:2: error: no template"),
        ("a.j2", "{% include 'a.j2' %}", r"t/a.j2:1: error: RecursionError"),
        ("page.md.j2", "\n{{ page.nothing }}", r"t/page.md.j2:2: error: .*nothing"),
        ("a.py.j2", "x = 1\ndef (", r"t/a.py.j2: error: line 2 of its output a.py"),
        (
            "context.py",
            "\ndef context(_): return 1 / 0",
            r"t/context.py:2: error: Zero",
        ),
        ("context.py", "\ndef (", r"t/context.py:2: error: SyntaxError"),
    ],
)
def test_an_error_names_the_line(cli, write, name, text, expected):
    write("t/_bad.j2", "\n{{ nobody }}")
    write("t/fine.j2", "fine")
    write(f"t/{name}", text)
    done = cli("generate")
    assert done.status == 1 and re.match(expected, done.err), done.err
    assert not Path("acme").exists()


def test_targets_are_rendered_on_request(cli, write, tmp_path):
    write("t/targets/mine/names.txt.j2", NAMES)
    write("site/plugin/__init__.py", "")
    write("site/plugin/count.txt.j2", "{{ model.ops | length }}")
    write("site/plugin-1.dist-info/METADATA", "Name: plugin\nVersion: 1\n")
    write(
        "site/plugin-1.dist-info/entry_points.txt",
        "[opwright.targets]\ntheirs = plugin",
    )
    sys.path.append(str(tmp_path / "site"))
    assert cli("generate", "--target", "mine,theirs", "--target", "schema").status == 0
    assert (OUT / "mine/names.txt").read_text() == "double shift "
    assert (OUT / "theirs/count.txt").read_text() == "2"
    assert (OUT / "schema/keys.md").exists()
    write("pyproject.toml", Path("pyproject.toml").read_text() + 'targets = ["mine"]')
    assert cli("generate").status == 0
    assert (OUT / "mine").exists() and not (OUT / "theirs").exists()
    wrong = cli("generate", "--target", "their")
    assert wrong.status == 2 and "did you mean theirs?" in wrong.err
    assert cli("generate", "--target", "../t").status == 2


def test_every_field_of_the_model_is_documented(cli):
    op = json.loads(cli("dump", ROOT / "examples/acme/ops.yaml").out)["ops"][2]
    op["attrs"] = json.loads(cli("dump").out)["ops"][1]["attrs"]
    nested = [op[key][0] for key in ("inputs", "attrs", "outputs", "kernels")]
    page = (ROOT / "docs/templates.md").read_text()
    assert [
        name for each in (op, *nested) for name in each if f"`{name}`" not in page
    ] == []


def test_plain_generate_loads_nothing_for_other_commands():
    code = """if True:
        import sys
        from opwright.codegen.cli.main import main
        main(["generate", "ops.yaml", "--out", "acme"])
        print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    lazy = (
        r"opwright\.(codegen\.(tools|emit\.custom)|runtime)|numpy|importlib\.metadata"
    )
    # Wrappers and the runtime spell a key alike, by one module that imports no other.
    shared = [f"opwright.runtime{part}" for part in ("", ".core", ".core.spelling")]
    assert "jinja2" in loaded
    assert [name for name in sorted(loaded) if re.match(lazy, name)] == shared
