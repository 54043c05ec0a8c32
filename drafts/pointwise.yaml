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
  domain:
    x: [0, inf]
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
  backward: ceil_grad

- backward_op: ceil_grad
  forward: ceil
  args: (Tensor out_grad)
  formula: zeros_like(out_grad)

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
  backward: trunc_grad

- backward_op: trunc_grad
  forward: trunc
  args: (Tensor out_grad)
  formula: zeros_like(out_grad)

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

- backward_op: round_grad
  forward: round
  args: (Tensor out_grad)
  formula: zeros_like(out_grad)

- op: floor_divide
  doc: >-
    The quotient of x and y, rounded down. An integer divided by zero gives zero, where
    Paddle raises an error, and the most negative integer divided by -1 wraps to itself.
    As in Python, an infinite x gives NaN.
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
  reference: >-
    (x // y if y else 0) if isinstance(x, int) else nan if mpmath.isinf(x) and y
    else -1 if mpmath.isinf(y) and x * y < 0 else mpmath.floor(x / y)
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
      low, high: kernels.constants(xp, x, *rules.bounds(x.dtype, min, max))
    expr: kernels.between(xp, x, low, high)
    fresh: true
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
  reference: nan if x != x or y != y else mpmath.atan2(x, y)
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

- backward_op: tan_grad
  forward: tan
  args: (Tensor out, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.conjugate(1 + out * out)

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

- backward_op: sinh_grad
  forward: sinh
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.conjugate(cosh(x))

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

- backward_op: cosh_grad
  forward: cosh
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.conjugate(sinh(x))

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

- backward_op: asin_grad
  forward: asin
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad / rules.conjugate(rules.cosine_of(x))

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

- backward_op: acos_grad
  forward: acos
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: -out_grad / rules.conjugate(rules.cosine_of(x))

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

- backward_op: atan_grad
  forward: atan
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad / rules.conjugate(1 + x * x)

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

- backward_op: asinh_grad
  forward: asinh
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula:
    # In these units the square cannot overflow.
    unit: stop_gradient(maximum(abs(x), 1))
    x_grad: out_grad / unit / rules.conjugate(sqrt(square(1 / unit) + square(x / unit)))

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

- backward_op: acosh_grad
  forward: acosh
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad / rules.conjugate(sqrt(x - 1) * sqrt(x + 1))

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

- backward_op: atanh_grad
  forward: atanh
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad / rules.conjugate(rules.one_minus_square(x))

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

- backward_op: log2_grad
  forward: log2
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad / math.log(2) / rules.conjugate(x)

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

- backward_op: log10_grad
  forward: log10
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad / math.log(10) / rules.conjugate(x)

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

- backward_op: logit_grad
  forward: logit
  args: (Tensor x, Tensor out_grad, float eps = 1e-6)
  accumulate: true
  formula:
    limited: (x < eps) | (1 - x < eps) if eps else False
    p: where(limited, 0.5, x)
    x_grad: where(limited, 0, out_grad / (p * (1 - p)))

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

- backward_op: pow_grad
  forward: pow
  args: (Tensor x, Tensor out_grad, Scalar y = -1)
  accumulate: true
  formula: zeros_like(out_grad) if y == 0 else out_grad * rules.conjugate(y * pow(x, y - 1))

- op: fmax
  doc: The larger of x and y; a NaN loses to any number. In a tie x gets the gradient.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [bool, int, float]
  formula: where((x >= y) | isnan(y), x, y)
  infer_meta:
    dtype: promote(x, y)
  kernel:
    expr: xp.fmax(x, y)
  reference: y if x != x or y > x else x
  backward: fmax_grad

- backward_op: fmax_grad
  forward: fmax
  args: (Tensor x, Tensor y, Tensor out_grad)
  formula:
    first: (x >= y) | isnan(y)
    x_grad: where(first, out_grad, 0)
    y_grad: where(first, 0, out_grad)

- op: fmin
  doc: The smaller of x and y; a NaN loses to any number. In a tie x gets the gradient.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [bool, int, float]
  formula: where((x <= y) | isnan(y), x, y)
  infer_meta:
    dtype: promote(x, y)
  kernel:
    expr: xp.fmin(x, y)
  reference: y if x != x or y < x else x
  backward: fmin_grad

- backward_op: fmin_grad
  forward: fmin
  args: (Tensor x, Tensor y, Tensor out_grad)
  formula:
    first: (x <= y) | isnan(y)
    x_grad: where(first, out_grad, 0)
    y_grad: where(first, 0, out_grad)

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

- backward_op: heaviside_grad
  forward: heaviside
  args: (Tensor x, Tensor y, Tensor out_grad)
  formula:
    x_grad: zeros_like(out_grad)
    y_grad: where(x == 0, out_grad, 0)

- op: copysign
  doc: >-
    The magnitude of x with the sign bit of y. Integers give `float32`, where Paddle keeps
    their dtype.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [float]
  infer_meta:
    dtype: floating(x, y)
  kernel:
    expr: xp.copysign(x, y)
  inplace: (x -> out)
  primitive: copysign_p
  reference: np.where(np.signbit(y), -abs(x), abs(x))
  backward: copysign_grad

- backward_op: copysign_grad
  forward: copysign
  args: (Tensor x, Tensor y, Tensor out_grad)
  formula:
    x_grad: out_grad * sign(x) * copysign(1, y)
    y_grad: zeros_like(out_grad)

- op: nextafter
  doc: >-
    The number next to x in the direction of y. Its gradient is that of x itself; Paddle
    has none.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [float]
  kernel:
    expr: xp.nextafter(x, y)
  # The neighbour of an infinity depends on the dtype, which a reference cannot see.
  reference: None if mpmath.isinf(x) and x != y else math.nextafter(x, y)
  backward: nextafter_grad

- backward_op: nextafter_grad
  forward: nextafter
  formula:
    x_grad: out_grad
    y_grad: zeros_like(out_grad)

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
    early: abs(weight) < 0.5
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

- backward_op: lerp_grad
  forward: lerp
  args: (Tensor x, Tensor y, Tensor weight, Tensor out_grad)
  accumulate: true
  formula:
    x_grad: out_grad * rules.conjugate(1 - weight)
    y_grad: out_grad * rules.conjugate(weight)
    weight_grad: out_grad * rules.conjugate(y.to(dtype=out_grad.dtype) - x)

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
  formula: atan2(imag(x), real(x)) if x.dtype.kind == "c" else atan2(0, where(x == 0, 1, x))
  infer_meta:
    cast: floating(x)
    dtype: real(x)
  kernel:
    expr: xp.arctan2(x.imag, x.real if x.dtype.kind == "c" else x + 0)
  reference: mpmath.arg(x)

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

- backward_op: as_complex_grad
  forward: as_complex
  args: (Tensor out_grad)
  formula: as_real(out_grad)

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

- backward_op: as_real_grad
  forward: as_real
  args: (Tensor out_grad)
  formula: as_complex(out_grad)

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

- op: erfinv
  doc: The inverse of `erf`.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xsp.special.erfinv(x)
  inplace: (x -> out)
  reference: mpmath.erfinv(x)
  domain:
    x: [-1, 1]
  backward: erfinv_grad

- backward_op: erfinv_grad
  forward: erfinv
  args: (Tensor out, Tensor out_grad)
  accumulate: true
  formula: out_grad * (math.sqrt(math.pi) / 2) * exp(out * out)

- op: lgamma
  doc: The logarithm of the magnitude of the gamma function.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      pole: xp.asarray(-1e30, x.dtype) # stands for -inf, where SciPy gives -inf
    expr: xsp.special.gammaln(xp.maximum(x, pole))
  inplace: (x -> out)
  reference: inf if x <= 0 and x == mpmath.floor(x) else mpmath.loggamma(x).real
  backward: lgamma_grad

- backward_op: lgamma_grad
  forward: lgamma
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * digamma(x)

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
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xsp.special.digamma(x)
  inplace: (x -> out)
  reference: mpmath.digamma(x)
  backward: digamma_grad

- backward_op: digamma_grad
  forward: digamma
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * polygamma(x, 1)

- op: polygamma
  doc: The derivative of order n of `digamma`.
  args: (Tensor x, int n)
  output: Tensor(out)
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

- backward_op: polygamma_grad
  forward: polygamma
  args: (Tensor x, Tensor out_grad, int n)
  accumulate: true
  formula: out_grad * polygamma(x, n + 1)

- op: gammaincc
  doc: The regularised upper incomplete gamma function of shape x, from y on. Unlike in Paddle, x has a gradient too, which takes a quadrature and is slow.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x, y)
  kernel:
    expr: xsp.special.gammaincc(x, y)
  inplace: (x -> out)
  reference: mpmath.gammainc(x, y, regularized=True) if x >= 0 and y >= 0 and not x == y == inf else nan
  domain:
    x: [0.1, 50]
    y: [0, inf]
  backward: gammaincc_grad

- backward_op: gammaincc_grad
  forward: gammaincc
  args: (Tensor x, Tensor y, Tensor out_grad)
  accumulate: true
  formula:
    # The density's exponent is a difference of large terms.
    a: x.to(dtype=float64)
    t: y.to(dtype=float64)
    x_grad: out_grad * rules.gammaincc_shape_slope(a, t)
    y_grad: -out_grad * rules.gamma_density(a, t)

- op: i0
  doc: The modified Bessel function of the first kind, of order zero.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xsp.special.i0(x)
  inplace: (x -> out)
  reference: mpmath.besseli(0, x)
  backward: i0_grad

- backward_op: i0_grad
  forward: i0
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * i1(x)

- op: i1
  doc: The modified Bessel function of the first kind, of order one.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xsp.special.i1(x)
  reference: mpmath.besseli(1, x)
  backward: i1_grad

- backward_op: i1_grad
  forward: i1
  args: (Tensor x, Tensor out, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.i1_slope(x, i0(x), out, 1)

- op: i0e
  doc: "`i0(x) * exp(-abs(x))`, which cannot overflow. Its gradient at zero is zero, where Paddle's is one."
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xsp.special.i0e(x)
  reference: mpmath.besseli(0, x) * mpmath.exp(-abs(x))
  backward: i0e_grad

- backward_op: i0e_grad
  forward: i0e
  args: (Tensor x, Tensor out, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.scaled_bessel_slope(x, 0, i1e(x) - sign(x) * out)

- op: i1e
  doc: "`i1(x) * exp(-abs(x))`, which cannot overflow."
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xsp.special.i1e(x)
  reference: mpmath.besseli(1, x) * mpmath.exp(-abs(x))
  backward: i1e_grad

- backward_op: i1e_grad
  forward: i1e
  args: (Tensor x, Tensor out, Tensor out_grad)
  accumulate: true
  formula:
    near: rules.i1_slope(x, i0e(x), out, exp(-abs(x))) - sign(x) * out
    x_grad: out_grad * rules.scaled_bessel_slope(x, 1, near)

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
  reference: references.right_shift(x, y, is_arithmetic)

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
  reference: np.array_equal(x, y)
  samples:
    - {x: 'np.arange(3.0)', y: 'np.arange(3.0)'}
    - {x: 'np.ones(3)', y: 'np.ones((1, 3))'}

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

- backward_op: gelu_grad
  forward: gelu
  args: (Tensor x, Tensor out_grad, bool approximate = false)
  accumulate: true
  formula:
    # Beyond these bounds the slope is 0 or 1, and powers of x could overflow.
    t: clip(x, -40, 40)
    x_grad: out_grad * (rules.tanh_gelu_slope(t) if approximate else rules.gelu_slope(t))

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
      one: xp.ones((), x.dtype)
    expr: x / (xp.exp(-x) + one)
  reference: x / (1 + mpmath.exp(-x))
  backward: silu_grad

- backward_op: silu_grad
  forward: silu
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.conjugate(sigmoid(x) * (1 + x * sigmoid(-x)))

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

- backward_op: logsigmoid_grad
  forward: logsigmoid
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * sigmoid(-x)

- op: softplus
  doc: "`log(1 + exp(beta * x)) / beta`, or x itself where `beta * x` exceeds `threshold`."
  args: (Tensor x, float beta = 1.0, float threshold = 20.0)
  output: Tensor(out)
  dtypes: [float]
  check: beta != 0
  accumulate: true
  formula: where(beta * x > threshold, x, logsigmoid(-beta * x) / -beta)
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

- backward_op: softplus_grad
  forward: softplus
  args: (Tensor x, Tensor out_grad, float beta = 1.0, float threshold = 20.0)
  accumulate: true
  formula: where(beta * x > threshold, out_grad, out_grad * sigmoid(beta * x))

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

- backward_op: mish_grad
  forward: mish
  args: (Tensor x, Tensor out_grad, float lambda = 20.0)
  accumulate: true
  formula:
    ramp: softplus(x, 1, lambda_)
    # This form of tanh(ramp) has a derivative that does not round to zero.
    gate: -expm1(-2 * ramp) * sigmoid(2 * ramp)
    x_grad: out_grad * (gate + x * rules.tanh_slope(ramp) * where(x > lambda_, 1, sigmoid(x)))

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
      zero, depth: kernels.constants(xp, x, 0, alpha)
    expr: xp.maximum(x, zero) + xp.expm1(xp.minimum(x, zero)) * depth
  inplace: (x -> out)
  reference: x if x > 0 else alpha * mpmath.expm1(x)
  backward: elu_grad

- backward_op: elu_grad
  forward: elu
  args: (Tensor x, Tensor out_grad, float alpha = 1.0)
  accumulate: true
  formula:
    positive: x > 0
    x_grad: out_grad * where(positive, 1, alpha * exp(where(positive, 0, x)))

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
      zero, depth: kernels.constants(xp, x, 0, alpha)
    expr: xp.maximum(x, zero) + xp.expm1(xp.minimum(x, zero) / depth) * depth
  reference: x if x > 0 else alpha * mpmath.expm1(x / alpha)
  backward: celu_grad

- backward_op: celu_grad
  forward: celu
  args: (Tensor x, Tensor out_grad, float alpha = 1.0)
  accumulate: true
  formula: out_grad * exp(where(x > 0, 0, x) / alpha)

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
  dtypes: [float]
  accumulate: true
  formula: where(x > 0, x, x * negative_slope)
  infer_meta:
    dtype: floating(x)
  elementwise: true
  kernel:
    let:
      zero, slope: kernels.constants(xp, x, 0, negative_slope)
    expr: xp.maximum(x, x * slope) if 0 < negative_slope <= 1 else xp.where(x > zero, x, x * slope)
  inplace: (x -> out)
  reference: x if x > 0 else negative_slope * x
  backward: leaky_relu_grad

- backward_op: leaky_relu_grad
  forward: leaky_relu
  args: (Tensor x, Tensor out_grad, float negative_slope = 0.02)
  accumulate: true
  formula: where(x > 0, out_grad, out_grad * negative_slope)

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
  dtypes: [int, float]
  check: t_min <= t_max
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

- backward_op: hardtanh_grad
  forward: hardtanh
  args: (Tensor x, Tensor out_grad, float t_min = 0, float t_max = 24)
  formula: where((x <= t_min) | (x >= t_max), 0, out_grad)

- op: relu6
  doc: x limited to the range from 0 to 6. Its gradient at the bounds is zero.
  args: (Tensor x)
  output: Tensor(out)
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

- backward_op: relu6_grad
  forward: relu6
  args: (Tensor out, Tensor out_grad)
  formula: where((out <= 0) | (out >= 6), 0, out_grad)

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

- backward_op: hardsigmoid_grad
  forward: hardsigmoid
  args: (Tensor x, Tensor out_grad, float slope = 0.2, float offset = 0.5)
  accumulate: true
  formula:
    line: x * slope + offset
    x_grad: where((line <= 0) | (line >= 1), 0, out_grad * slope)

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

- backward_op: hardswish_grad
  forward: hardswish
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: where(x <= -3, 0, where(x >= 3, out_grad, out_grad * (x + 1.5) / 3))

- op: hardshrink
  doc: Zero where `abs(x)` is at most `threshold`, and x elsewhere. Paddle keeps an x that is just at the threshold.
  args: (Tensor x, float threshold = 0.5)
  output: Tensor(out)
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

- backward_op: hardshrink_grad
  forward: hardshrink
  args: (Tensor x, Tensor out_grad, float threshold = 0.5)
  formula: where(abs(x) <= threshold, 0, out_grad)

- op: softshrink
  doc: x moved toward zero by `threshold`, but not past it.
  args: (Tensor x, float threshold = 0.5)
  output: Tensor(out)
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

- backward_op: softshrink_grad
  forward: softshrink
  args: (Tensor x, Tensor out_grad, float threshold = 0.5)
  accumulate: true
  formula: where(abs(x) <= threshold, 0, out_grad)

- op: thresholded_relu
  doc: >-
    `value` where x is at most `threshold`, and x elsewhere.
  args: (Tensor x, float threshold = 1.0, float value = 0.0)
  output: Tensor(out)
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

- backward_op: thresholded_relu_grad
  forward: thresholded_relu
  args: (Tensor x, Tensor out_grad, float threshold = 1.0, float value = 0.0)
  accumulate: true
  formula: where(x <= threshold, 0, out_grad)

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

- backward_op: softsign_grad
  forward: softsign
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * square(reciprocal(1 + abs(x)))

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

- backward_op: stanh_grad
  forward: stanh
  args: (Tensor x, Tensor out_grad, float scale_a = 0.67, float scale_b = 1.7159)
  accumulate: true
  formula: out_grad * (scale_a * scale_b) * rules.tanh_slope(scale_a * x)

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

- backward_op: tanh_shrink_grad
  forward: tanh_shrink
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * where(abs(x) < 1, square(tanh(x)), 1 - rules.tanh_slope(x))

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

- backward_op: bce_loss_grad
  forward: bce_loss
  args: (Tensor input, Tensor label, Tensor out_grad)
  accumulate: true
  formula:
    given: input.to(dtype=out_grad.dtype)
    low: given < math.exp(-100)
    high: given == 1
    p: where(low, 1, given)
    q: where(high, 0, given)
    input_grad: out_grad * (where(high, 0, (1 - label) / (1 - q)) - where(low, 0, label / p))
    label_grad: out_grad * (where(high, -100, log1p(-q)) - where(low, -100, log(p)))

- op: log_loss
  doc: The binary cross entropy of probabilities, with `epsilon` added inside each logarithm.
  args: (Tensor input, Tensor label, float epsilon = 1e-4)
  output: Tensor(out)
  dtypes: [float]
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
    peak: x if surely(x.size == 0) else stop_gradient(max(abs(x)))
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
