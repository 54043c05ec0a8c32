# Each op has one fault. `x-caught` names the checks that have to find it.

# --- Values ---

- op: wrong_sign
  x-caught: reference
  <<: &unary
    args: (Tensor x)
    output: Tensor(out)
    dtypes: [float]
  formula: -tanh(x)
  reference: mpmath.tanh(x)

- op: slightly_off
  x-caught: reference
  <<: *unary
  formula: 1.00000001 * tanh(x)
  reference: mpmath.tanh(x)

- op: zeros_for_tiny
  x-caught: reference
  <<: *unary
  formula: 0 * x
  reference: 1e-30 * x

- op: overflows_in_a_tail
  x-caught: reference
  <<: *unary
  formula: log(1 + exp(x))
  reference: mpmath.log1p(mpmath.exp(x))

- op: cancels_near_zero
  x-caught: reference
  <<: *unary
  formula: exp(x) - 1
  reference: mpmath.expm1(x)

- op: loses_nan
  x-caught: reference
  <<: *unary
  formula: where(x > 0, x, 0)
  reference: 0 if x < 0 else x

- op: finite_at_a_pole
  x-caught: reference
  <<: *unary
  formula: where(x == 0, 0, 1 / x)
  reference: 1 / x

- op: wrong_at_a_tie
  x-caught: reference
  <<: *unary
  kernel:
    expr: xp.floor(x + 0.5)
  reference: mpmath.nint(x)

- op: wrong_in_half
  x-caught: reference
  <<: *unary
  formula: x if x.dtype == float16 else 2 * x
  reference: 2 * x

- op: drops_imaginary_part
  x-caught: reference
  <<: *unary
  dtypes: [float, complex]
  formula: real(x) * real(x) + 0 * x
  reference: x * x

- op: truncates_integers
  x-caught: reference
  <<: *unary
  dtypes: [int, float]
  kernel:
    expr: (x / 2).astype(x.dtype)
  reference: x / 2

- op: ignores_attribute
  x-caught: reference
  <<: *unary
  args: (Tensor x, float factor = 1.0)
  formula: x + 0
  reference: x * factor

- op: ignores_choice
  x-caught: reference
  <<: *unary
  args: (Tensor x, str mode = "up")
  enum:
    mode: [up, same, down]
  formula: x + (mode != "same")
  reference: x + (mode == "up") - (mode == "down")

- op: ignores_axis
  x-caught: reference
  <<: *unary
  args: (Tensor x, int axis = -1)
  roles:
    axis: axis_of(x)
  check: x.ndim > 0 and x.size > 0
  formula: softmax(x, -1)
  reference: scipy.special.softmax(x, axis)

- op: ignores_optional_input
  x-caught: reference
  <<: *unary
  args: (Tensor x, Tensor bias)
  optional: bias
  formula: 2 * x if bias is None else 2 * x + 0 * bias
  reference: 2 * x + (0 if bias is None else bias)

- op: unstable_softmax
  x-caught: reference
  <<: *unary
  check: x.size > 0
  formula: exp(x) / sum(exp(x))
  reference: scipy.special.softmax(x)

- op: loses_nan_in_a_reduction
  x-caught: reference
  <<: *unary
  check: x.size > 0
  formula: max(where(x != x, -inf, x))
  reference: np.max(x)

- op: wrong_when_empty
  x-caught: reference
  <<: *unary
  formula: sum(x) + (x.size == 0)
  reference: np.sum(x)

- op: swaps_outputs
  x-caught: reference
  <<: *unary
  output: Tensor(low), Tensor(high)
  formula:
    low: x + 1
    high: x - 1
  reference: (x - 1, x + 1)

- op: formula_differs
  x-caught: formula symbolic decomposed
  <<: *unary
  formula: x * x * 1.001
  kernel:
    expr: xp.square(x)
  reference: x * x

- op: formula_overflows
  x-caught: formula compiled
  <<: *unary
  formula: (exp(2 * x) - 1) / (exp(2 * x) + 1)
  kernel:
    expr: xp.tanh(x)
  reference: mpmath.tanh(x)

- op: wrong_variant
  x-caught: calls
  <<: *unary
  args: (Tensor x, Scalar by = 1.0)
  kernel:
    expr: x * by
    variants:
      host:
        tensors: by
        host: by
        expr: x + by.item()
  reference: x * by

- op: wrong_factorisation
  x-caught: property
  <<: *unary
  dtypes: [float32, float64]
  infer_meta:
    shape: x[n, n] -> out[n, n]
    dtype: x
  kernel:
    expr: xp.linalg.inv(x).T
  property: close(out @ x, np.eye(len(x)))

- op: wrong_distribution
  x-caught: property
  args: (IntArray shape)
  output: Tensor(out)
  random: true
  infer_meta:
    shape: -> out[*shape]
    dtype: float64
  kernel:
    expr: xp.random.default_rng(0).normal(0, 1.5, shape)
  property: follows(out, scipy.special.ndtr)

# --- Inference ---

- op: wrong_shape_rule
  x-caught: inference
  <<: *unary
  infer_meta:
    shape: x[n, m] -> out[m]
    dtype: x
  kernel:
    expr: x.sum(1)

- op: wrong_rule_for_a_formula
  x-caught: inference
  <<: *unary
  infer_meta:
    shape: x[n, m] -> out[n, m]
    dtype: x
  formula: transpose(x, [1, 0])

- op: wrong_dtype_on_integers
  x-caught: inference
  <<: *unary
  dtypes: [int, float]
  accumulate: true
  kernel:
    expr: x / 2

- op: rule_accepts_too_much
  x-caught: inference
  <<: *unary
  args: (Tensor x, Tensor y)
  infer_meta:
    shape: x[n], y[m] -> out[]
    dtype: x
  kernel:
    expr: xp.dot(x, y)

- op: fails_when_empty
  x-caught: inference
  <<: *unary
  infer_meta:
    shape: x[*sizes] -> out[]
    dtype: x
  kernel:
    expr: x.max()

- op: fails_on_0d
  x-caught: inference
  <<: *unary
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: x
  kernel:
    expr: x[::-1]

- op: kernel_is_a_stub
  x-caught: inference
  <<: *unary
  infer_meta:
    shape: x[...] -> out[...]
    dtype: x

- op: rule_is_a_stub
  x-caught: inference
  <<: *unary

- op: sample_is_refused
  x-caught: inference
  <<: *unary
  check: x.ndim == 1
  formula: x + 1
  samples:
    - x: np.ones((2, 2))

# --- Memory ---

- op: changes_its_input
  x-caught: memory
  <<: *unary
  infer_meta: &same
    shape: x[...] -> out[...]
    dtype: x
  kernel:
    func: negates_in_place
    fresh: true

- op: returns_its_input
  x-caught: memory
  <<: *unary
  infer_meta: *same
  kernel:
    expr: kernels.copies_at_first(x)
    fresh: true

- op: assumes_contiguity
  x-caught: calls
  <<: *unary
  infer_meta:
    shape: x[*sizes] -> out[*sizes]
    dtype: x
  kernel:
    expr: x.ravel("K").reshape(x.shape).copy()

- op: is_not_elementwise
  x-caught: vmap
  <<: *unary
  infer_meta: *same
  elementwise: true
  kernel:
    expr: x - x.sum()

- op: keeps_state
  x-caught: calls captured
  <<: *unary
  infer_meta: *same
  kernel:
    expr: x + kernels.count_calls()

# --- Gradients ---

- op: gradient_sign
  x-caught: gradient
  <<: &square
    <<: *unary
    kernel:
      expr: x * x
  backward: gradient_sign_grad
- backward_op: gradient_sign_grad
  x-caught: backward
  forward: gradient_sign
  formula: -2 * x * out_grad

- op: gradient_factor
  x-caught: gradient
  <<: *square
  backward: gradient_factor_grad
- backward_op: gradient_factor_grad
  forward: gradient_factor
  formula: 2.0001 * x * out_grad

- op: gradient_of_negatives
  x-caught: gradient
  <<: *square
  backward: gradient_of_negatives_grad
- backward_op: gradient_of_negatives_grad
  forward: gradient_of_negatives
  formula: 2 * abs(x) * out_grad

- op: gradient_ignores_upstream
  x-caught: gradient jvp
  <<: *square
  backward: gradient_ignores_upstream_grad
- backward_op: gradient_ignores_upstream_grad
  forward: gradient_ignores_upstream
  formula: 2 * x + 0 * out_grad

- op: gradient_divides_by_input
  x-caught: gradient
  <<: *square
  backward: gradient_divides_by_input_grad
- backward_op: gradient_divides_by_input_grad
  forward: gradient_divides_by_input
  formula: 2 * out / x * out_grad

- op: gradient_lacks_conjugate
  x-caught: gradient
  <<: *square
  dtypes: [float, complex]
  backward: gradient_lacks_conjugate_grad
- backward_op: gradient_lacks_conjugate_grad
  forward: gradient_lacks_conjugate
  formula: 2 * x * out_grad

- op: gradient_in_single_precision
  x-caught: gradient
  <<: *square
  dtypes: [float32]
  backward: gradient_in_single_precision_grad
- backward_op: gradient_in_single_precision_grad
  forward: gradient_in_single_precision
  formula: 2.2 * x * out_grad

- op: gradient_of_tiny_values
  x-caught: gradient
  <<: *unary
  dtypes: [float64]
  kernel:
    expr: 1e-30 * x
  backward: gradient_of_tiny_values_grad
- backward_op: gradient_of_tiny_values_grad
  forward: gradient_of_tiny_values
  formula: 0 * out_grad

- op: gradient_ignores_attribute
  x-caught: gradient
  <<: *unary
  args: (Tensor x, float factor = 1.0)
  kernel:
    expr: x * factor
  backward: gradient_ignores_attribute_grad
- backward_op: gradient_ignores_attribute_grad
  forward: gradient_ignores_attribute
  formula: out_grad

- op: gradient_lacks_a_term
  x-caught: gradient
  <<: *unary
  args: (Tensor x, Tensor y)
  kernel:
    expr: x * y + y
  backward: gradient_lacks_a_term_grad
- backward_op: gradient_lacks_a_term_grad
  forward: gradient_lacks_a_term
  formula:
    x_grad: out_grad * y
    y_grad: out_grad * x

- op: gradient_transposed
  x-caught: gradient
  <<: *unary
  infer_meta:
    shape: x[n, n] -> out[n, n]
    dtype: x
  kernel:
    expr: x.T.copy()
  backward: gradient_transposed_grad
- backward_op: gradient_transposed_grad
  forward: gradient_transposed
  formula: out_grad

- op: gradient_detached
  x-caught: gradient
  <<: *unary
  formula: x * x.detach()

- op: gradient_nan_at_a_kink
  x-caught: gradient
  <<: *unary
  formula: sqrt(x * x)

- op: second_detached
  x-caught: second
  <<: *square
  backward: second_detached_grad
- backward_op: second_detached_grad
  forward: second_detached
  formula: 2 * x.detach() * out_grad

- op: gradient_is_a_stub
  x-caught: gradient
  <<: *square
  backward: gradient_is_a_stub_grad
- backward_op: gradient_is_a_stub_grad
  x-caught: inference
  forward: gradient_is_a_stub

- op: passes_through_a_clip
  x-caught: gradient
  <<: *unary
  formula: straight_through(x, x, clip(rint(x), -1, 1))
  surrogate: np.clip(x, -1, 1)

- op: surrogate_of_another_shape
  x-caught: gradient
  <<: *unary
  formula: straight_through(x, x, rint(x))
  surrogate: x[None]

- op: divides_by_an_empty_mask
  x-caught: reference
  args: (Tensor x, Tensor mask)
  output: Tensor(out)
  dtypes: { x: [float64], mask: [bool] }
  infer_meta:
    shape: x[n], mask[n] -> out[]
    dtype: x
  check: n > 8
  formula: sum(where(mask, x, 0)) / sum(cast(mask, x.dtype))
  reference: x[mask].sum() / max(mask.sum(), 1)

- op: export_rounds_towards_zero
  x-caught: exported
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [int32]
  kernel: { expr: "x // 3" }
  reference: x // 3
  mapper: { onnx: "Div(x, 3)" }

- op: ranks_nan_first
  x-caught: reference
  <<: *unary
  check: x.ndim > 0 and x.shape[-1] > 1
  formula: topk(x, 2)[0]
  reference: -np.sort(-x)[..., :2]

- op: gradient_in_half
  x-caught: gradient
  <<: *square
  backward: gradient_in_half_grad
- backward_op: gradient_in_half_grad
  forward: gradient_in_half
  formula: (1 if x.dtype == float16 else 2) * x * out_grad

- op: gradient_of_a_third_item
  x-caught: gradient
  <<: *unary
  args: (Tensor[] xs)
  formula: sum(stack(xs[:2] + [x.detach() for x in xs[2:]], 0), [0])

# --- Beside results that cancel: none of these is rounding ---

- op: cancels_but_for_a_bias
  x-caught: reference
  <<: &filled
    <<: *unary
    dtypes: [float32, float64]
    check: x.ndim == 1 and x.size > 1
  formula: sum(softmax(x, 0)) - 1 + 1e-13
  reference: scipy.special.softmax(x).sum() - 1

- op: cancels_but_for_a_trace
  x-caught: reference
  <<: *filled
  formula: sum(x - mean(x) * (1 + 1e-12))
  reference: np.sum(x - x.mean())

- op: zeros_for_a_tiny_sum
  x-caught: reference
  <<: *filled
  formula: 0 * sum(x)
  reference: 1e-20 * np.sum(x)

- op: rounding_for_a_tiny_sum
  x-caught: reference
  <<: *filled
  formula: sum(x - mean(x))
  reference: 1e-20 * np.sum(x)

- op: zeros_for_a_tiny_constant
  x-caught: reference
  <<: *filled
  formula: 0 * sum(x)
  reference: np.sum(0 * x) + 1e-20

- op: sum_cancels_needlessly
  x-caught: reference
  <<: *filled
  formula: sum(exp(x) - 1)
  reference: np.expm1(x).sum()

- op: zeros_in_a_tail
  x-caught: reference
  <<: *unary
  dtypes: [float64]
  formula: 1 - tanh(x)
  reference: 2 / (1 + mpmath.exp(2 * x))

- op: leaks_where_it_is_zero
  x-caught: reference
  <<: *unary
  dtypes: [float64]
  formula: where(x < 0, 1e-20 * tanh(x), x)
  reference: 0 if x < 0 else x

- op: rounds_off_its_kink
  x-caught: reference
  <<: *unary
  dtypes: [float64]
  formula: sqrt(x * x + 1e-36)
  reference: abs(x)

- op: formula_does_not_cancel
  x-caught: formula
  <<: &centred
    <<: *filled
    infer_meta:
      shape: x[n] -> out[]
      dtype: x
    kernel:
      expr: (x - x.mean()).sum()
  formula: sum(x - mean(x)) + 1e-13

- op: gradient_does_not_cancel
  x-caught: gradient
  <<: *centred
  backward: gradient_does_not_cancel_grad
- backward_op: gradient_does_not_cancel_grad
  x-caught: backward
  forward: gradient_does_not_cancel
  formula: 1e-7 * out_grad + 0 * x

- op: gradient_leaks_from_zeros
  x-caught: gradient
  <<: *unary
  dtypes: [float64]
  kernel:
    expr: 0 * x
  backward: gradient_leaks_from_zeros_grad
- backward_op: gradient_leaks_from_zeros_grad
  forward: gradient_leaks_from_zeros
  formula: 1e-20 * out_grad

- op: second_does_not_cancel
  x-caught: second
  <<: *centred
  backward: second_does_not_cancel_grad
- backward_op: second_does_not_cancel_grad
  forward: second_does_not_cancel
  formula: 1e-6 * (x - x.detach()) * out_grad

- op: tangent_does_not_cancel
  x-caught: jvp
  <<: *centred
  backward: tangent_does_not_cancel_grad
- backward_op: tangent_does_not_cancel_grad
  forward: tangent_does_not_cancel
  formula: 1e-12 * x + 0 * out_grad

- op: leaks_in_another_layout
  x-caught: calls
  <<: &zeros
    <<: *filled
    dtypes: [float64]
    infer_meta: *same
  kernel:
    expr: 0 * x + 1e-13 * (not x.flags.c_contiguous)

- op: leaks_in_a_batch
  x-caught: vmap
  <<: *zeros
  kernel:
    expr: 0 * x
  batch: 0 * x + 1e-13

- op: zero_at_a_pole
  <<: *filled
  formula: where(sum(x) == 0, 0, 1 / sum(x))
  reference: 1 / np.sum(x)

- op: underflows_too_soon
  x-caught: reference
  <<: *filled
  dtypes: [float32]
  formula: sum(x * x) * 1e-25 * 1e-25 * 1e25
  reference: np.sum(x * x) * 1e-25
