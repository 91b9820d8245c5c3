"""The IR as statements in the C that CUDA and OpenCL have in common."""

from collections.abc import Mapping, Sequence
from itertools import count

from parallgo.base.dtypes import BOOL, DType
from parallgo.ir.graph import AT_AN_END, MODERATE, Body, Node, bits_of, toposort
from parallgo.ir.kernel import FAILURE_SLOT, Kernel
from parallgo.ir.ops import Op

WRAPPING = {Op.ADD: "+", Op.SUB: "-", Op.MUL: "*", Op.SHL: "<<"}
INFIX = {
    **WRAPPING,
    **{Op.DIV: "/", Op.REM: "%", Op.AND: "&", Op.OR: "|", Op.XOR: "^", Op.SHR: ">>"},
    **{Op.LT: "<", Op.LE: "<=", Op.EQ: "==", Op.NE: "!="},
}
FUNCTIONS = {Op.ABS: "fabs", Op.SQRT: "sqrt", Op.FLOOR: "floor", Op.REM: "fmod", Op.FMA: "fma"}
# NVIDIA's assembler assumes that `neg.s16`, `abs.s16` and `abs.s32` never wrap. Mixing in a zero
# that no compiler can see through keeps those instructions from being formed.
_OPAQUE_ZERO = "(u32)((u64)a->params.rows >> 32 >> 31)"


def memory_type(dtype: DType) -> str:
    return "u8" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}"


class Statements:
    """The body of one C function. No name in it comes from the user."""

    def __init__(self, kernel: Kernel, params: Sequence[str], fetched: bool = False) -> None:
        self.lines: list[str] = []
        self._kernel = kernel
        self._params = params
        self.fetched = fetched
        self._scalars = {node: k for k, node in enumerate(kernel.scalars)}
        self._numbering = count()
        self._depth = 1
        self._reports: list[str] = []

    def add(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    def evaluate(
        self, results: Sequence[Node], variables: Mapping[Node, str] | None = None
    ) -> list[str]:
        """Adds the statements that compute `results`, and gives their names."""
        names = dict(variables or {})
        loops: dict[Node, list[str]] = {}
        outer, self._reports = self._reports, []
        for node in toposort(results):
            if node.op is Op.LOOP:
                loops[node] = self._loop(node.literal, [names[arg] for arg in node.args])
            elif node.op is Op.RESULT:
                names[node] = loops[node.args[0]][node.literal]
            elif node.op is not Op.VARIABLE:
                args = [names[arg] for arg in node.args]
                names[node] = self._declare(node.dtype, self.expression(node, args))
        # Failures are reported last, since a compiler moves no load ahead of such a store.
        for line in self._reports:
            self.add(line)
        self._reports = outer
        return [names[result] for result in results]

    def type_name(self, dtype: DType) -> str:
        return "bool" if dtype == BOOL else memory_type(dtype)

    def any_holds(self, condition: str) -> str:
        return condition

    def updated(self, running: str, dtype: DType, new: str, old: str) -> str:
        """A loop variable's next value."""
        return new

    def _declare(self, dtype: DType, value: str) -> str:
        name = f"v{next(self._numbering)}"
        self.add(f"{self.type_name(dtype)} {name} = {value};")
        return name

    def _copies(self, nodes: Sequence[Node], names: Sequence[str]) -> list[str]:
        return [self._declare(node.dtype, name) for node, name in zip(nodes, names, strict=False)]

    def _loop(self, body: Body, args: list[str]) -> list[str]:
        current = self._copies(body.updates, args)
        self.add(f"{'if' if body.is_branch else 'while'} ({self.any_holds(current[0])}) {{")
        self._depth += 1
        variables = dict(zip(body.leaves, current + args[len(current) :], strict=True))
        triples = zip(body.updates, self.evaluate(body.updates, variables), current, strict=True)
        values = [self.updated(current[0], node.dtype, new, old) for node, new, old in triples]
        # Copied first, since one variable's update may be another variable.
        updated = self._copies(body.updates, values)
        for name, update in zip(current, updated, strict=True):
            self.add(f"{name} = {update};")
        self._depth -= 1
        self.add("}")
        return current

    def expression(self, node: Node, args: list[str]) -> str:
        kind, is_float = memory_type(node.dtype), node.dtype.kind == "f"
        match node.op:
            case Op.CONST:
                bits = f"{bits_of(node):#x}{'UL' if node.dtype.itemsize == 8 else 'U'}"
                return f"{kind}_from_bits({bits}) /* {node.literal} */" if is_float else bits
            case Op.SCALAR:
                return f"a->params.c{self._scalars[node]}"
            case Op.INDEX:
                return "index"
            case Op.PARAM:
                return self._params[int(node.literal)]
            case Op.ELEMENT if self.fetched and node.literal in self._kernel.contiguous_reads:
                return f"in.s{node.literal}"
            case Op.ELEMENT:
                step = self._kernel.slots[node.literal].indexing
                return f"a->s{node.literal}[{step:d} * {args[0] if args else 'index'}]"
            case Op.GATHER:
                return f"a->s{node.literal}[{args[0]}]"
            case Op.CHECK:
                self._reports.append(f"if ({args[0]}) *a->s{FAILURE_SLOT} = {args[2]} + {args[3]};")
                return args[1]
            case Op.EQ if node.literal is AT_AN_END:
                return "!a->is_inner && {} == {}".format(*args)
            case Op.SELECT:
                return "{} ? {} : {}".format(*args)
            case Op.BITCAST if is_float:
                return f"{kind}_from_bits({args[0]})"
            case Op.BITCAST if node.args[0].dtype.kind == "f":
                return f"{memory_type(node.args[0].dtype)}_to_bits({args[0]})"
            case Op.CAST if not is_float and node.args[0].dtype.itemsize > node.dtype.itemsize:
                return _hidden(node, f"({kind}){args[0]}")
            case Op.CAST | Op.BITCAST:
                return f"({kind}){args[0]}"
            case Op.MULHI | Op.FROM_HALF | Op.TO_HALF:
                return f"{node.op.name.lower()}({', '.join(args)})"
            case Op.DIV if node.literal is MODERATE and kind == "f32":
                return "moderate_quotient({}, {})".format(*args)
            case op if is_float and op in FUNCTIONS:
                name = FUNCTIONS[op]
                return f"{f'F32({name})' if kind == 'f32' else name}({', '.join(args)})"
        if is_float or node.op not in (*WRAPPING, Op.NEG):
            return f"-{args[0]}" if node.op is Op.NEG else f" {INFIX[node.op]} ".join(args)
        # Signed overflow is undefined in C, and narrow types would be promoted to signed.
        args = [f"({'u64' if node.dtype.itemsize == 8 else 'u32'}){arg}" for arg in args]
        if node.op is Op.NEG or (node.op is Op.SUB and _is_zero(node.args[0])):
            return f"{_OPAQUE_ZERO} - {args[-1]}"
        return _hidden(node, f" {INFIX[node.op]} ".join(args))


def _is_zero(node: Node) -> bool:
    return node.op is Op.CONST and not node.literal


def _hidden(node: Node, value: str) -> str:
    """Hides an int16 or int32 result from the compiler, which might find a negation in it."""
    return f"({value}) ^ {_OPAQUE_ZERO}" if node.dtype.str[1:] in ("i2", "i4") else value
