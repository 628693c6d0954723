"""A parameter's options, in the module that Paddle defines them in."""

from opsmith.nn.parameter import ParamAttr

__all__ = ["ParamAttr"]
