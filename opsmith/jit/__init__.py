"""Turns Python functions and layers into programs."""

from opsmith.jit.conversion import ConversionError
from opsmith.jit.function import StaticFunction, enable_to_static, to_static
from opsmith.jit.hints import ignore_module, not_to_static, set_code_level, set_verbosity
from opsmith.jit.saving import load, save
from opsmith.jit.translated import TranslatedLayer

__all__ = [
    "ConversionError",
    "StaticFunction",
    "TranslatedLayer",
    "enable_to_static",
    "ignore_module",
    "load",
    "not_to_static",
    "save",
    "set_code_level",
    "set_verbosity",
    "to_static",
]
