"""Launches of the keyed accumulate, which combines unsigned words in the bins of tables."""

from collections import defaultdict
from itertools import product
from typing import NamedTuple

from parallgo.algorithms.select import counter
from parallgo.base import dtypes
from parallgo.base.dtypes import UINT32
from parallgo.device.layout import View
from parallgo.frontend.elements import from_nodes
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


class Tables:
    """Collects the words to accumulate, and then launches once for each stage and operator."""

    def __init__(self, call: Call, binning: Binning, tells_empty_bins: bool = True) -> None:
        self.call, self.binning = call, binning
        # Whether a bin with no element differs from one whose total is zero.
        self.tells_empty_bins = tells_empty_bins
        self.sources: list[Source] = []
        # A table that is nonzero just in the bins that have an element, if there is one yet.
        self.marks: Source | None = None
        self._words: dict[tuple[bool, Atomic], list[tuple[Node, Source]]] = defaultdict(list)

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

    def count(self) -> Source:
        return self.add(Atomic.ADD, const(1, dtypes.unsigned(counter(self.binning.length))))

    def marked(self) -> Source:
        self.marks = self.marks or self.add(Atomic.MAX, const(1, UINT32))
        return self.marks

    def launch(self) -> None:
        zeros = from_nodes(const(0, table.dtype) for table in self.sources)
        self.call.launch(map_spec(zeros), flat(self.binning.bins), [], self.views)
        for is_late, operator in product((False, True), Atomic):
            pairs = self._words[is_late, operator]
            for first in range(0, len(pairs), WORDS_PER_LAUNCH):
                self._accumulate(operator, pairs[first : first + WORDS_PER_LAUNCH])

    def _accumulate(self, operator: Atomic, pairs: list[tuple[Node, Source]]) -> None:
        (words, tables), binning = zip(*pairs, strict=True), self.binning
        load = (binning.bin, *(select(binning.is_kept, word, 0) for word in words))
        primitive = Accumulate(load, operator)
        spec = KernelSpec(primitive, from_nodes(primitive.params()[1:]))
        extent = Extent(1, binning.length, 1, binning.bins)
        self.call.launch(spec, extent, used_by(spec, binning.reads), self.call.views(tables))


def used_by(spec: KernelSpec, views: list[View]) -> list[View]:
    used = inputs_of(spec.nodes).union(spec.tables)
    return [view for view in views if view.position in used]
