"""opsmith's own exception and warning types."""


class KernelCompileError(RuntimeError):
    """A kernel cannot be compiled. The message points at its author's line."""


class ReadOnlyError(ValueError):
    """An op would write to an input or a constant."""


class SerialLoopWarning(UserWarning):
    """A `prange` loop cannot be split over threads, and runs on one."""


class UnsupportedDTypeError(TypeError, RuntimeError):
    """An op has no kernel for a dtype. Paddle raises RuntimeError here, and NumPy TypeError."""


class ArgumentTypeError(TypeError, ValueError):
    """A tensor argument is of the wrong type or dtype. Paddle raises ValueError here, and Python TypeError."""
