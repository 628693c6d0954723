"""Failures that concern a whole run, and so have no line in a file to point at."""


class UsageError(Exception):
    """The command was given something that it cannot work on."""


class OutputError(Exception):
    """The output cannot be made, or cannot be put where it belongs."""


class LibraryError(Exception):
    """A library has mistakes that keep it from being generated or imported."""


class FindingsError(LibraryError):
    """A library did not pass `opsmith check`. The message is that command's whole report."""
