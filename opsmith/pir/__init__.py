"""The parts of a program, under the name that Paddle gives its IR."""

from opsmith.pir import core
from opsmith.runtime.ir.core import Block, Operation, Program, Value
from opsmith.runtime.ir.core import Operand as OpOperand

__all__ = ["Block", "OpOperand", "Operation", "Program", "Value", "core"]
