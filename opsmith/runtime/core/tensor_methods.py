"""Tensors are given their methods at import. Type checkers find them in this base class, in the stub beside this."""

TensorMethods = object
