"""The numbering of parameters and layers."""

from opsmith.runtime.naming import generate, guard

__all__ = ["generate", "guard"]
