# What Paddle 2 called each op, in the format of Paddle's file of this name.
#
# `op` is `name (old name)`, and `inputs`, `attrs` and `outputs` go from today's names to the
# old. A name that differs only in case and underscores needs no line, nor does such an op.
# `scalar` and `int_array` name the inputs that can give an attribute's value, and `extra` has
# attributes that the op has lost, each with the value that does nothing.

# --- Elementwise ---
- op: add (elementwise_add)
- op: subtract (elementwise_sub)
- op: multiply (elementwise_mul)
- op: divide (elementwise_div)
- op: floor_divide (elementwise_floordiv)
- op: remainder (elementwise_mod)
- op: maximum (elementwise_max)
- op: minimum (elementwise_min)
- op: fmax (elementwise_fmax)
- op: fmin (elementwise_fmin)
- op: heaviside (elementwise_heaviside)
- op: isnan (isnan_v2)
- op: isinf (isinf_v2)
- op: isfinite (isfinite_v2)
- {op: add_n (sum), inputs: {inputs: X}}
- {op: atan2, inputs: {x: X1, y: X2}}
- {op: complex, inputs: {real: X, imag: Y}}
- {op: trunc, inputs: {input: X}}
- {op: isclose, inputs: {x: Input, y: Other}}
- {op: allclose, inputs: {x: Input, y: Other}}
- {op: scale, scalar: {scale: {tensor_name: ScaleTensor}}}
- {op: pow, attrs: {y: factor}, scalar: {y: {tensor_name: FactorTensor}}}

# --- Activations ---
- op: hardshrink (hard_shrink)
- op: hardsigmoid (hard_sigmoid)
- op: hardswish (hard_swish)
- op: hardtanh (brelu)
- {op: leaky_relu, attrs: {negative_slope: alpha}}
- {op: mish, attrs: {lambda: threshold}}
- {op: softshrink, attrs: {threshold: lambda}}
- {op: relu6, extra: {attrs: [float threshold = 6.0]}}
- {op: swish, extra: {attrs: [float beta = 1.0]}}

# --- Reductions and sorting ---
- {op: sum (reduce_sum), attrs: {axis: dim, dtype: out_dtype}}
- {op: mean (reduce_mean), attrs: &dim {axis: dim}}
- {op: max (reduce_max), attrs: *dim}
- {op: min (reduce_min), attrs: *dim}
- {op: amax (reduce_amax), attrs: *dim}
- {op: amin (reduce_amin), attrs: *dim}
- {op: prod (reduce_prod), attrs: *dim}
- {op: all (reduce_all), attrs: *dim}
- {op: any (reduce_any), attrs: *dim}
- {op: frobenius_norm, attrs: *dim}
- op: mean_all (mean)
- op: argmax (arg_max)
- op: argmin (arg_min)
- op: topk (top_k_v2)

# --- Creation ---
- op: full (fill_constant)
- op: full_like (fill_any_like)
- op: full_batch_size_like (fill_constant_batch_size_like)
- op: arange (range)
- op: one_hot (one_hot_v2)
- {op: linspace, inputs: {number: Num}}
- {op: meshgrid, inputs: {inputs: X}}
- {op: numel (size), inputs: {x: Input}, outputs: {size: Out}}
- op: uniform (uniform_random)
  int_array: &shape {shape: {tensor_name: ShapeTensor, tensors_name: ShapeTensorList}}
- {op: gaussian (gaussian_random), int_array: *shape}
- {op: randint, int_array: *shape}

# --- Shapes ---
- op: flatten (flatten_contiguous_range)
- op: expand_as (expand_as_v2)
- op: diag (diag_v2)
- {op: reshape (reshape2), int_array: {shape: {tensors_name: ShapeTensor}}}
- {op: transpose (transpose2), attrs: {perm: axis}}
- {op: squeeze (squeeze2), attrs: {axis: axes}}
- op: unsqueeze (unsqueeze2)
  attrs: {axis: axes}
  int_array: {axis: {tensor_name: AxesTensor, tensors_name: AxesTensorList}}
- {op: expand (expand_v2), int_array: {shape: {tensors_name: expand_shapes_tensor}}}
- op: legacy_expand (expand)
  attrs: {shape: expand_times}
  int_array: {shape: {tensor_name: ExpandTimes, tensors_name: expand_times_tensor}}
- {op: tile, int_array: {repeat_times: {tensors_name: repeat_times_tensor}}}
- {op: concat, scalar: {axis: {tensor_name: AxisTensor}}}
- {op: stack, outputs: {out: Y}}
- {op: unstack, outputs: {out: Y}}
- {op: unbind, inputs: {input: X}}
- {op: broadcast_tensors, inputs: {input: X}}
- {op: roll, int_array: {shifts: {tensor_name: ShiftsTensor}}}
- {op: repeat_interleave, attrs: *dim}
- {op: pad3d, attrs: {pad_value: value}}
- {op: diagonal, inputs: {x: Input}}

# --- Indexing ---
- op: slice
  int_array:
    starts: &starts {tensor_name: StartsTensor, tensors_name: StartsTensorList}
    ends: &ends {tensor_name: EndsTensor, tensors_name: EndsTensorList}
- op: strided_slice
  inputs: {x: Input}
  int_array:
    starts: *starts
    ends: *ends
    strides: {tensor_name: StridesTensor, tensors_name: StridesTensorList}
- op: set_value
  inputs: {x: Input}
  int_array: {starts: *starts, ends: *ends, steps: {tensors_name: StepsTensorList}}
- op: nonzero (where_index)
- {op: index_select, attrs: *dim}
- {op: masked_select, outputs: {out: Y}}
- {op: scatter, inputs: {index: Ids}}
- {op: take_along_axis, inputs: {arr: Input, indices: Index}, outputs: {out: Result}}
- op: put_along_axis
  inputs: {arr: Input, indices: Index, values: Value}
  outputs: {out: Result}
- op: embedding (lookup_table_v2)
  inputs: {x: Ids, weight: W}
  attrs: {sparse: is_sparse}
  extra:
    attrs: [bool is_distributed = false, bool remote_prefetch = false, int trainer_id = 0, int slot = 0,
            'int64_t[] height_sections = {}', 'str[] epmap = {}', 'str[] table_names = {}']

# --- Linear algebra ---
- {op: matmul (matmul_v2), attrs: {transpose_x: trans_x, transpose_y: trans_y}}
- op: legacy_matmul (matmul)
- op: matmul_with_flatten (mul)
  extra: {attrs: [float scale_x = 1.0, 'float[] scale_y = {1.0}', float scale_out = 1.0]}
- {op: einsum, inputs: {x: Operands}}
- {op: cross, attrs: *dim}
- {op: trace, inputs: {x: Input}}
- {op: det (determinant), inputs: {x: Input}}
- {op: inverse, inputs: {x: Input}, outputs: {out: Output}}

# --- Layers ---
- {op: conv2d, outputs: &output {out: Output}}
- {op: conv3d, outputs: *output}
- {op: depthwise_conv2d, outputs: *output}
- {op: conv2d_transpose, inputs: {x: Input}, outputs: *output}
- {op: depthwise_conv2d_transpose, inputs: {x: Input}, outputs: *output}
- {op: pool2d, attrs: &ksize {kernel_size: ksize}}
- {op: pool3d, attrs: *ksize}
- {op: max_pool2d_with_index, attrs: *ksize}
- {op: unfold, outputs: {out: Y}}
- {op: fold, outputs: {out: Y}}
- {op: batch_norm, attrs: &layout {data_format: data_layout}, outputs: {out: Y}}
- {op: layer_norm, outputs: {out: Y}}
- {op: group_norm, attrs: *layout}
- op: dropout
  inputs: {seed_tensor: Seed}
  attrs: {p: dropout_prob, mode: dropout_implementation}
- op: bilinear_interp (bilinear_interp_v2)
  inputs: {scale_tensor: Scale}
  attrs: *layout
  outputs: {output: Out}
- op: nearest_interp (nearest_interp_v2)
  inputs: {scale_tensor: Scale}
  attrs: *layout
  outputs: {output: Out}
- {op: grid_sample (grid_sampler), outputs: *output}
- {op: affine_grid, inputs: {input: Theta}}
- {op: cross_entropy_with_softmax (softmax_with_cross_entropy), inputs: {input: Logits}}
- {op: nll_loss, inputs: {input: X}}
- {op: bce_loss, inputs: {input: X}}
- {op: huber_loss, inputs: {input: X, label: Y}}
- {op: kldiv_loss, inputs: {label: Target}, outputs: {out: Loss}}
