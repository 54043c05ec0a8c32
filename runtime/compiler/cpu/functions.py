"""Elementary functions as branch-free arithmetic, which any vector unit can run."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Final, NamedTuple

from opwright.runtime.compiler.cpu import coefficients
from opwright.runtime.compiler.scalars import (
    Expr,
    apply,
    bitcast,
    cast,
    const,
    fma,
    is_nan,
    node,
    pattern_of,
    polynomial,
    select,
)

# The largest error of each function, in units in the last place of the exact result.
ULPS: Final = {
    **{"exp": 1.5, "expm1": 2.5, "log": 1.5, "log1p": 2, "tanh": 3, "pow": 1.5},
    **{"erf": 2, "erfc": 12, "sin": 2, "cos": 2},
}

_LOG_2: Final = Fraction("0.69314718055994530941723212145817656807550013436025525412")
_HALF_PI: Final = Fraction("1.5707963267948966192313216916397514420985846996875529105")


class _Format(NamedTuple):
    integer: str  # the dtype of the same width
    digits: int  # stored bits of the significand
    bias: int
    exp_range: tuple[float, float]  # beyond which exp is zero or infinite
    erfc_limit: float  # beyond which erfc is zero, and so is its slope
    sin_limit: float  # up to which three parts of pi / 2 are enough

    @property
    def rounder(self) -> float:
        """Adding this leaves the nearest integer in a float's low bits."""
        return 1.5 * 2.0**self.digits


_FORMATS: Final = {
    "float32": _Format("int32", 23, 127, (-104.5, 89), 10.3, 1e5),
    "float64": _Format("int64", 52, 1023, (-746, 710), 27.5, 1e12),
}


def _parts(number: Fraction, dtype: str, count: int) -> list[float]:
    """Floats that add up to `number`, each a correction to those before it."""
    parts = []
    for _ in range(count):
        parts.append(const(float(number), dtype).value)
        number -= Fraction(parts[-1])
    return parts


def _at_most(x: Expr, limit: float) -> Expr:
    return select(x > limit, limit, x)


def _clamped(x: Expr, low: float, high: float) -> Expr:
    return _at_most(select(x < low, low, x), high)


def _scaled(x: Expr, power: Expr) -> Expr:
    """`x * 2**power`, for a whole `power`."""
    return apply("ldexp", x, power)


def ldexp(x: Expr, power: Expr) -> Expr:
    """`_scaled` for a CPU that lacks it. Two steps reach subnormals and infinity."""
    form = _FORMATS[x.dtype]
    offset = pattern_of(const(form.rounder, x.dtype)) - 2 * form.bias
    both = bitcast(power + form.rounder, form.integer) - offset
    first = both >> 1
    for exponent in first, both - first:
        x = x * bitcast(exponent << form.digits, x.dtype)
    return x


def _whole_part(x: Expr, factor: float) -> Expr:
    rounder = _FORMATS[x.dtype].rounder
    return fma(x, factor, rounder) - rounder


def _exp_parts(x: Expr) -> tuple[Expr, Expr]:
    """A whole n and a small r for which `x == n * log(2) + r`."""
    high, low = _parts(_LOG_2, x.dtype, 2)
    n = _whole_part(x, 1 / math.log(2))
    return n, fma(n, -low, fma(n, -high, x))


def _small_exp(r: Expr) -> Expr:
    return polynomial(r, (1, 1, *coefficients.EXP[r.dtype]))


def _small_expm1(r: Expr) -> Expr:
    return fma(r * r, polynomial(r, coefficients.EXP[r.dtype]), r)


def exp(x: Expr) -> Expr:
    n, r = _exp_parts(_clamped(x, *_FORMATS[x.dtype].exp_range))
    return _scaled(_small_exp(r), n)


def expm1(x: Expr) -> Expr:
    n, r = _exp_parts(_clamped(x, -40, _FORMATS[x.dtype].exp_range[1]))
    half = _scaled(const(0.5, x.dtype), n)  # 2**n itself may overflow
    return select(abs(x) < 1e-17, x, fma(half, _small_expm1(r), half - 0.5) * 2)


def tanh(x: Expr) -> Expr:
    size = _at_most(abs(x), 20)
    n, r = _exp_parts(size + size)
    power = _scaled(const(1, x.dtype), n)
    grown = fma(power, _small_expm1(r), power - 1)
    return apply("copysign", grown / (grown + 2), x)


def _log_parts(x: Expr, lowest: float) -> tuple[Expr, Expr]:
    """A whole n and an f for which `x == 2**n * (1 + f)` and `1 + f >= lowest`."""
    form = _FORMATS[x.dtype]
    is_subnormal = x < 2.0 ** (1 - form.bias)
    pattern = bitcast(select(is_subnormal, x * 2.0**form.digits, x), form.integer)
    shift = (pattern - pattern_of(const(lowest, x.dtype))) >> form.digits
    n = cast(cast(shift, "int32"), x.dtype)
    f = bitcast(pattern - (shift << form.digits), x.dtype) - 1
    return select(is_subnormal, n - form.digits, n), f


def _or_log_limit(x: Expr, result: Expr) -> Expr:
    below = select(x < 0, math.nan, const(-math.inf, x.dtype))
    return select(x <= 0, below, select(x < math.inf, result, x))


def log(x: Expr) -> Expr:
    if x.dtype == "float32":
        n, f = _log_parts(x, 2 / 3)
        rest = fma(f * f, polynomial(f, coefficients.LOG[x.dtype]), f)
        return _or_log_limit(x, fma(n, math.log(2), rest))
    n, f = _log_parts(x, math.sqrt(0.5))
    s = f / (f + 2)
    z = s * s
    series = z * polynomial(z, (2 / 3, *coefficients.ATANH[x.dtype]))
    high, low = _parts(_LOG_2, x.dtype, 2)
    return _or_log_limit(x, fma(n, high, fma(s, series - f, n * low) + f))


def log1p(x: Expr) -> Expr:
    near = x + 1
    lost = (x - (near - 1)) / near
    result = select(is_nan(lost), log(near), log(near) + lost)
    return select(apply("eq", near, 1), x, result)


def _sine(x: Expr, name: str) -> Expr:
    form, size = _FORMATS[x.dtype], abs(x)
    shifted = fma(size, 2 / math.pi, form.rounder)
    r = size
    for part in _parts(_HALF_PI, x.dtype, 3):
        r = fma(shifted - form.rounder, -part, r)
    z = r * r
    sine = fma(r * z, polynomial(z, coefficients.SIN[x.dtype]), r)
    cosine = polynomial(z, (1, *coefficients.COS[x.dtype]))
    quarter = bitcast(shifted, form.integer) + int(name == "cos")
    result = select(cast(quarter & 1, "bool"), cosine, sine)
    result = select(cast(quarter & 2, "bool"), -result, result)
    if name == "sin":
        result = select(bitcast(x, form.integer) < 0, -result, result)
    return by_c_library(name, size > form.sin_limit, result, x)


def by_c_library(name: str, needed: Expr, otherwise: Expr, *args: Expr) -> Expr:
    """A scalar call for each lane, made only if some lane needs it."""
    return node("libm", otherwise.dtype, (needed, otherwise, *args), name)


def fmod(x: Expr, y: Expr) -> Expr:
    """Exact while the quotient is a whole float. Rounding may make that one too many."""
    size, divisor = abs(x), abs(y)
    count = apply("floor", size / divisor)
    rest = fma(-count, divisor, size)
    result = apply("copysign", select(rest < 0, rest + divisor, rest), x)
    is_usual = (count < 2.0 ** _FORMATS[x.dtype].digits) & (divisor < math.inf)
    return by_c_library("fmod", ~is_usual, result, x, y)


def _positive_erfc(size: Expr, spread: int = 1, tilt: float = 0) -> Expr:
    """`erfc(size / sqrt(spread)) / spread + tilt * size * exp(-size**2 / spread)`.

    A `spread` that is a power of two takes no more steps.
    """
    dtype, unit = size.dtype, math.sqrt(spread)
    a = _at_most(size, _FORMATS[dtype].erfc_limit * unit)
    degree = len(coefficients.ERFC_BELOW[dtype]) - 1
    above, below = (
        polynomial(
            a, [c * unit ** (degree - at) / divisor for at, c in enumerate(terms)]
        )
        for terms, divisor in (
            (coefficients.ERFC_ABOVE[dtype], spread),
            (coefficients.ERFC_BELOW[dtype], 1),
        )
    )
    above = fma(a * tilt, below, above) if tilt else above
    # The coefficients make up for the rounding of log(2).
    square, step = a * a, spread * math.log(2)
    n = _whole_part(square, -1 / step)
    r = fma(n, -step, -square)
    # Rounding the square costs the far tail a hundred units. A formula that divides by
    # the root of `spread` loses more than that, so only erfc itself makes up for it.
    r = r - fma(a, a, -square) if spread == 1 else r
    # exp(r / spread) is a quotient too, which takes fewer terms and shares the division.
    terms = enumerate((2, *coefficients.COTH[dtype]))
    even = polynomial(r * r, [c * spread ** (1 - 2 * at) for at, c in terms])
    return _scaled(above * (even + r) / (below * (even - r)), n)


def ndtr(x: Expr) -> Expr:
    tail = _positive_erfc(abs(x), 2)
    return select(x > 0, 1 - tail, tail)


def gelu_slope(x: Expr) -> Expr:
    tail = _positive_erfc(abs(x), 2, -1 / math.sqrt(2 * math.pi))
    return select(x > 0, 1 - tail, tail + 0)  # a sum that vanishes is not -0.0


def erfc(x: Expr) -> Expr:
    tail = _positive_erfc(abs(x))
    return select(x < 0, 2 - tail, tail)


def erf(x: Expr) -> Expr:
    near = fma(x, polynomial(x * x, coefficients.ERF[x.dtype]), x)
    far = apply("copysign", 1 - _positive_erfc(abs(x)), x)
    return select(abs(x) < 1, near, far)


def _added(large: Expr, small: Expr) -> tuple[Expr, Expr]:
    """A sum, and what rounding took from it."""
    total = large + small
    return total, (large - total) + small


def _multiplied(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """A product, and what rounding took from it."""
    product = a * b
    return product, fma(a, b, -product)


def _long_log(x: Expr) -> tuple[Expr, Expr]:
    """The logarithm of a `float64` as the sum of two, to about 64 bits."""
    n, f = _log_parts(x, math.sqrt(0.5))
    divisor, divisor_low = _added(const(2, x.dtype), f)
    s = f / divisor
    s_low = fma(-s, divisor_low, fma(-s, divisor, f)) / divisor
    z, z_low = _multiplied(s, s)
    cube, cube_low = _multiplied(z, s)
    cube_low = fma(z * 3, s_low, fma(z_low, s, cube_low))
    third, third_low = _parts(Fraction(2, 3), x.dtype, 2)
    rest = fma(s + s, s_low, z) * polynomial(z, coefficients.ATANH[x.dtype])
    series, series_low = _added(const(third, x.dtype), rest)
    term, low = _multiplied(cube, series)
    low = fma(cube, series_low + third_low, fma(cube_low, series, low))
    total, lost = _added(s + s, term)
    high, high_low = _parts(_LOG_2, x.dtype, 2)
    whole, whole_low = _multiplied(n, const(high, x.dtype))
    total, lost_again = _added(whole, total)
    low = fma(n, high_low, whole_low) + (fma(s_low, 2, low) + lost) + lost_again
    total, low = _added(total, low)
    return _or_log_limit(x, total), low


def _long_power(size: Expr, y: Expr) -> Expr:
    logarithm, logarithm_low = _long_log(size)
    product, low = _multiplied(y, logarithm)
    low = select(abs(product) < 800, fma(y, logarithm_low, low), 0)
    product = _clamped(product, *_FORMATS[y.dtype].exp_range)
    high, high_low = _parts(_LOG_2, y.dtype, 2)
    n = _whole_part(product, 1 / math.log(2))
    r, r_low = fma(n, -high, product), fma(n, -high_low, low)
    both = r + r_low
    rest = fma(both * both, polynomial(both, coefficients.EXP[y.dtype]), r_low)
    return _scaled((r + rest) + 1, n)


def _short_power(size: Expr, y: Expr) -> Expr:
    """For `float32`. Only the exponent of the result needs more digits."""
    n, f = _log_parts(size, math.sqrt(0.5))
    n, f = cast(_or_log_limit(size, n), "float64"), cast(f, "float64")
    s = f / (f + 2)
    series = polynomial(s * s, [2 / math.log(2) / odd for odd in range(1, 13, 2)])
    exponent = _clamped(cast(y, "float64") * fma(s, series, n), -151, 129)
    whole = _whole_part(exponent, 1)
    r = cast((exponent - whole) * math.log(2), y.dtype)
    return _scaled(_small_exp(r), cast(whole, y.dtype))


def small_power(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """Whether `y` is 1, 2 or 3, as it mostly is, and the power if so."""
    is_one, is_two, is_three = (apply("eq", y, n) for n in (1, 2, 3))
    product = select(is_one, x, x * x * select(is_three, x, 1))
    return is_one | is_two | is_three, product


def power(x: Expr, y: Expr) -> Expr:
    size = (_short_power if x.dtype == "float32" else _long_power)(abs(x), y)
    is_whole = apply("eq", apply("floor", y), y)
    is_odd = is_whole & apply("ne", apply("floor", y * 0.5), y * 0.5)
    is_one = apply("eq", y, 0) | apply("eq", x, 1) | (apply("eq", x, -1) & is_whole)
    size = select(is_one, 1, size)
    is_complex = (x < 0) & (x > -math.inf) & ~is_whole
    return select(
        is_complex, math.nan, select(is_odd, apply("copysign", size, x), size)
    )


EXPANSIONS: Final[dict[str, Callable[..., Expr]]] = {
    **{f.__name__: f for f in (exp, expm1, log, log1p, tanh, erf, erfc, ldexp)},
    **{f.__name__: f for f in (ndtr, gelu_slope)},
    "sin": lambda x: _sine(x, "sin"),
    "cos": lambda x: _sine(x, "cos"),
}
