"""Checks of what a spec says for other systems: its ONNX mapping and its pattern."""

from __future__ import annotations

import ast
from typing import Final

from opwright.codegen.analyse.scope import BUILTINS, SUPPORT, Context
from opwright.codegen.diagnostics import Report, closest, suggest
from opwright.codegen.model.resolved import Op
from opwright.codegen.model.spec import DTYPES, Expression, OpSpec

_TARGETS: Final = ("loops", "onnx")
# Those of opset 21. The generator must work without the onnx package.
ONNX_OPERATORS: Final = """
    Abs Acos Acosh Add AffineGrid And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool
    BatchNormalization Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor
    BlackmanWindow Cast CastLike Ceil Celu CenterCropPad Clip Col2Im Compress Concat
    ConcatFromSequence Constant ConstantOfShape Conv ConvInteger ConvTranspose Cos Cosh
    CumSum DFT DeformConv DepthToSpace DequantizeLinear Det Div Dropout
    DynamicQuantizeLinear Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU
    Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalLpPool
    GlobalMaxPool Greater GreaterOrEqual GridSample GroupNormalization HammingWindow
    HannWindow HardSigmoid HardSwish Hardmax Identity If ImageDecoder
    InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization LeakyRelu Less
    LessOrEqual Log LogSoftmax Loop LpNormalization LpPool MatMul MatMulInteger Max
    MaxPool MaxRoiPool MaxUnpool Mean MeanVarianceNormalization MelWeightMatrix Min Mish
    Mod Mul Multinomial Neg NegativeLogLikelihoodLoss NonMaxSuppression NonZero Not
    OneHot Optional OptionalGetElement OptionalHasElement Or PRelu Pad Pow QLinearConv
    QLinearMatMul QuantizeLinear RNN RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare RegexFullMatch
    Relu Reshape Resize ReverseSequence RoiAlign Round STFT Scan ScatterElements
    ScatterND Selu SequenceAt SequenceConstruct SequenceEmpty SequenceErase
    SequenceInsert SequenceLength SequenceMap Shape Shrink Sigmoid Sign Sin Sinh Size
    Slice Softmax SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth Split
    SplitToSequence Sqrt Squeeze StringConcat StringNormalizer StringSplit Sub Sum Tan
    Tanh TfIdfVectorizer ThresholdedRelu Tile TopK Transpose Trilu Unique Unsqueeze
    Where Xor
""".split()
_ONNX_NAMES: Final = {
    *("compose", "decline", "math", "inf", "nan"),
    *(*ONNX_OPERATORS, *BUILTINS, *SUPPORT, *DTYPES),
}


def check_targets(spec: OpSpec, report: Report) -> None:
    """Any name may be a bridge's, but one so near to ours is more likely misspelt."""
    for target, line in spec.mapper:
        if not target.startswith(_TARGETS) and (meant := closest(target, _TARGETS)):
            message = f"{target} is no target of Opwright's own"
            report.add("W503", line.span, message, f"did you mean {meant}?")


def check_onnx_line(op: Op, line: Expression, report: Report) -> None:
    nodes = list(ast.walk(line.tree))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    own = {*op.arguments, *op.tensors}
    own |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    for name in names:
        if name.id not in own and name.id not in _ONNX_NAMES:
            message = f"{name.id!r} is no argument of {op.name} and no ONNX operator"
            otherwise = "see the list of names in docs/bridges.md"
            hint = report.suggest(name.id, sorted(own | _ONNX_NAMES), otherwise)
            report.add("E403", line.span_of(name), message, hint)


def check_pattern(
    op: Op, pattern: Expression, context: Context, report: Report
) -> None:
    """It is calls of ops, nested, on the op's own arguments and on constants."""
    choices = {attr.name: attr.choices for attr in op.attrs if attr.choices}
    used: set[str] = set()

    def fail(code: str, node: ast.AST, message: str, hint: str) -> None:
        report.add(code, pattern.span_of(node), message, hint)

    def check_callee(call: ast.Call, name: str) -> None:
        callee = context.op(name)
        if callee is None:
            if name not in context.broken:
                hint = report.suggest(name, context.names("ops"), "define it")
                fail("E403", call, f"there is no op {name!r}", hint)
            return
        params = [param[0] for param in callee.params]
        given = [*params[: len(call.args)], *[keyword.arg for keyword in call.keywords]]
        needed = {param for param, _, is_required in callee.params if is_required}
        if len(call.args) > len(params) or not needed <= set(given) <= set(params):
            hint = f"it takes: {', '.join(params)}"
            fail("E404", call, f"these are not the arguments of {name}", hint)

    def visit(node: ast.expr) -> None:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            used.add(node.func.id)
            for name in choices.get(node.func.id, (node.func.id,)):
                check_callee(node, str(name))
            for child in (*node.args, *[keyword.value for keyword in node.keywords]):
                visit(child)
        elif isinstance(node, ast.Name) and node is not pattern.tree:
            used.add(node.id)
            if node.id not in op.arguments:
                message = f"{op.name} has no argument {node.id!r}"
                fail("E403", node, message, suggest(node.id, op.arguments))
        elif node is pattern.tree or not _is_constant(node):
            message = "a pattern holds only calls of ops, arguments and constants"
            fail("E402", node, message, "write `add(x, y)` for `x + y`")

    visit(pattern.tree)
    if len(op.outputs) != 1 or op.outputs[0].is_list:
        fail("E308", pattern.tree, "an op with a pattern has one output", "remove it")
    for p in op.inputs:
        if p.name not in used and not p.optional and isinstance(pattern.tree, ast.Call):
            fail("E404", pattern.tree, f"the pattern does not use {p.name}", "add it")


def _is_constant(node: ast.expr) -> bool:
    try:
        ast.literal_eval(node)
    except (TypeError, ValueError):
        return False
    return True
