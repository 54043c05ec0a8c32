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
  reference: np.apply_over_axes(np.min, x, axis).squeeze(() if keepdim else axis)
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
  reference: references.scan(np.sum, x, axis)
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
  args: (Tensor x, Scalar(int) axis = -1, bool flatten = false, bool exclusive = false, bool reverse = false)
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
  reference: references.scan(np.sum, x, axis, flatten, exclusive, reverse)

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
  reference: references.scan(np.prod, x, axis)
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
  reference: references.scan(np.prod, x, dim, False, exclusive, reverse)

- op: recurrence
  doc: >-
    `out[i] = factor[i] * out[i - 1] + term[i]` along an axis, from `out[0] = term[0]`.
    Zero times infinity counts as zero, and a factor of zero starts afresh even after NaN.
    The gradient is a recurrence too, which lets scans be differentiated without dividing.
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
  batch: recurrence(rules.full_batch(factor, term), rules.full_batch(term, factor), axis + 1) if term.ndim > 1 else term
  method: false
  primitive: recurrence_p
  reference: references.recurred(factor, term, axis)
  backward: recurrence_grad

- backward_op: recurrence_grad
  forward: recurrence
  formula:
    term_grad: rules.carried_back(rules.conjugate(factor), out_grad, axis)
    factor_grad: term_grad * rules.conjugate(rules.delayed(out, axis, 0))

- op: logsumexp
  doc: >-
    `log(sum(exp(x)))` over some axes, or over all, without overflow. Over no elements it
    is minus infinity. `reduce_all` overrides `axis`, where Paddle ignores it.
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

- op: amax
  doc: "`max`, under the name by which Paddle shares the gradient among ties."
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: reduced_axes(x)
  formula: max(x, axis, keepdim)
  reference: np.max(x, axis, keepdims=keepdim)

- op: amin
  doc: "`min`, under the name by which Paddle shares the gradient among ties."
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: reduced_axes(x)
  formula: min(x, axis, keepdim)
  reference: np.min(x, axis, keepdims=keepdim)

- op: mean_all
  doc: The mean of all elements.
  args: (Tensor x)
  output: Tensor(out)
  formula: mean(x)
  reference: np.mean(x)

- op: reduce_as
  doc: x summed over the axes along which `target` would broadcast to it.
  args: (Tensor x, Tensor target)
  output: Tensor(out)
  dtypes:
    target: [bool, int, float, complex]
  formula:
    axes: rules.broadcast_axes(target.shape, x.shape)
    out: reshape(sum(x, axes) if axes else x.to(dtype=summed(x.dtype)), target.shape)
  no_need_buffer: target
  reference: >-
    np.sum(x, tuple(a for a in range(-x.ndim, 0) if a < -target.ndim or target.shape[a] == 1)).reshape(target.shape)
  samples:
    - { x: "rng.normal(size=(2, 3, 4))", target: "np.zeros((3, 1))" }
    - { x: "rng.normal(size=(2, 3))", target: "np.zeros((2, 3))" }
    - { x: "rng.normal(size=(0, 3))", target: "np.zeros(())" }

- op: argmin
  doc: >-
    The position of the first smallest element along an axis, or with `flatten` in all of
    x. NaN counts as the smallest.
  args: (Tensor x, Scalar(int64_t) axis = -1, bool keepdims = false, bool flatten = false, DataType dtype = DataType::INT64)
  output: Tensor(out)
  dtypes: [bool, int, float]
  accumulate: true
  formula: argmax(rules.mirrored(x), axis, keepdims, flatten, dtype)
  kernel:
    let:
      along: None if flatten or not x.ndim else axis
    expr: x.argmin(along, keepdims=keepdims)
    open_dtype: true
    fresh: true
  reference: >-
    np.argmax((x == np.min(x, None if flatten else axis, keepdims=True)) | (x != x),
    None if flatten or not x.ndim else axis, keepdims=keepdims)

- op: p_norm
  doc: >-
    The vector norm of order `porder` along an axis, or with `asvector` of all of x,
    without overflow or underflow on the way. Order zero counts what is not zero. The
    gradient at a norm of zero is zero, so it needs no `epsilon`, which Paddle adds to
    its divisor: one above the default is refused.
  args: (Tensor x, float porder = 2, int axis = -1, float epsilon = 1.0e-12f, bool keepdim = false, bool asvector = false)
  output: Tensor(out)
  dtypes: [float, complex]
  check:
    - 0 <= epsilon <= 1e-12
    - not math.isnan(porder)
  accumulate: true
  formula:
    axes: rules.axes_or_all(x.shape, [axis], asvector)
    out: frobenius_norm(x, axes, keepdim) if porder == 2 else rules.norm(x, porder, axes, keepdim)
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, rules.axes_or_all(x.shape, [axis], asvector), keepdim)]
    dtype: real(x)
  reference: references.vector_norm(x, porder, None if asvector else axis, keepdim)
  samples:
    - { x: "rng.normal(size=(3, 4))", porder: 1 }
    - { x: "rng.normal(size=(3, 4))", porder: 0, axis: 0 }
    - { x: "rng.normal(size=(3, 4))", porder: 3, keepdim: True, asvector: True }
    - { x: "rng.uniform(0.5, 2, (3, 4))", porder: 0.5 }
    - { x: "rng.uniform(0.5, 2, (3, 4))", porder: -1.5 }
    - { x: "rng.normal(size=(3, 4))", porder: math.inf }
    - { x: "rng.normal(size=(3, 4))", porder: -math.inf }

- op: frobenius_norm
  doc: The root of the sum of squared magnitudes over some axes, or over all.
  args: (Tensor x, IntArray axis = {}, bool keep_dim = false, bool reduce_all = false)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula: rules.norm(x, 2, rules.axes_or_all(x.shape, axis, reduce_all), keep_dim)
  infer_meta:
    shape: -> out[*rules.reduced(x.shape, rules.axes_or_all(x.shape, axis, reduce_all), keep_dim)]
    dtype: real(x)
  kernel:
    let:
      norm: kernels.normer(xp, x, rules.axes_or_all(x.shape, axis, reduce_all), out)
    expr: norm(x)
    fresh: true
  reference: references.vector_norm(x, 2, tuple(axis) if axis and not reduce_all else None, keep_dim)

- op: dist
  doc: The norm of order `p` of `x - y`. Where they are equal, its gradient is zero.
  args: (Tensor x, Tensor y, float p = 2.0)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula: p_norm(x - y, p, asvector=True)
  infer_meta:
    cast: promote(x, y)
    shape: -> out[]
    dtype: real(promote(x, y))
  check: rules.common_shape([x, y]) is not None
  reference: references.vector_norm(x - y, p, None, False)

- op: l1_norm
  doc: The sum of the magnitudes of all elements.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [int, float, complex]
  formula: sum(abs(x))
  inplace: (x -> out)
  reference: np.abs(x).sum()

- op: squared_l2_norm
  doc: The sum of the squared magnitudes of all elements, as a vector of one.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float, complex]
  accumulate: true
  formula: reshape(sum(rules.squared_magnitude(x)), [1])
  infer_meta:
    shape: -> out[1]
    dtype: real(x)
  reference: np.vdot(x, x).real.reshape(1)

- op: running_argmax
  doc: >-
    For each element, the position of the last NaN up to it along an axis, or else of
    the last largest element.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  accumulate: true
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: int64
  kernel:
    let:
      find: kernels.record_finder(xp, x, axis)
    expr: find(x)
    fresh: true
  method: false
  primitive: cummax_p
  reference: references.records(x, axis, np.greater_equal)[1]

- op: cummax
  doc: >-
    The largest element so far along an axis, and its position. Of tied elements the
    last is chosen, and gets the gradient. NaN counts as the largest.
  args: (Tensor x, int axis = -1, DataType dtype = DataType::INT64)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  check: rules.indexes(dtype, rules.length(x.shape, axis))
  formula:
    found: running_argmax(x, axis)
    out: take_along_axis(x, found, axis)
    indices: found.to(dtype=dtype)
  reference: references.records(x, axis, np.greater_equal)

- op: cummin
  doc: >-
    The smallest element so far along an axis, and its position. Of tied elements the
    last is chosen, and gets the gradient. NaN counts as the smallest.
  args: (Tensor x, int axis = -1, DataType dtype = DataType::INT64)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  check: rules.indexes(dtype, rules.length(x.shape, axis))
  formula:
    found: running_argmax(rules.mirrored(x), axis)
    out: take_along_axis(x, found, axis)
    indices: found.to(dtype=dtype)
  reference: references.records(x, axis, np.less_equal)

- op: logcumsumexp
  doc: >-
    `log(cumsum(exp(x)))` without overflow or underflow, with the switches of `cumsum`.
    An empty sum gives minus infinity, where Paddle gives the lowest finite number.
  args: (Tensor x, int axis = -1, bool flatten = false, bool exclusive = false, bool reverse = false)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  formula:
    line, at: rules.scan_input(x, axis, flatten, exclusive, reverse, -inf)
    # Each sum is kept relative to the largest element so far.
    peak: cummax(stop_gradient(line), at)[0]
    shift: where(isinf(peak), 0, peak)
    total: recurrence(exp(rules.delayed(peak, at, -inf) - shift), exp(line - shift), at)
    logs: where(total == 0, -inf, log(where(total == 0, 1, total)) + shift)
    out: flip(logs, at) if reverse else logs
  infer_meta:
    shape: -> out[*rules.scanned(x.shape, axis, flatten)]
    dtype: floating(x)
  kernel:
    let:
      scan: kernels.scanner(xp, "logsumexp", x, out, axis, exclusive, reverse)
    expr: scan(x)
    fresh: true
  reference: references.scan(scipy.special.logsumexp, x, axis, flatten, exclusive, reverse)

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
    fresh: true
  no_gradient: [start, end, step]
  method: false
  primitive: arange_p
  reference: np.arange(start.item(), end.item(), step.item()).astype(dtype)
  samples:
    - { start: np.array(0), end: np.array(5), step: np.array(1) }
    - { start: "np.array([1.5])", end: "np.array([-1.0])", step: "np.array([-0.25])" }
    - { start: np.array(3), end: np.array(1), step: np.array(2) }

- op: eye
  doc: A matrix with ones on the diagonal and zeros elsewhere; square if `num_columns` is -1.
  args: (Scalar(int) num_rows, Scalar(int) num_columns = -1, DataType dtype = DataType::FLOAT32, Place place = {})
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

- op: empty
  doc: A tensor whose elements are meant to be overwritten. They are zeros, so that no old memory shows.
  args: (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  formula: zeros(shape, dtype, place)
  reference: np.zeros(shape)

- op: empty_like
  doc: "`empty` in the shape of x."
  args: (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  formula: zeros(x.shape, dtype or x.dtype, place or x.device)
  no_need_buffer: x
  method: false
  reference: np.zeros(x.shape)

- op: full_int_array
  doc: A vector of the given integers.
  args: (int64_t[] value, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  formula: concat([full([1], each, dtype, place) for each in value]) if value else full([0], 0, dtype, place)
  infer_meta:
    shape: -> out[len(value)]
    dtype: dtype or int64
  kernel:
    let:
      kind: out.dtype
    expr: xp.array(value, kind)
    fresh: true
  reference: np.fromiter(value, int)

- op: shape
  doc: The sizes of the input as an `int32` vector.
  args: (Tensor input)
  output: Tensor(out)
  formula: full_int_array(input.shape, int32, input.device)
  no_need_buffer: input
  method: false
  reference: np.array(np.shape(input), int)

- op: numel
  doc: The number of elements of x, as a 0-d `int64` tensor.
  args: (Tensor x)
  output: Tensor(size)
  formula: full([], x.size, int64, x.device)
  no_need_buffer: x
  reference: np.prod(x.shape, dtype=int)

- op: linspace
  doc: >-
    `number` evenly spaced values from `start` to `stop`, both included. An integer dtype
    rounds each toward zero, where Paddle rounds the bounds first.
  args: (Tensor start, Tensor stop, Tensor number, DataType dtype = DataType::FLOAT32, Place place = {})
  output: Tensor(out)
  dtypes:
    start: [int, float]
    stop: [int, float]
    number: int
  check: start.size == stop.size == number.size == 1
  formula: rules.spaced(start, stop, number).to(dtype=dtype or float32, device=place)
  infer_meta:
    shape: -> out[unknown()]
    dtype: dtype or float32
  kernel:
    expr: kernels.evenly(xp, start.item(), stop.item(), number.item()).astype(out.dtype)
    fresh: true
  no_gradient: number
  method: false
  reference: np.linspace(start.item(), stop.item(), number.item())
  samples:
    - { start: np.array(-1.0), stop: np.array(2.5), number: np.array(6) }
    - { start: "np.array([2.0])", stop: "np.array([0.5])", number: "np.array([1])" }
    - { start: np.array(0.0), stop: np.array(1.0), number: np.array(0) }

- op: logspace
  doc: "`base` to the powers that `linspace` gives."
  args: (Tensor start, Tensor stop, Tensor num, Tensor base, DataType dtype = DataType::FLOAT32, Place place = {})
  output: Tensor(out)
  dtypes:
    start: [int, float]
    stop: [int, float]
    num: int
    base: [int, float]
  check: start.size == stop.size == num.size == base.size == 1
  formula: (rules.one_number(base) ** rules.spaced(start, stop, num)).to(dtype=dtype or float32, device=place)
  infer_meta:
    shape: -> out[unknown()]
    dtype: dtype or float32
  kernel:
    expr: xp.power(base.item(), kernels.evenly(xp, start.item(), stop.item(), num.item())).astype(out.dtype)
    fresh: true
  no_gradient: num
  method: false
  reference: np.logspace(start.item(), stop.item(), num.item(), base=base.item())
  samples:
    - { start: np.array(-1.0), stop: np.array(2.5), num: np.array(6), base: np.array(2.0) }
    - { start: np.array(1.0), stop: np.array(2.0), num: np.array(0), base: np.array(10.0) }

- op: meshgrid
  doc: Each of several vectors, repeated over a grid that has an axis for each.
  args: (Tensor[] inputs)
  output: Tensor[](out){inputs.size()}
  check: all(each.ndim <= 1 for each in inputs)
  formula: >-
    broadcast_tensors([reshape(each, [each.size] + [1] * (len(inputs) - at - 1)) for at, each in enumerate(inputs)])
  reference: list(np.meshgrid(*inputs, indexing="ij"))
  samples:
    - { inputs: "[rng.normal(size=2), rng.normal(size=()), rng.normal(size=3)]" }
    - { inputs: "[rng.normal(size=0), rng.normal(size=3)]" }

- op: tril_indices
  doc: The rows, then the columns, of the elements that `tril` keeps, in row-major order.
  args: (int rows, int cols, int offset = 0, DataType dtype = DataType::INT64, Place place = {})
  output: Tensor(out)
  check:
    - rows >= 0
    - cols >= 0
    - rules.indexes(dtype, largest(rows, cols))
  formula:
    lengths: rules.row_lengths(rows, cols, offset, place)
    out: rules.runs_of_columns(zeros_like(lengths), lengths, rules.triangle(rows, cols, offset)).to(dtype=dtype)
  reference: np.array(np.tril_indices(rows, offset, cols))
  samples:
    - { rows: 3, cols: 4 }
    - { rows: 4, cols: 2, offset: -1 }
    - { rows: 2, cols: 3, offset: 5 }
    - { rows: 0, cols: 3 }

- op: triu_indices
  doc: The rows, then the columns, of the elements that `triu` keeps, in row-major order.
  args: (int row, int col, int offset = 0, DataType dtype = DataType::INT64, Place place = {})
  output: Tensor(out)
  check:
    - row >= 0
    - col >= 0
    - rules.indexes(dtype, largest(row, col))
  formula:
    skipped: rules.row_lengths(row, col, offset - 1, place)
    out: rules.runs_of_columns(skipped, col - skipped, row * col - rules.triangle(row, col, offset - 1)).to(dtype=dtype)
  reference: np.array(np.triu_indices(row, offset, col))
  samples:
    - { row: 3, col: 4 }
    - { row: 4, col: 2, offset: -1 }
    - { row: 2, col: 3, offset: 5 }
    - { row: 0, col: 3 }

- op: checked
  doc: >-
    A copy of x, or an error that states `problem` unless `valid` holds everywhere. It is
    how a formula refuses values. Decomposed, it fails as an index out of range.
  args: (Tensor x, Tensor valid, str problem = "a value is not valid")
  output: Tensor(out)
  dtypes:
    valid: bool
  formula: index_get(unsqueeze(x, 0), [sum(~valid)])
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: x
  kernel:
    expr: kernels.insisting(x, valid, problem)
    fresh: true
  no_gradient: valid
  method: false
  reference: np.array(x)
  domain:
    valid: samples
  samples:
    - { x: "rng.normal(size=(2, 3))", valid: "np.ones(3, bool)" }
    - { x: "rng.normal(size=())", valid: np.array(True) }

# --- Random ---

- op: uniform
  doc: >-
    Numbers drawn evenly from `min` up to, but never at, `max`. A `seed` other than zero
    gives the same numbers on every call, and leaves the shared stream alone.
  args: (IntArray shape, DataType dtype = DataType::FLOAT32, Scalar min = 0.0, Scalar max = 1.0, int seed = 0, Place place = {})
  output: Tensor(out)
  random: true
  check:
    - rules.is_real_float(dtype)
    - 0 <= max - min < inf
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or float32
  kernel:
    let:
      draw: kernels.uniform_drawer(xp, out, min, max, seed)
    expr: draw()
    fresh: true
  primitive: uniform_p
  property:
    - np.all((out >= np.asarray(min).astype(out.dtype)) & ((out < max) | (min == max)))
    - "min == max or follows(out, lambda t: (t - min) / (max - min))"
  samples:
    - { shape: "[40, 50]", min: -2, max: 3 }

- op: gaussian
  doc: Numbers drawn from a normal distribution. `seed` is as for `uniform`.
  args: (IntArray shape, float mean = 0.0, float std = 1.0, int seed = 0, DataType dtype = DataType::FLOAT32, Place place = {})
  output: Tensor(out)
  random: true
  check:
    - rules.is_real_float(dtype)
    - std >= 0
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype or float32
  kernel:
    expr: kernels.normal(xp, out, mean, std, seed)
    fresh: true
  primitive: gaussian_p
  property: "follows(out, lambda t: scipy.special.ndtr((t - mean) / std)) if std else close(out, np.full(shape, mean))"
  samples:
    - { shape: "[40, 50]", mean: -2, std: 3 }

- op: randint
  doc: Integers drawn evenly from `low` up to, but never at, `high`.
  args: (int low, int high, IntArray shape, DataType dtype = DataType::INT64, Place place = {})
  output: Tensor(out)
  random: true
  check:
    - low < high
    - rules.indexes(dtype, high, low)
  infer_meta:
    shape: -> out[*shape]
    dtype: dtype
  kernel:
    expr: kernels.integers(xp, out, low, high)
    fresh: true
  primitive: randint_p
  property:
    - np.all((out >= low) & (out < high))
    - "follows(out, lambda t: np.clip((np.floor(t) + 1 - low) / (high - low), 0, 1))"
  samples:
    - { low: -3, high: 4, shape: "[40, 50]" }

- op: poisson
  doc: Counts drawn from Poisson distributions with the rates x, in its dtype. They carry no gradient.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  random: true
  elementwise: true
  infer_meta:
    shape: x[...] -> out[...]
    dtype: x
  kernel:
    expr: kernels.poisson_counts(xp, x, out)
    fresh: true
  no_gradient: x
  primitive: poisson_p
  domain:
    x: [0, 20]
  property:
    - np.all((out >= 0) & (out == np.floor(out)))
    - "np.unique(x).size != 1 or follows(out, lambda t: scipy.stats.poisson.cdf(t, x.max()))"
    - abs(np.sum(out - x)) <= 6 * np.sqrt(np.sum(x)) + 6
  samples:
    - { x: "np.full((40, 50), 3.5)" }

- op: randperm
  doc: The numbers from zero to `n - 1`, in random order.
  args: (int n, DataType dtype = DataType::INT64, Place place = {})
  output: Tensor(out)
  random: true
  check:
    - n >= 0
    - rules.counts_exactly(dtype, n)
  formula: sort_order(uniform([n], float64, place=place)).to(dtype=dtype)
  property:
    - np.array_equal(np.sort(out), np.arange(n))
    - n < 100 or abs(np.corrcoef(out, np.arange(n))[0, 1]) < 6 / math.sqrt(n)
  samples:
    - { n: 1000 }

- op: bernoulli
  doc: One with the probability x and zero otherwise, in the dtype of x. It carries no gradient.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float]
  random: true
  formula:
    chance: checked(x, (x >= 0) & (x <= 1), "a probability must be between 0 and 1")
    out: cast(uniform(x.shape, widened(x.dtype), place=x.device) < chance, x.dtype)
  no_gradient: x
  domain:
    x: [0, 1]
  property:
    - np.all((out == np.floor(x)) | (out == np.ceil(x)))
    - abs(np.sum(out - x)) <= 6 * np.sqrt(np.sum(x * (1 - x))) + 3
  samples:
    - { x: "rng.uniform(0, 0.5, (40, 50))" }

- op: multinomial
  doc: >-
    Positions along the last axis, drawn in proportion to the weights x. Without
    `replacement`, each row needs `num_samples` weights above zero.
  args: (Tensor x, Scalar(int) num_samples = 1, bool replacement = false)
  output: Tensor(out)
  dtypes: [float]
  random: true
  check:
    - num_samples >= 0
    - replacement or num_samples <= n
  formula:
    given: cast(checked(x, (x >= 0) & (x < inf), "a weight must be finite, and not negative"), float64)
    weights: checked(given, sum(x > 0, -1) >= (1 if replacement else num_samples), "too few weights are above zero")
    out: (rules.drawn_again if replacement else rules.drawn_once)(weights, num_samples)
  infer_meta:
    shape: x[*rows, n] -> out[*rows, num_samples]
    dtype: int64
  no_gradient: x
  domain:
    x: [0.1, 3]
  property:
    - np.all(np.take_along_axis(x, out, -1) > 0)
    - replacement or np.all(np.diff(np.sort(out)) > 0)
    - "x.ndim > 1 or not replacement or follows(out, lambda t: np.interp(np.floor(t), np.arange(x.size), np.cumsum(x) / x.sum(), 0))"
  samples:
    - { x: "np.array([1.0, 0.0, 3.0, 2.0])", num_samples: 2000, replacement: True }
    - { x: "np.array([[1.0, 0.0, 3.0, 2.0], [1.0, 1.0, 0.0, 1.0]])", num_samples: 3 }

- op: dropout
  doc: >-
    x with each element zeroed with probability `p`, unless `is_test`. To keep the mean,
    `upscale_in_train` divides by `1 - p` in training, and `downgrade_in_infer` multiplies
    by it in testing. `seed_tensor`, or `seed` with `fix_seed`, gives the same mask on
    every call; a `seed` that Paddle would ignore is refused.
  args: (Tensor x, Tensor seed_tensor, Scalar p = 0.5, bool is_test = false, str mode = "upscale_in_train", int seed = 0, bool fix_seed = false)
  output: Tensor(out), Tensor(mask)
  optional: seed_tensor
  intermediate: mask
  dtypes:
    default: [float, complex]
    seed_tensor: int
  enum:
    mode: [upscale_in_train, downgrade_in_infer, downscale_in_infer]
  random: true
  check:
    - 0 <= p <= 1
    - seed == 0 or (fix_seed and seed_tensor is None)
    - seed_tensor is None or seed_tensor.size == 1
  formula:
    # Odd, because to `uniform` a seed of zero means none.
    stream: cast(seed_tensor, int64) * 2 + 1 if seed_tensor is not None else seed * 2 + 1 if fix_seed else 0
    kept: ones_like(x, "bool") if is_test else uniform(x.shape, float32, seed=stream, place=x.device) >= p
    upscales: mode == "upscale_in_train"
    factor: (1 if upscales else 1 - p) if is_test else 1 / (1 - p) if upscales and p < 1 else 1
    scaled: x if factor == 1 else scale(x, factor)
    out: scaled if is_test else where(kept, scaled, 0)
    mask: cast(kept, uint8)
  no_gradient: seed_tensor
  domain:
    p: [0, 1]
  property:
    - close(out, x * mask * ((1 - p) ** (is_test - (mode == "upscale_in_train")) if p < 1 or is_test else 0))
    - np.all(mask == 1) if is_test else abs(np.sum(mask) - x.size * (1 - p)) <= 6 * math.sqrt(x.size * p * (1 - p)) + 3
  samples:
    - { x: "rng.normal(size=(40, 50))", p: 0.25 }
    - { x: "rng.normal(size=(4, 5))", p: 1.0 }
    - { x: "rng.normal(size=(4, 5))", seed: 3, fix_seed: True }

- op: gumbel_softmax
  doc: >-
    `softmax((x + noise) / temperature)` with Gumbel noise. `hard` gives the one-hot
    of its largest element, with the gradient of the soft result. Paddle's gradient
    leaves out the temperature, and is zero when `hard`.
  args: (Tensor x, float temperature = 1.0, bool hard = false, int axis = -1)
  output: Tensor(out)
  dtypes: [float]
  roles:
    axis: axis_of(x)
  random: true
  check: temperature > 0
  accumulate: true
  formula:
    noise: cast(-log(-log(uniform(x.shape, float64, 1e-300, 1.0, 0, x.device))), x.dtype)
    soft: softmax((x + noise) / temperature, axis)
    out: rules.hardened(soft, axis) if hard and not surely(x.size == 0) else soft
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: x
  domain:
    temperature: [0.5, 3]
    # The hard result has a gradient that is not its slope, unless there is no choice.
    hard: samples
  samples:
    - { x: "rng.normal(size=(3, 4))", hard: False }
    - { x: "rng.normal(size=(1, 1))", hard: True }
  property:
    - x.size == 0 or close(np.sum(out, axis), np.ones_like(np.sum(out, axis)))
    - np.all((out == 0) | (out == 1)) if hard else np.all(out >= 0)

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

- op: broadcast_tensors
  doc: Copies of the tensors, each broadcast to the shape that they have together.
  args: (Tensor[] input)
  output: Tensor[](out){input.size()}
  formula:
    sizes: rules.common_shape(input)
    out: "[expand(each, sizes) for each in input]"
  reference: list(np.broadcast_arrays(*input))
  samples:
    - { input: "[rng.normal(size=(2, 1)), rng.normal(size=3), rng.normal(size=())]" }

- op: expand_as
  doc: >-
    A copy of x broadcast to the shape of y, or to `target_shape`. If both are given they
    must agree, where Paddle ignores the second.
  args: (Tensor x, Tensor y, int[] target_shape = {})
  output: Tensor(out)
  optional: y
  dtypes:
    y: [bool, int, float, complex]
  check: y is None or not target_shape or rules.same_shape(y.shape, target_shape)
  formula: expand(x, target_shape if y is None else y.shape)
  no_need_buffer: y
  reference: x * np.ones(target_shape if y is None else y.shape, x.dtype)
  samples:
    - { x: "rng.normal(size=(3, 1))", y: "np.zeros((2, 3, 4))" }
    - { x: "rng.normal(size=(3,))", y: None, target_shape: "[2, 3]" }

- op: channel_shuffle
  doc: Images whose channels, taken as `groups` consecutive groups, are interleaved.
  args: (Tensor x, int groups, str data_format = "NCHW")
  output: Tensor(out)
  enum: &image_formats
    data_format: [NCHW, NHWC]
  formula: rules.regrouped(x, data_format, "n gc h w", "n cg h w", "g", groups)
  reference: >-
    x.take(np.arange(x.shape[data_format.index("C")]).reshape(groups, -1).ravel("F"), data_format.index("C"))
  samples:
    - { x: "rng.normal(size=(2, 6, 2, 3))", groups: 2 }
    - { x: "rng.normal(size=(1, 2, 2, 6))", groups: 3, data_format: "'NHWC'" }

- op: pixel_shuffle
  doc: Larger images, in which each run of `upscale_factor ** 2` channels has become a square of pixels.
  args: (Tensor x, int upscale_factor = 1, str data_format = "NCHW")
  output: Tensor(out)
  enum: *image_formats
  formula: rules.regrouped(x, data_format, "n cij h w", "n c hi wj", "ij", upscale_factor)
  reference: references.pixels_shuffled(x, upscale_factor, data_format)
  samples:
    - { x: "rng.normal(size=(2, 8, 2, 3))", upscale_factor: 2 }
    - { x: "rng.normal(size=(1, 2, 1, 18))", upscale_factor: 3, data_format: "'NHWC'" }

- op: pixel_unshuffle
  doc: The inverse of `pixel_shuffle`.
  args: (Tensor x, int downscale_factor = 1, str data_format = "NCHW")
  output: Tensor(out)
  enum: *image_formats
  formula: rules.regrouped(x, data_format, "n c hi wj", "n cij h w", "ij", downscale_factor)
  reference: references.pixels_unshuffled(x, downscale_factor, data_format)
  samples:
    - { x: "rng.normal(size=(2, 2, 4, 6))", downscale_factor: 2 }
    - { x: "rng.normal(size=(1, 3, 6, 2))", downscale_factor: 3, data_format: "'NHWC'" }

- op: diag
  doc: >-
    For a vector, a square matrix with it on the diagonal `offset` and `padding_value`
    elsewhere. For a matrix, that diagonal.
  args: (Tensor x, int offset = 0, float padding_value = 0.0)
  output: Tensor(out)
  check:
    - x.ndim <= 2
    - rules.holds(x.dtype, padding_value)
  formula:
    plain: diagonal(x, offset) if x.ndim == 2 else diag_embed(reshape(x, [x.size]), offset)
    out: >-
      plain if x.ndim == 2 or not padding_value else
      where(rules.diagonals(plain.shape, x.device) == offset, plain, full([], padding_value, x.dtype, x.device))
  reference: >-
    np.diag(x, offset) if x.ndim == 2 else
    np.where(np.diag(np.ones(x.size), offset), np.diag(x.ravel(), offset), padding_value).astype(x.dtype)

- op: pad3d
  doc: >-
    Volumes with a border. `paddings` holds the amounts before and after the width, the
    height and the depth; a negative one crops. The border holds `pad_value`, the mirror
    image without the edge (`reflect`), the edge (`replicate`) or the far side
    (`circular`).
  args: (Tensor x, IntArray paddings, str mode = "constant", float pad_value = 0.0, str data_format = "NCDHW")
  output: Tensor(out)
  enum:
    mode: [constant, reflect, replicate, circular]
    data_format: [NCDHW, NDHWC]
  check:
    - x.ndim == 5
    - len(paddings) == 6
    - mode == "constant" or pad_value == 0
  formula:
    margins: rules.volume_margins(paddings, data_format)
    out: rules.bordered(x, margins, pad_value) if mode == "constant" else rules.continued(x, margins, mode)
  reference: references.volumes_padded(x, paddings, mode, pad_value, data_format)
  samples:
    - { x: "rng.normal(size=(1, 2, 2, 3, 3))", paddings: "[1, 2, -1, 1, 1, 0]", pad_value: 2 }
    - { x: "rng.normal(size=(1, 1, 2, 3, 3))", paddings: "[2, 1, 0, 2, 1, 1]", mode: "'reflect'" }
    - { x: "rng.normal(size=(1, 1, 2, 3, 2))", paddings: "[4, -1, 0, 2, 1, 0]", mode: "'replicate'", data_format: "'NDHWC'" }
    - { x: "rng.normal(size=(1, 1, 1, 2, 3))", paddings: "[4, 1, 1, 0, 0, 1]", mode: "'circular'" }

- op: repeat_interleave
  doc: x with each slice along an axis repeated in place.
  args: (Tensor x, int repeats, int axis)
  output: Tensor(out)
  roles:
    axis: axis_of(x)
  check: repeats >= 0
  formula:
    before, size, after: x.shape[:axis], rules.length(x.shape, axis), x.shape[axis + 1 :]
    spread: expand(reshape(x, [*before, size, 1, *after]), [*before, size, repeats, *after])
    out: reshape(spread, [*before, size * repeats, *after])
  kernel:
    expr: x.repeat(repeats, axis if x.ndim else None)
    fresh: true
  reference: np.atleast_1d(x).take(np.arange((x.shape or [1])[axis] * repeats) // max(repeats, 1), axis)

- op: roll
  doc: >-
    x moved along each axis by its shift, with what falls off the end put back at the
    start. With no axes, one shift moves all of x in row-major order.
  args: (Tensor x, IntArray shifts = {}, int64_t[] axis = {})
  output: Tensor(out)
  check: len(shifts) == len(axis) or (len(shifts) == 1 and not axis)
  formula: rules.rolled(x, shifts, axis)
  kernel:
    let:
      turn: kernels.roller(xp, x, shifts, axis)
    expr: turn(x)
    fresh: true
  reference: np.roll(x, shifts, tuple(axis) or None) if shifts and x.ndim else x
  samples:
    - { x: "rng.normal(size=(3, 4))", shifts: "[5]" }
    - { x: "rng.normal(size=(3, 4))", shifts: "[-1, 2, 1]", axis: "[0, -1, 1]" }
    - { x: "rng.normal(size=(0, 4))", shifts: "[1]", axis: "[0]" }
  backward: roll_grad

- backward_op: roll_grad
  forward: roll
  args: (Tensor x, Tensor out_grad, IntArray shifts, int64_t[] axis)
  formula: roll(out_grad, [-shift for shift in shifts], axis)

- op: split_with_num
  doc: Copies of `num` equal parts of x along an axis.
  args: (Tensor x, int num, Scalar(int) axis = 0)
  output: Tensor[](out){num}
  roles:
    axis: axis_of(x)
  check: num > 0
  formula: split(x, [rules.length(x.shape, axis) // num] * num, axis)
  reference: np.split(x, num, axis)
  samples:
    - { x: "rng.normal(size=(2, 6))", num: 3, axis: 1 }

- op: unstack
  doc: Copies of the slices of x along an axis, without that axis. `num`, unless zero, must be their number.
  args: (Tensor x, int axis = 0, int num = 0)
  output: Tensor[](out){num}
  roles:
    axis: axis_of(x)
  check:
    - x.ndim > 0
    - num == 0 or x.shape[axis] == num
  formula: "[select(x, axis, at) for at in range(num or x.shape[axis])]"
  kernel:
    let:
      order: "[axis, *[at for at in range(x.ndim) if at != axis]]"
    expr: "[xp.array(part, order='C') for part in x.transpose(order)]"
    fresh: true
  reference: "[x.take(at, axis) for at in range(x.shape[axis])]"
  backward: unstack_grad

- backward_op: unstack_grad
  forward: unstack
  args: (Tensor[] out_grad, int axis)
  formula: stack(out_grad, axis)

- op: unbind
  doc: Copies of the slices of the input along an axis, without that axis.
  args: (Tensor input, int axis = 0)
  output: "Tensor[](out){axis < 0 ? input.dims()[input.dims().size() + axis] : input.dims()[axis]}"
  roles:
    axis: axis_of(input)
  formula: unstack(input, axis)
  reference: list(np.moveaxis(input, axis, 0))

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
    - { x: "rng.normal(size=(4, 3))", index: "np.array([[2], [0]])" }
    - { x: "rng.normal(size=(2, 3))", index: np.array(2), axis: -1 }
    - { x: "rng.normal(size=(2, 3))", index: "np.zeros(0, int)" }
  backward: index_select_grad

- backward_op: index_select_grad
  forward: index_select
  args: (Tensor x, Tensor index, Tensor out_grad, int axis)
  formula: index_add(rules.zeros(x.shape, out_grad), index, out_grad, axis)
  accumulate: true
  kernel:
    expr: kernels.summed_slices(xp, x.shape, index, out_grad, axis)
    fresh: true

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
    out: rules.in_place_of(index_set(rules.in_front(x, [axis]), [index], values, True), 1, axis)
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
  accumulate: true
  kernel:
    expr: kernels.summed_slices(xp, x.shape, index, out_grad, axis)
    fresh: true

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
    reshape(index_set(rules.zeros(arr.shape or (1,), out_grad), rules.grid(indices, axis), out_grad, True), arr.shape)
  accumulate: true
  kernel:
    let:
      locate: kernels.locator(xp, arr, indices, axis)
    expr: kernels.summed_at(xp, arr.shape, locate(indices), out_grad)
    fresh: true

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
    total: index_set(rules.zeros(weight.shape, out_grad), [x], out_grad, True)
    weight_grad: total if padding_idx == -1 else slice_scatter(total, 0, 0, padding_idx, padding_idx + 1, 1)
  accumulate: true
  kernel:
    expr: kernels.summed_slices(xp, weight.shape, x, out_grad, 0, padding_idx)
    fresh: true

- op: fill
  doc: x with every element replaced by `value`. Its gradient is zero.
  args: (Tensor x, Scalar(double) value = 0)
  output: Tensor(out)
  check: rules.holds(x.dtype, value)
  formula: full_like(x, value)
  inplace: (x -> out)
  reference: np.full_like(x, value)
  backward: fill_grad

- backward_op: fill_grad
  forward: fill
  args: (Tensor out_grad, Scalar value)
  formula: zeros_like(out_grad)

- op: fill_diagonal
  doc: >-
    x with `value` on the diagonal `offset`. `wrap` starts it again in a tall matrix,
    every `columns + 1` rows. With more than two axes all must have one size, and `offset`
    moves along the last. Paddle cuts a lower diagonal short after `columns` rows.
  args: (Tensor x, float value = 0, int offset = 0, bool wrap = false)
  output: Tensor(out)
  check:
    - x.ndim >= 2
    - x.ndim == 2 or rules.same_shape(x.shape, x.shape[:1] * x.ndim)
    - rules.holds(x.dtype, value)
  formula: where(rules.on_diagonal(x, offset, wrap), full([], value, x.dtype, x.device), x)
  inplace: (x -> out)
  reference: references.diagonal_filled(x, value, offset, wrap)
  samples:
    - { x: "rng.normal(size=(7, 3))", value: 2, offset: 1, wrap: True }
    - { x: "rng.normal(size=(5, 3))", value: 2, offset: -1 }
    - { x: "rng.normal(size=(3, 3, 3))", value: 2, offset: 1 }

- op: index_sample
  doc: From each row of x, the elements that the same row of `index` names.
  args: (Tensor x, Tensor index)
  output: Tensor(out)
  dtypes:
    index: int
  formula: take_along_axis(x, index, 1)
  infer_meta:
    shape: x[n, m], index[n, k] -> out[n, k]
    dtype: x
  no_gradient: index
  reference: np.take_along_axis(x, index, 1)
  domain:
    index: ["-x.shape[1]", "x.shape[1] - 1"]

- op: gather_nd
  doc: The parts of x whose positions on its leading axes lie along the last axis of `index`.
  args: (Tensor x, Tensor index)
  output: Tensor(out)
  dtypes:
    index: int
  formula: index_get(*rules.addressed(x, index))
  no_gradient: index
  reference: >-
    np.array([x[tuple(index[at])] for at in np.ndindex(index.shape[:-1])], x.dtype)
    .reshape(index.shape[:-1] + x.shape[index.shape[-1] :])
  samples:
    - { x: "rng.normal(size=(3, 4, 2))", index: "rng.integers(-3, 3, (2, 3, 2))" }
    - { x: "rng.normal(size=(3, 4))", index: "np.array([2, 3])" }
    - { x: "rng.normal(size=(3,))", index: "np.zeros((2, 0), int)" }
    - { x: "rng.normal(size=(3, 2))", index: "np.zeros((0, 1), int)" }

- op: scatter_nd_add
  doc: A copy of x with `updates` added to the parts that `gather_nd` would read.
  args: (Tensor x, Tensor index, Tensor updates)
  output: Tensor(out)
  dtypes:
    index: int
  formula: reshape(index_set(*rules.addressed(x, index), updates, True), x.shape)
  check: index.ndim > 0 and rules.same_shape(updates.shape, index.shape[:-1] + x.shape[index.shape[-1] :])
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: promote(x, updates)
  no_gradient: index
  reference: references.stored_at(x, list(np.moveaxis(index, -1, 0)), updates, True) if index.shape[-1] else x + updates.reshape(-1, *x.shape).sum(0, x.dtype)
  samples:
    - { x: "rng.normal(size=(3, 4, 2))", index: "rng.integers(-3, 3, (2, 3, 2))", updates: "rng.normal(size=(2, 3, 2))" }
    - { x: "rng.normal(size=(3,))", index: "np.zeros((2, 0), int)", updates: "rng.normal(size=(2, 3))" }

- op: scatter
  doc: >-
    A copy of x whose rows at `index` are replaced by those of `updates`: by the last one
    for each row, or without `overwrite` by their sum. There must be one for each index,
    where Paddle ignores any more.
  args: (Tensor x, Tensor index, Tensor updates, bool overwrite = true)
  output: Tensor(out)
  dtypes:
    index: int
  check: rules.same_shape(updates.shape, rules.listed(index.shape) + x.shape[1:])
  formula:
    rows: "[reshape(index, index.shape[:1])]"
    out: index_set(x, rows, updates) if overwrite else index_set(index_set(x, rows, False), rows, updates, True)
  infer_meta:
    shape: x[n, *rest] -> out[n, *rest]
    dtype: promote(x, updates)
  inplace: (x -> out)
  no_gradient: index
  reference: >-
    references.stored_at(references.stored_at(x, [index.reshape(index.shape[:1])], 0, False),
    [index.reshape(index.shape[:1])], updates, not overwrite)
  samples:
    - { x: "rng.normal(size=(4, 2))", index: "np.array([1, 3, 1])", updates: "rng.normal(size=(3, 2))" }
    - { x: "rng.normal(size=(4, 2))", index: "np.array([[1], [3], [-3]])", updates: "rng.normal(size=(3, 2))", overwrite: False }
    - { x: "rng.normal(size=(4, 2))", index: np.array(2), updates: "rng.normal(size=2)" }

- op: masked_select
  doc: The elements of x where `mask` holds, in row-major order. The two broadcast.
  args: (Tensor x, Tensor mask)
  output: Tensor(out)
  dtypes:
    mask: bool
  formula:
    sizes: rules.common_shape([x, mask])
    found: nonzero(flatten(expand(mask, sizes), 0, -1))
    out: index_get(flatten(expand(x, sizes), 0, -1), [select(found, 1, 0)])
  kernel:
    let:
      sizes, is_even: rules.common_shape([x, mask]), x.shape == mask.shape
    expr: x[mask] if is_even else xp.broadcast_to(x, sizes)[xp.broadcast_to(mask, sizes)]
  no_gradient: mask
  reference: np.extract(*np.broadcast_arrays(mask, x))

- op: scatter_reduce
  doc: >-
    A copy of the vector x in which each element is combined with the values whose index
    names it. Tied elements share the gradient of `amax` and `amin` equally.
  args: (Tensor x, Tensor index, Tensor value, str reduce = "amax")
  output: Tensor(out)
  dtypes:
    index: int
  enum:
    reduce: [amax, amin, multiply]
  check: reduce == "multiply" or x.dtype.kind != "c"
  accumulate: true
  infer_meta:
    shape: x[n], index[m], value[m] -> out[n]
    dtype: promote(x, value)
  kernel:
    expr: kernels.combined_at(xp, x, index, value, reduce)
    fresh: true
  no_gradient: index
  batch:
    whole: rules.full_batch(x, index, value)
    places: index_get(iota(whole.shape, int64, x.device), rules.batch_indices(whole, [index]))
    flat: scatter_reduce(flatten(whole, 0), flatten(places, 0), flatten(expand(value, places.shape), 0), reduce)
    out: reshape(flat, whole.shape)
  method: false
  primitive: scatter_reduce_p
  reference: references.put_along(x, index, value, 0, reduce, True)
  domain:
    index: ["-x.shape[0]", "x.shape[0] - 1"]
  backward: scatter_reduce_grad

- backward_op: scatter_reduce_grad
  forward: scatter_reduce
  formula:
    # Each element of x is just one more member of its own group.
    own: iota(x.shape, int64, x.device)
    groups: concat([own, index_get(own, [index])])
    members: concat([x, value])
    shares: rules.other_factors(members, groups) if reduce == "multiply" else rules.tie_shares(members, groups, out)
    x_grad, value_grad: split(index_get(out_grad, [groups]) * rules.conjugate(shares), [x.size, value.size])

- op: put_along_axis
  doc: >-
    A copy of `arr` with `values`, which broadcast to `indices`, stored where
    `take_along_axis` would read. Of the values for one place `assign` keeps the last;
    the other reductions combine them, with the old element if `include_self`. The mean
    of integers is rounded down.
  args: (Tensor arr, Tensor indices, Tensor values, int axis, str reduce = "assign", bool include_self = true)
  output: Tensor(out)
  dtypes:
    indices: int
  roles:
    axis: axis_of(arr)
  enum:
    reduce: [assign, add, mul, multiply, mean, amax, amin]
  check:
    - reduce not in ("amax", "amin") or arr.dtype.kind != "c"
    - reduce != "mean" or arr.dtype.kind != "b"
  accumulate: true
  formula:
    places: rules.grid(indices, axis)
    out: reshape(rules.reduced_at(reshape(arr, arr.shape or (1,)), places, values, reduce, include_self), arr.shape)
  infer_meta:
    shape: -> out[*rules.scattered(arr.shape, values.shape, rules.taken(arr.shape, indices.shape, axis))]
    dtype: promote(arr, values)
  inplace: (arr -> out)
  no_gradient: indices
  reference: references.put_along(arr, indices, values, axis, reduce, include_self)
  samples:
    - &put { arr: "rng.normal(size=(3, 4))", indices: "rng.integers(-4, 4, (2, 5))", values: "rng.normal(size=(2, 5))", axis: 1 }
    - { <<: *put, reduce: "'add'", include_self: False }
    - { <<: *put, reduce: "'add'", values: "rng.normal(size=())" }
    - { <<: *put, reduce: "'mul'" }
    - { <<: *put, reduce: "'multiply'", include_self: False }
    - { <<: *put, reduce: "'mean'" }
    - { <<: *put, reduce: "'mean'", include_self: False }
    - { <<: *put, reduce: "'amax'" }
    - { <<: *put, reduce: "'amin'", include_self: False }

- op: segment_pool
  doc: >-
    For each id from zero to the largest, the sum, mean, minimum or maximum of the rows of
    x with that id, or zeros if there are none. The ids need not be sorted, as they must
    in Paddle. Tied rows share the gradient equally, where Paddle gives each the whole.
  args: (Tensor x, Tensor segment_ids, str pooltype = "SUM")
  output: Tensor(out), Tensor(summed_ids)
  intermediate: summed_ids
  dtypes:
    default: [int, float]
    segment_ids: int
  enum:
    pooltype: [SUM, MEAN, MIN, MAX]
  check:
    - x.ndim > 0
    - rules.same_shape(rules.listed(segment_ids.shape), x.shape[:1])
  formula:
    given: reshape(segment_ids, x.shape[:1])
    counts: bincount(given, None)
    ids: rules.unwrapped(given, counts.size)
    places: expand(reshape(ids, ids.shape + (1,) * (x.ndim - 1)), x.shape)
    blank: rules.zeros(counts.shape + x.shape[1:], x)
    reduce: "{'SUM': 'add', 'MEAN': 'mean', 'MIN': 'amin', 'MAX': 'amax'}[pooltype]"
    out: index_add(blank, ids, x) if pooltype == "SUM" else put_along_axis(blank, places, x, 0, reduce, False)
    summed_ids: cast(unsqueeze(counts, 1), x.dtype)
  no_gradient: segment_ids
  reference: references.segments_pooled(x, segment_ids.ravel(), pooltype)
  samples:
    - &segments { x: "rng.normal(size=(5, 2))", segment_ids: "np.array([0, 0, 3, 1, 3])" }
    - { <<: *segments, pooltype: "'MEAN'" }
    - { <<: *segments, pooltype: "'MIN'" }
    - { <<: *segments, pooltype: "'MAX'" }
    - { x: "np.zeros((0, 2))", segment_ids: "np.zeros(0, int)" }

# --- Sorting and counting ---

- op: sort_order
  doc: >-
    The positions that sort x along an axis. NaN counts as the largest, and equal
    elements keep their order.
  args: (Tensor x, int axis = -1, bool descending = false)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  accumulate: true
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: int64
  kernel:
    let:
      order: kernels.orderer(xp, x, axis, descending)
    expr: order(x)
    fresh: true
  method: false
  primitive: argsort_p
  reference: references.ranked(x, axis, descending)[1]

- op: argsort
  doc: >-
    x sorted along an axis, and where each element came from. NaN counts as the largest.
    Equal elements keep their order, which `stable` demands and its absence allows.
  args: (Tensor x, int axis = -1, bool descending = false, bool stable = false)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  formula:
    indices: sort_order(x, axis, descending)
    out: take_along_axis(x, indices, axis)
  reference: references.ranked(x, axis, descending)

- op: top_order
  doc: The first `k` positions of `sort_order`, found without sorting the rest.
  args: (Tensor x, int k = 1, int axis = -1, bool descending = false)
  output: Tensor(out)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  check:
    - k >= 0
    - k <= (x.shape or [1])[axis]
    - x.ndim > 0 or k == 1
  accumulate: true
  formula: strided_slice(sort_order(x, axis, descending), axis, 0, k, 1) if x.ndim else sort_order(x)
  infer_meta:
    shape: -> out[*[k if at == axis else size for at, size in enumerate(x.shape)]]
    dtype: int64
  kernel:
    let:
      order: kernels.top_orderer(xp, x, k, axis, descending)
    expr: order(x)
    fresh: true
  method: false
  reference: references.ranked(x, axis, descending, k)[1]
  samples:
    - { x: "rng.integers(0, 90, (2, 400)).astype(float)", k: 7, descending: True }
    - { x: "rng.integers(0, 90, (400, 2)).astype(float)", k: 7, axis: 0 }

- op: topk
  doc: >-
    The `k` largest or smallest elements along an axis, and their positions. NaN counts as
    the largest, and of equal elements the first comes first. They are in order, which
    `sorted` demands and its absence allows.
  args: (Tensor x, Scalar(int) k = 1, int axis = -1, bool largest = true, bool sorted = true)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  formula:
    indices: top_order(x, k, axis, largest)
    out: take_along_axis(x, indices, axis)
  reference: references.ranked(x, axis, largest, k)

- op: kthvalue
  doc: The element that `argsort` puts in place `k` along an axis, counted from one, and its position.
  args: (Tensor x, int k = 1, int axis = -1, bool keepdim = false)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  check: k >= 1
  formula:
    first: top_order(x, k, axis)
    out, indices: rules.chosen(x, strided_slice(first, axis, k - 1, k, 1) if x.ndim else first, axis, keepdim)
  reference: >-
    tuple(np.take(each, [k - 1] if keepdim and x.ndim else k - 1, axis) for each in references.ranked(x, axis, False))

- op: mode
  doc: >-
    The most frequent element along an axis, the smallest if there are several, and its
    last position.
  args: (Tensor x, int axis = -1, bool keepdim = false)
  output: Tensor(out), Tensor(indices)
  dtypes: [bool, int, float]
  roles:
    axis: axis_of(x)
  formula:
    values, order: argsort(stop_gradient(x), axis)
    starts: values != rules.delayed(values, axis, 0)
    ages: rules.positions(x, axis) - running_argmax(starts | (rules.positions(x, axis) == 0), axis)
    out, indices: rules.chosen(x, take_along_axis(order, argmax(ages, axis, True), axis), axis, keepdim)
  reference: references.most_frequent(x, axis, keepdim)
  samples:
    - { x: "np.array([[2, 1, 2, 1, 3], [0, 4, 4, 4, 0]])" }

- op: searchsorted
  doc: >-
    For each value, how many elements of the sorted sequence are smaller, or with `right`
    not larger. NaN counts as the largest. The sequence is a vector, or has a row for
    each row of values.
  args: (Tensor sorted_sequence, Tensor values, bool out_int32 = false, bool right = false)
  output: Tensor(out)
  dtypes: [bool, int, float]
  check:
    - sorted_sequence.ndim == 1 or rules.same_shape(values.shape, sorted_sequence.shape[:-1] + values.shape[-1:])
    - sorted_sequence.ndim == 1 or values.ndim == sorted_sequence.ndim
  accumulate: true
  formula:
    rows: reshape(values, [values.size]) if sorted_sequence.ndim == 1 else values
    found: reshape(rules.merge_ranks(sorted_sequence, rows, right), values.shape)
    out: cast(found, int32) if out_int32 else found
  infer_meta:
    shape: sorted_sequence[*rows, n], values[*sizes] -> out[*sizes]
    cast: promote(sorted_sequence, values)
    dtype: int32 if out_int32 else int64
  kernel:
    expr: kernels.bisected(xp, sorted_sequence, values, right)
    open_dtype: true
    fresh: true
  no_gradient: [sorted_sequence, values]
  reference: references.insertion_points(sorted_sequence, values, right)
  domain:
    sorted_sequence: samples
  samples:
    - { sorted_sequence: "np.array([0.0, 1.0, 1.0, 3.0])", values: "np.array([[1.0, -1.0], [3.0, 4.0]])" }
    - { sorted_sequence: "np.sort(rng.integers(0, 5, (2, 7)))", values: "rng.integers(0, 6, (2, 4))", right: True }
    - { sorted_sequence: "np.sort(rng.integers(0, 5, (2, 7)))", values: "rng.integers(0, 6, (2, 4))", out_int32: True }
    - { sorted_sequence: "np.zeros((2, 0))", values: "np.ones((2, 1))" }

- op: row_order
  doc: The positions that sort the rows of a matrix, as words are sorted. Equal rows keep their order.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [bool, int, float]
  accumulate: true
  infer_meta:
    shape: x[n, m] -> out[n]
    dtype: int64
  kernel:
    expr: xp.lexsort(x.T[::-1]) if x.size else xp.arange(len(x))
    fresh: true
  method: false
  primitive: lexsort_p
  reference: >-
    np.array(sorted(range(len(x)), key=lambda at: [(v != v, v if v == v else 0) for v in x[at].tolist()]), int)

- op: unique
  doc: >-
    The distinct elements of x in order, or its distinct slices along an axis. If asked,
    also where each first occurs, which of them each element or slice is, and how often
    each occurs. Every NaN is distinct. The gradient goes to the first occurrence.
  args: (Tensor x, bool return_index = false, bool return_inverse = false, bool return_counts = false, int[] axis = {}, DataType dtype = DataType::INT64)
  output: Tensor(out), Tensor(indices), Tensor(inverse), Tensor(counts)
  optional: indices, inverse, counts
  dtypes: [bool, int, float]
  formula:
    items, along: rules.items(x, axis)
    order: row_order(items) if axis else sort_order(items)
    first, numbers, sizes: rules.runs(index_get(items, [order]), dtype, return_inverse, return_counts)
    places: index_get(order, [first])
    out: index_select(x if axis else items, places, along)
    indices: places.to(dtype=dtype) if return_index else None
    inverse: None if numbers is None else index_set(numbers, [order], numbers)
    counts: sizes
  check: rules.indexes(dtype, rules.item_count(x.shape, axis) + 1)
  kernel:
    let:
      wanted: "[dtype if flag else None for flag in (return_index, return_inverse, return_counts)]"
    expr: kernels.distinct(xp, x, axis, True, *wanted)
    fresh: true
  reference: references.distinct(x, axis, True, return_index, return_inverse, return_counts)
  samples:
    - { x: "rng.integers(0, 5, (3, 4))", return_index: True, return_inverse: True, return_counts: True }
    - { x: "rng.integers(0, 2, (2, 7))", return_index: True, return_inverse: True, return_counts: True, axis: "[-1]" }

- op: unique_consecutive
  doc: >-
    The first of each run of equal elements of x, or of equal slices along an axis. If
    asked, also which run each belongs to and how long each run is; for those, `dtype`
    must be set to an integer type, as in Paddle.
  args: (Tensor x, bool return_inverse = false, bool return_counts = false, int[] axis = {}, DataType dtype = DataType::FLOAT32)
  output: Tensor(out), Tensor(index), Tensor(counts)
  optional: index, counts
  formula:
    items, along: rules.items(x, axis)
    first, index, counts: rules.runs(items, dtype, return_inverse, return_counts)
    out: index_select(x if axis else items, first, along)
  check: not (return_inverse or return_counts) or rules.indexes(dtype, rules.item_count(x.shape, axis) + 1)
  kernel:
    let:
      wanted: "[dtype if flag else None for flag in (False, return_inverse, return_counts)]"
    expr: "(lambda found: (found[0], *found[2:]))(kernels.distinct(xp, x, axis, False, *wanted))"
    fresh: true
  reference: >-
    (lambda found: (found[0], *found[2:]))(references.distinct(x, axis, False, False, return_inverse, return_counts))
  samples:
    - { x: "rng.integers(0, 2, (3, 4))", return_inverse: True, return_counts: True, dtype: "'int32'" }
    - { x: "rng.integers(0, 2, (1, 7))", return_inverse: True, return_counts: True, axis: "[1]", dtype: "'int64'" }

- op: bincount
  doc: >-
    How often each number from zero to the largest occurs in x, or the sum of its
    `weights`; at least `minlength` of them. Integer weights give `float64`, as in Paddle.
  args: (Tensor x, Tensor weights, Scalar(int) minlength = 0)
  output: Tensor(out)
  optional: weights
  dtypes:
    default: [int, float]
    x: int
  check: minlength >= 0
  formula:
    ids: cast(x, int64)
    bins: arange(0, max(pad(ids + 1, [0, 1], minlength)), 1, int64, x.device)
    amounts: full([], 1, int64, x.device) if weights is None else weights.to(dtype=rules.tallied(weights.dtype))
    out: index_set(rules.zeros(bins.shape, amounts), [rules.unwrapped(ids, bins.size)], amounts, True)
  infer_meta:
    shape: x[n], weights[n] -> out[unknown()]
    dtype: rules.tallied(weights)
  kernel:
    expr: kernels.tally(xp, x, weights, minlength)
    open_dtype: true
    fresh: true
  no_gradient: x
  reference: >-
    np.array([np.sum((x == at) * (1 if weights is None else weights)) for at in range(max([minlength, *(x + 1)]))])
  domain:
    x: [0, 6]

- op: histogram
  doc: >-
    How many elements, or how much `weight`, lies in each of `bins` equal parts of the range
    from `min` to `max`, both included. If those are equal the range is that of the input,
    widened by one each way if it is a single point. `density` scales the result to an
    integral of one. Float weights keep their dtype, where Paddle gives `float32`.
  args: (Tensor input, Tensor weight, int64_t bins = 100, float min = 0.0, float max = 0.0, bool density = false)
  output: Tensor(out)
  optional: weight
  dtypes:
    input: [int, float]
    weight: [int, float]
  check:
    - bins > 0
    - 0 <= max - min < inf
    - weight is None or rules.same_shape(weight.shape, input.shape)
  formula:
    values: cast(reshape(input, [input.size]), float64)
    low, high: rules.extent(values, min, max)
    inside: (values >= low) & (values <= high)
    # What lies outside goes to one more bin, which is then dropped.
    places: cast(where(inside, minimum((values - low) * bins / (high - low), bins - 1), bins), int64)
    amounts: full([], 1, int64, input.device) if weight is None else cast(reshape(weight, values.shape), float64)
    totals: strided_slice(index_set(rules.zeros((bins + 1,), amounts), [places], amounts, True), 0, 0, bins, 1)
    scaled: totals / (sum(totals) * (high - low) / bins) if density else totals
    out: scaled.to(dtype=floating(weight.dtype) if weight is not None else float32 if density else int64)
  no_gradient: input
  reference: references.binned(input, weight, bins, min, max, density)
  samples:
    - { input: "rng.normal(size=(4, 5))", weight: None, bins: 4 }
    - { input: "rng.normal(size=20)", weight: "rng.uniform(1, 2, 20)", bins: 3, min: -1, max: 1, density: True }
    - { input: "np.full(3, 2.0)", weight: None, bins: 4 }
