# The gradients of ops.yaml, in the same order. Each has Paddle's arguments where Paddle
# has the op. Complex gradients follow PyTorch's convention, hence `rules.conjugate`.

# --- Elementwise math ---

- backward_op: add_grad
  forward: add
  args: (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  formula:
    x_grad: out_grad
    y_grad: out_grad

- backward_op: subtract_grad
  forward: subtract
  args: (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  formula:
    x_grad: out_grad
    y_grad: -out_grad

- backward_op: multiply_grad
  forward: multiply
  args: (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  formula:
    x_grad: out_grad * rules.conjugate(y)
    y_grad: out_grad * rules.conjugate(x)

- backward_op: divide_grad
  forward: divide
  args: (Tensor x, Tensor y, Tensor out, Tensor out_grad, int axis = -1)
  formula:
    # Under a loss scale this can overflow in `float16` where the gradient of y does not.
    x_grad: (cast(out_grad, float32) if out_grad.dtype == float16 else out_grad) / rules.conjugate(y)
    y_grad: -x_grad * rules.conjugate(out)

- backward_op: elementwise_pow_grad
  forward: elementwise_pow
  args: (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  formula:
    base: x.to(dtype=widened(out_grad.dtype))
    power: y.to(dtype=base.dtype)
    at_zero: base == 0
    # At a base of zero the limits are zero, where the plain formulas give 0 * inf.
    # Only the base is replaced, since a single exponent is far quicker than many.
    raised: where(at_zero & (power == 0), 1, base) ** (power - 1)
    x_grad: out_grad * rules.conjugate(power * raised)
    y_grad: out_grad * rules.conjugate(base**power * log(where(at_zero, 1, base)))

- backward_op: maximum_grad
  forward: maximum
  args: (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  formula:
    share: where(x == y, out_grad / 2, out_grad)
    x_grad: where(x < y, 0, share)
    y_grad: where(x > y, 0, share)

- backward_op: minimum_grad
  forward: minimum
  args: (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  formula:
    share: where(x == y, out_grad / 2, out_grad)
    x_grad: where(x > y, 0, share)
    y_grad: where(x < y, 0, share)

- backward_op: scale_grad
  forward: scale
  args: (Tensor out_grad, Scalar scale = 1.0)
  formula: scale(out_grad, scale.conjugate())

- backward_op: neg_grad
  forward: neg
  args: (Tensor out_grad)
  formula: -out_grad

- backward_op: abs_grad
  forward: abs
  args: (Tensor x, Tensor out_grad)
  formula: out_grad * rules.direction(x)

- backward_op: sign_grad
  forward: sign
  args: (Tensor out_grad)
  formula: rules.zeros(out_grad.shape, out_grad)

- backward_op: exp_grad
  forward: exp
  args: (Tensor out, Tensor out_grad)
  formula: out_grad * rules.conjugate(out)

- backward_op: log_grad
  forward: log
  args: (Tensor x, Tensor out_grad)
  formula: out_grad / rules.conjugate(x)

- backward_op: sqrt_grad
  forward: sqrt
  args: (Tensor out, Tensor out_grad)
  formula: out_grad / rules.conjugate(out + out)

- backward_op: tanh_grad
  forward: tanh
  args: (Tensor out, Tensor out_grad)
  formula: out_grad * rules.conjugate((1 - out) * (1 + out))

- backward_op: sin_grad
  forward: sin
  args: (Tensor x, Tensor out_grad)
  formula: out_grad * rules.conjugate(cos(x))

- backward_op: cos_grad
  forward: cos
  args: (Tensor x, Tensor out_grad)
  formula: -out_grad * rules.conjugate(sin(x))

- backward_op: expm1_grad
  forward: expm1
  args: (Tensor x, Tensor out_grad)
  formula: out_grad * rules.conjugate(exp(x))

- backward_op: log1p_grad
  forward: log1p
  args: (Tensor x, Tensor out_grad)
  formula: out_grad / rules.conjugate(1 + x)

- backward_op: square_grad
  forward: square
  args: (Tensor x, Tensor out_grad)
  formula: out_grad * rules.conjugate(x + x)

- backward_op: reciprocal_grad
  forward: reciprocal
  args: (Tensor out, Tensor out_grad)
  formula: -out_grad * rules.conjugate(out) * rules.conjugate(out) # `out * out` could overflow

- backward_op: rsqrt_grad
  forward: rsqrt
  args: (Tensor out, Tensor out_grad)
  accumulate: true
  formula:
    root: rules.conjugate(out)
    x_grad: -0.5 * out_grad * root * root * root

- backward_op: floor_grad
  forward: floor
  args: (Tensor out_grad)
  formula: zeros_like(out_grad)

- backward_op: ceil_grad
  forward: ceil
  args: (Tensor out_grad)
  formula: zeros_like(out_grad)

- backward_op: trunc_grad
  forward: trunc
  args: (Tensor out_grad)
  formula: zeros_like(out_grad)

- backward_op: rint_grad
  forward: rint
  formula:
    x_grad: zeros_like(out_grad)

- backward_op: round_grad
  forward: round
  args: (Tensor out_grad)
  formula: zeros_like(out_grad)

- backward_op: floor_divide_grad
  forward: floor_divide
  formula:
    x_grad: zeros_like(out_grad)
    y_grad: zeros_like(out_grad)

- backward_op: remainder_grad
  forward: remainder
  args: (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  formula:
    x_grad: out_grad
    y_grad: -out_grad * floor_divide(x.to(dtype=widened(out_grad.dtype)), y)

- backward_op: clip_grad
  forward: clip
  args: (Tensor x, Tensor out_grad, Scalar min = 0.0, Scalar max = 0.0)
  formula: where((x < min) | (x > max), 0, out_grad)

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

- backward_op: tan_grad
  forward: tan
  args: (Tensor out, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.conjugate(1 + out * out)

- backward_op: sinh_grad
  forward: sinh
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.conjugate(cosh(x))

- backward_op: cosh_grad
  forward: cosh
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.conjugate(sinh(x))

- backward_op: asin_grad
  forward: asin
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad / rules.conjugate(rules.cosine_of(x))

- backward_op: acos_grad
  forward: acos
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: -out_grad / rules.conjugate(rules.cosine_of(x))

- backward_op: atan_grad
  forward: atan
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: >-
    rules.over_one_minus_square(out_grad, rules.turned(x, 1)) if x.dtype.kind == "c" else out_grad / (1 + x * x)

- backward_op: asinh_grad
  forward: asinh
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula:
    # In these units the square cannot overflow.
    unit: stop_gradient(maximum(abs(x), 1))
    x_grad: >-
      out_grad / conj(rules.cosine_of(rules.turned(x, 1))) if x.dtype.kind == "c"
      else out_grad / unit / sqrt(square(1 / unit) + square(x / unit))

- backward_op: acosh_grad
  forward: acosh
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad / rules.conjugate(sqrt(x - 1) * sqrt(x + 1))

- backward_op: atanh_grad
  forward: atanh
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: >-
    rules.over_one_minus_square(out_grad, x) if x.dtype.kind == "c" else out_grad / rules.one_minus_square(x)

- backward_op: log2_grad
  forward: log2
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad / math.log(2) / rules.conjugate(x)

- backward_op: log10_grad
  forward: log10
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad / math.log(10) / rules.conjugate(x)

- backward_op: logit_grad
  forward: logit
  args: (Tensor x, Tensor out_grad, float eps = 1e-6)
  accumulate: true
  formula:
    limited: (x < eps) | (1 - x < eps) if eps else False
    p: where(limited, 0.5, x)
    x_grad: where(limited, 0, out_grad / (p * (1 - p)))

- backward_op: pow_grad
  forward: pow
  args: (Tensor x, Tensor out_grad, Scalar y = -1)
  accumulate: true
  formula: zeros_like(out_grad) if y == 0 else out_grad * rules.conjugate(y * pow(x, y - 1))

- backward_op: fmax_grad
  forward: fmax
  args: (Tensor x, Tensor y, Tensor out_grad)
  formula:
    first: (x >= y) | isnan(y)
    x_grad: where(first, out_grad, 0)
    y_grad: where(first, 0, out_grad)

- backward_op: fmin_grad
  forward: fmin
  args: (Tensor x, Tensor y, Tensor out_grad)
  formula:
    first: (x <= y) | isnan(y)
    x_grad: where(first, out_grad, 0)
    y_grad: where(first, 0, out_grad)

- backward_op: heaviside_grad
  forward: heaviside
  args: (Tensor x, Tensor y, Tensor out_grad)
  formula:
    x_grad: zeros_like(out_grad)
    y_grad: where(x == 0, out_grad, 0)

- backward_op: copysign_grad
  forward: copysign
  args: (Tensor x, Tensor y, Tensor out_grad)
  formula:
    x_grad: out_grad * sign(x) * copysign(1, y)
    y_grad: zeros_like(out_grad)

- backward_op: nextafter_grad
  forward: nextafter
  formula:
    x_grad: out_grad
    y_grad: zeros_like(out_grad)

- backward_op: lerp_grad
  forward: lerp
  args: (Tensor x, Tensor y, Tensor weight, Tensor out_grad)
  accumulate: true
  formula:
    x_grad: out_grad * rules.conjugate(1 - weight)
    y_grad: out_grad * rules.conjugate(weight)
    weight_grad: out_grad * rules.conjugate(y.to(dtype=out_grad.dtype) - x)

# --- Complex ---

- backward_op: conj_grad
  forward: conj
  args: (Tensor out_grad)
  formula: conj(out_grad)

- backward_op: real_grad
  forward: real
  args: (Tensor out_grad)
  formula: cast(out_grad, complexified(out_grad.dtype))

- backward_op: imag_grad
  forward: imag
  args: (Tensor x, Tensor out_grad)
  formula: complex(0, out_grad) if x.dtype.kind == "c" else zeros_like(out_grad)

- backward_op: complex_grad
  forward: complex
  args: (Tensor real, Tensor imag, Tensor out_grad)
  formula:
    real_grad: real(out_grad)
    imag_grad: imag(out_grad)

- backward_op: as_complex_grad
  forward: as_complex
  args: (Tensor out_grad)
  formula: as_real(out_grad)

- backward_op: as_real_grad
  forward: as_real
  args: (Tensor out_grad)
  formula: as_complex(out_grad)

# --- Special functions ---

- backward_op: erf_grad
  forward: erf
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * (2 / math.sqrt(math.pi)) * exp(-x * x)

- backward_op: erfc_grad
  forward: erfc
  accumulate: true
  formula:
    x_grad: out_grad * (-2 / math.sqrt(math.pi)) * exp(-x * x)

- backward_op: erfinv_grad
  forward: erfinv
  args: (Tensor out, Tensor out_grad)
  accumulate: true
  formula: out_grad * (math.sqrt(math.pi) / 2) * exp(out * out)

- backward_op: lgamma_grad
  forward: lgamma
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * digamma(x)

- backward_op: digamma_grad
  forward: digamma
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * polygamma(x, 1)

- backward_op: polygamma_grad
  forward: polygamma
  args: (Tensor x, Tensor out_grad, int n)
  accumulate: true
  formula: out_grad * polygamma(x, n + 1)

- backward_op: gammaincc_grad
  forward: gammaincc
  args: (Tensor x, Tensor y, Tensor out_grad)
  formula:
    # The density's exponent is a difference of large terms.
    a: x.to(dtype=float64)
    t: y.to(dtype=float64)
    x_grad: out_grad * rules.gammaincc_shape_slope(a, t)
    y_grad: -out_grad * rules.gamma_density(a, t)

- backward_op: i0_grad
  forward: i0
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * i1(x)

- backward_op: i1_grad
  forward: i1
  args: (Tensor x, Tensor out, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.i1_slope(x, i0(x), out, 1)

- backward_op: i0e_grad
  forward: i0e
  args: (Tensor x, Tensor out, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.scaled_bessel_slope(x, 0, i1e(x) - sign(x) * out)

- backward_op: i1e_grad
  forward: i1e
  args: (Tensor x, Tensor out, Tensor out_grad)
  accumulate: true
  formula:
    near: rules.i1_slope(x, i0e(x), out, exp(-abs(x))) - sign(x) * out
    x_grad: out_grad * rules.scaled_bessel_slope(x, 1, near)

# --- Comparison and logic ---

- backward_op: where_grad
  forward: where
  args: (Tensor condition, Tensor x, Tensor y, Tensor out_grad)
  formula:
    x_grad: where(condition, out_grad, 0)
    y_grad: where(condition, 0, out_grad)

# --- Activations ---

- backward_op: relu_grad
  forward: relu
  args: (Tensor out, Tensor out_grad)
  formula: where(out <= 0, 0, out_grad)

- backward_op: softmax_grad
  forward: softmax
  args: (Tensor out, Tensor out_grad, int axis = -1)
  formula: out * (out_grad - sum(out * out_grad, axis, keepdim=True))

- backward_op: log_softmax_grad
  forward: log_softmax
  args: (Tensor out, Tensor out_grad, int axis = -1)
  formula: out_grad - exp(out) * sum(out_grad, axis, keepdim=True)

- backward_op: sigmoid_grad
  forward: sigmoid
  args: (Tensor x, Tensor out, Tensor out_grad)
  formula: out_grad * rules.conjugate(out * sigmoid(-x))

- backward_op: gelu_grad
  forward: gelu
  args: (Tensor x, Tensor out_grad, bool approximate = false)
  accumulate: true
  formula:
    # Beyond these bounds the slope is 0 or 1, and powers of x could overflow.
    t: clip(x, -40, 40)
    x_grad: out_grad * (rules.tanh_gelu_slope(t) if approximate else rules.gelu_slope(t))

- backward_op: silu_grad
  forward: silu
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * rules.conjugate(sigmoid(x) * (1 + x * sigmoid(-x)))

- backward_op: logsigmoid_grad
  forward: logsigmoid
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * sigmoid(-x)

- backward_op: softplus_grad
  forward: softplus
  args: (Tensor x, Tensor out_grad, float beta = 1.0, float threshold = 20.0)
  accumulate: true
  formula: where(beta * x > threshold, out_grad, out_grad * sigmoid(beta * x))

- backward_op: mish_grad
  forward: mish
  args: (Tensor x, Tensor out_grad, float lambda = 20.0)
  accumulate: true
  formula:
    ramp: softplus(x, 1, lambda_)
    # This form of tanh(ramp) has a derivative that does not round to zero.
    gate: -expm1(-2 * ramp) * sigmoid(2 * ramp)
    x_grad: out_grad * (gate + x * rules.tanh_slope(ramp) * where(x > lambda_, 1, -expm1(-ramp)))

- backward_op: elu_grad
  forward: elu
  args: (Tensor x, Tensor out_grad, float alpha = 1.0)
  accumulate: true
  formula:
    positive: x > 0
    x_grad: out_grad * where(positive, 1, alpha * exp(where(positive, 0, x)))

- backward_op: celu_grad
  forward: celu
  args: (Tensor x, Tensor out_grad, float alpha = 1.0)
  accumulate: true
  formula: out_grad * exp(where(x > 0, 0, x) / alpha)

- backward_op: leaky_relu_grad
  forward: leaky_relu
  args: (Tensor x, Tensor out_grad, float negative_slope = 0.02)
  accumulate: true
  formula: where(x > 0, out_grad, out_grad * negative_slope)

- backward_op: hardtanh_grad
  forward: hardtanh
  args: (Tensor x, Tensor out_grad, float t_min = 0, float t_max = 24)
  formula: where((x <= t_min) | (x >= t_max), 0, out_grad)

- backward_op: relu6_grad
  forward: relu6
  args: (Tensor out, Tensor out_grad)
  formula: where((out <= 0) | (out >= 6), 0, out_grad)

- backward_op: hardsigmoid_grad
  forward: hardsigmoid
  args: (Tensor x, Tensor out_grad, float slope = 0.2, float offset = 0.5)
  accumulate: true
  formula:
    line: x * slope + offset
    x_grad: where((line <= 0) | (line >= 1), 0, out_grad * slope)

- backward_op: hardswish_grad
  forward: hardswish
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: where(x <= -3, 0, where(x >= 3, out_grad, out_grad * (x + 1.5) / 3))

- backward_op: hardshrink_grad
  forward: hardshrink
  args: (Tensor x, Tensor out_grad, float threshold = 0.5)
  formula: where(abs(x) <= threshold, 0, out_grad)

- backward_op: softshrink_grad
  forward: softshrink
  args: (Tensor x, Tensor out_grad, float threshold = 0.5)
  accumulate: true
  formula: where(abs(x) <= threshold, 0, out_grad)

- backward_op: thresholded_relu_grad
  forward: thresholded_relu
  args: (Tensor x, Tensor out_grad, float threshold = 1.0, float value = 0.0)
  accumulate: true
  formula: where(x <= threshold, 0, out_grad)

- backward_op: softsign_grad
  forward: softsign
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * square(reciprocal(1 + abs(x)))

- backward_op: stanh_grad
  forward: stanh
  args: (Tensor x, Tensor out_grad, float scale_a = 0.67, float scale_b = 1.7159)
  accumulate: true
  formula: out_grad * (scale_a * scale_b) * rules.tanh_slope(scale_a * x)

- backward_op: tanh_shrink_grad
  forward: tanh_shrink
  args: (Tensor x, Tensor out_grad)
  accumulate: true
  formula: out_grad * where(abs(x) < 1, square(tanh(x)), 1 - rules.tanh_slope(x))

# --- Reductions and scans ---

- backward_op: sum_grad
  forward: sum
  args: (Tensor x, Tensor out_grad, IntArray axis = {}, bool keepdim = false, bool reduce_all = false)
  formula: expand(out_grad if keepdim or reduce_all else unsqueeze(out_grad, axis), x.shape)

- backward_op: mean_grad
  forward: mean
  args: (Tensor x, Tensor out_grad, IntArray axis = {}, bool keepdim = false, bool reduce_all = false)
  formula:
    count: x.size if reduce_all else rules.count(x.shape, axis)
    share: out_grad.to(dtype=widened(out_grad.dtype)) / count
    x_grad: expand(share if keepdim or reduce_all else unsqueeze(share, axis), x.shape)

- backward_op: max_grad
  forward: max
  args: (Tensor x, Tensor out, Tensor out_grad, IntArray axis = {}, bool keepdim = false, bool reduce_all = false)
  formula:
    axes: range(x.ndim) if reduce_all else axis
    kept: rules.reduced(x.shape, axes, True)
    chosen: (x == reshape(out, kept)) | (x != x)
    x_grad: where(chosen, reshape(out_grad, kept) / sum(chosen, list(axes), widened(out_grad.dtype), True), 0)

- backward_op: min_grad
  forward: min
  args: (Tensor x, Tensor out, Tensor out_grad, IntArray axis = {}, bool keepdim = false, bool reduce_all = false)
  formula: rules.shared_by_ties(x, out, out_grad, range(x.ndim) if reduce_all else axis)

- backward_op: p_norm_grad
  forward: p_norm
  args: (Tensor x, Tensor out, Tensor out_grad, float porder, int axis, float epsilon, bool keepdim, bool asvector)
  accumulate: true
  formula: rules.norm_gradient(x, out_grad, porder, rules.axes_or_all(x.shape, [axis], asvector))

- backward_op: frobenius_norm_grad
  forward: frobenius_norm
  args: (Tensor x, Tensor out, Tensor out_grad, IntArray axis, bool keep_dim, bool reduce_all)
  accumulate: true
  formula: rules.norm_gradient(x, out_grad, 2, rules.axes_or_all(x.shape, axis, reduce_all))

- backward_op: product_grad
  forward: product
  formula:
    order, rows: rules.last(x.shape, axis)
    moved: transpose(x.to(dtype=widened(x.dtype)), order)
    # The product of the other elements, without dividing by this one.
    before: cumprod(reshape(moved, rows), -1, True)
    after: cumprod(reshape(moved, rows), -1, True, True)
    others: transpose(reshape(before * after, moved.shape), rules.inverse(order))
    x_grad: reshape(out_grad, rules.reduced(x.shape, axis, True)) * rules.conjugate(others)

- backward_op: cumsum_grad
  forward: cumsum
  args: (Tensor x, Tensor out_grad, Scalar axis, bool flatten, bool exclusive, bool reverse)
  formula:
    sums: cumsum(out_grad, axis, flatten, exclusive, not reverse)
    x_grad: reshape(sums, x.shape) if flatten else sums

- backward_op: running_sum_grad
  forward: running_sum
  formula:
    x_grad: cumsum(out_grad, axis, reverse=True)

- backward_op: running_product_grad
  forward: running_product
  formula:
    factors: rules.conjugate(x.to(dtype=widened(x.dtype)))
    x_grad: cumprod(factors, axis, True) * rules.carried_back(factors, out_grad, axis)

- backward_op: recurrence_grad
  forward: recurrence
  formula:
    term_grad: rules.carried_back(rules.conjugate(factor), out_grad, axis)
    factor_grad: term_grad * rules.conjugate(rules.delayed(out, axis, 0))

# --- Creation ---

- backward_op: assign_grad
  forward: assign
  args: (Tensor out_grad)
  formula: out_grad

- backward_op: cast_grad
  forward: cast
  args: (Tensor x, Tensor out_grad)
  formula: out_grad

- backward_op: copy_to_grad
  forward: copy_to
  formula:
    x_grad: copy_to(out_grad, x.device)

- backward_op: straight_through_grad
  forward: straight_through
  formula:
    x_grad: out_grad

# --- Shape ---

- backward_op: reshape_grad
  forward: reshape
  args: (Tensor x, Tensor out_grad)
  formula: reshape(out_grad, x.shape)

- backward_op: transpose_grad
  forward: transpose
  args: (Tensor out_grad, int[] perm)
  roles:
    perm: permutation(out_grad)
  formula: transpose(out_grad, rules.inverse(perm))

- backward_op: squeeze_grad
  forward: squeeze
  args: (Tensor x, Tensor out_grad, IntArray axis = {})
  formula: reshape(out_grad, x.shape)

- backward_op: unsqueeze_grad
  forward: unsqueeze
  args: (Tensor x, Tensor out_grad, IntArray axis = {})
  formula: reshape(out_grad, x.shape)

- backward_op: expand_grad
  forward: expand
  args: (Tensor x, Tensor out_grad, IntArray shape = {})
  formula: out_grad

- backward_op: tile_grad
  forward: tile
  args: (Tensor x, Tensor out_grad, IntArray repeat_times = {})
  formula:
    repeated: rules.tiling(x.shape, repeat_times)[1]
    x_grad: reshape(sum(reshape(out_grad, repeated), list(range(0, len(repeated), 2))), x.shape)

- backward_op: concat_grad
  forward: concat
  args: (Tensor[] x, Tensor out_grad, Scalar axis = 0)
  formula: split(out_grad, [part.shape[axis] for part in x], axis)

- backward_op: split_grad
  forward: split
  args: (Tensor[] out_grad, Scalar axis = -1)
  roles:
    axis: axis_of(out_grad)
  formula: concat(out_grad, axis)

- backward_op: strided_slice_grad
  forward: strided_slice
  args: (Tensor x, Tensor out_grad, int[] axes, IntArray starts, IntArray ends, IntArray strides)
  formula: slice_scatter(rules.zeros(x.shape, out_grad), out_grad, axes, starts, ends, strides)

- backward_op: slice_grad
  forward: slice
  args: (Tensor input, Tensor out_grad, int64_t[] axes, IntArray starts, IntArray ends, int64_t[] infer_flags = {}, int64_t[] decrease_axis = {})
  formula:
    part: unsqueeze(out_grad, sorted(decrease_axis)) if decrease_axis else out_grad
    input_grad: slice_scatter(rules.zeros(input.shape, part), part, axes, starts, ends, [1] * len(axes))

- backward_op: select_grad
  forward: select
  formula:
    start: rules.position(x.shape, axis, index)
    part: unsqueeze(out_grad, axis)
    x_grad: slice_scatter(rules.zeros(x.shape, part), part, axis, start, start + 1, 1)

- backward_op: slice_scatter_grad
  forward: slice_scatter
  formula:
    x_grad: slice_scatter(out_grad, 0, axes, starts, ends, strides)
    value_grad: strided_slice(out_grad, axes, starts, ends, strides)

- backward_op: stack_grad
  forward: stack
  args: (Tensor[] x, Tensor out_grad, int axis)
  formula: "[select(out_grad, axis, at) for at in range(len(x))]"

- backward_op: flatten_grad
  forward: flatten
  args: (Tensor x, Tensor out_grad)
  formula: reshape(out_grad, x.shape)

- backward_op: flip_grad
  forward: flip
  args: (Tensor out_grad, int[] axis)
  formula: flip(out_grad, axis)

- backward_op: pad_grad
  forward: pad
  args: (Tensor x, Tensor out_grad, int[] paddings, Scalar pad_value)
  formula: strided_slice(out_grad, *rules.interior(x.shape, paddings))

- backward_op: tril_grad
  forward: tril
  args: (Tensor out_grad, int diagonal)
  formula: tril(out_grad, diagonal)

- backward_op: triu_grad
  forward: triu
  args: (Tensor out_grad, int diagonal)
  formula: triu(out_grad, diagonal)

- backward_op: diag_embed_grad
  forward: diag_embed
  formula:
    input_grad: diagonal(out_grad, offset, dim1, dim2)

- backward_op: channel_shuffle_grad
  forward: channel_shuffle
  args: (Tensor out_grad, int groups, str data_format = "NCHW")
  formula: rules.regrouped(out_grad, data_format, "n cg h w", "n gc h w", "g", groups)

- backward_op: pixel_shuffle_grad
  forward: pixel_shuffle
  args: (Tensor out_grad, int upscale_factor, str data_format)
  formula: pixel_unshuffle(out_grad, upscale_factor, data_format)

- backward_op: pixel_unshuffle_grad
  forward: pixel_unshuffle
  args: (Tensor out_grad, int downscale_factor, str data_format)
  formula: pixel_shuffle(out_grad, downscale_factor, data_format)

- backward_op: roll_grad
  forward: roll
  args: (Tensor x, Tensor out_grad, IntArray shifts, int64_t[] axis)
  formula: roll(out_grad, [-shift for shift in shifts], axis)

- backward_op: diagonal_grad
  forward: diagonal
  args: (Tensor x, Tensor out_grad, int offset = 0, int axis1 = 0, int axis2 = 1)
  roles:
    axis1: axis_of(x)
    axis2: axis_of(x)
  formula:
    order: "[axis1, axis2, *[at for at in range(x.ndim) if at not in (axis1, axis2)]]"
    steps: iota(out_grad.shape[-1:], int64, out_grad.device)
    blank: zeros([x.shape[at] for at in order], out_grad.dtype, out_grad.device)
    line: rules.in_front(out_grad, [out_grad.ndim - 1])
    x_grad: transpose(index_set(blank, [steps + max(-offset, 0), steps + max(offset, 0)], line, True), rules.inverse(order))
  kernel:
    let:
      embed: kernels.embedder(xp, x, offset, axis1, axis2)
    expr: embed(out_grad)
    fresh: true

- backward_op: unstack_grad
  forward: unstack
  args: (Tensor[] out_grad, int axis)
  formula: stack(out_grad, axis)

# --- Indexing ---

- backward_op: masked_select_grad
  forward: masked_select
  args: (Tensor x, Tensor mask, Tensor out_grad)
  formula:
    sizes: rules.common_shape([x, mask])
    chosen: cast(flatten(expand(mask, sizes), 0, -1), int64)
    x_grad: reshape(index_get(concat([rules.zeros((1,), out_grad), out_grad]), [cumsum(chosen, 0) * chosen]), sizes)
  accumulate: true
  kernel:
    expr: kernels.put_back(xp, x.shape, mask, out_grad)
    fresh: true

- backward_op: index_get_grad
  forward: index_get
  args: (Tensor x, Tensor[] indices, Tensor out_grad)
  formula: index_set(rules.zeros(x.shape, out_grad), indices, out_grad, True)
  kernel:
    expr: kernels.summed_at(xp, x.shape, indices, out_grad)
    fresh: true

- backward_op: index_set_grad
  forward: index_set
  args: (Tensor x, Tensor[] indices, Tensor value, Tensor out_grad, bool accumulate = false)
  formula:
    x_grad: out_grad if accumulate else index_set(out_grad, indices, 0)
    arrived: index_get(out_grad, indices)
    value_grad: arrived if accumulate else where(rules.stored_last(x.shape, indices), arrived, 0)

- backward_op: index_select_grad
  forward: index_select
  args: (Tensor x, Tensor index, Tensor out_grad, int axis)
  formula: index_add(rules.zeros(x.shape, out_grad), index, out_grad, axis)
  accumulate: true
  kernel:
    expr: kernels.summed_slices(xp, x.shape, index, out_grad, axis)
    fresh: true

- backward_op: index_add_grad
  forward: index_add
  formula:
    x_grad: out_grad
    add_value_grad: index_select(out_grad, index, axis)

- backward_op: gather_grad
  forward: gather
  args: (Tensor x, Tensor index, Tensor out_grad, Scalar axis = 0)
  formula: index_add(rules.zeros(x.shape, out_grad), reshape(index, index.shape[:1]), out_grad, axis)
  accumulate: true
  kernel:
    expr: kernels.summed_slices(xp, x.shape, index, out_grad, axis)
    fresh: true

- backward_op: take_along_axis_grad
  forward: take_along_axis
  args: (Tensor arr, Tensor indices, Tensor out_grad, int axis)
  formula: >-
    reshape(index_set(rules.zeros(arr.shape or (1,), out_grad), rules.grid(indices, axis), out_grad, True), arr.shape)
  accumulate: true
  kernel:
    let:
      run: kernels.summer_along(xp, arr, indices, out_grad, axis)
    expr: run(indices, out_grad)
    fresh: true

- backward_op: embedding_grad
  forward: embedding
  args: (Tensor x, Tensor weight, Tensor out_grad, int64_t padding_idx = -1, bool sparse = false)
  formula:
    ids: rules.unwrapped(x, weight.shape[0])
    total: index_set(rules.zeros(weight.shape, out_grad), [ids], out_grad, True)
    weight_grad: total if padding_idx == -1 else slice_scatter(total, 0, 0, padding_idx, padding_idx + 1, 1)
  accumulate: true
  kernel:
    expr: kernels.summed_slices(xp, weight.shape, x, out_grad, 0, padding_idx)
    fresh: true

- backward_op: fill_grad
  forward: fill
  args: (Tensor out_grad, Scalar value)
  formula: zeros_like(out_grad)

- backward_op: scatter_reduce_grad
  forward: scatter_reduce
  formula:
    # Each element of x is just one more member of its own group.
    own: iota(x.shape, int64, x.device)
    groups: concat([own, index_get(own, [index])])
    members: concat([x, value])
    shares: rules.other_factors(members, groups) if reduce == "multiply" else rules.tie_shares(members, groups, out)
    x_grad, value_grad: split(index_get(out_grad, [groups]) * rules.conjugate(shares), [x.size, value.size])

# --- Linear algebra ---

- backward_op: matmul_grad
  forward: matmul
  args: (Tensor x, Tensor y, Tensor out_grad, bool transpose_x = false, bool transpose_y = false)
  formula:
    # Vectors become matrices, so that one pair of products serves every case.
    flip_x: transpose_x and x.ndim > 1
    flip_y: transpose_y and y.ndim > 1
    column: unsqueeze(out_grad, -1) if y.ndim == 1 else out_grad
    grad: unsqueeze(column, -2) if x.ndim == 1 else column
    left: rules.conjugate(unsqueeze(x, 0) if x.ndim == 1 else x)
    right: rules.conjugate(unsqueeze(y, 1) if y.ndim == 1 else y)
    shared: x.ndim <= 2 < y.ndim
    other: right.mT if shared and flip_y else right
    x_grad: >-
      (rules.outer_products(other, grad, x) if flip_x else rules.outer_products(grad, other, x)) if shared
      else matmul(right, grad, flip_y, True) if flip_x else matmul(grad, right, False, not flip_y)
    # Against one matrix, a batch is just more rows, and needs no sum afterwards.
    merges: y.ndim <= 2 < x.ndim and not flip_x
    rows: reshape(left, rules.as_rows(left.shape)) if merges else left
    grad_rows: reshape(grad, rules.as_rows(grad.shape)) if merges else grad
    product: matmul(grad_rows, rows, True, flip_x) if flip_y else matmul(rows, grad_rows, not flip_x)
    y_grad: squeeze(product, -1) if y.ndim == 1 else product

- backward_op: inverse_grad
  forward: inverse
  args: (Tensor out, Tensor out_grad)
  formula:
    adjoint: rules.adjoint(out)
    x_grad: -(adjoint @ out_grad @ adjoint)

- backward_op: solve_columns_grad
  forward: solve_columns
  formula:
    y_grad: solve_columns(rules.adjoint(x), out_grad)
    x_grad: -rules.outer_products(y_grad, rules.conjugate(out), x)

- backward_op: triangular_solve_grad
  forward: triangular_solve
  args: (Tensor x, Tensor y, Tensor out, Tensor out_grad, bool upper = true, bool transpose = false, bool unitriangular = false)
  formula:
    y_grad: triangular_solve(rules.conjugate(x), out_grad, upper, not transpose, unitriangular)
    solution: rules.conjugate(out)
    whole: -(rules.outer_products(solution, y_grad, x) if transpose else rules.outer_products(y_grad, solution, x))
    x_grad: triu(whole, int(unitriangular)) if upper else tril(whole, -int(unitriangular))

- backward_op: cholesky_grad
  forward: cholesky
  args: (Tensor out, Tensor out_grad, bool upper = false)
  formula:
    factor: out if upper else rules.adjoint(out)
    inner: tril(factor @ tril(rules.adjoint(out_grad) if upper else out_grad)) * (1 - rules.identity_like(out) / 2)
    whole: triangular_solve(factor, rules.adjoint(triangular_solve(factor, inner)))
    x_grad: rules.onto_triangle(whole, upper)

- backward_op: det_grad
  forward: det
  formula:
    x_grad: unsqueeze(out_grad, [-1, -1]) * rules.conjugate(cofactor(x))

# In the basis of the SVD the matrix is diagonal, and nothing needs to be divided by.
- backward_op: cofactor_grad
  forward: cofactor
  formula:
    u, s, vh: svd(rules.conjugate(x))
    is_diagonal: rules.identity_like(s) == 1
    others: where(is_diagonal, 0, rules.product_of_others(where(is_diagonal, 1, unsqueeze(s, -2))))
    turned: rules.adjoint(u) @ out_grad @ rules.adjoint(vh)
    change: diag_embed(sum(others * unsqueeze(diagonal(turned, 0, -2, -1), -2), -1)) - others * turned.mT
    x_grad: unsqueeze(det(u) * det(vh), [-1, -1]) * (rules.conjugate(u) @ change @ rules.conjugate(vh))

- backward_op: slogdet_grad
  forward: slogdet
  args: (Tensor x, Tensor out, Tensor out_grad)
  formula:
    weight: complex(real(out_grad[1]), imag(out_grad[0] * conj(out[0]))) if x.dtype.kind == "c" else out_grad[1]
    x_grad: unsqueeze(weight, [-1, -1]) * rules.adjoint(inverse(x))

- backward_op: eigh_grad
  forward: eigh
  args: (Tensor out_w, Tensor out_v, Tensor out_w_grad, Tensor out_v_grad, str UPLO = "L")
  optional: out_v_grad
  formula:
    adjoint: rules.adjoint(out_v)
    stretched: out_v * unsqueeze(out_w_grad, -2)
    turns: None if out_v_grad is None else adjoint @ rules.with_phase_fixed(out_v, out_v_grad)
    whole: stretched if turns is None else stretched + out_v @ rules.over_gaps((turns - rules.adjoint(turns)) / 2, out_w)
    x_grad: rules.onto_triangle(whole @ adjoint, UPLO == "U")

- backward_op: qr_factors_grad
  forward: qr_factors
  args: (Tensor x, Tensor q, Tensor r, Tensor q_grad, Tensor r_grad, bool complete = false)
  optional: q_grad
  formula:
    columns: x.shape[-1]
    turns: zeros_like(q) if q_grad is None else rules.with_completion(q[..., :columns], q_grad) if complete else q_grad
    x_grad: >-
      rules.wide_qr_grad(x, q, r, turns, r_grad) if x.shape[-2] < columns
      else rules.square_qr_grad(q[..., :columns], r[..., :columns, :], turns[..., :columns], r_grad[..., :columns, :])

- backward_op: svd_grad
  forward: svd
  args: (Tensor x, Tensor u, Tensor vh, Tensor s, Tensor u_grad, Tensor vh_grad, Tensor s_grad, bool full_matrices = false)
  optional: u_grad, vh_grad, s_grad
  formula:
    count: s.shape[-1]
    left: u[..., :count] if full_matrices else u
    right: vh[..., :count, :] if full_matrices else vh
    left_grad: None if u_grad is None else rules.with_completion(left, u_grad)
    right_grad: None if vh_grad is None else rules.with_completion(right.mT, vh_grad.mT).mT
    stretched: zeros_like(x) if s_grad is None else (left * unsqueeze(s_grad, -2)) @ right
    x_grad: >-
      stretched if u_grad is None and vh_grad is None
      else stretched + rules.singular_vectors_grad(left, s, right, left_grad, right_grad)

# --- Fourier transforms ---

- backward_op: fft_c2c_grad
  forward: fft_c2c
  args: (Tensor out_grad, int64_t[] axes, str normalization, bool forward)
  formula: fft_c2c(out_grad, axes, rules.opposite_scaling(normalization), not forward)

- backward_op: fft_r2c_grad
  forward: fft_r2c
  args: (Tensor x, Tensor out_grad, int64_t[] axes, str normalization, bool forward, bool onesided)
  formula:
    scaling: rules.opposite_scaling(normalization)
    size: x.shape[axes[-1]]
    x_grad: >-
      fft_c2r(rules.with_mirror_images(out_grad, axes[-1], size, 0.5), axes, scaling, not forward, size)
      if onesided else real(fft_c2c(out_grad, axes, scaling, not forward))

- backward_op: fft_c2r_grad
  forward: fft_c2r
  formula:
    axis: axes[-1]
    whole: fft_r2c(out_grad, axes, rules.opposite_scaling(normalization), not forward)
    half: rules.with_mirror_images(whole, axis, out_grad.shape[axis], 2)
    used: smallest(x.shape[axis], half.shape[axis])
    x_grad: >-
      half if surely(x.shape[axis] == half.shape[axis])
      else slice_scatter(rules.zeros(x.shape, half), strided_slice(half, axis, 0, used, 1), axis, 0, used, 1)

# --- Layers ---

- backward_op: windows_grad
  forward: windows
  formula:
    x_grad: add_windows(out_grad, x.shape[-len(window) :], window, strides, paddings, dilations)

- backward_op: add_windows_grad
  forward: add_windows
  formula:
    x_grad: windows(out_grad, rules.per_axis("window", window, len(sizes)), strides, paddings, dilations)

- backward_op: convolution_grad
  forward: convolution
  formula:
    x_grad: convolution_input(out_grad, rules.conjugate(filter), x.shape[2:], strides, paddings, dilations, groups)
    filter_grad: convolution_filter(rules.conjugate(x), out_grad, filter.shape[2:], strides, paddings, dilations, groups)

- backward_op: convolution_input_grad
  forward: convolution_input
  formula:
    y_grad: convolution(out_grad, rules.conjugate(filter), strides, paddings, dilations, groups)
    filter_grad: convolution_filter(out_grad, rules.conjugate(y), filter.shape[2:], strides, paddings, dilations, groups)

- backward_op: convolution_filter_grad
  forward: convolution_filter
  formula:
    x_grad: convolution_input(rules.conjugate(y), out_grad, x.shape[2:], strides, paddings, dilations, groups)
    y_grad: convolution(rules.conjugate(x), out_grad, strides, paddings, dilations, groups)

- backward_op: resize_grad
  forward: resize
  args: (Tensor x, Tensor out_grad, IntArray sizes = {}, float[] scale = {}, str mode = "linear", str alignment = "centers")
  fusion: never
  accumulate: true
  formula: rules.resized_back(out_grad, x.shape, sizes, scale, mode == "linear", alignment)
  kernel:
    let:
      run: kernels.resizer(xp, out_grad, x, True, sizes, scale, mode == "linear", alignment)
    expr: run(out_grad)
    fresh: true

# It takes the statistics from x again, so that only x is saved and higher orders see them.
- backward_op: unit_rms_grad
  forward: unit_rms
  args: (Tensor out, Tensor factor, Tensor out_grad, Tensor factor_grad, Tensor mean_square_grad, IntArray axis = {})
  optional: factor_grad, mean_square_grad
  formula:
    count: rules.count(out.shape, axis)
    # In terms of `out`, no product is larger or smaller than the gradient needs.
    along: sum(out_grad * out, axis, keepdim=True)
    lost: along if factor_grad is None else along + factor_grad * factor
    direct: (out_grad - out * (lost / count)) * factor
    x_grad: direct if mean_square_grad is None else direct + out * (mean_square_grad / factor * 2 / count)

- backward_op: layer_norm_grad
  forward: layer_norm
  args: (Tensor x, Tensor scale, Tensor bias, Tensor out_grad, Tensor mean_grad, Tensor variance_grad, float epsilon = 1e-5, int begin_norm_axis = 1)
  optional: scale, bias, mean_grad, variance_grad
  formula:
    axes: list(range(begin_norm_axis, x.ndim))
    rows: list(range(begin_norm_axis))
    count: rules.count(x.shape, axes)
    grad: out_grad.to(dtype=widened(x.dtype))
    wide: x.to(dtype=grad.dtype)
    normal, centre, factor, _: rules.standardized(wide, axes, epsilon)
    scaled: rules.rescaled(grad, scale, None, x.shape[begin_norm_axis:])
    direct: (scaled - mean(scaled, axes, True) - normal * mean(scaled * normal, axes, True)) * factor
    shifted: direct if mean_grad is None else direct + reshape(mean_grad, centre.shape) / count
    x_grad: shifted if variance_grad is None else shifted + (wide - centre) * (reshape(variance_grad, centre.shape) * 2 / count)
    scale_grad: None if scale is None else reshape(sum(grad * normal, rows) if rows else grad * normal, scale.shape)
    bias_grad: None if bias is None else reshape(sum(grad, rows) if rows else grad, bias.shape)

# --- Losses ---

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
