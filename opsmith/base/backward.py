"""A program's backward pass, in the module that Paddle defines it in."""

from opsmith.autograd.ir_backward import append_backward, gradients

__all__ = ["append_backward", "gradients"]
