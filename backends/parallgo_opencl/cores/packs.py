"""The typed form on packs: 16 elements, with a vector for each member. Bools are bytes, 0 or 1."""

from collections.abc import Iterator

from parallgo.dtypes import BOOL, DType
from parallgo.kernel import FAILURE_SLOT, Kernel
from parallgo.operators.graph import Node
from parallgo_gpu.expressions import INFIX, WRAPPING, Statements, memory_type
from parallgo_gpu.source import function, members, struct

LANES = 16
_EACH = range(LANES)


def _vector(dtype: DType) -> str:
    return f"{memory_type(dtype)}x{LANES}"


class PackStatements(Statements):
    def type_name(self, dtype: DType) -> str:
        return _vector(dtype)

    def any_holds(self, condition: str) -> str:
        return f"any_lane({condition})"

    def updated(self, running: str, dtype: DType, new: str, old: str) -> str:
        return _select(running, dtype, new, old)

    def expression(self, node: Node, args: list[str]) -> str:
        kind, vector = memory_type(node.dtype), _vector(node.dtype)
        match node.op:
            case "index" | "param":
                return super().expression(node, args)
            case "const" | "scalar":
                return f"({vector})(({kind})({super().expression(node, args)}))"
            case "element" | "gather":
                is_fetched = node.op == "element" and self.fetched
                read = (
                    f"in.s{node.literal}" if is_fetched else self._by_lane(node, args or ["index"])
                )
                return f"TRUTH({read} != (u8)0)" if node.dtype == BOOL else read
            case "check":
                failed, value, number, first_code = args
                self.add(f"if (any_lane({failed})) for (int k = 0; k < PACK; k++)")
                self.add(
                    f"    if ({failed}[k]) *a->s{FAILURE_SLOT} = {number}[k] + {first_code}.s0;"
                )
                return value
            case "select":
                return _select(args[0], node.dtype, args[1], args[2])
            case "bitcast":
                return f"BITCAST({args[0]}, {kind})"
            case "cast":
                return f"CONVERT({args[0]}, {kind})"
            case "lt" | "le" | "eq" | "ne":
                return f"TRUTH({args[0]} {INFIX[node.op]} {args[1]})"
            case "abs" | "sqrt" | "floor":
                builtin = f"__builtin_{node.op.replace('abs', 'fabs')}{'f' * (kind == 'f32')}"
                return f"({vector})({', '.join(f'{builtin}({args[0]}.s{k:x})' for k in _EACH)})"
            case "libm" | "mulhi" | "rem":
                return self._by_lane(node, args)
            case op if node.dtype.kind != "f" and op in (*WRAPPING, "neg"):
                args = [f"BITCAST({arg}, u{kind[1:]})" for arg in args]
                wrapped = f"-{args[0]}" if op == "neg" else f" {INFIX[op]} ".join(args)
                return f"BITCAST({wrapped}, {kind})"
        return super().expression(node, args)

    def _by_lane(self, node: Node, args: list[str]) -> str:
        scalar, kind = super().expression, memory_type(node.dtype)
        lanes = (scalar(node, [f"{arg}.s{k:x}" for arg in args]) for k in _EACH)
        return f"({_vector(node.dtype)})({', '.join(f'({kind})({lane})' for lane in lanes)})"


def _select(condition: str, dtype: DType, yes: str, no: str) -> str:
    return f"-CONVERT({condition}, i{8 * dtype.itemsize}) ? {yes} : {no}"


def generate(kernel: Kernel) -> str:
    return "\n".join((*_types(kernel), *_functions(kernel), ""))


def _types(kernel: Kernel) -> Iterator[str]:
    numbered = list(enumerate(kernel.members))
    yield struct("Pack", (f"{_vector(member)} m{k}" for k, member in numbered))
    each = (f"DO(m{k}, {memory_type(m)}, i{8 * m.itemsize})" for k, m in numbered)
    yield f"#define EACH_MEMBER(DO) {' '.join(each)}"
    each = (f"__builtin_shufflevector((p).m{k}, (q).m{k}, EACH_LANE(F, n))" for k, _ in numbered)
    yield f"#define SHUFFLED(p, q, F, n) (Pack){{{', '.join(each)}}}"
    for side, slots in (("Input", kernel.streamed_reads), ("Output", kernel.streamed_writes)):
        yield struct(f"{side}Pack", (f"{_vector(kernel.slots[k].dtype)} s{k}" for k in slots))


def _functions(kernel: Kernel) -> Iterator[str]:
    body = PackStatements(kernel, [], fetched=True)
    head = "pack_of(const Args *a, i64x16 index, InputPack in)"
    yield function("Pack", head, body, body.evaluate(kernel.load))
    if kernel.combine:
        body = PackStatements(kernel, members(kernel, "left") + members(kernel, "right"))
        head = "combine_packs(const Args *a, Pack left, Pack right)"
        yield function("Pack", head, body, body.evaluate(kernel.combine))
    if kernel.primitive != "reduce":
        body = PackStatements(kernel, members(kernel, "x"))
        streamed = [write.value for write in kernel.writes if write.offset is None]
        head = "output_pack_of(const Args *a, i64x16 index, Pack x)"
        yield function("OutputPack", head, body, body.evaluate(streamed))
