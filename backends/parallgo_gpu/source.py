"""The part of a program's source that is generated: its types, load, combine and store."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from struct import Struct, calcsize
from typing import NamedTuple

from parallgo.base.dtypes import INT64, DType
from parallgo.ir.graph import Nodes, const, params, substitute, walk
from parallgo.ir.kernel import Kernel, Strides, Write, struct_size
from parallgo.ir.primitives import Fold, Merge, Scan, Sort
from parallgo_gpu.expressions import Statements, memory_type

_FIELDS = "rows, length, columns, part_length, extra, epoch"


class KernelParams(NamedTuple):
    """The layout of `Params`, which a kernel takes by value. Only the tail varies by launch."""

    # The five numbers that kernels/common.h describes.
    header: bytes
    # The epoch, `pointers` addresses (the scratch's first), and the scalars.
    tail: Struct
    pointers: int


@cache
def headers(*names: str, folder: tuple[str, str] = ("parallgo_gpu", "kernels")) -> tuple[str, ...]:
    return tuple((files(folder[0]) / folder[1] / name).read_text() for name in names)


def generate(kernel: Kernel) -> str:
    return "\n".join((*_types(kernel), *_functions(kernel), ""))


def strided_reads(kernel: Kernel) -> list[int]:
    """The slots of the strided arrays that the load reads."""
    return sorted({node.literal for node in walk(kernel.load) if kernel.is_strided_read(node)})


def struct(name: str, fields: Iterable[str], dtypes: Sequence[DType] = ()) -> str:
    """With the fields' `dtypes`, it also declares its tail padding, which Mesa needs."""
    body = " ".join(f"{field};" for field in fields) or "u8 none;"
    if dtypes and (padding := struct_size(dtypes) - calcsize("".join(t.char for t in dtypes))):
        body += f" PADDING({padding})"
    return f"typedef struct {{ {body} }} {name};"


def members(kernel: Kernel, *elements: str) -> list[str]:
    return [f"{name}.m{k}" for name in elements for k in range(len(kernel.members))]


def function(returns: str, head: str, body: Statements, fields: list[str]) -> str:
    """A function that returns the struct of these fields."""
    body.add(f"{returns} result = {{{', '.join(fields) or 0}}};")
    body.add("return result;")
    return "\n".join(("", f"DEVICE {returns} {head} {{", *body.lines, "}"))


def store_function(head: str, body: Statements, writes: Sequence[Write]) -> str:
    """A function that makes the writes that have offsets, and returns the values of the rest."""
    nodes = [n for write in writes for n in (write.value, write.offset, write.when) if n]
    names = dict(zip(nodes, body.evaluate(nodes), strict=True))
    for write in writes:
        if write.offset is not None:
            condition = f"if ({names[write.when]}) " if write.when else ""
            body.add(f"{condition}a->s{write.slot}[{names[write.offset]}] = {names[write.value]};")
    contiguous = [names[write.value] for write in writes if write.offset is None]
    return function("Outputs", head, body, contiguous)


def _types(kernel: Kernel) -> Iterator[str]:
    types = [memory_type(slot.dtype) for slot in kernel.slots]
    yield "#ifndef PADDING\n#define PADDING(bytes)\n#endif"
    fields = [f"{memory_type(member)} m{k}" for k, member in enumerate(kernel.members)]
    yield struct("Element", fields, kernel.members)
    scalars = [f"{memory_type(node.dtype)} c{k}" for k, node in enumerate(kernel.scalars)]
    fields = [f"i64 {_FIELDS}, at[{1 + len(types)}]", *scalars]
    yield struct("Params", fields, [INT64, *(node.dtype for node in kernel.scalars)])
    pointers = [f"GLOBAL {kind} *s{k}" for k, kind in enumerate(types)]
    yield struct("Args", ["Params params", "GLOBAL u8 *scratch", *pointers, "bool is_inner"])
    casts = [f"(GLOBAL {kind} *)POINTER({k})" for k, kind in enumerate(["u8", *types])]
    yield f"#define ARGUMENTS {{params, {', '.join(casts)}}}"
    yield f"#define EACH_POINTER(DO) {' '.join(f'DO({k})' for k in range(1 + len(types)))}"
    strided = strided_reads(kernel)
    yield f"#define EACH_STRIDED(DO) {' '.join(f'DO(s{k}, {types[k]})' for k in strided)}"
    for side, slots in (("Input", kernel.contiguous_reads), ("Output", kernel.contiguous_writes)):
        held = slots + strided if side == "Input" else slots
        fields = [f"{types[k]} s{k}" for k in held]
        yield struct(f"{side}s", fields, [kernel.slots[k].dtype for k in held])
        each = (f"DO(s{k}, {types[k]}, {kernel.slots[k].indexing:d})" for k in slots)
        yield f"#define EACH_{side.upper()}(DO) {' '.join(each)}"
    # A sort's payload is the columns that it moves but does not read as keys.
    columns = range(len(kernel.columns) if isinstance(kernel.primitive, Sort) else 0)
    payload = (f"DO(s{k}, {types[k]}, 1)" for k in columns if k not in kernel.contiguous_reads)
    yield f"#define EACH_PAYLOAD(DO) {' '.join(payload)}"
    yield "#define TARGET_OF(name) a->TARGET_OF_##name"
    yield from (f"#define TARGET_OF_s{k} s{len(columns) + k}" for k in columns)


def _functions(kernel: Kernel) -> Iterator[str]:
    yield from _load_functions(kernel)
    if isinstance(kernel.primitive, Merge):
        yield from _merge_functions(kernel, kernel.primitive)
    elif isinstance(kernel.primitive, Fold):
        body = Statements(kernel, members(kernel, "left", "right"))
        head = "combine(const Args *a, Element left, Element right)"
        yield function("Element", head, body, body.evaluate(kernel.fold.combine))
    if isinstance(kernel.primitive, Scan) and (carry := kernel.primitive.carry):
        body = Statements(kernel, [])
        yield function("Element", "carry(const Args *a)", body, body.evaluate(carry))
    body = Statements(kernel, members(kernel, "x"))
    yield store_function("outputs_of(const Args *a, i64 index, Element x)", body, kernel.writes)


def _load_functions(kernel: Kernel) -> Iterator[str]:
    """Reads of strided arrays are fetched before the load, as contiguous ones are."""
    # An element's offset; and the innermost axis's stride, length, and elements from that one on.
    yield struct("Location", ["i64 offset", "i64 stride", "i64 length", "i64 left"])
    for k, slot in enumerate(kernel.slots):
        if slot.strides and k in strided_reads(kernel):
            body = Statements(kernel, [])
            fields = body.evaluate(_location(slot.strides))
            yield function("Location", f"locate_s{k}(const Args *a, i64 index)", body, fields)
    reads = [*filter(kernel.is_strided_read, walk(kernel.load))]
    body = Statements(kernel, [f"in.s{read.literal}" for read in reads], fetched=True)
    fetched = dict(zip(reads, params(read.dtype for read in reads), strict=True))
    loaded = body.evaluate(substitute(kernel.load, known=fetched))
    yield function("Element", "element_of(const Args *a, i64 index, Inputs in)", body, loaded)


def _location(strides: Strides) -> Nodes:
    if not strides.inner:
        endless = const(2**61, INT64)
        return strides.offset(), strides.outermost, endless, endless
    axis, zero, one = strides.inner[0], const(0, INT64), const(1, INT64)
    along_axis = Strides(strides.skipped, (axis._replace(stride=one),), zero).offset()
    return strides.offset(), axis.stride, axis.length, axis.length - along_axis


def _merge_functions(kernel: Kernel, merge: Merge) -> Iterator[str]:
    yield f"#define PAIRS {bool(merge.kept):d}"
    for name, is_kept in zip(("A", "B", "PAIRS"), merge.kept or (0, 0, 0), strict=True):
        yield f"#define KEEPS_{name} {is_kept:d}"
    yield struct("Cut", ["i64 i", "i64 j"])
    yield f"#define COUNT a->s{len(kernel.slots) - 1}"
    for returns, head, nodes in (
        ("Element", "load_other(const Args *a, i64 index)", merge.other),
        ("Cut", "cut_at(const Args *a, i64 index)", merge.cut),
        ("i64", "capacity(const Args *a)", merge.room),
        ("bool", "precedes(const Args *a, Element left, Element right)", merge.precedes),
    ):
        body = Statements(kernel, members(kernel, "left", "right"))
        yield function(returns, head, body, body.evaluate(nodes))
