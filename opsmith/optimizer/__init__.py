"""Optimizers. Each is its state and one op call, and works in eager mode and in programs alike."""

from typing import TYPE_CHECKING

from opsmith.gaps import late_names
from opsmith.optimizer import lr
from opsmith.optimizer.adam import Adam, Adamax, AdamW, NAdam, RAdam
from opsmith.optimizer.descent import ASGD, SGD, Momentum, Rprop
from opsmith.optimizer.layerwise import Lamb
from opsmith.optimizer.matrices import Adafactor, Muon
from opsmith.optimizer.optimizer import Optimizer
from opsmith.optimizer.squares import Adadelta, Adagrad, RMSProp

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSProp",
    "Rprop",
    "lr",
]

if TYPE_CHECKING:
    from opsmith.optimizer.lbfgs import LBFGS
else:
    __getattr__ = late_names(globals(), {"opsmith.optimizer.lbfgs": "LBFGS"})
