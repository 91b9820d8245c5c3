"""Writes a plan out as straight-line Python, which takes a third of the time of a loop over it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from parallgo.base.recording import LATEST_TOTALS
from parallgo.base.system import DATA_POINTERS
from parallgo.device.protocol import Program
from parallgo.ir.kernel import Extent
from parallgo.lowering.linking import Addresses, Values
from parallgo.memory import host_memory
from parallgo.memory.pooling import needs, size_class
from parallgo.planning import overlap, recorded_calls
from parallgo.planning import plan as p
from parallgo.planning.symbolic import Symbol, Trace
from parallgo.transfer import staging

# A plan that is ready to run. It takes the call's operands and their addresses, and extends both.
PlanFunction: TypeAlias = Callable[[Values, Addresses], Any]
_Buffer: TypeAlias = p.Allocate | p.Upload | p.AllocateOnHost | p.Duplicate


def function_lines(trace: Trace, plan: p.Plan) -> list[str]:
    """The source of a `PlanFunction` named `plan`, for the end of a template."""
    lines = []
    if plan.temporaries:
        lines.append(f"values += {expression(trace, tuple(plan.temporaries))}")
        lines.append(f"addresses += {expression(trace, (0,) * len(plan.temporaries))}")
    lines += [*_lines(trace, plan, plan.steps), f"return {expression(trace, plan.result)}"]
    if not plan.can_stream:
        buffers = [each for each in p.all_steps(plan.steps) if isinstance(each, _Buffer)]
        launches = [(each.linked.program, each.task.extent) for each in plan.launches()]
        note = expression(trace, p.Apply(_need, buffers, launches))
        handler = f" raise MemoryError(str(error) + {note}) from None"
        lines = ["try:", *_indented(lines), "except MemoryError as error:", handler]
    return ["def plan(values, addresses):", *_indented(lines)]


def expression(trace: Trace, thing: object) -> str:
    """Python that gives `thing`, with real values in place of its stand-ins and symbols."""
    if not _varies(thing):
        return trace.constant(thing)
    if isinstance(thing, Symbol):
        return thing.name
    if isinstance(thing, p.Value | p.Address):
        return f"{'values' if isinstance(thing, p.Value) else 'addresses'}[{thing.position:d}]"
    items: Any = thing.arguments if isinstance(thing, p.Apply) else thing
    listed = "".join(f"{expression(trace, item)}, " for item in items)
    if isinstance(thing, p.Apply):
        code = f"{expression(trace, thing.function)}({listed})"
        return trace.define(code) if isinstance(thing, p.Once) else code
    if type(thing) is tuple:
        return f"({listed})"
    return (
        f"[{listed}]" if type(thing) is list else f"{trace.constant(type(thing))}._make(({listed}))"
    )


def _varies(thing: object) -> bool:
    if isinstance(thing, tuple | list):
        return any(map(_varies, thing))
    return isinstance(thing, Symbol | p.Value | p.Address | p.Apply)


def _lines(trace: Trace, plan: p.Plan, steps: Sequence[p.Step]) -> Iterator[str]:
    runtime = plan.runtime

    def code(thing: object) -> str:
        return expression(trace, thing)

    def allocated(nbytes: int) -> str:
        return code(p.Apply(p.Once(runtime.allocator, nbytes)))

    for step in steps:
        match step:
            case p.Allocate(at, nbytes):
                yield f"values[{at}] = new = {allocated(nbytes)}; addresses[{at}] = new.address"
            case p.AllocateOnHost(view):
                make = p.Once(host_memory.maker, view.shape, view.dtype, view.strides)
                yield f"values[{view.position}] = new = {code(make)}()"
                yield f"addresses[{view.position}] = {code(DATA_POINTERS)}[id(new) >> 3]"
            case p.AllocateReadback(at, is_cleared):
                take = f"{code(runtime.readback)}(){'.cleared()' if is_cleared else ''}"
                yield f"values[{at}] = new = {take}; addresses[{at}] = new.address"
            case p.Upload(at, nbytes):
                yield f"new = {allocated(nbytes)}; addresses[{at}] = new.address"
                yield code(p.Apply(staging.upload, runtime, p.Address(at), p.Value(at)))
                yield f"values[{at}] = new"
            case p.Duplicate(view, home, target):
                copy = p.Apply(staging.duplicate, view, target, home, p.Address(view.position))
                yield f"new, addresses[{view.position}] = {code(copy)}; values.append(new)"
            case p.Overlap(read, write, low, high, in_place_gap, copy_input):
                yield f"gap = addresses[{write.position}] - addresses[{read.position}]"
                is_near = f"{code(low)} < gap < {code(high)} and gap != {code(in_place_gap)}"
                interleave = f"{code(overlap.interleave)}({code(read)}, {code(write)}, gap)"
                yield f"if {is_near} and not {interleave}:"
                yield from _indented(_lines(trace, plan, [copy_input]))
            case p.LaunchKernel(stream=p.Once() as stream):
                yield f"{code(stream)}(values, addresses)"
            case p.LaunchKernel(task, (program, pointers, scalars)):
                arguments = [
                    f"addresses[{at}]" + (f" + {code(k)}" if k else "") for at, k in pointers
                ]
                arguments += [f"{code(n)}(values)" if callable(n) else code(n) for n in scalars]
                bound: p.Apply = p.Once(program.bind, task.extent)
                bound = p.Apply(program.bind, step.extent) if step.extent else bound
                bound = p.Apply(recorded_calls.kept, bound) if plan.is_recorded else bound
                yield f"{code(bound)}({', '.join(arguments)})"
            case p.WaitFor(at, dtype):
                yield f"values[{at}] = new = values[{at}].collect({code(dtype)})"
                yield f"{code(LATEST_TOTALS.append)}(new)"
            case p.Assign(target, source):
                yield f"{code(target)} = {code(source)}"
            case p.Branch(condition, inner, repeats) if inner:
                yield f"{'while' if repeats else 'if'} {code(condition)}:"
                yield from _indented(_lines(trace, plan, inner))


def _indented(lines: Iterator[str] | list[str]) -> list[str]:
    return [f" {line}" for line in lines]


def _need(buffers: list[_Buffer], launches: list[tuple[Program, Extent]]) -> str:
    """For a MemoryError: the bytes of the plan's buffers, and of its hungriest launch."""
    scratch = 0
    for program, extent in launches:
        with needs() as sizes:
            program.bind(extent)
        scratch = max(scratch, sum(sizes))
    return f". This call cannot stream, and needs {sum(map(_pooled, buffers)) + scratch} bytes"


def _pooled(buffer: _Buffer) -> int:
    if isinstance(buffer, p.Allocate | p.Upload):
        return size_class(buffer.nbytes)
    low, high = buffer.view.span()
    is_pooled = isinstance(buffer, p.Duplicate) or high - low >= host_memory.SMALLEST_POOLED_RESULT
    return size_class(high - low) if is_pooled else 0
