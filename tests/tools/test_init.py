"""`opwright init`, and the tutorial."""

import re
import sysconfig
import venv
from pathlib import Path

import pytest
import yaml
from libraries import ROOT, contents


def test_a_new_project_works_at_once(cli, shell, tmp_path):
    assert cli("init", "a $b#c/my-ops").status == 0
    project = tmp_path / "a $b#c/my-ops"
    out = shell("make check generate test; black --check -q src tests", project)
    assert "0 files written" in out and re.search(r"\n6 passed in", out)
    hook = yaml.safe_load((project / ".pre-commit-config.yaml").read_text())
    workflow = yaml.safe_load((project / ".github/workflows/ci.yml").read_text())
    assert {"run": "make check"} in workflow["jobs"]["ci"]["steps"]
    spec = project / "ops.yaml"
    spec.write_text(spec.read_text().replace("limit = 1.0", "limit = 2.0"))
    assert "is stale" in shell(hook["repos"][0]["hooks"][0]["entry"], project, status=2)


def test_a_clone_needs_no_other_opwright_than_the_one_it_holds(cli, shell, tmp_path):
    cli("init", "acme")
    venv.create(tmp_path / "env", symlinks=True)
    # Dependencies are borrowed, without the .pth files that lead to this checkout.
    [site] = tmp_path.glob("env/lib/*/site-packages")
    install = "pip --python ../env/bin/python install -r requirements.txt"
    shell(f"unset PYTHONPATH; {install}", tmp_path / "acme")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    out = shell(
        "unset PYTHONPATH; make check OPWRIGHT_PYTHON=../env/bin/python; "
        "../env/bin/opwright show tanh; cd ..; env/bin/opwright init next",
        tmp_path / "acme",
    )
    assert "is fresh" in out and f"{site}/opwright/ops.yaml:" in out
    wheels = [contents(tmp_path / name / "vendor") for name in ("acme", "next")]
    assert wheels[0] == wheels[1]


@pytest.mark.parametrize(
    "name", ["numpy", "opwright", "json", "class", "1st", "a b", "_x"]
)
def test_a_name_that_cannot_work_is_refused(cli, name):
    assert cli("init", name).status == 2 and not Path(name).exists()


def test_nothing_is_overwritten(cli, write, tmp_path):
    write("acme/ops.yaml", "mine")
    assert cli("init", "acme").status == cli("init", "acme/ops.yaml").status == 2
    assert contents(tmp_path) == {"acme/ops.yaml": b"mine"}


def test_code_for_another_runtime_is_refused(cli, shell, write, tmp_path):
    write("ops.yaml", "- {op: f, args: (Tensor x), output: Tensor, formula: -x}")
    cli("generate", "ops.yaml", "--out", "old")
    for path in tmp_path.glob("old/generated/**/definitions.py"):
        path.write_text(re.sub(r"interface=\d+", "interface=0", path.read_text()))
    out = shell("python -c 'import old'", tmp_path, status=1)
    assert "run `opwright generate` again" in out


def test_the_tutorial(shell, tmp_path):
    """Its blocks as one script: a titled one is added to that file, and text is seen."""
    page = (ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', page, re.M | re.S)
    script = "".join(
        f"cat >> {title} <<'END'\n\n{body}END\n" if title else body
        for language, title, body in blocks
        if language != "text"
    )
    (tmp_path / "empty").mkdir()
    site = tmp_path / "site"
    out = shell(script, tmp_path / "empty", site, PIP_TARGET=str(site))
    shown = [body for language, _, body in blocks if language == "text"]
    assert len(shown) > 2 and (site / "acme/generated/ops.py").exists()
    for line in "".join(shown).splitlines():
        assert line in out
