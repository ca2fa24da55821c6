"""The exponential function on SIMD vectors. The math library's does not vectorize."""

from potentia.engine.compiling import routine
from potentia.engine.simd import Vector, where_less

# Adam squares the gradient, and the square of a larger exponential could overflow float32.
_MAX_EXPONENT = 30.0


@routine
def exp(x: Vector) -> Vector:
    """Approximate exp(x) by squaring the Padé approximant of exp(x / 32) five times.

    `x` is clipped to ±`_MAX_EXPONENT`. Within that range the relative error is below 2e-5.
    """
    x = where_less(_MAX_EXPONENT, x, _MAX_EXPONENT, x)
    x = where_less(x, -_MAX_EXPONENT, -_MAX_EXPONENT, x) * (1 / 32)
    square = x * x
    even_terms = (square + 180.0) * square + 1680.0
    odd_terms = (20.0 * square + 840.0) * x
    result = (even_terms + odd_terms) / (even_terms - odd_terms)
    for _ in range(5):
        result = result * result
    return result
