"""The typed form as LLVM vector instructions, of any width."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir

from parallgo.dtypes import BOOL, INT64, DType
from parallgo.kernel import FAILURE_SLOT, Kernel, Step
from parallgo.operators.graph import Body, Node, bits_of, schedule

Value: TypeAlias = Any
# One vector for each member; lane k of all of them is one element.
Elements: TypeAlias = list[Value]

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
# Stores past the cache are slower than ordinary ones unless each fills a whole cache line.
STREAM_ALIGNMENT = 64

# The builder's method for floats, signed and unsigned integers.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("frem", "srem", "urem"),
    "and": (None, "and_", "and_"),
    "or": (None, "or_", "or_"),
    "xor": (None, "xor", "xor"),
    "shl": (None, "shl", "shl"),
    "shr": (None, "ashr", "lshr"),
}
_RELATIONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor"}


def register_type(dtype: DType) -> Any:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return I1 if dtype == BOOL else ir.IntType(8 * dtype.itemsize)


def memory_type(dtype: DType) -> Any:
    return I8 if dtype == BOOL else register_type(dtype)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


class Vectors:
    """Emits a kernel's graphs into one function, which has loaded its addresses and scalars."""

    def __init__(
        self, builder: Any, kernel: Kernel, addresses: Sequence[Value], scalars: Sequence[Value]
    ) -> None:
        self.builder = builder
        self.kernel = kernel
        self.addresses = addresses
        self.scalars = dict(zip(kernel.scalars, scalars, strict=True))

    def load(self, index: Value, width: int) -> Elements:
        return self.evaluate(self.kernel.load, width, index, [])

    def combine(self, left: Elements, right: Elements) -> Elements:
        return self.evaluate(self.kernel.combine, left[0].type.count, None, left + right)

    def store(self, index: Value, elements: Elements, streaming: Value | None = None) -> None:
        """Where `streaming` holds, the writes go past the cache. They must then be aligned."""
        builder, width = self.builder, elements[0].type.count
        nodes = self.kernel.store
        computed = dict(zip(nodes, self.evaluate(nodes, width, index, elements), strict=True))
        streamed = []
        for write in self.kernel.writes:
            slot, value = self.kernel.slots[write.slot], computed[write.value]
            if slot.dtype == BOOL:
                value = builder.zext(value, ir.VectorType(I8, width))
            if write.offset is not None:
                self._scatter(write.slot, computed[write.offset], value)
            else:
                pointer = self._stream_pointer(write.slot, index, width)
                streamed.append((self._oriented(value, slot.step), pointer, slot.dtype.itemsize))
        if streaming is None:
            for value, pointer, alignment in streamed:
                builder.store(value, pointer, alignment)
            return
        with builder.if_else(streaming) as (past_cache, cached):
            with past_cache:
                # The empty statements keep LLVM from merging the two branches' stores.
                self._opaque()
                for value, pointer, _ in streamed:
                    store = builder.store(value, pointer, STREAM_ALIGNMENT)
                    store.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
                self._opaque()
            with cached:
                for value, pointer, alignment in streamed:
                    builder.store(value, pointer, alignment)

    def stream_address(self, slot: int, index: Value, width: int) -> Value:
        """The lowest address of `width` elements from `index` on."""
        spec = self.kernel.slots[slot]
        last = index if spec.step is Step.FORWARD else self.builder.add(index, I64(width - 1))
        offset = self.builder.mul(last, I64(spec.step * spec.dtype.itemsize))
        return self.builder.add(self.addresses[slot], offset)

    def shuffle(self, first: Value, lanes: Iterable[int], second: Value | None = None) -> Value:
        picks = list(lanes)
        mask = ir.Constant(ir.VectorType(I32, len(picks)), picks if any(picks) else None)
        return self.builder.shuffle_vector(first, first if second is None else second, mask)

    def splat(self, scalar: Value, width: int) -> Value:
        single = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
        single = self.builder.insert_element(single, scalar, I32(0))
        return single if width == 1 else self.shuffle(single, [0] * width)

    def intrinsic(self, name: str, returns: Any, *args: Value) -> Value:
        module = self.builder.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(returns, [arg.type for arg in args]), name)
        return self.builder.call(module.globals[name], args)

    def evaluate(
        self,
        results: Sequence[Node],
        width: int,
        index: Value,
        params: Elements,
        variables: dict[Node, Value] | None = None,
    ) -> Elements:
        known = dict(variables or {})
        for node in schedule(results):
            args = [known[arg] for arg in node.args]
            match node.op:
                case "variable":
                    pass
                case "loop":
                    known[node] = self._loop(node.literal, args, width)
                case "result":
                    known[node] = args[0][node.literal]
                case "param":
                    known[node] = params[node.literal]
                case "index":
                    lanes = ir.Constant(ir.VectorType(I64, width), list(range(width)))
                    known[node] = self.builder.add(self.splat(index, width), lanes)
                case "element":
                    pointer = self._stream_pointer(node.literal, index, width)
                    stored = self.builder.load(pointer, align=node.dtype.itemsize)
                    step = self.kernel.slots[node.literal].step
                    known[node] = self._from_memory(self._oriented(stored, step), node.dtype)
                case _:
                    known[node] = self._operation(node, args, width)
        return [known[result] for result in results]

    def _any(self, lanes: Value) -> Value:
        mask = ir.IntType(lanes.type.count)
        return self.builder.icmp_unsigned("!=", self.builder.bitcast(lanes, mask), mask(0))

    def _loop(self, body: Body, args: list[Value], width: int) -> Elements:
        """Runs until every lane has finished. A finished lane keeps its values."""
        builder, count = self.builder, len(body.updates)
        before = builder.block
        test, turn, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        current = [builder.phi(initial.type) for initial in args[:count]]
        branch = builder.cbranch(self._any(current[0]), turn, end)
        if body.updates[0].op == "const":
            # A loop of one turn guards a rare path, which must not take the registers.
            branch.set_weights([1, 99])
        builder.position_at_end(turn)
        variables = dict(zip(body.leaves, current + args[count:], strict=True))
        updated = self.evaluate(body.updates, width, None, [], variables)
        for phi, initial, update in zip(current, args, updated, strict=False):
            phi.add_incoming(initial, before)
            phi.add_incoming(builder.select(current[0], update, phi), builder.block)
        builder.branch(test)
        builder.position_at_end(end)
        return current

    def _operation(self, node: Node, args: list[Value], width: int) -> Value:
        builder = self.builder
        vector = ir.VectorType(register_type(node.dtype), width)
        kind = node.args[-1].dtype.kind if args else ""
        match node.op:
            case "const":
                pattern = ir.IntType(1 if node.dtype == BOOL else 8 * node.dtype.itemsize)
                return builder.bitcast(self.splat(pattern(bits_of(node)), width), vector)
            case "scalar":
                return self._from_memory(self.splat(self.scalars[node], width), node.dtype)
            case "gather":
                return self._from_memory(self._gather(node.literal, args[0]), node.dtype)
            case "check":
                with builder.if_then(self._any(args[0]), likely=False):
                    flag = builder.inttoptr(self.addresses[FAILURE_SLOT], I64.as_pointer())
                    builder.store_atomic(I64(1), flag, "monotonic", 8)
                return args[1]
            case "select":
                return builder.select(*args)
            case "bitcast":
                return builder.bitcast(args[0], vector)
            case "cast":
                return self._cast(args[0], node.args[0].dtype, node.dtype, vector)
            case "neg":
                return builder.fneg(*args) if kind == "f" else builder.sub(vector(None), *args)
            case "mulhi":
                wide = ir.VectorType(ir.IntType(128), width)
                product = builder.mul(*(builder.zext(arg, wide) for arg in args))
                shift = self.splat(wide.element(64), width)
                return builder.trunc(builder.lshr(product, shift), vector)
            case "libm":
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
                return self.intrinsic(f"llvm.{_INTRINSICS[op]}.{_suffix(vector)}", vector, *args)
            case op if op in _RELATIONS:
                floats = builder.fcmp_unordered if op == "ne" else builder.fcmp_ordered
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

    def _from_memory(self, stored: Value, dtype: DType) -> Value:
        if dtype != BOOL:
            return stored
        return self.builder.icmp_unsigned("!=", stored, stored.type(None))

    def _oriented(self, vector: Value, step: Step) -> Value:
        lanes = range(vector.type.count)
        return vector if step is Step.FORWARD else self.shuffle(vector, reversed(lanes))

    def _stream_pointer(self, slot: int, index: Value, width: int) -> Value:
        vector = ir.VectorType(memory_type(self.kernel.slots[slot].dtype), width)
        return self.builder.inttoptr(self.stream_address(slot, index, width), vector.as_pointer())

    def _lane_pointers(self, slot: int, offsets: Value) -> Iterable[tuple[Value, Value]]:
        element = memory_type(self.kernel.slots[slot].dtype)
        base = self.builder.inttoptr(self.addresses[slot], element.as_pointer())
        assert offsets.type.element == register_type(INT64)
        for lane in map(I32, range(offsets.type.count)):
            yield lane, self.builder.gep(base, [self.builder.extract_element(offsets, lane)])

    def _gather(self, slot: int, offsets: Value) -> Value:
        element = memory_type(self.kernel.slots[slot].dtype)
        result = ir.VectorType(element, offsets.type.count)(ir.Undefined)
        for lane, pointer in self._lane_pointers(slot, offsets):
            result = self.builder.insert_element(result, self.builder.load(pointer), lane)
        return result

    def _scatter(self, slot: int, offsets: Value, values: Value) -> None:
        for lane, pointer in self._lane_pointers(slot, offsets):
            self.builder.store(self.builder.extract_element(values, lane), pointer)

    def _opaque(self) -> None:
        self.builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
