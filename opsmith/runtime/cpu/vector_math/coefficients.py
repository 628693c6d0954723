"""Polynomial coefficients, constant term first.

Each set minimises the largest relative error of the function named beside it, on the interval given.
They were fitted by Lawson's iteration on 600 Chebyshev nodes against 50-digit values, and rounded to
their type one at a time, lowest first, with the rest fitted again after each.
"""

# fmt: off

# exp(r) = 1 + r + r**2 P(r) for |r| <= log(2) / 2. Degree 3, error 1.0e-7.
EXP_SINGLE = (0.4999923, 0.16667116, 0.041890234, 0.008312453)

# expm1(r) = r + r**2 P(r), likewise. Degrees 4, 5 and 9; errors 1.4e-8, 2.4e-10 and 1.9e-17.
EXPM1_SINGLE = (0.49999997, 0.16666546, 0.041667435, 0.008366259, 0.0013870646)
EXPM1_EXTENDED = (
    0.5000000044233175, 0.16666666370003985, 0.04166636059209618, 0.008333389426337144,
    0.0013940654573634035, 0.00019845881136273957,
)
EXPM1_DOUBLE = (
    0.5000000000000006, 0.16666666666666646, 0.04166666666657612, 0.00833333333336186,
    0.0013888888931455816, 0.0001984126976687098, 2.4801505522592583e-05, 2.7557372202629915e-06,
    2.762592529012812e-07, 2.506326050329388e-08,
)

# log((1 + s) / (1 - s)) = 2 s + s**3 P(s**2) for |s| <= 0.1716.
# Degrees 2, 3 and 6; errors 8.1e-10, 4.8e-12 and 1.2e-18.
LOG_SINGLE = (0.66666776, 0.39977583, 0.29870808)
LOG_EXTENDED = (0.6666666564506507, 0.40000335287352373, 0.285373019605779, 0.23582284122417188)
LOG_DOUBLE = (
    0.6666666666666734, 0.3999999999941656, 0.2857142874206065, 0.22222198600545667,
    0.18183563138342115, 0.1531407629945174, 0.14795729682668765,
)

# erf(x) = x P(x**2) / Q(x**2) for |x| <= 3.92, past which it climbs above 1. Degrees 5 and 5, error 1.9e-8
# before rounding. These alone were fitted in double precision, on 2,000 nodes, and rounded together.
ERF_ABOVE = (1.1283791, 0.19040689, 0.052748784, 0.0037656368, 0.00028488346, 2.0500877e-06)
ERF_BELOW = (1.0, 0.50207645, 0.11410929, 0.014969256, 0.0011625409, 3.8091755e-05)

# erfc(x) = exp(-x**2) t P(t), t = 2 / (x + 2), for 0 <= x <= 10.5. Degree 9, error 2.2e-8.
ERFC = (
    0.2820678087929041, 0.2827871253763935, 0.2392690863297201, 0.22244300450633292,
    -0.08886767274366433, 0.40285888256473257, -0.6470158785425183, 0.41110329088613523,
    -0.11545925956331367, 0.010813590459195036,
)

# f(x) = x + x**3 P(x**2).
SINH = (0.16666716, 0.008330273, 0.00020372945)  # |x| <= 1, degree 2, error 2.4e-8
SIN = (-0.16666654, 0.008332095, -0.0001950554)  # |x| <= 0.8, degree 2, error 4.6e-9
ASIN = (0.16666752, 0.074953094, 0.04546915, 0.024184778, 0.042158306)  # |x| <= 0.5, degree 4, error 4.9e-9
ATAN = (  # |x| <= 1, degree 7, error 1.7e-8
    -0.33333153, 0.19993769, -0.14211024, 0.10665893, -0.075519934, 0.043209426, -0.01636652, 0.0029203598,
)

# cos(x) = P(x**2) for |x| <= 0.8. Degree 4, error 1.5e-10.
COS = (1.0, -0.5, 0.04166664, -0.001388713, 2.441208e-05)
