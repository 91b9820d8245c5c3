"""One generated function: its arguments, variables and loops."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from llvmlite import ir

from parallgo.base.dtypes import INT64, DType
from parallgo.ir.graph import AT_AN_END
from parallgo.ir.kernel import Kernel
from parallgo.ir.primitives import Accumulate, Sort
from parallgo_cpu import entry, memory
from parallgo_cpu.memory import (
    I1,
    I8,
    I32,
    I64,
    Elements,
    Value,
    Variable,
    memory_type,
    register_type,
)
from parallgo_cpu.vectors import Vectors, polls

# A launch's record is the words of a header, then its addresses and scalars.
_FOR_ENTRY = ("stopped", "function")
HEADER = (*_FOR_ENTRY, "units", "length", "columns", "node_size", "nontemporal", "in_dram")
ACCUMULATE_HEADER = (*_FOR_ENTRY, "chunks", "length", "bins", "copies", "rows", "stride", "scratch")
_HEADERS = {Accumulate: ACCUMULATE_HEADER, Sort: ()}
# The lanes of a pack: the narrowest vector, which unlike a block may be partly filled.
PACK = 16
# How many lanes `one_by_one` computes as vectors before it loops over them.
BATCH = 16 * PACK
# A poll takes as long as some dozens of the quickest iterations.
ITERATIONS_PER_POLL = 1 << 15


class Routine(Vectors):
    """A function of int64 arguments, the first of which is the address of the launch's record."""

    def __init__(self, module: Any, kernel: Kernel, name: str, count: int) -> None:
        self.function = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64] * count), name)
        self.function.attributes.add("nounwind")
        self.record, *self.args = self.function.args
        builder = ir.IRBuilder(self.function.append_basic_block())
        unit = max((member.itemsize for member in kernel.members), default=1)
        self.element_type = ir.ArrayType(ir.IntType(8 * unit), kernel.element_size // unit)
        header = _HEADERS.get(type(kernel.primitive), HEADER)
        words = len(header) + len(kernel.slots)
        types = [INT64] * words + [scalar.dtype for scalar in kernel.scalars]
        record = builder.inttoptr(self.record, I8.as_pointer())
        fields = [*map(builder.load, _fields(builder, record, types, memory_type))]
        self.header = dict(zip(header, fields, strict=False))
        super().__init__(builder, kernel, fields[len(header) : words], fields[words:])
        if polls(kernel):
            self._until_poll = self.variable(I64(ITERATIONS_PER_POLL))

    def poll(self) -> None:
        left = self.builder.sub(self._until_poll.value, I64(1))
        self._until_poll.set(left)
        with self._rarely(self.builder.not_(self.nonzero(left))):
            module, kind = self.builder.module, ir.FunctionType(ir.VoidType(), [I64])
            callee = module.globals.get(entry.POLL) or ir.Function(module, kind, entry.POLL)
            callee.calling_convention = "preserve_allcc"
            self.builder.call(callee, [self.record])
            self.return_if_stopped()
            self._until_poll.set(I64(ITERATIONS_PER_POLL))

    def return_if_stopped(self) -> None:
        stopped = self.builder.load_atomic(self.pointer(self.record, I64), "monotonic", 8)
        with self._rarely(self.nonzero(stopped)):
            self.builder.ret_void()

    @contextmanager
    def _rarely(self, condition: Value) -> Iterator[None]:
        """Far rarer than llvmlite's own `likely=False`, so that no register is spilled for it."""
        before = self.builder.block
        with self.builder.if_then(condition):
            before.terminator.set_weights([1, ITERATIONS_PER_POLL])
            yield

    @contextmanager
    def unless(self, cases: Iterable[tuple[Value, Callable[[], None]]]) -> Iterator[None]:
        """An `if` or `elif` for each pair of a condition and its body. The block is the `else`."""
        with ExitStack() as otherwise:
            for condition, emit in cases:
                yes, no = otherwise.enter_context(self.builder.if_else(condition))
                with yes:
                    emit()
                otherwise.enter_context(no)
            yield

    def call(self, name: str, *args: Value) -> None:
        callee = self.builder.module.globals[name]
        callee.attributes.add("noinline")
        self.builder.call(callee, [self.record, *args])

    def variable(self, *initial: Value) -> Variable:
        return Variable(self, list(initial))

    @contextmanager
    def loop(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, end = (self.function.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition(), body, end)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(end)

    @contextmanager
    def blocks(self, position: Variable, stop: Value, width: int) -> Iterator[Value]:
        """Loops over `position` in steps of `width`, as long as a whole step fits."""
        compare = self.builder.icmp_signed
        with self.loop(lambda: compare("<=", self.plus(position.value, width), stop)):
            yield position.value
            position.set(self.plus(position.value, width))

    def each(self, start: Value, stop: Value) -> AbstractContextManager[Value]:
        """Loops over `range(start, stop)`."""
        return self.blocks(self.variable(start), stop, 1)

    def while_below(self, position: Variable, stop: Value) -> AbstractContextManager[None]:
        return self.loop(lambda: self.builder.icmp_signed("<", position.value, stop))

    @contextmanager
    def packs(self, position: Variable, stop: Value) -> Iterator[tuple[Value, Value]]:
        """Loops over `position` up to `stop`, and tells how many of each PACK lanes exist."""
        with self.while_below(position, stop):
            start = position.value
            count = self.least(self.builder.sub(stop, start), I64(PACK))
            yield start, count
            position.set(self.builder.add(start, count))

    def blocks_and_packs(
        self, position: Variable, stop: Value, width: int, has_whole_packs: bool = True
    ) -> Iterator[tuple[Value, int, Value, bool]]:
        """Loops up to `stop`, from a multiple of `width` in its row: whole blocks, then packs.

        Yields the index, the width, how many lanes exist (None for all), and whether the lanes are
        known to hold neither end of the launch. If the kernel tests for those ends, they go in
        packs. Without `has_whole_packs`, so do blocks as narrow as a pack, which halves the code.
        """
        builder, has_ends = self.builder, any(n.literal is AT_AN_END for n in self.kernel.nodes)
        if not has_ends:
            if width > PACK or has_whole_packs:
                with self.blocks(position, stop, width) as index:
                    yield index, width, None, False
            with self.packs(position, stop) as (index, count):
                yield index, PACK, count, False
            return
        inner_stop = self.least(stop, builder.sub(self.header["length"], I64(1)))
        with self.while_below(position, stop):
            limit = builder.select(self.nonzero(position.value), inner_stop, I64(0))
            with self.blocks(position, limit, width) as index:
                yield index, width, None, True
            edge = self.least(self.plus(position.value, width), stop)
            with self.packs(position, edge) as (index, count):
                yield index, PACK, count, False

    def one_by_one(
        self, start: Value, stop: Value, values: Callable[[Value, Value], Value]
    ) -> Iterator[tuple[Value, Value]]:
        """Yields each index with its value, an int32 that `values(index, count)` gives by packs.

        The body is written out several times. The lanes pass through memory, since a load is
        cheaper than an extraction.
        """
        builder, vector = self.builder, ir.VectorType(I32, PACK)
        batch, position = self.reserve(I32, BATCH), self.variable(start)
        with self.while_below(position, stop):
            first = position.value
            end = self.least(self.plus(first, BATCH), stop)

            def place(index: Value) -> Value:
                return builder.gep(batch, [builder.sub(index, first)])

            with self.packs(self.variable(first), end) as (index, count):
                lanes = values(index, count)
                resized = builder.zext if lanes.type.element.width < 32 else builder.trunc
                pointer = builder.bitcast(place(index), vector.as_pointer())
                builder.store(resized(lanes, vector), pointer, 1)
            for unrolled in (8, 1):
                with self.blocks(position, end, unrolled) as index:
                    for each in (self.plus(index, k) for k in range(unrolled)):
                        yield each, builder.zext(builder.load(place(each)), I64)

    def next_keys(self, index: Value, count: Value) -> Value:
        """Loads a pack of a sort's keys, and prefetches a later one."""
        self.prefetch(self.plus(index, 32 * PACK), PACK, level=1)
        return self.load(index, PACK, count)[0]

    def increment(self, pointer: Value) -> Value:
        """Adds 1 to an int64 in memory, and gives its old value."""
        old = self.builder.load(pointer)
        self.builder.store(self.plus(old, 1), pointer)
        return old

    @contextmanager
    def nontemporal(self, start: Value, width: int, allowed: Value = None) -> Iterator[Value]:
        """Whether the blocks from `start` on get non-temporal stores; None if they never can."""
        slots = self.kernel.contiguous_writes
        if any(self.kernel.slots[k].dtype.itemsize * width < memory.CACHE_LINE for k in slots):
            yield None
            return
        builder, wanted = self.builder, self.nonzero(self.header["nontemporal"])
        if allowed is not None:
            wanted = builder.and_(wanted, allowed)
        for slot in slots:
            address = self.element_address(slot, start, width)
            skew = builder.and_(address, I64(memory.CACHE_LINE - 1))
            wanted = builder.select(self.nonzero(skew), I1(0), wanted)
        yield wanted
        with builder.if_then(wanted):
            builder.fence("seq_cst")

    def read_ahead(self, from_memory: Value, from_cache: Value, width: int) -> None:
        """Prefetches the block at one of these indices, by whether the data lies in DRAM."""
        with self.builder.if_else(self.nonzero(self.header["in_dram"])) as (dram, cache):
            with dram:
                self.prefetch(from_memory, width, level=2)
            with cache:
                self.prefetch(from_cache, width, level=1)

    def least(self, a: Value, b: Value) -> Value:
        return self.builder.select(self.builder.icmp_signed("<", a, b), a, b)

    def blocks_between(self, start: Value, index: Value, width: int) -> Value:
        return self.builder.udiv(self.builder.sub(index, start), I64(width))

    def nonzero(self, value: Value) -> Value:
        return self.builder.icmp_signed("!=", value, I64(0))

    def element_at(self, address: Value) -> Value:
        return self.pointer(address, self.element_type)

    def read(self, pointer: Value, width: int = 1) -> Elements:
        """The element in memory, in each of `width` lanes."""
        return [self.splat(self.builder.load(field), width) for field in self._fields(pointer)]

    def write(self, pointer: Value, element: Elements) -> None:
        for field, member in zip(self._fields(pointer), element, strict=True):
            self.builder.store(self.builder.extract_element(member, I32(0)), field)

    def _fields(self, pointer: Value) -> list[Value]:
        first = self.builder.bitcast(pointer, I8.as_pointer())
        return _fields(self.builder, first, self.kernel.members, register_type)


def _fields(
    builder: Any, first: Value, members: Sequence[DType], kind: Callable[[DType], Any]
) -> list[Value]:
    """Pointers to a struct's members, by their offsets in bytes.

    llvmlite would print a struct type in full at each use, which is quadratic in its members.
    """
    pointers, offset = [], 0
    for member in members:
        offset += -offset % member.itemsize
        place = builder.gep(first, [I64(offset)])
        pointers.append(builder.bitcast(place, kind(member).as_pointer()))
        offset += member.itemsize
    return pointers


@contextmanager
def routine(module: Any, kernel: Kernel, name: str, arguments: int) -> Iterator[Routine]:
    made = Routine(module, kernel, name, 1 + arguments)
    if polls(kernel):
        # A function that was stopped has left its totals unwritten, so no other may start.
        made.return_if_stopped()
    yield made
    made.builder.ret_void()
