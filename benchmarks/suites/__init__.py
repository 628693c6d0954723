"""A module a suite, each with a function `cases()`."""
