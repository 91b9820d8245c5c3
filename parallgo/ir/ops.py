"""The operations of the IR. Each is total, and has one meaning on every backend.

Whatever NumPy means beyond them (floor division, wide shifts, mixed signs) is spelled out with
them, once, in the frontend.
"""

from enum import Enum, auto


class Op(Enum):
    """The comments speak of a node's `args` and its `literal`."""

    CONST = auto()  # `literal`, a NumPy scalar
    SCALAR = auto()  # a number passed at each launch; `literal` reads it from the call's values
    INDEX = auto()  # the position of the element, as int64
    PARAM = auto()  # member `literal` of the element that a combine or a store is given
    # `args[1]`. Where `args[0]` holds, the call fails with the code `args[2] + args[3]`.
    CHECK = auto()

    # Only in a kernel spec. Lowering turns these into reads of a slot, and into scalars.
    INPUT = auto()  # an operand's element at this position
    LOOKUP = auto()  # an operand's element at the offset `args[0]`
    EXTENT = auto()  # an operand's length along an axis
    STRIDE = auto()  # an operand's stride along an axis, in machine numbers
    LENGTH = auto()  # the length of the launch's extent
    COLUMNS = auto()  # the columns of the launch's extent

    # Only in a lowered kernel.
    ELEMENT = auto()  # what the contiguous array in slot `literal` holds at this position
    GATHER = auto()  # what the array in slot `literal` holds at the offset `args[0]`

    LOOP = auto()  # see `graph.loop`
    VARIABLE = auto()  # a leaf of a loop's body
    RESULT = auto()  # the last value of variable `literal` of the loop `args[0]`

    # Integers wrap.
    ADD, SUB, MUL, NEG = auto(), auto(), auto(), auto()
    # IEEE division and C's fmod. Integers truncate; the divisor is neither 0 nor, if signed, -1.
    DIV, REM = auto(), auto()
    MULHI = auto()  # the upper half of a uint64 product
    AND, OR, XOR = auto(), auto(), auto()  # on integers and bool
    SHL, SHR = auto(), auto()  # the count must be below the width
    LT, LE, EQ, NE = auto(), auto(), auto(), auto()
    SELECT = auto()  # `args[1] if args[0] else args[2]`
    CAST = auto()  # never to bool; from a float to an integer, the value must fit
    BITCAST = auto()
    # Between the uint16 that holds a float16, and a float32. Any NaN may become any other.
    FROM_HALF, TO_HALF = auto(), auto()
    ABS, SQRT, FLOOR = auto(), auto(), auto()  # on floats, exactly rounded
    FMA = auto()  # `args[0] * args[1] + args[2]` on floats, rounded once
