"""A kernel for a CPU device: how an extent is shared among work-items, one to a group."""

from functools import partial

from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Fold, Map, Order
from parallgo_gpu import tuning
from parallgo_gpu.passes import Passes, ceiling
from parallgo_gpu.source import kernel_files
from parallgo_gpu.tuning import Family, power_below
from parallgo_opencl.cores import packs
from parallgo_opencl.cores.packs import LANES

# Less than this is not worth handing to another core.
LEAST_ELEMENTS = 1 << 16
# Enough that no core is left waiting long for the last one.
ITEMS_WANTED = 256
# What a total and a scan keep in registers, and the width of a panel of columns, in bytes.
LEAF_BYTES = 512
SCAN_BYTES = 256
PANEL_BYTES = 4096
ROWS_AT_ONCE = 8

_own = partial(kernel_files, "parallgo_opencl.cores")
_shared = partial(kernel_files, "parallgo_gpu.kernels")


class CoreProgram(Passes):
    def knobs(self) -> dict[str, int]:
        watchful = any(node.op in (Op.CHECK, Op.LOOP) for node in self.kernel.nodes)
        # Any grouping will do for an exact operator, and this one is the cheaper on vectors.
        is_tree = isinstance(self.kernel.primitive, Fold) and self.kernel.fold.order is Order.TREE
        return super().knobs() | {"WATCHFUL": watchful, "PREFIX_SUM": not is_tree}

    def bind(self, extent: Extent) -> Launch:
        if isinstance(self.kernel.primitive, Map):
            groups = ceiling(extent.length, LEAST_ELEMENTS)
            return self.single(self._family(_own("map.h")), "map", groups, extent, LEAST_ELEMENTS)
        family = self._down_columns() if extent.columns > 1 else self._along_rows()
        across = min(extent.columns, family.runs * LANES)
        panels = extent.rows * ceiling(extent.columns, across)
        segment = self.segment(extent, ceiling(ITEMS_WANTED, panels), LEAST_ELEMENTS // across)
        span = ceiling(LEAST_ELEMENTS, across * min(segment, extent.length))
        groups = ceiling(panels * ceiling(extent.length, segment), span)
        return self.in_passes(family, groups, groups, extent, segment, span)

    def _along_rows(self) -> Family:
        sources = _shared("runs.h", "nodes.h", "stack.h") + _own("rows.h")
        wanted = (
            1
            if self.kernel.fold.order is Order.TREE
            else SCAN_BYTES // LANES // self.kernel.element_size
        )
        leaf = tuning.unrolled(self.kernel, LEAF_BYTES // LANES // self.kernel.element_size, LANES)
        return self._family(sources, leaf, tuning.unrolled(self.kernel, wanted, LANES))

    def _down_columns(self) -> Family:
        sources = _shared("nodes.h") + _own("across.h") + _shared("runs.h", "stack.h")
        width = tuning.unrolled(self.kernel, ROWS_AT_ONCE, 4)
        runs = power_below(PANEL_BYTES // LANES // self.kernel.element_size)
        return self._family(sources + _own("columns.h"), width, runs)

    def _family(self, sources: tuple[str, ...], width: int = 1, runs: int = 1) -> Family:
        common = (*_own("vectors.h"), packs.generate(self.kernel), *_own("packs.h"))
        return Family(common + sources, 1, width, runs)
