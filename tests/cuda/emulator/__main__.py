"""`python -m tests.cuda.emulator ARGUMENTS` is `python ARGUMENTS` with the emulator as the GPU."""

import os
import sys

from tests.cuda.emulator import install

install()
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
