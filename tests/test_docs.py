"""The Python examples of each page run, in order, and its links lead somewhere."""

import re
import subprocess
import sys

import pytest
from libraries import ROOT

# The tutorial has shell steps too, and a test of its own.
PAGES = sorted({*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")})
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in PAGES
    if page.name != "tutorial.md"
    and (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_run(name, tmp_path):
    (tmp_path / "page.py").write_text(EXAMPLES[name])
    command = [sys.executable, "-W", "error", "page.py"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
