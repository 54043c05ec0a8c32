# Correct ops, of every kind. None may raise an alarm.

- op: soft_clip
  args: (Tensor x, float limit = 1.0)
  output: Tensor(out)
  formula: limit * tanh(x / limit)

- op: pairwise_sq
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [float32, float64]
  infer_meta:
    shape: x[n, d], y[m, d] -> out[n, m]
    dtype: x
  kernel:
    expr: xp.square(x[:, None] - y[None]).sum(-1)
  reference: scipy.spatial.distance.cdist(x, y, "sqeuclidean")
  backward: pairwise_sq_grad

- backward_op: pairwise_sq_grad
  forward: pairwise_sq
  formula:
    x_grad: 2 * (sum(out_grad, [1], keepdim=True) * x - out_grad @ y)
    y_grad: 2 * (unsqueeze(sum(out_grad, [0]), [1]) * y - matmul(out_grad, x, transpose_x=True))

- op: minute
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32, float64]
  formula: 1e-25 * tanh(x)
  reference: 1e-25 * mpmath.tanh(x)

- op: cardinal
  doc: Its reference has a hole at zero, which the op fills.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32, float64]
  formula: where(x == 0, 1, tanh(x) / where(x == 0, 1, x))
  reference: mpmath.tanh(x) / x

- op: arc
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32, float64]
  kernel:
    expr: xp.arccosh(x)
  domain:
    x: [1, inf]
  reference: mpmath.acosh(x)
  backward: arc_grad

- backward_op: arc_grad
  forward: arc
  formula: out_grad / sqrt(x * x - 1)

- op: single
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32]
  kernel:
    expr: x * x * x
  reference: x**3
  backward: single_grad

- backward_op: single_grad
  forward: single
  formula: 3 * x * x * out_grad

- op: moments
  args: (Tensor x, Tensor weight, int axis = -1, str about = "zero")
  output: Tensor(first), Tensor(second)
  optional: weight
  dtypes: [float32, float64]
  roles:
    axis: axis_of(x)
  enum:
    about: [zero, mean]
  check: x.ndim > 0 and x.size > 0
  formula:
    scaled: x if weight is None else x * sum(weight)
    first: mean(scaled, axis, True)
    second: mean((scaled - first if about == "mean" else scaled) ** 2, axis, True)
  reference: >-
    (lambda a: (a.mean(axis, keepdims=True), a.var(axis, keepdims=True) if about == "mean"
    else np.mean(a * a, axis, keepdims=True)))(x if weight is None else x * weight.sum())

- op: product
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [float32, float64]
  infer_meta:
    shape: x[n, k], y[k] -> out[n]
    dtype: x
  kernel:
    expr: x @ y
  no_gradient: x, y
  reference: "[math.fsum(row * y) for row in x]"

- op: root
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32, float64]
  infer_meta:
    shape: x[n, n] -> out[n, n]
    dtype: x
  kernel:
    expr: xp.linalg.cholesky(x)
  no_gradient: x
  domain:
    x: samples
  samples:
    - x: np.cov(rng.normal(size=(3, 9)))
  property:
    - close(out @ out.T, x)
    - close(np.triu(out, 1), 0)

- op: pick
  args: (Tensor x, Tensor index)
  output: Tensor(out)
  dtypes:
    index: [int32, int64]
  infer_meta:
    shape: x[n], index[m] -> out[m]
    dtype: x
  kernel:
    expr: x[index]
  no_gradient: x, index
  domain:
    index: ["-x.size", "x.size - 1"]
  reference: np.array([x[at] for at in index], x.dtype)

- op: noise
  args: (IntArray shape, float width = 1.0)
  output: Tensor(out)
  random: true
  check: width > 0
  infer_meta:
    shape: -> out[*shape]
    dtype: float64
  kernel:
    expr: xp.random.default_rng(0).uniform(0, width, shape)
  property: "follows(out, lambda t: np.clip(t / width, 0, 1))"

- op: doubled
  doc: Its kernel writes to its input, which the runtime makes harmless.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32, float64]
  infer_meta:
    shape: x[...] -> out[...]
    dtype: x
  kernel:
    func: doubled
  no_gradient: x
  reference: np.add(x, x)

- op: fake_quantize
  doc: Its gradient passes straight through the rounding, where it does not clip.
  args: (Tensor x, float step = 0.25)
  output: Tensor(out), Tensor(twice)
  dtypes: [float32, float64]
  check: step > 0
  formula:
    out: clip(floor(x / step) * step, -8 * step, 8 * step)
    twice: x + x
  reference: (np.clip(np.floor(x / step), -8, 8) * step, 2 * x)
  surrogate: (np.clip(x, -8 * step, 8 * step), None)
  backward: fake_quantize_grad

- backward_op: fake_quantize_grad
  forward: fake_quantize
  formula: where(abs(x) < 8 * step, out_grad, 0) + 2 * twice_grad

- op: drop
  doc: It draws other numbers in each dtype.
  args: (Tensor x)
  output: Tensor(out)
  random: true
  dtypes: [float32, float64]
  formula: where(uniform(x.shape, x.dtype, 0.0, 1.0, 0, x.device) < 0.5, 2 * x, 0)
  property: np.all((out == 0) | (out == 2 * x)) and (out.size < 99 or out.any())

- op: gated
  doc: Its gate underflows beside an infinite x.
  args: (Tensor x, Tensor gate)
  output: Tensor(out)
  dtypes: [float64]
  formula: x * sigmoid(gate)
  reference: x / (1 + mpmath.exp(-gate))

- op: split_gate
  doc: Its gate underflows, and the other half scales that back up.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32]
  check: x.ndim > 0 and x.shape[-1] % 2 == 0
  formula:
    a, b: split_with_num(x, 2, -1)
    out: silu(a) * b
  reference:
    a, b: np.split(x, 2, -1)
    out: a * scipy.special.expit(a) * b

- op: first_loss
  doc: An infinite score makes its whole row NaN, and in the reference only itself.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float64]
  infer_meta:
    shape: x[n] -> out[]
    dtype: x
  check: n > 8
  formula: -log_softmax(x, 0)[0]
  reference: -scipy.special.log_softmax(x)[0]

# --- Results that cancel ---

- op: imbalance
  <<: &rows
    args: (Tensor x)
    output: Tensor(out)
    dtypes: [float32, float64]
    infer_meta:
      shape: x[m, n] -> out[]
      dtype: x
    check: m > 0 and n > 0
  formula: n * sum(softmax(x, -1).mean(0) - 1 / n)
  reference: n * np.sum(scipy.special.softmax(x, -1).mean(0) - 1 / n)

- op: centred_sum
  <<: *rows
  formula: sum(x - mean(x))
  reference: np.sum(0 * x)

- op: unit_length
  <<: *rows
  formula: sqrt(sum(square(x / sqrt(sum(x * x)))))
  reference: np.linalg.norm(x / np.linalg.norm(x))

- op: distance_from_uniform
  doc: It nearly cancels for tiny scores, as its definition does.
  <<: *rows
  formula: -mean(log_softmax(x, -1)) - math.log(n)
  reference: -np.mean(scipy.special.log_softmax(x, -1)) - np.log(n)

- op: off_the_circle
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32, float64]
  formula: sin(x) * sin(x) + cos(x) * cos(x) - 1
  reference: 0 * mpmath.sin(x)
