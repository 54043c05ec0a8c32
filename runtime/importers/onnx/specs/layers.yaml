# --- Products ---
- op: Gemm
  args: (Tensor a, Tensor b, Tensor c, float alpha, float beta, int transa, int transb)
  output: Tensor(out)
  check: a.ndim > 0 and b.ndim == 2
  formula:
    product: rules.scaled(matmul(a, b, bool(transa), bool(transb)), alpha)
    out: product if c is None or beta == 0 else product + expand(rules.scaled(c, beta), product.shape)

- op: Einsum
  args: (Tensor[] x, str equation)
  output: Tensor(out)
  formula: einsum(x, equation)[0]

# --- Convolution ---
- op: Conv
  args: (Tensor x, Tensor w, Tensor bias, int[] kernel_shape, int[] strides, int[] pads, str auto_pad, int[] dilations, int group)
  output: Tensor(out)
  enum: &auto_pad {auto_pad: [NOTSET, VALID, SAME_UPPER, SAME_LOWER]}
  formula:
    sliding: rules.sliding(x.shape, rules.window_of(w.shape, kernel_shape), strides, pads, auto_pad, dilations)
    out: rules.plus_channels(convolution(x, w, *sliding[1:], group), bias)

- op: ConvTranspose
  args: (Tensor x, Tensor w, Tensor bias, int[] kernel_shape, int[] strides, int[] pads, str auto_pad, int[] dilations, int group, int[] output_padding, int[] output_shape)
  output: Tensor(out)
  enum: *auto_pad
  formula:
    given: rules.sliding(x.shape, rules.window_of(w.shape, kernel_shape), strides, pads, "NOTSET", dilations)
    out: rules.plus_channels(rules.transposed_convolution(x, w, given, group, auto_pad, output_padding, output_shape), bias)

- op: ConvInteger
  args: (Tensor x, Tensor w, Tensor x_zero, Tensor w_zero, int[] kernel_shape, int[] strides, int[] pads, str auto_pad, int[] dilations, int group)
  output: Tensor(out)
  enum: *auto_pad
  formula:
    sliding: rules.sliding(x.shape, rules.window_of(w.shape, kernel_shape), strides, pads, auto_pad, dilations)
    out: rules.integer_convolution(x, w, x_zero, w_zero, sliding, group)

- op: QLinearConv
  args: (Tensor x, Tensor x_step, Tensor x_zero, Tensor w, Tensor w_step, Tensor w_zero, Tensor step, Tensor zero, Tensor bias, int[] kernel_shape, int[] strides, int[] pads, str auto_pad, int[] dilations, int group)
  output: Tensor(out)
  enum: *auto_pad
  formula:
    sliding: rules.sliding(x.shape, rules.window_of(w.shape, kernel_shape), strides, pads, auto_pad, dilations)
    total: rules.plus_channels(rules.integer_convolution(x, w, x_zero, w_zero, sliding, group), bias)
    out: rules.quantized(cast(total, float64) * rules.spread(x_step * w_step / step, total, 1, 0), zero)

- op: Col2Im
  args: (Tensor x, IntArray image_shape, IntArray block_shape, int[] strides, int[] pads, int[] dilations)
  output: Tensor(out)
  check: x.ndim == 3
  formula:
    taps: math.prod(block_shape)
    sliding: rules.sliding((1, 1, *image_shape), block_shape, strides, pads, "NOTSET", dilations)
    out: add_windows(reshape(x, [x.shape[0], x.shape[1] // taps, taps, x.shape[2]]), image_shape, *sliding)

# --- Pooling ---
- op: MaxPool
  args: (Tensor x, int[] kernel_shape, int[] strides, int[] pads, str auto_pad, int[] dilations, int ceil_mode, int storage_order, int output_count)
  output: Tensor(out), Tensor(indices)
  enum: *auto_pad
  formula:
    sliding: rules.rounded_up(rules.sliding(x.shape, kernel_shape, strides, pads, auto_pad, dilations), ceil_mode and auto_pad == "NOTSET")
    out, places: rules.pooled_maxima(x, sliding, output_count > 1)
    indices: None if places is None else rules.flat_positions(places, x.shape, storage_order)

- op: AveragePool
  args: (Tensor x, int[] kernel_shape, int[] strides, int[] pads, str auto_pad, int[] dilations, int ceil_mode, int count_include_pad)
  output: Tensor(out)
  enum: *auto_pad
  formula:
    sliding: rules.sliding(x.shape, kernel_shape, strides, pads, auto_pad, dilations)
    out: rules.pooled_means(rules.wide(x), sliding, ceil_mode and auto_pad == "NOTSET", count_include_pad)

- op: LpPool
  args: (Tensor x, int[] kernel_shape, int[] strides, int[] pads, str auto_pad, int[] dilations, int ceil_mode, int p)
  output: Tensor(out)
  enum: *auto_pad
  check: p > 0
  formula:
    sliding: rules.rounded_up(rules.sliding(x.shape, kernel_shape, strides, pads, auto_pad, dilations), ceil_mode and auto_pad == "NOTSET")
    out: rules.pooled_sums(abs(rules.wide(x)) ** p, sliding) ** (1 / p)

- &global
  op: GlobalAveragePool
  args: (Tensor x)
  output: Tensor(out)
  formula: rules.over("mean", x, range(2, x.ndim), True, True)

- <<: *global
  op: GlobalMaxPool
  formula: rules.over("max", x, range(2, x.ndim), True, True)

- op: GlobalLpPool
  args: (Tensor x, int p)
  output: Tensor(out)
  check: p > 0
  formula: rules.over("sum", abs(rules.wide(x)) ** p, range(2, x.ndim), True, True) ** (1 / p)

- op: MaxUnpool
  args: (Tensor x, Tensor places, IntArray output_shape, int[] kernel_shape, int[] strides, int[] pads)
  output: Tensor(out)
  formula:
    sliding: rules.sliding(x.shape, kernel_shape, strides, pads, "NOTSET", None)
    shape: output_shape or (*x.shape[:2], *rules.covered(x.shape[2:], sliding))
    out: reshape(index_set(zeros([math.prod(shape)], x.dtype), [places], x), shape)

# --- Normalization ---
- &softmax
  op: Softmax
  args: (Tensor x, int axis)
  output: Tensor(out)
  check: -x.ndim <= axis < x.ndim
  formula: rules.shares(x, axis)

- <<: *softmax
  op: LogSoftmax
  formula: rules.log_shares(x, axis)

- <<: *softmax
  op: Hardmax
  formula: rules.hardest(x, axis)

# These took all the axes from `axis` on as one.
- <<: *softmax
  op: Softmax_before_13
  formula: softmax(x) if axis in (-1, x.ndim - 1) else reshape(softmax(rules.as_matrix(x, axis)), x.shape)

- <<: *softmax
  op: LogSoftmax_before_13
  formula: reshape(rules.log_shares(rules.as_matrix(x, axis), 1), x.shape)

- <<: *softmax
  op: Hardmax_before_13
  formula: reshape(rules.hardest(rules.as_matrix(x, axis), 1), x.shape)

- op: BatchNormalization
  args: (Tensor x, Tensor gain, Tensor bias, Tensor old_mean, Tensor old_variance, float epsilon, float momentum, int training_mode, int output_count)
  output: Tensor(out), Tensor(new_mean), Tensor(new_variance)
  check: training_mode or output_count == 1
  formula:
    shape: (gain.size, *[1] * (x.ndim - 2))
    wide: rules.wide(x)
    values, centre, _, spread: rules.standardized(wide, [0, *range(2, x.ndim)], epsilon) if training_mode else (wide - reshape(old_mean, shape), old_mean, None, old_variance)
    out: values * reshape(gain if training_mode else gain * rsqrt(rules.wide(spread) + epsilon), shape) + reshape(bias, shape)
    new_mean: old_mean * momentum + reshape(centre, [-1]) * (1 - momentum)
    new_variance: old_variance * momentum + reshape(spread, [-1]) * (1 - momentum)

- op: LayerNormalization
  args: (Tensor x, Tensor gain, Tensor bias, int axis, float epsilon)
  output: Tensor(out), Tensor(centre), Tensor(factor)
  check: -x.ndim <= axis < x.ndim
  formula:
    fits: rules.are_shaped(x.shape[axis:], gain, bias)
    out: layer_norm(x, gain, bias, epsilon, axis) if fits else layer_norm(x, None, None, epsilon, axis) * gain + (0 if bias is None else bias)
    centre, factor: rules.standardized(cast(x, float32), list(range(axis % x.ndim, x.ndim)), epsilon)[1:3]

- op: InstanceNormalization
  args: (Tensor x, Tensor gain, Tensor bias, float epsilon)
  output: Tensor(out)
  formula: instance_norm(x, gain, bias, epsilon)

- op: LpNormalization
  args: (Tensor x, int axis, int p)
  output: Tensor(out)
  check: p in (1, 2)
  formula:
    size: p_norm(rules.wide(x), p, axis, keepdim=True)
    out: x / where(size == 0, 1, size)

- op: LRN
  args: (Tensor x, int size, float alpha, float beta, float bias)
  output: Tensor(out)
  check: x.ndim >= 2
  formula:
    squares: transpose(square(rules.wide(x)), [0, *range(2, x.ndim), 1])
    nearby: sum(windows(squares, [size], [1], [(size - 1) // 2, size // 2]), -2)
    out: x / (bias + alpha / size * transpose(nearby, [0, x.ndim - 1, *range(1, x.ndim - 1)])) ** beta

# The mask had the type of the input, which it is cast to, until it became boolean.
- op: Dropout
  args: (Tensor x, bool training_mode, int seed, float ratio = 0.5)
  output: Tensor(out), Tensor(mask)
  check: not (training_mode and ratio) or (seed is None and ratio < 1)
  formula:
    mask: uniform(x.shape) >= ratio if training_mode and ratio else full(x.shape, True, "bool")
    out: x * mask / (1 - ratio) if training_mode and ratio else x

# --- Resampling ---
- op: Resize
  args: >-
    (Tensor x, float[] roi, float[] scales, IntArray sizes, int[] axes, str mode, str nearest_mode,
    str coordinate_transformation_mode, str keep_aspect_ratio_policy, float cubic_coeff_a, int antialias,
    int exclude_outside, float extrapolation_value)
  output: Tensor(out)
  enum:
    mode: [nearest, linear, cubic]
    nearest_mode: [round_prefer_floor, round_prefer_ceil, floor, ceil]
    coordinate_transformation_mode: [half_pixel, half_pixel_symmetric, pytorch_half_pixel, align_corners, asymmetric, tf_half_pixel_for_nn, tf_crop_and_resize]
    keep_aspect_ratio_policy: [stretch, not_larger, not_smaller]
  formula:
    stretches: rules.stretches(x.shape, axes, scales, sizes, keep_aspect_ratio_policy, roi if coordinate_transformation_mode == "tf_crop_and_resize" else None)
    out: rules.resampled(x, stretches, coordinate_transformation_mode, nearest_mode if mode == "nearest" else mode, cubic_coeff_a, antialias, exclude_outside, extrapolation_value)

# The old forms name no rounding. Runtimes round down to enlarge, and up to shrink.
- &upsample
  op: Upsample
  args: (Tensor x, float[] scales, str mode)
  output: Tensor(out)
  enum: {mode: [nearest, linear]}
  formula: rules.resampled(x, rules.stretches(x.shape, None, scales), "asymmetric", "outward" if mode == "nearest" else mode)

- {<<: *upsample, op: Resize_before_11}

- op: GridSample
  args: (Tensor x, Tensor grid, str mode, str padding_mode, int align_corners)
  output: Tensor(out)
  enum:
    mode: [nearest, linear, bilinear]
    padding_mode: [zeros, border, reflection]
  formula: grid_sample(x, grid, "nearest" if mode == "nearest" else "bilinear", padding_mode, bool(align_corners))

# --- Signals ---
- op: DFT
  args: (Tensor x, int dft_length, int inverse, int onesided, int axis = -2)
  output: Tensor(out)
  check: -x.ndim <= axis < x.ndim - 1 and axis != -1
  formula: rules.spectrum(x, axis % x.ndim, dft_length, inverse, onesided)

- op: STFT
  args: (Tensor x, Tensor window, int frame_step, int frame_length, int onesided)
  output: Tensor(out)
  check: x.ndim == 3
  formula:
    length: frame_length or (x.shape[1] if window is None else window.shape[0])
    frames: transpose(windows(transpose(x, [0, 2, 1]), [length], [frame_step]), [0, 3, 2, 1])
    out: rules.spectrum(frames if window is None else frames * reshape(window, [length, 1]), 2, None, False, onesided)

# --- Recurrent layers ---
- op: RNN
  args: (Tensor x, Tensor w, Tensor r, Tensor bias, Tensor lengths, Tensor h, str direction, str[] activations, float clip, int hidden_size, int layout)
  output: Tensor(out), Tensor(last_h)
  enum: &direction {direction: [forward, reverse, bidirectional]}
  formula: rules.recurrent(rules.plain_cell, x, w, r, bias, lengths, [h], direction, activations or ["Tanh"], clip, hidden_size, layout)

- op: GRU
  args: (Tensor x, Tensor w, Tensor r, Tensor bias, Tensor lengths, Tensor h, str direction, str[] activations, float clip, int hidden_size, int layout, int linear_before_reset)
  output: Tensor(out), Tensor(last_h)
  enum: *direction
  formula: rules.recurrent(rules.gated_cell(linear_before_reset), x, w, r, bias, lengths, [h], direction, activations or ["Sigmoid", "Tanh"], clip, hidden_size, layout)

- op: LSTM
  args: (Tensor x, Tensor w, Tensor r, Tensor bias, Tensor lengths, Tensor h, Tensor c, Tensor peepholes, str direction, str[] activations, float clip, int hidden_size, int layout)
  output: Tensor(out), Tensor(last_h), Tensor(last_c)
  enum: *direction
  formula: rules.recurrent(rules.memory_cell(peepholes), x, w, r, bias, lengths, [h, c], direction, activations or ["Sigmoid", "Tanh", "Tanh"], clip, hidden_size, layout)
