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
      frame: kernels.window_frame(xp, rules.sweeps_over(x.shape[-len(window) :], window, strides, paddings, dilations))
    expr: kernels.copy_windows(frame, x)
    fresh: true
  reference: references.windows(x, window, strides, paddings, dilations)
  samples:
    - {x: "rng.normal(size=(2, 4, 5))", window: "[2, 3]", strides: "[2, 1]", paddings: "[1, 0, 2, -1]", dilations: "[2, 1]"}
    - {x: "rng.normal(size=(0, 6))", window: "[3]"}
  backward: windows_grad

- backward_op: windows_grad
  forward: windows
  formula:
    x_grad: overlap_add(out_grad, x.shape[-len(window) :], window, strides, paddings, dilations)

- op: overlap_add
  doc: >-
    The transpose of `windows`: each window of x is added at its place in an array whose last
    axes have the given `sizes`.
  args: (Tensor x, IntArray sizes, IntArray window, int[] strides = {1}, int[] paddings = {0}, int[] dilations = {1})
  output: Tensor(out)
  dtypes: [int, float, complex]
  accumulate: true
  check:
    - taps == rules.table_shape(rules.sweeps_over(sizes, window, strides, paddings, dilations))[0]
    - count == rules.table_shape(rules.sweeps_over(sizes, window, strides, paddings, dilations))[1]
  formula:
    positions, inside: rules.tap_tables(rules.sweeps_over(sizes, window, strides, paddings, dilations), x.device)
    planes: rules.zeros((*x.shape[:-2], math.prod(sizes)), x)
    out: reshape(index_add(planes, positions, where(inside, x, 0), -1), [*x.shape[:-2], *sizes])
  infer_meta:
    shape: x[..., taps, count] -> out[..., *sizes]
    dtype: x
  kernel:
    let:
      frame: kernels.window_frame(xp, rules.sweeps_over(sizes, window, strides, paddings, dilations))
    expr: kernels.add_windows(frame, x)
    fresh: true
  reference: references.overlap_add(x, sizes, window, strides, paddings, dilations)
  samples:
    - {x: "rng.normal(size=(2, 6, 8))", sizes: "[4, 5]", window: "[2, 3]", strides: "[2, 1]", paddings: "[1, 0, 2, -1]", dilations: "[2, 1]"}
    - {x: "rng.normal(size=(5, 2))", sizes: "[6]", window: "[5]"}
  backward: overlap_add_grad

- backward_op: overlap_add_grad
  forward: overlap_add
  formula:
    x_grad: windows(out_grad, rules.per_axis("window", window, len(sizes)), strides, paddings, dilations)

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
  doc: The transpose of `unfold`. Windows that overlap are added.
  args: (Tensor x, int[] output_sizes, int[] kernel_sizes, int[] strides = {1, 1}, int[] paddings = {0, 0, 0, 0}, int[] dilations = {1, 1})
  output: Tensor(out)
  dtypes: [int, float, complex]
  check:
    - x.ndim == 3
    - x.shape[1] % math.prod(rules.per_axis("kernel_sizes", kernel_sizes, 2)) == 0
  formula:
    taps: math.prod(rules.per_axis("kernel_sizes", kernel_sizes, 2))
    parts: reshape(x, [x.shape[0], x.shape[1] // taps, taps, x.shape[2]])
    out: overlap_add(parts, rules.per_axis("output_sizes", output_sizes, 2), kernel_sizes, strides, rules.corner_padding(paddings), dilations)
  reference: >-
    references.overlap_add(np.stack(np.split(x, x.shape[1] // math.prod((kernel_sizes * 2)[:2]), 1), 1),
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
      run: kernels.convolver(xp, x.shape, filter.shape, (strides, paddings, dilations), groups).forward
    expr: run(x, filter)
    fresh: true
  method: false
  reference: references.convolution(x, filter, [strides, paddings, dilations], groups)
  samples:
    - {x: "rng.normal(size=(2, 4, 7))", filter: "rng.normal(size=(6, 2, 3))", strides: "[2]", paddings: "[2, -1]", groups: 2}
    - {x: "rng.normal(size=(2, 2, 4, 4))", filter: "rng.normal(size=(2, 1, 2, 3))", paddings: "[1]", dilations: "[2, 1]", groups: 2}
  backward: convolution_grad

- backward_op: convolution_grad
  forward: convolution
  formula:
    x_grad: convolution_input(out_grad, rules.conjugate(filter), x.shape[2:], strides, paddings, dilations, groups)
    filter_grad: convolution_filter(rules.conjugate(x), out_grad, filter.shape[2:], strides, paddings, dilations, groups)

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
    out: overlap_add(reshape(matmul(weights, rows, True), shape), sizes, filter.shape[2:], strides, paddings, dilations)
  infer_meta:
    shape: -> out[*rules.convolved_input(y.shape, filter.shape, sizes, (strides, paddings, dilations), groups)]
    dtype: promote(y, filter)
  kernel:
    let:
      run: kernels.convolver(xp, out.shape, filter.shape, (strides, paddings, dilations), groups).to_input
    expr: run(y, filter)
    fresh: true
  method: false
  reference: references.convolution_input(y, filter, sizes, [strides, paddings, dilations], groups)
  samples:
    - {y: "rng.normal(size=(2, 6, 3))", filter: "rng.normal(size=(6, 2, 3))", sizes: "[7]", strides: "[2]", paddings: "[2, -1]", groups: 2}
    - {y: "rng.normal(size=(2, 2, 4, 4))", filter: "rng.normal(size=(2, 1, 2, 3))", sizes: "[4, 4]", paddings: "[1]", dilations: "[2, 1]", groups: 2}
  backward: convolution_input_grad

- backward_op: convolution_input_grad
  forward: convolution_input
  formula:
    y_grad: convolution(out_grad, rules.conjugate(filter), strides, paddings, dilations, groups)
    filter_grad: convolution_filter(out_grad, rules.conjugate(y), filter.shape[2:], strides, paddings, dilations, groups)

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
      run: kernels.convolver(xp, x.shape, out.shape, (strides, paddings, dilations), groups).to_filter
    expr: run(x, y)
    fresh: true
  method: false
  reference: references.convolution_filter(x, y, window, [strides, paddings, dilations], groups)
  samples:
    - {x: "rng.normal(size=(2, 4, 7))", y: "rng.normal(size=(2, 6, 3))", window: "[3]", strides: "[2]", paddings: "[2, -1]", groups: 2}
    - {x: "rng.normal(size=(2, 2, 4, 4))", y: "rng.normal(size=(2, 2, 4, 4))", window: "[2, 3]", paddings: "[1]", dilations: "[2, 1]", groups: 2}
  backward: convolution_filter_grad

- backward_op: convolution_filter_grad
  forward: convolution_filter
  formula:
    x_grad: convolution_input(rules.conjugate(y), out_grad, x.shape[2:], strides, paddings, dilations, groups)
    y_grad: convolution(rules.conjugate(x), out_grad, strides, paddings, dilations, groups)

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
      run: kernels.convolver(xp, rules.image_shape(input.shape, data_format), filter.shape, (strides, sides, dilations), groups).forward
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

- op: batch_norm
  doc: >-
    Each channel of x less its mean and over its deviation, then scaled and shifted. In training
    these are the batch's, and `mean` and `variance` are updated in place to
    `momentum * old + (1 - momentum) * new`, with the biased variance; an empty batch leaves
    them alone. With `use_global_stats`, or `is_test` without `trainable_statistics`, they are
    used instead. `saved_mean` and `saved_variance` are the mean that was used and one over the
    deviation; `reserve_space` is None.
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
    centred, centre, spread: >-
      rules.moments(wide, [at for at in range(x.ndim) if at != axis]) if learns
      else (wide - reshape(mean, shape), mean, variance)
    saved_mean: reshape(centre, mean.shape).to(dtype=wide.dtype)
    saved_variance: rsqrt(reshape(spread, mean.shape).to(dtype=wide.dtype) + epsilon)
    out: rules.rescaled(centred, saved_variance if scale is None else saved_variance * scale, bias, shape).to(dtype=x.dtype)
    mean_out: (mean * momentum + stop_gradient(saved_mean) * (1 - momentum)).to(dtype=mean.dtype) if learns else mean
    variance_out: >-
      (variance * momentum + reshape(stop_gradient(spread), mean.shape) * (1 - momentum)).to(dtype=variance.dtype)
      if learns else variance
    reserve_space: None
  view: (mean -> mean_out), (variance -> variance_out)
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
    centred, centre, spread: rules.moments(x, list(range(begin_norm_axis, x.ndim)))
    out: rules.rescaled(centred * rsqrt(spread + epsilon), scale, bias, x.shape[begin_norm_axis:]).to(dtype=x.dtype)
    mean: reshape(centre, x.shape[:begin_norm_axis])
    variance: reshape(spread, x.shape[:begin_norm_axis])
  infer_meta:
    shape: -> out[*x.shape], mean[*x.shape[:begin_norm_axis]], variance[*x.shape[:begin_norm_axis]]
    dtype:
      out: x
      mean, variance: widened(x)
  kernel:
    let:
      run: kernels.standardizer(xp, x, x.shape, tuple(range(begin_norm_axis, x.ndim)), x.shape[begin_norm_axis:], mean)
    expr: run(x, scale, bias, epsilon)
    fresh: true
  reference: references.layer_norm(x, scale, bias, epsilon, begin_norm_axis)
  samples:
    - {x: "rng.normal(size=(3, 5))", scale: "rng.normal(size=5)", bias: "rng.normal(size=5)"}
    - {x: "rng.normal(size=(2, 2, 3))", scale: "rng.normal(size=6)", bias: None, epsilon: 0.1}
    - {x: "rng.normal(size=(2, 2, 4))", scale: None, bias: "rng.normal(size=4)", begin_norm_axis: -1}
    - {x: "rng.normal(size=(0, 4))", scale: "rng.normal(size=4)", bias: None}
  backward: layer_norm_grad

# It takes the statistics from x again, so that only x is saved and higher orders see them.
- backward_op: layer_norm_grad
  forward: layer_norm
  args: (Tensor x, Tensor scale, Tensor bias, Tensor out_grad, Tensor mean_grad, Tensor variance_grad, float epsilon = 1e-5, int begin_norm_axis = 1)
  optional: scale, bias, mean_grad, variance_grad
  formula:
    axes: list(range(begin_norm_axis, x.ndim))
    rows: list(range(begin_norm_axis))
    count: rules.count(x.shape, axes)
    grad: out_grad.to(dtype=widened(x.dtype))
    centred, centre, spread: rules.moments(x.to(dtype=grad.dtype), axes)
    factor: rsqrt(spread + epsilon)
    normal: centred * factor
    scaled: rules.rescaled(grad, scale, None, x.shape[begin_norm_axis:])
    direct: (scaled - mean(scaled, axes, True) - normal * mean(scaled * normal, axes, True)) * factor
    shifted: direct if mean_grad is None else direct + reshape(mean_grad, centre.shape) / count
    x_grad: shifted if variance_grad is None else shifted + centred * (reshape(variance_grad, centre.shape) * 2 / count)
    scale_grad: None if scale is None else reshape(sum(grad * normal, rows) if rows else grad * normal, scale.shape)
    bias_grad: None if bias is None else reshape(sum(grad, rows) if rows else grad, bias.shape)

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
    centred, centre, spread: rules.moments(reshape(x, split), axes)
    normal: reshape(centred * rsqrt(spread + epsilon), x.shape)
    y: rules.rescaled(normal, scale, bias, rules.along_axis(x.shape, axis)).to(dtype=x.dtype)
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
      run: kernels.standardizer(xp, x, split, axes, rules.along_axis(x.shape, axis), mean)
    expr: run(x, scale, bias, epsilon)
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
    centred, centre, spread: rules.moments(reshape(x, [*x.shape[:2], math.prod(x.shape[2:])]), [2])
    factor: rsqrt(spread + epsilon)
    y: rules.rescaled(reshape(centred * factor, x.shape), scale, bias, rules.along_axis(x.shape, 1)).to(dtype=x.dtype)
    saved_mean: reshape(centre, centre.size)
    saved_variance: reshape(factor, factor.size)
  infer_meta:
    shape: -> y[*x.shape], saved_mean[x.shape[0] * x.shape[1]], saved_variance[x.shape[0] * x.shape[1]]
    dtype:
      y: x
      saved_mean, saved_variance: widened(x)
  kernel:
    let:
      run: kernels.standardizer(xp, x, x.shape, tuple(range(2, x.ndim)), rules.along_axis(x.shape, 1), saved_mean, True)
    expr: run(x, scale, bias, epsilon)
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
    normal: x * rsqrt(mean(x * x, -1, True) + epsilon)
    out: normal if weight is None else (normal * weight).to(dtype=x.dtype)
  infer_meta:
    shape: x[..., d], weight[d] -> out[..., d]
    dtype: x
  kernel:
    let:
      count: xp.asarray(x.shape[-1], x.dtype)
    expr: kernels.root_mean_scaled(xp, x, weight, epsilon, count)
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
