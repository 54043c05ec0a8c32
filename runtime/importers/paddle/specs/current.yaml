# Paddle's ops that we lack, or that mean something else there. `pd_<name>` stands for the op
# `<name>`, and has its arguments in its order. What a model leaves out is None, or an empty list.

# --- Sizes and numbers, in forms that the importer can follow ---
- {op: pd_shape, args: (Tensor input), output: Tensor(out), formula: "full_int_array(input.shape, int32)"}
- {op: pd_shape64, args: (Tensor input), output: Tensor(out), formula: "full_int_array(input.shape, int64)"}
- {op: pd_numel, args: (Tensor x), output: Tensor(out), formula: "full([], x.size, int64)"}

- op: pd_scale
  args: (Tensor x, Scalar scale = 1.0, Scalar bias = 0.0, bool bias_after_scale = true)
  output: Tensor(out)
  formula: rules.scaled(x, scale, bias, bias_after_scale)

- op: pd_increment
  args: (Tensor x, float value = 1.0)
  output: Tensor(out)
  formula: rules.scaled(x, 1, value, True)

- op: pd_clip
  args: (Tensor x, Scalar min, Scalar max)
  output: Tensor(out)
  formula: rules.clipped(x, min, max)

# --- Creation ---
- op: pd_full_with_tensor
  args: (Tensor value, IntArray shape, DataType dtype)
  output: Tensor(out)
  formula: expand(cast(reshape(value, []), dtype), shape)

- op: pd_full_like
  args: (Tensor x, Scalar value, DataType dtype)
  output: Tensor(out)
  formula: full(x.shape, value, dtype or x.dtype)

- op: pd_full_batch_size_like
  args: (Tensor input, int[] shape, DataType dtype, Scalar value, int input_dim_idx, int output_dim_idx)
  output: Tensor(out)
  formula: full(rules.replaced(shape, output_dim_idx, input.shape[input_dim_idx]), value, dtype)

- op: pd_assign_value
  args: (Tensor output, int[] shape, DataType dtype, Scalar[] values)
  output: Tensor(out)
  formula: rules.constant(values, shape, dtype)

- op: pd_arange
  args: (Tensor start, Tensor end, Tensor step, DataType dtype)
  output: Tensor(out)
  formula: rules.stepped(start, end, step, dtype or start.dtype)

- op: pd_linspace
  args: (Tensor start, Tensor stop, int number, DataType dtype)
  output: Tensor(out)
  formula:
    first: cast(cast(reshape(start, []), dtype), float64)
    last: cast(cast(reshape(stop, []), dtype), float64)
    out: cast(first + (last - first) * iota([number], float64) / largest(number - 1, 1), dtype)

# `detach`
- {op: pd_share_data, args: (Tensor x), output: Tensor(out), formula: stop_gradient(x)}

# --- Integers keep their dtype ---
- op: pd_pow
  args: (Tensor x, Scalar y = 1.0)
  output: Tensor(out)
  formula: pow(x, int(y) if x.dtype.kind in "iu" and y == int(y) else y)

- op: pd_prod
  args: (Tensor x, IntArray axis, bool keepdim = false, bool reduce_all = false)
  output: Tensor(out)
  formula: prod(x, axis, keepdim, reduce_all).to(dtype=x.dtype)

- op: pd_cumsum
  args: (Tensor x, Scalar(int) axis = -1, bool flatten = false, bool exclusive = false, bool reverse = false)
  output: Tensor(out)
  formula: cumsum(x, axis, flatten, exclusive, reverse).to(dtype=x.dtype)

- op: pd_cumprod
  args: (Tensor x, int dim, bool exclusive = false, bool reverse = false)
  output: Tensor(out)
  formula: cumprod(x, dim, exclusive, reverse).to(dtype=x.dtype)

- op: pd_round
  args: (Tensor x, int decimals = 0)
  output: Tensor(out)
  formula: x if x.dtype.kind in "iu" else round(x, decimals)

- op: pd_hardshrink
  args: (Tensor x, float threshold = 0.5)
  output: Tensor(out)
  formula: where(abs(x) < threshold, 0, x)

# --- Shapes and indexing ---
- op: pd_split_with_num
  args: (Tensor x, int num, Scalar(int) axis = 0)
  output: Tensor[](out){num}
  check: num <= 4096
  formula: split_with_num(x, num, axis)

- op: pd_unbind
  args: (Tensor input, int axis = 0)
  output: Tensor[](out){1}
  check: input.shape[axis] <= 4096
  formula: unbind(input, axis)

- op: pd_unstack
  args: (Tensor x, int axis = 0, int num = 0)
  output: Tensor[](out){num}
  check: [num <= 4096, "x.shape[axis] <= 4096"]
  formula: unstack(x, axis, num)

- op: pd_expand_as
  args: (Tensor x, Tensor y, int[] target_shape = {})
  output: Tensor(out)
  formula: expand(x, target_shape if y is None else y.shape)

- op: pd_repeat_interleave
  args: (Tensor x, int repeats, int axis, int output_size = -1)
  output: Tensor(out)
  check: output_size == -1 or output_size == x.shape[axis] * repeats
  formula: repeat_interleave(x, repeats, axis)

- op: pd_set_value
  args: (Tensor x, IntArray starts, IntArray ends, IntArray steps, int[] axes, int[] decrease_axes, int[] none_axes, int[] shape, Scalar[] values)
  output: Tensor(out)
  formula: rules.overwritten(x, rules.constant(values, shape, x.dtype), axes, starts, ends, steps, decrease_axes, none_axes)

- op: pd_set_value_with_tensor
  args: (Tensor x, Tensor values, IntArray starts, IntArray ends, IntArray steps, int[] axes, int[] decrease_axes, int[] none_axes)
  output: Tensor(out)
  formula: rules.overwritten(x, values, axes, starts, ends, steps, decrease_axes, none_axes)

- op: pd_fill_diagonal
  args: (Tensor x, float value = 0, int offset = 0, bool wrap = false)
  output: Tensor(out)
  check: offset >= 0
  formula: fill_diagonal(x, value, offset, wrap)

# `sparse` is about how Paddle stores the gradient.
- op: pd_embedding
  args: (Tensor x, Tensor weight, int64_t padding_idx = -1, bool sparse = false)
  output: Tensor(out)
  formula: embedding(x, weight, padding_idx)

# --- Layers ---
- &convolution
  op: pd_conv2d
  args: (Tensor input, Tensor filter, int[] strides, int[] paddings, str padding_algorithm = "EXPLICIT", int[] dilations = {1, 1}, int groups = 1, str data_format = "NCHW")
  output: Tensor(out)
  formula: conv2d(input, filter, strides, paddings, padding_algorithm, rules.dilated(dilations, padding_algorithm), groups, data_format)
- {<<: *convolution, op: pd_depthwise_conv2d}

- op: pd_conv3d
  args: (Tensor input, Tensor filter, int[] strides, int[] paddings, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1, 1}, str data_format = "NCDHW")
  output: Tensor(out)
  formula: conv3d(input, filter, strides, paddings, padding_algorithm, groups, rules.dilated(dilations, padding_algorithm), data_format)

- &transposed
  op: pd_conv2d_transpose
  args: (Tensor x, Tensor filter, int[] strides, int[] paddings, int[] output_padding = {}, IntArray output_size = {}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1}, str data_format = "NCHW")
  output: Tensor(out)
  formula: conv2d_transpose(x, filter, strides, paddings, output_padding, output_size, padding_algorithm, groups, rules.dilated(dilations, padding_algorithm), data_format)
- {<<: *transposed, op: pd_depthwise_conv2d_transpose}

- &pool
  op: pd_pool2d
  args: (Tensor x, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode = false, bool exclusive = true, str data_format = "NCHW", str pooling_type = "max", bool global_pooling = false, bool adaptive = false, str padding_algorithm = "EXPLICIT")
  output: Tensor(out)
  check:
    - not adaptive or pooling_type == "avg"
    - adaptive or global_pooling or rules.pools_alike(x.shape, data_format, kernel_size, strides, paddings, padding_algorithm, ceil_mode, pooling_type == "avg" and not exclusive)
  formula: pool2d(x, kernel_size, strides, paddings, ceil_mode, exclusive, data_format, pooling_type, global_pooling, adaptive, padding_algorithm)
- <<: *pool
  op: pd_pool3d
  formula: pool3d(x, kernel_size, strides, paddings, ceil_mode, exclusive, data_format, pooling_type, global_pooling, adaptive, padding_algorithm)

- op: pd_fold
  args: (Tensor x, int[] output_sizes, int[] kernel_sizes, int[] strides, int[] paddings, int[] dilations)
  output: Tensor(out)
  check: paddings[:2] == paddings[2:]
  formula: fold(x, output_sizes, kernel_sizes, strides, paddings, dilations)

# A program does not change its parameters.
- op: pd_batch_norm
  args: (Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, bool is_test = false, float momentum = 0.9, float epsilon = 1e-5, str data_format = "NCHW", bool use_global_stats = false, bool trainable_statistics = false)
  output: Tensor(out), Tensor(mean_out), Tensor(variance_out)
  check: use_global_stats or is_test and not trainable_statistics
  formula:
    out: batch_norm(x, mean, variance, scale, bias, True, momentum, epsilon, data_format)[0]
    mean_out: mean
    variance_out: variance

- op: pd_dropout
  args: (Tensor x, Tensor seed_tensor, Scalar p = 0.5, bool is_test = false, str mode = "downgrade_in_infer", int seed = 0, bool fix_seed = false)
  output: Tensor(out)
  check: is_test or not fix_seed and seed_tensor is None
  formula: dropout(x, None, p, is_test, mode)

- &interpolation
  op: pd_bilinear_interp
  args: (Tensor x, IntArray out_size, IntArray size_tensor, float[] scale_tensor, str data_format = "NCHW", int out_d = 0, int out_h = 0, int out_w = 0, float[] scale = {}, str interp_method = "", bool align_corners = true, int align_mode = 1)
  output: Tensor(out)
  formula:
    sizes: size_tensor or out_size or ((0, 0) if scale_tensor or scale else (out_h, out_w))
    factors: () if size_tensor or out_size else scale_tensor or scale
    resized: bilinear_interp(x, None, None, None, data_format, out_d, sizes[0], sizes[1], factors, interp_method, align_corners, align_mode)
    out: rules.sized_alike(x, resized, factors, data_format)
- <<: *interpolation
  op: pd_nearest_interp
  formula:
    sizes: size_tensor or out_size or ((0, 0) if scale_tensor or scale else (out_h, out_w))
    factors: () if size_tensor or out_size else scale_tensor or scale
    resized: nearest_interp(x, None, None, None, data_format, out_d, sizes[0], sizes[1], factors, interp_method, align_corners, align_mode)
    out: rules.nearest(x, resized, factors, align_corners, data_format)
