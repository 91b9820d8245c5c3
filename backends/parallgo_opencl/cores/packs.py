"""The IR on packs: 16 elements, with a vector for each member. Bools are bytes, 0 or 1."""

from collections.abc import Iterator

from parallgo.base.dtypes import BOOL, DType
from parallgo.ir.graph import Node
from parallgo.ir.kernel import FAILURE_SLOT, Kernel
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Fold, Reduce
from parallgo_gpu.expressions import FUNCTIONS, INFIX, WRAPPING, Statements, memory_type
from parallgo_gpu.source import function, members, struct
from parallgo_opencl.cores.strided import readers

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
            case Op.INDEX | Op.PARAM:
                return super().expression(node, args)
            case Op.CONST | Op.SCALAR:
                return f"({vector})(({kind})({super().expression(node, args)}))"
            case Op.ELEMENT | Op.GATHER:
                if node.op is Op.ELEMENT and self.fetched:
                    read = f"in.s{node.literal}"
                elif self._kernel.is_strided_read(node):
                    read = f"read_{node.literal}(a, index)"
                else:
                    read = self._by_lane(node, args or ["index"])
                return f"TRUTH({read} != (u8)0)" if node.dtype == BOOL else read
            case Op.CHECK:
                failed, value, number, first_code = args
                code = f"{number}[k] + {first_code}.s0"
                self.add(f"if (any_lane({failed})) for (int k = 0; k < PACK; k++)")
                self.add(f"    if ({failed}[k]) *a->s{FAILURE_SLOT} = {code};")
                return value
            case Op.SELECT:
                return _select(args[0], node.dtype, args[1], args[2])
            case Op.BITCAST:
                return f"BITCAST({args[0]}, {kind})"
            case Op.CAST:
                return f"CONVERT({args[0]}, {kind})"
            case Op.LT | Op.LE | Op.EQ | Op.NE:
                return f"TRUTH({args[0]} {INFIX[node.op]} {args[1]})"
            case Op.ABS | Op.SQRT | Op.FLOOR:
                builtin = f"__builtin_{FUNCTIONS[node.op]}{'f' if kind == 'f32' else ''}"
                return f"({vector})({', '.join(f'{builtin}({args[0]}.s{k:x})' for k in _EACH)})"
            case Op.DIV:
                return "{} / {}".format(*args)
            case Op.FROM_HALF | Op.TO_HALF:
                return f"pack_{node.op.name.lower()}({args[0]})"
            case Op.FMA:
                return f"fma_{vector}({', '.join(args)})"
            case Op.MULHI | Op.REM:
                return self._by_lane(node, args)
            case op if node.dtype.kind != "f" and op in (*WRAPPING, Op.NEG):
                args = [f"BITCAST({arg}, u{kind[1:]})" for arg in args]
                wrapped = f"-{args[0]}" if op is Op.NEG else f" {INFIX[op]} ".join(args)
                return f"BITCAST({wrapped}, {kind})"
        return super().expression(node, args)

    def _by_lane(self, node: Node, args: list[str]) -> str:
        scalar, kind = super().expression, memory_type(node.dtype)
        lanes = (scalar(node, [f"{arg}.s{k:x}" for arg in args]) for k in _EACH)
        return f"({_vector(node.dtype)})({', '.join(f'({kind})({lane})' for lane in lanes)})"


def _select(condition: str, dtype: DType, yes: str, no: str) -> str:
    return f"-CONVERT({condition}, i{8 * dtype.itemsize}) ? {yes} : {no}"


def generate(kernel: Kernel) -> str:
    return "\n".join((*_types(kernel), *readers(kernel), *_functions(kernel), ""))


def _types(kernel: Kernel) -> Iterator[str]:
    numbered = list(enumerate(kernel.members))
    yield struct("Pack", (f"{_vector(member)} m{k}" for k, member in numbered))
    each = (f"DO(m{k}, {memory_type(m)}, i{8 * m.itemsize})" for k, m in numbered)
    yield f"#define EACH_MEMBER(DO) {' '.join(each)}"
    each = (f"__builtin_shufflevector((p).m{k}, (q).m{k}, EACH_LANE(F, n))" for k, _ in numbered)
    yield f"#define SHUFFLED(p, q, F, n) (Pack){{{', '.join(each)}}}"
    for side, slots in (("Input", kernel.contiguous_reads), ("Output", kernel.contiguous_writes)):
        yield struct(f"{side}Pack", (f"{_vector(kernel.slots[k].dtype)} s{k}" for k in slots))


def _functions(kernel: Kernel) -> Iterator[str]:
    body = PackStatements(kernel, [], fetched=True)
    head = "pack_of(const Args *a, i64x16 index, InputPack in)"
    yield function("Pack", head, body, body.evaluate(kernel.load))
    if isinstance(kernel.primitive, Fold):
        body = PackStatements(kernel, members(kernel, "left", "right"))
        head = "combine_packs(const Args *a, Pack left, Pack right)"
        yield function("Pack", head, body, body.evaluate(kernel.fold.combine))
    if not isinstance(kernel.primitive, Reduce):
        body = PackStatements(kernel, members(kernel, "x"))
        contiguous = [write.value for write in kernel.writes if write.offset is None]
        head = "output_pack_of(const Args *a, i64x16 index, Pack x)"
        yield function("OutputPack", head, body, body.evaluate(contiguous))
