"""Of Paddle's fleet there is only `utils.recompute`."""

from opsmith.distributed.fleet import utils
from opsmith.distributed.fleet.utils import recompute

__all__ = ["recompute", "utils"]
