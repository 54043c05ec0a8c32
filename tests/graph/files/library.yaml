- op: every_attribute
  args: >
    (Tensor x, Tensor[] more, Tensor absent, bool flag, int count, float real, str text,
    Scalar number, IntArray shape, int[] counts, float[] reals, bool[] flags, str[] texts,
    Scalar[] numbers, DataType dtype, Place place)
  optional: absent
  output: Tensor(out)
  formula: x + more[1] * count

- op: total
  args: (Tensor x)
  output: Tensor(out)
  formula: sum(x)
  backward: total_grad

# Not the formula's derivative, so that a test can tell which one ran.
- backward_op: total_grad
  forward: total
  formula:
    x_grad: 3 * out_grad * ones_like(x)
