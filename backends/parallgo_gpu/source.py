"""The part of a program's source that is generated: its types, load, combine and store."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from struct import Struct, calcsize
from typing import NamedTuple

from parallgo.base.dtypes import INT64, DType
from parallgo.ir.kernel import Kernel, Write, struct_size
from parallgo.ir.primitives import Fold, Merge, Scan, Sort
from parallgo_gpu.expressions import Statements, memory_type

# What a launch packs ahead of the addresses and scalars. kernels/extent.h says what each means.
HEADER = ("rows", "length", "columns", "segment", "span", "tag")


class Record(NamedTuple):
    """The argument that a kernel takes by value. Only its `tail` changes between launches."""

    header: bytes
    # A tag, `pointers` addresses, then scalars.
    tail: Struct
    pointers: int


@cache
def kernel_files(package: str, *names: str) -> tuple[str, ...]:
    parent, _, folder = package.rpartition(".")
    return tuple((files(parent) / folder / name).read_text() for name in names)


def record(kernel: Kernel, *header: int) -> Record:
    """The tag is left to each launch. The first address is that of the scratch."""
    pointers = 1 + len(kernel.slots)
    tail = Struct(f"{1 + pointers}q{kernel.scalar_format}0q")
    return Record(Struct(f"{len(HEADER) - 1}q").pack(*header), tail, pointers)


def generate(kernel: Kernel) -> str:
    return "\n".join((*_types(kernel), *_functions(kernel), ""))


def struct(name: str, fields: Iterable[str], dtypes: Sequence[DType] = ()) -> str:
    """Given the fields' `dtypes`, it marks its tail padding, for a dialect that must declare it."""
    body = " ".join(f"{field};" for field in fields) or "u8 none;"
    if dtypes and (padding := struct_size(dtypes) - calcsize("".join(t.char for t in dtypes))):
        body += f" PADDING({padding})"
    return f"typedef struct {{ {body} }} {name};"


def members(kernel: Kernel, name: str) -> list[str]:
    return [f"{name}.m{k}" for k in range(len(kernel.members))]


def function(returns: str, head: str, body: Statements, fields: list[str]) -> str:
    """A function that returns the struct of these fields."""
    body.add(f"{returns} result = {{{', '.join(fields) or 0}}};")
    body.add("return result;")
    return "\n".join(("", f"DEVICE {returns} {head} {{", *body.lines, "}"))


def storing(head: str, body: Statements, writes: Sequence[Write]) -> str:
    """A function that makes the writes that have offsets, and returns the values of the rest."""
    nodes = [n for write in writes for n in (write.value, write.offset, write.when) if n]
    names = dict(zip(nodes, body.evaluate(nodes), strict=True))
    for write in writes:
        if write.offset is not None:
            condition = f"if ({names[write.when]}) " if write.when else ""
            body.add(f"{condition}a->s{write.slot}[{names[write.offset]}] = {names[write.value]};")
    streamed = [names[write.value] for write in writes if write.offset is None]
    return function("Outputs", head, body, streamed)


def _types(kernel: Kernel) -> Iterator[str]:
    types = [memory_type(slot.dtype) for slot in kernel.slots]
    yield "#ifndef PADDING\n#define PADDING(bytes)\n#endif"
    fields = [f"{memory_type(member)} m{k}" for k, member in enumerate(kernel.members)]
    yield struct("Element", fields, kernel.members)
    scalars = [f"{memory_type(node.dtype)} c{k}" for k, node in enumerate(kernel.scalars)]
    fields = [f"i64 {', '.join(HEADER)}, at[{1 + len(types)}]", *scalars]
    yield struct("Record", fields, [INT64, *(node.dtype for node in kernel.scalars)])
    pointers = [f"GLOBAL {kind} *s{k}" for k, kind in enumerate(types)]
    yield struct("Args", ["Record record", "GLOBAL u8 *scratch", *pointers, "bool is_inner"])
    casts = [f"(GLOBAL {kind} *)POINTER({k})" for k, kind in enumerate(["u8", *types])]
    yield f"#define ARGUMENTS {{record, {', '.join(casts)}}}"
    yield f"#define EACH_POINTER(DO) {' '.join(f'DO({k})' for k in range(1 + len(types)))}"
    for side, slots in (("Input", kernel.contiguous_reads), ("Output", kernel.contiguous_writes)):
        fields = [f"{types[k]} s{k}" for k in slots]
        yield struct(f"{side}s", fields, [kernel.slots[k].dtype for k in slots])
        each = (f"DO(s{k}, {types[k]}, {kernel.slots[k].indexing:d})" for k in slots)
        yield f"#define EACH_{side.upper()}(DO) {' '.join(each)}"
    # The planes that a sort only moves.
    planes = range(len(kernel.columns) if isinstance(kernel.primitive, Sort) else 0)
    cargo = (f"DO(s{k}, {types[k]}, 1)" for k in planes if k not in kernel.contiguous_reads)
    yield f"#define EACH_CARGO(DO) {' '.join(cargo)}"
    yield from (f"#define TARGET_OF_s{k} s{len(planes) + k}" for k in planes)


def _functions(kernel: Kernel) -> Iterator[str]:
    body = Statements(kernel, [], fetched=True)
    loaded = body.evaluate(kernel.load)
    yield function("Element", "element_of(const Args *a, i64 index, Inputs in)", body, loaded)
    if isinstance(kernel.primitive, Merge):
        yield from _merging(kernel, kernel.primitive)
    elif isinstance(kernel.primitive, Fold):
        body = Statements(kernel, members(kernel, "left") + members(kernel, "right"))
        head = "combine(const Args *a, Element left, Element right)"
        yield function("Element", head, body, body.evaluate(kernel.fold.combine))
    if isinstance(kernel.primitive, Scan) and (carry := kernel.primitive.carry):
        body = Statements(kernel, [])
        yield function("Element", "carry(const Args *a)", body, body.evaluate(carry))
    body = Statements(kernel, members(kernel, "x"))
    yield storing("outputs_of(const Args *a, i64 index, Element x)", body, kernel.writes)


def _merging(kernel: Kernel, merge: Merge) -> Iterator[str]:
    yield struct("Cut", ["i64 i", "i64 j"])
    yield f"#define COUNT a->s{len(kernel.slots) - 1}"
    for returns, head, nodes in (
        ("Element", "load_other(const Args *a, i64 index)", merge.other),
        ("Cut", "cut_at(const Args *a, i64 index)", merge.cut),
        ("i64", "room(const Args *a)", merge.room),
        ("bool", "precedes(const Args *a, Element left, Element right)", merge.precedes),
    ):
        body = Statements(kernel, members(kernel, "left") + members(kernel, "right"))
        yield function(returns, head, body, body.evaluate(nodes))
