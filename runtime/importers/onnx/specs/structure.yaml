# --- Sizes and new tensors ---
- op: Shape
  args: (Tensor x, int start, int end)
  output: Tensor(out)
  formula: full_int_array(x.shape[start:end], int64)

- op: Size
  args: (Tensor x)
  output: Tensor(out)
  formula: full([], x.size, int64)

- op: ConstantOfShape
  args: (Tensor value, IntArray input)
  output: Tensor(out)
  formula: zeros(input) if value is None else rules.filled(input, value)

- op: Range
  args: (Tensor first, Tensor last, Tensor step)
  output: Tensor(out)
  formula: rules.counting(first, last, step)

- op: EyeLike
  args: (Tensor x, DataType dtype, int k)
  output: Tensor(out)
  check: x.ndim == 2
  formula: cast(iota([x.shape[0], 1]) + k == iota([x.shape[1]]), dtype or x.dtype)

- op: OneHot
  args: (Tensor indices, Tensor values, Scalar depth, int axis)
  output: Tensor(out)
  formula:
    count: int(depth) if isinstance(depth, float) else depth
    index: unsqueeze(cast(indices, int64), axis)
    classes: iota([count, *[1] * (index.ndim - 1 - axis % index.ndim)])
    out: where(where(index < 0, index + count, index) == classes, values[1], values[0])

# --- Random numbers. A `seed` is refused: it names draws of another generator. ---
- op: RandomNormal
  args: (int[] shape, DataType dtype, float mean, float scale)
  output: Tensor(out)
  formula: gaussian(shape, mean, scale, dtype=dtype)

- op: RandomNormalLike
  args: (Tensor x, DataType dtype, float mean, float scale)
  output: Tensor(out)
  formula: gaussian(x.shape, mean, scale, dtype=dtype or x.dtype)

- op: RandomUniform
  args: (int[] shape, DataType dtype, float low, float high)
  output: Tensor(out)
  formula: uniform(shape, dtype, low, high)

- op: RandomUniformLike
  args: (Tensor x, DataType dtype, float low, float high)
  output: Tensor(out)
  formula: uniform(x.shape, dtype or x.dtype, low, high)

# The body that onnx 1.24 defines for it draws a one with probability 1 - p.
- op: Bernoulli
  args: (Tensor p, DataType dtype)
  output: Tensor(out)
  formula: cast(bernoulli(p), dtype or p.dtype)

# --- Shapes ---
- op: Reshape
  args: (Tensor x, IntArray shape, int allowzero)
  output: Tensor(out)
  formula: reshape(x, rules.reshaped(x.shape, shape, allowzero))

- op: Flatten
  args: (Tensor x, int axis)
  output: Tensor(out)
  check: -x.ndim <= axis <= x.ndim
  formula: rules.as_matrix(x, axis)

- op: Squeeze
  args: (Tensor x, IntArray axes)
  output: Tensor(out)
  formula: reshape(x, rules.squeezed(x.shape, axes))

- op: Unsqueeze
  args: (Tensor x, IntArray axes)
  output: Tensor(out)
  formula: unsqueeze(x, sorted(rules.positions(axes, x.ndim + len(axes)))) if axes else x

- op: Expand
  args: (Tensor x, IntArray shape)
  output: Tensor(out)
  formula: expand(x, rules.both_ways(x.shape, shape))

- op: Tile
  args: (Tensor x, IntArray repeats)
  output: Tensor(out)
  check: len(repeats) == x.ndim
  formula: tile(x, repeats)

- op: Transpose
  args: (Tensor x, int[] perm)
  output: Tensor(out)
  formula: transpose(x, perm or list(reversed(range(x.ndim))))

- op: DepthToSpace
  args: (Tensor x, int blocksize, str mode)
  output: Tensor(out)
  enum: {mode: [DCR, CRD]}
  formula: pixel_shuffle(x if mode == "CRD" else channel_shuffle(x, blocksize**2), blocksize)

- op: SpaceToDepth
  args: (Tensor x, int blocksize, str mode)
  output: Tensor(out)
  enum: {mode: [DCR, CRD]}
  formula:
    deep: pixel_unshuffle(x, blocksize)
    out: deep if mode == "CRD" else channel_shuffle(deep, x.shape[1])

# --- Parts ---
- op: Concat
  args: (Tensor[] x, int axis)
  output: Tensor(out)
  formula: concat(x, axis)

- op: Split
  args: (Tensor x, IntArray split, int axis, int num_outputs, int output_count)
  output: Tensor[](out){output_count}
  check: (len(split or ()) or num_outputs or output_count) == output_count
  formula: rules.parts_of(x, split, axis, output_count, num_outputs is not None)

- op: Slice
  args: (Tensor x, IntArray starts, IntArray ends, IntArray axes, IntArray steps)
  output: Tensor(out)
  formula: strided_slice(x, *rules.slices(x.shape, starts, ends, axes, steps))

- op: Pad_before_11
  args: (Tensor x, int[] pads, str mode, float value)
  output: Tensor(out)
  enum: {mode: [constant, reflect, edge]}
  formula: rules.padded(x, pads, None, mode, full([], value, x.dtype))

- op: Pad
  args: (Tensor x, Tensor value, IntArray pads, IntArray axes, str mode)
  output: Tensor(out)
  enum: {mode: [constant, reflect, edge, wrap]}
  formula: rules.padded(x, pads, axes, mode, value)

- op: Trilu
  args: (Tensor x, Tensor k, int upper)
  output: Tensor(out)
  formula:
    diagonals: iota([x.shape[-1]]) - iota([x.shape[-2], 1])
    last: 0 if k is None else reshape(k, [])
    out: where(diagonals >= last if upper else diagonals <= last, x, False)

- op: ReverseSequence
  args: (Tensor x, Tensor lengths, int batch_axis, int time_axis)
  output: Tensor(out)
  check: (batch_axis, time_axis) in ((0, 1), (1, 0))
  formula: rules.reversed_in_time(x, lengths, time_axis)

# --- Indices ---
- op: Gather
  args: (Tensor x, Tensor index, int axis)
  output: Tensor(out)
  formula: index_select(x, index, axis)

- op: GatherElements
  args: (Tensor x, Tensor index, int axis)
  output: Tensor(out)
  formula: take_along_axis(x, index, axis)

- op: GatherND
  args: (Tensor x, Tensor index, int batch_dims = 0)
  output: Tensor(out)
  check: 0 <= batch_dims < index.ndim
  formula:
    batch: "[iota([index.shape[at], *[1] * (index.ndim - at - 2)]) for at in range(batch_dims)]"
    out: index_get(x, [*batch, *[select(index, -1, at) for at in range(index.shape[-1])]])

- op: Scatter
  args: (Tensor x, Tensor index, Tensor updates, int axis)
  output: Tensor(out)
  formula: put_along_axis(x, index, updates, axis)

- op: ScatterElements
  args: (Tensor x, Tensor index, Tensor updates, int axis, str reduction = "none")
  output: Tensor(out)
  enum: &reductions {reduction: [none, add, mul, max, min, mean]}
  formula: put_along_axis(x, index, updates, axis, rules.reduction_named(reduction))

- op: ScatterND
  args: (Tensor x, Tensor index, Tensor updates, str reduction = "none")
  output: Tensor(out)
  enum: *reductions
  formula: reshape(rules.reduced_at(*rules.addressed(x, index), updates, rules.reduction_named(reduction), True), x.shape)

- op: TensorScatter
  args: (Tensor cache, Tensor update, Tensor first, int axis, str mode)
  output: Tensor(out)
  enum: {mode: [linear, circular]}
  check: axis % cache.ndim > 0
  formula:
    steps: iota([update.shape[axis], *[1] * (cache.ndim - 1 - axis % cache.ndim)])
    places: steps if first is None else steps + reshape(first, [-1, *[1] * (cache.ndim - 1)])
    index: places % cache.shape[axis] if mode == "circular" else places
    out: put_along_axis(cache, expand(index, update.shape), update, axis)

- op: NonZero
  args: (Tensor x)
  output: Tensor(out)
  formula: transpose(nonzero(x), [1, 0])

- op: Compress
  args: (Tensor x, Tensor condition, int axis)
  output: Tensor(out)
  check: condition.ndim == 1
  formula: index_select(reshape(x, [x.size]) if axis is None else x, select(nonzero(condition), 1, 0), axis or 0)

# --- Order ---
- op: TopK
  args: (Tensor x, int k, int axis, int sorted, int largest = 1)
  output: Tensor(values), Tensor(indices)
  formula: topk(x, k, axis, bool(largest))

- op: Unique
  args: (Tensor x, int axis, int sorted)
  output: Tensor(values), Tensor(first), Tensor(inverse), Tensor(counts)
  formula: rules.distinct(x, axis, sorted)

- &search
  op: ArgMax
  args: (Tensor x, int axis, int keepdims, int select_last_index)
  output: Tensor(out)
  formula: x.shape[axis] - 1 - argmax(flip(x, axis), axis, bool(keepdims)) if select_last_index else argmax(x, axis, bool(keepdims))

- <<: *search
  op: ArgMin
  formula: x.shape[axis] - 1 - argmin(flip(x, axis), axis, bool(keepdims)) if select_last_index else argmin(x, axis, bool(keepdims))

# --- Reductions and scans ---
- &reduction
  op: ReduceSum
  args: (Tensor x, IntArray axes, int keepdims, int noop_with_empty_axes)
  output: Tensor(out)
  formula: rules.over("sum", x, axes, keepdims, noop_with_empty_axes)

- <<: *reduction
  op: ReduceMean
  formula: rules.over("mean", x, axes, keepdims, noop_with_empty_axes)

- <<: *reduction
  op: ReduceProd
  formula: rules.over("product", x, axes, keepdims, noop_with_empty_axes)

- <<: *reduction
  op: ReduceMax
  formula: rules.over("max", x, axes, keepdims, noop_with_empty_axes)

- <<: *reduction
  op: ReduceMin
  formula: rules.over("min", x, axes, keepdims, noop_with_empty_axes)

- <<: *reduction
  op: ReduceL1
  formula: rules.over("sum", abs(x), axes, keepdims, noop_with_empty_axes)

- <<: *reduction
  op: ReduceSumSquare
  formula: rules.over("sum", square(rules.wide(x)), axes, keepdims, noop_with_empty_axes)

- <<: *reduction
  op: ReduceL2
  formula: sqrt(rules.over("sum", square(rules.wide(x, float64)), axes, keepdims, noop_with_empty_axes))

- <<: *reduction
  op: ReduceLogSum
  formula: log(rules.over("sum", rules.wide(x, float64), axes, keepdims, noop_with_empty_axes))

- <<: *reduction
  op: ReduceLogSumExp
  formula: rules.over("logsumexp", rules.wide(x, float64), axes, keepdims, noop_with_empty_axes)

- &scan
  op: CumSum
  args: (Tensor x, int axis, int exclusive, int reverse)
  output: Tensor(out)
  formula: cumsum(x, axis, False, bool(exclusive), bool(reverse))

- <<: *scan
  op: CumProd
  formula: cumprod(x, axis, bool(exclusive), bool(reverse))

- op: LogCumSumExp
  args: (Tensor x, int axis)
  output: Tensor(out)
  formula: logcumsumexp(x, axis)
