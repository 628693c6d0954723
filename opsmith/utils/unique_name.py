"""The numbering of parameters and layers."""

from opsmith.runtime.core.naming import generate, guard

__all__ = ["generate", "guard"]
