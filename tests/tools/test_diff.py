"""`opwright diff`."""

import json

import pytest

OLD = """
- op: pool
  doc: Pools.
  args: (Tensor x, Tensor mask, int size = 2, str mode = "a")
  output: Tensor(out), Tensor(at)
  optional: mask
  dtypes: [float32, float64]
  enum: {mode: [a, b]}
  check: size > 0
  infer_meta: {shape: "x[n] -> out[n], at[n]", dtype: x}
  kernel: {func: pool}
  inplace: (x -> out)
- {backward_op: pool_grad, forward: pool, formula: {x_grad: out_grad}}
- {op: twice, args: "(Tensor x, int k = 1)", output: Tensor, formula: x + x}
"""
C, B = ["callers"], ["back ends"]
NEW_KERNEL = "- {op: new, args: (Tensor x), output: Tensor, kernel: {expr: -x}}\n"


@pytest.mark.parametrize(
    ("old", "new", "said", "breaks"),
    [
        ("Pools.", "Other.", "the doc changed", []),
        ("x + x", "2 * x", "the formula changed", []),
        ("int k = 1", "int k = 1, int j = 0", "a new argument j", []),
        ("int k = 1", "float k = 1", "k is float, not int", []),
        ("[float32, float64]", "[float]", "takes for x the dtype float16", []),
        ("- {op: twice", NEW_KERNEL + "- {op: twice", "added", []),
        ("op: twice", "op: thrice", "removed", C),
        ("int k = 1", "int k", "k can no longer be left out", C),
        ("int k = 1", "int j = 1", "the argument k is gone", C),
        ("int k = 1", "int j = 0, int k = 1", "k moved to position 3", C),
        ("size = 2", "size = 3", "the default of size is 3, not 2", C),
        ("[float32, float64]", "[float32]", "refuses for x the dtype float64", C),
        ("[a, b]", "[a]", "refuses for mode the value b", C),
        ("  optional: mask\n", "", "mask cannot be None", C),
        ("  inplace: (x -> out)\n", "", "it lost pool_", C),
        ("{x_grad: out_grad}", "{mask_grad: out_grad}", "lost the gradient of x", C),
        ("size > 0", "[size > 0, size < 9]", "it requires size < 9", C),
        ("[a, b]", "[a, b, c]", "takes for mode the value c", B),
        ('"a")', '"a", bool flag = false)', "a new argument flag", B),
        ("  check: size > 0\n", "", "no longer requires size > 0", B),
        ("func: pool", "func: pool2", "the kernel pool is gone", B),
        ("func: pool", "func: pool, host: x", "is passed other arguments", B),
        ("formula: x + x", "kernel: {expr: x + x}", "needs a kernel", C + B),
        ("x + x}\n", "new(x)}\n" + NEW_KERNEL, "old ops need its kernel", B),
        ("int size", "bool size", "size is bool, not int", C + B),
        ("Tensor(out), Tensor(at)", "Tensor(at), Tensor(out)", "the outputs", C + B),
        ("at[n]", "at[1]", "the shape rule changed", C + B),
        ("dtype: x", "dtype: float32", "the dtype rule changed", C + B),
    ],
)
def test_whom_a_change_breaks(cli, write, old, new, said, breaks):
    write("old.yaml", OLD)
    write(
        "new.yaml", OLD.replace(old, new).replace("bool size = 2", "bool size = true")
    )
    done = cli("diff", "old.yaml", "new.yaml", "--format", "json")
    changes = json.loads(done.out)
    assert any(said in change["what"] for change in changes), changes
    assert {who for change in changes for who in change["breaks"]} == set(
        breaks
    ), changes
    assert done.status == bool(breaks)


def test_an_input_that_had_no_gradient_loses_none(cli, write):
    old = """
- {op: f, args: "(Tensor x, Tensor y)", output: Tensor, no_gradient: y, formula: x + y}
"""
    write("old.yaml", old)
    write(
        "new.yaml",
        old + "- {backward_op: f_grad, forward: f, formula: {x_grad: out_grad}}",
    )
    assert cli("diff", "old.yaml", "new.yaml").status == 0


def test_each_kind_of_source(cli, write, shell, tmp_path):
    write("ops.yaml", OLD)
    write("pyproject.toml", '[tool.opwright]\nspecs = ["ops.yaml"]\nout = "acme"')
    write("dump.json", cli("dump").out)
    write("a/one.yaml", "\n# Moved and split.\n" + OLD[: OLD.index("- {op: twice")])
    write("a/two.yaml", OLD[OLD.index("- {op: twice") :])
    git = "git -c user.name=test -c user.email=test@example.com"
    shell(f"git init -q; git add .; {git} commit -q --no-gpg-sign -m Old", tmp_path)
    sources = "HEAD", "dump.json", "a", "a/one.yaml,a/two.yaml"
    for source in sources:
        assert cli("diff", source, ".")[:2] == (0, "0 changes, 0 breaking\n")
    write("ops.yaml", OLD.replace("size = 2", "size = 3"))
    for source in sources:
        done = cli("diff", source, ".")
        assert done.status == 1 and "is 3, not 2 [breaks callers]" in done.out


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "- op: broken"),
        ("a.json", "{"),
        ("a.json", '{"version": 0}'),
        ("a.json", '{"version": 1, "ops": [{}]}'),
        ("absent", None),
    ],
)
def test_what_cannot_be_compared_is_not_passed(cli, write, name, text):
    write("ops.yaml", OLD)
    if text:
        write(name, text)
    assert cli("diff", name, "ops.yaml").status == 2
