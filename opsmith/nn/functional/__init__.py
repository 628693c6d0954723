"""Layers' computations as plain functions."""

from typing import TYPE_CHECKING

from opsmith.gaps import late_names
from opsmith.generated import functional as _generated
from opsmith.generated.functional import *  # noqa: F403
from opsmith.nn.functional import (
    activation,
    common,
    conv,
    dropouts,
    flash_attention,
    input,
    interpolation,
    lengths,
    likelihoods,
    loss,
    many_classes,
    margin_losses,
    norm,
    pooling,
    sequence_losses,
    transformer,
)
from opsmith.nn.functional.activation import *  # noqa: F403
from opsmith.nn.functional.common import *  # noqa: F403
from opsmith.nn.functional.conv import *  # noqa: F403
from opsmith.nn.functional.dropouts import *  # noqa: F403
from opsmith.nn.functional.flash_attention import *  # noqa: F403
from opsmith.nn.functional.input import *  # noqa: F403
from opsmith.nn.functional.interpolation import *  # noqa: F403
from opsmith.nn.functional.lengths import *  # noqa: F403
from opsmith.nn.functional.likelihoods import *  # noqa: F403
from opsmith.nn.functional.loss import *  # noqa: F403
from opsmith.nn.functional.many_classes import *  # noqa: F403
from opsmith.nn.functional.margin_losses import *  # noqa: F403
from opsmith.nn.functional.norm import *  # noqa: F403
from opsmith.nn.functional.pooling import *  # noqa: F403
from opsmith.nn.functional.sequence_losses import *  # noqa: F403
from opsmith.nn.functional.transformer import *  # noqa: F403
from opsmith.spellings.calls import respell_module
from opsmith.spellings.table import FUNCTIONAL_NAMES

__all__: list[str] = []
__all__ += _generated.__all__
__all__ += activation.__all__
__all__ += common.__all__
__all__ += conv.__all__
__all__ += input.__all__
__all__ += lengths.__all__
__all__ += loss.__all__
__all__ += dropouts.__all__
__all__ += flash_attention.__all__
__all__ += likelihoods.__all__
__all__ += many_classes.__all__
__all__ += margin_losses.__all__
__all__ += norm.__all__
__all__ += interpolation.__all__
__all__ += pooling.__all__
__all__ += sequence_losses.__all__
__all__ += transformer.__all__
if not TYPE_CHECKING:  # these modules list some generated functions too
    __all__ = sorted(set(__all__))
    respell_module(globals(), __all__, FUNCTIONAL_NAMES)
    __getattr__ = late_names(globals(), {})
