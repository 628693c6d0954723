"""Paddle's legacy spellings."""

from opsmith.base import core, dygraph, framework, param_attr
from opsmith.base.flags import get_flags, set_flags
from opsmith.base.param_attr import ParamAttr

__all__ = ["ParamAttr", "core", "dygraph", "framework", "get_flags", "param_attr", "set_flags"]
