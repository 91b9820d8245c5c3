"""Launches of the keyed accumulate, which combines unsigned words in the bins of tables."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from parallgo.algorithms.select import counter
from parallgo.base import dtypes
from parallgo.base.dtypes import UINT32
from parallgo.device.layout import View
from parallgo.frontend.elements import from_nodes
from parallgo.frontend.values import strong
from parallgo.ir.graph import Node, const, select
from parallgo.ir.kernel import Extent, flat
from parallgo.ir.primitives import Accumulate, Atomic
from parallgo.lowering.expression import Source
from parallgo.lowering.linking import inputs_of
from parallgo.lowering.spec import KernelSpec, map_spec
from parallgo.planning.call import Call

# Kernels number the bins in 32 bits.
MOST_TABLE_LENGTH = 2**31
# Further words take further launches, which keeps kernels short and their bins in local memory.
WORDS_PER_LAUNCH = 6


class Binning(NamedTuple):
    """Where each of a launch's elements goes."""

    # An int64 that is in range, even where the element is not kept.
    bin: Node
    is_kept: Node
    bins: int
    length: int
    # The views of all that the bin and the words are made of.
    reads: list[View]


def _accumulate(
    call: Call, operator: Atomic, binning: Binning, words: Sequence[Node], tables: Sequence[Source]
) -> None:
    """Combines each word with what its table has in the element's bin."""
    load = (binning.bin, *(select(binning.is_kept, word, 0) for word in words))
    primitive = Accumulate(load, operator)
    spec = KernelSpec(primitive, from_nodes(primitive.params()[1:]))
    extent = Extent(1, binning.length, 1, binning.bins)
    call.launch(spec, extent, used_by(spec, binning.reads), call.views(tuple(tables)))


def used_by(spec: KernelSpec, views: list[View]) -> list[View]:
    used = inputs_of(spec.nodes).union(spec.tables)
    return [view for view in views if view.position in used]


class Tables:
    """Collects the words to accumulate, and then launches once for each stage and operator."""

    def __init__(self, call: Call, binning: Binning) -> None:
        self.call, self.binning = call, binning
        self.sources: list[Source] = []
        # A table that is nonzero just in the bins that have an element, if there is one yet.
        self.marks: Source | None = None
        self._words: dict[tuple[int, Atomic], list[tuple[Node, Source]]] = defaultdict(list)
        self._derived: list[tuple[Node, Source]] = []

    @property
    def views(self) -> list[View]:
        return self.call.views(tuple(self.sources))

    def add(self, operator: Atomic, word: Node, is_late: bool = False) -> Source:
        """The table of an unsigned word. One that `is_late` may read the tables of the others."""
        word = word if word.dtype.itemsize == 8 else word.cast(UINT32)
        self.sources.append(table := self.call.temporary((self.binning.bins,), word.dtype))
        # Sums are always late, so that those of integers and floats share a launch.
        self._words[is_late or operator is Atomic.ADD, operator].append((word, table))
        return table

    def derived(self, entry: Node) -> Source:
        """A table for late words to read. Each entry is made of those of the early tables."""
        self._derived.append(
            (entry, table := self.call.temporary((self.binning.bins,), entry.dtype))
        )
        return table

    def count(self) -> Source:
        return self.add(Atomic.ADD, const(1, dtypes.unsigned(counter(self.binning.length))))

    def marked(self) -> Source:
        self.marks = self.marks or self.add(Atomic.MAX, const(1, UINT32))
        return self.marks

    def launch(self) -> None:
        call, binning = self.call, self.binning
        zeros = from_nodes(const(0, table.dtype) for table in self.sources)
        call.launch(map_spec(zeros), flat(binning.bins), [], self.views)
        self._launch_stage(is_late=False)
        for entry, table in self._derived:
            spec = map_spec(strong(entry))
            call.launch(spec, flat(binning.bins), used_by(spec, self.views), call.views(table))
        self._launch_stage(is_late=True)

    def _launch_stage(self, is_late: bool) -> None:
        for operator in Atomic:
            pairs = self._words[is_late, operator]
            for first in range(0, len(pairs), WORDS_PER_LAUNCH):
                words, tables = zip(*pairs[first : first + WORDS_PER_LAUNCH], strict=True)
                _accumulate(self.call, operator, self.binning, words, tables)
