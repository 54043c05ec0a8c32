# --- Creation ---

- op: straight_through
  doc: >-
    `value + (x - start)`, but exactly `value` where x equals `start` or `start` is NaN.
    Only x gets a gradient, so `straight_through(x, x, round(x))` rounds and passes the
    gradient on unchanged.
  args: (Tensor x, Tensor start, Tensor value)
  output: Tensor(out)
  dtypes: [float, complex]
  formula: where((x == start) | (start != start), value, value + (x - start))
  infer_meta:
    shape: x[...], start[...], value[...] -> out[...]
    dtype: promote(x, start, value)
  no_gradient: start, value
  method: false
  reference: np.where((x == start) | np.isnan(start), value, value + (x - start))
  backward: straight_through_grad

- backward_op: straight_through_grad
  forward: straight_through
  formula:
    x_grad: out_grad
