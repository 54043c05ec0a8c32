# Ops for signals, which run along the last axis.

- op: energy
  doc: The mean square of each signal.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32, float64]
  check: x.ndim > 0
  formula: mean(x * x, -1)
  reference: np.einsum("...i,...i", x, x) / x.shape[-1]

- op: roughness
  doc: The energy of the steps between neighbours. It calls two ops of this library.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32, float64]
  formula: energy(steps(x))
  reference: np.square(np.diff(x)).sum(-1) / (x.shape[-1] - 1)

- op: steps
  doc: Each sample less the one before it.
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32, float64]
  check: n > 0
  infer_meta:
    shape: x[..., n] -> out[..., n - 1]
    dtype: x
  kernel:
    expr: x[..., 1:] - x[..., :-1]
  reference: np.diff(x)
  backward: steps_grad

- backward_op: steps_grad
  forward: steps
  formula:
    zero: full([*out_grad.shape[:-1], 1], 0, out_grad.dtype, out_grad.device)
    x_grad: concat([zero, out_grad], -1) - concat([out_grad, zero], -1)

- op: haar
  doc: One level of the Haar transform. It has a hand-written kernel and shape rule.
  args: (Tensor x)
  output: Tensor(low), Tensor(high)
  dtypes: [float32, float64]
  infer_meta:
    func: halves_meta
  kernel:
    func: haar
  reference: (x[..., ::2] / 2 + x[..., 1::2] / 2, x[..., ::2] / 2 - x[..., 1::2] / 2)
  samples:
    - x: rng.normal(size=(3, 4))
  backward: haar_grad

- backward_op: haar_grad
  forward: haar
  formula:
    pairs: concat([unsqueeze(low_grad + high_grad, -1), unsqueeze(low_grad - high_grad, -1)], -1)
    x_grad: reshape(pairs / 2, x.shape)
