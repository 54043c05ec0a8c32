# --- Elementwise math ---

- op: sin
  doc: The sine of x.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.sin(x)
  inplace: (x -> out)
  primitive: sin_p
  reference: mpmath.sin(x)
  backward: sin_grad

- backward_op: sin_grad
  forward: sin
  args: (Tensor x, Tensor out_grad)
  formula: out_grad * rules.conjugate(cos(x))

- op: cos
  doc: The cosine of x.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.cos(x)
  inplace: (x -> out)
  primitive: cos_p
  reference: mpmath.cos(x)
  backward: cos_grad

- backward_op: cos_grad
  forward: cos
  args: (Tensor x, Tensor out_grad)
  formula: -out_grad * rules.conjugate(sin(x))

- op: expm1
  doc: "`exp(x) - 1`, accurate near zero."
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.expm1(x)
  inplace: (x -> out)
  primitive: expm1_p
  reference: mpmath.expm1(x)
  backward: expm1_grad

- backward_op: expm1_grad
  forward: expm1
  args: (Tensor x, Tensor out_grad)
  formula: out_grad * rules.conjugate(exp(x))

- op: log1p
  doc: "`log(1 + x)`, accurate near zero."
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.log1p(x)
  inplace: (x -> out)
  primitive: log1p_p
  reference: mpmath.log1p(x)
  backward: log1p_grad

- backward_op: log1p_grad
  forward: log1p
  args: (Tensor x, Tensor out_grad)
  formula: out_grad / rules.conjugate(1 + x)

- op: square
  doc: x times itself.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [int, float, complex]
  formula: x * x
  kernel:
    expr: xp.square(x)
  inplace: (x -> out)
  reference: x**2
  backward: square_grad

- backward_op: square_grad
  forward: square
  args: (Tensor x, Tensor out_grad)
  formula: out_grad * rules.conjugate(x + x)

- op: reciprocal
  doc: One divided by x.
  args: (Tensor x)
  output: Tensor(out)
  formula: 1 / x
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.reciprocal(x)
  inplace: (x -> out)
  reference: mpmath.mpf(1) / x
  backward: reciprocal_grad

- backward_op: reciprocal_grad
  forward: reciprocal
  args: (Tensor out, Tensor out_grad)
  formula: -out_grad * rules.conjugate(out * out)

- op: rsqrt
  doc: One divided by the square root of x.
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: 1 / sqrt(x)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.reciprocal(xp.sqrt(x))
  inplace: (x -> out)
  reference: 1 / mpmath.sqrt(x)
  backward: rsqrt_grad

- backward_op: rsqrt_grad
  forward: rsqrt
  args: (Tensor out, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.conjugate(-0.5 * out * out * out)

- op: floor
  doc: The largest integer that is at most x, in the dtype of x.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [int, float]
  kernel:
    expr: x.copy() if x.dtype.kind in "iu" else xp.floor(x)
  inplace: (x -> out)
  primitive: floor_p
  reference: mpmath.floor(x)
  backward: floor_grad

- backward_op: floor_grad
  forward: floor
  args: (Tensor out_grad)
  formula: zeros_like(out_grad)

- op: ceil
  doc: The smallest integer that is at least x, in the dtype of x.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [int, float]
  formula: x if x.dtype.kind in "iu" else -floor(-x)
  kernel:
    expr: x.copy() if x.dtype.kind in "iu" else xp.ceil(x)
  inplace: (x -> out)
  reference: mpmath.ceil(x)

- op: trunc
  doc: The input without its fraction, in the same dtype.
  args: (Tensor input)
  output: Tensor(out)
  dtypes: [int, float]
  formula: input if input.dtype.kind in "iu" else where(input < 0, ceil(input), floor(input))
  kernel:
    expr: input.copy() if input.dtype.kind in "iu" else xp.trunc(input)
  inplace: (input -> out)
  reference: mpmath.ceil(input) if input < 0 else mpmath.floor(input)

- op: rint
  doc: The integer nearest to x, in the dtype of x. A tie goes to the even one.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  kernel:
    expr: xp.rint(x)
  primitive: round_p
  reference: mpmath.nint(x)
  backward: rint_grad

- backward_op: rint_grad
  forward: rint
  formula:
    x_grad: zeros_like(out_grad)

- op: round
  doc: x rounded to `decimals` places. A tie goes to the even digit.
  args: (Tensor x, int decimals = 0)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula: rint(x * 10.0**decimals) / 10.0**decimals if decimals else rint(x)
  inplace: (x -> out)
  reference: mpmath.nint(x * 10**decimals) / 10**decimals

- op: floor_divide
  doc: >-
    The quotient of x and y, rounded down. An integer divided by zero gives zero, where
    Paddle raises an error, and the most negative integer divided by -1 wraps to itself.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  dtypes: [int, float]
  accumulate: true
  kernel:
    expr: xp.floor_divide(x, y)
  inplace: (x -> out)
  operator: floordiv
  primitive: floor_divide_p
  reference: (x // y if y else 0) if isinstance(x, int) else mpmath.floor(x / y)
  backward: floor_divide_grad

- backward_op: floor_divide_grad
  forward: floor_divide
  formula:
    x_grad: zeros_like(out_grad)
    y_grad: zeros_like(out_grad)

- op: remainder
  doc: >-
    What `floor_divide` leaves over, which has the sign of y. An integer divided by zero
    leaves zero, where Paddle raises an error.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  dtypes: [int, float]
  kernel:
    expr: xp.remainder(x, y)
  inplace: (x -> out)
  operator: mod
  primitive: remainder_p
  reference: x % y if y else 0 if isinstance(x, int) else nan
  backward: remainder_grad

- backward_op: remainder_grad
  forward: remainder
  args: (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  formula:
    x_grad: out_grad
    y_grad: -out_grad * floor_divide(x, y)

- op: clip
  doc: >-
    x limited to the range from `min` to `max`. The gradient passes at the bounds
    themselves. A fraction is refused as the bound of an integer x.
  args: (Tensor x, Scalar min = -inf, Scalar max = inf)
  output: Tensor(out)
  dtypes: [int, float]
  check: min <= max
  formula:
    low, high: rules.bounds(x.dtype, min, max)
    out: minimum(maximum(x, low), high)
  elementwise: true
  kernel:
    let:
      low, high: "[xp.asarray(each, x.dtype) for each in rules.bounds(x.dtype, min, max)]"
    expr: xp.minimum(xp.maximum(x, low), high)
  inplace: (x -> out)
  reference: min if x < min else max if x > max else x
  backward: clip_grad

- backward_op: clip_grad
  forward: clip
  args: (Tensor x, Tensor out_grad, Scalar min = 0.0, Scalar max = 0.0)
  formula: where((x < min) | (x > max), 0, out_grad)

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
  reference: mpmath.atan2(x, y)
  backward: atan2_grad

- backward_op: atan2_grad
  forward: atan2
  args: (Tensor x, Tensor y, Tensor out_grad)
  accumulate: true
  formula:
    rise: x.to(dtype=out_grad.dtype)
    run: y.to(dtype=out_grad.dtype)
    # In units of the longer side, the squares neither overflow nor vanish.
    longer: stop_gradient(maximum(abs(rise), abs(run)))
    origin: longer == 0
    unit: where(origin, 1, longer)
    a: rise / unit
    b: run / unit
    share: where(origin, 0, out_grad) / where(origin, 1, a * a + b * b)
    x_grad: share * b / unit
    y_grad: -share * a / unit

# --- Complex ---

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

- backward_op: imag_grad
  forward: imag
  args: (Tensor x, Tensor out_grad)
  formula: complex(0, out_grad) if x.dtype.kind == "c" else zeros_like(out_grad)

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

- backward_op: complex_grad
  forward: complex
  args: (Tensor real, Tensor imag, Tensor out_grad)
  formula:
    real_grad: real(out_grad)
    imag_grad: imag(out_grad)

# --- Special functions ---

- op: erf
  doc: The error function of x.
  args: (Tensor x)
  output: Tensor(out)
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

- backward_op: erf_grad
  forward: erf
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * (2 / math.sqrt(math.pi)) * exp(-x * x)

- op: erfc
  doc: "`1 - erf(x)`, accurate where that is tiny."
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xsp.special.erfc(x)
  primitive: erfc_p
  reference: mpmath.erfc(x)
  backward: erfc_grad

- backward_op: erfc_grad
  forward: erfc
  accumulate: true
  formula:
    x_grad: out_grad * (-2 / math.sqrt(math.pi)) * exp(-x * x)

# --- Comparison and logic ---

- op: isnan
  doc: Whether x is NaN, in either part if it is complex.
  args: (Tensor x)
  output: Tensor(out)
  formula: x != x
  infer_meta:
    dtype: bool
  kernel:
    expr: xp.isnan(x)
  reference: mpmath.isnan(x)

- op: isinf
  doc: Whether x is infinite, in either part if it is complex.
  args: (Tensor x)
  output: Tensor(out)
  formula: >-
    (abs(real(x)) == inf) | (abs(imag(x)) == inf) if x.dtype.kind == "c"
    else x != x if x.dtype.kind in "biu" else abs(x) == inf
  infer_meta:
    dtype: bool
  kernel:
    expr: xp.isinf(x)
  reference: mpmath.isinf(x)

- op: isfinite
  doc: Whether x is neither infinite nor NaN.
  args: (Tensor x)
  output: Tensor(out)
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
  dtypes: [int]
  kernel:
    expr: xp.left_shift(x, y)
  inplace: (x -> out)
  operator: lshift
  primitive: shift_left_p
  reference: x * 2**y if 0 <= y < 64 else 0

- op: bitwise_right_shift
  doc: >-
    The bits of x moved down by y places. An arithmetic shift fills with the sign bit, a
    logical one with zeros. Only the fill is left if y is negative or as large as the width.
  args: (Tensor x, Tensor y, bool is_arithmetic = true)
  output: Tensor(out)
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
  reference: x // 2**y

# --- Activations ---

- op: sigmoid
  doc: "`1 / (1 + exp(-x))`. Its gradient reads x, and so keeps its digits where the result rounds to one."
  args: (Tensor x)
  output: Tensor(out)
  accumulate: true
  formula: 1 / (1 + exp(-x))
  infer_meta:
    dtype: floating(x)
  kernel:
    let:
      one: xp.ones((), x.dtype)
    expr: xp.reciprocal(xp.exp(-x) + one)
  inplace: (x -> out)
  reference: 1 / (1 + mpmath.exp(-x))
  backward: sigmoid_grad

- backward_op: sigmoid_grad
  forward: sigmoid
  args: (Tensor x, Tensor out, Tensor out_grad)
  formula: out_grad * rules.conjugate(out * sigmoid(-x))

- op: gelu
  doc: x times the chance that a standard normal value is below x, or the `tanh` approximation of that.
  args: (Tensor x, bool approximate = false)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  # Neither form adds 1 to a value near -1, so the left tail keeps its digits.
  formula: >-
    x * sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x)) if approximate
    else 0.5 * x * erfc(x * -math.sqrt(0.5))
  infer_meta:
    dtype: floating(x)
  elementwise: true
  reference: >-
    x * (1 + mpmath.tanh(mpmath.sqrt(2 / mpmath.pi) * (x + 0.044715 * x**3))) / 2
    if approximate else x * mpmath.ncdf(x)
