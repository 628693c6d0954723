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


def name_op(error: Exception, op_name: str) -> None:
    """Start a plain message with the name of the op that failed, unless it does so already."""
    has_message = len(error.args) == 1 and isinstance(error.args[0], str)
    if op_name and has_message and not error.args[0].startswith(f"{op_name}: "):
        error.args = (f"{op_name}: {error.args[0]}",)
