# How a node's inputs and attributes meet `args` is in docs/importing.md.

# --- One input ---
- &unary {op: Abs, args: (Tensor x), output: Tensor(out), formula: abs(x)}
- {<<: *unary, op: Acos, formula: acos(x)}
- {<<: *unary, op: Acosh, formula: acosh(x)}
- {<<: *unary, op: Asin, formula: asin(x)}
- {<<: *unary, op: Asinh, formula: asinh(x)}
- {<<: *unary, op: Atan, formula: atan(x)}
- {<<: *unary, op: Atanh, formula: atanh(x)}
- {<<: *unary, op: Ceil, formula: ceil(x)}
- {<<: *unary, op: Cos, formula: cos(x)}
- {<<: *unary, op: Cosh, formula: cosh(x)}
- {<<: *unary, op: Det, formula: det(x)}
- {<<: *unary, op: Erf, formula: erf(x)}
- {<<: *unary, op: Exp, formula: exp(x)}
- {<<: *unary, op: Expm1, formula: expm1(x)}
- {<<: *unary, op: Floor, formula: floor(x)}
- {<<: *unary, op: IsNaN, formula: isnan(x)}
- {<<: *unary, op: Log, formula: rules.logarithm(x)}
- {<<: *unary, op: Log1p, formula: log1p(x)}
- {<<: *unary, op: Neg, formula: neg(x)}
- {<<: *unary, op: Reciprocal, formula: reciprocal(x)}
- {<<: *unary, op: Relu, formula: relu(x)}
- {<<: *unary, op: Sigmoid, formula: sigmoid(x)}
- {<<: *unary, op: Sign, formula: sign(x)}
- {<<: *unary, op: Sin, formula: sin(x)}
- {<<: *unary, op: Sinh, formula: sinh(x)}
- {<<: *unary, op: Softsign, formula: softsign(x)}
- {<<: *unary, op: Sqrt, formula: sqrt(x)}
- {<<: *unary, op: Tan, formula: tan(x)}
- {<<: *unary, op: Tanh, formula: tanh(x)}
- {<<: *unary, op: HardSwish, formula: hardswish(x)}
- {<<: *unary, op: BitwiseNot, formula: bitwise_not(x)}
- {<<: *unary, op: Not, formula: logical_not(x)}
- {<<: *unary, op: Round, formula: rint(x)}
- {<<: *unary, op: Softplus, formula: -logsigmoid(-x)}
- {<<: *unary, op: Mish, formula: x * tanh(-logsigmoid(-x))}

# --- Two inputs ---
- &binary {op: Add, args: "(Tensor x, Tensor y)", output: Tensor(out), formula: x + y}
- {<<: *binary, op: Sub, formula: x - y}
- {<<: *binary, op: Mul, formula: x * y}
- {<<: *binary, op: MatMul, formula: x @ y}
- {<<: *binary, op: And, formula: x & y}
- {<<: *binary, op: Or, formula: x | y}
- {<<: *binary, op: Xor, formula: x ^ y}
- {<<: *binary, op: BitwiseAnd, formula: x & y}
- {<<: *binary, op: BitwiseOr, formula: x | y}
- {<<: *binary, op: BitwiseXor, formula: x ^ y}
- {<<: *binary, op: Equal, formula: x == y}
- {<<: *binary, op: Less, formula: x < y}
- {<<: *binary, op: LessOrEqual, formula: x <= y}
- {<<: *binary, op: Greater, formula: x > y}
- {<<: *binary, op: GreaterOrEqual, formula: x >= y}
- {<<: *binary, op: Div, formula: "rules.quotient(x, y)"}
- {<<: *binary, op: Pow, formula: "rules.power(x, y)"}
- {<<: *binary, op: PRelu, formula: "where(x < 0, x * y, x)"}

- op: Mod
  args: (Tensor x, Tensor y, int fmod)
  output: Tensor(out)
  check: fmod in (0, 1)
  formula: rules.truncated_remainder(x, y) if fmod else remainder(x, y)

- op: BitShift
  args: (Tensor x, Tensor y, str direction)
  output: Tensor(out)
  enum: {direction: [LEFT, RIGHT]}
  formula: bitwise_left_shift(x, y) if direction == "LEFT" else bitwise_right_shift(x, y)

# --- Any number of inputs ---
- &variadic {op: Sum, args: "(Tensor[] x)", output: Tensor(out), formula: "rules.folded(x, 'add')"}
- {<<: *variadic, op: Mean, formula: "rules.folded(x, 'add') / len(x)"}
- {<<: *variadic, op: Max, formula: "rules.folded(x, 'maximum')"}
- {<<: *variadic, op: Min, formula: "rules.folded(x, 'minimum')"}

- op: Where
  args: (Tensor condition, Tensor x, Tensor y)
  output: Tensor(out)
  formula: where(condition, x, y)

# --- Activations ---
- &alpha {op: Elu, args: "(Tensor x, float alpha)", output: Tensor(out), formula: "elu(x, alpha)"}
- {<<: *alpha, op: Celu, formula: "celu(x, alpha)"}
- {<<: *alpha, op: LeakyRelu, formula: "leaky_relu(x, alpha)"}
- {<<: *alpha, op: ThresholdedRelu, formula: "thresholded_relu(x, alpha)"}

- op: Selu
  args: (Tensor x, float alpha, float gamma)
  output: Tensor(out)
  formula: gamma * elu(x, alpha)

- op: HardSigmoid
  args: (Tensor x, float alpha, float beta)
  output: Tensor(out)
  formula: hardsigmoid(x, alpha, beta)

- op: Gelu
  args: (Tensor x, str approximate)
  output: Tensor(out)
  enum: {approximate: [none, tanh]}
  formula: gelu(x, approximate == "tanh")

- op: Clip_before_11
  args: (Tensor x, float min, float max)
  output: Tensor(out)
  formula: rules.clipped(x, min, max)

- op: Clip
  args: (Tensor x, Tensor low, Tensor high)
  output: Tensor(out)
  formula: rules.clipped(x, low, high)

# --- Types ---
# `saturate` and `round_mode` concern only the 8-bit floats, which are refused.
- op: Cast
  args: (Tensor x, DataType to, int saturate, str round_mode)
  output: Tensor(out)
  check: to is not None
  formula: x.to(dtype=to)

- op: CastLike
  args: (Tensor x, Tensor like, int saturate, str round_mode)
  output: Tensor(out)
  formula: x.to(dtype=like.dtype)

- op: IsInf
  args: (Tensor x, int detect_negative, int detect_positive)
  output: Tensor(out)
  formula: isinf(x) & where(x < 0, bool(detect_negative), bool(detect_positive))

# --- Quantization ---
- op: QuantizeLinear
  args: (Tensor x, Tensor step, Tensor zero, int axis, int block_size, DataType output_dtype, DataType precision, int saturate)
  output: Tensor(out)
  formula:
    working: precision or floating(step.dtype)
    ratio: x.to(dtype=working) / rules.spread(step, x, axis, block_size).to(dtype=working)
    out: rules.quantized(ratio, rules.spread(zero, x, axis, block_size), output_dtype)

- op: DequantizeLinear
  args: (Tensor x, Tensor step, Tensor zero, int axis, int block_size, DataType output_dtype)
  output: Tensor(out)
  formula:
    steps: cast(rules.centred(x, rules.spread(zero, x, axis, block_size)), float32)
    out: (steps * rules.spread(step, x, axis, block_size)).to(dtype=output_dtype or step.dtype)

- op: MatMulInteger
  args: (Tensor x, Tensor y, Tensor x_zero, Tensor y_zero)
  output: Tensor(out)
  formula: rules.integer_product(x, y, x_zero, y_zero)

- op: QLinearMatMul
  args: (Tensor x, Tensor x_step, Tensor x_zero, Tensor y, Tensor y_step, Tensor y_zero, Tensor step, Tensor zero)
  output: Tensor(out)
  formula:
    factor: cast(rules.by_row(x_step), float32) * cast(y_step, float32) / cast(step, float32)
    out: rules.quantized(cast(rules.integer_product(x, y, x_zero, y_zero), float64) * factor, zero)
