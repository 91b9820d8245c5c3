"""The IR as LLVM vector instructions, of any width."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from parallgo.base.dtypes import BOOL, DType
from parallgo.ir.graph import AT_AN_END, Body, Node, bits_of, toposort
from parallgo.ir.kernel import FAILURE_SLOT, Kernel
from parallgo.ir.ops import Op
from parallgo_cpu import memory
from parallgo_cpu.indexed import Indexed
from parallgo_cpu.memory import I1, I8, I32, I64, Elements, Lanes, Value, Variable, numbered, suffix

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
_INTRINSICS = {Op.ABS: "fabs", Op.SQRT: "sqrt", Op.FLOOR: "floor"}


def may_never_end(body: Body) -> bool:
    """True of users' loops. Only their next condition reads the lane's current `running` flag."""
    return body.leaves[0] in toposort(body.updates[:1])


def polls(kernel: Kernel) -> bool:
    return any(node.op is Op.LOOP and may_never_end(node.literal) for node in kernel.nodes)


class Vectors(Indexed, ABC):
    """Emits a kernel's graphs into one function, which has loaded its addresses and scalars."""

    def __init__(
        self, builder: Any, kernel: Kernel, addresses: Sequence[Value], scalars: Sequence[Value]
    ) -> None:
        super().__init__(builder, kernel, addresses)
        self.scalars = dict(zip(kernel.scalars, scalars, strict=True))

    def load(
        self, index: Value, width: int, count: Value = None, is_inner: bool = False
    ) -> Elements:
        """With `count`, only so many lanes are read, and the others repeat the first."""
        return self.evaluate(self.kernel.load, Lanes(width, index, count, is_inner), [])

    def combine(self, left: Elements, right: Elements) -> Elements:
        return self.evaluate(self.kernel.fold.combine, Lanes(left[0].type.count), left + right)

    def store(
        self,
        index: Value,
        x: Elements,
        nontemporal: Value | None = None,
        count: Value | None = None,
        is_inner: bool = False,
    ) -> None:
        """Where `nontemporal` holds, whole vectors bypass the cache. They must be aligned."""
        lanes, nodes = Lanes(x[0].type.count, index, count, is_inner), self.kernel.store
        computed = dict(zip(nodes, self.evaluate(nodes, lanes, x), strict=True))
        for write in self.kernel.writes:
            value = computed[write.value]
            if write.value.dtype == BOOL:
                value = self.builder.zext(value, ir.VectorType(I8, lanes.width))
            if write.offset is None:
                self.write_contiguous(write.slot, lanes, value, nontemporal)
            elif write.when is None:
                offsets = self.padded(computed[write.offset], lanes)
                self.scatter(write.slot, offsets, self.padded(value, lanes), None)
            else:
                when = computed[write.when]
                when = when if count is None else self.builder.and_(when, self.present(lanes))
                put = self.compress_store if write.is_packed else self.scatter
                put(write.slot, computed[write.offset], value, when)

    def evaluate(
        self,
        results: Sequence[Node],
        lanes: Lanes,
        params: Elements,
        variables: dict[Node, Value] | None = None,
    ) -> Elements:
        known, width = dict(variables or {}), lanes.width
        for node in toposort(results):
            args = [known[arg] for arg in node.args]
            match node.op:
                case Op.VARIABLE:
                    pass
                case Op.LOOP:
                    known[node] = self._loop(node.literal, args, width)
                case Op.RESULT:
                    known[node] = args[0][node.literal]
                case Op.PARAM:
                    known[node] = params[node.literal]
                case Op.INDEX:
                    steps = self.padded(numbered(I64, width), lanes)
                    known[node] = self.builder.add(self.splat(lanes.index, width), steps)
                case Op.ELEMENT:
                    stored = self.read_contiguous(node.literal, lanes)
                    known[node] = self.from_memory(stored, node.dtype)
                case Op.EQ if lanes.are_inner and node.literal is AT_AN_END:
                    known[node] = ir.VectorType(I1, width)(None)
                case Op.GATHER if lanes.are_inner and (shift := _shift(node.args[0])) is not None:
                    stored = self.read_from(node.literal, self.plus(lanes.index, shift), width)
                    known[node] = self.from_memory(stored, node.dtype)
                case Op.SELECT if variables and node.args[1].op == node.args[2].op is Op.GATHER:
                    reads = node.args[1:]
                    offsets = [known[read.args[0]] for read in reads]
                    stored = self.gather_either(args[0], [read.literal for read in reads], offsets)
                    known[node] = self.from_memory(stored, node.dtype)
                case Op.GATHER:
                    stored = self.gather(node.literal, args[0], is_in_loop=variables is not None)
                    known[node] = self.from_memory(stored, node.dtype)
                case _:
                    known[node] = self._operation(node, args, width)
        return [known[result] for result in results]

    def _loop(self, body: Body, args: list[Value], width: int) -> Elements:
        """Runs until every lane has finished. A finished lane keeps its values."""
        builder, count = self.builder, len(body.updates)
        state = Variable(self, args[:count])
        test, iteration, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        current = state.values
        branch = builder.cbranch(self.any(current[0]), iteration, end)
        if body.updates[0].op is Op.CONST:
            # A loop of one iteration guards a rare path, which must not take the registers.
            branch.set_weights([1, 99])
        builder.position_at_end(iteration)
        if may_never_end(body):
            self.poll()
        variables = dict(zip(body.leaves, current + args[count:], strict=True))
        updated = self.evaluate(body.updates, Lanes(width), [], variables)
        pairs = zip(updated, current, strict=True)
        state.set(*(updated if width == 1 else [builder.select(current[0], *p) for p in pairs]))
        builder.branch(test)
        builder.position_at_end(end)
        return current

    @abstractmethod
    def poll(self) -> None:
        """Counts a loop's iteration, and returns from the function if the launch is stopped."""

    def _operation(self, node: Node, args: list[Value], width: int) -> Value:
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
            case Op.NEG:
                return builder.fneg(*args) if kind == "f" else builder.sub(vector(None), *args)
            case Op.MULHI:
                wide = ir.VectorType(ir.IntType(128), width)
                product = builder.mul(*(builder.zext(arg, wide) for arg in args))
                shift = self.splat(wide.element(64), width)
                return builder.trunc(builder.lshr(product, shift), vector)
            case Op.LIBM:
                name = node.literal + ("f" if node.dtype.itemsize == 4 else "")
                result = vector(ir.Undefined)
                for lane in map(I32, range(width)):
                    numbers = [builder.extract_element(arg, lane) for arg in args]
                    number = self.intrinsic(name, vector.element, *numbers)
                    # Left to itself LLVM rewrites some calls, and differently at each site.
                    set.add(number.attributes, "nobuiltin")  # llvmlite's own `add` refuses it.
                    result = builder.insert_element(result, number, lane)
                return result
            case op if op in _INTRINSICS:
                return self.intrinsic(f"llvm.{_INTRINSICS[op]}.{suffix(vector)}", vector, *args)
            case op if op in _RELATIONS:
                floats = builder.fcmp_unordered if op is Op.NE else builder.fcmp_ordered
                compare = {"f": floats, "i": builder.icmp_signed}.get(kind, builder.icmp_unsigned)
                return compare(_RELATIONS[op], *args)
            case op:
                method = _INSTRUCTIONS[op][{"f": 0, "i": 1}.get(kind, 2)]
                return getattr(builder, str(method))(*args)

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


def _shift(offset: Node) -> int | None:
    """`offset - index`, if that is one constant everywhere but at the launch's two ends."""
    if offset.op is Op.INDEX:
        return 0
    if offset.op is Op.SELECT and offset.args[0].literal is AT_AN_END:
        return _shift(offset.args[2])
    if offset.op not in (Op.ADD, Op.SUB, Op.MUL) or offset.args[1].op is not Op.CONST:
        return None
    shift, number = _shift(offset.args[0]), int(offset.args[1].literal)
    if shift is None or offset.op is Op.MUL:
        return shift if number == 1 else None
    return shift + number if offset.op is Op.ADD else shift - number
