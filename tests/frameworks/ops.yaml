- op: soft_clip
  args: (Tensor x, float limit = 1.0)
  output: Tensor(out)
  check: limit > 0
  formula: limit * tanh(x / limit)

- op: kernel_clip
  args: (Tensor x, float limit = 1.0)
  output: Tensor(out)
  dtypes: [float]
  kernel: { expr: limit * xp.tanh(x / limit) }
  backward: kernel_clip_grad
- backward_op: kernel_clip_grad
  forward: kernel_clip
  formula: out_grad * (1 - (out / limit) ** 2)

- op: squared
  args: (Tensor x)
  output: Tensor(out)
  kernel: { expr: x * x }
  backward: squared_grad
- backward_op: squared_grad
  forward: squared
  formula: 2 * x * out_grad

- op: cubed
  args: (Tensor x)
  output: Tensor(out)
  kernel: { expr: x * x * x }
  backward: cubed_grad
- backward_op: cubed_grad
  forward: cubed(Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  kernel: { expr: 3 * x * x * out_grad }

- op: opaque
  args: (Tensor x)
  output: Tensor(out)
  kernel: { expr: x + 1 }

- op: pairwise_sq
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  dtypes: [float32, float64]
  infer_meta:
    shape: x[n, d], y[m, d] -> out[n, m]
    dtype: x
  kernel:
    expr: xp.square(x[:, None] - y[None]).sum(-1)
  backward: pairwise_sq_grad
- backward_op: pairwise_sq_grad
  forward: pairwise_sq
  formula:
    x_grad: 2 * (sum(out_grad, [1], keepdim=True) * x - out_grad @ y)
    y_grad: 2 * (unsqueeze(sum(out_grad, [0]), [1]) * y - matmul(out_grad, x, transpose_x=True))

- op: positives
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    shape: x[n] -> out[unknown()]
    dtype: x
  kernel:
    expr: x[x > 0]

- op: spread
  args: (Tensor[] x, Tensor bias)
  output: Tensor(low), Tensor(high)
  optional: bias
  infer_meta:
    shape: x[n] -> low[n], high[n]
    dtype: float64
  kernel:
    expr: (xp.min(x, 0) + (0 if bias is None else bias), xp.max(x, 0) + (0 if bias is None else bias))

- op: pairs
  args: (Tensor x)
  output: Tensor(out)
  formula: reshape(x, [-1, 2]) * x.shape[0] ** -0.5

- op: noisy
  args: (Tensor x)
  output: Tensor(out)
  random: true
  infer_meta: { shape: "x[...] -> out[...]", dtype: x }
  kernel: { expr: x + xp.random.random() }

# These double their input, but declare another gradient.
- op: skewed
  args: (Tensor x)
  output: Tensor(out)
  formula: 2 * x
  backward: skewed_grad
- backward_op: skewed_grad
  forward: skewed
  formula: out_grad * x * x

- op: skewed_inside
  args: (Tensor x)
  output: Tensor(out)
  formula: -skewed(-(-x)) * -1

- op: skewed_mapped
  args: (Tensor x)
  output: Tensor(out)
  kernel: { expr: 3 * x }
  mapper: { torch: "torch.add(x, x)", jax: "jnp.add(x, x)" }
  backward: skewed_mapped_grad
- backward_op: skewed_mapped_grad
  forward: skewed_mapped
  formula: out_grad * x * x

- op: replaced
  args: (Tensor x)
  output: Tensor(out)
  formula: x + 1

# These have wrong mappers.
- op: shrunk
  args: (Tensor x)
  output: Tensor(out)
  formula: x + 1
  mapper: { torch: "x[1:]", jax: "x[1:]" }

- op: wrong_value
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float64]
  formula: x * x
  mapper: { torch: x * x + 1, jax: x * x + 1 }

- op: wrong_slope
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float64]
  formula: x * x
  mapper: { torch: x * x.detach(), jax: x * lax.stop_gradient(x) }

# Its gradient reads an output that has no gradient itself.
- op: sine
  args: (Tensor x)
  output: Tensor(out), Tensor(slope)
  intermediate: slope
  infer_meta: { shape: "x[...] -> out[...], slope[...]", dtype: x }
  kernel: { expr: "(xp.sin(x), xp.cos(x))" }
  backward: sine_grad
- backward_op: sine_grad
  forward: sine
  formula: out_grad * slope

# In float32, nothing of it would be left.
- op: cancelling
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32]
  formula:
    wide: cast(x, float64)
    out: cast((wide + 1e7) * (wide + 1e7) - 2e7 * wide - 1e14, x.dtype)
