"""What `import paddle` finds in a process that was spawned after `install_as_paddle`."""

import sys

from opsmith.aliasing import install_as_paddle

del sys.modules[__name__]
install_as_paddle()
