# The standard library's ops, by family. docs/specs.md explains each key.
# Their gradients are in backward.yaml. After a change, run `make generate`.

# --- Elementwise math ---

- op: add
  doc: The sum of x and y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  kernel:
    expr: xp.add(x, y)
  inplace: (x -> out)
  operator: add
  primitive: add_p
  reference: x + y
  backward: add_grad

- op: subtract
  doc: The difference of x and y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  dtypes: [int, float, complex]
  kernel:
    expr: xp.subtract(x, y)
  inplace: (x -> out)
  operator: sub
  primitive: sub_p
  reference: x - y
  backward: subtract_grad

- op: multiply
  doc: The product of x and y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  kernel:
    expr: xp.multiply(x, y)
  inplace: (x -> out)
  operator: mul
  primitive: mul_p
  reference: x * y
  backward: multiply_grad

- op: divide
  doc: The quotient of x and y. Integers give `float32`.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  infer_meta:
    dtype: floating(x, y)
  kernel:
    expr: xp.divide(x, y)
  inplace: (x -> out)
  operator: truediv
  primitive: div_p
  reference: x / y
  backward: divide_grad

- op: elementwise_pow
  doc: x to the power y. An integer to a negative power is rounded toward zero.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  dtypes: [int, float, complex]
  elementwise: true
  kernel:
    let:
      power: xp.power if x.inexact else kernels.integer_power(xp)
    expr: power(x, y)
    fresh: true
  inplace: (x -> out)
  operator: pow
  primitive: pow_p
  reference: int(x**y) if isinstance(y, int) and x else x**y
  backward: elementwise_pow_grad

- op: maximum
  doc: The larger of x and y, or NaN if either is. A tie shares the gradient equally.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  dtypes: [bool, int, float]
  kernel:
    expr: xp.maximum(x, y)
  primitive: maximum_p
  reference: x if x > y or x != x else y
  backward: maximum_grad

- op: minimum
  doc: The smaller of x and y, or NaN if either is. A tie shares the gradient equally.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  dtypes: [bool, int, float]
  kernel:
    expr: xp.minimum(x, y)
  primitive: minimum_p
  reference: x if x < y or x != x else y
  backward: minimum_grad

- op: scale
  doc: >-
    `x * scale + bias`, or `(x + bias) * scale` without `bias_after_scale`, in the dtype
    of x. Paddle truncates a fraction for an integer x; here that is refused.
  args: (Tensor x, Scalar scale = 1.0, Scalar bias = 0.0, bool bias_after_scale = true)
  output: Tensor(out)
  dtypes: [int, float, complex]
  check:
    - rules.holds(x.dtype, scale)
    - rules.holds(x.dtype, bias)
  accumulate: true
  formula:
    factor: rules.number(x.dtype, scale)
    shift: rules.number(x.dtype, bias)
    out: x * factor if not shift else x * factor + shift if bias_after_scale else (x + shift) * factor
  infer_meta:
    shape: x[...] -> out[...]
    dtype: x
  elementwise: true
  kernel:
    expr: kernels.affine(x, scale, bias, bias_after_scale)
    fresh: true
    variants:
      host:
        tensors: scale
        host: scale
        expr: kernels.affine(x, scale.item(), bias, bias_after_scale)
  inplace: (x -> out)
  reference: x * scale + bias if bias_after_scale else (x + bias) * scale
  backward: scale_grad

- op: neg
  doc: The negative of x.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [int, float, complex]
  kernel:
    expr: xp.negative(x)
  inplace: (x -> out)
  operator: neg
  primitive: neg_p
  reference: 0 - x
  backward: neg_grad

- op: abs
  doc: The magnitude of x. Its gradient at zero is zero.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [int, float, complex]
  infer_meta:
    dtype: real(x)
  kernel:
    expr: xp.absolute(x)
  inplace: (x -> out)
  operator: abs
  primitive: abs_p
  reference: abs(x)
  backward: abs_grad

- op: sign
  doc: The sign of x as -1, 0 or 1; NaN for NaN.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [int, float]
  kernel:
    expr: xp.sign(x)
  primitive: sign_p
  reference: x if x != x else (x > 0) - (x < 0)
  backward: sign_grad

- op: exp
  doc: e to the power x.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.exp(x)
  inplace: (x -> out)
  primitive: exp_p
  reference: mpmath.exp(x)
  backward: exp_grad

- op: log
  doc: The natural logarithm of x.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.log(x)
  inplace: (x -> out)
  primitive: log_p
  reference: mpmath.log(x)
  backward: log_grad

- op: sqrt
  doc: The square root of x.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.sqrt(x)
  inplace: (x -> out)
  primitive: sqrt_p
  reference: mpmath.sqrt(x)
  backward: sqrt_grad

- op: tanh
  doc: The hyperbolic tangent of x.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    dtype: floating(x)
  kernel:
    expr: xp.tanh(x)
  inplace: (x -> out)
  primitive: tanh_p
  reference: mpmath.tanh(x)
  backward: tanh_grad

# --- Complex ---

- op: conj
  doc: The complex conjugate of x; a copy if x is real.
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    expr: xp.conjugate(x) if x.dtype.kind == "c" else x.copy()
  method: [conj, conjugate]
  primitive: conj_p
  reference: x.conjugate()
  backward: conj_grad

- op: real
  doc: The real part of x.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    dtype: real(x)
  kernel:
    expr: x.real.copy()
  primitive: real_p
  reference: x.real
  backward: real_grad

# --- Comparison and logic ---

- op: equal
  doc: Whether x equals y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.equal(x, y)
  inplace: (x -> out)
  operator: eq
  primitive: eq_p
  reference: x == y

- op: not_equal
  doc: Whether x differs from y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.not_equal(x, y)
  inplace: (x -> out)
  operator: ne
  primitive: ne_p
  reference: x != y

- op: less_than
  doc: Whether x is less than y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  dtypes: [bool, int, float]
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.less(x, y)
  inplace: (x -> out)
  operator: lt
  primitive: lt_p
  reference: x < y

- op: less_equal
  doc: Whether x is at most y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  dtypes: [bool, int, float]
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.less_equal(x, y)
  inplace: (x -> out)
  operator: le
  primitive: le_p
  reference: x <= y

- op: greater_than
  doc: Whether x is greater than y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  dtypes: [bool, int, float]
  formula: less_than(y, x)
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.greater(x, y)
  inplace: (x -> out)
  operator: gt
  reference: x > y

- op: greater_equal
  doc: Whether x is at least y.
  args: (Tensor x, Tensor y, int axis = -1)
  output: Tensor(out)
  align: axis
  dtypes: [bool, int, float]
  formula: less_equal(y, x)
  infer_meta:
    cast: promote(x, y)
    dtype: bool
  kernel:
    expr: xp.greater_equal(x, y)
  inplace: (x -> out)
  operator: ge
  reference: x >= y

- op: bitwise_and
  doc: The bitwise and of x and y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [bool, int]
  kernel:
    expr: xp.bitwise_and(x, y)
  inplace: (x -> out)
  operator: and
  primitive: and_p
  reference: x & y

- op: bitwise_or
  doc: The bitwise or of x and y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [bool, int]
  kernel:
    expr: xp.bitwise_or(x, y)
  inplace: (x -> out)
  operator: or
  primitive: or_p
  reference: x | y

- op: bitwise_xor
  doc: The bitwise xor of x and y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [bool, int]
  kernel:
    expr: xp.bitwise_xor(x, y)
  inplace: (x -> out)
  operator: xor
  primitive: xor_p
  reference: x ^ y

- op: bitwise_not
  doc: Each bit of x, inverted.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [bool, int]
  kernel:
    expr: xp.invert(x)
  inplace: (x -> out)
  operator: invert
  primitive: not_p
  reference: not x if isinstance(x, bool) else -1 - x

- op: where
  doc: x where the condition holds, and y elsewhere.
  args: (Tensor condition, Tensor x, Tensor y)
  output: Tensor(out)
  dtypes:
    condition: bool
  kernel:
    expr: xp.where(condition, x, y)
  inplace: (x -> out)
  no_gradient: condition
  method: false
  primitive: select_p
  reference: x if condition else y
  backward: where_grad

# --- Activations ---

- op: relu
  doc: x where it is positive, and zero elsewhere. Its gradient at zero is zero.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [int, float]
  formula: maximum(x, 0)
  elementwise: true
  kernel:
    let:
      zero: xp.zeros((), x.dtype)
    expr: xp.maximum(x, zero)
  inplace: (x -> out)
  reference: 0 if x < 0 else x
  backward: relu_grad

- op: softmax
  doc: The exponentials of x, scaled to sum to one along an axis.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  dtypes: [float]
  roles:
    axis: axis_of(x)
  accumulate: true
  formula:
    powers: exp(x if surely(x.size == 0) else x - stop_gradient(max(x, axis, True)))
    out: powers / sum(powers, axis, keepdim=True)
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: floating(x)
  kernel:
    let:
      normalize: kernels.softmax_along(xp, x, axis, False)
    expr: normalize(x)
    fresh: true
  inplace: (x -> out)
  reference: scipy.special.softmax(x, axis) if x.size else x
  backward: softmax_grad

- op: log_softmax
  doc: The logarithm of `softmax`, computed without underflow.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  dtypes: [float]
  roles:
    axis: axis_of(x)
  accumulate: true
  formula:
    shifted: x if surely(x.size == 0) else x - stop_gradient(max(x, axis, True))
    out: shifted - log(sum(exp(shifted), axis, keepdim=True))
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: floating(x)
  kernel:
    let:
      normalize: kernels.softmax_along(xp, x, axis, True)
    expr: normalize(x)
    fresh: true
  reference: scipy.special.log_softmax(x, axis) if x.size else x
  backward: log_softmax_grad

# --- Reductions and scans ---

- op: sum
  doc: >-
    The sum over some axes, or over all. Booleans and integers are summed as `int64`
    unless `dtype` says otherwise.
  args: (Tensor x, IntArray axis = {}, DataType dtype = DataType::UNDEFINED, bool keepdim = false)
  output: Tensor(out)
  roles:
    axis: reduced_axes(x)
  check: dtype is None or x.dtype.kind != "c" or dtype.kind == "c"
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: dtype or summed(x)
  kernel:
    let:
      total: widened(out.dtype)
    expr: xp.add.reduce(x, axis, total, None, keepdim)
    open_dtype: true
  primitive: sum_p
  reference: references.total(x.astype(dtype or summed(x.dtype)), axis, keepdim)
  backward: sum_grad

- op: mean
  doc: The mean over some axes, or over all. The mean of no elements is NaN.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  roles:
    axis: reduced_axes(x)
  accumulate: true
  formula: sum(x, axis, keepdim=keepdim) / rules.count(x.shape, axis)
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: floating(x)
  kernel:
    let:
      count: xp.asarray(rules.count(x.shape, axis), x.dtype)
    expr: xp.divide(xp.add.reduce(x, axis, None, None, keepdim), count)
  reference: np.mean(x, axis, keepdims=keepdim)
  backward: mean_grad

- op: max
  doc: >-
    The largest element over some axes, or over all; NaN if one is NaN. Tied elements
    share the gradient equally, where Paddle gives each the whole.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: reduced_axes(x)
  check: rules.count(x.shape, axis) > 0
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: x
  kernel:
    expr: xp.maximum.reduce(x, axis, None, None, keepdim)
  primitive: max_p
  reference: >-
    np.apply_over_axes(lambda a, at: np.sort(a, at).take([-1], at), x, axis)
    .squeeze(() if keepdim else axis)
  backward: max_grad

# --- Creation ---

- op: full
  doc: A tensor in which every element is `value`.
  args: (IntArray shape, Scalar(double) value, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or promote(value)
  kernel:
    expr: kernels.filled(xp, shape, value, out.dtype)
    fresh: true
  primitive: fill_constant_p
  reference: np.broadcast_to(np.asarray(value).astype(dtype), shape)

- op: full_like
  doc: A tensor of the shape of x in which every element is `value`.
  args: (Tensor x, Scalar value, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  formula: full(x.shape, value, dtype or x.dtype, place or x.device)
  no_need_buffer: x
  method: false
  reference: np.full_like(x, value, dtype)

- op: zeros_like
  doc: Zeros in the shape of x.
  args: (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  invoke: full_like(x, 0, dtype, place)
  no_need_buffer: x
  method: false
  reference: np.zeros_like(x, dtype)

- op: iota
  doc: The position of each element in row-major order, from zero.
  args: (IntArray shape, DataType dtype = DataType::INT64, Place place = CPUPlace())
  output: Tensor(out)
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or int64
  kernel:
    expr: xp.arange(out.size).astype(out.dtype, copy=False).reshape(shape)
    fresh: true
  primitive: iota_p
  reference: (np.cumsum(np.ones(shape, int)) - 1).reshape(shape)

- op: assign
  doc: A copy of x.
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    expr: x.copy()
  inplace: (x -> out)
  method: clone
  operator: pos
  primitive: copy_p
  reference: x
  backward: assign_grad

- op: stop_gradient
  doc: A view of x through which no gradient flows.
  args: (Tensor x)
  output: Tensor(out)
  elementwise: true
  kernel:
    expr: x[...]
  view: (x -> out)
  no_gradient: x
  method: false
  primitive: stop_gradient_p
  reference: x

- op: cast
  doc: >-
    x as another dtype. Floats become integers by rounding toward zero, and complex
    numbers become real by losing their imaginary part.
  args: (Tensor x, DataType dtype)
  output: Tensor(out)
  check: dtype is not None
  infer_meta:
    dtype: dtype
  elementwise: true
  kernel:
    let:
      drops: x.dtype.kind == "c" and dtype.kind not in "bc"
    expr: (x.real if drops else x).astype(dtype)
  inplace: (x -> out)
  method: [cast, astype]
  primitive: cast_p
  reference: np.asarray(x if dtype.kind in "bc" else np.real(x), dtype)
  backward: cast_grad

- op: copy_to
  doc: A copy of x on another device. The copy is complete on return, so `blocking` must be true.
  args: (Tensor x, Place place, bool blocking = true)
  output: Tensor(out)
  check: blocking
  infer_meta:
    shape: x[...] -> out[...]
    dtype: x
  kernel:
    expr: kernels.placed(x, out.device)
    host: x
  batch: copy_to(x, place)
  method: false
  reference: x
  backward: copy_to_grad

# --- Shape ---

- op: reshape
  doc: >-
    A view of x in another shape. One size may be -1, and is then inferred; 0 keeps the
    size that x has on that axis, unless x is empty.
  args: (Tensor x, IntArray shape)
  output: Tensor(out)
  roles:
    shape: new_shape(x)
  infer_meta:
    shape: -> out[*shape]
    dtype: x
  kernel:
    expr: x.reshape(shape)
  view: (x -> out)
  inplace: (x -> out)
  primitive: reshape_p
  reference: np.resize(x, shape)
  backward: reshape_grad

- op: transpose
  doc: A view of x whose axis i is the axis `perm[i]` of x.
  args: (Tensor x, int[] perm)
  output: Tensor(out)
  roles:
    perm: permutation(x)
  infer_meta:
    shape: -> out[*[x.shape[axis] for axis in perm]]
    dtype: x
  kernel:
    expr: x.transpose(perm)
  view: (x -> out)
  inplace: (x -> out)
  primitive: transpose_p
  reference: np.einsum(x, list(range(x.ndim)), list(perm))
  backward: transpose_grad

- op: squeeze
  doc: A view of x without those of the given axes, or of all, that have size one.
  args: (Tensor x, IntArray axis = {})
  output: Tensor(out)
  roles:
    axis: unit_axes(x)
  formula: reshape(x, rules.squeezed(x.shape, axis))
  infer_meta:
    shape: -> out[*rules.squeezed(x.shape, axis)]
    dtype: x
  kernel:
    let:
      shape: out.shape
    expr: x.reshape(shape)
  view: (x -> out)
  inplace: (x -> out)
  reference: np.squeeze(x, tuple(a for a in axis if x.shape[a] == 1))
  backward: squeeze_grad

- op: unsqueeze
  doc: A view of x with axes of size one added, each after the one before it.
  args: (Tensor x, IntArray axis = {})
  output: Tensor(out)
  roles:
    axis: new_axes(x)
  formula: reshape(x, rules.unsqueezed(x.shape, axis))
  infer_meta:
    shape: -> out[*rules.unsqueezed(x.shape, axis)]
    dtype: x
  kernel:
    let:
      shape: out.shape
    expr: x.reshape(shape)
  view: (x -> out)
  inplace: (x -> out)
  reference: np.expand_dims(x, axis)
  backward: unsqueeze_grad

- op: expand
  doc: >-
    A view of x broadcast to a shape, in which -1 keeps a size. Its elements share
    memory, so it cannot be changed in place.
  args: (Tensor x, IntArray shape = {})
  output: Tensor(out)
  roles:
    shape: expanded_shape(x)
  infer_meta:
    shape: -> out[*shape]
    dtype: x
  kernel:
    let:
      spread: kernels.broadcaster(xp, x, shape)
    expr: spread(x)
  view: (x -> out)
  primitive: broadcast_p
  reference: np.where(np.ones(shape, bool), x, x)
  backward: expand_grad

- op: tile
  doc: x repeated along each axis. Shorter lists of counts and of axes align at the last.
  args: (Tensor x, IntArray repeat_times = {})
  output: Tensor(out)
  roles:
    repeat_times: repeats(x)
  formula:
    single, repeated, joined: rules.tiling(x.shape, repeat_times)
    out: reshape(expand(reshape(x, single), repeated), joined)
  infer_meta:
    shape: -> out[*rules.tiling(x.shape, repeat_times)[2]]
    dtype: x
  kernel:
    let:
      single, repeated, joined: rules.tiling(x.shape, repeat_times)
    expr: kernels.filled(xp, repeated, x.reshape(single), x.dtype).reshape(joined)
    fresh: true
  reference: np.tile(x, repeat_times)
  backward: tile_grad

- op: concat
  doc: The tensors joined along an existing axis.
  args: (Tensor[] x, Scalar axis = 0)
  output: Tensor(out)
  roles:
    axis: axis_of(x)
  infer_meta:
    shape: -> out[*rules.joined(x, axis)]
    dtype: promote(x)
  kernel:
    expr: xp.concatenate(x, axis)
  primitive: concat_p
  reference: references.end_to_end(x, axis)
  backward: concat_grad

- op: split
  doc: Copies of consecutive parts of x along an axis. One of `sections` may be -1, for the rest.
  args: (Tensor x, IntArray sections, Scalar(int) axis = 0)
  output: Tensor[](out){sections.size()}
  roles:
    axis: axis_of(x)
  formula: >-
    [strided_slice(x, axis, start, end, 1) for start, end in rules.parts(x.shape, sections, axis)]
  infer_meta:
    func: split_meta
  kernel:
    let:
      keys: "[rules.key([axis], [a], [b], [1]) for a, b in rules.parts(x.shape, sections, axis)]"
    expr: "[x[key].copy() for key in keys]"
    fresh: true
  reference: >-
    np.split(x, np.cumsum([x.shape[axis] - sum(sections) - 1 if n < 0 else n for n in sections], dtype=int), axis)[:-1]
  backward: split_grad

- op: strided_slice
  doc: A view of `starts[i]:ends[i]:strides[i]` on each axis `axes[i]`, as Python slices.
  args: (Tensor x, int[] axes, IntArray starts, IntArray ends, IntArray strides)
  output: Tensor(out)
  roles:
    axes: axes_of(x)
  infer_meta:
    shape: -> out[*rules.sliced(x.shape, axes, starts, ends, strides)]
    dtype: x
  kernel:
    let:
      key: rules.key(axes, starts, ends, strides)
    expr: x[key]
  view: (x -> out)
  primitive: slice_p
  reference: x.ravel()[references.sliced_positions(x.shape, axes, starts, ends, strides)]
  samples:
    - { x: "rng.normal(size=(5, 4))", axes: "[1, 0]", starts: "[-1, 1]", ends: "[-9, 9]", strides: "[-2, 3]" }
  backward: strided_slice_grad

- op: slice
  doc: >-
    A view of `starts[i]:ends[i]` on each axis `axes[i]`, without the axes in
    `decrease_axis`, which must be left with size one. `infer_flags` tells Paddle which
    bounds were tensors (-1) and which were not (1); either gives the same result.
  args: (Tensor input, int64_t[] axes, IntArray starts, IntArray ends, int64_t[] infer_flags = {}, int64_t[] decrease_axis = {})
  output: Tensor(out)
  roles:
    axes: axes_of(input)
    decrease_axis: axes_of(input)
  check: all(flag in (-1, 1) for flag in infer_flags)
  formula:
    part: strided_slice(input, axes, starts, ends, [1] * len(axes))
    out: reshape(part, rules.decreased(part.shape, decrease_axis)) if decrease_axis else part
  infer_meta:
    shape: -> out[*rules.decreased(rules.sliced(input.shape, axes, starts, ends, [1] * len(axes)), decrease_axis)]
    dtype: input
  kernel:
    let:
      key: rules.key(axes, starts, ends, [1] * len(axes))
    expr: input[key].squeeze(decrease_axis) if decrease_axis else input[key]
  view: (input -> out)
  reference: >-
    input.ravel()[references.sliced_positions(input.shape, axes, starts, ends)].squeeze(decrease_axis)
  samples:
    - { input: "rng.normal(size=(3, 4))", axes: "[0, 1]", starts: "[-2, 1]", ends: "[2, 9]", decrease_axis: "[0]" }
  backward: slice_grad

- op: select
  doc: A view of x at one position of an axis, without that axis.
  args: (Tensor x, int axis, int index)
  output: Tensor(out)
  roles:
    axis: axis_of(x)
  formula:
    start: rules.position(x.shape, axis, index)
    out: slice(x, axis, start, start + 1, [], axis)
  infer_meta:
    shape: -> out[*rules.selected(x.shape, axis, index)]
    dtype: x
  kernel:
    let:
      key: (*[slice(None)] * axis, index, ...)
    expr: x[key]
  view: (x -> out)
  reference: np.take(x, index, axis)
  backward: select_grad

- op: slice_scatter
  doc: A copy of x with `value` in the place that `strided_slice` would view.
  args: (Tensor x, Tensor value, int[] axes, IntArray starts, IntArray ends, IntArray strides)
  output: Tensor(out)
  roles:
    axes: axes_of(x)
  infer_meta:
    shape: -> out[*rules.scattered(x.shape, value.shape, rules.sliced(x.shape, axes, starts, ends, strides))]
    dtype: promote(x, value)
  kernel:
    let:
      key: rules.key(axes, starts, ends, strides)
    expr: kernels.assigned(x, key, value)
    fresh: true
  batch:
    placed: rules.padded_batch(value, x.ndim)
    out: slice_scatter(rules.full_batch(x, value), placed, [axis + 1 for axis in axes], starts, ends, strides)
  primitive: slice_scatter_p
  reference: references.stored(x, references.sliced_positions(x.shape, axes, starts, ends, strides), value)
  samples:
    - { x: "rng.normal(size=(5, 4))", axes: "[1, 0]", starts: "[-1, 1]", ends: "[-9, 9]", strides: "[-2, 3]", value: "rng.normal(size=(2, 2))" }
  backward: slice_scatter_grad

# --- Indexing ---

- op: index_get
  doc: "`x[tuple(indices)]`: the indices broadcast together, and pick along the leading axes."
  args: (Tensor x, Tensor[] indices)
  output: Tensor(out)
  dtypes:
    indices: int
  infer_meta:
    shape: -> out[*rules.picked(x.shape, indices)]
    dtype: x
  kernel:
    expr: x[kernels.checked(xp, x, indices)]
  no_gradient: indices
  batch: index_get(x, rules.batch_indices(x, indices))
  primitive: gather_p
  reference: x.ravel()[references.indexed_positions(x.shape, indices)]
  samples:
    - { x: "rng.normal(size=(3, 4, 2))", indices: "[np.array([[-1], [0]]), np.array([3, -4, 3])]" }
  backward: index_get_grad

- op: index_set
  doc: >-
    A copy of x with `value` stored at, or with `accumulate` added to, `x[tuple(indices)]`.
    Where a position is stored to twice, the last value stays and gets the gradient.
  args: (Tensor x, Tensor[] indices, Tensor value, bool accumulate = false)
  output: Tensor(out)
  dtypes:
    indices: int
  infer_meta:
    shape: -> out[*rules.scattered(x.shape, value.shape, rules.picked(x.shape, indices))]
    dtype: promote(x, value)
  kernel:
    expr: kernels.put(xp, x, indices, value, accumulate)
    fresh: true
  method: false
  no_gradient: indices
  batch:
    whole: rules.full_batch(x, value, *indices)
    keys: rules.batch_indices(whole, indices)
    placed: rules.padded_batch(value, keys[0].ndim + x.ndim - len(keys))
    out: index_set(whole, keys, placed, accumulate)
  primitive: scatter_p
  reference: references.stored(x, references.indexed_positions(x.shape, indices), value, accumulate)
  samples:
    - { x: "rng.normal(size=(3, 2))", indices: "[np.array([2, 0, -1])]", value: "rng.normal(size=(3, 2))" }
  backward: index_set_grad

- op: index_put
  doc: "`index_set`, in which a boolean mask stands for the positions where it holds."
  args: (Tensor x, Tensor[] indices, Tensor value, bool accumulate = false)
  output: Tensor(out)
  dtypes:
    indices: [bool, int]
  formula: index_set(x, rules.unmasked(x.shape, indices), value, accumulate)
  infer_meta:
    cast: promote(x, value)
  inplace: (x -> out)
  no_gradient: indices
  reference: references.stored_at(x, indices, value, accumulate)
  samples:
    - { x: "rng.normal(size=(2, 3))", indices: "[np.eye(2, 3) > 0]", value: "rng.normal(size=2)" }
    - { x: "rng.normal(size=(3, 3))", indices: "[np.array([2, 2]), np.arange(3) > 0]", value: "rng.normal(size=())" }

- op: nonzero
  doc: One row for each element that is not zero, holding its index, in row-major order.
  args: (Tensor condition)
  output: Tensor(out)
  infer_meta:
    shape: -> out[unknown(), condition.ndim]
    dtype: int64
  kernel:
    expr: xp.argwhere(condition)
  no_gradient: condition
  primitive: nonzero_p
  reference: >-
    np.array([at for at in np.ndindex(condition.shape) if condition[at] != 0], int)
    .reshape(np.count_nonzero(condition), condition.ndim)

# --- Linear algebra ---

- op: matmul
  doc: >-
    The matrix product over the last two axes; the others broadcast. A vector counts as
    a row on the left and as a column on the right, and is not transposed.
  args: (Tensor x, Tensor y, bool transpose_x = false, bool transpose_y = false)
  output: Tensor(out)
  dtypes: [int, float, complex]
  accumulate: true
  infer_meta:
    shape: -> out[*rules.multiplied(x.shape, y.shape, transpose_x, transpose_y)]
    dtype: promote(x, y)
  kernel:
    let:
      product: kernels.multiplier(xp, x, y, transpose_x, transpose_y)
    expr: product(x, y)
    fresh: true
  operator: matmul
  batch: rules.batch_product(x, y, transpose_x, transpose_y)
  primitive: matmul_p
  reference: >-
    np.einsum(("k" if x.ndim == 1 else "...ki" if transpose_x else "...ik") + ","
    + ("k" if y.ndim == 1 else "...jk" if transpose_y else "...kj"), x, y)
  backward: matmul_grad
