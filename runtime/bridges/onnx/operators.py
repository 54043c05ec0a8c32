"""What ONNX's operators take, and in which dtypes they are safe to use."""

from __future__ import annotations

from functools import cache
from typing import Final, NamedTuple

from opwright.runtime.bridges.onnx import needed
from opwright.runtime.core.dtypes import DType, as_dtype

OPSET: Final = 21
IR_VERSION: Final = 10

_SPELLINGS: Final = {"float": "float32", "double": "float64"}
_FLOATS: Final = "float32 float64"
_NUMBERS: Final = f"{_FLOATS} int8 int16 int32 int64 uint8 uint16 uint32 uint64"
# ONNX allows more than runtimes implement. These are the dtypes for which ONNX
# Runtime has CPU kernels; an operator that is not listed has them for all.
_KERNELS: Final = {
    "float32": """Acos Acosh Asin Asinh Atan Atanh AveragePool Celu Col2Im Conv
        ConvTranspose Cosh Det Elu Erf Gelu GlobalAveragePool GlobalLpPool GlobalMaxPool
        GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization LRN
        LayerNormalization LeakyRelu LpPool Mean MeanVarianceNormalization Mish PRelu
        Resize Selu Sinh Softplus Softsign Tan ThresholdedRelu""",
    _FLOATS: """AffineGrid BatchNormalization Ceil Cos DFT DeformConv DepthToSpace Exp
        Floor Gemm GridSample IsInf IsNaN Log LogSoftmax LpNormalization MaxPool
        Reciprocal RoiAlign Round Sigmoid Sin Softmax SpaceToDepth Sqrt Sum Tanh""",
    f"{_FLOATS} int32": "Relu",
    f"{_FLOATS} int32 int64": """ArgMax ArgMin CumSum Einsum Neg Pad Pow Range ReduceL1
        ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
        ReduceSum ReduceSumSquare TopK Trilu Where""",
    f"{_FLOATS} int32 int64 uint32 uint64": "Clip MatMul Max Min",
    _NUMBERS: "Abs Add Div Greater GreaterOrEqual Less LessOrEqual Mod Mul Sign Sub",
    f"{_NUMBERS} bool": "Equal Expand Size Tile",
    "bool float32 int32 int64": "NonZero",
}
_IMPLEMENTED: Final = {
    name: dtypes.split() for dtypes, names in _KERNELS.items() for name in names.split()
}
# The dtypes that hold every value of each, the narrowest first.
_WIDER: Final = {
    "bool": ("uint8", "int32"),
    "int8": ("int32",),
    "int16": ("int32",),
    "uint8": ("int32",),
    "uint16": ("int32",),
    "int32": ("int64",),
    "uint32": ("int64",),
    "float16": ("float32",),
    "bfloat16": ("float32",),
}
_SIGNLESS: Final = ("CumSum", "Neg", "Pad", "Trilu", "Where")  # the bits are the same


class Operator(NamedTuple):
    inputs: list[str]  # the type variable of each; the last one may repeat
    outputs: list[str]
    counts: range  # of inputs
    attributes: dict[str, int]  # ONNX's number for the type of each
    allowed: dict[str, list[str]]  # the dtypes that each variable may be
    main: str  # the variable of the data that it works on


@cache
def operator(name: str) -> Operator | None:
    onnx = needed("onnx")
    try:
        schema = onnx.defs.get_schema(name, OPSET)
    except onnx.defs.SchemaError:
        return None
    allowed = {}
    for formal in (*schema.inputs, *schema.outputs):
        names = [each[7:-1] for each in formal.types if each.startswith("tensor(")]
        allowed[formal.type_str] = [_SPELLINGS.get(each, each) for each in names]
    inputs = [formal.type_str for formal in schema.inputs]
    return Operator(
        inputs,
        [formal.type_str for formal in schema.outputs],
        range(schema.min_input, schema.max_input + 1),
        {key: int(each.type.value) for key, each in schema.attributes.items()},
        allowed,
        inputs[name == "Where"] if inputs else "",
    )


@cache
def working_dtype(name: str, dtype: DType) -> DType | None:
    """The dtype in which an operator works on data of `dtype`, if there is one."""
    found = operator(name)
    assert found is not None
    options = [dtype.name, *_WIDER.get(dtype.name, ())]
    options += ["int64"] * (dtype.name == "uint64" and name in _SIGNLESS)
    for option in options:
        if option in found.allowed[found.main]:
            if option in _IMPLEMENTED.get(name, options):
                return as_dtype(option)
    return None


@cache
def element_type(dtype: DType) -> int:
    return int(needed("onnx").helper.np_dtype_to_tensor_dtype(dtype))
