"""The IR's arithmetic as LLVM vector instructions, of any width."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from parallgo.base.dtypes import BOOL, DType
from parallgo.ir.graph import Node, bits_of, toposort, variable
from parallgo.ir.kernel import FAILURE_SLOT, Kernel
from parallgo.ir.ops import Op
from parallgo_cpu import halves, memory, native
from parallgo_cpu.indexed import Indexed
from parallgo_cpu.memory import I1, I32, I64, Value, suffix

# The builder's method for floats, signed and unsigned integers.
_INSTRUCTIONS = {
    Op.ADD: ("fadd", "add", "add"),
    Op.SUB: ("fsub", "sub", "sub"),
    Op.MUL: ("fmul", "mul", "mul"),
    Op.DIV: ("fdiv", "sdiv", "udiv"),
    Op.REM: ("frem", "srem", "urem"),
    Op.AND: (None, "and_", "and_"),
    Op.OR: (None, "or_", "or_"),
    Op.XOR: (None, "xor", "xor"),
    Op.SHL: (None, "shl", "shl"),
    Op.SHR: (None, "ashr", "lshr"),
}
_RELATIONS = {Op.LT: "<", Op.LE: "<=", Op.EQ: "==", Op.NE: "!="}
_INTRINSICS = {Op.ABS: "fabs", Op.SQRT: "sqrt", Op.FLOOR: "floor", Op.FMA: "fma"}
_HALF = ir.HalfType()
# Only x86 may lack them. LLVM would then call a library that need not be there.
HAS_HALF_CONVERSIONS = "-f16c" not in native.FEATURES.split(",")


class Operations(Indexed):
    def __init__(
        self, builder: Any, kernel: Kernel, addresses: Sequence[Value], scalars: Sequence[Value]
    ) -> None:
        super().__init__(builder, kernel, addresses)
        self.scalars = dict(zip(kernel.scalars, scalars, strict=True))

    def operation(self, node: Node, args: list[Value], width: int) -> Value:
        builder = self.builder
        vector = ir.VectorType(memory.register_type(node.dtype), width)
        kind = node.args[-1].dtype.kind if args else ""
        match node.op:
            case Op.CONST:
                pattern = ir.IntType(1 if node.dtype == BOOL else 8 * node.dtype.itemsize)
                return builder.bitcast(self.splat(pattern(bits_of(node)), width), vector)
            case Op.SCALAR:
                return self.from_memory(self.splat(self.scalars[node], width), node.dtype)
            case Op.CHECK:
                failed, value, number, first_code = args
                with builder.if_then(self.any(failed), likely=False):
                    lane = builder.cttz(builder.bitcast(failed, ir.IntType(width)), I1(0))
                    own = builder.zext(builder.extract_element(number, lane), I64)
                    code = builder.add(own, builder.extract_element(first_code, I32(0)))
                    flag = self.pointer(self.addresses[FAILURE_SLOT], I64)
                    builder.store_atomic(code, flag, "monotonic", 8)
                return value
            case Op.SELECT:
                return builder.select(*args)
            case Op.BITCAST:
                return builder.bitcast(args[0], vector)
            case Op.CAST:
                return self._cast(args[0], node.args[0].dtype, node.dtype, vector)
            case Op.FROM_HALF | Op.TO_HALF if not HAS_HALF_CONVERSIONS:
                return self._in_software(node, args[0], width)
            case Op.FROM_HALF:
                return builder.fpext(builder.bitcast(args[0], ir.VectorType(_HALF, width)), vector)
            case Op.TO_HALF:
                return builder.bitcast(
                    builder.fptrunc(args[0], ir.VectorType(_HALF, width)), vector
                )
            case Op.NEG:
                return builder.fneg(*args) if kind == "f" else builder.sub(vector(None), *args)
            case Op.MULHI:
                wide = ir.VectorType(ir.IntType(128), width)
                product = builder.mul(*(builder.zext(arg, wide) for arg in args))
                shift = self.splat(wide.element(64), width)
                return builder.trunc(builder.lshr(product, shift), vector)
            case op if op in _INTRINSICS:
                return self.intrinsic(f"llvm.{_INTRINSICS[op]}.{suffix(vector)}", vector, *args)
            case op if op in _RELATIONS:
                floats = builder.fcmp_unordered if op is Op.NE else builder.fcmp_ordered
                compare = {"f": floats, "i": builder.icmp_signed}.get(kind, builder.icmp_unsigned)
                return compare(_RELATIONS[op], *args)
            case op:
                method = _INSTRUCTIONS[op][{"f": 0, "i": 1}.get(kind, 2)]
                return getattr(builder, str(method))(*args)

    def _in_software(self, node: Node, arg: Value, width: int) -> Value:
        leaf = variable(node.args[0].dtype)
        result = (halves.from_half if node.op is Op.FROM_HALF else halves.to_half)(leaf)
        known = {leaf: arg}
        for step in toposort([result]):
            if step is not leaf:
                known[step] = self.operation(step, [known[each] for each in step.args], width)
        return known[result]

    def _cast(self, value: Value, old: DType, new: DType, vector: Any) -> Value:
        builder = self.builder
        if old.kind == new.kind == "f":
            method = builder.fpext if new.itemsize > old.itemsize else builder.fptrunc
        elif old.kind == "f":
            method = builder.fptosi if new.kind == "i" else builder.fptoui
        elif new.kind == "f":
            method = builder.sitofp if old.kind == "i" else builder.uitofp
        elif vector.element.width > value.type.element.width:
            method = builder.sext if old.kind == "i" else builder.zext
        else:
            method = builder.trunc
        return method(value, vector)

    def from_memory(self, stored: Value, dtype: DType) -> Value:
        if dtype != BOOL:
            return stored
        return self.builder.icmp_unsigned("!=", stored, stored.type(None))
