"""Generated code is as black would leave it, and says what the spec said."""

import ast
import json
import random
import re
from pathlib import Path

import black
import pytest
from libraries import contents, opwright

SPECS = Path(__file__).with_name("specs")
NAMES = ("x", "weight", "a_rather_long_name", "n" * 45)
ATOMS = (*NAMES, *NAMES, "1", "2.5", "1j", "None", "[]", repr("it's ** (, if" * 3))
OPERATORS = (*"+ - * / // @ ** ** & | << < == and or is in".split(), "not in")
FORMS = (
    *["np.stack({many})", "{one} {operator} {one}"] * 4,
    *("-{one}", "not {one}", "{one} if {one} else {one}", "{one}.real"),
    *("np.f({one}, key={one})", "np.f(*{one})", "{one}.sum({many})"),
    *("x[{many}]", "x[1:, :-1]", "x[x.ndim + {one}::2]", "[{many}]", "({many},)"),
    *("{{'key': {one}}}", "[{one} for i, j in {one} if {one}]"),
    *("sum({one} for i in {one})", "lambda a, b: {one}", "lambda a=1, *b: {one}"),
)


def expression(draw, depth):
    def part(match):
        if match[1] == "operator":
            return draw.choice(OPERATORS)
        count = draw.randint(1, 4) if match[1] == "many" else 1
        return ", ".join(f"({expression(draw, depth - 1)})" for _ in range(count))

    if depth == 0 or draw.random() < 0.15:
        return draw.choice(ATOMS)
    form = draw.choice(FORMS).replace("{{", "{").replace("}}}", "}}")
    return re.sub(r"\{(\w+)\}", part, form)


def generate(tmp_path, text, name, *flags):
    (tmp_path / "ops.yaml").write_text(text)
    out = tmp_path / name
    assert opwright("generate", tmp_path / "ops.yaml", "--out", out, *flags) == 0
    files = contents(out).items()
    return {path: data.decode() for path, data in files if path.endswith(".py")}


def assert_black_agrees(code):
    assert black.format_str(code, mode=black.Mode()) == code


def test_any_expression_keeps_its_meaning_and_is_laid_out_as_black_would(tmp_path):
    draw = random.Random(0)
    texts = [expression(draw, draw.randint(1, 3)) for _ in range(250)]
    args = f"({', '.join(f'Tensor {name}' for name in NAMES)})"
    entries = [
        {"op": f"f{at}", "args": args, "output": "Tensor", "reference": text}
        for at, text in enumerate(texts)
    ]
    code = generate(tmp_path, json.dumps(entries), "acme")["generated/references.py"]
    assert_black_agrees(code)
    functions = [n for n in ast.parse(code).body if isinstance(n, ast.FunctionDef)]
    for function, text in zip(functions, texts, strict=True):
        assert ast.unparse(function.body[0].value) == ast.unparse(
            ast.parse(text, mode="eval")
        )


@pytest.mark.parametrize("length", [35, 47, 49, 70, 95])
def test_names_of_any_length(length, tmp_path):
    text = "".join(path.read_text() for path in sorted(SPECS.glob("*.yaml")))
    names = "affine|weight|moments|spread|average|flipped|pairwise_sq|limit|unwritten|n"
    text = re.sub(
        rf"\b({names})(?=\b|_grad\b)", lambda name: name[0].ljust(length, "z"), text
    )
    files = generate(tmp_path, text, "a" * (length - 11), "--target", "torch")
    for code in files.values():
        assert_black_agrees(code)
