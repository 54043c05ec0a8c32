"""What it takes to make our calls in Paddle, and calls that drawing would not find."""

from peers.library import OPS

# Ops of our own. Paddle lacks them, or means something else by the name.
_OURS = """
    checked cofactor convolution convolution_filter convolution_input copy_to erfc first_max
    index_get index_set iota neg overlap_add product qr_factors recurrence resize rint
    rms_normalize rotary_embedding row_order running_argmax running_product running_sum
    scaled_dot_product_attention scatter_reduce select slice_scatter solve_columns sort_order
    stop_gradient straight_through top_order window_argmax windows
""".split()
SHARED = [name for name in OPS if name not in _OURS]
NO_GRADIENT = "".split()
CHOSEN = {}


def arguments(case):
    """Positional arguments, in plain types."""
    found = list(case.inputs)
    for attr, value in zip(case.op.attrs, case.attrs, strict=True):
        if attr.type == "Place":
            found.append("<cpu>")
        elif attr.type == "DataType" and value is None:
            found.append("<no dtype>")
        elif attr.name != case.op.align:
            found.append(value)
    return found


def is_random(case):
    return case.op.random


def is_defined(case, output):
    return True
