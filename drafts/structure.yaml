# --- Reductions and scans ---

- op: min
  doc: >-
    The smallest element over some axes, or over all; NaN if one is NaN. Tied elements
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
    expr: x.min(axis, None, keepdim)
    fresh: true
  primitive: min_p
  reference: >-
    np.apply_over_axes(lambda a, at: np.where(np.isnan(a).any(at, keepdims=True), nan,
    np.sort(a, at).take([0], at)).astype(a.dtype) if a.dtype.kind == "f" else np.sort(a, at).take([0], at), x, axis)
    .squeeze(() if keepdim else axis)
  backward: min_grad

- backward_op: min_grad
  forward: min
  args: (Tensor x, Tensor out, Tensor out_grad, IntArray axis = {}, bool keepdim = false, bool reduce_all = false)
  formula: rules.shared_by_ties(x, out, out_grad, range(x.ndim) if reduce_all else axis)

- op: any
  doc: Whether some element is not zero, over some axes or over all.
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  roles:
    axis: reduced_axes(x)
  formula: sum(cast(x, "bool"), axis, keepdim=keepdim) > 0
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: bool
  kernel:
    expr: x.any(axis, keepdims=keepdim)
    fresh: true
  reference: np.count_nonzero(x, axis, keepdims=keepdim) > 0

- op: all
  doc: Whether no element is zero, over some axes or over all.
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  roles:
    axis: reduced_axes(x)
  formula: sum(~cast(x, "bool"), axis, keepdim=keepdim) == 0
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: bool
  kernel:
    expr: x.all(axis, keepdims=keepdim)
    fresh: true
  reference: np.count_nonzero(x == 0, axis, keepdims=keepdim) == 0

- op: product
  doc: The product over some axes, or over all. Booleans and integers give `int64`.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  roles:
    axis: reduced_axes(x)
  accumulate: true
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, axis, keepdim)]
    dtype: summed(x)
  kernel:
    let:
      total: out.dtype
    expr: xp.multiply.reduce(x, axis, total, None, keepdim)
  method: false
  primitive: prod_p
  reference: >-
    np.asarray(np.prod(x.astype(summed(x.dtype)).astype("O"), axis, keepdims=keepdim), summed(x.dtype))
  backward: product_grad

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

- op: prod
  doc: >-
    The product over some axes, or over all. Booleans and integers give `int64`, where
    Paddle keeps their dtype. The gradient is exact at zeros, where Paddle's is NaN.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false, bool reduce_all = false)
  output: Tensor(out)
  accumulate: true
  formula: product(x, rules.axes_or_all(x.shape, axis, reduce_all), keepdim)
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, rules.axes_or_all(x.shape, axis, reduce_all), keepdim)]
    dtype: summed(x)
  kernel:
    let:
      axes, total: rules.axes_or_all(x.shape, axis, reduce_all), out.dtype
    expr: xp.multiply.reduce(x, axes, total, None, keepdim)
  reference: >-
    np.asarray(np.prod(x.astype(summed(x.dtype)).astype("O"), tuple(axis) if axis and x.ndim and not reduce_all else None,
    keepdims=keepdim), summed(x.dtype))

- op: first_max
  doc: The position along an axis of the first NaN, or else of the first largest element.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  check: rules.length(x.shape, axis) > 0
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, [axis], False)]
    dtype: int64
  accumulate: true
  kernel:
    expr: x.argmax(axis if x.ndim else None)
    fresh: true
  method: false
  primitive: argmax_p
  reference: >-
    np.lexsort((-np.unique(x, return_inverse=True)[1].reshape(x.shape or 1),), axis).take(0, axis)

- op: argmax
  doc: >-
    The position of the first largest element along an axis, or with `flatten` in all of
    x. NaN counts as the largest.
  args: (Tensor x, Scalar(int64_t) axis = -1, bool keepdims = false, bool flatten = false, DataType dtype = DataType::INT64)
  output: Tensor(out)
  dtypes: [bool, int, float]
  check: rules.indexes(dtype, x.size if flatten else rules.length(x.shape, axis))
  accumulate: true
  formula:
    found: first_max(reshape(x, [x.size]), 0) if flatten else first_max(x, axis)
    out: reshape(found, rules.searched(x.shape, axis, keepdims, flatten)).to(dtype=dtype)
  infer_meta:
    shape: -> out[*rules.searched(x.shape, axis, keepdims, flatten)]
    dtype: dtype
  kernel:
    let:
      along: None if flatten or not x.ndim else axis
    expr: x.argmax(along, keepdims=keepdims)
    open_dtype: true
    fresh: true
  reference: >-
    np.argmax((x == np.max(x, None if flatten else axis, keepdims=True)) | (x != x),
    None if flatten or not x.ndim else axis, keepdims=keepdims)

- op: running_sum
  doc: The sum of each element and those before it. Booleans and integers give `int64`.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  roles:
    axis: axis_of(x)
  accumulate: true
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: summed(x)
  kernel:
    let:
      scan: kernels.scanner(xp, "sum", x, out, axis)
    expr: scan(x)
    fresh: true
  method: false
  primitive: cumsum_p
  reference: >-
    np.moveaxis(np.tensordot(np.tri(x.shape[axis], dtype=summed(x.dtype)), x, (1, axis)), 0, axis) if x.ndim else x
  backward: running_sum_grad

- backward_op: running_sum_grad
  forward: running_sum
  formula:
    x_grad: cumsum(out_grad, axis, reverse=True)

- op: cumsum
  doc: >-
    Running sums along an axis, or with `flatten` over all of x. `exclusive` leaves out
    each element itself, and `reverse` starts from the end. Booleans and integers give
    `int64`, where Paddle keeps their dtype.
  args: (Tensor x, Scalar axis = -1, bool flatten = false, bool exclusive = false, bool reverse = false)
  output: Tensor(out)
  accumulate: true
  formula:
    line, at: rules.scan_input(x, axis, flatten, exclusive, reverse, 0)
    out: flip(running_sum(line, at), at) if reverse else running_sum(line, at)
  infer_meta:
    shape: -> out[*rules.scanned(x.shape, axis, flatten)]
    dtype: summed(x)
  kernel:
    let:
      scan: kernels.scanner(xp, "sum", x, out, axis, exclusive, reverse)
    expr: scan(x)
    fresh: true
  inplace: (x -> out)
  reference: >-
    (lambda a: np.moveaxis(np.tensordot(np.tri(a.shape[axis], k=-exclusive, dtype=summed(x.dtype)), a,
    (1 - reverse, axis)), 0, axis))(x.ravel() if flatten or not x.ndim else x).reshape(x.size if flatten else x.shape)

- op: running_product
  doc: The product of each element and those before it. Booleans and integers give `int64`.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  roles:
    axis: axis_of(x)
  accumulate: true
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: summed(x)
  kernel:
    let:
      scan: kernels.scanner(xp, "product", x, out, axis)
    expr: scan(x)
    fresh: true
  method: false
  primitive: cumprod_p
  reference: >-
    np.moveaxis(np.where(np.tri(x.shape[axis], dtype=bool), np.moveaxis(x, axis, -1)[..., None, :], 1)
    .prod(-1, summed(x.dtype)), -1, axis) if x.ndim else x
  backward: running_product_grad

- backward_op: running_product_grad
  forward: running_product
  formula:
    factors: rules.conjugate(x.to(dtype=widened(x.dtype)))
    x_grad: cumprod(factors, axis, True) * rules.carried_back(factors, out_grad, axis)

- op: cumprod
  doc: >-
    Running products along an axis. `exclusive` leaves out each element itself, and
    `reverse` starts from the end. Booleans and integers give `int64`, where Paddle keeps
    their dtype. Gradients of every order are exact at zeros.
  args: (Tensor x, int dim = -1, bool exclusive = false, bool reverse = false)
  output: Tensor(out)
  roles:
    dim: axis_of(x)
  accumulate: true
  formula:
    line, at: rules.scan_input(x, dim, False, exclusive, reverse, 1)
    out: flip(running_product(line, at), at) if reverse else running_product(line, at)
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: summed(x)
  kernel:
    let:
      scan: kernels.scanner(xp, "product", x, out, dim, exclusive, reverse)
    expr: scan(x)
    fresh: true
  inplace: (x -> out)
  reference: >-
    np.moveaxis(np.where(np.tri((x.shape or [1])[dim], k=-exclusive, dtype=bool).transpose(int(reverse), 1 - reverse),
    np.moveaxis(np.atleast_1d(x), dim, -1)[..., None, :], 1).prod(-1, summed(x.dtype)), -1, dim).reshape(x.shape)

- op: recurrence
  doc: >-
    `out[i] = factor[i] * out[i - 1] + term[i]` along an axis, from `out[0] = term[0]`.
    Its gradient is a recurrence too, which lets scans be differentiated without dividing.
  args: (Tensor factor, Tensor term, int axis = -1)
  output: Tensor(out)
  dtypes: [float, complex]
  roles:
    axis: axis_of(term)
  accumulate: true
  infer_meta:
    shape: factor[*sizes], term[*sizes] -> out[*sizes]
    dtype: promote(factor, term)
  kernel:
    expr: kernels.recur(xp, factor, term, axis)
    fresh: true
  method: false
  primitive: recurrence_p
  reference: >-
    np.stack([sum(term.take(j, axis) * factor.take(np.arange(j + 1, i + 1), axis).prod(axis) for j in range(i + 1))
    for i in range(term.shape[axis])], axis) if term.ndim and term.size else term
  backward: recurrence_grad

- backward_op: recurrence_grad
  forward: recurrence
  formula:
    term_grad: rules.carried_back(rules.conjugate(factor), out_grad, axis)
    factor_grad: term_grad * rules.conjugate(rules.delayed(out, axis, 0))

- op: logsumexp
  doc: >-
    `log(sum(exp(x)))` over some axes, or over all, without overflow. Over no elements it
    is minus infinity.
  args: (Tensor x, int[] axis = {0}, bool keepdim = false, bool reduce_all = false)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula:
    axes: rules.axes_or_all(x.shape, axis, reduce_all)
    peak: stop_gradient(sum(x, axes, keepdim=True) if surely(x.size == 0) else max(x, axes, True))
    shift: where(abs(peak) == inf, 0, peak)
    out: reshape(log(sum(exp(x - shift), axes, keepdim=True)) + shift, rules.reduced(x.shape, axes, keepdim))
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, rules.axes_or_all(x.shape, axis, reduce_all), keepdim)]
    dtype: floating(x)
  kernel:
    let:
      total: kernels.log_summer(xp, x, rules.axes_or_all(x.shape, axis, reduce_all), out)
    expr: total(x)
    fresh: true
  reference: >-
    np.logaddexp.reduce(x, tuple(axis) if axis and x.ndim and not reduce_all else None, keepdims=keepdim)

# --- Creation ---

- op: zeros
  doc: A tensor of zeros.
  args: (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  formula: full(shape, 0.0, dtype, place)
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or float32
  kernel:
    let:
      kind: out.dtype
    expr: xp.zeros(shape, kind)
    fresh: true
  reference: np.full(shape, 0, dtype)

- op: ones
  doc: A tensor of ones.
  args: (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  formula: full(shape, 1.0, dtype, place)
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or float32
  kernel:
    let:
      kind: out.dtype
    expr: kernels.filled(xp, shape, 1, kind)
    fresh: true
  reference: np.ones(shape, dtype)

- op: ones_like
  doc: Ones in the shape of x.
  args: (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  formula: full_like(x, 1, dtype, place)
  infer_meta:
    shape: x[...] -> out[...]
    dtype: dtype or x
  kernel:
    let:
      sizes, kind: out.shape, out.dtype
    expr: kernels.filled(xp, sizes, 1, kind)
    fresh: true
  no_need_buffer: x
  method: false
  reference: np.ones_like(x, dtype)

- op: arange
  doc: >-
    `start`, `start + step` and so on, up to but without `end`. The dtype is `int64` for
    integers and `float32` otherwise, unless given. The length depends on the values;
    `iota` counts up to a size that is known.
  args: (Tensor start, Tensor end, Tensor step, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  dtypes:
    start: [int, float]
    end: [int, float]
    step: [int, float]
  check: start.size == end.size == step.size == 1
  infer_meta:
    shape: -> out[unknown()]
    dtype: dtype or rules.counted(start, end, step)
  kernel:
    expr: kernels.steps(xp, start.item(), end.item(), step.item(), out.dtype)
    host: [start, end, step]
    fresh: true
  no_gradient: [start, end, step]
  method: false
  reference: np.arange(start.item(), end.item(), step.item()).astype(dtype)
  samples:
    - { start: np.array(0), end: np.array(5), step: np.array(1) }
    - { start: "np.array([1.5])", end: "np.array([-1.0])", step: "np.array([-0.25])" }
    - { start: np.array(3), end: np.array(1), step: np.array(2) }

- op: eye
  doc: A matrix with ones on the diagonal and zeros elsewhere; square if `num_columns` is -1.
  args: (Scalar num_rows, Scalar num_columns = -1, DataType dtype = DataType::FLOAT32, Place place = {})
  output: Tensor(out)
  formula: cast(rules.diagonals(rules.matrix(num_rows, num_columns), place) == 0, dtype or float32)
  infer_meta:
    shape: -> out[*rules.matrix(num_rows, num_columns)]
    dtype: dtype or float32
  kernel:
    let:
      rows, columns, kind: out.shape[0], out.shape[1], out.dtype
    expr: xp.eye(rows, columns, 0, kind)
    fresh: true
  reference: >-
    np.equal.outer(np.arange(num_rows), np.arange(num_rows if num_columns == -1 else num_columns))
  samples:
    - { num_rows: 3 }
    - { num_rows: 2, num_columns: 4 }
    - { num_rows: 0, num_columns: 2 }

- op: one_hot
  doc: A new last axis of `float32`, with a one at the position that x gives, from zero.
  args: (Tensor x, Scalar(int) num_classes)
  output: Tensor(out)
  dtypes: [int]
  check: num_classes >= 0
  formula:
    classes: iota([num_classes], int64, x.device)
    # Looking each class up is what refuses one that is out of range.
    known: index_get(classes, [rules.unwrapped(x, num_classes)])
    out: cast(unsqueeze(known, -1) == classes, float32)
  infer_meta:
    shape: x[...] -> out[..., num_classes]
    dtype: float32
  kernel:
    expr: kernels.marked(xp, x, num_classes)
    fresh: true
  reference: np.identity(num_classes)[x]
  samples:
    - { x: "rng.integers(0, 4, (2, 3))", num_classes: 4 }
    - { x: np.array(1), num_classes: 2 }
    - { x: "np.zeros(0, int)", num_classes: 3 }

# --- Shape ---

- op: stack
  doc: Tensors of one shape, joined along a new axis.
  args: (Tensor[] x, int axis = 0)
  output: Tensor(out)
  roles:
    axis: new_axis(x)
  formula: concat([unsqueeze(part, axis) for part in x], axis)
  infer_meta:
    shape: -> out[*rules.stacked(x, axis)]
    dtype: promote(x)
  kernel:
    let:
      key: (*[slice(None)] * axis, None)
    expr: xp.concatenate([part[key] for part in x], axis)
    fresh: true
  reference: np.moveaxis(np.array(x), 0, axis)
  backward: stack_grad

- backward_op: stack_grad
  forward: stack
  args: (Tensor[] x, Tensor out_grad, int axis)
  formula: "[select(out_grad, axis, at) for at in range(len(x))]"

- op: flatten
  doc: >-
    A view of x with the axes from `start_axis` to `stop_axis` merged. The defaults are
    those of Paddle's op, which merge nothing; `flatten(x, 0, -1)` gives a vector.
  args: (Tensor x, int start_axis = 1, int stop_axis = 1)
  output: Tensor(out)
  roles:
    start_axis: axis_of(x)
    stop_axis: axis_of(x)
  check: start_axis <= stop_axis
  formula: reshape(x, rules.merged(x.shape, start_axis, stop_axis))
  infer_meta:
    shape: -> out[*rules.merged(x.shape, start_axis, stop_axis)]
    dtype: x
  kernel:
    let:
      sizes: out.shape
    expr: x.reshape(sizes)
  view: (x -> out)
  inplace: (x -> out)
  reference: >-
    np.resize(x, (*x.shape[:start_axis], math.prod(x.shape[start_axis : stop_axis + 1]), *x.shape[stop_axis + 1 :]))
  backward: flatten_grad

- backward_op: flatten_grad
  forward: flatten
  args: (Tensor x, Tensor out_grad)
  formula: reshape(out_grad, x.shape)

- op: flip
  doc: A copy of x with the order reversed along each of the given axes.
  args: (Tensor x, int[] axis)
  output: Tensor(out)
  roles:
    axis: axes_of(x)
  formula: strided_slice(x, axis, *rules.backwards(axis))
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: x
  kernel:
    let:
      key: rules.key(axis, *rules.backwards(axis))
    expr: x[key].copy()
    fresh: true
  reference: np.flip(x, axis)
  backward: flip_grad

- backward_op: flip_grad
  forward: flip
  args: (Tensor out_grad, int[] axis)
  formula: flip(out_grad, axis)

- op: pad
  doc: >-
    x with `pad_value` around it. `paddings` holds the amounts before and after the first
    axis, then the second, and so on for every axis.
  args: (Tensor x, int[] paddings, Scalar pad_value = 0)
  output: Tensor(out)
  check: rules.holds(x.dtype, pad_value)
  formula:
    frame: full(rules.framed(x.shape, paddings), pad_value, x.dtype, x.device)
    out: slice_scatter(frame, x, *rules.interior(x.shape, paddings))
  infer_meta:
    shape: -> out[*rules.framed(x.shape, paddings)]
    dtype: x
  kernel:
    let:
      sizes, key: out.shape, rules.key(*rules.interior(x.shape, paddings))
    expr: kernels.surrounded(xp, x, sizes, key, pad_value)
    fresh: true
  reference: np.pad(x, np.reshape(paddings, (-1, 2)), constant_values=pad_value) if x.ndim else x
  samples:
    - { x: "rng.normal(size=(2, 3))", paddings: "[1, 0, 2, 1]", pad_value: 2 }
    - { x: "rng.normal(size=(0,))", paddings: "[1, 2]" }
    - { x: "rng.normal(size=())", paddings: "[]" }
  backward: pad_grad

- backward_op: pad_grad
  forward: pad
  args: (Tensor x, Tensor out_grad, int[] paddings, Scalar pad_value)
  formula: strided_slice(out_grad, *rules.interior(x.shape, paddings))

- op: tril
  doc: x with zeros above a diagonal of its last two axes. Positive diagonals lie higher.
  args: (Tensor x, int diagonal = 0)
  output: Tensor(out)
  formula: where(rules.diagonals(x.shape, x.device) <= diagonal, x, False)
  infer_meta:
    shape: x[..., n, m] -> out[..., n, m]
    dtype: x
  kernel:
    let:
      lower, zero: kernels.lower_triangle(xp, x.shape, diagonal), xp.zeros((), x.dtype)
    expr: xp.where(lower, x, zero)
    fresh: true
  inplace: (x -> out)
  reference: np.tril(x, diagonal)
  backward: tril_grad

- backward_op: tril_grad
  forward: tril
  args: (Tensor out_grad, int diagonal)
  formula: tril(out_grad, diagonal)

- op: triu
  doc: x with zeros below a diagonal of its last two axes. Positive diagonals lie higher.
  args: (Tensor x, int diagonal = 0)
  output: Tensor(out)
  formula: where(rules.diagonals(x.shape, x.device) >= diagonal, x, False)
  infer_meta:
    shape: x[..., n, m] -> out[..., n, m]
    dtype: x
  kernel:
    let:
      lower, zero: kernels.lower_triangle(xp, x.shape, diagonal - 1), xp.zeros((), x.dtype)
    expr: xp.where(lower, zero, x)
    fresh: true
  inplace: (x -> out)
  reference: np.triu(x, diagonal)
  backward: triu_grad

- backward_op: triu_grad
  forward: triu
  args: (Tensor out_grad, int diagonal)
  formula: triu(out_grad, diagonal)

- op: diagonal
  doc: >-
    A copy of the elements whose position on `axis2` is `offset` more than on `axis1`,
    as a last axis that replaces those two.
  args: (Tensor x, int offset = 0, int axis1 = 0, int axis2 = 1)
  output: Tensor(out)
  roles:
    axis1: axis_of(x)
    axis2: axis_of(x)
  check: axis1 != axis2
  formula:
    steps: iota([rules.diagonal_length(x.shape[axis1], x.shape[axis2], offset)], int64, x.device)
    line: index_get(rules.in_front(x, [axis1, axis2]), [steps + max(-offset, 0), steps + max(offset, 0)])
    out: transpose(line, [*range(1, line.ndim), 0])
  infer_meta:
    shape: >-
      -> out[*rules.reduced(x.shape, [axis1, axis2], False),
      rules.diagonal_length(x.shape[axis1], x.shape[axis2], offset)]
    dtype: x
  kernel:
    expr: x.diagonal(offset, axis1, axis2).copy()
    fresh: true
  reference: >-
    np.moveaxis(x, (axis1, axis2), (-2, -1))[..., np.eye(x.shape[axis1], x.shape[axis2], offset, bool)]

- op: diag_embed
  doc: >-
    Square matrices, on the axes `dim1` and `dim2` of the result, with the last axis of
    the input on the diagonal `offset` and zeros elsewhere. Unlike Paddle's op, it has a
    gradient.
  args: (Tensor input, int offset = 0, int dim1 = -2, int dim2 = -1)
  output: Tensor(out)
  roles:
    dim1: new_axis(input)
    dim2: new_axis(input)
  check: dim1 != dim2
  formula:
    line: pad(input, [0] * (2 * input.ndim - 1) + [abs(offset)]) if offset else input
    chosen: rules.diagonals(line.shape[-1:] * 2, input.device) == offset
    planes: where(chosen, unsqueeze(line, -1 if offset > 0 else -2), False)
    out: transpose(planes, rules.inverse(rules.last(planes.shape, [dim1, dim2])[0]))
  infer_meta:
    shape: input[*rest, n] -> out[*rules.embedded(rest, n + abs(offset), dim1, dim2)]
    dtype: input
  kernel:
    let:
      embed: kernels.embedder(xp, input, offset, rules.last(out.shape, [dim1, dim2])[0])
    expr: embed(input)
    fresh: true
  reference: >-
    np.moveaxis(np.array([np.diag(input[at], offset) for at in np.ndindex(input.shape[:-1])], input.dtype)
    .reshape(*input.shape[:-1], *[input.shape[-1] + abs(offset)] * 2), (-2, -1), (dim1, dim2))
  backward: diag_embed_grad

- backward_op: diag_embed_grad
  forward: diag_embed
  formula:
    input_grad: diagonal(out_grad, offset, dim1, dim2)

# --- Indexing ---

- op: index_select
  doc: >-
    The slices of x at `index` along an axis. The axes of `index` take the place of that
    one; Paddle accepts only a vector. A negative index counts from the end.
  args: (Tensor x, Tensor index, int axis = 0)
  output: Tensor(out)
  dtypes:
    index: int
  roles:
    axis: axis_of(x)
  check: x.ndim > 0
  formula: rules.in_place_of(index_get(rules.in_front(x, [axis]), [index]), index.ndim, axis)
  infer_meta:
    shape: -> out[*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]]
    dtype: x
  kernel:
    let:
      take: kernels.taker(xp, x, index, axis)
    expr: take(x, index, axis)
    fresh: true
  no_gradient: index
  reference: x[(*[slice(None)] * axis, index)]
  samples: &selections
    - { x: "rng.normal(size=(4, 3))", index: "np.array([3, 0, -1, 0])" }
    - { x: "rng.normal(size=(2, 4, 3))", index: "np.array([[1], [1], [2]])", axis: 1 }
    - { x: "rng.normal(size=(2, 3))", index: np.array(2), axis: -1 }
    - { x: "rng.normal(size=(2, 3))", index: "np.zeros(0, int)" }
  backward: index_select_grad

- backward_op: index_select_grad
  forward: index_select
  args: (Tensor x, Tensor index, Tensor out_grad, int axis)
  formula: index_add(rules.zeros(x.shape, out_grad), index, out_grad, axis)

- op: index_add
  doc: A copy of x with `add_value` added to the slices that `index_select` would read.
  args: (Tensor x, Tensor index, Tensor add_value, int axis = 0)
  output: Tensor(out)
  dtypes:
    index: int
  roles:
    axis: axis_of(x)
  check:
    - x.ndim > 0
    - rules.same_shape(add_value.shape, x.shape[:axis] + index.shape + x.shape[axis + 1 :])
  formula:
    values: rules.in_front(add_value, range(axis, axis + index.ndim))
    out: rules.in_place_of(index_put(rules.in_front(x, [axis]), [index], values, True), 1, axis)
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: promote(x, add_value)
  inplace: (x -> out)
  no_gradient: index
  reference: >-
    x + np.moveaxis(np.tensordot(np.identity(x.shape[axis], x.dtype)[index], add_value,
    (range(index.ndim), range(axis, axis + index.ndim))), 0, axis)
  samples:
    - { x: "rng.normal(size=(4, 3))", index: "np.array([3, 0, -1])", add_value: "rng.normal(size=(3, 3))" }
    - { x: "rng.normal(size=(2, 3))", index: "np.array([[1, 1]])", add_value: "rng.normal(size=(2, 1, 2))", axis: 1 }
    - { x: "rng.normal(size=(2,))", index: "np.zeros(0, int)", add_value: np.zeros(0) }

- op: gather
  doc: "`index_select` for one index, a vector, or a column, which counts as a vector."
  args: (Tensor x, Tensor index, Scalar axis = 0)
  output: Tensor(out)
  dtypes:
    index: int
  roles:
    axis: axis_of(x)
  check: x.ndim > 0
  formula: index_select(x, reshape(index, rules.listed(index.shape)), axis)
  infer_meta:
    shape: -> out[*x.shape[:axis], *rules.listed(index.shape), *x.shape[axis + 1 :]]
    dtype: x
  kernel:
    let:
      take, is_column: kernels.taker(xp, x, index, axis), index.ndim == 2
    expr: take(x, index[:, 0] if is_column else index, axis)
    fresh: true
  no_gradient: index
  reference: x[(*[slice(None)] * axis, index.reshape(index.shape[:1]))]
  samples: *selections
  backward: gather_grad

- backward_op: gather_grad
  forward: gather
  args: (Tensor x, Tensor index, Tensor out_grad, Scalar axis = 0)
  formula: index_add(rules.zeros(x.shape, out_grad), reshape(index, index.shape[:1]), out_grad, axis)

- op: take_along_axis
  doc: >-
    For each element of `indices`, the element of `arr` at the same position, except on
    `axis`, where the index says. Nothing broadcasts: on the other axes `indices` is at
    most as long as `arr`. A negative index counts from the end.
  args: (Tensor arr, Tensor indices, int axis)
  output: Tensor(out)
  dtypes:
    indices: int
  roles:
    axis: axis_of(arr)
  formula: index_get(reshape(arr, arr.shape or (1,)), rules.grid(indices, axis))
  infer_meta:
    shape: -> out[*rules.taken(arr.shape, indices.shape, axis)]
    dtype: arr
  kernel:
    let:
      take: kernels.taker_along(xp, arr, indices, axis)
    expr: take(arr, indices)
    fresh: true
  no_gradient: indices
  reference: >-
    np.array([arr[(*at[:axis], indices[at], *at[axis + 1 :])[: arr.ndim]] for at in np.ndindex(indices.shape)],
    arr.dtype).reshape(indices.shape)
  samples:
    - { arr: "rng.normal(size=(3, 4))", indices: "rng.integers(-4, 4, (3, 5))", axis: 1 }
    - { arr: "rng.normal(size=(3, 4, 2))", indices: "rng.integers(0, 3, (4, 2, 1))", axis: 0 }
    - { arr: "rng.normal(size=())", indices: np.array(0), axis: 0 }
    - { arr: "rng.normal(size=(2, 3))", indices: "np.zeros((2, 0), int)", axis: -1 }
  backward: take_along_axis_grad

- backward_op: take_along_axis_grad
  forward: take_along_axis
  args: (Tensor arr, Tensor indices, Tensor out_grad, int axis)
  formula: >-
    reshape(index_put(rules.zeros(arr.shape or (1,), out_grad), rules.grid(indices, axis), out_grad, True), arr.shape)

- op: embedding
  doc: >-
    The row of `weight` for each id in x, counted from zero. The id `padding_idx`, unless
    that is -1, gives zeros and no gradient. `sparse` asks for a kind of gradient that
    only Paddle has, and is refused.
  args: (Tensor x, Tensor weight, int64_t padding_idx = -1, bool sparse = false)
  output: Tensor(out)
  dtypes:
    x: int
  check:
    - not sparse
    - padding_idx >= -1
    - padding_idx < n
  formula:
    ids: rules.unwrapped(x, weight.shape[0])
    rows: index_get(weight, [ids])
    out: rows if padding_idx == -1 else where(unsqueeze(ids == padding_idx, -1), False, rows)
  infer_meta:
    shape: x[*ids], weight[n, d] -> out[*ids, d]
    dtype: weight
  kernel:
    expr: kernels.looked_up(xp, weight, x, padding_idx)
    fresh: true
  no_gradient: x
  method: false
  reference: np.where((x != padding_idx)[..., None], weight[x], 0)
  samples:
    - { x: "rng.integers(0, 4, (2, 5))", weight: "rng.normal(size=(4, 3))" }
    - { x: "np.array([1, 2, 1, 0])", weight: "rng.normal(size=(3, 2))", padding_idx: 1 }
    - { x: np.array(1), weight: "rng.normal(size=(3, 2))" }
    - { x: "np.zeros(0, int)", weight: "rng.normal(size=(3, 2))" }
  backward: embedding_grad

- backward_op: embedding_grad
  forward: embedding
  args: (Tensor x, Tensor weight, Tensor out_grad, int64_t padding_idx = -1, bool sparse = false)
  formula:
    total: index_put(rules.zeros(weight.shape, out_grad), [x], out_grad, True)
    weight_grad: total if padding_idx == -1 else slice_scatter(total, 0, 0, padding_idx, padding_idx + 1, 1)
