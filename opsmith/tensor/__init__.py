"""Functions on tensors. Importing this package also gives tensors their methods.

A function with no logic of its own is generated from its op's spec; the modules here hold the rest.
"""

import sys
from typing import TYPE_CHECKING

from opsmith.generated import methods as _methods
from opsmith.generated.methods import *  # noqa: F403
from opsmith.spellings import functions as _second
from opsmith.spellings.calls import respell_methods, respell_module
from opsmith.spellings.functions import *  # noqa: F403
from opsmith.spellings.table import FUNCTION_NAMES
from opsmith.tensor import (
    complex_numbers,
    creation,
    decompositions,
    differences,
    distributions,
    facts,
    indexing,
    interop,
    joining,
    limits,
    linalg,
    logic,
    manipulation,
    math,
    products,
    random,
    reduction,
    running,
    scatters,
    search,
    sets,
    shorthands,
    statistics,
    views,
)
from opsmith.tensor.complex_numbers import *  # noqa: F403
from opsmith.tensor.creation import *  # noqa: F403
from opsmith.tensor.creation import create_tensor as create_tensor
from opsmith.tensor.creation import fill_constant as fill_constant
from opsmith.tensor.decompositions import *  # noqa: F403
from opsmith.tensor.differences import *  # noqa: F403
from opsmith.tensor.distributions import *  # noqa: F403
from opsmith.tensor.facts import *  # noqa: F403
from opsmith.tensor.indexing import *  # noqa: F403
from opsmith.tensor.interop import *  # noqa: F403
from opsmith.tensor.joining import *  # noqa: F403
from opsmith.tensor.limits import *  # noqa: F403
from opsmith.tensor.linalg import *  # noqa: F403
from opsmith.tensor.logic import *  # noqa: F403
from opsmith.tensor.manipulation import *  # noqa: F403
from opsmith.tensor.math import *  # noqa: F403
from opsmith.tensor.products import *  # noqa: F403
from opsmith.tensor.random import *  # noqa: F403
from opsmith.tensor.reduction import *  # noqa: F403
from opsmith.tensor.running import *  # noqa: F403
from opsmith.tensor.scatters import *  # noqa: F403
from opsmith.tensor.search import *  # noqa: F403
from opsmith.tensor.sets import *  # noqa: F403
from opsmith.tensor.statistics import *  # noqa: F403
from opsmith.tensor.views import *  # noqa: F403

if not TYPE_CHECKING:  # mypy takes a computed list for an empty one, and without any follows the stars above
    _modules = (
        _methods,
        _second,
        complex_numbers,
        creation,
        decompositions,
        differences,
        distributions,
        facts,
        indexing,
        interop,
        joining,
        limits,
        linalg,
        logic,
        manipulation,
        math,
        products,
        random,
        reduction,
        running,
        scatters,
        search,
        sets,
        shorthands,
        statistics,
        views,
    )
    __all__ = [name for module in _modules for name in module.__all__]
    respell_module(globals(), __all__, FUNCTION_NAMES)
    respell_methods()
    sys.modules[__name__].__class__ = _second.CallableModule
