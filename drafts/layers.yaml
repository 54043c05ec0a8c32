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
  batch: windows(x, window, strides, paddings, dilations)
  reference: references.windows(x, window, strides, paddings, dilations)
  samples:
    - {x: "rng.normal(size=(2, 4, 5))", window: "[2, 3]", strides: "[2, 1]", paddings: "[1, 0, 2, -1]", dilations: "[2, 1]"}
    - {x: "rng.normal(size=(0, 6))", window: "[3]"}
  backward: windows_grad

- backward_op: windows_grad
  forward: windows
  formula:
    x_grad: add_windows(out_grad, x.shape[-len(window) :], window, strides, paddings, dilations)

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
      frame: kernels.window_frame(xp, rules.sweeps_over(sizes, window, strides, paddings, dilations))
    expr: kernels.summed_windows(frame, x)
    fresh: true
  reference: references.add_windows(x, sizes, window, strides, paddings, dilations)
  samples:
    - {x: "rng.normal(size=(2, 6, 8))", sizes: "[4, 5]", window: "[2, 3]", strides: "[2, 1]", paddings: "[1, 0, 2, -1]", dilations: "[2, 1]"}
    - {x: "rng.normal(size=(5, 2))", sizes: "[6]", window: "[5]"}
  backward: add_windows_grad

- backward_op: add_windows_grad
  forward: add_windows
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
    out: add_windows(reshape(matmul(weights, rows, True), shape), sizes, filter.shape[2:], strides, paddings, dilations)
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

- op: resize
  doc: >-
    `[batch, channels, *sizes]` with other spatial sizes: those given, or the old ones times
    `scale`, rounded down. `alignment` says what old and new share: the first element (`origin`),
    the first and the last (`corners`), or the area, with each element at the middle of its cell
    (`centers`). `nearest` rounds a position down under `origin`, and otherwise half up.
  args: (Tensor x, IntArray sizes = {}, float[] scale = {}, str mode = "linear", str alignment = "centers")
  output: Tensor(out)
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
  method: false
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

# --- Linear algebra ---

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
    expr: kernels.nan_kept(xp, xp.linalg.inv(x), x)
    fresh: true
  domain: {x: [-9, 9]}
  reference: references.inverse(x)
  samples: &regular
    - {x: "rng.normal(size=(2, 3, 3)) / 3 + np.eye(3)"}
    - {x: "rng.normal(size=(3, 3)) + 1j * rng.normal(size=(3, 3)) - 4 * np.eye(3)"}
  backward: inverse_grad

- backward_op: inverse_grad
  forward: inverse
  args: (Tensor out, Tensor out_grad)
  formula:
    adjoint: rules.adjoint(out)
    x_grad: -(adjoint @ out_grad @ adjoint)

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
    expr: kernels.solved(xp, x, y, out.shape)
    fresh: true
  method: false
  domain: {x: [-9, 9], y: [-9, 9]}
  reference: references.inverse(x) @ y
  samples:
    - {x: "rng.normal(size=(2, 3, 3)) / 3 + np.eye(3)", y: "rng.normal(size=(3, 2))"}
  backward: solve_columns_grad

- backward_op: solve_columns_grad
  forward: solve_columns
  formula:
    y_grad: solve_columns(rules.adjoint(x), out_grad)
    x_grad: -(y_grad @ rules.adjoint(out))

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
    expr: kernels.substituted(xp, x.swapaxes(-1, -2) if transpose else x, y, upper != transpose, unitriangular, out.shape)
    fresh: true
  domain: {x: [-9, 9], y: [-9, 9]}
  reference: references.inverse(references.triangle(x, upper, unitriangular)).swapaxes(-1, -1 - transpose) @ y
  samples:
    - {x: "rng.normal(size=(2, 3, 3)) / 4 + np.eye(3)", y: "rng.normal(size=(3, 2))"}
    - {x: "rng.normal(size=(3, 3)) + 1j", y: "rng.normal(size=(2, 3, 1)) * 1j", upper: False, transpose: True, unitriangular: True}
  backward: triangular_solve_grad

- backward_op: triangular_solve_grad
  forward: triangular_solve
  args: (Tensor x, Tensor y, Tensor out, Tensor out_grad, bool upper = true, bool transpose = false, bool unitriangular = false)
  formula:
    y_grad: triangular_solve(rules.conjugate(x), out_grad, upper, not transpose, unitriangular)
    whole: -(rules.conjugate(out) @ y_grad.mT if transpose else y_grad @ rules.adjoint(out))
    x_grad: triu(whole, int(unitriangular)) if upper else tril(whole, -int(unitriangular))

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
  reference: references.cholesky(x, upper)
  samples:
    - {x: "rng.uniform(-1, 1, (2, 3, 3)) + 4 * np.eye(3)"}
    - {x: "rng.uniform(-1, 1, (3, 3)) * (1 + 1j) + 5 * np.eye(3)", upper: True}
  backward: cholesky_grad

- backward_op: cholesky_grad
  forward: cholesky
  args: (Tensor out, Tensor out_grad, bool upper = false)
  formula:
    factor: out if upper else rules.adjoint(out)
    inner: tril(factor @ tril(rules.adjoint(out_grad) if upper else out_grad)) * (1 - rules.identity_like(out) / 2)
    whole: triangular_solve(factor, rules.adjoint(triangular_solve(factor, inner)))
    x_grad: rules.onto_triangle(whole, upper)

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
  doc: The determinant of square matrices. Its first two derivatives hold at singular ones too.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  infer_meta:
    shape: x[..., n, n] -> out[...]
    dtype: x
  kernel:
    expr: xp.linalg.det(x)
    fresh: true
  reference: references.determinant(x)
  samples: *regular
  backward: det_grad

- backward_op: det_grad
  forward: det
  formula:
    x_grad: unsqueeze(out_grad, [-1, -1]) * rules.conjugate(cofactor(x))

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
  reference: np.where(np.isfinite(x).all((-2, -1), keepdims=True), references.cofactor(x), nan)
  samples: *regular
  backward: cofactor_grad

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

- op: slogdet
  doc: >-
    The sign of the determinant and the logarithm of its magnitude, stacked on a new first axis. A
    singular matrix gives 0 and `-inf`, and has no gradient. A complex sign has one, as in PyTorch.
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
  domain: {x: [-9, 9]}
  reference: np.stack([np.sign(references.determinant(x)), np.log(abs(references.determinant(x)))])
  samples: *regular
  backward: slogdet_grad

- backward_op: slogdet_grad
  forward: slogdet
  args: (Tensor x, Tensor out, Tensor out_grad)
  formula:
    weight: complex(real(out_grad[1]), imag(out_grad[0] * conj(out[0]))) if x.dtype.kind == "c" else out_grad[1]
    x_grad: unsqueeze(weight, [-1, -1]) * rules.adjoint(inverse(x))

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
  property:
    - close(out_w, references.eigenvalues(references.hermitian(x, UPLO == "U")))
    - close((out_v * out_w[..., None, :]) @ out_v.conj().mT, references.hermitian(x, UPLO == "U"))
    - close(*references.gram(out_v))
  samples: *regular
  backward: eigh_grad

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
    expr: (xp.linalg.eigvalsh(x, uplo), xp.empty(0, x.dtype)) if is_test else kernels.eigenpairs(xp, x, uplo)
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
    expr: (xp.empty(0, x.dtype), xp.linalg.qr(x, mode)) if mode == "r" else tuple(xp.linalg.qr(x, mode))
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
    expr: tuple(xp.linalg.qr(x, "complete" if complete else "reduced"))
    fresh: true
  method: false
  property:
    - close(q @ r, x)
    - np.all(np.tril(r, -1) == 0)
    - close(*references.gram(q))
  samples: *oblong
  backward: qr_factors_grad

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
  property:
    - close(s, references.singular_values(x))
    - "close((u[..., : s.shape[-1]] * s[..., None, :]) @ vh[..., : s.shape[-1], :], x)"
    - close(*references.gram(u)) and close(*references.gram(vh.mT))
  samples: *oblong
  backward: svd_grad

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

- backward_op: fft_c2c_grad
  forward: fft_c2c
  args: (Tensor out_grad, int64_t[] axes, str normalization, bool forward)
  formula: fft_c2c(out_grad, axes, rules.opposite_scaling(normalization), not forward)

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
    frequency: iota([used, *[1] * (x.ndim - axis - 1)], int64, x.device)
    half: strided_slice(x, axis, 0, used, 1) * where((frequency == 0) | (frequency * 2 == shape[axis]), 1, 2)
    out: real(fft_c2c(slice_scatter(rules.zeros(shape, x), half, axis, 0, used, 1), axes, normalization, forward))
  infer_meta:
    shape: -> out[*rules.whole_signal(x.shape, axes, last_dim_size)]
    dtype: real(x)
  kernel:
    expr: kernels.hermitian_fft(xp, x, axes, normalization, forward, out.shape[axes[-1]])
    fresh: true
  method: false
  reference: references.hermitian_dft(x, axes, normalization, forward, last_dim_size)
  samples:
    - {x: "rng.normal(size=(3, 2, 4)) + 1j * rng.normal(size=(3, 2, 4))", axes: "[2, 0]", forward: True, last_dim_size: 7}
    - {x: "rng.normal(size=(2, 4)) + 1j * rng.normal(size=(2, 4))"}
