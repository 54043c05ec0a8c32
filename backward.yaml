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
    x_grad: out_grad / rules.conjugate(y)
    y_grad: -x_grad * rules.conjugate(out)

- backward_op: elementwise_pow_grad
  forward: elementwise_pow
  args: (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  formula:
    base: x.to(dtype=out_grad.dtype)
    power: y.to(dtype=out_grad.dtype)
    at_zero: base == 0
    # At a base of zero the limits are zero, where the plain formulas give 0 * inf.
    lowered: where(at_zero & (power == 0), 0, power - 1)
    x_grad: out_grad * rules.conjugate(power * base**lowered)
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
  formula: out_grad * (x / where(x == 0, 1, abs(x)) if x.dtype.kind == "c" else sign(x))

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

# --- Complex ---

- backward_op: conj_grad
  forward: conj
  args: (Tensor out_grad)
  formula: conj(out_grad)

- backward_op: real_grad
  forward: real
  args: (Tensor out_grad)
  formula: cast(out_grad, complexified(out_grad.dtype))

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

# --- Indexing ---

- backward_op: index_get_grad
  forward: index_get
  formula:
    x_grad: index_set(rules.zeros(x.shape, out_grad), indices, out_grad, True)

- backward_op: index_set_grad
  forward: index_set
  args: (Tensor x, Tensor[] indices, Tensor value, Tensor out_grad, bool accumulate = false)
  formula:
    x_grad: out_grad if accumulate else index_set(out_grad, indices, 0)
    arrived: index_get(out_grad, indices)
    # Storing each value's turn shows which values were overwritten by a later one.
    turn: None if accumulate else iota(arrived.shape, int64, x.device)
    last: None if accumulate else index_get(index_set(rules.zeros(x.shape, turn), indices, turn), indices)
    value_grad: arrived if accumulate else where(last == turn, arrived, 0)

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
    x_grad: matmul(right, grad, flip_y, True) if flip_x else matmul(grad, right, False, not flip_y)
    # Against one matrix, a batch is just more rows, and needs no sum afterwards.
    merges: y.ndim <= 2 < x.ndim and not flip_x
    rows: reshape(left, rules.as_rows(left.shape)) if merges else left
    grad_rows: reshape(grad, rules.as_rows(grad.shape)) if merges else grad
    product: matmul(grad_rows, rows, True, flip_x) if flip_y else matmul(rows, grad_rows, not flip_x)
    y_grad: squeeze(product, -1) if y.ndim == 1 else product
