- op: soft_clip
  args: (Tensor x, float limit = 1.0)
  output: Tensor(out)
  formula: limit * tanh(x / limit)

- op: pairwise_sq
  doc: Squared distance between each row of x and each row of y.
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
