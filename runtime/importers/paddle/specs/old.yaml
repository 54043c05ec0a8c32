# Ops of Paddle 2 that differ from today's by more than names. `old_<name>` stands for the op that
# the table calls `<name>`. An attribute here may be one of the op's inputs, read as numbers.

# --- Reductions. `reduce_all` overrides the axes, and the dtypes matter only to a sum. ---
- op: old_sum
  args: (Tensor x, IntArray axis, DataType dtype, DataType in_dtype, bool keepdim = false, bool reduce_all = false)
  output: Tensor(out)
  check: in_dtype is None or in_dtype == x.dtype
  formula: sum(x, [] if reduce_all else axis, dtype, keepdim)

- &reduction
  op: old_mean
  args: (Tensor x, IntArray axis, bool keepdim = false, bool reduce_all = false, int in_dtype = -1, int out_dtype = -1)
  output: Tensor(out)
  check: in_dtype == out_dtype == -1
  formula: mean(x, [] if reduce_all else axis, keepdim)
- {<<: *reduction, op: old_max, formula: "max(x, [] if reduce_all else axis, keepdim)"}
- {<<: *reduction, op: old_min, formula: "min(x, [] if reduce_all else axis, keepdim)"}
- {<<: *reduction, op: old_amax, formula: "amax(x, [] if reduce_all else axis, keepdim)"}
- {<<: *reduction, op: old_amin, formula: "amin(x, [] if reduce_all else axis, keepdim)"}
- {<<: *reduction, op: old_all, formula: "all(x, [] if reduce_all else axis, keepdim)"}
- {<<: *reduction, op: old_any, formula: "any(x, [] if reduce_all else axis, keepdim)"}
- {<<: *reduction, op: old_prod, formula: "prod(x, axis, keepdim, reduce_all).to(dtype=x.dtype)"}
- {<<: *reduction, op: old_frobenius_norm, formula: "frobenius_norm(x, axis, keepdim, reduce_all)"}

# --- Elementwise ---
- &binary
  op: old_fmax
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  check: axis == -1
  formula: fmax(x, y)
- {<<: *binary, op: old_fmin, formula: "fmin(x, y)"}
- {<<: *binary, op: old_heaviside, formula: "heaviside(x, y)"}

- &close
  op: old_isclose
  args: (Tensor x, Tensor y, str rtol = "1e-5", str atol = "1e-8", bool equal_nan = false)
  output: Tensor(out)
  formula: isclose(x, y, float(rtol), float(atol), equal_nan)
- {<<: *close, op: old_allclose, formula: "allclose(x, y, float(rtol), float(atol), equal_nan)"}

- op: old_hardswish
  args: (Tensor x, float threshold = 6.0, float scale = 6.0, float offset = 3.0)
  output: Tensor(out)
  check: (threshold, scale, offset) == (6, 6, 3)
  formula: hardswish(x)

# Halves went away from zero, until the op got `decimals`.
- op: old_round
  args: (Tensor x, int decimals)
  output: Tensor(out)
  formula: trunc(x) + where(abs(x - trunc(x)) >= 0.5, sign(x), 0) if decimals is None else round(x, decimals)

- op: old_hardshrink
  args: (Tensor x, float threshold = 0.5)
  output: Tensor(out)
  formula: hardshrink(x, threshold)

- op: old_cast
  args: (Tensor x, DataType in_dtype, DataType out_dtype)
  output: Tensor(out)
  formula: cast(x, out_dtype)

- op: old_increment
  args: (Tensor x, float step = 1.0)
  output: Tensor(out)
  formula: rules.scaled(x, 1, step, True)

# --- Creation. `str_value` has the digits that a float32 `value` loses. ---
- op: old_full
  args: (Tensor value_tensor, IntArray shape_tensor, IntArray shape_tensor_list, IntArray shape, DataType dtype, Scalar value = 0, str str_value = "")
  output: Tensor(out)
  formula:
    sizes: shape_tensor or shape_tensor_list or shape
    out: full(sizes, rules.parsed(str_value, value), dtype) if value_tensor is None else expand(cast(reshape(value_tensor, []), dtype), sizes)

- op: old_full_batch_size_like
  args: (Tensor input, int[] shape, DataType dtype, Scalar value = 0, str str_value = "", int input_dim_idx = 0, int output_dim_idx = 0)
  output: Tensor(out)
  formula: full(rules.replaced(shape, output_dim_idx, input.shape[input_dim_idx]), rules.parsed(str_value, value), dtype)

- op: old_assign_value
  args: (int[] shape, DataType dtype, Scalar[] values, bool[] bool_values, float[] fp32_values, float[] fp64_values, int[] int32_values, int[] int64_values)
  output: Tensor(out)
  formula: rules.constant(values or bool_values or fp32_values or fp64_values or int32_values or int64_values or [], shape, dtype)

- op: old_one_hot
  args: (Tensor x, int depth, int depth_tensor, DataType dtype, bool allow_out_of_range = false)
  output: Tensor(out)
  check: not allow_out_of_range
  formula: one_hot(x, depth if depth_tensor is None else depth_tensor).to(dtype=dtype)

# --- Shapes and indexing ---
- op: old_split
  args: (Tensor x, IntArray sections, IntArray sections_tensor_list, int axis_tensor, int num = 0, int axis = 0)
  output: Tensor[](out){num}
  check: num <= 4096
  formula:
    along: axis if axis_tensor is None else axis_tensor
    out: split_with_num(x, num, along) if num else split(x, sections_tensor_list or sections, along)

- op: old_strided_slice
  args: (Tensor x, int[] axes, IntArray starts, IntArray ends, IntArray strides, int[] infer_flags, int[] decrease_axis = {})
  output: Tensor(out)
  formula:
    part: strided_slice(x, axes, starts, rules.old_ends(x.shape, axes, ends, strides), strides)
    out: reshape(part, rules.decreased(part.shape, decrease_axis))

- op: old_set_value
  args: (Tensor x, Tensor value_tensor, IntArray starts, IntArray ends, IntArray steps, int[] axes, int[] decrease_axes, int[] none_axes, int[] shape, DataType dtype, Scalar[] values, bool[] bool_values, float[] fp32_values, float[] fp64_values, int[] int32_values, int[] int64_values)
  output: Tensor(out)
  formula:
    numbers: values or bool_values or fp32_values or fp64_values or int32_values or int64_values
    value: rules.constant(numbers, shape, x.dtype) if value_tensor is None else value_tensor
    out: rules.overwritten(x, value, axes, starts, ends, steps, decrease_axes, none_axes)

- op: old_tril_triu
  args: (Tensor x, int diagonal, bool lower)
  output: Tensor(out)
  formula: tril(x, diagonal) if lower else triu(x, diagonal)

- op: old_flatten2
  args: (Tensor x, int axis = 1)
  output: Tensor(out)
  formula: reshape(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])

- op: old_legacy_expand
  args: (Tensor x, IntArray shape)
  output: Tensor(out)
  formula: tile(x, shape)

# --- Products ---
- op: old_legacy_matmul
  args: (Tensor x, Tensor y, bool transpose_x = false, bool transpose_y = false, float alpha = 1.0)
  output: Tensor(out)
  formula: rules.scaled(matmul(x, y, transpose_x, transpose_y), alpha, 0, True)

- op: old_matmul_with_flatten
  args: (Tensor x, Tensor y, int x_num_col_dims = 1, int y_num_col_dims = 1)
  output: Tensor(out)
  formula:
    rows: x.shape[:x_num_col_dims]
    columns: y.shape[y_num_col_dims:]
    left: reshape(x, [math.prod(rows), math.prod(x.shape[x_num_col_dims:])])
    right: reshape(y, [math.prod(y.shape[:y_num_col_dims]), math.prod(columns)])
    out: reshape(left @ right, [*rows, *columns])
