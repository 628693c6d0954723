"""How a subcommand ends when it fails."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec

from opsmith.codegen.errors import FindingsError, LibraryError, OutputError, UsageError

_P = ParamSpec("_P")


def command(function: Callable[_P, int]) -> Callable[_P, int]:
    """Turn each failure that a user can cause into a message and an exit status."""

    @functools.wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> int:
        try:
            return function(*args, **kwargs)
        except UsageError as error:
            message, status = str(error), 2
        except FindingsError as error:  # each finding has a prefix of its own
            print(error, file=sys.stderr)
            return 1
        except (OutputError, LibraryError) as error:
            message, status = str(error), 1
        except BrokenPipeError:  # as after `| head`
            return 1
        except OSError as error:
            message, status = f"cannot read {error.filename}: {error.strerror}", 2
        print(f"opsmith: error: {message}", file=sys.stderr)
        return status

    return run
