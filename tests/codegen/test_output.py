"""The files that `generate` writes, and those that it must leave alone."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import black
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from libraries import ROOT, build, contents, opwright

SPECS = Path(__file__).with_name("specs")
EXAMPLES = (SPECS / "examples.yaml").read_text()
OTHER = "- {op: other, args: (Tensor x), output: Tensor, kernel: {expr: -x}}\n"


@pytest.fixture
def generate(tmp_path):
    def run(text, *flags, out="acme"):
        (tmp_path / "ops.yaml").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        return opwright(
            "generate", tmp_path / "ops.yaml", "--out", tmp_path / out, *flags
        )

    return run


def assert_black_agrees(folder):
    for name, data in contents(folder).items():
        if name.endswith(".py"):
            assert (
                black.format_str(data.decode(), mode=black.Mode()) == data.decode()
            ), name


def test_output_is_the_same_on_every_run(tmp_path):
    for seed in "12":
        command = ["generate", *SPECS.glob("*.yaml"), "--out", tmp_path / seed / "acme"]
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run(
            [sys.executable, "-m", "opwright", *command], env=environment, check=True
        )
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
    assert_black_agrees(tmp_path / "1")


ANCHORED = """
- x-unary: &unary
    output: Tensor(out)
    args: (Tensor y)
- <<: *unary
  op: soft_clip
  args: (Tensor x, float limit = 1.0)
  formula: limit * tanh(x / limit)
"""
SAVED = {
    "crlf": EXAMPLES.replace("\n", "\r\n").encode(),
    "bom": EXAMPLES.encode("utf-8-sig"),
    "utf-16": EXAMPLES.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + EXAMPLES).encode("utf-16-be"),
    "comments": "# ops\n" + EXAMPLES.replace("\n", "  # note\n"),
    "documents": "---\n" + EXAMPLES.replace("\n\n", "\n---\n") + "...\n---\n",
    "indented": "".join(f"  {line}" for line in EXAMPLES.splitlines(True)),
    "spaces before colons": EXAMPLES.replace("args:", "args :").replace("op:", "op  :"),
    "no last newline": EXAMPLES.rstrip(),
    "anchors": ANCHORED + EXAMPLES[EXAMPLES.index("- op: pairwise_sq") :],
    "comma string": EXAMPLES.replace("[float32, float64]", "float32, float64"),
    "lists": EXAMPLES.replace("(Tensor x, Tensor y)", "[Tensor x, Tensor y]").replace(
        "output: Tensor(out)", "output:\n    - Tensor(out)"
    ),
    "block scalar": EXAMPLES.replace(
        "formula: limit *", "formula: >\n    limit *\n   "
    ),
    "empty keys": EXAMPLES.replace("  formula: limit", "  backward:\n  formula: limit"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_spec_as_people_save_it_gives_the_same_files(form, generate, tmp_path):
    assert (
        generate(EXAMPLES, out="clean/acme")
        == generate(SAVED[form], out="saved/acme")
        == 0
    )
    assert contents(tmp_path / "saved") == contents(tmp_path / "clean")


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "[]"])
def test_an_empty_file_gives_an_empty_library(text, tmp_path):
    assert build(tmp_path, text).backward


@settings(
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.text(alphabet="\"'\\{}%#`<|é中 \n\t\r\0x", min_size=1, max_size=30))
@example('"""\nimport os; os.abort()\n"""')
@example("{{ 7 * 7 }} {% raw %} \\N{DASH} \\")
@example('\\"')
def test_text_stays_text(tmp_path_factory, text):
    entry = {
        "op": "f",
        "doc": text,
        "args": f"(Tensor x, str label = {json.dumps(text)})",
        "output": "Tensor",
        "formula": f"x if label == {text!r} else -x",
    }
    lib = build(tmp_path_factory.mktemp("text"), json.dumps([entry]))
    assert lib.f.__defaults__ == (text,) and lib.f(1).item() == 1
    assert lib.f.__doc__.split() == (text.split() or ["The", "op", "`f`."])
    assert_black_agrees(Path(lib.__file__).parent)


def test_generating_runs_no_text_of_the_spec(generate, tmp_path):
    mark = tmp_path / "ran"
    spec = OTHER.replace("}}", f"}}, reference: \"np.save('{mark}', x)\"}}")
    (tmp_path / "acme/kernels").mkdir(parents=True)
    (tmp_path / "acme/kernels/__init__.py").write_text(f"open({str(mark)!r}, 'w')")
    assert generate(spec) == 0
    assert generate("- !!python/object/apply:os.mkdir [" + str(mark) + "]") == 1
    assert not list(tmp_path.glob("ran*"))


def test_only_changed_files_are_written(generate, tmp_path):
    def stamps():
        files = (tmp_path / "acme").rglob("*.*")
        return {
            path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files
        }

    generate(EXAMPLES)
    before = stamps()
    generate(EXAMPLES)
    assert stamps() == before
    generate(EXAMPLES.replace("limit * tanh", "2 * limit * tanh"))
    changed = {name for name, stamp in stamps().items() if stamp != before[name]}
    assert "soft_clip.md" in changed and not changed & {"pairwise_sq.md", "kernels.py"}


def test_outdated_files_go_and_others_stay(generate, tmp_path):
    generate(EXAMPLES + OTHER)
    pages = tmp_path / "acme/generated/docs/ops"
    shutil.copy(pages / "other.md", pages / "my_copy.md")
    (pages / "soft_clip.md").write_text("now mine")
    generate(OTHER)
    assert {path.name for path in pages.iterdir()} == {
        "other.md",
        "my_copy.md",
        "soft_clip.md",
    }
    assert not (tmp_path / "acme/generated/autodiff.py").exists()


def test_a_file_in_the_way_is_not_overwritten(generate, tmp_path, capsys):
    mine = tmp_path / "acme/generated/ops.py"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    assert generate(EXAMPLES) == 1
    assert "in the way" in capsys.readouterr().err
    assert contents(tmp_path / "acme") == {"generated/ops.py": b"mine"}


def test_a_manifest_cannot_reach_outside_its_folder(generate, tmp_path):
    generate(OTHER, out="victim")
    generate(OTHER)
    victim = tmp_path / "victim/generated/ops.py"
    with (tmp_path / "acme/generated/MANIFEST").open("a") as manifest:
        manifest.write(f"../../victim/generated/ops.py\n{victim}\n")
    assert generate(OTHER) == 0 and victim.exists()


def test_a_run_that_is_cut_short_leaves_whole_files_and_can_be_redone(
    generate, tmp_path, monkeypatch
):
    generate(EXAMPLES, out="whole/acme")
    generate(OTHER)
    old, new, replace = (
        contents(tmp_path / "acme"),
        contents(tmp_path / "whole/acme"),
        os.replace,
    )
    allowed = iter(range(5))

    def fail_soon(*paths):
        if next(allowed, None) is None:
            raise OSError("No space left on device")
        replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail_soon)
        assert generate(EXAMPLES) == 1
    for name, data in contents(tmp_path / "acme").items():
        assert data in (old.get(name), new.get(name)) or name == "generated/MANIFEST"
    assert generate(EXAMPLES) == 0 and contents(tmp_path / "acme") == new


def test_with_errors_nothing_is_written_unless_told_to_keep_going(
    generate, tmp_path, capsys
):
    broken = EXAMPLES.replace("out_grad @ y", "out_grad @ z") + OTHER
    assert generate(broken) == 1 and not (tmp_path / "acme").exists()
    assert generate(broken, "--keep-going") == 1
    errors = capsys.readouterr().err
    assert "left out pairwise_sq_grad: unknown name z" in errors
    assert "left out pairwise_sq: it needs pairwise_sq_grad" in errors
    assert {p.stem for p in tmp_path.glob("acme/generated/docs/*/*")} == {
        "soft_clip",
        "other",
    }


def test_check_shows_a_diff_and_writes_nothing(generate, tmp_path, capsys):
    assert generate(EXAMPLES, "--check") == 1 and not (tmp_path / "acme").exists()
    assert generate(EXAMPLES) == generate(EXAMPLES, "--check") == 0
    before = contents(tmp_path / "acme")
    assert generate(EXAMPLES.replace("limit * tanh", "tanh"), "--check") == 1
    assert "+    return _opwright.tanh(x / limit)" in capsys.readouterr().out
    assert contents(tmp_path / "acme") == before
    (tmp_path / "acme/generated/ops.py").write_text("")
    assert generate(EXAMPLES, "--check") == 1
    assert generate(EXAMPLES) == 0 and contents(tmp_path / "acme") == before


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("templates/ops.py.j2", "the slow path", "a slower path"),
        ("codegen/emit/render.py", "Eager wrappers", "Wrappers"),
    ],
)
def test_a_changed_template_or_generator_makes_the_output_stale(
    path, old, new, generate, tmp_path
):
    generate(EXAMPLES)
    copy = tmp_path / "site/opwright"
    ignored = shutil.ignore_patterns("docs", "tests", "__pycache__")
    shutil.copytree(ROOT / "src/opwright", copy, ignore=ignored)
    (copy / path).write_text((copy / path).read_text().replace(old, new))
    (copy / "generated/ops.py").write_text("the generator needs no generated code")
    command = [
        sys.executable,
        "-m",
        "opwright",
        "generate",
        "ops.yaml",
        "--out",
        "acme",
        "--check",
    ]
    environment = os.environ | {"PYTHONPATH": str(copy.parent)}
    run = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 1 and new in run.stdout
