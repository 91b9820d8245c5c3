"""The part of a program's source that is generated: its types, load, combine and store."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from struct import Struct

from parallgo.kernel import Kernel, Step
from parallgo_gpu.expressions import Statements, memory_type
from parallgo_gpu.runtime import Record

# What a launch packs ahead of the addresses and scalars. kernels/extent.h says what each means.
HEADER = ("rows", "length", "columns", "segment", "span", "tag")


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


def struct(name: str, fields: Iterable[str]) -> str:
    return f"typedef struct {{ {' '.join(f'{field};' for field in fields) or 'u8 none;'} }} {name};"


def members(kernel: Kernel, name: str) -> list[str]:
    return [f"{name}.m{k}" for k in range(len(kernel.members))]


def function(returns: str, head: str, body: Statements, fields: list[str]) -> str:
    """A function that returns the struct of these fields."""
    body.add(f"{returns} result = {{{', '.join(fields) or 0}}};")
    body.add("return result;")
    return "\n".join(("", f"DEVICE {returns} {head} {{", *body.lines, "}"))


def _types(kernel: Kernel) -> Iterator[str]:
    types = [memory_type(slot.dtype) for slot in kernel.slots]
    yield struct("Element", (f"{memory_type(m)} m{k}" for k, m in enumerate(kernel.members)))
    scalars = [f"{memory_type(node.dtype)} c{k}" for k, node in enumerate(kernel.scalars)]
    yield struct("Record", [f"i64 {', '.join(HEADER)}, at[{1 + len(types)}]", *scalars])
    pointers = [f"GLOBAL {kind} *s{k}" for k, kind in enumerate(types)]
    yield struct("Args", ["Record record", "GLOBAL u8 *scratch", *pointers])
    casts = [f"(GLOBAL {kind} *)POINTER({k})" for k, kind in enumerate(["u8", *types])]
    yield f"#define ARGUMENTS {{record, {', '.join(casts)}}}"
    yield f"#define EACH_POINTER(DO) {' '.join(f'DO({k})' for k in range(1 + len(types)))}"
    for side, slots in (("Input", kernel.streamed_reads), ("Output", kernel.streamed_writes)):
        yield struct(f"{side}s", (f"{types[k]} s{k}" for k in slots))
        each = (f"DO(s{k}, {types[k]}, {kernel.slots[k].step:d})" for k in slots)
        yield f"#define EACH_{side.upper()}(DO) {' '.join(each)}"
    if kernel.primitive == "sort":
        count = len(kernel.planes)
        each = (f"DO(s{k}, s{count + k}, {types[k]})" for k in range(count))
        yield f"#define EACH_PLANE(DO) {' '.join(each)}"


def _functions(kernel: Kernel) -> Iterator[str]:
    body = Statements(kernel, [], fetched=True)
    loaded = body.evaluate(kernel.load)
    yield function("Element", "element_of(const Args *a, i64 index, Inputs in)", body, loaded)
    if kernel.combine:
        body = Statements(kernel, members(kernel, "left") + members(kernel, "right"))
        head = "combine(const Args *a, Element left, Element right)"
        yield function("Element", head, body, body.evaluate(kernel.combine))
    if kernel.carry:
        body = Statements(kernel, [])
        yield function("Element", "carry(const Args *a)", body, body.evaluate(kernel.carry))
    body = Statements(kernel, members(kernel, "x"))
    names = dict(zip(kernel.store, body.evaluate(kernel.store), strict=True))
    streamed = []
    for write in kernel.writes:
        if write.offset is not None:
            condition = f"if ({names[write.when]}) " if write.when else ""
            body.add(f"{condition}a->s{write.slot}[{names[write.offset]}] = {names[write.value]};")
        if kernel.slots[write.slot].step is not Step.COMPUTED:
            streamed.append(names[write.value])
    yield function("Outputs", "outputs_of(const Args *a, i64 index, Element x)", body, streamed)
