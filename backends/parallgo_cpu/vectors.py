"""A kernel's graphs as LLVM vector code: their loads, loops and stores."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from llvmlite import ir

from parallgo.base.dtypes import BOOL, UINT64
from parallgo.ir.graph import AT_AN_END, Body, Node, toposort
from parallgo.ir.kernel import Kernel
from parallgo.ir.ops import Op
from parallgo_cpu import wrapping
from parallgo_cpu.indexed import Scattered
from parallgo_cpu.memory import I1, I8, I64, Elements, Lanes, Value, Variable, numbered
from parallgo_cpu.strided import Strided
from parallgo_cpu.uniformity import Uniformity


def may_never_end(body: Body) -> bool:
    """True of users' loops. Only their next condition reads the lane's current `running` flag."""
    return body.leaves[0] in toposort(body.updates[:1])


def polls(kernel: Kernel) -> bool:
    return any(node.op is Op.LOOP and may_never_end(node.literal) for node in kernel.nodes)


class Vectors(Strided, ABC):
    """Emits a kernel's graphs into one function, which has loaded its addresses and scalars."""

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
        lanes, slots = Lanes(x[0].type.count, index, count, is_inner), self.kernel.slots
        unneeded = {write.offset for write in self.kernel.writes if slots[write.slot].strides}
        nodes = [node for node in self.kernel.store if node not in unneeded]
        computed = dict(zip(nodes, self.evaluate(nodes, lanes, x), strict=True))
        # By the condition under which they are written.
        scattered: dict[Node | None, list[Scattered]] = defaultdict(list)
        for write in self.kernel.writes:
            value = computed[write.value]
            if write.value.dtype == BOOL:
                value = self.builder.zext(value, ir.VectorType(I8, lanes.width))
            if write.offset is None:
                self.write_contiguous(write.slot, lanes, value, nontemporal)
            elif slots[write.slot].strides:
                self.write_strided(write.slot, lanes, value)
            elif write.when is None:
                offsets = self.padded(computed[write.offset], lanes)
                scattered[None].append(Scattered(write.slot, offsets, self.padded(value, lanes)))
            elif write.is_packed and self.can_compress(write.slot, lanes.width):
                when = self._where_present(computed[write.when], lanes)
                self.compress_store(write.slot, computed[write.offset], value, when)
            else:
                scattered[write.when].append(Scattered(write.slot, computed[write.offset], value))
        for condition, stores in scattered.items():
            when = None if condition is None else self._where_present(computed[condition], lanes)
            self.scatter(stores, when)

    def _where_present(self, truths: Value, lanes: Lanes) -> Value:
        is_whole = lanes.count_present is None
        return truths if is_whole else self.builder.and_(truths, self.present(lanes))

    def evaluate(
        self,
        results: Sequence[Node],
        lanes: Lanes,
        params: Elements,
        given: dict[Node, Value] | None = None,
    ) -> Elements:
        """The nodes that are `given` are not computed."""
        values = self._evaluate(results, lanes, params, dict(given or {}), is_in_loop=False)
        return [self._widened(value, lanes.width) for value in values]

    @cached_property
    def _uniformity(self) -> Uniformity:
        return Uniformity(self.kernel)

    def _widened(self, value: Value, width: int) -> Value:
        return value if value.type.count == width else self.shuffle(value, [0] * width)

    def _evaluate(
        self,
        results: Sequence[Node],
        lanes: Lanes,
        params: Elements,
        known: dict[Node, Value],
        is_in_loop: bool,
    ) -> Elements:
        """A value that is uniform may have a single lane."""
        width = lanes.width
        least = 1 if width == 1 or self._uniformity.pays else width
        needed = toposort(results, lambda node: node in known or self.kernel.is_strided_read(node))
        order = [node for node in needed if node not in known]
        # These may branch and call, so they come before any vector is in a register.
        strided = filter(self.kernel.is_strided_read, order)
        sources = {node: self.strided_source(node.literal, lanes) for node in strided}
        indices: dict[Node | None, wrapping.WrappedIndex] = {}
        for node in order:
            args = [] if node in sources else [known[arg] for arg in node.args]
            if node.op not in (Op.LOOP, Op.RESULT):
                own = max((arg.type.count for arg in args), default=least)
                args = [self._widened(arg, own) for arg in args]
            match node.op:
                case Op.LOOP:
                    known[node] = self._loop(node.literal, args, width)
                case Op.RESULT:
                    known[node] = args[0][node.literal]
                case Op.PARAM:
                    known[node] = params[node.literal]
                case Op.INDEX:
                    steps = self.padded(numbered(I64, width), lanes)
                    known[node] = self.builder.add(self.splat(lanes.index, width), steps)
                case Op.GATHER if node in sources and sources[node] is None:
                    known[node] = self.from_memory(self.column(node.literal, lanes), node.dtype)
                case op if op is Op.ELEMENT or node in sources:
                    stored = self.read_contiguous(node.literal, lanes, sources.get(node))
                    known[node] = self.from_memory(stored, node.dtype)
                case Op.EQ if lanes.are_inner and node.literal is AT_AN_END:
                    known[node] = ir.VectorType(I1, width)(None)
                case Op.GATHER if lanes.are_inner and (shift := _shift(node.args[0])) is not None:
                    stored = self.read_from(node.literal, self.plus(lanes.index, shift), width)
                    known[node] = self.from_memory(stored, node.dtype)
                case Op.SELECT if is_in_loop and node.args[1].op == node.args[2].op is Op.GATHER:
                    reads = node.args[1:]
                    offsets = [self._widened(known[read.args[0]], own) for read in reads]
                    stored = self.gather_either(args[0], [read.literal for read in reads], offsets)
                    known[node] = self.from_memory(stored, node.dtype)
                case Op.SELECT if width == 1 and (length := wrapping.length_added_by(node)):
                    indices[node] = wrapping.wrapped(self, args[2], known[length])
                    known[node] = indices[node].value
                case Op.LE if (signed := _signed(node.args[1])) in indices:
                    known[node] = wrapping.is_at_least(self, indices[signed], args[0])
                case Op.GATHER:
                    stored = self.gather(node.literal, args[0], is_in_loop)
                    known[node] = self.from_memory(stored, node.dtype)
                case _:
                    known[node] = self.operation(node, args, own)
        return [known[result] for result in results]

    def _loop(self, body: Body, args: list[Value], width: int) -> Elements:
        """Runs until every lane has finished. A finished lane keeps its values."""
        builder, count = self.builder, len(body.updates)
        if width > 1:
            flags = self._uniformity.of_leaves(body, tuple(arg.type.count == 1 for arg in args))
            args = [a if f else self._widened(a, width) for a, f in zip(args, flags, strict=True)]
        state, in_step = Variable(self, args[:count]), args[0].type.count == 1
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
        if in_step:
            variables[body.leaves[0]] = self.splat(I1(1), 1)
        updated = self._evaluate(body.updates, Lanes(width), [], variables, is_in_loop=True)
        pairs = [(self._widened(a, b.type.count), b) for a, b in zip(updated, current, strict=True)]
        state.set(*(new if in_step else builder.select(current[0], new, old) for new, old in pairs))
        builder.branch(test)
        builder.position_at_end(end)
        return current

    @abstractmethod
    def poll(self) -> None:
        """Counts a loop's iteration, and returns from the function if the launch is stopped."""


def _signed(node: Node) -> Node | None:
    return node.args[0] if node.op is Op.BITCAST and node.dtype == UINT64 else None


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
