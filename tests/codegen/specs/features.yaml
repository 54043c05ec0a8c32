# One op for each feature of a wrapper.
- op: affine
  args: (Tensor x, Tensor weight, Tensor bias, float lambda = 1.0f/8)
  output: Tensor
  optional: weight, bias
  check: 0 < lambda_ <= 1
  formula:
    scaled: x if weight is None else x * weight
    out: lambda_ * (scaled if bias is None else scaled + bias)
  inplace: (x -> out)

- op: moments
  args: (Tensor x, int axis = -1, str unit = "plain")
  output: Tensor(centred), Tensor(average), Tensor(spread)
  intermediate: centred
  roles:
    axis: axis_of(x)
  enum:
    unit: [plain, percent]
  formula:
    average: mean(x, axis, True)
    centred: x - average
    spread: mean(centred * centred, axis, True) * (100 if unit == "percent" else 1)
  backward: moments_grad

- backward_op: moments_grad
  forward: moments
  formula:
    factor: 200 if unit == "percent" else 2
    x_grad: (average_grad + factor * spread_grad * centred) / centred.shape[axis]

- op: doubled
  args: (Tensor[] xs)
  output: Tensor[](out){xs.size()}
  infer_meta:
    shape: xs[n] -> out[n]
    dtype: promote(xs)
  kernel:
    expr: "[2 * x for x in xs]"
  inplace: (xs -> out)

- backward_op: doubled_grad
  forward: doubled
  formula: "[2 * each for each in out_grad]"

- op: flipped
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    shape: x[n, *rest] -> out[n, *rest]
    dtype: x
  kernel:
    expr: x[::-1]
  view: (x -> out)
  backward: flipped_grad

- backward_op: flipped_grad
  forward: flipped (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: flipped(out_grad)

- op: halved
  args: (Tensor x)
  output: Tensor
  invoke: scale(x, 0.5f, 0, true)

- op: rounded
  args: (Tensor x, Tensor step)
  output: Tensor
  formula: cast(cast(x / step + 0.5, int64), x.dtype) * step

- backward_op: rounded_grad
  forward: rounded
  formula:
    x_grad: out_grad

- op: step_
  args: (Tensor param, Tensor grad, Tensor count, Scalar rate = .1)
  output: Tensor(param_out), Tensor(count_out)
  formula: param - rate * grad, count + 1
  inplace: (param -> param_out), (count -> count_out)

- op: twice
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    func: UnchangedInferMeta
  kernel:
    func: twice {dense -> dense}, twice_sparse {sparse_coo -> sparse_coo}
  backward: twice_grad

- backward_op: twice_grad
  forward: twice (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: x
  kernel:
    func: twice_grad
    param: [out_grad]

- op: cubed
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    expr: x * x * x

- op: unwritten
  args: (Tensor x, int64_t[] sizes = {1, 2})
  output: Tensor(out)
  infer_meta:
    func: UnwrittenInferMeta
  kernel:
    func: unwritten
