"""Totals between offsets, which are checked first. For a scan they become the marks of runs."""

from dataclasses import replace
from functools import cache, lru_cache, reduce
from typing import Any

from numpy.typing import DTypeLike

from parallgo.algorithms import blocks, runs
from parallgo.algorithms.arguments import length_of, one_type, require_integers
from parallgo.algorithms.associativity import within_segments
from parallgo.algorithms.fold import INIT, Operator, describe
from parallgo.algorithms.runs import MarkedRuns, Totalling
from parallgo.base.dtypes import BOOL, UINT32
from parallgo.device.registry import BackendName
from parallgo.dispatch.cache import run
from parallgo.frontend.values import strong
from parallgo.ir.effects import notices
from parallgo.ir.graph import FALSE, INDEX, IS_LAST, TRUE, Node, select
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce, Scan
from parallgo.lowering.spec import KernelSpec, Place, Source, folding, integer, integer_at, map_spec
from parallgo.planning.call import Call
from parallgo.planning.plan import Addresses, Values

_FAULTS = (
    "offsets must not be negative, or pass the end of x",
    "offsets must not decrease",
    "offsets has an empty segment, which this operator cannot reduce without init",
)


def segmented_reduce(
    x: Any,
    offsets: Any,
    op: Operator = "sum",
    *,
    init: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """The total of each `x[offsets[k] : offsets[k + 1]]`.

    Examples:
        >>> pg.segmented_reduce([1, 2, 3, 4], [0, 3, 3, 4])
        array([6, 0, 4])
    """
    operands = [out, init, x, offsets]
    options = Totalling(describe(op, operands), one_type(dtype))
    return run(_plan_reduce, options, operands, backend, INIT)


def segmented_scan(
    x: Any,
    offsets: Any,
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    init: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """A scan of `x` that starts again at each of the offsets.

    Examples:
        >>> pg.segmented_scan([1, 2, 3, 4], [0, 3, 3, 4])
        array([1, 3, 6, 4])
    """
    operands = [out, init, x, offsets]
    options = Totalling(describe(op, operands), one_type(dtype), bool(exclusive))
    return run(_plan_scan, options, operands, backend, INIT)


class _Check:
    """The verdict on the offsets, which a launch writes to `findings`."""

    def __init__(self, call: Call, offsets: Source, allows_empty: bool) -> None:
        self.count = length_of(call, offsets=offsets)
        if not self.count:
            raise ValueError("offsets is empty, but needs one more entry than there are segments")
        require_integers(call, "offsets", offsets)
        self.findings, self._read = call.workspace.number(UINT32)
        self._found = call.workspace.variable(None)
        self._faults = _FAULTS[: 2 if allows_empty else 3]

    def refuse(self, values: Values, addresses: Addresses) -> None:
        """Waits for the verdict, and raises if it is a fault."""
        values[self._found] = found = int(self._read(values, addresses))
        for bit, fault in enumerate(self._faults):
            if found >> bit & 1:
                raise ValueError(fault)

    def passes(self, values: Values, addresses: Addresses) -> bool:
        if values[self._found] is None:
            self.refuse(values, addresses)
        return True

    def has_blocks(self, values: Values, _: Addresses) -> bool:
        return bool(values[self._found] >> len(_FAULTS))


def _plan_scan(call: Call, options: Totalling) -> None:
    init, x, offsets, *captured = call.operands
    length, folded = length_of(call, x=x), options.fold(init, x, captured)
    check = _Check(call, offsets, allows_empty=True)
    folded.spot_check(call, x, within_segments(offsets, length))
    # The last offset may mark the place past the end.
    marks = call.temporary((length + 1,), BOOL)
    call.launch(_unmarking(), flat(length), [], call.views(marks))
    marking, writes = _marking(offsets, call.number(length)), [*call.views(marks), check.findings]
    call.launch(marking, flat(check.count), call.views(offsets), writes, check.refuse)
    runs.scan_runs(call, MarkedRuns(marks), folded, options.exclusive, length, (x, marks), init)


def _plan_reduce(call: Call, options: Totalling) -> None:
    init, x, offsets, *captured = call.operands
    length, folded = length_of(call, x=x), options.fold(init, x, captured)
    check = _Check(call, offsets, folded.reduces_empty)
    folded.spot_check(call, x, within_segments(offsets, length))
    segments = check.count - 1
    # Where blocks are likely, their totals start while the offsets are being checked.
    is_eager = length > segments * blocks.BLOCK > 0 and not notices(folded.spec.fold.combine)
    refuse, has_blocks = (None, None) if is_eager else (check.refuse, check.has_blocks)
    checking = _checking(offsets, call.number(length))
    call.launch(checking, flat(check.count), call.views(offsets), [check.findings], refuse)
    call.outs.allow_counts(folded.spec)
    writes = call.results.declare((segments,), folded.spec.dtypes)
    spec = folded.nothing
    if length:
        levels = blocks.plan_levels(call, folded.spec, x, offsets, has_blocks)
        spec = blocks.folding_segments(folded, x, offsets, levels)
    if spec:
        reads = call.stretched(init, segments)
        call.launch(spec, flat(segments), reads, writes, only_if=check.passes)


def _findings(offsets: Source, length: Source) -> tuple[Node, Node]:
    """A bit for each of the faults, and then one for a long segment; and whether to mark it."""
    start, stop = integer(offsets), integer_at(offsets, select(IS_LAST, INDEX, INDEX + 1))
    is_outside, is_empty = (start < 0) | (start > integer(length)), ~IS_LAST & stop.eq(start)
    found = (is_outside, stop < start, is_empty, stop - start > blocks.BLOCK)
    word = reduce(Node.__or__, (each.cast(UINT32) << bit for bit, each in enumerate(found)))
    return word, ~is_outside & ~is_empty


@lru_cache(maxsize=1024)
def _checking(offsets: Source, length: Source) -> KernelSpec:
    return folding(Reduce, _findings(offsets, length)[0], Node.__or__)


@cache
def _unmarking() -> KernelSpec:
    return map_spec(strong(FALSE))


@lru_cache(maxsize=1024)
def _marking(offsets: Source, length: Source) -> KernelSpec:
    """A scan, so that one pass both marks the offsets and checks them."""
    word, marks = _findings(offsets, length)
    scan = folding(Scan, word, Node.__or__)
    places = (Place(integer(offsets), marks), Place(INDEX, IS_LAST))
    return replace(scan, results=(strong(TRUE), scan.results), places=places)
