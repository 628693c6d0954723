"""The subcommands of `opsmith`. Each imports what it needs, so that none pays for another."""

from opsmith.subcommands import describing, generating, running  # noqa: F401 - they add their commands
from opsmith.subcommands.app import app

__all__ = ["app"]
