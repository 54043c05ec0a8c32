# The standard library's ops, by family. docs/specs.md explains each key.
# Their gradients are in backward.yaml. After a change, run `make generate`.

# --- Elementwise math ---

- op: add
  doc: The sum of x and y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  kernel:
    expr: xp.add(x, y)
  inplace: (x -> out)
  operator: add
  primitive: add_p
  reference: x + y
  backward: add_grad
  mapper:
    onnx: compose.add(x, y)

- op: subtract
  doc: The difference of x and y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  dtypes: [int, float, complex]
  kernel:
    expr: xp.subtract(x, y)
  inplace: (x -> out)
  operator: sub
  primitive: sub_p
  reference: x - y
  backward: subtract_grad
  mapper:
    onnx: compose.subtract(x, y)

- op: multiply
  doc: The product of x and y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  kernel:
    expr: xp.multiply(x, y)
  inplace: (x -> out)
  operator: mul
  primitive: mul_p
  reference: x * y
  backward: multiply_grad
  mapper:
    onnx: compose.multiply(x, y)

- op: divide
  doc: The quotient of x and y. Integers give `float32`.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  infer_meta:
    dtype: floating(x, y)
  kernel:
    expr: xp.divide(x, y)
  inplace: (x -> out)
  operator: truediv
  primitive: div_p
  reference: x / y
  backward: divide_grad
  mapper:
    onnx: compose.divide(x, y)

- op: elementwise_pow
  doc: >-
    x to the power y. An integer to a negative power is rounded toward zero. A single
    exponent of 0.5 means `sqrt`, so that `-inf` gives NaN, as in NumPy and PyTorch.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: rounded
  align: axis
  dtypes: [int, float, complex]
  elementwise: true
  kernel:
    let:
      # NumPy takes a root for 0.5 wherever its inner loop sees one exponent alone.
      floating: >-
        xp.power if y.size in (1, out.size)
        else lambda x, y: xp.power(x, xp.broadcast_to(y, out.shape).copy())
      power: floating if x.inexact else kernels.integer_power(xp)
    expr: power(x, y)
    fresh: true
  inplace: (x -> out)
  operator: pow
  primitive: pow_p
  reference: int(x**y) if isinstance(y, int) and x else x**y
  backward: elementwise_pow_grad
  mapper:
    onnx: compose.power(x, y)

- op: maximum
  doc: The larger of x and y, or NaN if either is. A tie shares the gradient equally.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  dtypes: [bool, int, float]
  kernel:
    expr: xp.maximum(x, y)
  primitive: maximum_p
  reference: x if x > y or x != x else y
  backward: maximum_grad
  mapper:
    onnx: Max(x, y)

- op: minimum
  doc: The smaller of x and y, or NaN if either is. A tie shares the gradient equally.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  dtypes: [bool, int, float]
  kernel:
    expr: xp.minimum(x, y)
  primitive: minimum_p
  reference: x if x < y or x != x else y
  backward: minimum_grad
  mapper:
    onnx: Min(x, y)

- op: scale
  doc: >-
    `x * scale + bias`, or `(x + bias) * scale` without `bias_after_scale`, in the dtype
    of x. Paddle truncates a fraction for an integer x; here that is refused.
  args: (Tensor x, Scalar scale = 1.0, Scalar bias = 0.0, bool bias_after_scale = true)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float, complex]
  check:
    - rules.holds(x.dtype, scale)
    - rules.holds(x.dtype, bias)
  accumulate: true
  formula:
    factor: rules.number(x.dtype, scale)
    shift: rules.number(x.dtype, bias)
    out: x * factor if not shift else x * factor + shift if bias_after_scale else (x + shift) * factor
  infer_meta:
    shape: x[...] -> out[...]
    dtype: x
  elementwise: true
  kernel:
    expr: kernels.affine(x, scale, bias, bias_after_scale)
    fresh: true
    variants:
      host:
        tensors: scale
        host: scale
        expr: kernels.affine(x, scale.item(), bias, bias_after_scale)
  inplace: (x -> out)
  reference: x * scale + bias if bias_after_scale else (x + bias) * scale
  backward: scale_grad

- op: neg
  doc: The negative of x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float, complex]
  kernel:
    expr: xp.negative(x)
  inplace: (x -> out)
  operator: neg
  primitive: neg_p
  reference: 0 - x
  backward: neg_grad
  mapper:
    onnx: Neg(x)

- op: abs
  doc: The magnitude of x. Its gradient at zero is zero.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float, complex]
  infer_meta:
    dtype: real(x)
  kernel:
    expr: xp.absolute(x)
  inplace: (x -> out)
  operator: abs
  primitive: abs_p
  reference: abs(x)
  backward: abs_grad
  mapper:
    onnx: Abs(x)

- op: sign
  doc: The sign of x as -1, 0 or 1; NaN for NaN.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float]
  kernel:
    expr: xp.sign(x)
  primitive: sign_p
  reference: x if x != x else (x > 0) - (x < 0)
  backward: sign_grad
  mapper:
    onnx: Sign(x)

- op: exp
  doc: e to the power x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.exp(x)
  inplace: (x -> out)
  primitive: exp_p
  reference: mpmath.exp(x)
  backward: exp_grad
  mapper:
    onnx: Exp(x)

- op: log
  doc: The natural logarithm of x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.log(x)
  inplace: (x -> out)
  primitive: log_p
  reference: mpmath.log(x)
  backward: log_grad
  mapper:
    onnx: Log(x)

- op: sqrt
  doc: The square root of x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.sqrt(x)
  inplace: (x -> out)
  primitive: sqrt_p
  reference: mpmath.sqrt(x)
  backward: sqrt_grad
  mapper:
    onnx: Sqrt(x)

- op: tanh
  doc: >-
    The hyperbolic tangent of x. Its gradient reads only the result, which halves what a
    layer saves. So the error of the slope is absolute, at most twice the dtype's epsilon;
    `stanh(x, 1, 1)` reads x, and keeps every digit of a slope that is smaller than that.
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.tanh(x)
  inplace: (x -> out)
  primitive: tanh_p
  reference: mpmath.tanh(x)
  backward: tanh_grad
  mapper:
    onnx: Tanh(x)

- op: sin
  doc: The sine of x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.sin(x)
  inplace: (x -> out)
  primitive: sin_p
  reference: mpmath.sin(x)
  backward: sin_grad
  mapper:
    onnx: Sin(x)

- op: cos
  doc: The cosine of x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.cos(x)
  inplace: (x -> out)
  primitive: cos_p
  reference: mpmath.cos(x)
  backward: cos_grad
  mapper:
    onnx: Cos(x)

- op: expm1
  doc: "`exp(x) - 1`, accurate near zero."
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.expm1(x)
  inplace: (x -> out)
  primitive: expm1_p
  reference: mpmath.expm1(x)
  backward: expm1_grad
  mapper:
    onnx: compose.expm1(x)

- op: log1p
  doc: "`log(1 + x)`, accurate near zero."
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      run: kernels.complex_log1p(xp) if x.dtype.kind == "c" else xp.log1p
    expr: run(x)
    fresh: true
  inplace: (x -> out)
  primitive: log1p_p
  reference: mpmath.log1p(x)
  domain:
    x: [-1, inf]
  backward: log1p_grad
  mapper:
    onnx: compose.log1p(x)

- op: square
  doc: x times itself.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float, complex]
  formula: x * x
  kernel:
    expr: xp.square(x)
  inplace: (x -> out)
  reference: x**2
  backward: square_grad

- op: reciprocal
  doc: One divided by x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  formula: 1 / x
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.reciprocal(x)
  inplace: (x -> out)
  reference: mpmath.mpf(1) / x
  backward: reciprocal_grad
  mapper:
    onnx: Reciprocal(x)

- op: rsqrt
  doc: One divided by the square root of x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  accumulate: true
  formula: 1 / sqrt(x)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.reciprocal(xp.sqrt(x))
  inplace: (x -> out)
  reference: nan if x == -inf else 1 / mpmath.sqrt(x)
  domain:
    x: [0, inf]
  backward: rsqrt_grad

- op: floor
  doc: The largest integer that is at most x, in the dtype of x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float]
  kernel:
    expr: x.copy() if x.dtype.kind in "iu" else xp.floor(x)
  inplace: (x -> out)
  primitive: floor_p
  reference: mpmath.floor(x)
  backward: floor_grad
  mapper:
    onnx: x if x.dtype.kind in "iu" else Floor(x)

- op: ceil
  doc: The smallest integer that is at least x, in the dtype of x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float]
  formula: x if x.dtype.kind in "iu" else -floor(-x)
  kernel:
    expr: x.copy() if x.dtype.kind in "iu" else xp.ceil(x)
  inplace: (x -> out)
  reference: mpmath.ceil(x)
  backward: ceil_grad
  mapper:
    onnx: x if x.dtype.kind in "iu" else Ceil(x)

- op: trunc
  doc: The input without its fraction, in the same dtype.
  args: (Tensor input)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float]
  formula: input if input.dtype.kind in "iu" else where(input < 0, ceil(input), floor(input))
  kernel:
    expr: input.copy() if input.dtype.kind in "iu" else xp.trunc(input)
  inplace: (input -> out)
  reference: mpmath.ceil(input) if input < 0 else mpmath.floor(input)
  backward: trunc_grad

- op: rint
  doc: The integer nearest to x, in the dtype of x. A tie goes to the even one.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  dtypes: [float]
  kernel:
    expr: xp.rint(x)
  primitive: round_p
  reference: mpmath.nint(x)
  backward: rint_grad
  mapper:
    onnx: Round(x)

- op: round
  doc: >-
    x rounded to `decimals` places, or for a negative count to tens, hundreds and so on. A
    tie goes to the even digit. Integers are rounded too, where Paddle returns them as
    they are.
  args: (Tensor x, int decimals = 0)
  output: Tensor(out)
  dtypes: [int, float, complex]
  check: abs(decimals) <= rules.decimal_range(x.dtype, decimals)
  accumulate: true
  formula: >-
    complex(rules.rounded(real(x), decimals), rules.rounded(imag(x), decimals)) if
    x.dtype.kind == "c" else rules.rounded(x, decimals)
  elementwise: true
  kernel:
    let:
      nearest: kernels.rounder(xp, x, decimals)
    expr: nearest(x)
    fresh: true
  inplace: (x -> out)
  reference: >-
    round(x, decimals) if isinstance(x, int) else mpmath.nint(x * mpmath.mpf(10) **
    decimals) / mpmath.mpf(10) ** decimals
  domain:
    decimals: [-1, 2]
  backward: round_grad

- op: floor_divide
  doc: >-
    The quotient of x and y, rounded down. An integer divided by zero gives zero, where
    Paddle raises an error, and the most negative integer divided by -1 wraps to itself.
    As in Python, an infinite x gives NaN.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  slow: true
  align: axis
  dtypes: [int, float]
  accumulate: true
  kernel:
    expr: xp.floor_divide(x, y)
  inplace: (x -> out)
  operator: floordiv
  primitive: floor_divide_p
  reference: >-
    (x // y if y else 0) if isinstance(x, int) else nan if mpmath.isinf(x) and y
    else -1 if mpmath.isinf(y) and x * y < 0 else mpmath.floor(x / y)
  backward: floor_divide_grad
  mapper:
    onnx: compose.floor_divide(x, y)

- op: remainder
  doc: >-
    What `floor_divide` leaves over, which has the sign of y. An integer divided by zero
    leaves zero, where Paddle raises an error.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  slow: true
  align: axis
  dtypes: [int, float]
  kernel:
    expr: xp.remainder(x, y)
  inplace: (x -> out)
  operator: mod
  primitive: remainder_p
  reference: float(x) % float(y) if abs(y) == inf else x % y if y else 0 if isinstance(x, int) else nan
  backward: remainder_grad
  mapper:
    onnx: compose.remainder(x, y)

- op: clip
  doc: >-
    x limited to the range from `min` to `max`. The gradient passes at the bounds
    themselves. A fraction is refused as the bound of an integer x.
  args: (Tensor x, Scalar min = -inf, Scalar max = inf)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float]
  check: min <= max
  formula:
    low, high: rules.bounds(x.dtype, min, max)
    out: minimum(maximum(x, low), high)
  elementwise: true
  kernel:
    let:
      low, high: kernels.constants(xp, x, *rules.bounds(x.dtype, min, max))
    expr: kernels.between(xp, x, low, high)
    fresh: true
  inplace: (x -> out)
  reference: min if x < min else max if x > max else x
  backward: clip_grad

- op: atan2
  doc: The angle from the first axis to the point `(y, x)`, between -pi and pi. Its gradient at the origin is zero.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [float]
  infer_meta:
    dtype: floating(x, y)
  kernel:
    expr: xp.arctan2(x, y)
  primitive: atan2_p
  reference: nan if x != x or y != y else mpmath.atan2(x, y)
  backward: atan2_grad
  mapper:
    onnx: compose.atan2(x, y)

- op: tan
  doc: The tangent of x.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: rules.turned(tanh(rules.turned(x, 1)), -1) if x.dtype.kind == "c" else sin(x) / cos(x)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.tan(x)
  inplace: (x -> out)
  reference: mpmath.tan(x)
  backward: tan_grad
  mapper:
    onnx: Tan(x)

- op: sinh
  doc: The hyperbolic sine of x.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: rules.turned(sin(rules.turned(x, 1)), -1) if x.dtype.kind == "c" else rules.real_sinh(x)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.sinh(x)
  inplace: (x -> out)
  reference: mpmath.sinh(x)
  backward: sinh_grad
  mapper:
    onnx: Sinh(x)

- op: cosh
  doc: The hyperbolic cosine of x.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: cos(rules.turned(x, 1)) if x.dtype.kind == "c" else rules.real_cosh(x)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.cosh(x)
  inplace: (x -> out)
  reference: mpmath.cosh(x)
  backward: cosh_grad
  mapper:
    onnx: Cosh(x)

- op: asin
  doc: The inverse sine of x.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: rules.complex_asin(x) if x.dtype.kind == "c" else atan2(x, rules.cosine_of(x))
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.arcsin(x)
  inplace: (x -> out)
  reference: mpmath.asin(x)
  domain:
    x: [-1, 1]
  backward: asin_grad
  mapper:
    onnx: Asin(x)

- op: acos
  doc: The inverse cosine of x.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: rules.complex_acos(x) if x.dtype.kind == "c" else atan2(rules.cosine_of(x), x)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.arccos(x)
  inplace: (x -> out)
  reference: mpmath.acos(x)
  domain:
    x: [-1, 1]
  backward: acos_grad
  mapper:
    onnx: Acos(x)

- op: atan
  doc: The inverse tangent of x.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: rules.turned(atanh(rules.turned(x, 1)), -1) if x.dtype.kind == "c" else atan2(x, 1)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.arctan(x)
  inplace: (x -> out)
  reference: mpmath.atan(x)
  backward: atan_grad
  mapper:
    onnx: Atan(x)

- op: asinh
  doc: The inverse hyperbolic sine of x.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: >-
    rules.turned(rules.complex_asin(rules.turned(x, 1)), -1) if x.dtype.kind == "c" else
    rules.real_asinh(x)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.arcsinh(x)
  inplace: (x -> out)
  reference: mpmath.asinh(x)
  backward: asinh_grad
  mapper:
    onnx: Asinh(x)

- op: acosh
  doc: The inverse hyperbolic cosine of x. Paddle's gradient has the wrong sign in the left half of the complex plane.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: rules.complex_acosh(x) if x.dtype.kind == "c" else rules.real_acosh(x)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.arccosh(x)
  inplace: (x -> out)
  reference: mpmath.acosh(x)
  domain:
    x: [1, inf]
  backward: acosh_grad
  mapper:
    onnx: Acosh(x)

- op: atanh
  doc: The inverse hyperbolic tangent of x.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: (log1p(x) - log1p(-x)) / 2
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.arctanh(x)
  inplace: (x -> out)
  reference: mpmath.atanh(x)
  domain:
    x: [-1, 1]
  backward: atanh_grad
  mapper:
    onnx: Atanh(x)

- op: log2
  doc: The logarithm of x to base 2, exact at powers of 2.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: rules.logarithm(x, 2)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.log2(x)
  inplace: (x -> out)
  reference: mpmath.log(x, 2)
  domain:
    x: [0, inf]
  backward: log2_grad

- op: log10
  doc: The logarithm of x to base 10, exact at powers of 10.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: rules.logarithm(x, 10)
  infer_meta:
    dtype: floating(x)
  kernel:
    # NumPy's float32 version misses most powers of ten.
    expr: xp.log10(x.astype(float64)).astype(float32) if x.dtype == float32 else xp.log10(x)
  inplace: (x -> out)
  reference: mpmath.log(x, 10)
  domain:
    x: [0, inf]
  backward: log10_grad

- op: logit
  doc: >-
    `log(p / (1 - p))`, where p is x limited to the range from `eps` to `1 - eps`. With an
    `eps` of zero there is no limit, and x outside [0, 1] gives NaN. Paddle rounds `1 -
    eps` to the dtype of x; here both limits are exact.
  args: (Tensor x, float eps = 1e-6)
  output: Tensor(out)
  dtypes: [float]
  check: 0 <= eps <= 0.5
  accumulate: true
  formula:
    p: clip(x, 0, 1) if eps else x
    # Near one half the ratio is near one, and only its excess over one is exact.
    odds: where(p < 0.25, log(p / (1 - p)), log1p((2 * p - 1) / (1 - p)))
    out: clip(odds, -rules.odds_limit(eps), rules.odds_limit(eps))
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      zero, one, low, high: kernels.constants(xp, x, 0, 1, -rules.odds_limit(eps), rules.odds_limit(eps))
    expr: kernels.between(xp, xsp.special.logit(kernels.between(xp, x, zero, one) if eps else x), low, high)
    fresh: true
  inplace: (x -> out)
  reference: >-
    (lambda p: mpmath.log(p / (1 - p)) if p != 1 else inf)(x if not eps else eps if x <
    eps else 1 - mpmath.mpf(eps) if 1 - x < eps else x)
  domain:
    x: [0, 1]
    eps: [0, 0.3]
  backward: logit_grad

- op: pow
  doc: >-
    x to the power of the number y. An integer x to a float power gives `float32`, where
    Paddle truncates.
  args: (Tensor x, Scalar y = 1.0)
  output: Tensor(out)
  dtypes: [int, float, complex]
  check: rules.in_range(x.dtype, y)
  accumulate: true
  formula: x**y
  infer_meta:
    dtype: promote(x, y)
  elementwise: true
  kernel:
    let:
      power: kernels.power_of_number(xp, out.dtype)
    expr: power(x, y)
    fresh: true
  inplace: (x -> out)
  reference: >-
    x**y if not isinstance(x, int) or not isinstance(y, int) or y >= 0 else int(x**y) if x
    else 0
  domain:
    x: [0, inf]
  samples:
    - {x: 'rng.normal(size=5)', y: 2}
    - {x: 'rng.normal(size=5)', y: -3}
    - {x: 'rng.normal(size=5)', y: 0}
  backward: pow_grad

- op: fmax
  doc: The larger of x and y; a NaN loses to any number. A tie gives x, which gets the gradient.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [bool, int, float]
  formula: where((x >= y) | isnan(y), x, y)
  infer_meta:
    dtype: promote(x, y)
  elementwise: true
  kernel:
    expr: kernels.first_if_tied(xp, xp.fmax(x, y), x, y)
    fresh: true
  reference: y if x != x or y > x else x
  backward: fmax_grad

- op: fmin
  doc: The smaller of x and y; a NaN loses to any number. A tie gives x, which gets the gradient.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [bool, int, float]
  formula: where((x <= y) | isnan(y), x, y)
  infer_meta:
    dtype: promote(x, y)
  elementwise: true
  kernel:
    expr: kernels.first_if_tied(xp, xp.fmin(x, y), x, y)
    fresh: true
  reference: y if x != x or y < x else x
  backward: fmin_grad

- op: heaviside
  doc: >-
    Zero where x is negative, one where it is positive, and y where it is zero. NaN stays
    NaN, where Paddle gives zero.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [int, float]
  formula: where(x == 0, y, maximum(sign(x), 0))
  infer_meta:
    dtype: promote(x, y)
  kernel:
    expr: xp.where(x == 0, y, x > 0) if x.dtype.kind in "iu" else xp.heaviside(x, y)
  reference: y if x == 0 else 1 if x > 0 else 0 if x < 0 else x
  backward: heaviside_grad

- op: copysign
  doc: >-
    The magnitude of x with the sign bit of y. Integers give `float32`, where Paddle keeps
    their dtype.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  fusion: exact
  dtypes: [float]
  infer_meta:
    dtype: floating(x, y)
  kernel:
    expr: xp.copysign(x, y)
  inplace: (x -> out)
  primitive: copysign_p
  reference: np.where(np.signbit(y), -abs(x), abs(x))
  backward: copysign_grad
  mapper:
    onnx: compose.copysign(x, y)

- op: nextafter
  doc: >-
    The number next to x in the direction of y. Its gradient is that of x itself; Paddle
    has none.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  fusion: exact
  slow: true
  dtypes: [float]
  keeps_dtype: true # a step in a wider one would be rounded away
  kernel:
    expr: xp.nextafter(x, y)
  # The neighbour of an infinity depends on the dtype, which a reference cannot see.
  reference: None if mpmath.isinf(x) and x != y else math.nextafter(x, y)
  backward: nextafter_grad

- op: lerp
  doc: >-
    `x + weight * (y - x)`, exact at weights of zero and one. The weight gets a gradient
    too, unlike in Paddle.
  args: (Tensor x, Tensor y, Tensor weight)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula:
    gap: y - x
    early: (real(weight) if weight.dtype.kind == "c" else weight) < 0.5
    anchored: where(early, x, y) + where(early, weight, weight - 1) * gap
    out: where(isfinite(gap), anchored, (1 - weight) * x + weight * y)
  infer_meta:
    dtype: floating(x, y, weight)
  elementwise: true
  kernel:
    expr: kernels.interpolated(xp, x, y, weight)
    fresh: true
  inplace: (x -> out)
  reference: x + weight * (y - x) if mpmath.isfinite(y - x) else (1 - weight) * x + weight * y
  backward: lerp_grad

- op: add_n
  doc: The sum of the tensors. They broadcast, where Paddle wants one shape.
  args: (Tensor[] inputs)
  output: Tensor(out)
  check: len(inputs) > 0
  accumulate: true
  formula: rules.added(inputs)
  infer_meta:
    dtype: promote(inputs)
  reference: np.sum(np.broadcast_arrays(*inputs), 0).astype(np.result_type(*inputs))

- op: angle
  doc: The phase of x, between -pi and pi. A real x gives pi if it is negative, and otherwise zero.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float, complex]
  formula: atan2(imag(x), real(x)) if x.dtype.kind == "c" else where(x < 0, math.pi, where(x == x, 0, x * 0))
  infer_meta:
    cast: floating(x)
    dtype: real(x)
  kernel:
    expr: xp.arctan2(x.imag, x.real if x.dtype.kind == "c" else x + 0)
  reference: mpmath.arg(x)

# --- Complex ---

- op: conj
  doc: The complex conjugate of x; a copy if x is real.
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    expr: xp.conjugate(x) if x.dtype.kind == "c" else x.copy()
  method: [conj, conjugate]
  primitive: conj_p
  reference: x.conjugate()
  backward: conj_grad
  mapper:
    onnx: x

- op: real
  doc: The real part of x.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    dtype: real(x)
  kernel:
    expr: x.real.copy()
  primitive: real_p
  reference: x.real
  backward: real_grad
  mapper:
    onnx: x

- op: imag
  doc: The imaginary part of x; zeros if x is real.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    dtype: real(x)
  kernel:
    expr: x.imag.copy()
  primitive: imag_p
  reference: x.imag
  backward: imag_grad
  mapper:
    onnx: compose.full(out, 0)

- op: complex
  doc: The complex numbers with these real and imaginary parts.
  args: (Tensor real, Tensor imag)
  output: Tensor(out)
  dtypes: [float]
  infer_meta:
    cast: floating(real, imag)
    dtype: complexified(real)
  elementwise: true
  kernel:
    expr: kernels.from_parts(xp, real, imag, out)
    fresh: true
  method: false
  primitive: complex_p
  reference: mpmath.mpc(real, imag)
  backward: complex_grad

- op: as_complex
  doc: >-
    The complex numbers whose parts are the pairs along the last axis of x. A copy, where
    Paddle gives a view.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  formula: complex(select(x, -1, 0), select(x, -1, 1))
  infer_meta:
    shape: x[..., 2] -> out[...]
    dtype: complexified(x)
  kernel:
    expr: kernels.from_parts(xp, x[..., 0], x[..., 1], out)
    fresh: true
  reference: x @ np.array([1, 1j])
  backward: as_complex_grad

- op: as_real
  doc: The real and imaginary parts of x, along a new last axis. A copy, where Paddle gives a view.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [complex]
  formula: concat([unsqueeze(real(x), -1), unsqueeze(imag(x), -1)], -1)
  infer_meta:
    shape: x[...] -> out[..., 2]
    dtype: real(x)
  kernel:
    let:
      shape, part: (out.shape, out.dtype)
    expr: x.flatten().view(part).reshape(shape)
    fresh: true
  reference: np.stack([x.real, x.imag], -1)
  backward: as_real_grad

# --- Special functions ---

- op: erf
  doc: The error function of x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  slow: true
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xsp.special.erf(x)
  inplace: (x -> out)
  primitive: erf_p
  reference: mpmath.erf(x)
  backward: erf_grad
  mapper:
    onnx: compose.erf(x)

- op: erfc
  doc: "`1 - erf(x)`, accurate where that is tiny."
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  slow: true
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xsp.special.erfc(x)
  primitive: erfc_p
  reference: mpmath.erfc(x)
  backward: erfc_grad
  mapper:
    onnx: compose.erfc(x)

- op: erfinv
  doc: The inverse of `erf`.
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  slow: true
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.copysign(xsp.special.erfinv(x), x) # SciPy drops the sign of a zero
  inplace: (x -> out)
  reference: mpmath.erfinv(x)
  domain:
    x: [-1, 1]
  backward: erfinv_grad

- op: lgamma
  doc: The logarithm of the magnitude of the gamma function.
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  slow: true
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    expr: kernels.log_gamma(xp, xsp, x)
    fresh: true
  inplace: (x -> out)
  reference: inf if x <= 0 and x == mpmath.floor(x) else mpmath.loggamma(x).real
  backward: lgamma_grad

- op: gammaln
  doc: Another name for `lgamma`.
  args: (Tensor x)
  output: Tensor(out)
  formula: lgamma(x)
  inplace: (x -> out)
  reference: inf if x <= 0 and x == mpmath.floor(x) else mpmath.loggamma(x).real

- op: digamma
  doc: The derivative of `lgamma`.
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  slow: true
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xsp.special.digamma(x)
  inplace: (x -> out)
  reference: mpmath.digamma(x)
  backward: digamma_grad

- op: polygamma
  doc: The derivative of order n of `digamma`.
  args: (Tensor x, int n)
  output: Tensor(out)
  fusion: rounded
  slow: true
  dtypes: [float]
  check: 0 <= n <= 170
  accumulate: true
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    expr: kernels.digamma_derivative(xp, xsp, x, n)
    fresh: true
  inplace: (x -> out)
  reference: mpmath.psi(n, x)
  domain:
    n: [0, 4]
  backward: polygamma_grad

- op: gammaincc
  doc: The regularised upper incomplete gamma function of shape x, from y on. Unlike in Paddle, x has a gradient too, which takes a quadrature and is slow.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x, y)
  elementwise: true
  kernel:
    let:
      upper: kernels.upper_gamma(xp, xsp, out)
    expr: upper(x, y)
    fresh: true
  inplace: (x -> out)
  reference: mpmath.gammainc(x, y, regularized=True) if x >= 0 and y >= 0 and not x == y == inf else nan
  domain:
    x: [0.1, 50]
    y: [0, inf]
  backward: gammaincc_grad

- op: i0
  doc: The modified Bessel function of the first kind, of order zero.
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  slow: true
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    expr: kernels.bessel(xp, xsp.special.i0, xsp.special.i0e, x)
    fresh: true
  inplace: (x -> out)
  reference: mpmath.besseli(0, x)
  backward: i0_grad

- op: i1
  doc: The modified Bessel function of the first kind, of order one.
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  slow: true
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    # SciPy drops the sign of a zero.
    expr: xp.copysign(kernels.bessel(xp, xsp.special.i1, xsp.special.i1e, x), x)
  reference: mpmath.besseli(1, x)
  backward: i1_grad

- op: i0e
  doc: "`i0(x) * exp(-abs(x))`, which cannot overflow. Its gradient at zero is zero, where Paddle's is one."
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  slow: true
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xsp.special.i0e(x)
  reference: mpmath.besseli(0, x) * mpmath.exp(-abs(x))
  backward: i0e_grad

- op: i1e
  doc: "`i1(x) * exp(-abs(x))`, which cannot overflow."
  args: (Tensor x)
  output: Tensor(out)
  fusion: rounded
  slow: true
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.copysign(xsp.special.i1e(x), x) # SciPy drops the sign of a zero
  reference: mpmath.besseli(1, x) * mpmath.exp(-abs(x))
  backward: i1e_grad

# --- Comparison and logic ---

- op: equal
  doc: Whether x equals y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.equal(x, y)
  inplace: (x -> out)
  operator: eq
  primitive: eq_p
  reference: x == y
  mapper:
    onnx: Equal(x, y)

- op: not_equal
  doc: Whether x differs from y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.not_equal(x, y)
  inplace: (x -> out)
  operator: ne
  primitive: ne_p
  reference: x != y
  mapper:
    onnx: Not(Equal(x, y))

- op: less_than
  doc: Whether x is less than y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  dtypes: [bool, int, float]
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.less(x, y)
  inplace: (x -> out)
  operator: lt
  primitive: lt_p
  reference: x < y
  mapper:
    onnx: Less(x, y)

- op: less_equal
  doc: Whether x is at most y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  dtypes: [bool, int, float]
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.less_equal(x, y)
  inplace: (x -> out)
  operator: le
  primitive: le_p
  reference: x <= y
  mapper:
    onnx: LessOrEqual(x, y)

- op: greater_than
  doc: Whether x is greater than y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  dtypes: [bool, int, float]
  formula: less_than(y, x)
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.greater(x, y)
  inplace: (x -> out)
  operator: gt
  reference: x > y
  mapper:
    onnx: Greater(x, y)

- op: greater_equal
  doc: Whether x is at least y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  fusion: exact
  align: axis
  dtypes: [bool, int, float]
  formula: less_equal(y, x)
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.greater_equal(x, y)
  inplace: (x -> out)
  operator: ge
  reference: x >= y
  mapper:
    onnx: GreaterOrEqual(x, y)

- op: bitwise_and
  doc: The bitwise and of x and y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  fusion: exact
  dtypes: [bool, int]
  kernel:
    expr: xp.bitwise_and(x, y)
  inplace: (x -> out)
  operator: and
  primitive: and_p
  reference: x & y
  mapper:
    onnx: And(x, y) if x.dtype == bool else BitwiseAnd(x, y)

- op: bitwise_or
  doc: The bitwise or of x and y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  fusion: exact
  dtypes: [bool, int]
  kernel:
    expr: xp.bitwise_or(x, y)
  inplace: (x -> out)
  operator: or
  primitive: or_p
  reference: x | y
  mapper:
    onnx: Or(x, y) if x.dtype == bool else BitwiseOr(x, y)

- op: bitwise_xor
  doc: The bitwise xor of x and y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  fusion: exact
  dtypes: [bool, int]
  kernel:
    expr: xp.bitwise_xor(x, y)
  inplace: (x -> out)
  operator: xor
  primitive: xor_p
  reference: x ^ y
  mapper:
    onnx: Xor(x, y) if x.dtype == bool else BitwiseXor(x, y)

- op: bitwise_not
  doc: Each bit of x, inverted.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  dtypes: [bool, int]
  kernel:
    expr: xp.invert(x)
  inplace: (x -> out)
  operator: invert
  primitive: not_p
  reference: not x if isinstance(x, bool) else -1 - x
  mapper:
    onnx: Not(x) if x.dtype == bool else BitwiseNot(x)

- op: where
  doc: x where the condition holds, and y elsewhere.
  args: (Tensor condition, Tensor x, Tensor y)
  output: Tensor(out)
  fusion: exact
  slow: true
  dtypes:
    condition: bool
  kernel:
    expr: xp.where(condition, x, y)
  inplace: (x -> out)
  no_gradient: condition
  method: false
  primitive: select_p
  reference: x if condition else y
  backward: where_grad
  mapper:
    onnx: compose.select(condition, x, y)

- op: isnan
  doc: Whether x is NaN, in either part if it is complex.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  formula: x != x
  infer_meta:
    dtype: bool
  kernel:
    expr: xp.isnan(x)
  reference: mpmath.isnan(x)
  mapper:
    onnx: IsNaN(x)

- op: isinf
  doc: Whether x is infinite, in either part if it is complex.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  formula: >-
    (abs(real(x)) == inf) | (abs(imag(x)) == inf) if x.dtype.kind == "c"
    else x != x if x.dtype.kind in "biu" else abs(x) == inf
  infer_meta:
    dtype: bool
  kernel:
    expr: xp.isinf(x)
  reference: mpmath.isinf(x)
  mapper:
    onnx: IsInf(x)

- op: isfinite
  doc: Whether x is neither infinite nor NaN.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  formula: (x == x) & ~isinf(x)
  infer_meta:
    dtype: bool
  kernel:
    expr: xp.isfinite(x)
  reference: mpmath.isfinite(x)

- op: logical_and
  doc: Whether neither x nor y is zero.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  fusion: exact
  formula: x.to(dtype=bool) & y.to(dtype=bool)
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.logical_and(x, y)
  inplace: (x -> out)
  reference: x != 0 and y != 0

- op: logical_or
  doc: Whether at least one of x and y is not zero.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  fusion: exact
  formula: x.to(dtype=bool) | y.to(dtype=bool)
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.logical_or(x, y)
  inplace: (x -> out)
  reference: x != 0 or y != 0

- op: logical_xor
  doc: Whether just one of x and y is zero.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  fusion: exact
  formula: x.to(dtype=bool) ^ y.to(dtype=bool)
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.logical_xor(x, y)
  inplace: (x -> out)
  reference: (x == 0) != (y == 0)

- op: logical_not
  doc: Whether x is zero.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  formula: ~x.to(dtype=bool)
  infer_meta:
    dtype: bool
  kernel:
    expr: xp.logical_not(x)
  inplace: (x -> out)
  reference: x == 0

- op: bitwise_left_shift
  doc: >-
    The bits of x moved up by y places; zero if y is negative or as large as the width.
    Arithmetic and logical shifts to the left are the same.
  args: (Tensor x, Tensor y, bool is_arithmetic = true)
  output: Tensor(out)
  fusion: exact
  dtypes: [int]
  kernel:
    expr: xp.left_shift(x, y)
  inplace: (x -> out)
  operator: lshift
  primitive: shift_left_p
  reference: x * 2**y if 0 <= y < 64 else 0
  mapper:
    onnx: compose.shift(x, y, "LEFT")

- op: bitwise_right_shift
  doc: >-
    The bits of x moved down by y places. An arithmetic shift fills with the sign bit, a
    logical one with zeros. Only the fill is left if y is negative or as large as the width.
  args: (Tensor x, Tensor y, bool is_arithmetic = true)
  output: Tensor(out)
  fusion: exact
  dtypes: [int]
  elementwise: true
  kernel:
    let:
      shift: xp.right_shift if is_arithmetic else kernels.logical_shift(xp, x.dtype)
    expr: shift(x, y)
    fresh: true
  inplace: (x -> out)
  operator: rshift
  primitive: shift_right_p
  reference: references.right_shift(x, y, is_arithmetic)
  mapper:
    onnx: compose.shift(x, y, "RIGHT", is_arithmetic)

- op: isclose
  doc: >-
    Whether x equals y, or is within `atol + rtol * abs(y)` of it and both are finite.
    They broadcast, where Paddle wants one shape.
  args: (Tensor x, Tensor y, Scalar(double) rtol = 1e-5, Scalar(double) atol = 1e-8, bool equal_nan = false)
  output: Tensor(out)
  check: rtol >= 0 and atol >= 0
  accumulate: true
  formula:
    a: x if x.dtype.kind not in "biu" else cast(x, float64)
    b: y.to(dtype=a.dtype)
    near: (x == y) | (isfinite(a) & isfinite(b) & (abs(a - b) <= atol + rtol * abs(b)))
    out: near | (isnan(x) & isnan(y)) if equal_nan else near
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  elementwise: true
  kernel:
    expr: kernels.near(xp, x, y, rtol, atol, equal_nan)
    fresh: true
  reference: np.isclose(x, y, rtol, atol, equal_nan)
  domain:
    rtol: [0, 1]
    atol: [0, 1]
  samples:
    - {x: 'np.array([1, 1, inf, -inf, nan, 5])', y: 'np.array([1.05, 1.2, inf, inf, nan, inf])', rtol: 0.1, equal_nan: True}

- op: allclose
  doc: Whether `isclose` holds everywhere.
  args: (Tensor x, Tensor y, Scalar(double) rtol = 1e-5, Scalar(double) atol = 1e-8, bool equal_nan = false)
  output: Tensor(out)
  formula: all(isclose(x, y, rtol, atol, equal_nan))
  reference: np.allclose(x, y, rtol, atol, equal_nan)
  domain:
    rtol: [0, 1]
    atol: [0, 9]
  samples:
    - {x: 'np.array([1, nan])', y: 'np.array([1.05, nan])', rtol: 0.1, equal_nan: True}

- op: equal_all
  doc: Whether x and y have the same shape and the same values.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  formula: all(x == y) if x.shape == y.shape else full([], False, bool, x.device)
  infer_meta:
    dtype: bool
  reference: np.array_equal(x, y)
  samples:
    - {x: 'np.arange(3.0)', y: 'np.arange(3.0)'}
    - {x: 'np.ones(3)', y: 'np.ones((1, 3))'}

# --- Activations ---

- op: relu
  doc: x where it is positive, and zero elsewhere. Its gradient at zero is zero.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float]
  formula: maximum(x, 0)
  elementwise: true
  kernel:
    let:
      zero: xp.zeros((), x.dtype)
    expr: xp.maximum(x, zero)
  inplace: (x -> out)
  reference: 0 if x < 0 else x
  backward: relu_grad
  mapper:
    onnx: Relu(x)

- op: softmax
  doc: >-
    The exponentials of x, scaled to sum to one along an axis. Where a result rounds to
    one, the error of the gradient at that place is absolute: a rounding of `out_grad`.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  dtypes: [float]
  roles:
    axis: axis_of(x)
  accumulate: true
  formula:
    powers: exp(x - stop_gradient(rules.peak(x, [axis])))
    out: powers / sum(powers, axis, keepdim=True)
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: floating(x)
  kernel:
    let:
      normalize: kernels.softmax_along(xp, x, axis, False)
    expr: normalize(x)
    fresh: true
  inplace: (x -> out)
  reference: scipy.special.softmax(x, axis) if x.size else x
  backward: softmax_grad
  mapper:
    onnx: Softmax(x, axis=axis) if x.ndim else decline("it has no axis")

- op: log_softmax
  doc: >-
    The logarithm of `softmax`, computed without underflow. Near zero the error of a
    result, and of the gradient at its place, is absolute: a few roundings of one.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  dtypes: [float]
  roles:
    axis: axis_of(x)
  accumulate: true
  formula:
    shifted: x - stop_gradient(rules.peak(x, [axis]))
    out: shifted - log(sum(exp(shifted), axis, keepdim=True))
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: floating(x)
  kernel:
    let:
      normalize: kernels.softmax_along(xp, x, axis, True)
    expr: normalize(x)
    fresh: true
  reference: scipy.special.log_softmax(x, axis) if x.size else x
  backward: log_softmax_grad
  mapper:
    onnx: LogSoftmax(x, axis=axis) if x.ndim and x.dtype == float32 else decline("LogSoftmax needs an axis, and may lose NaN in float64")

- op: sigmoid
  doc: "`1 / (1 + exp(-x))`. Its gradient reads x, and so keeps its digits where the result rounds to one."
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: rules.complex_sigmoid(x) if x.dtype.kind == "c" else rules.real_sigmoid(x)
  elementwise: true
  infer_meta:
    dtype: floating(x)
  kernel:
    let:
      run: kernels.logistic(xp, x)
    expr: run(x)
    fresh: true
  inplace: (x -> out)
  reference: 1 / (1 + mpmath.exp(-x))
  backward: sigmoid_grad

- op: gelu
  doc: >-
    x times the chance that a standard normal value is below x, or the `tanh`
    approximation of that.
  args: (Tensor x, bool approximate = false)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula:
    # Neither form adds 1 to a value near -1, so the left tail keeps its digits.
    out: >-
      x * sigmoid(x * (math.sqrt(8 / math.pi) + 0.044715 * math.sqrt(8 / math.pi) * x * x))
      if approximate else 0.5 * x * erfc(x * -math.sqrt(0.5))
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      one, linear, cubic: kernels.constants(xp, x, 1, -math.sqrt(8 / math.pi), -0.044715 * math.sqrt(8 / math.pi))
    expr: x / (xp.exp(x * (x * x * cubic + linear)) + one) if approximate else x * xsp.special.ndtr(x)
  reference: >-
    x / (1 + mpmath.exp(-2 * mpmath.sqrt(2 / mpmath.pi) * (x + 0.044715 * x**3))) if
    approximate else x * mpmath.ncdf(x)
  backward: gelu_grad
  mapper:
    onnx: compose.gelu(x, approximate)

- op: silu
  doc: "`x * sigmoid(x)`."
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula: x * sigmoid(x)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      gate: kernels.logistic(xp, x)
    expr: x * gate(x)
  reference: x / (1 + mpmath.exp(-x))
  backward: silu_grad

- op: swish
  doc: Another name for `silu`.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float, complex]
  formula: silu(x)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  reference: x / (1 + mpmath.exp(-x))

- op: swiglu
  doc: "`silu(x) * y`. Without y, the two halves of the last axis of x take their places."
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [float]
  optional: y
  check: y is not None or (x.ndim > 0 and x.shape[-1] % 2 == 0)
  accumulate: true
  formula:
    half: x.shape[-1] // 2 if y is None else 0
    gate: strided_slice(x, -1, 0, half, 1) if y is None else x
    value: strided_slice(x, -1, half, 2 * half, 1) if y is None else y
    out: silu(gate) * value
  infer_meta:
    dtype: floating(x, y)
  reference: >-
    (lambda a, b: a * scipy.special.expit(a) * b)(*(np.split(x, 2, -1) if y is None else
    (x, y)))
  samples:
    - {x: 'rng.normal(size=(3, 4))', y: None}

- op: logsigmoid
  doc: The logarithm of `sigmoid`, accurate in both tails.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula: minimum(x, 0) - log1p(exp(-abs(x)))
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      zero: xp.zeros((), x.dtype)
    expr: xp.minimum(x, zero) - xp.log1p(xp.exp(-xp.absolute(x)))
  reference: -mpmath.log1p(mpmath.exp(-x))
  backward: logsigmoid_grad

- op: softplus
  doc: "`log(1 + exp(beta * x)) / beta`, or x itself where `beta * x` exceeds `threshold`."
  args: (Tensor x, float beta = 1.0, float threshold = 20.0)
  output: Tensor(out)
  dtypes: [float]
  check: beta != 0
  accumulate: true
  formula: where(beta * x > threshold, x, (0 - logsigmoid(-beta * x)) / beta)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      run: kernels.soft_ramp(xp, x, beta, threshold)
    expr: run(x)
    fresh: true
  reference: x if beta * x > threshold else mpmath.log1p(mpmath.exp(beta * x)) / beta
  backward: softplus_grad

- op: mish
  doc: "`x * tanh(softplus(x))`, where `lambda_` is the threshold of `softplus`. Above it, Paddle's gradient is not that of its value."
  args: (Tensor x, float lambda = 20.0)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula: x * tanh(softplus(x, 1, lambda_))
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      ramp: kernels.soft_ramp(xp, x, 1, lambda_)
    expr: x * xp.tanh(ramp(x))
  reference: x * mpmath.tanh(x if x > lambda_ else mpmath.log1p(mpmath.exp(x)))
  backward: mish_grad

- op: elu
  doc: x where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
  args: (Tensor x, float alpha = 1.0)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula: where(x > 0, x, alpha * expm1(where(x > 0, 0, x)))
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      zero, depth: kernels.constants(xp, x, -0.0, alpha)
    # Whichever of two zeros wins a tie, one of these terms keeps that of x.
    expr: >-
      xp.maximum(zero, x) + xp.expm1(xp.minimum(x, zero)) * depth if alpha > 0
      else xp.where(x > zero, x, xp.expm1(x) * depth)
    fresh: true
  inplace: (x -> out)
  reference: x if x > 0 else alpha * mpmath.expm1(x)
  backward: elu_grad

- op: celu
  doc: x where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere.
  args: (Tensor x, float alpha = 1.0)
  output: Tensor(out)
  dtypes: [float]
  check: alpha != 0
  accumulate: true
  formula: where(x > 0, x, alpha * expm1(where(x > 0, 0, x) / alpha))
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      zero, depth: kernels.constants(xp, x, -0.0, alpha)
    expr: xp.maximum(zero, x) + xp.expm1(xp.minimum(x, zero) / depth) * depth
  reference: x if x > 0 else alpha * mpmath.expm1(x / alpha)
  backward: celu_grad

- op: selu
  doc: "`scale * elu(x, alpha)`. The defaults keep a mean of zero and a variance of one."
  args: (Tensor x, float scale = 1.0507009873554804934193349852946, float alpha = 1.6732632423543772848170429916717)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula: scale * elu(x, alpha)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  reference: scale * (x if x > 0 else alpha * mpmath.expm1(x))

- op: leaky_relu
  doc: x where it is positive, and `negative_slope * x` elsewhere. Its gradient at zero is the slope, where Paddle's is one.
  args: (Tensor x, float negative_slope = 0.02)
  output: Tensor(out)
  fusion: exact
  dtypes: [float]
  accumulate: true
  formula: where(x > 0, x, x * negative_slope)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    fresh: true
    let:
      zero, slope: kernels.constants(xp, x, 0, negative_slope)
    expr: xp.maximum(x, x * slope) if 0 < negative_slope <= 1 else xp.where(x > zero, x, x * slope)
  inplace: (x -> out)
  reference: x if x > 0 else negative_slope * x
  backward: leaky_relu_grad
  mapper:
    onnx: LeakyRelu(x, alpha=negative_slope)

- op: prelu
  doc: >-
    x where it is positive, and `alpha * x` elsewhere. By `mode`, alpha holds one slope,
    one for each channel, or one for each element of a sample.
  args: (Tensor x, Tensor alpha, str data_format = "NCHW", str mode = "all")
  output: Tensor(out)
  dtypes: [float]
  enum:
    data_format: [NC, NCL, NCHW, NCDHW, NLC, NHWC, NDHWC]
    mode: [all, channel, element]
  check:
    - mode == "all" or x.ndim >= (2 if mode == "channel" else 1)
    - rules.fit_slopes(x.shape, alpha.shape, data_format, mode)
  formula: >-
    where(x > 0, x, x * reshape(alpha, rules.slopes_shape(x.shape,
    data_format, mode)))
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: floating(x, alpha)
  kernel:
    let:
      shape: rules.slopes_shape(x.shape, data_format, mode)
    expr: xp.where(x > 0, x, x * alpha.reshape(shape))
  reference: >-
    np.maximum(x, 0) + np.minimum(x, 0) * (alpha.item() if mode == "all" else
    alpha.reshape(x.shape[1:]) if mode == "element" else alpha.reshape(-1, *[1] * (x.ndim
    - 2) * (data_format[1] == "C")))
  samples:
    - {x: 'rng.normal(size=(2, 3))', alpha: 'rng.normal(size=1)'}
    - {x: 'rng.normal(size=(2, 3, 4, 2))', alpha: 'rng.normal(size=3)', mode: '"channel"'}
    - {x: 'rng.normal(size=(2, 3, 4, 2))', alpha: 'rng.normal(size=2)', data_format: '"NHWC"', mode: '"channel"'}
    - {x: 'rng.normal(size=(2, 3, 4))', alpha: 'rng.normal(size=(1, 3, 4))', mode: '"element"'}

- op: hardtanh
  doc: >-
    x limited to the range from `t_min` to `t_max`. Unlike that of `clip`, its gradient at
    the bounds is zero.
  args: (Tensor x, float t_min = 0, float t_max = 24)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float]
  check:
    - t_min <= t_max
    - rules.bounds(x.dtype, t_min, t_max)
  formula: clip(x, t_min, t_max)
  infer_meta:
    dtype: x
  elementwise: true
  kernel:
    let:
      low, high: kernels.constants(xp, x, *rules.bounds(x.dtype, t_min, t_max))
    expr: kernels.between(xp, x, low, high)
    fresh: true
  inplace: (x -> out)
  reference: t_min if x < t_min else t_max if x > t_max else x
  samples:
    - {x: 'rng.normal(size=9) * 2', t_min: -1, t_max: 1}
  backward: hardtanh_grad

- op: relu6
  doc: x limited to the range from 0 to 6. Its gradient at the bounds is zero.
  args: (Tensor x)
  output: Tensor(out)
  fusion: exact
  dtypes: [int, float]
  formula: hardtanh(x, 0, 6)
  infer_meta:
    dtype: x
  elementwise: true
  kernel:
    let:
      zero, six: kernels.constants(xp, x, 0, 6)
    expr: kernels.between(xp, x, zero, six)
    fresh: true
  reference: 0 if x < 0 else 6 if x > 6 else x
  domain:
    x: [-4, 10]
  backward: relu6_grad

- op: hardsigmoid
  doc: "`slope * x + offset`, limited to the range from 0 to 1."
  args: (Tensor x, float slope = 0.2, float offset = 0.5)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula: hardtanh(x * slope + offset, 0, 1)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      zero, one, rise, shift: kernels.constants(xp, x, 0, 1, slope, offset)
    expr: kernels.between(xp, x * rise + shift, zero, one)
    fresh: true
  reference: "(lambda t: 0 if t < 0 else 1 if t > 1 else t)(slope * x + offset)"
  backward: hardsigmoid_grad

- op: hardswish
  doc: "`x * relu6(x + 3) / 6`."
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula: maximum(x, -3) * (relu6(x + 3) / 6)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      low, three, six: kernels.constants(xp, x, -3, 3, 6)
    expr: kernels.hard_gated(xp, xp.maximum(x, low), three, six)
    fresh: true
  reference: 0 if x <= -3 else x if x >= 3 else x * (x + 3) / 6
  backward: hardswish_grad

- op: hardshrink
  doc: Zero where `abs(x)` is at most `threshold`, and x elsewhere. Paddle keeps an x that is just at the threshold.
  args: (Tensor x, float threshold = 0.5)
  output: Tensor(out)
  fusion: exact
  dtypes: [float]
  formula: where(abs(x) <= threshold, 0, x)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      zero, limit: kernels.constants(xp, x, 0, threshold)
    expr: xp.where(xp.absolute(x) <= limit, zero, x)
  reference: 0 if -threshold <= x <= threshold else x
  backward: hardshrink_grad

- op: softshrink
  doc: x moved toward zero by `threshold`, but not past it.
  args: (Tensor x, float threshold = 0.5)
  output: Tensor(out)
  fusion: exact
  dtypes: [float]
  check: threshold >= 0
  accumulate: true
  formula: x - clip(x, -threshold, threshold)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      low, high: kernels.constants(xp, x, -threshold, threshold)
    expr: x - kernels.between(xp, x, low, high)
  reference: 0 if abs(x) <= threshold else x - threshold if x > 0 else x + threshold
  backward: softshrink_grad

- op: thresholded_relu
  doc: >-
    `value` where x is at most `threshold`, and x elsewhere.
  args: (Tensor x, float threshold = 1.0, float value = 0.0)
  output: Tensor(out)
  fusion: exact
  dtypes: [float]
  accumulate: true
  formula: where(x <= threshold, value, x)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      limit, below: kernels.constants(xp, x, threshold, value)
    expr: xp.where(x <= limit, below, x)
  inplace: (x -> out)
  reference: value if x <= threshold else x
  backward: thresholded_relu_grad

- op: softsign
  doc: "`x / (1 + abs(x))`."
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula: x / (1 + abs(x))
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      one: xp.ones((), x.dtype)
    expr: x / (xp.absolute(x) + one)
  reference: x / (1 + abs(x))
  backward: softsign_grad

- op: stanh
  doc: "`scale_b * tanh(scale_a * x)`."
  args: (Tensor x, float scale_a = 0.67, float scale_b = 1.7159)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula: scale_b * tanh(scale_a * x)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      inner, outer: kernels.constants(xp, x, scale_a, scale_b)
    expr: xp.tanh(x * inner) * outer
  reference: scale_b * mpmath.tanh(scale_a * x)
  backward: stanh_grad

- op: tanh_shrink
  doc: "`x - tanh(x)`, accurate near zero."
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula:
    near: abs(x) < 1
    t: where(near, x, 0)
    out: where(near, rules.tanh_shortfall(t), x - tanh(x))
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      run: kernels.shrunk_by_tanh(xp, x)
    expr: run(x)
    fresh: true
  reference: "x**3 / 3 if abs(x) < 1e-9 else mpmath.extraprec(80)(lambda: x - mpmath.tanh(x))()"
  backward: tanh_shrink_grad

- op: maxout
  doc: >-
    The largest of each run of `groups` neighbours along an axis. Tied elements share the
    gradient equally, where Paddle gives it to the first.
  args: (Tensor x, int groups, int axis = 1)
  output: Tensor(out)
  dtypes: [int, float]
  roles:
    axis: axis_of(x)
  check: x.ndim > 0 and groups > 0 and x.shape[axis] % groups == 0
  formula: >-
    max(reshape(x, [*x.shape[:axis], x.shape[axis] // groups, groups, *x.shape[axis + 1
    :]]), axis + 1)
  reference: np.max([x.take(range(k, x.shape[axis], groups), axis) for k in range(groups)], 0)
  samples:
    - {x: 'rng.normal(size=(2, 6, 2, 3))', groups: 2}
    - {x: 'rng.normal(size=(2, 2, 2, 6))', groups: 3, axis: -1}

- op: fusion_elementwise_add_activation
  doc: The activation `act_type` of `x + y`, as one op for targets that have it.
  args: (Tensor x, Tensor y, int axis = -1, str act_type = "relu")
  output: Tensor(out)
  align: axis
  dtypes: [int, float]
  enum:
    act_type: [relu, sigmoid, tanh]
  formula:
    total: x + y
    out: relu(total) if act_type == "relu" else sigmoid(total) if act_type == "sigmoid" else tanh(total)
  pattern: act_type(add(x, y))
  reference: '{"relu": lambda t: np.maximum(t, 0), "sigmoid": lambda t: scipy.special.expit(1.0 * t), "tanh": lambda t: np.tanh(1.0 * t)}[act_type](x + y)'
  method: false

# --- Reductions and scans ---

- op: sum
  doc: >-
    The sum over some axes, or over all. Booleans and integers are summed as `int64`
    unless `dtype` says otherwise.
  args: (Tensor x, IntArray axis = {}, DataType dtype = DataType::UNDEFINED, bool keepdim = false)
  output: Tensor(out)
  fusion: rounded
  roles:
    axis: reduced_axes(x)
  check: dtype is None or x.dtype.kind != "c" or dtype.kind == "c"
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: dtype or summed(x)
  kernel:
    let:
      total: widened(out.dtype)
      add_up: kernels.summer(xp, x, axis, total, out)
    expr: add_up(x, axis, total, None, keepdim)
    fresh: true
    open_dtype: true
  primitive: sum_p
  reference: references.total(x.astype(dtype or summed(x.dtype)), axis, keepdim)
  backward: sum_grad
  mapper:
    onnx: compose.total(x, axis, keepdim, out.dtype)

- op: mean
  doc: The mean over some axes, or over all. The mean of no elements is NaN.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  roles:
    axis: reduced_axes(x)
  accumulate: true
  formula: sum(x, axis, keepdim=keepdim) / rules.count(x.shape, axis)
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: floating(x)
  kernel:
    let:
      count: xp.asarray(rules.count(x.shape, axis), x.dtype)
      add_up: kernels.summer(xp, x, axis, x.dtype, out)
    expr: xp.divide(add_up(x, axis, None, None, keepdim), count)
  reference: np.mean(x, axis, keepdims=keepdim)
  backward: mean_grad
  mapper:
    onnx: compose.mean(x, axis, keepdim)

- op: max
  doc: >-
    The largest element over some axes, or over all; NaN if one is NaN. Tied elements
    share the gradient equally.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  fusion: rounded
  dtypes: [bool, int, float]
  roles:
    axis: reduced_axes(x)
  check: rules.count(x.shape, axis) > 0
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: x
  kernel:
    expr: xp.maximum.reduce(x, axis, None, None, keepdim)
  primitive: max_p
  reference: >-
    np.apply_over_axes(lambda a, at: np.sort(a, at).take([-1], at), x, axis)
    .squeeze(() if keepdim else axis)
  backward: max_grad
  mapper:
    onnx: compose.extreme("ReduceMax", x, axis, keepdim)

- op: min
  doc: >-
    The smallest element over some axes, or over all; NaN if one is NaN. Tied elements
    share the gradient equally.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  fusion: rounded
  dtypes: [bool, int, float]
  roles:
    axis: reduced_axes(x)
  check: rules.count(x.shape, axis) > 0
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: x
  kernel:
    expr: x.min(axis, None, keepdim)
    fresh: true
  primitive: min_p
  reference: np.apply_over_axes(np.min, x, axis).squeeze(() if keepdim else axis)
  backward: min_grad
  mapper:
    onnx: compose.extreme("ReduceMin", x, axis, keepdim)

- op: any
  doc: Whether some element is not zero, over some axes or over all.
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  roles:
    axis: reduced_axes(x)
  formula: sum(cast(x, "bool"), axis, keepdim=keepdim) > 0
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: bool
  kernel:
    expr: x.any(axis, keepdims=keepdim)
    fresh: true
  reference: np.count_nonzero(x, axis, keepdims=keepdim) > 0

- op: all
  doc: Whether no element is zero, over some axes or over all.
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  roles:
    axis: reduced_axes(x)
  formula: sum(~cast(x, "bool"), axis, keepdim=keepdim) == 0
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: bool
  kernel:
    expr: x.all(axis, keepdims=keepdim)
    fresh: true
  reference: np.count_nonzero(x == 0, axis, keepdims=keepdim) == 0

- op: product
  doc: The product over some axes, or over all. Booleans and integers give `int64`.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  roles:
    axis: reduced_axes(x)
  accumulate: true
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: summed(x)
  kernel:
    let:
      total: out.dtype
    expr: xp.multiply.reduce(x, axis, total, None, keepdim)
  method: false
  primitive: prod_p
  reference: >-
    np.asarray(np.prod(x.astype(summed(x.dtype)).astype("O"), axis, keepdims=keepdim), summed(x.dtype))
  backward: product_grad
  mapper:
    onnx: compose.product(x, axis, keepdim, out.dtype)

- op: prod
  doc: >-
    The product over some axes, or over all. Booleans and integers give `int64`, where
    Paddle keeps their dtype. The gradient is exact at zeros, where Paddle's is NaN.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false, bool reduce_all = false)
  output: Tensor(out)
  accumulate: true
  formula: product(x, rules.axes_or_all(x.shape, axis, reduce_all), keepdim)
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, rules.axes_or_all(x.shape, axis, reduce_all), keepdim)]
    dtype: summed(x)
  kernel:
    let:
      axes, total: rules.axes_or_all(x.shape, axis, reduce_all), out.dtype
    expr: xp.multiply.reduce(x, axes, total, None, keepdim)
  reference: >-
    np.asarray(np.prod(x.astype(summed(x.dtype)).astype("O"), tuple(axis) if axis and x.ndim and not reduce_all else None,
    keepdims=keepdim), summed(x.dtype))

- op: first_max
  doc: The position along an axis of the first NaN, or else of the first largest element.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  check: rules.length(x.shape, axis) > 0
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, [axis], False)]
    dtype: int64
  accumulate: true
  kernel:
    let:
      find: kernels.finder(xp, "argmax")
    expr: find(x, axis if x.ndim else None)
    fresh: true
  method: false
  primitive: argmax_p
  reference: >-
    np.lexsort((-np.unique(x, return_inverse=True)[1].reshape(x.shape or 1),), axis).take(0, axis)
  mapper:
    onnx: compose.first_max(x, axis)

- op: argmax
  doc: >-
    The position of the first largest element along an axis, or with `flatten` in all of
    x. NaN counts as the largest.
  args: (Tensor x, Scalar(int64_t) axis = -1, bool keepdims = false, bool flatten = false, DataType dtype = DataType::INT64)
  output: Tensor(out)
  dtypes: [bool, int, float]
  check: rules.indexes(dtype, x.size if flatten else rules.length(x.shape, axis))
  accumulate: true
  formula:
    found: first_max(reshape(x, [x.size]), 0) if flatten else first_max(x, axis)
    out: reshape(found, rules.searched(x.shape, axis, keepdims, flatten)).to(dtype=dtype)
  infer_meta:
    shape: -> out[*rules.searched(x.shape, axis, keepdims, flatten)]
    dtype: dtype
  kernel:
    let:
      along: None if flatten or not x.ndim else axis
      find: kernels.finder(xp, "argmax")
    expr: find(x, along, keepdims=keepdims)
    open_dtype: true
    fresh: true
  reference: >-
    np.argmax((x == np.max(x, None if flatten else axis, keepdims=True)) | (x != x),
    None if flatten or not x.ndim else axis, keepdims=keepdims)

- op: running_sum
  doc: The sum of each element and those before it. Booleans and integers give `int64`.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  roles:
    axis: axis_of(x)
  accumulate: true
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: summed(x)
  kernel:
    let:
      scan: kernels.scanner(xp, "sum", x, out, axis)
    expr: scan(x)
    fresh: true
  method: false
  primitive: cumsum_p
  reference: references.scan(np.sum, x, axis)
  backward: running_sum_grad
  mapper:
    onnx: compose.running_sum(x, axis)

- op: cumsum
  doc: >-
    Running sums along an axis, or with `flatten` over all of x. `exclusive` leaves out
    each element itself, and `reverse` starts from the end. Booleans and integers give
    `int64`, where Paddle keeps their dtype.
  args: (Tensor x, Scalar(int) axis = -1, bool flatten = false, bool exclusive = false, bool reverse = false)
  output: Tensor(out)
  accumulate: true
  formula:
    line, at: rules.scan_input(x, axis, flatten, exclusive, reverse, 0)
    out: flip(running_sum(line, at), at) if reverse else running_sum(line, at)
  infer_meta:
    shape: -> out[*rules.scanned(x.shape, axis, flatten)]
    dtype: summed(x)
  kernel:
    let:
      scan: kernels.scanner(xp, "sum", x, out, axis, exclusive, reverse)
    expr: scan(x)
    fresh: true
  inplace: (x -> out)
  batch: rules.batch_sums(x, axis, flatten, exclusive, reverse)
  reference: references.scan(np.sum, x, axis, flatten, exclusive, reverse)
  backward: cumsum_grad

- op: running_product
  doc: The product of each element and those before it. Booleans and integers give `int64`.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  roles:
    axis: axis_of(x)
  accumulate: true
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: summed(x)
  kernel:
    let:
      scan: kernels.scanner(xp, "product", x, out, axis)
    expr: scan(x)
    fresh: true
  method: false
  primitive: cumprod_p
  reference: references.scan(np.prod, x, axis)
  backward: running_product_grad
  mapper:
    onnx: compose.running_product(x, axis)

- op: cumprod
  doc: >-
    Running products along an axis. `exclusive` leaves out each element itself, and
    `reverse` starts from the end. Booleans and integers give `int64`, where Paddle keeps
    their dtype. Gradients of every order are exact at zeros.
  args: (Tensor x, int dim = -1, bool exclusive = false, bool reverse = false)
  output: Tensor(out)
  roles:
    dim: axis_of(x)
  accumulate: true
  formula:
    line, at: rules.scan_input(x, dim, False, exclusive, reverse, 1)
    out: flip(running_product(line, at), at) if reverse else running_product(line, at)
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: summed(x)
  kernel:
    let:
      scan: kernels.scanner(xp, "product", x, out, dim, exclusive, reverse)
    expr: scan(x)
    fresh: true
  inplace: (x -> out)
  reference: references.scan(np.prod, x, dim, False, exclusive, reverse)

- op: recurrence
  doc: >-
    `out[i] = factor[i] * out[i - 1] + term[i]` along an axis, from `out[0] = term[0]`.
    Zero times infinity counts as zero, and a factor of zero starts afresh even after NaN.
    The gradient is a recurrence too, which lets scans be differentiated without dividing.
  args: (Tensor factor, Tensor term, int axis = -1)
  output: Tensor(out)
  dtypes: [float, complex]
  roles:
    axis: axis_of(term)
  accumulate: true
  infer_meta:
    shape: factor[*sizes], term[*sizes] -> out[*sizes]
    dtype: promote(factor, term)
  kernel:
    let:
      recur: kernels.recurrer(xp, term, axis)
    expr: recur(factor, term)
    fresh: true
  batch: recurrence(rules.full_batch(factor, term), rules.full_batch(term, factor), axis + 1) if term.ndim > 1 else term
  method: false
  primitive: recurrence_p
  reference: references.recurred(factor, term, axis)
  backward: recurrence_grad
  mapper:
    onnx: compose.recurrence(factor, term, axis)

- op: logsumexp
  doc: >-
    `log(sum(exp(x)))` over some axes, or over all, without overflow. Over no elements it
    is minus infinity. `reduce_all` overrides `axis`, where Paddle ignores it.
  args: (Tensor x, int[] axis = {0}, bool keepdim = false, bool reduce_all = false)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula:
    axes: rules.axes_or_all(x.shape, axis, reduce_all)
    peak: stop_gradient(rules.peak(x, axes))
    shift: where(abs(peak) == inf, 0, peak)
    out: reshape(log(sum(exp(x - shift), axes, keepdim=True)) + shift, rules.reduced(x.shape, axes, keepdim))
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, rules.axes_or_all(x.shape, axis, reduce_all), keepdim)]
    dtype: floating(x)
  kernel:
    let:
      total: kernels.log_summer(xp, x, rules.axes_or_all(x.shape, axis, reduce_all), out)
    expr: total(x)
    fresh: true
  reference: >-
    np.logaddexp.reduce(x, tuple(axis) if axis and x.ndim and not reduce_all else None, keepdims=keepdim)

- op: amax
  doc: "`max`, under another name."
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: reduced_axes(x)
  formula: max(x, axis, keepdim)
  reference: np.max(x, axis, keepdims=keepdim)

- op: amin
  doc: "`min`, under another name."
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: reduced_axes(x)
  formula: min(x, axis, keepdim)
  reference: np.min(x, axis, keepdims=keepdim)

- op: mean_all
  doc: The mean of all elements.
  args: (Tensor x)
  output: Tensor(out)
  formula: mean(x)
  reference: np.mean(x)

- op: reduce_as
  doc: x summed over the axes along which `target` would broadcast to it.
  args: (Tensor x, Tensor target)
  output: Tensor(out)
  dtypes:
    target: [bool, int, float, complex]
  formula:
    axes: rules.broadcast_axes(target.shape, x.shape)
    out: reshape(sum(x, axes) if axes else x.to(dtype=summed(x.dtype)), target.shape)
  no_need_buffer: target
  reference: >-
    np.sum(x, tuple(a for a in range(-x.ndim, 0) if a < -target.ndim or target.shape[a] == 1)).reshape(target.shape)
  samples:
    - { x: "rng.normal(size=(2, 3, 4))", target: "np.zeros((3, 1))" }
    - { x: "rng.normal(size=(2, 3))", target: "np.zeros((2, 3))" }
    - { x: "rng.normal(size=(0, 3))", target: "np.zeros(())" }

- op: argmin
  doc: >-
    The position of the first smallest element along an axis, or with `flatten` in all of
    x. NaN counts as the smallest.
  args: (Tensor x, Scalar(int64_t) axis = -1, bool keepdims = false, bool flatten = false, DataType dtype = DataType::INT64)
  output: Tensor(out)
  dtypes: [bool, int, float]
  accumulate: true
  formula: argmax(rules.mirrored(x), axis, keepdims, flatten, dtype)
  kernel:
    let:
      along: None if flatten or not x.ndim else axis
      find: kernels.finder(xp, "argmin")
    expr: find(x, along, keepdims=keepdims)
    open_dtype: true
    fresh: true
  reference: >-
    np.argmax((x == np.min(x, None if flatten else axis, keepdims=True)) | (x != x),
    None if flatten or not x.ndim else axis, keepdims=keepdims)

- op: p_norm
  doc: >-
    The vector norm of order `porder` along an axis, or with `asvector` of all of x,
    without overflow or underflow on the way. Order zero counts what is not zero. The
    gradient at a norm of zero is zero, so it needs no `epsilon`, which Paddle adds to
    its divisor: one above the default is refused.
  args: (Tensor x, float porder = 2, int axis = -1, float epsilon = 1.0e-12f, bool keepdim = false, bool asvector = false)
  output: Tensor(out)
  dtypes: [float, complex]
  check:
    - 0 <= epsilon <= 1e-12
    - not math.isnan(porder)
  accumulate: true
  formula:
    axes: rules.axes_or_all(x.shape, [axis], asvector)
    out: frobenius_norm(x, axes, keepdim) if porder == 2 else rules.norm(x, porder, axes, keepdim)
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, rules.axes_or_all(x.shape, [axis], asvector), keepdim)]
    dtype: real(x)
  reference: references.vector_norm(x, porder, None if asvector else axis, keepdim)
  backward: p_norm_grad
  samples:
    - { x: "rng.normal(size=(3, 4))", porder: 1 }
    - { x: "rng.normal(size=(3, 4))", porder: 0, axis: 0 }
    - { x: "rng.normal(size=(3, 4))", porder: 3, keepdim: True, asvector: True }
    - { x: "rng.uniform(0.5, 2, (3, 4))", porder: 0.5 }
    - { x: "rng.uniform(0.5, 2, (3, 4))", porder: -1.5 }
    - { x: "rng.normal(size=(3, 4))", porder: math.inf }
    - { x: "rng.normal(size=(3, 4))", porder: -math.inf }

- op: frobenius_norm
  doc: The root of the sum of squared magnitudes over some axes, or over all.
  args: (Tensor x, IntArray axis = {}, bool keep_dim = false, bool reduce_all = false)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula: rules.norm(x, 2, rules.axes_or_all(x.shape, axis, reduce_all), keep_dim)
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, rules.axes_or_all(x.shape, axis, reduce_all), keep_dim)]
    dtype: real(x)
  kernel:
    let:
      norm: kernels.normer(xp, x, rules.axes_or_all(x.shape, axis, reduce_all), out)
    expr: norm(x)
    fresh: true
  reference: references.vector_norm(x, 2, tuple(axis) if axis and not reduce_all else None, keep_dim)
  backward: frobenius_norm_grad

- op: dist
  doc: The norm of order `p` of `x - y`. Where they are equal, its gradient is zero.
  args: (Tensor x, Tensor y, float p = 2.0)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula: p_norm(x - y, p, asvector=True)
  infer_meta:
    cast: promote(x, y)
    shape: -> out[]
    dtype: real(promote(x, y))
  check: rules.common_shape([x, y]) is not None
  reference: references.vector_norm(x - y, p, None, False)

- op: l1_norm
  doc: The sum of the magnitudes of all elements.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [int, float, complex]
  formula: sum(abs(x))
  inplace: (x -> out)
  reference: np.abs(x).sum()

- op: squared_l2_norm
  doc: The sum of the squared magnitudes of all elements, as a vector of one.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula: reshape(sum(rules.squared_magnitude(x)), [1])
  infer_meta:
    shape: -> out[1]
    dtype: real(x)
  reference: np.vdot(x, x).real.reshape(1)

- op: running_argmax
  doc: >-
    For each element, the position of the last NaN up to it along an axis, or else of
    the last largest element.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  accumulate: true
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: int64
  kernel:
    let:
      find: kernels.record_finder(xp, x, axis)
    expr: find(x)
    fresh: true
  method: false
  primitive: cummax_p
  reference: references.records(x, axis, np.greater_equal)[1]
  mapper:
    onnx: compose.running_argmax(x, axis)

- op: cummax
  doc: >-
    The largest element so far along an axis, and its position. Of tied elements the
    last is chosen, and gets the gradient. NaN counts as the largest.
  args: (Tensor x, int axis = -1, DataType dtype = DataType::INT64)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  check: rules.indexes(dtype, rules.length(x.shape, axis))
  formula:
    found: running_argmax(x, axis)
    out: rules.found_at(x, found, axis)
    indices: found.to(dtype=dtype)
  accumulate: true
  infer_meta:
    shape: x[*sizes] -> out[*sizes], indices[*sizes]
    dtype:
      out: x
      indices: dtype
  kernel:
    let:
      keep: kernels.record_keeper(xp, x, axis, "max", dtype)
    expr: keep(x)
    fresh: true
  reference: references.records(x, axis, np.greater_equal)

- op: cummin
  doc: >-
    The smallest element so far along an axis, and its position. Of tied elements the
    last is chosen, and gets the gradient. NaN counts as the smallest.
  args: (Tensor x, int axis = -1, DataType dtype = DataType::INT64)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  check: rules.indexes(dtype, rules.length(x.shape, axis))
  formula:
    found: running_argmax(rules.mirrored(x), axis)
    out: rules.found_at(x, found, axis)
    indices: found.to(dtype=dtype)
  accumulate: true
  infer_meta:
    shape: x[*sizes] -> out[*sizes], indices[*sizes]
    dtype:
      out: x
      indices: dtype
  kernel:
    let:
      keep: kernels.record_keeper(xp, x, axis, "min", dtype)
    expr: keep(x)
    fresh: true
  reference: references.records(x, axis, np.less_equal)

- op: logcumsumexp
  doc: >-
    `log(cumsum(exp(x)))` without overflow or underflow, with the switches of `cumsum`.
    An empty sum gives minus infinity, where Paddle gives the lowest finite number.
  args: (Tensor x, int axis = -1, bool flatten = false, bool exclusive = false, bool reverse = false)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula:
    line, at: rules.scan_input(x, axis, flatten, exclusive, reverse, -inf)
    # Each sum is kept relative to the largest element so far.
    peak: cummax(stop_gradient(line), at)[0]
    shift: where(isinf(peak), 0, peak)
    total: recurrence(exp(rules.delayed(peak, at, -inf) - shift), exp(line - shift), at)
    logs: where(total == 0, -inf, log(where(total == 0, 1, total)) + shift)
    out: flip(logs, at) if reverse else logs
  infer_meta:
    shape: -> out[*rules.scanned(x.shape, axis, flatten)]
    dtype: floating(x)
  kernel:
    let:
      scan: kernels.scanner(xp, "logsumexp", x, out, axis, exclusive, reverse)
    expr: scan(x)
    fresh: true
  reference: references.scan(scipy.special.logsumexp, x, axis, flatten, exclusive, reverse)

# --- Creation ---

- op: full
  doc: A tensor in which every element is `value`.
  args: (IntArray shape, Scalar(double) value, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  fusion: moves
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or promote(value)
  kernel:
    expr: kernels.filled(xp, shape, value, out.dtype)
    fresh: true
  primitive: fill_constant_p
  reference: np.broadcast_to(np.asarray(value).astype(dtype), shape)
  mapper:
    onnx: compose.full(out, value)

- op: full_like
  doc: A tensor of the shape of x in which every element is `value`.
  args: (Tensor x, Scalar value, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  formula: full(x.shape, value, dtype or x.dtype, place or x.device)
  no_need_buffer: x
  method: false
  reference: np.full_like(x, value, dtype)

- op: zeros_like
  doc: Zeros in the shape of x.
  args: (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  invoke: full_like(x, 0, dtype, place)
  no_need_buffer: x
  method: false
  reference: np.zeros_like(x, dtype)

- op: iota
  doc: The position of each element in row-major order, from zero.
  args: (IntArray shape, DataType dtype = DataType::INT64, Place place = CPUPlace())
  output: Tensor(out)
  fusion: moves
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or int64
  kernel:
    expr: xp.arange(out.size).astype(out.dtype, copy=False).reshape(shape)
    fresh: true
  primitive: iota_p
  reference: (np.cumsum(np.ones(shape, int)) - 1).reshape(shape)
  mapper:
    onnx: compose.counting(out)

- op: assign
  doc: A copy of x.
  args: (Tensor x)
  output: Tensor(out)
  fusion: moves
  kernel:
    expr: x.copy()
  inplace: (x -> out)
  method: clone
  operator: pos
  primitive: copy_p
  reference: x
  backward: assign_grad
  mapper:
    onnx: x

- op: stop_gradient
  doc: A view of x through which no gradient flows.
  args: (Tensor x)
  output: Tensor(out)
  elementwise: true
  kernel:
    expr: x[...]
  view: (x -> out)
  no_gradient: x
  method: false
  primitive: stop_gradient_p
  reference: x
  mapper:
    onnx: x

- op: cast
  doc: >-
    x as another dtype. Floats become integers by rounding toward zero, and complex
    numbers become real by losing their imaginary part.
  args: (Tensor x, DataType dtype)
  output: Tensor(out)
  fusion: exact
  check: dtype is not None
  infer_meta:
    dtype: dtype
  elementwise: true
  kernel:
    let:
      drops: x.dtype.kind == "c" and dtype.kind not in "bc"
    expr: (x.real if drops else x).astype(dtype)
  inplace: (x -> out)
  method: [cast, astype]
  primitive: cast_p
  reference: np.asarray(x if dtype.kind in "bc" else np.real(x), dtype)
  backward: cast_grad
  mapper:
    onnx: x.to(dtype)

- op: copy_to
  doc: A copy of x on another device. The copy is complete on return, so `blocking` must be true.
  args: (Tensor x, Place place, bool blocking = true)
  output: Tensor(out)
  check: blocking
  infer_meta:
    shape: x[...] -> out[...]
    dtype: x
  kernel:
    expr: kernels.placed(x, out.device)
    host: x
  batch: copy_to(x, place)
  method: false
  reference: x
  backward: copy_to_grad
  mapper:
    onnx: x

- op: zeros
  doc: A tensor of zeros.
  args: (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  formula: full(shape, 0.0, dtype, place)
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or float32
  kernel:
    let:
      kind: out.dtype
    expr: xp.zeros(shape, kind)
    fresh: true
  reference: np.full(shape, 0, dtype)

- op: ones
  doc: A tensor of ones.
  args: (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  fusion: exact
  formula: full(shape, 1.0, dtype, place)
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or float32
  kernel:
    let:
      kind: out.dtype
    expr: kernels.filled(xp, shape, 1, kind)
    fresh: true
  reference: np.ones(shape, dtype)

- op: ones_like
  doc: Ones in the shape of x.
  args: (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  fusion: exact
  formula: full_like(x, 1, dtype, place)
  infer_meta:
    shape: x[...] -> out[...]
    dtype: dtype or x
  kernel:
    let:
      sizes, kind: out.shape, out.dtype
    expr: kernels.filled(xp, sizes, 1, kind)
    fresh: true
  no_need_buffer: x
  method: false
  reference: np.ones_like(x, dtype)

- op: arange
  doc: >-
    `start`, `start + step` and so on, up to but without `end`. The dtype is `int64` for
    integers and `float32` otherwise, unless given. The length depends on the values;
    `iota` counts up to a size that is known.
  args: (Tensor start, Tensor end, Tensor step, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  dtypes:
    start: [int, float]
    end: [int, float]
    step: [int, float]
  check: start.size == end.size == step.size == 1
  infer_meta:
    shape: -> out[unknown()]
    dtype: dtype or rules.counted(start, end, step)
  kernel:
    expr: kernels.steps(xp, start.item(), end.item(), step.item(), out.dtype)
    fresh: true
  no_gradient: [start, end, step]
  method: false
  primitive: arange_p
  reference: np.arange(start.item(), end.item(), step.item()).astype(dtype)
  samples:
    - { start: np.array(0), end: np.array(5), step: np.array(1) }
    - { start: "np.array([1.5])", end: "np.array([-1.0])", step: "np.array([-0.25])" }
    - { start: np.array(3), end: np.array(1), step: np.array(2) }
  mapper:
    onnx: compose.arange(start, end, step)

- op: eye
  doc: A matrix with ones on the diagonal and zeros elsewhere; square if `num_columns` is -1.
  args: (Scalar(int) num_rows, Scalar(int) num_columns = -1, DataType dtype = DataType::FLOAT32, Place place = {})
  output: Tensor(out)
  formula: cast(rules.diagonals(rules.matrix(num_rows, num_columns), place) == 0, dtype or float32)
  infer_meta:
    shape: -> out[*rules.matrix(num_rows, num_columns)]
    dtype: dtype or float32
  kernel:
    let:
      rows, columns, kind: out.shape[0], out.shape[1], out.dtype
    expr: xp.eye(rows, columns, 0, kind)
    fresh: true
  reference: >-
    np.equal.outer(np.arange(num_rows), np.arange(num_rows if num_columns == -1 else num_columns))
  samples:
    - { num_rows: 3 }
    - { num_rows: 2, num_columns: 4 }
    - { num_rows: 0, num_columns: 2 }

- op: one_hot
  doc: A new last axis of `float32`, with a one at the position that x gives, from zero.
  args: (Tensor x, Scalar(int) num_classes)
  output: Tensor(out)
  dtypes: [int]
  check: num_classes >= 0
  formula:
    classes: iota([num_classes], int64, x.device)
    # Looking each class up is what refuses one that is out of range.
    known: index_get(classes, [rules.unwrapped(x, num_classes)])
    out: cast(unsqueeze(known, -1) == classes, float32)
  infer_meta:
    shape: x[...] -> out[..., num_classes]
    dtype: float32
  kernel:
    expr: kernels.marked(xp, x, num_classes)
    fresh: true
  reference: np.identity(num_classes)[x]
  samples:
    - { x: "rng.integers(0, 4, (2, 3))", num_classes: 4 }
    - { x: np.array(1), num_classes: 2 }
    - { x: "np.zeros(0, int)", num_classes: 3 }

- op: empty
  doc: A tensor whose elements are meant to be overwritten. They are zeros, so that no old memory shows.
  args: (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  formula: zeros(shape, dtype, place)
  reference: np.zeros(shape)

- op: empty_like
  doc: "`empty` in the shape of x."
  args: (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  formula: zeros(x.shape, dtype or x.dtype, place or x.device)
  no_need_buffer: x
  method: false
  reference: np.zeros(x.shape)

- op: full_int_array
  doc: A vector of the given integers.
  args: (int64_t[] value, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  formula: concat([full([1], each, dtype, place) for each in value]) if value else full([0], 0, dtype, place)
  infer_meta:
    shape: -> out[len(value)]
    dtype: dtype or int64
  kernel:
    let:
      kind: out.dtype
    expr: xp.array(value, kind)
    fresh: true
  reference: np.fromiter(value, int)

- op: shape
  doc: The sizes of the input as an `int32` vector.
  args: (Tensor input)
  output: Tensor(out)
  formula: full_int_array(input.shape, int32, input.device)
  no_need_buffer: input
  method: false
  reference: np.array(np.shape(input), int)

- op: numel
  doc: The number of elements of x, as a 0-d `int64` tensor.
  args: (Tensor x)
  output: Tensor(size)
  formula: full([], x.size, int64, x.device)
  infer_meta:
    shape: -> size[]
    dtype: int64
  kernel:
    let:
      count: xp.asarray(x.size, "int64")
    expr: count.copy()
    fresh: true
  no_need_buffer: x
  reference: np.prod(x.shape, dtype=int)

- op: linspace
  doc: >-
    `number` evenly spaced values from `start` to `stop`, both included. An integer dtype
    rounds each toward zero, where Paddle rounds the bounds first.
  args: (Tensor start, Tensor stop, Tensor number, DataType dtype = DataType::FLOAT32, Place place = {})
  output: Tensor(out)
  dtypes:
    start: [int, float]
    stop: [int, float]
    number: int
  check: start.size == stop.size == number.size == 1
  formula: rules.spaced(start, stop, number).to(dtype=dtype or float32, device=place)
  infer_meta:
    shape: -> out[unknown()]
    dtype: dtype or float32
  kernel:
    expr: kernels.evenly(xp, start.item(), stop.item(), number.item()).astype(out.dtype)
    fresh: true
  no_gradient: number
  method: false
  reference: np.linspace(start.item(), stop.item(), number.item())
  samples:
    - { start: np.array(-1.0), stop: np.array(2.5), number: np.array(6) }
    - { start: "np.array([2.0])", stop: "np.array([0.5])", number: "np.array([1])" }
    - { start: np.array(0.0), stop: np.array(1.0), number: np.array(0) }

- op: logspace
  doc: "`base` to the powers that `linspace` gives."
  args: (Tensor start, Tensor stop, Tensor num, Tensor base, DataType dtype = DataType::FLOAT32, Place place = {})
  output: Tensor(out)
  dtypes:
    start: [int, float]
    stop: [int, float]
    num: int
    base: [int, float]
  check: start.size == stop.size == num.size == base.size == 1
  formula: (rules.one_number(base) ** rules.spaced(start, stop, num)).to(dtype=dtype or float32, device=place)
  infer_meta:
    shape: -> out[unknown()]
    dtype: dtype or float32
  kernel:
    expr: xp.power(base.item(), kernels.evenly(xp, start.item(), stop.item(), num.item())).astype(out.dtype)
    fresh: true
  no_gradient: num
  method: false
  reference: np.logspace(start.item(), stop.item(), num.item(), base=base.item())
  samples:
    - { start: np.array(-1.0), stop: np.array(2.5), num: np.array(6), base: np.array(2.0) }
    - { start: np.array(1.0), stop: np.array(2.0), num: np.array(0), base: np.array(10.0) }

- op: meshgrid
  doc: Each of several vectors, repeated over a grid that has an axis for each.
  args: (Tensor[] inputs)
  output: Tensor[](out){inputs.size()}
  check: all(each.ndim <= 1 for each in inputs)
  formula: >-
    broadcast_tensors([reshape(each, [each.size] + [1] * (len(inputs) - at - 1)) for at, each in enumerate(inputs)])
  reference: list(np.meshgrid(*inputs, indexing="ij"))
  samples:
    - { inputs: "[rng.normal(size=2), rng.normal(size=()), rng.normal(size=3)]" }
    - { inputs: "[rng.normal(size=0), rng.normal(size=3)]" }

- op: tril_indices
  doc: The rows, then the columns, of the elements that `tril` keeps, in row-major order.
  args: (int rows, int cols, int offset = 0, DataType dtype = DataType::INT64, Place place = {})
  output: Tensor(out)
  check:
    - rows >= 0
    - cols >= 0
    - rules.indexes(dtype, largest(rows, cols))
  formula:
    lengths: rules.row_lengths(rows, cols, offset, place)
    out: rules.runs_of_columns(zeros_like(lengths), lengths, rules.triangle(rows, cols, offset)).to(dtype=dtype)
  infer_meta:
    shape: -> out[2, rules.triangle(rows, cols, offset)]
    dtype: dtype
  kernel:
    let:
      make: kernels.triangle_lister(xp, (rows, cols), offset, True, out)
    expr: make()
    fresh: true
  reference: np.array(np.tril_indices(rows, offset, cols))
  samples:
    - { rows: 3, cols: 4 }
    - { rows: 4, cols: 2, offset: -1 }
    - { rows: 2, cols: 3, offset: 5 }
    - { rows: 0, cols: 3 }

- op: triu_indices
  doc: The rows, then the columns, of the elements that `triu` keeps, in row-major order.
  args: (int row, int col, int offset = 0, DataType dtype = DataType::INT64, Place place = {})
  output: Tensor(out)
  check:
    - row >= 0
    - col >= 0
    - rules.indexes(dtype, largest(row, col))
  formula:
    skipped: rules.row_lengths(row, col, offset - 1, place)
    out: rules.runs_of_columns(skipped, col - skipped, row * col - rules.triangle(row, col, offset - 1)).to(dtype=dtype)
  infer_meta:
    shape: -> out[2, row * col - rules.triangle(row, col, offset - 1)]
    dtype: dtype
  kernel:
    let:
      make: kernels.triangle_lister(xp, (row, col), offset, False, out)
    expr: make()
    fresh: true
  reference: np.array(np.triu_indices(row, offset, col))
  samples:
    - { row: 3, col: 4 }
    - { row: 4, col: 2, offset: -1 }
    - { row: 2, col: 3, offset: 5 }
    - { row: 0, col: 3 }

- op: checked
  doc: >-
    A copy of x, or an error that states `problem` unless `valid` holds everywhere. It is
    how a formula refuses values. Decomposed, it fails as an index out of range.
  args: (Tensor x, Tensor valid, str problem = "a value is not valid")
  output: Tensor(out)
  dtypes:
    valid: bool
  formula: index_get(unsqueeze(x, 0), [sum(~valid)])
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: x
  kernel:
    expr: kernels.insisting(x, valid, problem)
    fresh: true
  no_gradient: valid
  method: false
  reference: np.array(x)
  domain:
    valid: samples
  samples:
    - { x: "rng.normal(size=(2, 3))", valid: "np.ones(3, bool)" }
    - { x: "rng.normal(size=())", valid: np.array(True) }

- op: straight_through
  doc: >-
    `value + (x - start)`, but exactly `value` where x equals `start` or `start` is NaN.
    Only x gets a gradient, so `straight_through(x, x, round(x))` rounds and passes the
    gradient on unchanged.
  args: (Tensor x, Tensor start, Tensor value)
  output: Tensor(out)
  dtypes: [float, complex]
  formula: where((x == start) | (start != start), value, value + (x - start))
  infer_meta:
    shape: x[...], start[...], value[...] -> out[...]
    dtype: promote(x, start, value)
  no_gradient: start, value
  method: false
  reference: np.where((x == start) | np.isnan(start), value, value + (x - start))
  backward: straight_through_grad

# --- Random ---

- op: uniform
  doc: >-
    Numbers drawn evenly from `min` up to, but never at, `max`. A `seed` other than zero
    gives the same numbers on every call, and leaves the shared stream alone.
  args: (IntArray shape, DataType dtype = DataType::FLOAT32, Scalar min = 0.0, Scalar max = 1.0, int seed = 0, Place place = {})
  output: Tensor(out)
  random: true
  check:
    - rules.is_real_float(dtype)
    - 0 <= max - min < inf
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or float32
  kernel:
    let:
      draw: kernels.uniform_drawer(xp, out, min, max, seed)
    expr: draw()
    fresh: true
  primitive: uniform_p
  batch: uniform([batch_size, *shape], dtype, min, max, seed, place)
  property:
    - np.all((out >= np.asarray(min).astype(out.dtype)) & ((out < max) | (min == max)))
    - "min == max or follows(out, lambda t: (t - min) / (max - min))"
  samples:
    - { shape: "[40, 50]", min: -2, max: 3 }

- op: gaussian
  doc: Numbers drawn from a normal distribution. `seed` is as for `uniform`.
  args: (IntArray shape, float mean = 0.0, float std = 1.0, int seed = 0, DataType dtype = DataType::FLOAT32, Place place = {})
  output: Tensor(out)
  random: true
  check:
    - rules.is_real_float(dtype)
    - std >= 0
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or float32
  kernel:
    expr: kernels.normal(xp, out, mean, std, seed)
    fresh: true
  primitive: gaussian_p
  batch: gaussian([batch_size, *shape], mean, std, seed, dtype, place)
  property: "follows(out, lambda t: scipy.special.ndtr((t - mean) / std)) if std else close(out, np.full(shape, mean))"
  samples:
    - { shape: "[40, 50]", mean: -2, std: 3 }

- op: randint
  doc: Integers drawn evenly from `low` up to, but never at, `high`.
  args: (int low, int high, IntArray shape, DataType dtype = DataType::INT64, Place place = {})
  output: Tensor(out)
  random: true
  check:
    - low < high
    - rules.indexes(dtype, high, low)
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype
  kernel:
    expr: kernels.integers(xp, out, low, high)
    fresh: true
  primitive: randint_p
  batch: randint(low, high, [batch_size, *shape], dtype, place)
  property:
    - np.all((out >= low) & (out < high))
    - "follows(out, lambda t: np.clip((np.floor(t) + 1 - low) / (high - low), 0, 1))"
  samples:
    - { low: -3, high: 4, shape: "[40, 50]" }

- op: poisson
  doc: Counts drawn from Poisson distributions with the rates x, in its dtype. They carry no gradient.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  random: true
  elementwise: true
  infer_meta:
    shape: x[...] -> out[...]
    dtype: x
  kernel:
    expr: kernels.poisson_counts(xp, x, out)
    fresh: true
  no_gradient: x
  primitive: poisson_p
  domain:
    x: [0, 20]
  property:
    - np.all((out >= 0) & (out == np.floor(out)))
    - "np.unique(x).size != 1 or follows(out, lambda t: scipy.stats.poisson.cdf(t, x.max()))"
    - abs(np.sum(out - x)) <= 6 * np.sqrt(np.sum(x)) + 6
  samples:
    - { x: "np.full((40, 50), 3.5)" }

- op: randperm
  doc: The numbers from zero to `n - 1`, in random order.
  args: (int n, DataType dtype = DataType::INT64, Place place = {})
  output: Tensor(out)
  random: true
  check:
    - n >= 0
    - rules.counts_exactly(dtype, n)
  formula: sort_order(uniform([n], float64, place=place)).to(dtype=dtype)
  property:
    - np.array_equal(np.sort(out), np.arange(n))
    - n < 100 or abs(np.corrcoef(out, np.arange(n))[0, 1]) < 6 / math.sqrt(n)
  samples:
    - { n: 1000 }

- op: bernoulli
  doc: One with the probability x and zero otherwise, in the dtype of x. It carries no gradient.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  random: true
  formula:
    chance: checked(x, (x >= 0) & (x <= 1), "a probability must be between 0 and 1")
    out: cast(uniform(x.shape, widened(x.dtype), place=x.device) < chance, x.dtype)
  no_gradient: x
  domain:
    x: [0, 1]
  property:
    - np.all((out == np.floor(x)) | (out == np.ceil(x)))
    - abs(np.sum(out - x)) <= 6 * np.sqrt(np.sum(x * (1 - x))) + 3
  samples:
    - { x: "rng.uniform(0, 0.5, (40, 50))" }

- op: multinomial
  doc: >-
    Positions along the last axis, drawn in proportion to the weights x. Without
    `replacement`, each row needs `num_samples` weights above zero.
  args: (Tensor x, Scalar(int) num_samples = 1, bool replacement = false)
  output: Tensor(out)
  dtypes: [float]
  random: true
  check:
    - num_samples >= 0
    - replacement or num_samples <= n
  formula:
    given: cast(checked(x, (x >= 0) & (x < inf), "a weight must be finite, and not negative"), float64)
    weights: checked(given, sum(x > 0, -1) >= (1 if replacement else num_samples), "too few weights are above zero")
    out: (rules.drawn_again if replacement else rules.drawn_once)(weights, num_samples)
  infer_meta:
    shape: x[*rows, n] -> out[*rows, num_samples]
    dtype: int64
  no_gradient: x
  domain:
    x: [0.1, 3]
  property:
    - np.all(np.take_along_axis(x, out, -1) > 0)
    - replacement or np.all(np.diff(np.sort(out)) > 0)
    - "x.ndim > 1 or not replacement or follows(out, lambda t: np.interp(np.floor(t), np.arange(x.size), np.cumsum(x) / x.sum(), 0))"
  samples:
    - { x: "np.array([1.0, 0.0, 3.0, 2.0])", num_samples: 2000, replacement: True }
    - { x: "np.array([[1.0, 0.0, 3.0, 2.0], [1.0, 1.0, 0.0, 1.0]])", num_samples: 3 }

- op: dropout
  doc: >-
    x with each element zeroed with probability `p`, unless `is_test`. To keep the mean,
    `upscale_in_train` divides by `1 - p` in training, and `downgrade_in_infer` multiplies
    by it in testing. `seed_tensor`, or `seed` with `fix_seed`, gives the same mask on
    every call; a `seed` that Paddle would ignore is refused.
  args: (Tensor x, Tensor seed_tensor, Scalar p = 0.5, bool is_test = false, str mode = "upscale_in_train", int seed = 0, bool fix_seed = false)
  output: Tensor(out), Tensor(mask)
  optional: seed_tensor
  intermediate: mask
  dtypes:
    default: [float, complex]
    seed_tensor: int
  enum:
    mode: [upscale_in_train, downgrade_in_infer, downscale_in_infer]
  random: true
  check:
    - 0 <= p <= 1
    - seed == 0 or (fix_seed and seed_tensor is None)
    - seed_tensor is None or seed_tensor.size == 1
  formula:
    # Odd, because to `uniform` a seed of zero means none.
    stream: cast(seed_tensor, int64) * 2 + 1 if seed_tensor is not None else seed * 2 + 1 if fix_seed else 0
    kept: ones_like(x, "bool") if is_test else uniform(x.shape, float32, seed=stream, place=x.device) >= p
    upscales: mode == "upscale_in_train"
    factor: (1 if upscales else 1 - p) if is_test else 1 / (1 - p) if upscales and p < 1 else 1
    scaled: x if factor == 1 else scale(x, factor)
    out: scaled if is_test else where(kept, scaled, 0)
    mask: cast(kept, uint8)
  no_gradient: seed_tensor
  domain:
    p: [0, 1]
  property:
    - close(out, x * mask * ((1 - p) ** (is_test - (mode == "upscale_in_train")) if p < 1 or is_test else 0))
    - np.all(mask == 1) if is_test else abs(np.sum(mask) - x.size * (1 - p)) <= 6 * math.sqrt(x.size * p * (1 - p)) + 3
  samples:
    - { x: "rng.normal(size=(40, 50))", p: 0.25 }
    - { x: "rng.normal(size=(4, 5))", p: 1.0 }
    - { x: "rng.normal(size=(4, 5))", seed: 3, fix_seed: True }

- op: gumbel_softmax
  doc: >-
    `softmax((x + noise) / temperature)` with Gumbel noise. `hard` gives the one-hot
    of its largest element, with the gradient of the soft result. Paddle's gradient
    leaves out the temperature, and is zero when `hard`.
  args: (Tensor x, float temperature = 1.0, bool hard = false, int axis = -1)
  output: Tensor(out)
  dtypes: [float]
  roles:
    axis: axis_of(x)
  random: true
  check: temperature > 0
  accumulate: true
  formula:
    noise: cast(-log(-log(uniform(x.shape, float64, 1e-300, 1.0, 0, x.device))), x.dtype)
    soft: softmax((x + noise) / temperature, axis)
    out: rules.hardened(soft, axis) if hard and not surely(x.size == 0) else soft
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: x
  domain:
    temperature: [0.5, 3]
    # The hard result has a gradient that is not its slope, unless there is no choice.
    hard: samples
  samples:
    - { x: "rng.normal(size=(3, 4))", hard: False }
    - { x: "rng.normal(size=(1, 1))", hard: True }
  property:
    - x.size == 0 or close(np.sum(out, axis), np.ones_like(np.sum(out, axis)))
    - np.all((out == 0) | (out == 1)) if hard else np.all(out >= 0)

# --- Shape ---

- op: reshape
  doc: >-
    A view of x in another shape. One size may be -1, and is then inferred; 0 keeps the
    size that x has on that axis, unless x is empty.
  args: (Tensor x, IntArray shape)
  output: Tensor(out)
  roles:
    shape: new_shape(x)
  infer_meta:
    shape: -> out[*shape]
    dtype: x
  kernel:
    let:
      is_large: kernels.copies_natively(xp, x)
    expr: kernels.reshaped(x, shape) if is_large else x.reshape(shape)
  view: (x -> out)
  inplace: (x -> out)
  primitive: reshape_p
  reference: np.resize(x, shape)
  backward: reshape_grad
  mapper:
    onnx: Reshape(x, shape, allowzero=1)

- op: transpose
  doc: A view of x whose axis i is the axis `perm[i]` of x.
  args: (Tensor x, int[] perm)
  output: Tensor(out)
  roles:
    perm: permutation(x)
  infer_meta:
    shape: -> out[*[x.shape[axis] for axis in perm]]
    dtype: x
  kernel:
    expr: x.transpose(perm)
  view: (x -> out)
  inplace: (x -> out)
  primitive: transpose_p
  reference: np.einsum(x, list(range(x.ndim)), list(perm))
  backward: transpose_grad
  mapper:
    onnx: Transpose(x, perm=perm) if perm else x

- op: squeeze
  doc: A view of x without those of the given axes, or of all, that have size one.
  args: (Tensor x, IntArray axis = {})
  output: Tensor(out)
  roles:
    axis: unit_axes(x)
  formula: reshape(x, rules.squeezed(x.shape, axis))
  infer_meta:
    shape: -> out[*rules.squeezed(x.shape, axis)]
    dtype: x
  kernel:
    let:
      shape: out.shape
    expr: x.reshape(shape)
  view: (x -> out)
  inplace: (x -> out)
  reference: np.squeeze(x, tuple(a for a in axis if x.shape[a] == 1))
  backward: squeeze_grad

- op: unsqueeze
  doc: A view of x with axes of size one added, each after the one before it.
  args: (Tensor x, IntArray axis = {})
  output: Tensor(out)
  roles:
    axis: new_axes(x)
  formula: reshape(x, rules.unsqueezed(x.shape, axis))
  infer_meta:
    shape: -> out[*rules.unsqueezed(x.shape, axis)]
    dtype: x
  kernel:
    let:
      shape: out.shape
    expr: x.reshape(shape)
  view: (x -> out)
  inplace: (x -> out)
  reference: np.expand_dims(x, axis)
  backward: unsqueeze_grad

- op: expand
  doc: >-
    A view of x broadcast to a shape, in which -1 keeps a size. Its elements share
    memory, so it cannot be changed in place.
  args: (Tensor x, IntArray shape = {})
  output: Tensor(out)
  roles:
    shape: expanded_shape(x)
  infer_meta:
    shape: -> out[*shape]
    dtype: x
  kernel:
    let:
      spread: kernels.broadcaster(xp, x, shape)
    expr: spread(x)
  view: (x -> out)
  primitive: broadcast_p
  reference: np.where(np.ones(shape, bool), x, x)
  backward: expand_grad
  mapper:
    onnx: Expand(x, shape)

- op: tile
  doc: x repeated along each axis. Shorter lists of counts and of axes align at the last.
  args: (Tensor x, IntArray repeat_times = {})
  output: Tensor(out)
  fusion: exact
  roles:
    repeat_times: repeats(x)
  formula:
    single, repeated, joined: rules.tiling(x.shape, repeat_times)
    out: reshape(expand(reshape(x, single), repeated), joined)
  infer_meta:
    shape: -> out[*rules.tiling(x.shape, repeat_times)[2]]
    dtype: x
  kernel:
    let:
      single, repeated, joined: rules.tiling(x.shape, repeat_times)
    expr: kernels.filled(xp, repeated, x.reshape(single), x.dtype).reshape(joined)
    fresh: true
  reference: np.tile(x, repeat_times)
  backward: tile_grad

- op: concat
  doc: The tensors joined along an existing axis.
  args: (Tensor[] x, Scalar axis = 0)
  output: Tensor(out)
  fusion: moves
  roles:
    axis: axis_of(x)
  infer_meta:
    shape: -> out[*rules.joined(x, axis)]
    dtype: promote(x)
  kernel:
    expr: xp.concatenate(x, axis)
  primitive: concat_p
  reference: references.end_to_end(x, axis)
  backward: concat_grad
  mapper:
    onnx: Concat(*x, axis=axis)

- op: split
  doc: Copies of consecutive parts of x along an axis. One of `sections` may be -1, for the rest.
  args: (Tensor x, IntArray sections, Scalar(int) axis = 0)
  output: Tensor[](out){sections.size()}
  fusion: exact
  roles:
    axis: axis_of(x)
  formula: >-
    [strided_slice(x, axis, start, end, 1) for start, end in rules.parts(x.shape, sections, axis)]
  infer_meta:
    func: split_meta
  kernel:
    let:
      keys: "[rules.key([axis], [a], [b], [1]) for a, b in rules.parts(x.shape, sections, axis)]"
    expr: "[x[key].copy() for key in keys]"
    fresh: true
  reference: >-
    np.split(x, np.cumsum([x.shape[axis] - sum(sections) - 1 if n < 0 else n for n in sections], dtype=int), axis)[:-1]
  backward: split_grad

- op: strided_slice
  doc: A view of `starts[i]:ends[i]:strides[i]` on each axis `axes[i]`, as Python slices.
  args: (Tensor x, int[] axes, IntArray starts, IntArray ends, IntArray strides)
  output: Tensor(out)
  roles:
    axes: axes_of(x)
  infer_meta:
    shape: -> out[*rules.sliced(x.shape, axes, starts, ends, strides)]
    dtype: x
  kernel:
    let:
      key: rules.key(axes, starts, ends, strides)
    expr: x[key]
  view: (x -> out)
  primitive: slice_p
  reference: x.ravel()[references.sliced_positions(x.shape, axes, starts, ends, strides)]
  samples:
    - { x: "rng.normal(size=(5, 4))", axes: "[1, 0]", starts: "[-1, 1]", ends: "[-9, 9]", strides: "[-2, 3]" }
  backward: strided_slice_grad
  mapper:
    onnx: compose.sliced(x, axes, starts, ends, strides)

- op: slice
  doc: >-
    A view of `starts[i]:ends[i]` on each axis `axes[i]`, without the axes in
    `decrease_axis`, which must be left with size one. `infer_flags` tells Paddle which
    bounds were tensors (-1) and which were not (1); either gives the same result.
  args: (Tensor input, int64_t[] axes, IntArray starts, IntArray ends, int64_t[] infer_flags = {}, int64_t[] decrease_axis = {})
  output: Tensor(out)
  roles:
    axes: axes_of(input)
    decrease_axis: axes_of(input)
  check: all(flag in (-1, 1) for flag in infer_flags)
  formula:
    part: strided_slice(input, axes, starts, ends, [1] * len(axes))
    out: reshape(part, rules.decreased(part.shape, decrease_axis)) if decrease_axis else part
  infer_meta:
    shape: -> out[*rules.decreased(rules.sliced(input.shape, axes, starts, ends, [1] * len(axes)), decrease_axis)]
    dtype: input
  kernel:
    let:
      key: rules.key(axes, starts, ends, [1] * len(axes))
    expr: input[key].squeeze(decrease_axis) if decrease_axis else input[key]
  view: (input -> out)
  reference: >-
    input.ravel()[references.sliced_positions(input.shape, axes, starts, ends)].squeeze(decrease_axis)
  samples:
    - { input: "rng.normal(size=(3, 4))", axes: "[0, 1]", starts: "[-2, 1]", ends: "[2, 9]", decrease_axis: "[0]" }
  backward: slice_grad

- op: select
  doc: A view of x at one position of an axis, without that axis.
  args: (Tensor x, int axis, int index)
  output: Tensor(out)
  roles:
    axis: axis_of(x)
  formula:
    start: rules.position(x.shape, axis, index)
    out: slice(x, axis, start, start + 1, [], axis)
  infer_meta:
    shape: -> out[*rules.selected(x.shape, axis, index)]
    dtype: x
  kernel:
    let:
      key: (*[slice(None)] * axis, index, ...)
    expr: x[key]
  view: (x -> out)
  reference: np.take(x, index, axis)
  backward: select_grad

- op: slice_scatter
  doc: A copy of x with `value` in the place that `strided_slice` would view.
  args: (Tensor x, Tensor value, int[] axes, IntArray starts, IntArray ends, IntArray strides)
  output: Tensor(out)
  fusion: moves
  roles:
    axes: axes_of(x)
  infer_meta:
    shape: -> out[*rules.scattered(x.shape, value.shape, rules.sliced(x.shape, axes, starts, ends, strides))]
    dtype: promote(x, value)
  kernel:
    let:
      key: rules.key(axes, starts, ends, strides)
    expr: kernels.assigned(x, key, value)
    fresh: true
  batch:
    placed: rules.padded_batch(value, x.ndim)
    out: slice_scatter(rules.full_batch(x, value), placed, [axis + 1 for axis in axes], starts, ends, strides)
  primitive: slice_scatter_p
  reference: references.stored(x, references.sliced_positions(x.shape, axes, starts, ends, strides), value)
  samples:
    - { x: "rng.normal(size=(5, 4))", axes: "[1, 0]", starts: "[-1, 1]", ends: "[-9, 9]", strides: "[-2, 3]", value: "rng.normal(size=(2, 2))" }
  backward: slice_scatter_grad
  mapper:
    onnx: compose.slice_scatter(x, value, axes, starts, ends, strides)

- op: stack
  doc: Tensors of one shape, joined along a new axis.
  args: (Tensor[] x, int axis = 0)
  output: Tensor(out)
  fusion: exact
  roles:
    axis: new_axis(x)
  formula: concat([unsqueeze(part, axis) for part in x], axis)
  infer_meta:
    shape: -> out[*rules.stacked(x, axis)]
    dtype: promote(x)
  kernel:
    let:
      key: (*[slice(None)] * axis, None)
    expr: xp.concatenate([part[key] for part in x], axis)
    fresh: true
  reference: np.moveaxis(np.array(x), 0, axis)
  backward: stack_grad

- op: flatten
  doc: >-
    A view of x with the axes from `start_axis` to `stop_axis` merged. The defaults are
    those of Paddle's op, which merge nothing; `flatten(x, 0, -1)` gives a vector.
  args: (Tensor x, int start_axis = 1, int stop_axis = 1)
  output: Tensor(out)
  roles:
    start_axis: axis_of(x)
    stop_axis: axis_of(x)
  check: start_axis <= stop_axis
  formula: reshape(x, rules.merged(x.shape, start_axis, stop_axis))
  infer_meta:
    shape: -> out[*rules.merged(x.shape, start_axis, stop_axis)]
    dtype: x
  kernel:
    let:
      sizes, is_large: out.shape, kernels.copies_natively(xp, x)
    expr: kernels.reshaped(x, sizes) if is_large else x.reshape(sizes)
  view: (x -> out)
  inplace: (x -> out)
  reference: >-
    np.resize(x, (*x.shape[:start_axis], math.prod(x.shape[start_axis : stop_axis + 1]), *x.shape[stop_axis + 1 :]))
  backward: flatten_grad

- op: flip
  doc: A copy of x with the order reversed along each of the given axes.
  args: (Tensor x, int[] axis)
  output: Tensor(out)
  fusion: exact
  roles:
    axis: axes_of(x)
  formula: strided_slice(x, axis, *rules.backwards(axis))
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: x
  kernel:
    let:
      key: rules.key(axis, *rules.backwards(axis))
    expr: x[key].copy()
    fresh: true
  reference: np.flip(x, axis)
  backward: flip_grad

- op: pad
  doc: >-
    x with `pad_value` around it. `paddings` holds the amounts before and after the first
    axis, then the second, and so on for every axis.
  args: (Tensor x, int[] paddings, Scalar pad_value = 0)
  output: Tensor(out)
  fusion: exact
  check: rules.holds(x.dtype, pad_value)
  formula:
    frame: full(rules.framed(x.shape, paddings), pad_value, x.dtype, x.device)
    out: slice_scatter(frame, x, *rules.interior(x.shape, paddings))
  infer_meta:
    shape: -> out[*rules.framed(x.shape, paddings)]
    dtype: x
  kernel:
    let:
      sizes, key: out.shape, rules.key(*rules.interior(x.shape, paddings))
    expr: kernels.surrounded(xp, x, sizes, key, pad_value)
    fresh: true
  reference: np.pad(x, np.reshape(paddings, (-1, 2)), constant_values=pad_value) if x.ndim else x
  samples:
    - { x: "rng.normal(size=(2, 3))", paddings: "[1, 0, 2, 1]", pad_value: 2 }
    - { x: "rng.normal(size=(0,))", paddings: "[1, 2]" }
    - { x: "rng.normal(size=())", paddings: "[]" }
  backward: pad_grad
  mapper:
    onnx: compose.pad(x, paddings, pad_value)

- op: tril
  doc: x with zeros above a diagonal of its last two axes. Positive diagonals lie higher.
  args: (Tensor x, int diagonal = 0)
  output: Tensor(out)
  fusion: exact
  formula: where(rules.diagonals(x.shape, x.device) <= diagonal, x, False)
  infer_meta:
    shape: x[..., n, m] -> out[..., n, m]
    dtype: x
  kernel:
    let:
      lower, zero: kernels.lower_triangle(xp, x.shape, diagonal), xp.zeros((), x.dtype)
    expr: xp.where(lower, x, zero)
    fresh: true
  inplace: (x -> out)
  reference: np.tril(x, diagonal)
  backward: tril_grad

- op: triu
  doc: x with zeros below a diagonal of its last two axes. Positive diagonals lie higher.
  args: (Tensor x, int diagonal = 0)
  output: Tensor(out)
  fusion: exact
  formula: where(rules.diagonals(x.shape, x.device) >= diagonal, x, False)
  infer_meta:
    shape: x[..., n, m] -> out[..., n, m]
    dtype: x
  kernel:
    let:
      lower, zero: kernels.lower_triangle(xp, x.shape, diagonal - 1), xp.zeros((), x.dtype)
    expr: xp.where(lower, zero, x)
    fresh: true
  inplace: (x -> out)
  reference: np.triu(x, diagonal)
  backward: triu_grad

- op: diagonal
  doc: >-
    A copy of the elements whose position on `axis2` is `offset` more than on `axis1`,
    as a last axis that replaces those two.
  args: (Tensor x, int offset = 0, int axis1 = 0, int axis2 = 1)
  output: Tensor(out)
  roles:
    axis1: axis_of(x)
    axis2: axis_of(x)
  check: axis1 != axis2
  formula:
    steps: iota([rules.diagonal_length(x.shape[axis1], x.shape[axis2], offset)], int64, x.device)
    line: index_get(rules.in_front(x, [axis1, axis2]), [steps + max(-offset, 0), steps + max(offset, 0)])
    out: transpose(line, [*range(1, line.ndim), 0])
  infer_meta:
    shape: >-
      -> out[*rules.reduced(x.shape, [axis1, axis2], False),
      rules.diagonal_length(x.shape[axis1], x.shape[axis2], offset)]
    dtype: x
  kernel:
    expr: x.diagonal(offset, axis1, axis2).copy()
    fresh: true
  backward: diagonal_grad
  reference: >-
    np.moveaxis(x, (axis1, axis2), (-2, -1))[..., np.eye(x.shape[axis1], x.shape[axis2], offset, bool)]

- op: diag_embed
  doc: >-
    Square matrices, on the axes `dim1` and `dim2` of the result, with the last axis of
    the input on the diagonal `offset` and zeros elsewhere. Unlike Paddle's op, it has a
    gradient.
  args: (Tensor input, int offset = 0, int dim1 = -2, int dim2 = -1)
  output: Tensor(out)
  roles:
    dim1: new_axis(input)
    dim2: new_axis(input)
  check: dim1 != dim2
  formula:
    line: pad(input, [0] * (2 * input.ndim - 1) + [abs(offset)]) if offset else input
    chosen: rules.diagonals(line.shape[-1:] * 2, input.device) == offset
    planes: where(chosen, unsqueeze(line, -1 if offset > 0 else -2), False)
    out: transpose(planes, rules.inverse(rules.last(planes.shape, [dim1, dim2])[0]))
  infer_meta:
    shape: input[*rest, n] -> out[*rules.embedded(rest, n + abs(offset), dim1, dim2)]
    dtype: input
  kernel:
    let:
      embed: kernels.embedder(xp, out, offset, dim1, dim2)
    expr: embed(input)
    fresh: true
  reference: >-
    np.moveaxis(np.array([np.diag(input[at], offset) for at in np.ndindex(input.shape[:-1])], input.dtype)
    .reshape(*input.shape[:-1], *[input.shape[-1] + abs(offset)] * 2), (-2, -1), (dim1, dim2))
  backward: diag_embed_grad

- op: broadcast_tensors
  doc: Copies of the tensors, each broadcast to the shape that they have together.
  args: (Tensor[] input)
  output: Tensor[](out){input.size()}
  formula:
    sizes: rules.common_shape(input)
    out: "[expand(each, sizes) for each in input]"
  reference: list(np.broadcast_arrays(*input))
  samples:
    - { input: "[rng.normal(size=(2, 1)), rng.normal(size=3), rng.normal(size=())]" }

- op: expand_as
  doc: >-
    A copy of x broadcast to the shape of y, or to `target_shape`. If both are given they
    must agree, where Paddle ignores the second.
  args: (Tensor x, Tensor y, int[] target_shape = {})
  output: Tensor(out)
  optional: y
  dtypes:
    y: [bool, int, float, complex]
  check: y is None or not target_shape or rules.same_shape(y.shape, target_shape)
  formula: expand(x, target_shape if y is None else y.shape)
  no_need_buffer: y
  reference: x * np.ones(target_shape if y is None else y.shape, x.dtype)
  samples:
    - { x: "rng.normal(size=(3, 1))", y: "np.zeros((2, 3, 4))" }
    - { x: "rng.normal(size=(3,))", y: None, target_shape: "[2, 3]" }

- op: channel_shuffle
  doc: Images whose channels, taken as `groups` consecutive groups, are interleaved.
  args: (Tensor x, int groups, str data_format = "NCHW")
  output: Tensor(out)
  enum: &image_formats
    data_format: [NCHW, NHWC]
  formula: rules.regrouped(x, data_format, "n gc h w", "n cg h w", "g", groups)
  reference: >-
    x.take(np.arange(x.shape[data_format.index("C")]).reshape(groups, -1).ravel("F"), data_format.index("C"))
  backward: channel_shuffle_grad
  samples:
    - { x: "rng.normal(size=(2, 6, 2, 3))", groups: 2 }
    - { x: "rng.normal(size=(1, 2, 2, 6))", groups: 3, data_format: "'NHWC'" }

- op: pixel_shuffle
  doc: Larger images, in which each run of `upscale_factor ** 2` channels has become a square of pixels.
  args: (Tensor x, int upscale_factor = 1, str data_format = "NCHW")
  output: Tensor(out)
  enum: *image_formats
  formula: rules.regrouped(x, data_format, "n cij h w", "n c hi wj", "ij", upscale_factor)
  reference: references.pixels_shuffled(x, upscale_factor, data_format)
  backward: pixel_shuffle_grad
  samples:
    - { x: "rng.normal(size=(2, 8, 2, 3))", upscale_factor: 2 }
    - { x: "rng.normal(size=(1, 2, 1, 18))", upscale_factor: 3, data_format: "'NHWC'" }

- op: pixel_unshuffle
  doc: The inverse of `pixel_shuffle`.
  args: (Tensor x, int downscale_factor = 1, str data_format = "NCHW")
  output: Tensor(out)
  enum: *image_formats
  formula: rules.regrouped(x, data_format, "n c hi wj", "n cij h w", "ij", downscale_factor)
  reference: references.pixels_unshuffled(x, downscale_factor, data_format)
  backward: pixel_unshuffle_grad
  samples:
    - { x: "rng.normal(size=(2, 2, 4, 6))", downscale_factor: 2 }
    - { x: "rng.normal(size=(1, 3, 6, 2))", downscale_factor: 3, data_format: "'NHWC'" }

- op: diag
  doc: >-
    For a vector, a square matrix with it on the diagonal `offset` and `padding_value`
    elsewhere. For a matrix, that diagonal.
  args: (Tensor x, int offset = 0, float padding_value = 0.0)
  output: Tensor(out)
  check:
    - x.ndim <= 2
    - rules.holds(x.dtype, padding_value)
  formula:
    plain: diagonal(x, offset) if x.ndim == 2 else diag_embed(reshape(x, [x.size]), offset)
    out: >-
      plain if x.ndim == 2 or not padding_value else
      where(rules.diagonals(plain.shape, x.device) == offset, plain, full([], padding_value, x.dtype, x.device))
  reference: >-
    np.diag(x, offset) if x.ndim == 2 else
    np.where(np.diag(np.ones(x.size), offset), np.diag(x.ravel(), offset), padding_value).astype(x.dtype)

- op: pad3d
  doc: >-
    Volumes with a border. `paddings` holds the amounts before and after the width, the
    height and the depth; a negative one crops. The border holds `pad_value`, the mirror
    image without the edge (`reflect`), the edge (`replicate`) or the far side
    (`circular`).
  args: (Tensor x, IntArray paddings, str mode = "constant", float pad_value = 0.0, str data_format = "NCDHW")
  output: Tensor(out)
  enum:
    mode: [constant, reflect, replicate, circular]
    data_format: [NCDHW, NDHWC]
  check:
    - x.ndim == 5
    - len(paddings) == 6
    - mode == "constant" or pad_value == 0
  formula:
    margins: rules.volume_margins(paddings, data_format)
    out: rules.bordered(x, margins, pad_value) if mode == "constant" else rules.continued(x, margins, mode)
  reference: references.volumes_padded(x, paddings, mode, pad_value, data_format)
  samples:
    - { x: "rng.normal(size=(1, 2, 2, 3, 3))", paddings: "[1, 2, -1, 1, 1, 0]", pad_value: 2 }
    - { x: "rng.normal(size=(1, 1, 2, 3, 3))", paddings: "[2, 1, 0, 2, 1, 1]", mode: "'reflect'" }
    - { x: "rng.normal(size=(1, 1, 2, 3, 2))", paddings: "[4, -1, 0, 2, 1, 0]", mode: "'replicate'", data_format: "'NDHWC'" }
    - { x: "rng.normal(size=(1, 1, 1, 2, 3))", paddings: "[4, 1, 1, 0, 0, 1]", mode: "'circular'" }

- op: repeat_interleave
  doc: x with each slice along an axis repeated in place.
  args: (Tensor x, int repeats, int axis)
  output: Tensor(out)
  roles:
    axis: axis_of(x)
  check: repeats >= 0
  formula:
    before, size, after: x.shape[:axis], rules.length(x.shape, axis), x.shape[axis + 1 :]
    spread: expand(reshape(x, [*before, size, 1, *after]), [*before, size, repeats, *after])
    out: reshape(spread, [*before, size * repeats, *after])
  kernel:
    expr: x.repeat(repeats, axis if x.ndim else None)
    fresh: true
  reference: np.atleast_1d(x).take(np.arange((x.shape or [1])[axis] * repeats) // max(repeats, 1), axis)

- op: roll
  doc: >-
    x moved along each axis by its shift, with what falls off the end put back at the
    start. With no axes, one shift moves all of x in row-major order.
  args: (Tensor x, IntArray shifts = {}, int64_t[] axis = {})
  output: Tensor(out)
  fusion: exact
  check: len(shifts) == len(axis) or (len(shifts) == 1 and not axis)
  formula: rules.rolled(x, shifts, axis)
  kernel:
    let:
      turn: kernels.roller(xp, x, shifts, axis)
    expr: turn(x)
    fresh: true
  reference: np.roll(x, shifts, tuple(axis) or None) if shifts and x.ndim else x
  samples:
    - { x: "rng.normal(size=(3, 4))", shifts: "[5]" }
    - { x: "rng.normal(size=(3, 4))", shifts: "[-1, 2, 1]", axis: "[0, -1, 1]" }
    - { x: "rng.normal(size=(0, 4))", shifts: "[1]", axis: "[0]" }
  backward: roll_grad

- op: split_with_num
  doc: Copies of `num` equal parts of x along an axis; at most 2^20 of them.
  args: (Tensor x, int num, Scalar(int) axis = 0)
  output: Tensor[](out){num}
  roles:
    axis: axis_of(x)
  check: 0 < num <= 2**20
  formula: split(x, [rules.length(x.shape, axis) // num] * num, axis)
  reference: np.split(x, num, axis)
  samples:
    - { x: "rng.normal(size=(2, 6))", num: 3, axis: 1 }

- op: unstack
  doc: Copies of the slices of x along an axis, without that axis. `num`, unless zero, must be their number, which is at most 2^20.
  args: (Tensor x, int axis = 0, int num = 0)
  output: Tensor[](out){num}
  fusion: exact
  roles:
    axis: axis_of(x)
  check:
    - x.ndim > 0
    - num == 0 or x.shape[axis] == num
    - (num or int(x.shape[axis])) <= 2**20
  formula: "[select(x, axis, at) for at in range(num or x.shape[axis])]"
  kernel:
    let:
      keys: "[(*[slice(None)] * axis, at, ...) for at in range(x.shape[axis])]"
    expr: "[x[key].copy() for key in keys]"
    fresh: true
  reference: "[x.take(at, axis) for at in range(x.shape[axis])]"
  backward: unstack_grad

- op: unbind
  doc: Copies of the slices of the input along an axis, without that axis.
  args: (Tensor input, int axis = 0)
  output: "Tensor[](out){axis < 0 ? input.dims()[input.dims().size() + axis] : input.dims()[axis]}"
  roles:
    axis: axis_of(input)
  formula: unstack(input, axis)
  reference: list(np.moveaxis(input, axis, 0))

# --- Indexing ---

- op: index_get
  doc: "`x[tuple(indices)]`: the indices broadcast together, and pick along the leading axes."
  args: (Tensor x, Tensor[] indices)
  output: Tensor(out)
  fusion: moves
  dtypes:
    indices: int
  infer_meta:
    shape: -> out[*rules.picked(x.shape, indices)]
    dtype: x
  kernel:
    let:
      get: kernels.getter(xp, out)
    expr: get(x, indices)
  no_gradient: indices
  batch: index_get(x, rules.batch_indices(x, indices))
  primitive: gather_p
  reference: x.ravel()[references.indexed_positions(x.shape, indices)]
  samples:
    - { x: "rng.normal(size=(3, 4, 2))", indices: "[np.array([[-1], [0]]), np.array([3, -4, 3])]" }
  backward: index_get_grad
  mapper:
    onnx: compose.index_get(x, indices)

- op: index_set
  doc: >-
    A copy of x with `value` stored at, or with `accumulate` added to, `x[tuple(indices)]`.
    Where a position is stored to twice, the last value stays and gets the gradient.
  args: (Tensor x, Tensor[] indices, Tensor value, bool accumulate = false)
  output: Tensor(out)
  dtypes:
    indices: int
  infer_meta:
    shape: -> out[*rules.scattered(x.shape, value.shape, rules.picked(x.shape, indices))]
    dtype: promote(x, value)
  kernel:
    let:
      put: kernels.setter(xp, x, indices, value, accumulate)
    expr: put(x, indices, value)
    fresh: true
  method: false
  no_gradient: indices
  batch:
    whole: rules.full_batch(x, value, *indices)
    keys: rules.batch_indices(whole, indices)
    placed: rules.padded_batch(value, keys[0].ndim + x.ndim - len(keys))
    out: index_set(whole, keys, placed, accumulate)
  primitive: scatter_p
  reference: references.stored(x, references.indexed_positions(x.shape, indices), value, accumulate)
  samples:
    - { x: "rng.normal(size=(3, 2))", indices: "[np.array([2, 0, -1])]", value: "rng.normal(size=(3, 2))" }
  backward: index_set_grad
  mapper:
    onnx: compose.index_set(x, indices, value, accumulate)

- op: index_put
  doc: "`index_set`, in which a boolean mask stands for the positions where it holds."
  args: (Tensor x, Tensor[] indices, Tensor value, bool accumulate = false)
  output: Tensor(out)
  dtypes:
    indices: [bool, int]
  formula: index_set(x, rules.unmasked(x.shape, indices), value, accumulate)
  infer_meta:
    cast: promote(x, value)
  inplace: (x -> out)
  no_gradient: indices
  reference: references.stored_at(x, indices, value, accumulate)
  samples:
    - { x: "rng.normal(size=(2, 3))", indices: "[np.eye(2, 3) > 0]", value: "rng.normal(size=2)" }
    - { x: "rng.normal(size=(3, 3))", indices: "[np.array([2, 2]), np.arange(3) > 0]", value: "rng.normal(size=())" }

- op: nonzero
  doc: One row for each element that is not zero, holding its index, in row-major order.
  args: (Tensor condition)
  output: Tensor(out)
  infer_meta:
    shape: -> out[unknown(), condition.ndim]
    dtype: int64
  kernel:
    expr: kernels.nonzero_places(xp, condition)
    fresh: true
  no_gradient: condition
  primitive: nonzero_p
  reference: >-
    np.array([at for at in np.ndindex(condition.shape) if condition[at] != 0], int)
    .reshape(np.count_nonzero(condition), condition.ndim)
  mapper:
    onnx: compose.nonzero(condition)

- op: index_select
  doc: >-
    The slices of x at `index` along an axis. The axes of `index` take the place of that
    one; Paddle accepts only a vector. A negative index counts from the end.
  args: (Tensor x, Tensor index, int axis = 0)
  output: Tensor(out)
  fusion: exact
  dtypes:
    index: int
  roles:
    axis: axis_of(x)
  check: x.ndim > 0
  formula: rules.in_place_of(index_get(rules.in_front(x, [axis]), [index]), index.ndim, axis)
  infer_meta:
    shape: -> out[*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]]
    dtype: x
  kernel:
    let:
      take: kernels.taker(xp, x, index, axis)
    expr: take(x, index, axis)
    fresh: true
  no_gradient: index
  reference: x[(*[slice(None)] * axis, index)]
  samples: &selections
    - { x: "rng.normal(size=(4, 3))", index: "np.array([3, 0, -1, 0])" }
    - { x: "rng.normal(size=(2, 4, 3))", index: "np.array([[1], [1], [2]])", axis: 1 }
    - { x: "rng.normal(size=(4, 3))", index: "np.array([[2], [0]])" }
    - { x: "rng.normal(size=(2, 3))", index: np.array(2), axis: -1 }
    - { x: "rng.normal(size=(2, 3))", index: "np.zeros(0, int)" }
  backward: index_select_grad
  mapper:
    onnx: Gather(x, compose.as_indices(index), axis=axis)

- op: index_add
  doc: A copy of x with `add_value` added to the slices that `index_select` would read.
  args: (Tensor x, Tensor index, Tensor add_value, int axis = 0)
  output: Tensor(out)
  dtypes:
    index: int
  roles:
    axis: axis_of(x)
  check:
    - x.ndim > 0
    - rules.same_shape(add_value.shape, x.shape[:axis] + index.shape + x.shape[axis + 1 :])
  accumulate: true
  formula:
    values: rules.in_front(add_value, range(axis, axis + index.ndim))
    out: rules.in_place_of(index_set(rules.in_front(x, [axis]), [index], values, True), 1, axis)
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: promote(x, add_value)
  kernel:
    expr: kernels.summed_slices(xp, x, index, add_value, axis)
    fresh: true
  backward: index_add_grad
  inplace: (x -> out)
  no_gradient: index
  reference: >-
    x + np.moveaxis(np.tensordot(np.identity(x.shape[axis], x.dtype)[index], add_value,
    (range(index.ndim), range(axis, axis + index.ndim))), 0, axis)
  samples:
    - { x: "rng.normal(size=(4, 3))", index: "np.array([3, 0, -1])", add_value: "rng.normal(size=(3, 3))" }
    - { x: "rng.normal(size=(2, 3))", index: "np.array([[1, 1]])", add_value: "rng.normal(size=(2, 1, 2))", axis: 1 }
    - { x: "rng.normal(size=(2,))", index: "np.zeros(0, int)", add_value: np.zeros(0) }

- op: gather
  doc: "`index_select` for one index, a vector, or a column, which counts as a vector."
  args: (Tensor x, Tensor index, Scalar axis = 0)
  output: Tensor(out)
  dtypes:
    index: int
  roles:
    axis: axis_of(x)
  check: x.ndim > 0
  formula: index_select(x, reshape(index, rules.listed(index.shape)), axis)
  infer_meta:
    shape: -> out[*x.shape[:axis], *rules.listed(index.shape), *x.shape[axis + 1 :]]
    dtype: x
  kernel:
    let:
      take, is_column: kernels.taker(xp, x, index, axis), index.ndim == 2
    expr: take(x, index[:, 0] if is_column else index, axis)
    fresh: true
  no_gradient: index
  reference: x[(*[slice(None)] * axis, index.reshape(index.shape[:1]))]
  samples: *selections
  backward: gather_grad

- op: take_along_axis
  doc: >-
    For each element of `indices`, the element of `arr` at the same position, except on
    `axis`, where the index says. Nothing broadcasts: on the other axes `indices` is at
    most as long as `arr`. A negative index counts from the end.
  args: (Tensor arr, Tensor indices, int axis)
  output: Tensor(out)
  fusion: exact
  dtypes:
    indices: int
  roles:
    axis: axis_of(arr)
  formula: index_get(reshape(arr, arr.shape or (1,)), rules.grid(indices, axis))
  infer_meta:
    shape: -> out[*rules.taken(arr.shape, indices.shape, axis)]
    dtype: arr
  kernel:
    let:
      take: kernels.taker_along(xp, arr, indices, axis)
    expr: take(arr, indices)
    fresh: true
  no_gradient: indices
  reference: >-
    np.array([arr[(*at[:axis], indices[at], *at[axis + 1 :])[: arr.ndim]] for at in np.ndindex(indices.shape)],
    arr.dtype).reshape(indices.shape)
  samples:
    - { arr: "rng.normal(size=(3, 4))", indices: "rng.integers(-4, 4, (3, 5))", axis: 1 }
    - { arr: "rng.normal(size=(3, 4, 2))", indices: "rng.integers(0, 3, (4, 2, 1))", axis: 0 }
    - { arr: "rng.normal(size=())", indices: np.array(0), axis: 0 }
    - { arr: "rng.normal(size=(2, 3))", indices: "np.zeros((2, 0), int)", axis: -1 }
  backward: take_along_axis_grad

- op: embedding
  doc: >-
    The row of `weight` for each id in x, counted from zero. The id `padding_idx`, unless
    that is -1, gives zeros and no gradient. `sparse` asks for a kind of gradient that
    only Paddle has, and is refused.
  args: (Tensor x, Tensor weight, int64_t padding_idx = -1, bool sparse = false)
  output: Tensor(out)
  dtypes:
    x: int
  check:
    - not sparse
    - padding_idx >= -1
    - padding_idx < n
  formula:
    ids: rules.unwrapped(x, weight.shape[0])
    rows: index_get(weight, [ids])
    out: rows if padding_idx == -1 else where(unsqueeze(ids == padding_idx, -1), False, rows)
  infer_meta:
    shape: x[*ids], weight[n, d] -> out[*ids, d]
    dtype: weight
  kernel:
    expr: kernels.looked_up(xp, weight, x, padding_idx)
    fresh: true
  no_gradient: x
  method: false
  reference: np.where((x != padding_idx)[..., None], weight[x], 0)
  samples:
    - { x: "rng.integers(0, 4, (2, 5))", weight: "rng.normal(size=(4, 3))" }
    - { x: "np.array([1, 2, 1, 0])", weight: "rng.normal(size=(3, 2))", padding_idx: 1 }
    - { x: np.array(1), weight: "rng.normal(size=(3, 2))" }
    - { x: "np.zeros(0, int)", weight: "rng.normal(size=(3, 2))" }
  backward: embedding_grad

- op: fill
  doc: x with every element replaced by `value`. Its gradient is zero.
  args: (Tensor x, Scalar(double) value = 0)
  output: Tensor(out)
  check: rules.holds(x.dtype, value)
  formula: full_like(x, value)
  inplace: (x -> out)
  reference: np.full_like(x, value)
  backward: fill_grad

- op: fill_diagonal
  doc: >-
    x with `value` on the diagonal `offset`. `wrap` starts it again in a tall matrix,
    every `columns + 1` rows. With more than two axes all must have one size, and `offset`
    moves along the last. Paddle cuts a lower diagonal short after `columns` rows.
  args: (Tensor x, float value = 0, int offset = 0, bool wrap = false)
  output: Tensor(out)
  check:
    - x.ndim >= 2
    - x.ndim == 2 or rules.same_shape(x.shape, x.shape[:1] * x.ndim)
    - rules.holds(x.dtype, value)
  formula: where(rules.on_diagonal(x, offset, wrap), full([], value, x.dtype, x.device), x)
  inplace: (x -> out)
  reference: references.diagonal_filled(x, value, offset, wrap)
  samples:
    - { x: "rng.normal(size=(7, 3))", value: 2, offset: 1, wrap: True }
    - { x: "rng.normal(size=(5, 3))", value: 2, offset: -1 }
    - { x: "rng.normal(size=(3, 3, 3))", value: 2, offset: 1 }

- op: index_sample
  doc: From each row of x, the elements that the same row of `index` names.
  args: (Tensor x, Tensor index)
  output: Tensor(out)
  dtypes:
    index: int
  formula: take_along_axis(x, index, 1)
  infer_meta:
    shape: x[n, m], index[n, k] -> out[n, k]
    dtype: x
  no_gradient: index
  reference: np.take_along_axis(x, index, 1)
  domain:
    index: ["-x.shape[1]", "x.shape[1] - 1"]

- op: gather_nd
  doc: The parts of x whose positions on its leading axes lie along the last axis of `index`.
  args: (Tensor x, Tensor index)
  output: Tensor(out)
  dtypes:
    index: int
  formula: index_get(*rules.addressed(x, index))
  no_gradient: index
  reference: >-
    np.array([x[tuple(index[at])] for at in np.ndindex(index.shape[:-1])], x.dtype)
    .reshape(index.shape[:-1] + x.shape[index.shape[-1] :])
  samples:
    - { x: "rng.normal(size=(3, 4, 2))", index: "rng.integers(-3, 3, (2, 3, 2))" }
    - { x: "rng.normal(size=(3, 4))", index: "np.array([2, 3])" }
    - { x: "rng.normal(size=(3,))", index: "np.zeros((2, 0), int)" }
    - { x: "rng.normal(size=(3, 2))", index: "np.zeros((0, 1), int)" }

- op: scatter_nd_add
  doc: A copy of x with `updates` added to the parts that `gather_nd` would read.
  args: (Tensor x, Tensor index, Tensor updates)
  output: Tensor(out)
  dtypes:
    index: int
  formula: reshape(index_set(*rules.addressed(x, index), updates, True), x.shape)
  check: index.ndim > 0 and rules.same_shape(updates.shape, index.shape[:-1] + x.shape[index.shape[-1] :])
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: promote(x, updates)
  no_gradient: index
  reference: references.stored_at(x, list(np.moveaxis(index, -1, 0)), updates, True) if index.shape[-1] else x + updates.reshape(-1, *x.shape).sum(0, x.dtype)
  samples:
    - { x: "rng.normal(size=(3, 4, 2))", index: "rng.integers(-3, 3, (2, 3, 2))", updates: "rng.normal(size=(2, 3, 2))" }
    - { x: "rng.normal(size=(3,))", index: "np.zeros((2, 0), int)", updates: "rng.normal(size=(2, 3))" }

- op: scatter
  doc: >-
    A copy of x whose rows at `index` are replaced by those of `updates`: by the last one
    for each row, or without `overwrite` by their sum. There must be one for each index,
    where Paddle ignores any more.
  args: (Tensor x, Tensor index, Tensor updates, bool overwrite = true)
  output: Tensor(out)
  dtypes:
    index: int
  check: rules.same_shape(updates.shape, rules.listed(index.shape) + x.shape[1:])
  formula:
    rows: "[reshape(index, index.shape[:1])]"
    out: index_set(x, rows, updates) if overwrite else index_set(index_set(x, rows, False), rows, updates, True)
  infer_meta:
    shape: x[n, *rest] -> out[n, *rest]
    dtype: promote(x, updates)
  inplace: (x -> out)
  no_gradient: index
  reference: >-
    references.stored_at(references.stored_at(x, [index.reshape(index.shape[:1])], 0, False),
    [index.reshape(index.shape[:1])], updates, not overwrite)
  samples:
    - { x: "rng.normal(size=(4, 2))", index: "np.array([1, 3, 1])", updates: "rng.normal(size=(3, 2))" }
    - { x: "rng.normal(size=(4, 2))", index: "np.array([[1], [3], [-3]])", updates: "rng.normal(size=(3, 2))", overwrite: False }
    - { x: "rng.normal(size=(4, 2))", index: np.array(2), updates: "rng.normal(size=2)" }

- op: masked_select
  doc: The elements of x where `mask` holds, in row-major order. The two broadcast.
  args: (Tensor x, Tensor mask)
  output: Tensor(out)
  dtypes:
    mask: bool
  formula:
    sizes: rules.common_shape([x, mask])
    found: nonzero(flatten(expand(mask, sizes), 0, -1))
    out: index_get(flatten(expand(x, sizes), 0, -1), [select(found, 1, 0)])
  kernel:
    let:
      sizes, is_even: rules.common_shape([x, mask]), x.shape == mask.shape
    expr: kernels.kept(xp, x, mask) if is_even else kernels.kept(xp, xp.broadcast_to(x, sizes), xp.broadcast_to(mask, sizes))
  no_gradient: mask
  reference: np.extract(*np.broadcast_arrays(mask, x))
  backward: masked_select_grad

- op: scatter_reduce
  doc: >-
    A copy of the vector x in which each element is combined with the values whose index
    names it. Tied elements share the gradient of `amax` and `amin` equally.
  args: (Tensor x, Tensor index, Tensor value, str reduce = "amax")
  output: Tensor(out)
  dtypes:
    index: int
  enum:
    reduce: [amax, amin, multiply]
  check: reduce == "multiply" or x.dtype.kind != "c"
  accumulate: true
  infer_meta:
    shape: x[n], index[m], value[m] -> out[n]
    dtype: promote(x, value)
  kernel:
    expr: kernels.combined_at(xp, x, index, value, reduce)
    fresh: true
  no_gradient: index
  batch:
    whole: rules.full_batch(x, index, value)
    places: index_get(iota(whole.shape, int64, x.device), rules.batch_indices(whole, [index]))
    flat: scatter_reduce(flatten(whole, 0), flatten(places, 0), flatten(expand(value, places.shape), 0), reduce)
    out: reshape(flat, whole.shape)
  method: false
  primitive: scatter_reduce_p
  reference: references.put_along(x, index, value, 0, reduce, True)
  domain:
    index: ["-x.shape[0]", "x.shape[0] - 1"]
  backward: scatter_reduce_grad
  mapper:
    onnx: compose.scatter_reduce(x, index, value, reduce)

- op: put_along_axis
  doc: >-
    A copy of `arr` with `values`, which broadcast to `indices`, stored where
    `take_along_axis` would read. Of the values for one place `assign` keeps the last;
    the other reductions combine them, with the old element if `include_self`. The mean
    of integers is rounded down.
  args: (Tensor arr, Tensor indices, Tensor values, int axis, str reduce = "assign", bool include_self = true)
  output: Tensor(out)
  dtypes:
    indices: int
  roles:
    axis: axis_of(arr)
  enum:
    reduce: [assign, add, mul, multiply, mean, amax, amin]
  check:
    - reduce not in ("amax", "amin") or arr.dtype.kind != "c"
    - reduce != "mean" or arr.dtype.kind != "b"
  accumulate: true
  formula:
    places: rules.grid(indices, axis)
    out: reshape(rules.reduced_at(reshape(arr, arr.shape or (1,)), places, values, reduce, include_self), arr.shape)
  infer_meta:
    shape: -> out[*rules.scattered(arr.shape, values.shape, rules.taken(arr.shape, indices.shape, axis))]
    dtype: promote(arr, values)
  inplace: (arr -> out)
  no_gradient: indices
  reference: references.put_along(arr, indices, values, axis, reduce, include_self)
  samples:
    - &put { arr: "rng.normal(size=(3, 4))", indices: "rng.integers(-4, 4, (2, 5))", values: "rng.normal(size=(2, 5))", axis: 1 }
    - { <<: *put, reduce: "'add'", include_self: False }
    - { <<: *put, reduce: "'add'", values: "rng.normal(size=())" }
    - { <<: *put, reduce: "'mul'" }
    - { <<: *put, reduce: "'multiply'", include_self: False }
    - { <<: *put, reduce: "'mean'" }
    - { <<: *put, reduce: "'mean'", include_self: False }
    - { <<: *put, reduce: "'amax'" }
    - { <<: *put, reduce: "'amin'", include_self: False }

- op: segment_pool
  doc: >-
    For each id from zero to the largest, the sum, mean, minimum or maximum of the rows of
    x with that id, or zeros if there are none. The ids need not be sorted, as they must
    in Paddle. Tied rows share the gradient equally, where Paddle gives each the whole.
  args: (Tensor x, Tensor segment_ids, str pooltype = "SUM")
  output: Tensor(out), Tensor(summed_ids)
  intermediate: summed_ids
  dtypes:
    default: [int, float]
    segment_ids: int
  enum:
    pooltype: [SUM, MEAN, MIN, MAX]
  check:
    - x.ndim > 0
    - rules.same_shape(rules.listed(segment_ids.shape), x.shape[:1])
  formula:
    given: reshape(segment_ids, x.shape[:1])
    counts: bincount(given, None)
    ids: rules.unwrapped(given, counts.size)
    places: expand(reshape(ids, ids.shape + (1,) * (x.ndim - 1)), x.shape)
    blank: rules.zeros(counts.shape + x.shape[1:], x)
    reduce: "{'SUM': 'add', 'MEAN': 'mean', 'MIN': 'amin', 'MAX': 'amax'}[pooltype]"
    out: index_add(blank, ids, x) if pooltype == "SUM" else put_along_axis(blank, places, x, 0, reduce, False)
    summed_ids: cast(unsqueeze(counts, 1), x.dtype)
  no_gradient: segment_ids
  reference: references.segments_pooled(x, segment_ids.ravel(), pooltype)
  samples:
    - &segments { x: "rng.normal(size=(5, 2))", segment_ids: "np.array([0, 0, 3, 1, 3])" }
    - { <<: *segments, pooltype: "'MEAN'" }
    - { <<: *segments, pooltype: "'MIN'" }
    - { <<: *segments, pooltype: "'MAX'" }
    - { x: "np.zeros((0, 2))", segment_ids: "np.zeros(0, int)" }

# --- Sorting and counting ---

- op: sort_order
  doc: >-
    The positions that sort x along an axis. NaN counts as the largest, and equal
    elements keep their order.
  args: (Tensor x, int axis = -1, bool descending = false)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  accumulate: true
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: int64
  kernel:
    let:
      order: kernels.orderer(xp, x, axis, descending)
    expr: order(x)
    fresh: true
  method: false
  primitive: argsort_p
  reference: references.ranked(x, axis, descending)[1]
  mapper:
    onnx: compose.sort_order(x, axis, descending)

- op: argsort
  doc: >-
    x sorted along an axis, and where each element came from. NaN counts as the largest.
    Equal elements keep their order, which `stable` demands and its absence allows.
  args: (Tensor x, int axis = -1, bool descending = false, bool stable = false)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  formula:
    indices: sort_order(x, axis, descending)
    out: rules.found_at(x, indices, axis)
  reference: references.ranked(x, axis, descending)

- op: top_order
  doc: The first `k` positions of `sort_order`, found without sorting the rest.
  args: (Tensor x, int k = 1, int axis = -1, bool descending = false)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  check:
    - k >= 0
    - k <= (x.shape or [1])[axis]
    - x.ndim > 0 or k == 1
  accumulate: true
  formula: strided_slice(sort_order(x, axis, descending), axis, 0, k, 1) if x.ndim else sort_order(x)
  infer_meta:
    shape: -> out[*[k if at == axis else size for at, size in enumerate(x.shape)]]
    dtype: int64
  kernel:
    let:
      order: kernels.top_orderer(xp, x, k, axis, descending)
    expr: order(x)
    fresh: true
  no_gradient: x
  method: false
  reference: references.ranked(x, axis, descending, k)[1]
  samples:
    - { x: "rng.integers(0, 90, (2, 400)).astype(float)", k: 7, descending: True }
    - { x: "rng.integers(0, 90, (400, 2)).astype(float)", k: 7, axis: 0 }

- op: topk
  doc: >-
    The `k` largest or smallest elements along an axis, and their positions. NaN counts as
    the largest, and of equal elements the first comes first. They are in order, which
    `sorted` demands and its absence allows.
  args: (Tensor x, Scalar(int) k = 1, int axis = -1, bool largest = true, bool sorted = true)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  formula:
    indices: top_order(x, k, axis, largest)
    out: rules.found_at(x, indices, axis)
  reference: references.ranked(x, axis, largest, k)

- op: kthvalue
  doc: The element that `argsort` puts in place `k` along an axis, counted from one, and its position.
  args: (Tensor x, int k = 1, int axis = -1, bool keepdim = false)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  check: k >= 1
  formula:
    first: top_order(x, k, axis)
    out, indices: rules.chosen(x, strided_slice(first, axis, k - 1, k, 1) if x.ndim else first, axis, keepdim)
  reference: >-
    tuple(np.take(each, [k - 1] if keepdim and x.ndim else k - 1, axis) for each in references.ranked(x, axis, False))

- op: mode
  doc: >-
    The most frequent element along an axis, the smallest if there are several, and its
    last position.
  args: (Tensor x, int axis = -1, bool keepdim = false)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  formula:
    values, order: argsort(stop_gradient(x), axis)
    starts: values != rules.delayed(values, axis, 0)
    ages: rules.positions(x, axis) - running_argmax(starts | (rules.positions(x, axis) == 0), axis)
    out, indices: rules.chosen(x, rules.found_at(order, argmax(ages, axis, True), axis), axis, keepdim)
  reference: references.most_frequent(x, axis, keepdim)
  samples:
    - { x: "np.array([[2, 1, 2, 1, 3], [0, 4, 4, 4, 0]])" }

- op: searchsorted
  doc: >-
    For each value, how many elements of the sorted sequence are smaller, or with `right`
    not larger. NaN counts as the largest. The sequence is a vector, or has a row for
    each row of values.
  args: (Tensor sorted_sequence, Tensor values, bool out_int32 = false, bool right = false)
  output: Tensor(out)
  dtypes: [bool, int, float]
  check:
    - sorted_sequence.ndim == 1 or rules.same_shape(values.shape, sorted_sequence.shape[:-1] + values.shape[-1:])
    - sorted_sequence.ndim == 1 or values.ndim == sorted_sequence.ndim
  accumulate: true
  formula:
    rows: reshape(values, [values.size]) if sorted_sequence.ndim == 1 else values
    found: reshape(rules.merge_ranks(sorted_sequence, rows, right), values.shape)
    out: cast(found, int32) if out_int32 else found
  infer_meta:
    shape: sorted_sequence[*rows, n], values[*sizes] -> out[*sizes]
    cast: promote(sorted_sequence, values)
    dtype: int32 if out_int32 else int64
  kernel:
    expr: kernels.bisected(xp, sorted_sequence, values, right)
    open_dtype: true
    fresh: true
  no_gradient: [sorted_sequence, values]
  reference: references.insertion_points(sorted_sequence, values, right)
  domain:
    sorted_sequence: samples
  samples:
    - { sorted_sequence: "np.array([0.0, 1.0, 1.0, 3.0])", values: "np.array([[1.0, -1.0], [3.0, 4.0]])" }
    - { sorted_sequence: "np.sort(rng.integers(0, 5, (2, 7)))", values: "rng.integers(0, 6, (2, 4))", right: True }
    - { sorted_sequence: "np.sort(rng.integers(0, 5, (2, 7)))", values: "rng.integers(0, 6, (2, 4))", out_int32: True }
    - { sorted_sequence: "np.zeros((2, 0))", values: "np.ones((2, 1))" }

- op: row_order
  doc: The positions that sort the rows of a matrix, as words are sorted. Equal rows keep their order.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [bool, int, float]
  accumulate: true
  infer_meta:
    shape: x[n, m] -> out[n]
    dtype: int64
  kernel:
    expr: kernels.word_order(xp, x)
    fresh: true
  method: false
  primitive: lexsort_p
  reference: >-
    np.array(sorted(range(len(x)), key=lambda at: [(v != v, v if v == v else 0) for v in x[at].tolist()]), int)
  mapper:
    onnx: compose.row_order(x)

- op: unique
  doc: >-
    The distinct elements of x in order, or its distinct slices along an axis. If asked,
    also where each first occurs, which of them each element or slice is, and how often
    each occurs. Every NaN is distinct. The gradient goes to the first occurrence.
  args: (Tensor x, bool return_index = false, bool return_inverse = false, bool return_counts = false, int[] axis = {}, DataType dtype = DataType::INT64)
  output: Tensor(out), Tensor(indices), Tensor(inverse), Tensor(counts)
  optional: indices, inverse, counts
  dtypes: [bool, int, float]
  formula:
    items, along: rules.items(x, axis)
    order: row_order(items) if axis else sort_order(items)
    first, numbers, sizes: rules.runs(index_get(items, [order]), dtype, return_inverse, return_counts)
    places: index_get(order, [first])
    out: index_select(x if axis else items, places, along)
    indices: places.to(dtype=dtype) if return_index else None
    inverse: None if numbers is None else index_set(numbers, [order], numbers)
    counts: sizes
  check: rules.indexes(dtype, rules.item_count(x.shape, axis) + 1)
  kernel:
    let:
      wanted: "[dtype if flag else None for flag in (return_index, return_inverse, return_counts)]"
    expr: kernels.distinct(xp, x, axis, True, *wanted)
    fresh: true
  reference: references.distinct(x, axis, True, return_index, return_inverse, return_counts)
  samples:
    - { x: "rng.integers(0, 5, (3, 4))", return_index: True, return_inverse: True, return_counts: True }
    - { x: "rng.integers(0, 2, (2, 7))", return_index: True, return_inverse: True, return_counts: True, axis: "[-1]" }

- op: unique_consecutive
  doc: >-
    The first of each run of equal elements of x, or of equal slices along an axis. If
    asked, also which run each belongs to and how long each run is; for those, `dtype`
    must be set to an integer type, as in Paddle.
  args: (Tensor x, bool return_inverse = false, bool return_counts = false, int[] axis = {}, DataType dtype = DataType::FLOAT32)
  output: Tensor(out), Tensor(index), Tensor(counts)
  optional: index, counts
  formula:
    items, along: rules.items(x, axis)
    first, index, counts: rules.runs(items, dtype, return_inverse, return_counts)
    out: index_select(x if axis else items, first, along)
  check: not (return_inverse or return_counts) or rules.indexes(dtype, rules.item_count(x.shape, axis) + 1)
  kernel:
    let:
      wanted: "[dtype if flag else None for flag in (False, return_inverse, return_counts)]"
    expr: "(lambda found: (found[0], *found[2:]))(kernels.distinct(xp, x, axis, False, *wanted))"
    fresh: true
  reference: >-
    (lambda found: (found[0], *found[2:]))(references.distinct(x, axis, False, False, return_inverse, return_counts))
  samples:
    - { x: "rng.integers(0, 2, (3, 4))", return_inverse: True, return_counts: True, dtype: "'int32'" }
    - { x: "rng.integers(0, 2, (1, 7))", return_inverse: True, return_counts: True, axis: "[1]", dtype: "'int64'" }

- op: bincount
  doc: >-
    How often each number from zero to the largest occurs in x, or the sum of its
    `weights`; at least `minlength` of them. Integer weights give `float64`, as in Paddle.
  args: (Tensor x, Tensor weights, Scalar(int) minlength = 0)
  output: Tensor(out)
  optional: weights
  dtypes:
    default: [int, float]
    x: int
  check: minlength >= 0
  formula:
    ids: cast(x, int64)
    bins: arange(0, max(pad(ids + 1, [0, 1], minlength)), 1, int64, x.device)
    amounts: full([], 1, int64, x.device) if weights is None else weights.to(dtype=rules.tallied(weights.dtype))
    out: index_set(rules.zeros(bins.shape, amounts), [rules.unwrapped(ids, bins.size)], amounts, True)
  infer_meta:
    shape: x[n], weights[n] -> out[unknown()]
    dtype: rules.tallied(weights)
  kernel:
    expr: kernels.tally(xp, x, weights, minlength)
    open_dtype: true
    fresh: true
  no_gradient: x
  reference: >-
    np.array([np.sum((x == at) * (1 if weights is None else weights)) for at in range(max([minlength, *(x + 1)]))])
  domain:
    x: [0, 6]

- op: histogram
  doc: >-
    How many elements, or how much `weight`, lies in each of `bins` equal parts of the range
    from `min` to `max`, both included. If those are equal the range is that of the input,
    widened by one each way if it is a single point. `density` scales the result to an
    integral of one. Float weights keep their dtype, where Paddle gives `float32`.
  args: (Tensor input, Tensor weight, int64_t bins = 100, float min = 0.0, float max = 0.0, bool density = false)
  output: Tensor(out)
  optional: weight
  dtypes:
    input: [int, float]
    weight: [int, float]
  check:
    - bins > 0
    - 0 <= max - min < inf
    - weight is None or rules.same_shape(weight.shape, input.shape)
  formula:
    values: cast(reshape(input, [input.size]), float64)
    low, high: rules.extent(values, min, max)
    inside: (values >= low) & (values <= high)
    # What lies outside goes to one more bin, which is then dropped.
    places: cast(where(inside, minimum((values - low) * bins / (high - low), bins - 1), bins), int64)
    amounts: full([], 1, int64, input.device) if weight is None else cast(reshape(weight, values.shape), float64)
    totals: strided_slice(index_set(rules.zeros((bins + 1,), amounts), [places], amounts, True), 0, 0, bins, 1)
    scaled: totals / (sum(totals) * (high - low) / bins) if density else totals
    out: scaled.to(dtype=floating(weight.dtype) if weight is not None else float32 if density else int64)
  no_gradient: input
  reference: references.binned(input, weight, bins, min, max, density)
  samples:
    - { input: "rng.normal(size=(4, 5))", weight: None, bins: 4 }
    - { input: "rng.normal(size=20)", weight: "rng.uniform(1, 2, 20)", bins: 3, min: -1, max: 1, density: True }
    - { input: "np.full(3, 2.0)", weight: None, bins: 4 }

# --- Linear algebra ---

- op: matmul
  doc: >-
    The matrix product over the last two axes; the others broadcast. A vector counts as
    a row on the left and as a column on the right, and is not transposed.
  args: (Tensor x, Tensor y, bool transpose_x = false, bool transpose_y = false)
  output: Tensor(out)
  dtypes: [int, float, complex]
  accumulate: true
  infer_meta:
    shape: -> out[*rules.multiplied(x.shape, y.shape, transpose_x, transpose_y)]
    dtype: promote(x, y)
  kernel:
    let:
      product: kernels.multiplier(xp, x, y, transpose_x, transpose_y)
    expr: product(x, y)
    fresh: true
  operator: matmul
  batch: rules.batch_product(x, y, transpose_x, transpose_y)
  primitive: matmul_p
  reference: >-
    np.einsum(("k" if x.ndim == 1 else "...ki" if transpose_x else "...ik") + ","
    + ("k" if y.ndim == 1 else "...jk" if transpose_y else "...kj"), x, y)
  backward: matmul_grad
  mapper:
    onnx: compose.matmul(x, y, transpose_x, transpose_y, out)

- op: addmm
  doc: "`beta * input + alpha * (x @ y)` for matrices. As in BLAS, a `beta` of zero hides NaN in `input`."
  args: (Tensor input, Tensor x, Tensor y, float beta = 1.0, float alpha = 1.0)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula:
    product: x @ y if alpha == 1 else (x @ y) * alpha
    out: product + (input if beta == 1 else where(False, input, 0) if beta == 0 else input * beta)
  infer_meta:
    shape: x[n, k], y[k, m] -> out[*rules.scattered((n, m), input.shape, (n, m))]
    dtype: promote(input, x, y)
  kernel:
    let:
      product: kernels.multiplier(xp, x, y, False, False)
    expr: kernels.product_added(product(x, y), input, beta, alpha)
    fresh: true
  inplace: (input -> out)
  reference: alpha * np.einsum("nk,km->nm", x, y) + (beta * input if beta else 0)
  samples:
    - {input: "rng.normal(size=4)", x: "rng.normal(size=(2, 3))", y: "rng.normal(size=(3, 4))", beta: 0.5, alpha: -2.0}
    - {input: "rng.normal(size=(2, 4))", x: "rng.normal(size=(2, 3))", y: "rng.normal(size=(3, 4))"}

- op: bmm
  doc: The product of each matrix of x with that of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [int, float, complex]
  accumulate: true
  formula: x @ y
  infer_meta:
    shape: x[b, n, k], y[b, k, m] -> out[b, n, m]
    dtype: promote(x, y)
  kernel:
    expr: xp.matmul(x, y)
    fresh: true
  reference: np.einsum("bnk,bkm->bnm", x, y)

- op: mv
  doc: The product of a matrix and a vector.
  args: (Tensor x, Tensor vec)
  output: Tensor(out)
  dtypes: [int, float, complex]
  accumulate: true
  formula: x @ vec
  infer_meta:
    shape: x[n, k], vec[k] -> out[n]
    dtype: promote(x, vec)
  kernel:
    let:
      product: kernels.multiplier(xp, x, vec, False, False)
    expr: product(x, vec)
    fresh: true
  reference: np.einsum("nk,k", x, vec)

- op: dot
  doc: The sum of the products along the last axis, with no conjugate. The other axes broadcast.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [int, float, complex]
  accumulate: true
  formula: sum(x * y, -1, x.dtype)
  infer_meta:
    shape: x[..., k], y[..., k] -> out[...]
    dtype: promote(x, y)
  kernel:
    let:
      product: kernels.multiplier(xp, x, y, False, False) if y.ndim == 1 else None
    expr: product(x, y) if product else xp.add.reduce(x * y, -1, x.dtype)
    fresh: true
  reference: np.einsum("...k,...k", x, y)

- op: cross
  doc: The cross product along an axis of size three. The default, 9, stands for the first such axis.
  args: (Tensor x, Tensor y, int axis = 9)
  output: Tensor(out)
  dtypes: [int, float, complex]
  accumulate: true
  formula:
    at: rules.cross_axis(x.shape, y.shape, axis)
    turn: (iota(3, int64, x.device) + 1) % 3
    out: index_select(x * index_select(y, turn, at) - index_select(x, turn, at) * y, turn, at)
  infer_meta:
    shape: x[...], y[...] -> out[...]
    dtype: promote(x, y)
  check: rules.cross_axis(x.shape, y.shape, axis) < 0
  kernel:
    let:
      at: rules.cross_axis(x.shape, y.shape, axis)
      turn: xp.asarray([1, 2, 0])
    expr: (x * y.take(turn, at) - x.take(turn, at) * y).take(turn, at)
    fresh: true
  reference: >-
    np.cross(x * np.ones_like(y), y * np.ones_like(x), axis=(x + y).shape.index(3) if axis == 9 else axis)
  samples:
    - {x: "rng.normal(size=(2, 3, 3))", y: "rng.normal(size=(2, 3, 3))"}
    - {x: "rng.normal(size=(2, 3))", y: "rng.normal(size=3)", axis: -1}

- op: kron
  doc: The Kronecker product. The shorter shape gets leading ones.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [int, float, complex]
  formula:
    left, right, joined: rules.interleaved_shapes(x.shape, y.shape)
    out: reshape(reshape(x, left) * reshape(y, right), joined)
  infer_meta:
    shape: -> out[*rules.interleaved_shapes(x.shape, y.shape)[2]]
    dtype: promote(x, y)
  kernel:
    let:
      left, right, joined: rules.interleaved_shapes(x.shape, y.shape)
    expr: xp.multiply(x.reshape(left), y.reshape(right)).reshape(joined)
    fresh: true
  reference: np.kron(x, y)

- op: trace
  doc: The sum of a diagonal of the matrices that two axes span, in the dtype that `sum` gives.
  args: (Tensor x, int offset = 0, int axis1 = 0, int axis2 = 1)
  output: Tensor(out)
  roles:
    axis1: axis_of(x)
    axis2: axis_of(x)
  check: axis1 != axis2
  accumulate: true
  formula: sum(diagonal(x, offset, axis1, axis2), -1)
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, (axis1, axis2), False)]
    dtype: summed(x)
  kernel:
    expr: xp.add.reduce(x.diagonal(offset, axis1, axis2), -1, out.dtype)
    fresh: true
  reference: (np.moveaxis(x, (axis1, axis2), (-2, -1))[..., np.eye(x.shape[axis1], x.shape[axis2], offset, bool)]).sum(-1)
  samples:
    - {x: "rng.normal(size=(3, 2, 4))", offset: 1, axis1: 2, axis2: 0}

- op: multi_dot
  doc: >-
    The product of two or more matrices, in the cheapest order. The first and the last may be
    vectors; if both are, the result is 0-d.
  args: (Tensor[] x)
  output: Tensor(out)
  dtypes: [int, float, complex]
  check:
    - len(x) >= 2
    - all(each.ndim == 2 for each in x[1:-1]) and x[0].ndim in (1, 2) and x[-1].ndim in (1, 2)
  accumulate: true
  formula: rules.chain_product(x)
  infer_meta:
    cast: promote(x)
  reference: np.linalg.multi_dot(x)
  samples:
    - {x: "[rng.normal(size=shape) for shape in [(4, 2), (2, 3), (3, 1)]]"}
    - {x: "[rng.normal(size=shape) for shape in [2, (2, 3), (3, 2), 2]]"}

- op: matrix_power
  doc: Square matrices to a whole power. A negative one is a power of the inverse.
  args: (Tensor x, int n)
  output: Tensor(out)
  dtypes: [int, float, complex]
  check: n >= 0 or x.inexact
  accumulate: true
  formula: >-
    rules.repeated_product(inverse(x) if n < 0 else x, abs(n)) if n
    else where(False, x, rules.identity_like(x))
  infer_meta:
    shape: x[..., size, size] -> out[..., size, size]
    dtype: x
  domain: {x: [-9, 9]}
  reference: np.linalg.matrix_power(references.inverse(x) if n < 0 else x, abs(n))
  samples:
    - {x: "rng.normal(size=(2, 3, 3)) / 2", n: 5}
    - {x: "rng.normal(size=(3, 3)) / 3 + np.eye(3)", n: -2}
    - {x: "rng.normal(size=(2, 2, 2))", n: 0}

- op: einsum
  doc: >-
    Einstein summation, in NumPy's notation; an axis of size one broadcasts. `inner_cache` and
    `xshape` serve only Paddle's gradient, and here hold empty tensors.
  args: (Tensor[] x, str equation)
  output: Tensor(out), Tensor[](inner_cache){x.size()}, Tensor[](xshape){x.size()}
  dtypes: [int, float, complex]
  accumulate: true
  formula:
    out: rules.contracted(x, equation)
    inner_cache: "[rules.zeros((0,), each) for each in x]"
    xshape: "[rules.zeros((0,), each) for each in x]"
  infer_meta:
    cast: promote(x)
  reference: (np.einsum(equation, *x), [np.zeros(0)] * len(x), [np.zeros(0)] * len(x))
  samples:
    - {x: "[rng.normal(size=(2, 3, 4)), rng.normal(size=(2, 4, 2))]", equation: "'bij,bjk->kbi'"}
    - {x: "[rng.normal(size=(2, 3, 3)), rng.normal(size=(2, 1, 3)), rng.normal(size=2)]", equation: "'...ii,...i,j'"}
    - {x: "[rng.normal(size=(2, 3, 4))]", equation: "'ijk->ki'"}

- op: inverse
  doc: >-
    The inverse of square matrices. A singular one is an error, and one that holds a NaN gives all
    NaN. Here and in the other solvers, what an infinity gives is left to LAPACK.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  infer_meta:
    shape: x[..., n, n] -> out[..., n, n]
    dtype: x
  kernel:
    expr: kernels.nan_kept(xp, kernels.linalg_of(xp).inv(x), x)
    fresh: true
  batch: inverse(x)
  domain: {x: [-9, 9]}
  reference: references.inverse(x)
  samples: &regular
    - {x: "rng.normal(size=(2, 3, 3)) / 3 + np.eye(3)"}
    - {x: "rng.normal(size=(3, 3)) + 1j * rng.normal(size=(3, 3)) - 4 * np.eye(3)"}
  backward: inverse_grad

- op: solve_columns
  doc: "`solve`, where y always holds matrices."
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  infer_meta:
    shape: x[..., n, n], y[..., n, k] -> out[..., n, k]
    dtype: promote(x, y)
  kernel:
    expr: kernels.solved(xp, x, y)
    fresh: true
  method: false
  batch: solve_columns(rules.padded_batch(x, max(x.ndim, y.ndim)), rules.padded_batch(y, max(x.ndim, y.ndim)))
  domain: {x: [-9, 9], y: [-9, 9]}
  reference: references.inverse(x) @ y
  samples:
    - {x: "rng.normal(size=(2, 3, 3)) / 3 + np.eye(3)", y: "rng.normal(size=(3, 2))"}
  backward: solve_columns_grad

- op: solve
  doc: >-
    The solution of `x @ out = y`; a singular x is an error. Leading axes broadcast. y holds
    vectors if it has one axis, or the shape of x without the last.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [float, complex]
  formula: >-
    squeeze(solve_columns(x, unsqueeze(y, -1)), -1) if rules.holds_vectors(x.shape, y.shape)
    else solve_columns(x, y)
  domain: {x: [-9, 9], y: [-9, 9]}
  reference: >-
    np.einsum("...ij,...j->...i", references.inverse(x), y) if y.ndim == 1 or y.shape == x.shape[:-1]
    else references.inverse(x) @ y
  samples:
    - {x: "rng.normal(size=(3, 3)) / 3 + np.eye(3)", y: "rng.normal(size=(2, 3, 2))"}
    - {x: "rng.normal(size=(2, 3, 3)) / 3 + np.eye(3)", y: "rng.normal(size=3)"}

- op: triangular_solve
  doc: >-
    The solution of `t @ out = y`, where t is the `upper` or lower triangle of x, with ones on its
    diagonal if `unitriangular`, and transposed but not conjugated if `transpose`. A zero on the
    diagonal is an error. Only what is read of x gets a gradient.
  args: (Tensor x, Tensor y, bool upper = true, bool transpose = false, bool unitriangular = false)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  infer_meta:
    shape: x[..., n, n], y[..., n, k] -> out[..., n, k]
    dtype: promote(x, y)
  kernel:
    let:
      solve: kernels.substituter(xp, x, out, upper != transpose, unitriangular)
    expr: solve(x.swapaxes(-1, -2) if transpose else x, y)
    fresh: true
  batch: >-
    triangular_solve(rules.padded_batch(x, max(x.ndim, y.ndim)), rules.padded_batch(y, max(x.ndim, y.ndim)),
    upper, transpose, unitriangular)
  domain: {x: [-9, 9], y: [-9, 9]}
  reference: references.inverse(references.triangle(x, upper, unitriangular)).swapaxes(-1, -1 - transpose) @ y
  samples:
    - {x: "rng.normal(size=(2, 3, 3)) / 4 + np.eye(3)", y: "rng.normal(size=(3, 2))"}
    - {x: "rng.normal(size=(3, 3)) + 1j", y: "rng.normal(size=(2, 3, 1)) * 1j", upper: False, transpose: True, unitriangular: True}
  backward: triangular_solve_grad

- op: cholesky
  doc: >-
    The lower triangle L with `L @ adjoint(L) = x`, or if `upper` its adjoint. A matrix that is not
    positive definite is an error. Only that triangle of x is read, so only it gets a gradient;
    Paddle and PyTorch share that gradient between both.
  args: (Tensor x, bool upper = false)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  infer_meta:
    shape: x[..., n, n] -> out[..., n, n]
    dtype: x
  kernel:
    expr: kernels.cholesky_factor(xp, x, upper)
    fresh: true
  batch: cholesky(x, upper)
  reference: references.cholesky(x, upper)
  samples:
    - {x: "rng.uniform(-1, 1, (2, 3, 3)) + 4 * np.eye(3)"}
    - {x: "rng.uniform(-1, 1, (3, 3)) * (1 + 1j) + 5 * np.eye(3)", upper: True}
  backward: cholesky_grad

- op: cholesky_solve
  doc: The solution of `a @ out = x`, where y is `cholesky(a, upper)`. Only that triangle of y is read, and gets a gradient.
  args: (Tensor x, Tensor y, bool upper = false)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula:
    lower: rules.adjoint(y) if upper else y
    out: triangular_solve(rules.adjoint(lower), triangular_solve(lower, x, False))
  infer_meta:
    shape: x[..., n, k], y[..., n, n] -> out[..., n, k]
    dtype: promote(x, y)
  domain: {x: [-9, 9], y: [-9, 9]}
  reference: references.inverse(np.triu(y).conj().mT @ np.triu(y) if upper else np.tril(y) @ np.tril(y).conj().mT) @ x
  samples:
    - {x: "rng.normal(size=(3, 2))", y: "rng.normal(size=(2, 3, 3)) / 4 + np.eye(3)", upper: True}

- op: det
  doc: >-
    The determinant of square matrices, or NaN for one that is not finite. Its first two
    derivatives hold at singular ones too.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  infer_meta:
    shape: x[..., n, n] -> out[...]
    dtype: x
  kernel:
    expr: kernels.determinant(xp, x)
    fresh: true
  reference: np.where(np.isfinite(x).all((-2, -1)), references.determinant(x), nan)
  samples: *regular
  backward: det_grad
  mapper:
    onnx: Det(x) - ReduceSum(x - x, [x.ndim - 2, x.ndim - 1], keepdims=0)

- op: cofactor
  doc: The signed minors of square matrices, which are the derivative of `det`. A matrix that is not finite gives NaN.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  infer_meta:
    shape: x[..., n, n] -> out[..., n, n]
    dtype: x
  kernel:
    expr: kernels.cofactors(xp, x)
    fresh: true
  batch: cofactor(x)
  reference: np.where(np.isfinite(x).all((-2, -1), keepdims=True), references.cofactor(x), nan)
  samples: *regular
  backward: cofactor_grad

- op: slogdet
  doc: >-
    The sign of the determinant and the logarithm of its magnitude, stacked on a new first axis. A
    singular matrix gives 0 and `-inf`, and has no gradient. A complex sign has one, as in PyTorch.
    A matrix that is not finite gives NaN.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  infer_meta:
    shape: x[..., n, n] -> out[2, ...]
    dtype: x
  kernel:
    expr: kernels.signed_logarithm(xp, x)
    fresh: true
  batch: transpose(slogdet(x), [1, 0, *range(2, x.ndim - 1)])
  domain: {x: [-9, 9]}
  reference: >-
    np.where(np.isfinite(x).all((-2, -1)),
    np.stack([np.sign(references.determinant(x)), np.log(abs(references.determinant(x)))]), nan)
  samples: *regular
  backward: slogdet_grad

- op: eigh
  doc: >-
    The eigenvalues, ascending, and the eigenvectors, as columns, of Hermitian matrices. The sign
    of a real vector is LAPACK's; a complex one has its largest element real and positive. Only the
    triangle `UPLO` of x is read, so only it gets a gradient; Paddle and PyTorch share that gradient
    between both. Where eigenvalues repeat, the vectors have no finite gradient.
  args: (Tensor x, str UPLO = "L")
  output: Tensor(out_w), Tensor(out_v)
  dtypes: [float, complex]
  enum:
    UPLO: [L, U]
  accumulate: true
  infer_meta:
    shape: x[..., n, n] -> out_w[..., n], out_v[..., n, n]
    dtype:
      out_w: real(x)
      out_v: x
  kernel:
    expr: kernels.eigenpairs(xp, x, UPLO)
    fresh: true
  batch: eigh(x, UPLO)
  property:
    - close(out_w, references.eigenvalues(references.hermitian(x, UPLO == "U")))
    - close((out_v * out_w[..., None, :]) @ out_v.conj().mT, references.hermitian(x, UPLO == "U"))
    - close(*references.gram(out_v))
  samples: *regular
  backward: eigh_grad

- op: eigvalsh
  doc: >-
    `eigh`, for callers who want the eigenvalues. With `is_test` the eigenvectors are left out,
    and are an empty tensor.
  args: (Tensor x, str uplo = "L", bool is_test = false)
  output: Tensor(eigenvalues), Tensor(eigenvectors)
  dtypes: [float, complex]
  enum:
    uplo: [L, U]
  accumulate: true
  formula:
    eigenvalues, vectors: eigh(x, uplo)
    eigenvectors: rules.zeros((0,), x) if is_test else vectors
  infer_meta:
    shape: x[*batch, n, n] -> eigenvalues[*batch, n], eigenvectors[*([0] if is_test else x.shape)]
    dtype:
      eigenvalues: real(x)
      eigenvectors: x
  kernel:
    expr: (kernels.linalg_of(xp).eigvalsh(x, uplo), xp.empty(0, x.dtype)) if is_test else kernels.eigenpairs(xp, x, uplo)
    fresh: true
  property:
    - close(eigenvalues, references.eigenvalues(references.hermitian(x, uplo == "U")))
    - is_test or close((eigenvectors * eigenvalues[..., None, :]) @ eigenvectors.conj().mT, references.hermitian(x, uplo == "U"))
  samples: *regular

- op: qr
  doc: >-
    Orthonormal columns q and an upper triangle r with `q @ r = x`. `complete` makes q square, and
    `r` leaves it out, as an empty tensor. The gradient needs the leading columns of x to be
    independent. That of the columns that `complete` adds is the one of Householder's method.
  args: (Tensor x, str mode = "reduced")
  output: Tensor(q), Tensor(r)
  dtypes: [float, complex]
  enum:
    mode: [reduced, complete, r]
  accumulate: true
  formula:
    factor, r: qr_factors(x, mode == "complete")
    q: rules.zeros((0,), x) if mode == "r" else factor
  infer_meta:
    shape: >-
      x[*batch, m, n] -> q[*([0] if mode == "r" else [*batch, m, m if mode == "complete" else smallest(m, n)])],
      r[*batch, m if mode == "complete" else smallest(m, n), n]
    dtype: x
  kernel:
    expr: (xp.empty(0, x.dtype), kernels.linalg_of(xp).qr(x, mode)) if mode == "r" else tuple(kernels.linalg_of(xp).qr(x, mode))
    fresh: true
  property:
    - close(r.conj().mT @ r, x.conj().mT @ x)
    - np.all(np.tril(r, -1) == 0)
    - mode == "r" or close(q @ r, x) and close(*references.gram(q))
  samples: &oblong
    - {x: "rng.normal(size=(2, 4, 2))"}
    - {x: "rng.normal(size=(2, 3)) + 1j * rng.normal(size=(2, 3))"}

- op: qr_factors
  doc: "`qr` with both of its factors."
  args: (Tensor x, bool complete = false)
  output: Tensor(q), Tensor(r)
  dtypes: [float, complex]
  accumulate: true
  infer_meta:
    shape: x[..., m, n] -> q[..., m, m if complete else smallest(m, n)], r[..., m if complete else smallest(m, n), n]
    dtype: x
  kernel:
    expr: tuple(kernels.linalg_of(xp).qr(x, "complete" if complete else "reduced"))
    fresh: true
  method: false
  batch: qr_factors(x, complete)
  property:
    - close(q @ r, x)
    - np.all(np.tril(r, -1) == 0)
    - close(*references.gram(q))
  samples: *oblong
  backward: qr_factors_grad

- op: svd
  doc: >-
    `x = u @ diag(s) @ vh`, with s descending; `full_matrices` makes u and vh square. The sign of a
    real pair of vectors is LAPACK's; a complex column of u has its largest element real and
    positive. Where singular values repeat, the vectors have no finite gradient. The vectors that
    `full_matrices` adds are those that a `complete` `qr` adds, and have their gradient. A matrix
    that is not finite gives NaN.
  args: (Tensor x, bool full_matrices = false)
  output: Tensor(u), Tensor(s), Tensor(vh)
  dtypes: [float, complex]
  accumulate: true
  infer_meta:
    shape: >-
      x[..., m, n] -> u[..., m, m if full_matrices else smallest(m, n)], s[..., smallest(m, n)],
      vh[..., n if full_matrices else smallest(m, n), n]
    dtype:
      u, vh: x
      s: real(x)
  kernel:
    expr: kernels.singular_triples(xp, x, full_matrices)
    fresh: true
  batch: svd(x, full_matrices)
  property:
    - close(s, references.singular_values(x))
    - "close((u[..., : s.shape[-1]] * s[..., None, :]) @ vh[..., : s.shape[-1], :], x)"
    - close(*references.gram(u)) and close(*references.gram(vh.mT))
  samples: *oblong
  backward: svd_grad

- op: svdvals
  doc: The singular values of matrices, descending.
  args: (Tensor x)
  output: Tensor(s)
  dtypes: [float, complex]
  accumulate: true
  formula: svd(x)[1]
  infer_meta:
    shape: x[..., m, n] -> s[..., smallest(m, n)]
    dtype: real(x)
  kernel:
    expr: kernels.singular_values(xp, x)
    fresh: true
  reference: references.singular_values(x)
  samples: *oblong

# --- Fourier transforms ---

- op: fft_c2c
  doc: >-
    The discrete Fourier transform over some axes, or if not `forward` its inverse. `normalization`
    names the direction that is divided by the number of points; `ortho` divides both by its root.
  args: (Tensor x, int64_t[] axes = {-1}, str normalization = "backward", bool forward = true)
  output: Tensor(out)
  dtypes: [complex]
  enum: &normalizations
    normalization: [backward, ortho, forward]
  roles:
    axes: axes_of(x)
  infer_meta:
    shape: -> out[*rules.transformed(x.shape, axes)]
    dtype: x
  kernel:
    expr: kernels.complex_fft(xp, x, axes, normalization, forward)
    fresh: true
  method: false
  reference: references.dft(x, axes, normalization, forward)
  samples:
    - {x: "rng.normal(size=(2, 3, 4)) + 1j * rng.normal(size=(2, 3, 4))", axes: "[2, 0]", normalization: "'ortho'", forward: False}
  backward: fft_c2c_grad

- op: fft_r2c
  doc: >-
    `fft_c2c` of real numbers. If `onesided`, the last of the axes keeps `n // 2 + 1` of its n
    frequencies, from which the rest follow.
  args: (Tensor x, int64_t[] axes = {-1}, str normalization = "backward", bool forward = true, bool onesided = true)
  output: Tensor(out)
  dtypes: [float]
  enum: *normalizations
  roles:
    axes: axes_of(x)
  accumulate: true
  formula:
    whole: fft_c2c(cast(x, complexified(x.dtype)), axes, normalization, forward)
    out: strided_slice(whole, axes[-1], 0, x.shape[axes[-1]] // 2 + 1, 1) if onesided else whole
  infer_meta:
    shape: -> out[*rules.half_spectrum(x.shape, axes, onesided)]
    dtype: complexified(x)
  kernel:
    let:
      transform: kernels.half_fft if onesided else kernels.complex_fft
    expr: transform(xp, x, axes, normalization, forward)
    fresh: true
  backward: fft_r2c_grad
  method: false
  reference: >-
    references.dft(x, axes, normalization, forward)
    .take(range(x.shape[axes[-1]] // 2 + 1 if onesided else x.shape[axes[-1]]), axes[-1])
  samples:
    - {x: "rng.normal(size=(5, 2, 4))", axes: "[2, 0]", normalization: "'forward'", forward: False}

- op: fft_c2r
  doc: >-
    The real result of `fft_c2c` on the spectrum of which x is one side. The last of the axes gets
    `last_dim_size` points, by default `2 * (n - 1)`, and x is cut or padded with zeros to suit.
  args: (Tensor x, int64_t[] axes = {-1}, str normalization = "backward", bool forward = false, int64_t last_dim_size = 0)
  output: Tensor(out)
  dtypes: [complex]
  enum: *normalizations
  roles:
    axes: axes_of(x)
  formula:
    axis: axes[-1]
    shape: rules.whole_signal(x.shape, axes, last_dim_size)
    used: smallest(x.shape[axis], shape[axis] // 2 + 1)
    # A frequency stands for its mirror image too, unless it is its own.
    half: rules.with_mirror_images(strided_slice(x, axis, 0, used, 1), axis, shape[axis], 2)
    out: real(fft_c2c(slice_scatter(rules.zeros(shape, x), half, axis, 0, used, 1), axes, normalization, forward))
  infer_meta:
    shape: -> out[*rules.whole_signal(x.shape, axes, last_dim_size)]
    dtype: real(x)
  kernel:
    expr: kernels.hermitian_fft(xp, x, axes, normalization, forward, out.shape[axes[-1]])
    fresh: true
  backward: fft_c2r_grad
  method: false
  reference: references.hermitian_dft(x, axes, normalization, forward, last_dim_size)
  samples:
    - {x: "rng.normal(size=(3, 2, 4)) + 1j * rng.normal(size=(3, 2, 4))", axes: "[2, 0]", forward: True, last_dim_size: 7}
    - {x: "rng.normal(size=(2, 4)) + 1j * rng.normal(size=(2, 4))"}

# --- Layers ---

- op: windows
  doc: >-
    Copies of the windows that slide over the last `len(window)` axes, as
    `[..., taps in a window, windows]`. `paddings` are zeros: one number, one for each axis,
    or one before and one after each axis in turn. A negative one cuts the input.
  args: (Tensor x, IntArray window, int[] strides = {1}, int[] paddings = {0}, int[] dilations = {1})
  output: Tensor(out)
  formula:
    leading: "x.shape[: -len(window)]"
    sweeps: rules.sweeps_over(x.shape[len(leading) :], window, strides, paddings, dilations)
    positions, inside: rules.tap_tables(sweeps, x.device)
    planes: reshape(x, [*leading, math.prod(x.shape[len(leading) :])])
    out: where(inside, index_select(planes, positions, -1), False)
  infer_meta:
    shape: >-
      -> out[*x.shape[: -len(window)],
      *rules.table_shape(rules.sweeps_over(rules.last_sizes(x.shape, len(window)), window, strides, paddings, dilations))]
    dtype: x
  kernel:
    let:
      run: kernels.windows_of(xp, x.shape, rules.sweeps_over(x.shape[-len(window) :], window, strides, paddings, dilations)).copied
    expr: run(x)
    fresh: true
  batch: windows(x, window, strides, paddings, dilations)
  reference: references.windows(x, window, strides, paddings, dilations)
  samples:
    - {x: "rng.normal(size=(2, 4, 5))", window: "[2, 3]", strides: "[2, 1]", paddings: "[1, 0, 2, -1]", dilations: "[2, 1]"}
    - {x: "rng.normal(size=(0, 6))", window: "[3]"}
  backward: windows_grad

- op: add_windows
  doc: >-
    The transpose of `windows`: each window of x is added at its place in an array whose last
    axes have the given `sizes`.
  args: (Tensor x, IntArray sizes, IntArray window, int[] strides = {1}, int[] paddings = {0}, int[] dilations = {1})
  output: Tensor(out)
  dtypes: [int, float, complex]
  accumulate: true
  check: rules.holds_windows(taps, count, rules.sweeps_over(sizes, window, strides, paddings, dilations))
  formula:
    positions, inside: rules.tap_tables(rules.sweeps_over(sizes, window, strides, paddings, dilations), x.device)
    planes: rules.zeros((*x.shape[:-2], math.prod(sizes)), x)
    out: reshape(index_add(planes, positions, where(inside, x, 0), -1), [*x.shape[:-2], *sizes])
  infer_meta:
    shape: x[..., taps, count] -> out[..., *sizes]
    dtype: x
  kernel:
    let:
      run: kernels.windows_of(xp, out.shape, rules.sweeps_over(sizes, window, strides, paddings, dilations)).summed
    expr: run(x)
    fresh: true
  reference: references.add_windows(x, sizes, window, strides, paddings, dilations)
  samples:
    - {x: "rng.normal(size=(2, 6, 8))", sizes: "[4, 5]", window: "[2, 3]", strides: "[2, 1]", paddings: "[1, 0, 2, -1]", dilations: "[2, 1]"}
    - {x: "rng.normal(size=(5, 2))", sizes: "[6]", window: "[5]"}
  backward: add_windows_grad

- op: unfold
  doc: >-
    The windows of a batch of images as columns: `[batch, channels * taps, windows]`. Four
    `paddings` are the top, left, bottom and right.
  args: (Tensor x, int[] kernel_sizes, int[] strides = {1, 1}, int[] paddings = {0, 0, 0, 0}, int[] dilations = {1, 1})
  output: Tensor(out)
  check: x.ndim == 4
  formula:
    parts: windows(x, rules.per_axis("kernel_sizes", kernel_sizes, 2), strides, rules.corner_padding(paddings), dilations)
    out: reshape(parts, [x.shape[0], x.shape[1] * parts.shape[2], parts.shape[3]])
  reference: >-
    np.concatenate([references.windows(x[:, c], (kernel_sizes * 2)[:2], strides,
    (paddings * 4)[0:4:2] + (paddings * 4)[1:4:2], dilations) for c in range(x.shape[1])], 1)
  samples:
    - {x: "rng.normal(size=(2, 2, 4, 5))", kernel_sizes: "[2, 3]", strides: "[2, 1]", paddings: "[1, 0, 2, 1]", dilations: "[1, 2]"}
    - {x: "rng.normal(size=(0, 2, 3, 3))", kernel_sizes: "[2, 2]"}

- op: fold
  doc: >-
    The transpose of `unfold`. Windows that overlap are added. All four `paddings` count, where
    Paddle takes the bottom and the right to be the top and the left.
  args: (Tensor x, int[] output_sizes, int[] kernel_sizes, int[] strides = {1, 1}, int[] paddings = {0, 0, 0, 0}, int[] dilations = {1, 1})
  output: Tensor(out)
  dtypes: [int, float, complex]
  check:
    - x.ndim == 3
    - x.shape[1] % math.prod(rules.per_axis("kernel_sizes", kernel_sizes, 2)) == 0
  formula:
    taps: math.prod(rules.per_axis("kernel_sizes", kernel_sizes, 2))
    parts: reshape(x, [x.shape[0], x.shape[1] // taps, taps, x.shape[2]])
    out: add_windows(parts, rules.per_axis("output_sizes", output_sizes, 2), kernel_sizes, strides, rules.corner_padding(paddings), dilations)
  reference: >-
    references.add_windows(np.stack(np.split(x, x.shape[1] // math.prod((kernel_sizes * 2)[:2]), 1), 1),
    (output_sizes * 2)[:2], kernel_sizes, strides, (paddings * 4)[0:4:2] + (paddings * 4)[1:4:2], dilations)
  samples:
    - {x: "rng.normal(size=(2, 12, 6))", output_sizes: "[4, 5]", kernel_sizes: "[2, 3]", strides: "[2, 1]", paddings: "[1, 0, 2, 1]", dilations: "[1, 2]"}
    - {x: "rng.normal(size=(0, 4, 4))", output_sizes: "[3, 3]", kernel_sizes: "[2, 2]"}

# A convolution ties three tensors together. The gradients of each of these three ops are
# the other two, so every order runs on the same kernels.
- op: convolution
  doc: >-
    The cross-correlation of `[batch, channels, *sizes]` with a filter
    `[outputs, channels / groups, *window]`, over any number of axes. The windows are those
    of `windows`.
  args: (Tensor x, Tensor filter, int[] strides = {1}, int[] paddings = {0}, int[] dilations = {1}, int groups = 1)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula:
    shape: rules.convolved(x.shape, filter.shape, strides, paddings, dilations, groups)
    parts: windows(x, filter.shape[2:], strides, paddings, dilations)
    columns: reshape(parts, [x.shape[0], groups, math.prod(filter.shape[1:]), parts.shape[-1]])
    out: reshape(reshape(filter, [groups, filter.shape[0] // groups, columns.shape[2]]) @ columns, shape)
  infer_meta:
    shape: -> out[*rules.convolved(x.shape, filter.shape, strides, paddings, dilations, groups)]
    dtype: promote(x, filter)
  kernel:
    let:
      run: kernels.convolver(xp, x.shape, filter.shape, (strides, paddings, dilations), groups, out.dtype).forward
    expr: run(x, filter)
    fresh: true
  method: false
  reference: references.convolution(x, filter, [strides, paddings, dilations], groups)
  samples:
    - {x: "rng.normal(size=(2, 4, 7))", filter: "rng.normal(size=(6, 2, 3))", strides: "[2]", paddings: "[2, -1]", groups: 2}
    - {x: "rng.normal(size=(2, 2, 4, 4))", filter: "rng.normal(size=(2, 1, 2, 3))", paddings: "[1]", dilations: "[2, 1]", groups: 2}
  backward: convolution_grad
  mapper:
    onnx: compose.convolution(x, filter, strides, paddings, dilations, groups=groups, out=out)

- op: convolution_input
  doc: The transpose of `convolution` in its input, whose spatial sizes are `sizes`.
  args: (Tensor y, Tensor filter, IntArray sizes, int[] strides = {1}, int[] paddings = {0}, int[] dilations = {1}, int groups = 1)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula:
    rows: reshape(y, [y.shape[0], groups, y.shape[1] // groups, math.prod(y.shape[2:])])
    weights: reshape(filter, [groups, rows.shape[2], math.prod(filter.shape[1:])])
    shape: (y.shape[0], groups * filter.shape[1], math.prod(filter.shape[2:]), rows.shape[3])
    out: add_windows(reshape(matmul(weights, rows, True), shape), sizes, filter.shape[2:], strides, paddings, dilations)
  infer_meta:
    shape: -> out[*rules.convolved_input(y.shape, filter.shape, sizes, (strides, paddings, dilations), groups)]
    dtype: promote(y, filter)
  kernel:
    let:
      run: kernels.convolver(xp, out.shape, filter.shape, (strides, paddings, dilations), groups, out.dtype).to_input
    expr: run(y, filter)
    fresh: true
  method: false
  reference: references.convolution_input(y, filter, sizes, [strides, paddings, dilations], groups)
  samples:
    - {y: "rng.normal(size=(2, 6, 3))", filter: "rng.normal(size=(6, 2, 3))", sizes: "[7]", strides: "[2]", paddings: "[2, -1]", groups: 2}
    - {y: "rng.normal(size=(2, 2, 4, 4))", filter: "rng.normal(size=(2, 1, 2, 3))", sizes: "[4, 4]", paddings: "[1]", dilations: "[2, 1]", groups: 2}
  backward: convolution_input_grad
  mapper:
    onnx: compose.convolution_input(y, filter, strides, paddings, dilations, groups=groups, out=out)

- op: convolution_filter
  doc: The transpose of `convolution` in its filter, whose spatial sizes are `window`.
  args: (Tensor x, Tensor y, IntArray window, int[] strides = {1}, int[] paddings = {0}, int[] dilations = {1}, int groups = 1)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula:
    shape: (y.shape[1], x.shape[1] // groups, *window)
    rows: reshape(y, [y.shape[0], groups, y.shape[1] // groups, math.prod(y.shape[2:])])
    parts: windows(x, window, strides, paddings, dilations)
    columns: reshape(parts, [x.shape[0], groups, math.prod(shape[1:]), rows.shape[3]])
    out: reshape(sum(matmul(rows, columns, False, True), 0), shape)
  infer_meta:
    shape: -> out[*rules.convolved_filter(x.shape, y.shape, window, (strides, paddings, dilations), groups)]
    dtype: promote(x, y)
  kernel:
    let:
      run: kernels.convolver(xp, x.shape, out.shape, (strides, paddings, dilations), groups, out.dtype).to_filter
    expr: run(x, y)
    fresh: true
  method: false
  reference: references.convolution_filter(x, y, window, [strides, paddings, dilations], groups)
  samples:
    - {x: "rng.normal(size=(2, 4, 7))", y: "rng.normal(size=(2, 6, 3))", window: "[3]", strides: "[2]", paddings: "[2, -1]", groups: 2}
    - {x: "rng.normal(size=(2, 2, 4, 4))", y: "rng.normal(size=(2, 2, 4, 4))", window: "[2, 3]", paddings: "[1]", dilations: "[2, 1]", groups: 2}
  backward: convolution_filter_grad
  mapper:
    onnx: compose.convolution_filter(x, y, strides, paddings, dilations, groups=groups, out=out)

- &conv2d
  op: conv2d
  doc: >-
    The cross-correlation of a batch of images with a filter
    `[outputs, channels / groups, height, width]`. `paddings` are one for each axis, or one
    before and one after each in turn. `SAME` pads so that each size becomes
    `ceil(size / stride)`, and honours `dilations`, which Paddle then drops.
  args: (Tensor input, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0}, str padding_algorithm = "EXPLICIT", int[] dilations = {1, 1}, int groups = 1, str data_format = "NCHW")
  output: Tensor(out)
  dtypes: [float, complex]
  enum:
    padding_algorithm: [EXPLICIT, SAME, VALID]
    data_format: [NCHW, NHWC]
  accumulate: true
  formula:
    sides: rules.convolution_padding(input.shape, filter.shape, strides, paddings, padding_algorithm, dilations, data_format)
    result: convolution(rules.channels_first(input, data_format), filter, strides, sides, dilations, groups)
    out: rules.in_format(result, data_format)
  infer_meta:
    shape: >-
      -> out[*rules.formatted_shape(rules.convolved(rules.image_shape(input.shape, data_format), filter.shape, strides,
      rules.convolution_padding(input.shape, filter.shape, strides, paddings, padding_algorithm, dilations, data_format),
      dilations, groups), data_format)]
    dtype: promote(input, filter)
  kernel:
    let:
      sides: rules.convolution_padding(input.shape, filter.shape, strides, paddings, padding_algorithm, dilations, data_format)
      run: kernels.convolver(xp, rules.image_shape(input.shape, data_format), filter.shape, (strides, sides, dilations), groups, out.dtype).forward
    expr: rules.in_format(run(rules.channels_first(input, data_format), filter), data_format)
    fresh: true
  method: false
  reference: references.conv(input, filter, [strides, paddings, dilations], padding_algorithm, groups, data_format)
  samples:
    - {input: "rng.normal(size=(2, 2, 5, 4))", filter: "rng.normal(size=(3, 2, 3, 2))"}
    - {input: "rng.normal(size=(2, 4, 5, 4))", filter: "rng.normal(size=(2, 2, 2, 2))", strides: "[2, 1]", paddings: "[1, 0, 0, 2]", dilations: "[1, 2]", groups: 2}
    - {input: "rng.normal(size=(1, 5, 4, 2))", filter: "rng.normal(size=(2, 2, 2, 3))", strides: "[2, 2]", padding_algorithm: "'SAME'", data_format: "'NHWC'"}
    - {input: "rng.normal(size=(0, 1, 3, 3))", filter: "rng.normal(size=(2, 1, 2, 2))", padding_algorithm: "'VALID'"}

- <<: *conv2d
  op: depthwise_conv2d
  doc: "`conv2d`, under the name that Paddle uses where each channel is a group."
  args: (Tensor input, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1}, str data_format = "NCHW")
  samples:
    - {input: "rng.normal(size=(2, 3, 4, 4))", filter: "rng.normal(size=(3, 1, 3, 3))", paddings: "[1, 1]", groups: 3}
    - {input: "rng.normal(size=(1, 5, 4, 2))", filter: "rng.normal(size=(4, 1, 2, 2))", strides: "[2, 2]", groups: 2, data_format: "'NHWC'"}

- <<: *conv2d
  op: conv3d
  doc: "`conv2d` for volumes, with a filter `[outputs, channels / groups, depth, height, width]`."
  args: (Tensor input, Tensor filter, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1, 1}, str data_format = "NCDHW")
  enum:
    padding_algorithm: [EXPLICIT, SAME, VALID]
    data_format: [NCDHW, NDHWC]
  samples:
    - {input: "rng.normal(size=(2, 2, 3, 3, 4))", filter: "rng.normal(size=(2, 1, 2, 2, 2))", strides: "[1, 2, 1]", paddings: "[0, 1, 0]", dilations: "[1, 1, 2]", groups: 2}
    - {input: "rng.normal(size=(1, 3, 2, 3, 2))", filter: "rng.normal(size=(1, 2, 2, 1, 2))", padding_algorithm: "'SAME'", data_format: "'NDHWC'"}

- op: conv2d_transpose
  doc: >-
    The transpose of `conv2d`, with a filter `[channels, outputs / groups, height, width]`.
    A stride leaves several sizes possible: `output_padding` adds to the smallest, or
    `output_size` names one. `SAME` takes off the padding that `conv2d` would give x.
  args: (Tensor x, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0}, int[] output_padding = {}, IntArray output_size = {}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1}, str data_format = "NCHW")
  output: Tensor(out)
  dtypes: [float, complex]
  enum:
    padding_algorithm: [EXPLICIT, SAME, VALID]
    data_format: [NCHW, NHWC]
  formula:
    cut: rules.convolution_padding(x.shape, filter.shape, strides, paddings, padding_algorithm, dilations, data_format)
    first: rules.channels_first(x, data_format)
    sizes, sides: rules.transposed_geometry(first.shape[2:], filter.shape[2:], strides, cut, dilations, output_padding, output_size)
    out: rules.in_format(convolution_input(first, filter, sizes, strides, sides, dilations, groups), data_format)
  method: false
  reference: >-
    references.conv_transpose(x, filter, [strides, paddings, dilations], output_padding, output_size,
    padding_algorithm, groups, data_format)
  samples:
    - {x: "rng.normal(size=(2, 2, 3, 2))", filter: "rng.normal(size=(2, 3, 2, 2))"}
    - {x: "rng.normal(size=(1, 4, 3, 2))", filter: "rng.normal(size=(4, 1, 2, 3))", strides: "[2, 1]", paddings: "[1, 0]", output_padding: "[1, 1]", dilations: "[1, 2]", groups: 2}
    - {x: "rng.normal(size=(1, 2, 2, 2))", filter: "rng.normal(size=(2, 1, 3, 3))", strides: "[2, 2]", output_size: "[5, 4]", padding_algorithm: "'SAME'", data_format: "'NHWC'"}

- op: window_argmax
  doc: >-
    For each window over the last `len(window)` axes, the row-major position in those axes of
    its first largest element, or of its first NaN. Padding is never chosen. If `adaptive`,
    `window` holds the numbers of windows instead, as in `pool2d`.
  args: (Tensor x, IntArray window, int[] strides = {1}, int[] paddings = {0}, bool adaptive = false)
  output: Tensor(out)
  dtypes: [int, float]
  accumulate: true
  formula:
    leading: "x.shape[: -len(window)]"
    sweeps: rules.pooling_sweeps(x.shape[len(leading) :], window, strides, paddings, adaptive)
    positions: rules.tap_tables(sweeps, x.device)[0]
    planes: reshape(x, [*leading, math.prod(x.shape[len(leading) :])])
    tap: argmax(index_select(planes, positions, -1), -2)
    out: reshape(index_get(positions, [tap, iota(positions.shape[1], int64, x.device)]), [*leading, *rules.steps_of(sweeps)])
  infer_meta:
    shape: >-
      -> out[*x.shape[: -len(window)],
      *rules.steps_of(rules.pooling_sweeps(rules.last_sizes(x.shape, len(window)), window, strides, paddings, adaptive))]
    dtype: int64
  kernel:
    let:
      find: kernels.maximum_finder(xp, rules.pooling_sweeps(x.shape[-len(window) :], window, strides, paddings, adaptive))
    expr: find(x)
    fresh: true
  no_gradient: x
  method: false
  batch: window_argmax(x, window, strides, paddings, adaptive)
  reference: references.pooled(x, window, strides, paddings, "argmax", adaptive)
  samples:
    - {x: "rng.integers(3, size=(2, 6, 7)).astype(float)", window: "[2, 3]", strides: "[2, 1]", paddings: "[1, 1]"}
    - {x: "rng.normal(size=(3, 7))", window: "[3]", adaptive: True}

- &pool2d
  op: pool2d
  doc: >-
    The maximum or the average of each window of a batch of images. An `exclusive` average does
    not count padding. `ceil_mode` keeps a last window that overhangs, unless it would hold only
    padding, as Paddle's may. With `adaptive`, `kernel_size` is the size of the result, and
    window i of n spans `floor(i * size / n)` to `ceil((i + 1) * size / n)`; `global_pooling`
    makes that 1. Neither has a use for `strides`. The first of tied maxima gets the gradient.
    Paddle differs for an adaptive maximum, and where an average counts padding that is not the
    same before and after.
  args: (Tensor x, IntArray kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0}, bool ceil_mode = false, bool exclusive = true, str data_format = "NCHW", str pooling_type = "max", bool global_pooling = false, bool adaptive = false, str padding_algorithm = "EXPLICIT")
  output: Tensor(out)
  dtypes: [float]
  enum:
    data_format: [NCHW, NHWC]
    pooling_type: [max, avg]
    padding_algorithm: [EXPLICIT, SAME, VALID]
  accumulate: true
  formula:
    first: rules.channels_first(x, data_format)
    pooling: rules.pooling_of(first.shape[2:], kernel_size, strides, paddings, ceil_mode, exclusive, global_pooling, adaptive, padding_algorithm)
    result: rules.window_maxima(first, pooling)[0] if pooling_type == "max" else rules.window_means(first, pooling)
    out: rules.in_format(result, data_format)
  infer_meta:
    shape: >-
      -> out[*rules.formatted_shape((*rules.image_shape(x.shape, data_format)[:2],
      *rules.steps_of(rules.pooling_of(rules.image_shape(x.shape, data_format)[2:], kernel_size, strides, paddings,
      ceil_mode, exclusive, global_pooling, adaptive, padding_algorithm).sweeps)), data_format)]
    dtype: x
  kernel:
    let:
      sizes: rules.image_shape(x.shape, data_format)[2:]
      pooling: rules.pooling_of(sizes, kernel_size, strides, paddings, ceil_mode, exclusive, global_pooling, adaptive, padding_algorithm)
      run: kernels.pooler(xp, x, pooling, pooling_type)
    expr: rules.in_format(run(rules.channels_first(x, data_format)), data_format)
    fresh: true
  method: false
  reference: >-
    references.pool(x, kernel_size, strides, paddings, ceil_mode, exclusive, data_format, pooling_type,
    global_pooling, adaptive, padding_algorithm)
  samples:
    - {x: "rng.normal(size=(2, 2, 5, 6))", kernel_size: "[3, 2]", strides: "[2, 2]", paddings: "[1, 0]"}
    - {x: "rng.normal(size=(1, 2, 6, 5))", kernel_size: "[3, 2]", strides: "[2, 2]", paddings: "[1, 1]", ceil_mode: True, exclusive: False, pooling_type: "'avg'"}
    - {x: "rng.normal(size=(1, 5, 4, 2))", kernel_size: "[2, 3]", strides: "[2, 1]", data_format: "'NHWC'", pooling_type: "'avg'", padding_algorithm: "'SAME'"}
    - {x: "rng.normal(size=(1, 2, 5, 4))", kernel_size: "[3, 2]", adaptive: True, pooling_type: "'avg'"}
    - {x: "rng.normal(size=(1, 2, 5, 4))", kernel_size: "[3, 3]", adaptive: True}
    - {x: "rng.normal(size=(2, 2, 3, 4))", kernel_size: "[1, 1]", global_pooling: True, pooling_type: "'avg'"}
    - {x: "rng.normal(size=(0, 2, 4, 4))", kernel_size: "[2, 2]"}
  mapper:
    onnx: compose.pool(x, data_format, pooling_type, kernel_size, strides, paddings, ceil_mode, exclusive, global_pooling, adaptive, padding_algorithm)

- <<: *pool2d
  op: pool3d
  doc: "`pool2d` for volumes."
  args: (Tensor x, int[] kernel_size, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0}, bool ceil_mode = false, bool exclusive = true, str data_format = "NCDHW", str pooling_type = "max", bool global_pooling = false, bool adaptive = false, str padding_algorithm = "EXPLICIT")
  enum:
    data_format: [NCDHW, NDHWC]
    pooling_type: [max, avg]
    padding_algorithm: [EXPLICIT, SAME, VALID]
  samples:
    - {x: "rng.normal(size=(1, 2, 3, 4, 3))", kernel_size: "[2, 3, 2]", strides: "[1, 2, 2]", paddings: "[0, 1, 0]", ceil_mode: True}
    - {x: "rng.normal(size=(1, 3, 4, 3, 2))", kernel_size: "[2, 2, 2]", paddings: "[1, 0, 1]", data_format: "'NDHWC'", pooling_type: "'avg'"}
    - {x: "rng.normal(size=(2, 1, 3, 4, 3))", kernel_size: "[2, 2, 1]", adaptive: True, pooling_type: "'avg'"}

- op: max_pool2d_with_index
  doc: >-
    The maximum of each window, as in `pool2d`, and its position in its plane:
    `row * width + column`, as `int32`.
  args: (Tensor x, int[] kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0}, bool global_pooling = false, bool adaptive = false, bool ceil_mode = false)
  output: Tensor(out), Tensor(mask)
  dtypes: [float]
  check:
    - x.ndim == 4
    - x.shape[2] * x.shape[3] <= 2**31
  formula:
    pooling: rules.pooling_of(x.shape[2:], kernel_size, strides, paddings, ceil_mode, True, global_pooling, adaptive, "EXPLICIT")
    out, positions: rules.window_maxima(x, pooling)
    mask: cast(positions, int32)
  method: false
  reference: >-
    tuple(references.pool(x, kernel_size, strides, paddings, ceil_mode, True, "NCHW", kind, global_pooling,
    adaptive, "EXPLICIT") for kind in ("max", "argmax"))
  samples:
    - {x: "rng.normal(size=(2, 2, 5, 6))", kernel_size: "[3, 2]", strides: "[2, 3]", paddings: "[1, 0]", ceil_mode: True}
    - {x: "rng.normal(size=(1, 2, 5, 4))", kernel_size: "[3, 3]", adaptive: True}
    - {x: "rng.normal(size=(1, 2, 3, 4))", kernel_size: "[1, 1]", global_pooling: True}

- op: unit_rms
  doc: >-
    x times `factor`, which is one over the root of `mean_square + epsilon`. Both are taken over
    some axes, or over all, and keep them. It is what the normalisation layers share. Where that sum
    is beyond the range in which it is computed, `factor` is NaN.
  args: (Tensor x, IntArray axis = {}, float epsilon = 1e-5)
  output: Tensor(out), Tensor(factor), Tensor(mean_square)
  fusion: rounded
  dtypes: [float32, float64]
  roles:
    axis: reduced_axes(x)
  check: epsilon >= 0
  formula:
    factor, mean_square: rules.inverse_rms(x, axis, epsilon)
    out: x * factor
  infer_meta:
    shape: -> out[*x.shape], factor[*rules.reduced(x.shape, axis, True)], mean_square[*rules.reduced(x.shape, axis, True)]
    dtype: x
  kernel:
    let:
      run: kernels.rms_divider(xp, x.dtype, x.shape, axis, epsilon)
    expr: run(x)
    fresh: true
  method: false
  reference:
    mean_square: np.sum(x**2, axis, keepdims=True) / math.prod([x.shape[at] for at in axis])
    factor: np.where(np.isinf(mean_square), nan, 1 / np.sqrt(mean_square + epsilon))
    out: x * factor
  domain:
    epsilon: [0.001, 1]
  backward: unit_rms_grad

- op: batch_norm
  doc: >-
    Each channel of x less its mean and over its deviation, then scaled and shifted. In training
    these are the batch's, and `mean` and `variance` are updated in place to
    `momentum * old + (1 - momentum) * new`, with the biased variance; an empty batch leaves
    them alone. With `use_global_stats`, or `is_test` without `trainable_statistics`, they are
    used instead. `saved_mean` and `saved_variance` are the mean that was used and one over the
    deviation, which Paddle gives only in training; `reserve_space` is None. The gradient is that
    of what was computed, where Paddle's ignores `trainable_statistics`.
  args: (Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, bool is_test = false, float momentum = 0.9, float epsilon = 1e-5, str data_format = "NCHW", bool use_global_stats = false, bool trainable_statistics = false)
  output: Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean), Tensor(saved_variance), Tensor(reserve_space)
  optional: scale, bias, reserve_space
  dtypes: [float]
  enum:
    data_format: &any_format [NCHW, NHWC, NC, NCL, NLC, NCDHW, NDHWC]
  check:
    - x.ndim >= 2
    - epsilon >= 0
    - rules.weights_fit([x.shape[rules.channel_axis(x.ndim, data_format)]], mean=mean, variance=variance, scale=scale, bias=bias)
  formula:
    axis: rules.channel_axis(x.ndim, data_format)
    shape: rules.along_axis(x.shape, axis)
    learns: not (use_global_stats or is_test and not trainable_statistics) and x.size != 0
    wide: x.to(dtype=widened(x.dtype))
    values, centre, factor, spread: >-
      rules.standardized(wide, [at for at in range(x.ndim) if at != axis], epsilon) if learns
      else (wide - reshape(mean, shape), mean, rules.inverse_root(variance.to(dtype=wide.dtype), epsilon), variance)
    saved_mean: reshape(centre, mean.shape).to(dtype=wide.dtype)
    saved_variance: reshape(factor, mean.shape)
    gain: scale if learns else saved_variance if scale is None else saved_variance * scale
    out: rules.rescaled(values, gain, bias, shape).to(dtype=x.dtype)
    mean_out: (mean * momentum + stop_gradient(saved_mean) * (1 - momentum)).to(dtype=mean.dtype) if learns else mean
    variance_out: >-
      (variance * momentum + reshape(stop_gradient(spread), mean.shape) * (1 - momentum)).to(dtype=variance.dtype)
      if learns else variance
    reserve_space: None
  view: (mean -> mean_out), (variance -> variance_out)
  update_if: not (use_global_stats or is_test and not trainable_statistics)
  no_gradient: mean, variance
  method: false
  reference: >-
    references.batch_norm(x, (mean, variance), scale, bias, not use_global_stats and (trainable_statistics or not is_test),
    momentum, epsilon, data_format)
  domain:
    variance: [0.1, 4]
  samples:
    - {x: "rng.normal(size=(3, 2, 2, 3))", mean: "rng.normal(size=2)", variance: "rng.uniform(1, 2, 2)", scale: "rng.normal(size=2)", bias: "rng.normal(size=2)"}
    - {x: "rng.normal(size=(2, 2, 2, 3))", mean: "rng.normal(size=3)", variance: "rng.uniform(1, 2, 3)", scale: "rng.normal(size=3)", bias: "rng.normal(size=3)", is_test: True, data_format: "'NHWC'"}
    - {x: "rng.normal(size=(4, 3))", mean: "rng.normal(size=3)", variance: "rng.uniform(1, 2, 3)", scale: None, bias: None, is_test: True, momentum: 0.5, trainable_statistics: True}
  mapper:
    onnx: compose.batch_norm(x, mean, variance, scale, bias, epsilon, data_format) if use_global_stats or is_test and not trainable_statistics else decline("it updates its statistics")

- op: layer_norm
  doc: >-
    x less its mean and over its deviation across the axes from `begin_norm_axis` on, then
    scaled and shifted. `scale` and `bias` have the shape of those axes, or are flat.
  args: (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5, int begin_norm_axis = 1)
  output: Tensor(out), Tensor(mean), Tensor(variance)
  optional: scale, bias
  intermediate: mean, variance
  dtypes: [float]
  roles:
    begin_norm_axis: axis_of(x)
  check:
    - x.ndim >= 1
    - epsilon >= 0
    - rules.weights_fit(x.shape[begin_norm_axis:], scale=scale, bias=bias)
  accumulate: true
  formula:
    normal, centre, _, spread: rules.standardized(x, list(range(begin_norm_axis, x.ndim)), epsilon)
    out: rules.rescaled(normal, scale, bias, x.shape[begin_norm_axis:]).to(dtype=x.dtype)
    mean: reshape(centre, x.shape[:begin_norm_axis])
    variance: reshape(spread, x.shape[:begin_norm_axis])
  infer_meta:
    shape: -> out[*x.shape], mean[*x.shape[:begin_norm_axis]], variance[*x.shape[:begin_norm_axis]]
    dtype:
      out: x
      mean, variance: widened(x)
  kernel:
    let:
      run: kernels.standardizer(xp, x, x.shape, tuple(range(begin_norm_axis, x.ndim)), x.shape[begin_norm_axis:], mean, epsilon)
    expr: run(x, scale, bias)
    fresh: true
  reference: references.layer_norm(x, scale, bias, epsilon, begin_norm_axis)
  samples:
    - {x: "rng.normal(size=(3, 5))", scale: "rng.normal(size=5)", bias: "rng.normal(size=5)"}
    - {x: "rng.normal(size=(2, 2, 3))", scale: "rng.normal(size=6)", bias: None, epsilon: 0.1}
    - {x: "rng.normal(size=(2, 2, 4))", scale: None, bias: "rng.normal(size=4)", begin_norm_axis: -1}
    - {x: "rng.normal(size=(0, 4))", scale: "rng.normal(size=4)", bias: None}
  backward: layer_norm_grad
  mapper:
    onnx: compose.layer_norm(x, scale, bias, epsilon, begin_norm_axis)

- op: group_norm
  doc: >-
    Each group of channels of each sample less its mean and over its deviation, then scaled and
    shifted by channel. `groups` must be given.
  args: (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5, int groups = -1, str data_format = "NCHW")
  output: Tensor(y), Tensor(mean), Tensor(variance)
  optional: scale, bias
  intermediate: mean, variance
  dtypes: [float]
  enum:
    data_format: *any_format
  check:
    - x.ndim >= 2
    - epsilon >= 0
    - groups > 0
    - x.shape[rules.channel_axis(x.ndim, data_format)] % groups == 0
    - rules.weights_fit([x.shape[rules.channel_axis(x.ndim, data_format)]], scale=scale, bias=bias)
  accumulate: true
  formula:
    axis: rules.channel_axis(x.ndim, data_format)
    split, axes: rules.in_groups(x.shape, axis, groups)
    normal, centre, _, spread: rules.standardized(reshape(x, split), axes, epsilon)
    y: rules.rescaled(reshape(normal, x.shape), scale, bias, rules.along_axis(x.shape, axis)).to(dtype=x.dtype)
    mean: reshape(centre, [x.shape[0], groups])
    variance: reshape(spread, [x.shape[0], groups])
  infer_meta:
    shape: -> y[*x.shape], mean[x.shape[0], groups], variance[x.shape[0], groups]
    dtype:
      y: x
      mean, variance: widened(x)
  kernel:
    let:
      axis: rules.channel_axis(x.ndim, data_format)
      split, axes: rules.in_groups(x.shape, axis, groups)
      run: kernels.standardizer(xp, x, split, axes, rules.along_axis(x.shape, axis), mean, epsilon)
    expr: run(x, scale, bias)
    fresh: true
  method: false
  reference: references.group_norm(x, scale, bias, epsilon, groups, data_format)
  samples:
    - {x: "rng.normal(size=(2, 4, 2, 2))", scale: "rng.normal(size=4)", bias: "rng.normal(size=4)", groups: 2}
    - {x: "rng.normal(size=(2, 3, 6))", scale: None, bias: "rng.normal(size=6)", epsilon: 0.1, groups: 3, data_format: "'NLC'"}
    - {x: "rng.normal(size=(0, 2, 3))", scale: "rng.normal(size=2)", bias: None, groups: 1}

- op: instance_norm
  doc: >-
    Each channel of each sample less its mean and over its deviation, then scaled and shifted.
    `saved_variance` is one over the deviation.
  args: (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5)
  output: Tensor(y), Tensor(saved_mean), Tensor(saved_variance)
  optional: scale, bias
  intermediate: saved_mean, saved_variance
  dtypes: [float]
  check:
    - x.ndim >= 2
    - epsilon >= 0
    - rules.weights_fit([x.shape[1]], scale=scale, bias=bias)
  accumulate: true
  formula:
    normal, centre, factor, _: rules.standardized(reshape(x, [*x.shape[:2], math.prod(x.shape[2:])]), [2], epsilon)
    y: rules.rescaled(reshape(normal, x.shape), scale, bias, rules.along_axis(x.shape, 1)).to(dtype=x.dtype)
    saved_mean: reshape(centre, centre.size)
    saved_variance: reshape(factor, factor.size)
  infer_meta:
    shape: -> y[*x.shape], saved_mean[x.shape[0] * x.shape[1]], saved_variance[x.shape[0] * x.shape[1]]
    dtype:
      y: x
      saved_mean, saved_variance: widened(x)
  kernel:
    let:
      run: kernels.standardizer(xp, x, x.shape, tuple(range(2, x.ndim)), rules.along_axis(x.shape, 1), saved_mean, epsilon, True)
    expr: run(x, scale, bias)
    fresh: true
  method: false
  reference: references.instance_norm(x, scale, bias, epsilon)
  samples:
    - {x: "rng.normal(size=(2, 3, 2, 3))", scale: "rng.normal(size=3)", bias: "rng.normal(size=3)"}
    - {x: "rng.normal(size=(2, 2, 5))", scale: None, bias: None, epsilon: 0.1}

- op: rms_normalize
  doc: x over the root of its mean square along the last axis, times `weight`.
  args: (Tensor x, Tensor weight, float epsilon = 1e-6)
  output: Tensor(out)
  optional: weight
  dtypes: [float]
  check: epsilon >= 0
  accumulate: true
  formula:
    normal: unit_rms(x, -1, epsilon)[0]
    out: normal if weight is None else (normal * weight).to(dtype=x.dtype)
  infer_meta:
    shape: x[..., d], weight[d] -> out[..., d]
    dtype: x
  kernel:
    let:
      run: kernels.rms_divider(xp, x.dtype, x.shape, (x.ndim - 1,), epsilon)
    expr: kernels.weighted(run(x)[0], weight)
    fresh: true
  reference: x / np.sqrt(np.sum(x**2, -1, keepdims=True) / x.shape[-1] + epsilon) * (1 if weight is None else weight)
  domain:
    epsilon: [0.001, 1]

- op: rotary_embedding
  doc: >-
    Rotates pairs of features along the last axis of x. `cos` and `sin` hold one value for each
    pair, and broadcast to the other axes of x. With n of them, feature i pairs with `i + n`, or
    if `interleaved` `2 * i` with `2 * i + 1`; features past `2 * n` stay as they are.
  args: (Tensor x, Tensor cos, Tensor sin, bool interleaved = false)
  output: Tensor(out)
  dtypes: [float]
  check:
    - x.ndim >= 1 and cos.ndim >= 1 and sin.ndim >= 1
    - cos.shape[-1] == sin.shape[-1]
    - 2 * cos.shape[-1] <= x.shape[-1]
  accumulate: true
  formula:
    half: cos.shape[-1]
    is_whole: surely(2 * half == x.shape[-1])
    axis: -1 if interleaved else -2
    turning: x if is_whole else strided_slice(x, -1, 0, 2 * half, 1)
    pairs: reshape(turning, [*x.shape[:-1], *([half, 2] if interleaved else [2, half])])
    signs: iota([2] if interleaved else [2, 1], x.dtype, x.device) * 2 - 1
    turned: pairs * unsqueeze(cos, axis) + flip(pairs, axis) * (unsqueeze(sin, axis) * signs)
    joined: reshape(turned, turning.shape).to(dtype=x.dtype)
    out: joined if is_whole else concat([joined, strided_slice(x, -1, 2 * half, x.shape[-1], 1)], -1)
  infer_meta:
    shape: -> out[*rules.scattered(x.shape, cos.shape[:-1], rules.scattered(x.shape[:-1], sin.shape[:-1], x.shape[:-1]))]
    dtype: x
  method: false
  reference: references.rotary_embedding(x, cos, sin, interleaved)
  samples:
    - {x: "rng.normal(size=(2, 3, 4))", cos: "rng.normal(size=(3, 2))", sin: "rng.normal(size=(3, 2))"}
    - {x: "rng.normal(size=(2, 2, 7))", cos: "rng.normal(size=(2, 1, 3))", sin: "rng.normal(size=(2, 1, 3))", interleaved: True}

- op: scaled_dot_product_attention
  doc: >-
    `softmax(query @ key.mT * scale + mask) @ value` for tensors `[..., heads, length, features]`.
    `scale` is one over the root of the features unless given. A boolean `mask` is true where a
    query may look; `is_causal` also hides from query i the keys after key i. A query that may
    look nowhere gives zeros. With four axes or more, consecutive heads of the query may share
    one of the key and value.
  args: (Tensor query, Tensor key, Tensor value, Tensor mask, Tensor scale, bool is_causal = false)
  output: Tensor(out)
  optional: mask, scale
  dtypes:
    default: [float]
    mask: [bool, float]
  check:
    - query.ndim >= 2 and key.ndim >= 2 and value.ndim >= 2
    - scale is None or scale.ndim == 0
  accumulate: true
  formula:
    factor: rules.attention_scale(query) if scale is None else scale.to(dtype=query.dtype)
    scores: matmul(query * factor, rules.shared_heads(key, query.shape), False, True)
    length: scores.shape[-2:]
    masked: >-
      scores if mask is None else where(expand(mask, scores.shape), scores, -inf) if mask.dtype.kind == "b"
      else scores + expand(mask.to(dtype=scores.dtype), scores.shape)
    seen: >-
      where(iota([length[0], 1], int64, query.device) >= iota(length[1], int64, query.device), masked, -inf)
      if is_causal else masked
    blind: None if mask is None else all(seen == -inf, -1, True)
    weights: softmax(seen if mask is None else where(blind, 0, seen))
    mixed: weights @ rules.shared_heads(value, query.shape)
    out: mixed if mask is None else where(blind, 0, mixed)
  method: false
  reference: references.attention(query, key, value, mask, scale, is_causal)
  samples:
    - {query: "rng.normal(size=(2, 3, 4))", key: "rng.normal(size=(2, 2, 4))", value: "rng.normal(size=(2, 2, 3))", mask: None, scale: None}
    - {query: "rng.normal(size=(1, 4, 3, 2))", key: "rng.normal(size=(1, 2, 3, 2))", value: "rng.normal(size=(1, 2, 3, 2))", mask: "rng.normal(size=(3, 3))", scale: "np.array(0.3)", is_causal: True}
    - {query: "rng.normal(size=(3, 2))", key: "rng.normal(size=(4, 2))", value: "rng.normal(size=(4, 2))", mask: "np.tri(3, 4, -1, bool)", scale: None}

- op: resize
  doc: >-
    `[batch, channels, *sizes]` with other spatial sizes: those given, or the old ones times
    `scale`, rounded down. `alignment` says what old and new share: the first element (`origin`),
    the first and the last (`corners`), or the area, with each element at the middle of its cell
    (`centers`). `nearest` rounds a position down under `origin`, and otherwise half up.
  args: (Tensor x, IntArray sizes = {}, float[] scale = {}, str mode = "linear", str alignment = "centers")
  output: Tensor(out)
  fusion: never
  enum:
    mode: [linear, nearest]
    alignment: [origin, corners, centers]
  check:
    - x.ndim > 2
    - x.inexact or mode == "nearest"
  accumulate: true
  formula: rules.resized(x, sizes, scale, mode == "linear", alignment)
  infer_meta:
    shape: -> out[*x.shape[:2], *rules.resized_sizes(x.shape[2:], sizes, scale)]
    dtype: x
  kernel:
    let:
      run: kernels.resizer(xp, x, out, False, sizes, scale, mode == "linear", alignment)
    expr: run(x)
    fresh: true
  method: false
  backward: resize_grad
  reference: references.resize(x, sizes, scale, mode, alignment)
  samples:
    - {x: "rng.normal(size=(2, 2, 5))", sizes: "[8]"}
    - {x: "rng.normal(size=(1, 2, 3, 5))", scale: "[1.5, 0.7]", mode: "'nearest'"}

- op: bilinear_interp
  doc: >-
    Images resized by linear interpolation. The size comes from the first of `size_tensor`,
    `out_size` and `scale_tensor` that is given, which a traced function cannot use, or else from
    `out_h` and `out_w` or from `scale`. It is `resize` under `corners` with `align_corners`, and
    otherwise under `centers` or `origin` for an `align_mode` of 0 or 1.
  args: (Tensor x, Tensor out_size, Tensor[] size_tensor, Tensor scale_tensor, str data_format = "NCHW", int out_d = 0, int out_h = 0, int out_w = 0, float[] scale = {}, str interp_method = "bilinear", bool align_corners = true, int align_mode = 1)
  output: Tensor(output)
  fusion: never
  optional: out_size, size_tensor, scale_tensor
  dtypes:
    x: float
    out_size: int
    size_tensor: int
    scale_tensor: float
  enum:
    data_format: [NCHW, NHWC]
    interp_method: [bilinear]
  check: align_mode in (0, 1)
  formula:
    sizes, factors: rules.resize_request(2, (out_size, size_tensor, scale_tensor), (out_d, out_h, out_w), scale)
    alignment: '"corners" if align_corners else "origin" if align_mode else "centers"'
    output: rules.in_format(resize(rules.channels_first(x, data_format), sizes, factors, "linear", alignment), data_format)
  infer_meta: &interpolated
    shape: >-
      -> output[*rules.formatted_shape(rules.interpolated(rules.image_shape(x.shape, data_format),
      (out_size, size_tensor, scale_tensor), (out_d, out_h, out_w), scale), data_format)]
    dtype: x
  no_gradient: out_size, size_tensor, scale_tensor
  domain: {out_size: samples, size_tensor: samples, scale_tensor: samples}
  method: false
  reference: >-
    references.interpolate(x, [out_size, size_tensor, scale_tensor], data_format, [out_d, out_h, out_w], scale,
    "linear", "corners" if align_corners else ["centers", "origin"][align_mode])
  samples:
    - {x: "rng.normal(size=(2, 2, 3, 4))", out_size: None, size_tensor: None, scale_tensor: None, out_h: 5, out_w: 3}
    - {x: "rng.normal(size=(1, 3, 4, 2))", out_size: None, size_tensor: None, scale_tensor: None, data_format: "'NHWC'", scale: "[1.5, 2.0]", align_corners: False, align_mode: 0}
    - {x: "rng.normal(size=(1, 1, 3, 4))", out_size: None, size_tensor: None, scale_tensor: None, out_h: 1, out_w: 7, align_corners: False}

- op: nearest_interp
  doc: >-
    Images or volumes resized by copying elements, with sizes given as in `bilinear_interp`. It
    is `resize` under `corners` with `align_corners`, and otherwise under `origin`, for either
    `align_mode`. `interp_method` must be `nearest`, and so is not `bilinear` by default as in
    Paddle. Positions are exact, where Paddle rounds them to `float32`.
  args: (Tensor x, Tensor out_size, Tensor[] size_tensor, Tensor scale_tensor, str data_format = "NCHW", int out_d = 0, int out_h = 0, int out_w = 0, float[] scale = {}, str interp_method = "nearest", bool align_corners = true, int align_mode = 1)
  output: Tensor(output)
  fusion: never
  optional: out_size, size_tensor, scale_tensor
  dtypes:
    out_size: int
    size_tensor: int
    scale_tensor: float
  enum:
    data_format: [NCHW, NHWC, NCDHW, NDHWC]
    interp_method: [nearest]
  check: align_mode in (0, 1)
  formula:
    sizes, factors: rules.resize_request(x.ndim - 2, (out_size, size_tensor, scale_tensor), (out_d, out_h, out_w), scale)
    alignment: '"corners" if align_corners else "origin"'
    output: rules.in_format(resize(rules.channels_first(x, data_format), sizes, factors, "nearest", alignment), data_format)
  infer_meta: *interpolated
  no_gradient: out_size, size_tensor, scale_tensor
  domain: {out_size: samples, size_tensor: samples, scale_tensor: samples}
  method: false
  reference: >-
    references.interpolate(x, [out_size, size_tensor, scale_tensor], data_format, [out_d, out_h, out_w], scale,
    "nearest", "corners" if align_corners else "origin")
  samples:
    - {x: "rng.normal(size=(2, 2, 3, 4))", out_size: None, size_tensor: None, scale_tensor: None, out_h: 5, out_w: 3}
    - {x: "rng.normal(size=(1, 2, 3, 4, 2))", out_size: None, size_tensor: None, scale_tensor: None, data_format: "'NDHWC'", scale: "[2.0, 1.5, 0.5]", align_corners: False}

- op: affine_grid
  doc: >-
    The grid with which `grid_sample` applies affine maps, `[batch, 2, 3]` or `[batch, 3, 4]`, to
    give images or volumes of `output_shape`. An axis of size one lies at 0.
  args: (Tensor input, IntArray output_shape = {}, bool align_corners = true)
  output: Tensor(output)
  dtypes: [float]
  check:
    - rank in (2, 3) and columns == rank + 1
    - len(output_shape) == rank + 2
    - output_shape[0] == batch
  accumulate: true
  formula:
    points: rules.unit_grid(output_shape[2:], align_corners, input)
    output: reshape(matmul(points, input, False, True), [input.shape[0], *output_shape[2:], input.shape[1]])
  infer_meta:
    shape: input[batch, rank, columns] -> output[batch, *output_shape[2:], rank]
    dtype: input
  method: false
  reference: references.affine_grid(input, output_shape, align_corners)
  samples:
    - {input: "rng.normal(size=(2, 2, 3))", output_shape: "[2, 1, 3, 4]"}
    - {input: "rng.normal(size=(1, 3, 4))", output_shape: "[1, 2, 2, 1, 3]", align_corners: False}

- op: grid_sample
  doc: >-
    Images or volumes read at the points of `grid`, whose last axis holds coordinates from -1 to 1,
    the width's first. With `align_corners` those ends are the centres of the outer elements, and
    otherwise their outer edges. `nearest` rounds half to even. A NaN coordinate gives NaN.
  args: (Tensor x, Tensor grid, str mode = "bilinear", str padding_mode = "zeros", bool align_corners = true)
  output: Tensor(out)
  dtypes: [float]
  enum:
    mode: [bilinear, nearest]
    padding_mode: [zeros, border, reflection]
  check: x.ndim == grid.ndim and rank == x.ndim - 2 and rank > 0
  accumulate: true
  formula: rules.sampled(x, grid, mode == "bilinear", padding_mode, align_corners)
  infer_meta:
    shape: x[batch, channels, *sizes], grid[batch, *points, rank] -> out[batch, channels, *points]
    dtype: promote(x, grid)
  method: false
  reference: references.grid_sample(x, grid, mode, padding_mode, align_corners)
  samples:
    - {x: "rng.normal(size=(2, 2, 3, 4))", grid: "rng.normal(size=(2, 2, 3, 2))"}
    - {x: "rng.normal(size=(1, 2, 3, 4))", grid: "rng.normal(size=(1, 2, 3, 2)) * 2", padding_mode: "'reflection'", align_corners: False}
    - {x: "rng.normal(size=(1, 1, 2, 3, 2))", grid: "rng.normal(size=(1, 2, 1, 2, 3))", padding_mode: "'border'"}
    - {x: "rng.normal(size=(1, 2, 3, 4))", grid: "rng.normal(size=(1, 2, 3, 2))", mode: "'nearest'", padding_mode: "'reflection'"}

# --- Losses ---

- op: bce_loss
  doc: >-
    The binary cross entropy of probabilities, with each logarithm held above -100. A
    probability outside [0, 1] gives NaN, where Paddle raises an error. The gradient is
    exact, and so zero for a term that is held; Paddle's stops growing at 1e12.
  args: (Tensor input, Tensor label)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula: (label - 1) * maximum(log1p(-input), -100) - label * maximum(log(input), -100)
  infer_meta:
    shape: input[*sizes], label[*sizes] -> out[*sizes]
    dtype: floating(input, label)
  kernel:
    let:
      one, least: kernels.constants(xp, input, 1, -100)
    expr: (label - one) * xp.maximum(xp.log1p(-input), least) - label * xp.maximum(xp.log(input), least)
  inplace: (input -> out)
  reference: >-
    -label * np.log(input).clip(-100) - (1 - label) * scipy.special.log1p(-input).clip(-100)
  domain:
    input: [0, 1]
    label: [0, 1]
  backward: bce_loss_grad

- op: log_loss
  doc: The binary cross entropy of probabilities, with `epsilon` added inside each logarithm.
  args: (Tensor input, Tensor label, float epsilon = 1e-4)
  output: Tensor(out)
  dtypes: [float]
  check: rules.keeps_epsilon(input.dtype, epsilon)
  accumulate: true
  formula:
    rest: 1 - input
    out: (label - 1) * rules.log_chance(rest, input, epsilon) - label * rules.log_chance(input, rest, epsilon)
  infer_meta:
    shape: input[*sizes], label[*sizes] -> out[*sizes]
    dtype: floating(input, label)
  reference: >-
    -label * mpmath.log(input + epsilon) - (1 - label) * mpmath.log1p(epsilon - input)
    if -epsilon <= input and input - 1 <= epsilon else nan
  domain:
    input: [0, 1]
    label: [0, 1]
    epsilon: [0.0001, 0.1]

- op: sigmoid_cross_entropy_with_logits
  doc: >-
    `(1 - label) * x - pos_weight * logsigmoid(x)`, which without `pos_weight` is the binary
    cross entropy of `sigmoid(x)`. To weigh positives by w, pass `1 + (w - 1) * label`.
    A label equal to `ignore_index` gives zero; Paddle also ignores those that truncate
    to it. `normalize` divides by the number of labels that count.
  args: (Tensor x, Tensor label, Tensor pos_weight, bool normalize = false, int ignore_index = -100)
  output: Tensor(out)
  optional: pos_weight
  dtypes: [float]
  accumulate: true
  formula:
    ignored: label == ignore_index
    logit: where(ignored, 0, x)
    # Two forms of one smooth function, each free of cancellation on its own side.
    positive: logit > 0
    slope: where(positive, 1 - label, -label if pos_weight is None else 1 - pos_weight - label)
    bend: logsigmoid(where(positive, logit, -logit))
    each: where(ignored, 0, slope * logit - (bend if pos_weight is None else pos_weight * bend))
    out: each / maximum(sum(~ignored), 1) if normalize else each
  infer_meta:
    shape: x[*sizes], label[*sizes], pos_weight[*sizes] -> out[*sizes]
    dtype: floating(x, label, pos_weight)
  kernel:
    expr: kernels.logit_losses(xp, x, label, pos_weight, normalize, ignore_index)
    fresh: true
  inplace: (x -> out)
  reference: >-
    (label != ignore_index) * ((1 - label) * x + (1 if pos_weight is None else pos_weight) * np.logaddexp(0, -x))
    / (np.sum(label != ignore_index).clip(1) if normalize else 1)
  samples:
    - { x: rng.normal(size=4), label: "np.array([0, 1, 0.3, 2])", pos_weight: None, normalize: True, ignore_index: 2 }

- op: huber_loss
  doc: Half the square of `label - input` while that is within `delta`, and growing linearly beyond.
  args: (Tensor input, Tensor label, float delta = 1.0)
  output: Tensor(out), Tensor(residual)
  intermediate: residual
  dtypes: [float]
  check: delta >= 0
  accumulate: true
  formula:
    residual: label - input
    slope: clip(residual, -delta, delta)
    out: slope * (residual - slope / 2)
  infer_meta:
    shape: input[*sizes], label[*sizes] -> out[*sizes], residual[*sizes]
    dtype: floating(input, label)
  kernel:
    let:
      low, high, half: kernels.constants(xp, input, -delta, delta, 0.5)
    expr: kernels.huber(xp, label - input, low, high, half)
    fresh: true
  reference: (scipy.special.huber(delta, label - input), label - input)

- op: kldiv_loss
  doc: >-
    `label * (log(label) - x)`, the divergence from the log-probabilities x, with zero for a
    label that is not positive. With `log_target` the label is a logarithm too. `batchmean`
    divides the sum by the size of the first axis.
  args: (Tensor x, Tensor label, str reduction = "mean", bool log_target = false)
  output: Tensor(out)
  dtypes: [float]
  enum:
    reduction: [none, mean, batchmean, sum]
  accumulate: true
  formula:
    absent: label == -inf if log_target else label <= 0
    target: where(absent, 1, label)
    gap: where(absent, 0, (target if log_target else log(target)) - x)
    each: (exp(target) if log_target else target) * gap
    out: each if reduction == "none" else sum(each) / rules.loss_divisor(x.shape, reduction)
  infer_meta:
    shape: x[*sizes], label[*sizes] -> out[*(sizes if reduction == "none" else ())]
    dtype: floating(x, label)
  kernel:
    let:
      divisor: rules.loss_divisor(x.shape, reduction)
    expr: kernels.divergence(xp, x, label, log_target, None if reduction == "none" else divisor)
    fresh: true
  reference: >-
    (lambda each: each if reduction == "none" else each.mean() if reduction == "mean"
    else each.sum(0).sum() / len(each) if reduction == "batchmean" and each.ndim else each.sum())(
    scipy.special.rel_entr(np.exp(label) if log_target else label.clip(0), np.exp(x)))

- op: label_smooth
  doc: >-
    `(1 - epsilon) * label + epsilon * prior_dist`, for distributions along the last axis.
    Without a prior, all classes are equally likely.
  args: (Tensor label, Tensor prior_dist, float epsilon = 0.0)
  output: Tensor(out)
  optional: prior_dist
  dtypes: [float]
  check: prior_dist is None or prior_dist.size == n
  accumulate: true
  formula: >-
    (1 - epsilon) * label
    + epsilon * (reciprocal(full([], label.shape[-1], label.dtype, label.device)) if prior_dist is None
    else reshape(prior_dist, label.shape[-1:]))
  infer_meta:
    shape: label[*rows, n] -> out[*rows, n]
    dtype: floating(label, prior_dist)
  kernel:
    expr: label * (1 - epsilon) + (epsilon / (label.shape[-1] or 1) if prior_dist is None else prior_dist.ravel() * epsilon)
  reference: label + epsilon * ((1 / np.float64(label.shape[-1]) if prior_dist is None else prior_dist.ravel()) - label)
  samples:
    - { label: "rng.random((2, 3))", prior_dist: None, epsilon: 0.1 }
    - { label: "rng.random((2, 2, 3))", prior_dist: "rng.random((1, 3))", epsilon: 0.2 }

- op: nll_loss
  doc: >-
    Minus the log-probability on axis 1 that each label picks, times the `weight` of its
    class. A label equal to `ignore_index` weighs nothing. `mean` divides by `total_weight`
    unless that is zero; without a reduction, `total_weight` is zero.
  args: (Tensor input, Tensor label, Tensor weight, int64_t ignore_index = -100, str reduction = "mean")
  output: Tensor(out), Tensor(total_weight)
  optional: weight
  dtypes:
    default: [float]
    label: int
  enum:
    reduction: [none, mean, sum]
  accumulate: true
  formula:
    ignored, classes: rules.labelled(label, ignore_index, input.shape[1])
    picked: where(ignored, 0, -squeeze(take_along_axis(input, unsqueeze(classes, 1), 1), 1))
    weights: cast(~ignored, input.dtype) if weight is None else where(ignored, 0, index_get(weight, [classes]))
    each: picked if weight is None else picked * weights
    total_weight: rules.zeros((), input) if reduction == "none" else sum(weights)
    out: >-
      each if reduction == "none" else sum(each) if reduction == "sum"
      else sum(each) / where(total_weight == 0, 1, total_weight)
  infer_meta:
    shape: input[n, c, *rest], label[n, *rest], weight[c] -> out[*((n, *rest) if reduction == "none" else ())], total_weight[]
    dtype: floating(input, weight)
  kernel:
    let:
      pick: kernels.class_picker(xp, input, 1, ignore_index)
    expr: kernels.likelihood_loss(xp, pick, input, label, weight, reduction)
    fresh: true
  no_gradient: label
  reference: references.nll_loss(input, label, weight, ignore_index, reduction)
  domain:
    label: [0, "input.shape[1] - 1"]
  samples:
    - { input: "rng.normal(size=(4, 3))", label: "np.array([0, 2, -100, 1])", weight: None }
    - { input: "rng.normal(size=(2, 3, 2, 2))", label: "rng.integers(0, 3, (2, 2, 2))", weight: rng.random(3), ignore_index: 1 }
    - { input: "rng.normal(size=(2, 3))", label: "np.array([1, 1])", weight: None, ignore_index: 1 }

- op: cross_entropy_with_softmax
  doc: >-
    The `softmax` of the input along an axis, and its cross entropy with the label. That
    holds a class, on an axis of size one, or with `soft_label` a distribution. The class
    `ignore_index` gives zero. Without `use_softmax` the input holds probabilities
    already. Both values of `numeric_stable_mode` give the stable result. Paddle's CPU
    kernel caps the loss near 64, and gives no gradient to a soft label or through `softmax`.
  args: (Tensor input, Tensor label, bool soft_label = false, bool use_softmax = true, bool numeric_stable_mode = true, int ignore_index = -100, int axis = -1)
  output: Tensor(softmax), Tensor(loss)
  dtypes:
    input: float
    label: [int, float]
  roles:
    axis: axis_of(input)
  check:
    - input.ndim > 0
    - label.inexact == soft_label
    - ignore_index == -100 or not soft_label
  accumulate: true
  formula:
    scores: log_softmax(input, axis) if use_softmax else input
    softmax: exp(scores) if use_softmax else input
    loss: >-
      rules.soft_entropy(scores, label, use_softmax, axis) if soft_label
      else rules.class_entropy(scores, label, use_softmax, axis, ignore_index)
  infer_meta:
    shape: input[*sizes] -> softmax[*sizes], loss[*rules.loss_shape(sizes, label.shape, soft_label, axis)]
    dtype: input
  kernel:
    let:
      run: kernels.cross_entropy(xp, input, use_softmax, ignore_index, axis)
    expr: run(input, label)
    fresh: true
  inplace: (input -> softmax)
  reference: references.cross_entropy(input, label, soft_label, use_softmax, ignore_index, axis)
  samples:
    - { input: "rng.normal(size=(4, 3))", label: "np.array([[0], [2], [-100], [1]])" }
    - { input: "rng.normal(size=(2, 3, 4))", label: "rng.integers(0, 3, (2, 1, 4))", ignore_index: 1, axis: 1 }
    - { input: "rng.normal(size=(2, 3))", label: "rng.random((2, 3))", soft_label: True, numeric_stable_mode: False }
    - { input: "rng.uniform(0.1, 1, (3, 2))", label: "rng.random((3, 2))", soft_label: True, use_softmax: False, axis: 0 }
    - { input: "rng.uniform(0.1, 1, (3, 2))", label: "np.array([[0], [-100], [1]])", use_softmax: False }

# --- Optimisers ---

- op: clip_by_norm
  doc: x, scaled down if need be so that its Euclidean norm is at most `max_norm`.
  args: (Tensor x, float max_norm)
  output: Tensor(out)
  dtypes: [float]
  check: max_norm > 0
  accumulate: true
  formula:
    # In units of the largest element, the squares neither overflow nor vanish.
    peak: stop_gradient(rules.peak(abs(x), [], 0))
    unit: where((peak == 0) | (peak == inf), 1, peak)
    scaled: x / unit
    squares: sum(square(scaled))
    within: sqrt(squares) * unit <= max_norm
    out: where(within, x, scaled * (max_norm * rsqrt(where(within, 1, squares))))
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: floating(x)
  reference: x * np.minimum(1, max_norm / np.linalg.norm(x.ravel()))
  domain:
    max_norm: [0.5, 5]

- op: sgd_
  doc: >-
    One step of gradient descent: `param -= learning_rate * grad`. With `multi_precision`
    the step is taken from `master_param`, and stored in both.
  args: (Tensor param, Tensor learning_rate, Tensor grad, Tensor master_param, bool multi_precision = false)
  output: Tensor(param_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  dtypes: [float]
  check:
    - rules.fit_param(param, grad=grad, master_param=master_param)
    - learning_rate.size == 1
    - master_param is not None or not multi_precision
  accumulate: true
  formula:
    start, rate: rules.step_from(param, master_param, multi_precision, learning_rate)
    param_out: start - rate * grad
    master_param_out: param_out if multi_precision else master_param
  infer_meta:
    func: updated_metas
    param: [param, master_param]
  inplace: (param -> param_out), (master_param -> master_param_out)
  method: false
  reference: >-
    references.sgd(param, learning_rate, grad, master_param, multi_precision)
  samples:
    - &sgd_sample
      param: rng.normal(size=(2, 3))
      learning_rate: np.array([0.1])
      grad: rng.normal(size=(2, 3))
      master_param: None
    - { <<: *sgd_sample, master_param: "rng.normal(size=(2, 3))", multi_precision: True }

- op: momentum_
  doc: >-
    One step along `velocity = mu * velocity + grad`, or with `use_nesterov` along `grad +
    mu * velocity`. The gradient is first multiplied by `rescale_grad`, which Paddle's CPU
    kernel ignores; `l2_decay` then adds `regularization_coeff * param` to it.
    `multi_precision` is as in `sgd_`.
  args: (Tensor param, Tensor grad, Tensor velocity, Tensor learning_rate, Tensor master_param, float mu, bool use_nesterov = false, str regularization_method = "", float regularization_coeff = 0.0, bool multi_precision = false, float rescale_grad = 1.0)
  output: Tensor(param_out), Tensor(velocity_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  dtypes: [float]
  enum:
    regularization_method: ["", l2_decay]
  check:
    - rules.fit_param(param, grad=grad, velocity=velocity, master_param=master_param)
    - learning_rate.size == 1
    - regularization_method != "" or regularization_coeff == 0
    - master_param is not None or not multi_precision
  accumulate: true
  formula:
    start, rate: rules.step_from(param, master_param, multi_precision, learning_rate)
    rescaled: grad if rescale_grad == 1 else grad * rescale_grad
    force: rescaled + regularization_coeff * start if regularization_method else rescaled
    velocity_out: mu * velocity + force
    param_out: start - rate * (force + mu * velocity_out if use_nesterov else velocity_out)
    master_param_out: param_out if multi_precision else master_param
  infer_meta:
    func: updated_metas
    param: [param, velocity, master_param]
  inplace: (param -> param_out), (velocity -> velocity_out), (master_param -> master_param_out)
  method: false
  reference: >-
    references.momentum(param, grad, velocity, learning_rate, master_param, mu,
    use_nesterov, regularization_coeff, multi_precision, rescale_grad)
  samples:
    - &momentum_sample
      param: rng.normal(size=(2, 3))
      grad: rng.normal(size=(2, 3))
      velocity: rng.normal(size=(2, 3))
      learning_rate: np.array([0.1])
      master_param: None
      mu: 0.9
    - { <<: *momentum_sample, use_nesterov: True, regularization_method: '"l2_decay"', regularization_coeff: 0.1 }
    - { <<: *momentum_sample, master_param: "rng.normal(size=(2, 3))", multi_precision: True, rescale_grad: 0.5 }

- op: adagrad_
  doc: >-
    One step of `learning_rate * grad / (sqrt(moment) + epsilon)`, where `moment` sums the
    squares of all gradients so far. `multi_precision` is as in `sgd_`.
  args: (Tensor param, Tensor grad, Tensor moment, Tensor learning_rate, Tensor master_param, float epsilon = 1.0e-6, bool multi_precision = false)
  output: Tensor(param_out), Tensor(moment_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  dtypes: [float]
  check:
    - rules.fit_param(param, grad=grad, moment=moment, master_param=master_param)
    - rules.keeps_epsilon(param.dtype, epsilon)
    - learning_rate.size == 1
    - master_param is not None or not multi_precision
  accumulate: true
  formula:
    start, rate: rules.step_from(param, master_param, multi_precision, learning_rate)
    moment_out: moment + square(grad)
    param_out: start - rate * grad / (sqrt(moment_out) + epsilon)
    master_param_out: param_out if multi_precision else master_param
  infer_meta:
    func: updated_metas
    param: [param, moment, master_param]
  inplace: (param -> param_out), (moment -> moment_out), (master_param -> master_param_out)
  method: false
  reference: >-
    references.adagrad(param, grad, moment, learning_rate, master_param, epsilon,
    multi_precision)
  domain:
    moment: [0, inf]
  samples:
    - &adagrad_sample
      param: rng.normal(size=(2, 3))
      grad: rng.normal(size=(2, 3))
      moment: rng.uniform(1, 2, (2, 3))
      learning_rate: np.array([0.1])
      master_param: None
    - { <<: *adagrad_sample, master_param: "rng.normal(size=(2, 3))", multi_precision: True, epsilon: 0.1 }

- op: rmsprop_
  doc: >-
    One step along `moment = momentum * moment + learning_rate * grad / sqrt(mean_square +
    epsilon)`, where the means keep the share `decay` of their past. `centered` takes the
    square of `mean_grad` from `mean_square` first. `multi_precision` is as in `sgd_`.
  args: (Tensor param, Tensor mean_square, Tensor grad, Tensor moment, Tensor learning_rate, Tensor mean_grad, Tensor master_param, float epsilon = 1.0e-10, float decay = 0.9, float momentum = 0.0, bool centered = false, bool multi_precision = false)
  output: Tensor(param_out), Tensor(moment_out), Tensor(mean_square_out), Tensor(mean_grad_out), Tensor(master_param_outs)
  optional: mean_grad, master_param, mean_grad_out, master_param_outs
  dtypes: [float]
  check:
    - rules.fit_param(param, mean_square=mean_square, grad=grad, moment=moment, mean_grad=mean_grad, master_param=master_param)
    - rules.keeps_epsilon(param.dtype, epsilon)
    - learning_rate.size == 1
    - mean_grad is not None or not centered
    - master_param is not None or not multi_precision
  accumulate: true
  formula:
    start, rate: rules.step_from(param, master_param, multi_precision, learning_rate)
    mean_square_out: decay * mean_square + (1 - decay) * square(grad)
    mean_grad_out: decay * mean_grad + (1 - decay) * grad if centered else mean_grad
    # Rounding can make the variance of a steady gradient negative.
    spread: maximum(mean_square_out - square(mean_grad_out), 0) if centered else mean_square_out
    moment_out: momentum * moment + rate * grad / sqrt(spread + epsilon)
    param_out: start - moment_out
    master_param_outs: param_out if multi_precision else master_param
  infer_meta:
    func: updated_metas
    param: [param, moment, mean_square, mean_grad, master_param]
  inplace: (param -> param_out), (moment -> moment_out), (mean_square -> mean_square_out), (mean_grad -> mean_grad_out), (master_param -> master_param_outs)
  method: false
  reference: >-
    references.rmsprop(param, mean_square, grad, moment, learning_rate, mean_grad,
    master_param, epsilon, decay, momentum, centered, multi_precision)
  domain:
    mean_square: [0, inf]
  samples:
    - &rmsprop_sample
      param: rng.normal(size=(2, 3))
      mean_square: rng.uniform(1, 2, (2, 3))
      grad: rng.normal(size=(2, 3))
      moment: rng.normal(size=(2, 3))
      learning_rate: np.array([0.1])
      mean_grad: None
      master_param: None
    - { <<: *rmsprop_sample, mean_grad: "rng.uniform(-0.5, 0.5, (2, 3))", centered: True, momentum: 0.5 }
    - { <<: *rmsprop_sample, master_param: "rng.normal(size=(2, 3))", multi_precision: True, epsilon: 0.1, decay: 0.7 }

- op: adam_
  doc: >-
    One step of Adam. `beta1_pow` and `beta2_pow` hold the betas to the power of this
    step's number, and advance unless `use_global_beta_pow` leaves that to the caller.
    `amsgrad` divides by the largest second moment so far. Nothing changes if
    `skip_update` is true. `multi_precision` is as in `sgd_`. `lazy_mode` and
    `min_row_size_to_use_multithread` serve Paddle's sparse gradients, and must keep their
    defaults.
  args: (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2, Tensor moment2_max, Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update, Scalar beta1 = 0.9, Scalar beta2 = 0.999, Scalar epsilon = 1.0e-8, bool lazy_mode = false, int64_t min_row_size_to_use_multithread = 1000, bool multi_precision = false, bool use_global_beta_pow = false, bool amsgrad = false)
  output: Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(moment2_max_out), Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(master_param_out)
  optional: moment2_max, master_param, skip_update, moment2_max_out, master_param_out
  dtypes:
    default: [float]
    skip_update: bool
  check:
    - rules.fit_param(param, grad=grad, moment1=moment1, moment2=moment2, moment2_max=moment2_max, master_param=master_param)
    - rules.keeps_epsilon(param.dtype, epsilon)
    - learning_rate.size == 1 and beta1_pow.size == 1 and beta2_pow.size == 1
    - skip_update is None or skip_update.size == 1
    - not lazy_mode and min_row_size_to_use_multithread == 1000
    - moment2_max is not None or not amsgrad
    - master_param is not None or not multi_precision
  accumulate: true
  formula:
    start, rate: rules.step_from(param, master_param, multi_precision, learning_rate)
    first, second, peak: rules.adam_moments(grad, moment1, moment2, moment2_max, beta1, beta2, amsgrad)
    direction: rules.adam_direction(first, peak if amsgrad else second, beta1_pow, beta2_pow, epsilon)
    moved: start - rate * direction
    param_out: rules.unless(skip_update, param, moved)
    moment1_out: rules.unless(skip_update, moment1, first)
    moment2_out: rules.unless(skip_update, moment2, second)
    moment2_max_out: rules.unless(skip_update, moment2_max, peak)
    beta1_pow_out: beta1_pow if use_global_beta_pow else rules.unless(skip_update, beta1_pow, beta1_pow * beta1)
    beta2_pow_out: beta2_pow if use_global_beta_pow else rules.unless(skip_update, beta2_pow, beta2_pow * beta2)
    master_param_out: rules.unless(skip_update, master_param, moved) if multi_precision else master_param
  infer_meta:
    func: updated_metas
    param: [param, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param]
  inplace: (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out), (moment2_max -> moment2_max_out), (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  method: false
  reference: >-
    references.adam(param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow,
    beta2_pow, master_param, skip_update, beta1, beta2, epsilon, multi_precision,
    use_global_beta_pow, amsgrad)
  domain:
    moment2: [0, inf]
    moment2_max: [0, inf]
    beta1_pow: [0, 0.9]
    beta2_pow: [0, 0.9]
  samples:
    - &adam_sample
      param: rng.normal(size=(2, 3))
      grad: rng.normal(size=(2, 3))
      learning_rate: np.array([0.1])
      moment1: rng.normal(size=(2, 3))
      moment2: rng.uniform(1, 2, (2, 3))
      moment2_max: None
      beta1_pow: np.array([0.6])
      beta2_pow: np.array([0.7])
      master_param: None
      skip_update: None
    - { <<: *adam_sample, moment2_max: "rng.uniform(1, 2, (2, 3))", amsgrad: True, beta1: 0.8, beta2: 0.9, epsilon: 0.1 }
    - { <<: *adam_sample, master_param: "rng.normal(size=(2, 3))", multi_precision: True, use_global_beta_pow: True, skip_update: "np.array([False])" }
    - { <<: *adam_sample, skip_update: "np.array([True])" }

- op: adamw_
  doc: >-
    `adam_` at the rate `learning_rate * lr_ratio`. With `with_decay`, the parameter also
    shrinks by that rate times `coeff`. Paddle's CPU kernel applies `lr_ratio` to the decay
    alone.
  args: (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2, Tensor moment2_max, Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update, Scalar beta1 = 0.9, Scalar beta2 = 0.999, Scalar epsilon = 1.0e-8, float lr_ratio = 1.0, float coeff = 0.01, bool with_decay = false, bool lazy_mode = false, int64_t min_row_size_to_use_multithread = 1000, bool multi_precision = false, bool use_global_beta_pow = false, bool amsgrad = false)
  output: Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(moment2_max_out), Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(master_param_out)
  optional: moment2_max, master_param, skip_update, moment2_max_out, master_param_out
  dtypes:
    default: [float]
    skip_update: bool
  check:
    - rules.fit_param(param, grad=grad, moment1=moment1, moment2=moment2, moment2_max=moment2_max, master_param=master_param)
    - rules.keeps_epsilon(param.dtype, epsilon)
    - learning_rate.size == 1 and beta1_pow.size == 1 and beta2_pow.size == 1
    - skip_update is None or skip_update.size == 1
    - not lazy_mode and min_row_size_to_use_multithread == 1000
    - moment2_max is not None or not amsgrad
    - master_param is not None or not multi_precision
  accumulate: true
  formula:
    start, rate: rules.step_from(param, master_param, multi_precision, learning_rate)
    first, second, peak: rules.adam_moments(grad, moment1, moment2, moment2_max, beta1, beta2, amsgrad)
    direction: rules.adam_direction(first, peak if amsgrad else second, beta1_pow, beta2_pow, epsilon)
    moved: start - rate * lr_ratio * (direction + coeff * start if with_decay else direction)
    param_out: rules.unless(skip_update, param, moved)
    moment1_out: rules.unless(skip_update, moment1, first)
    moment2_out: rules.unless(skip_update, moment2, second)
    moment2_max_out: rules.unless(skip_update, moment2_max, peak)
    beta1_pow_out: beta1_pow if use_global_beta_pow else rules.unless(skip_update, beta1_pow, beta1_pow * beta1)
    beta2_pow_out: beta2_pow if use_global_beta_pow else rules.unless(skip_update, beta2_pow, beta2_pow * beta2)
    master_param_out: rules.unless(skip_update, master_param, moved) if multi_precision else master_param
  infer_meta:
    func: updated_metas
    param: [param, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param]
  inplace: (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out), (moment2_max -> moment2_max_out), (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  method: false
  reference: >-
    references.adam(param, grad, learning_rate * lr_ratio, moment1, moment2, moment2_max,
    beta1_pow, beta2_pow, master_param, skip_update, beta1, beta2, epsilon,
    multi_precision, use_global_beta_pow, amsgrad, coeff * with_decay)
  domain:
    moment2: [0, inf]
    moment2_max: [0, inf]
    beta1_pow: [0, 0.9]
    beta2_pow: [0, 0.9]
  samples:
    - &adamw_sample
      param: rng.normal(size=(2, 3))
      grad: rng.normal(size=(2, 3))
      learning_rate: np.array([0.1])
      moment1: rng.normal(size=(2, 3))
      moment2: rng.uniform(1, 2, (2, 3))
      moment2_max: None
      beta1_pow: np.array([0.6])
      beta2_pow: np.array([0.7])
      master_param: None
      skip_update: None
    - { <<: *adamw_sample, moment2_max: "rng.uniform(1, 2, (2, 3))", amsgrad: True, beta1: 0.8, beta2: 0.9, epsilon: 0.1 }
    - { <<: *adamw_sample, master_param: "rng.normal(size=(2, 3))", multi_precision: True, use_global_beta_pow: True, skip_update: "np.array([False])" }
    - { <<: *adamw_sample, skip_update: "np.array([True])" }
    - { <<: *adamw_sample, with_decay: True, coeff: 0.3, lr_ratio: 0.5 }
