"""A library's Tensor method under a name that opsmith has too. A new built-in method must break no library."""

from __future__ import annotations

import sys

from opsmith.runtime.tensor import Tensor, TensorBase

# No library can claim these. The list is a part of format 1 of generated packages, and so never grows.
RESERVED = frozenset(
    """
    T abs abs_ acos acos_ acosh acosh_ add add_ addmm all allclose amax amin any argmax argmin argsort asin asin_ asinh
    asinh_ astype atan atan2 atan_ atanh atanh_ backward bernoulli bitwise_and bitwise_and_ bitwise_left_shift
    bitwise_left_shift_ bitwise_not bitwise_not_ bitwise_or bitwise_or_ bitwise_right_shift bitwise_right_shift_
    bitwise_xor bitwise_xor_ bmm broadcast_to cast ceil ceil_ chunk clear_grad clear_gradient clip clip_ clone
    contiguous copy_ cos cos_ cosh cosh_ cpu cuda cumsum data data_ptr detach diag diagonal dim divide divide_ dot dtype
    element_size equal equal_ equal_all erf erf_ exp exp_ expand expand_as expm1 expm1_ fill_ flatten flatten_ flip
    floor floor_ floor_divide floor_divide_ floor_mod floor_mod_ fmax fmin gather gather_nd grad greater greater_equal
    greater_equal_ greater_than greater_than_ index_put index_put_ index_select inplace_version is_contiguous
    is_floating_point is_leaf isclose isfinite isinf isnan item lerp lerp_ less less_equal less_equal_ less_than
    less_than_ log log10 log10_ log1p log1p_ log2 log2_ log_ logical_and logical_and_ logical_not logical_not_
    logical_or logical_or_ logical_xor logical_xor_ logsumexp mT masked_fill masked_fill_ masked_select matmul
    matrix_transpose max maximum maximum_ mean meta min minimum minimum_ mm mod mod_ moveaxis multinomial multiply
    multiply_ mv name nan_to_num nan_to_num_ ndim need_clip neg neg_ negative negative_ nonzero norm normal_ not_equal
    not_equal_ numel numpy optimize_attr outer persistable place pow pow_ prod put_along_axis put_along_axis_ reciprocal
    reciprocal_ reduce_as register_hook regularizer remainder remainder_ repeat_interleave requires_grad reshape
    reshape_ retain_grads roll round round_ rsqrt rsqrt_ scale scale_ scatter scatter_ set_value shape sigmoid sigmoid_
    sign sign_ sin sin_ sinh sinh_ size slice sort split sqrt sqrt_ square square_ squeeze squeeze_ std stop_gradient
    strided_slice strides subtract subtract_ sum swapaxes t take_along_axis tan tan_ tanh tanh_ tile to tolist topk
    trace transpose transpose_ tril tril_ triu triu_ trunc trunc_ unbind uniform_ unsqueeze unsqueeze_ unstack var where
    where_ zero_
    """.split()  # noqa: SIM905
)


class _Shadowed:
    """Gives the library's method to users' code, and the built-in one to opsmith's own."""

    def __init__(self, built_in: object, claimed: object) -> None:
        self._built_in, self._claimed, self.__module__ = built_in, claimed, claimed.__module__

    def __get__(self, instance: object, owner: type) -> object:
        asker = str(sys._getframe(1).f_globals.get("__name__"))
        is_own = asker.startswith("opsmith.") and not asker.startswith("opsmith.jit.")  # which asks for users' code
        member = self._built_in if is_own else self._claimed
        return member.__get__(instance, owner) if hasattr(member, "__get__") else member


def shadow(name: str, function: object) -> bool:
    """Put a library's function in front of a built-in member, if there is one that may be shadowed."""
    if name in RESERVED or function.__module__.startswith("opsmith."):
        return False
    owners = [owner for owner in (Tensor, TensorBase) if name in vars(owner) and _is_built_in(vars(owner)[name])]
    for owner in owners:
        setattr(owner, name, _Shadowed(vars(owner)[name], function))
    return bool(owners)


def _is_built_in(member: object) -> bool:
    return getattr(member, "__module__", "opsmith.").startswith("opsmith.")
