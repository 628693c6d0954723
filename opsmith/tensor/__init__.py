"""Functions on tensors. Importing this package also gives tensors their methods.

A function with no logic of its own is generated from its op's `method` key; the modules here hold the rest.
"""

from opsmith.generated import methods as _methods
from opsmith.generated.methods import *  # noqa: F403
from opsmith.tensor import (
    creation,
    indexing,
    interop,
    limits,
    linalg,
    logic,
    manipulation,
    math,
    random,
    reduction,
    search,
)
from opsmith.tensor.creation import *  # noqa: F403
from opsmith.tensor.indexing import *  # noqa: F403
from opsmith.tensor.interop import *  # noqa: F403
from opsmith.tensor.limits import *  # noqa: F403
from opsmith.tensor.linalg import *  # noqa: F403
from opsmith.tensor.logic import *  # noqa: F403
from opsmith.tensor.manipulation import *  # noqa: F403
from opsmith.tensor.math import *  # noqa: F403
from opsmith.tensor.random import *  # noqa: F403
from opsmith.tensor.reduction import *  # noqa: F403
from opsmith.tensor.search import *  # noqa: F403

__all__: list[str] = []
__all__ += _methods.__all__
__all__ += creation.__all__
__all__ += indexing.__all__
__all__ += interop.__all__
__all__ += limits.__all__
__all__ += linalg.__all__
__all__ += logic.__all__
__all__ += manipulation.__all__
__all__ += math.__all__
__all__ += random.__all__
__all__ += reduction.__all__
__all__ += search.__all__
