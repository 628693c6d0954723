"""At run time the operators come from `protocols.py`. Type checkers read the stub beside this file."""


class ArrayOperators:
    pass
