"""A kernel for one device: which family suits an extent, and the launches that cover it."""

from dataclasses import replace
from functools import cache, partial
from importlib.resources import files
from typing import Any

from parallgo.backend import Launch
from parallgo.kernel import Extent, Kernel, Order
from parallgo_gpu import source, tuning
from parallgo_gpu.expressions import memory_type
from parallgo_gpu.runtime import CompilingRuntime, Module, Record
from parallgo_gpu.tuning import Family, Style, power_above, power_below

# Lines are cut into parts until there are about this many, to fill the device.
PARTS_WANTED = {Style.WARPS: 1 << 18, Style.PORTABLE: 1 << 17, Style.CORES: 1 << 8}
# A part's input is at least this many times its node of scratch.
INPUT_PER_NODE = 128
# Less than this is not worth handing to another core.
LEAST_CORE_ELEMENTS = 1 << 16


def _ceil(count: int, size: int) -> int:
    return -(-count // size)


@cache
def _kernel_file(name: str) -> str:
    return (files("parallgo_gpu") / "kernels" / name).read_text()


def whole_source(kernel: Kernel, family: Family) -> str:
    """All that follows the dialect's prelude."""
    knobs = {
        "LOG_THREADS": family.threads.bit_length() - 1,
        "LOG_WIDTH": family.width.bit_length() - 1,
        "LOG_RUNS": family.runs.bit_length() - 1,
        "FAN_IN": family.fan_in,
        "SCAN": kernel.primitive == "scan",
        "PREFIX_SUM": kernel.order is Order.PREFIX_SUM,
        "STREAMED": len(kernel.streamed_writes) == len(kernel.writes),
    }
    chunks = {
        memory_type(slot.dtype): min(family.width * slot.dtype.itemsize, tuning.WIDEST_ACCESS)
        for slot in kernel.slots
    }
    return "\n".join(
        [f"#define {name} {value:d}" for name, value in knobs.items()]
        + [f"typedef Word{size} Chunk_{kind};" for kind, size in chunks.items()]
        + [source.generate(kernel), *map(_kernel_file, ("extent.h", *family.files))]
    )


class GpuProgram:
    def __init__(self, runtime: CompilingRuntime, kernel: Kernel) -> None:
        self.source = source.generate(kernel)
        self._runtime = runtime
        self._kernel = kernel
        self._record = source.record_format(kernel)
        self._modules: dict[Family, Module] = {}

    def bind(self, extent: Extent) -> Launch:
        kernel, style = self._kernel, self._runtime.style
        if kernel.primitive == "map":
            family = self._fitted(
                (tuning.cores if style is Style.CORES else tuning.gpu_map)(kernel)
            )
            segment = LEAST_CORE_ELEMENTS if style is Style.CORES else family.tile
            groups = _ceil(extent.length, segment)
            return partial(self._launcher(family, "map", groups, extent, segment), 0, 0)
        if style is Style.CORES or extent.columns > 1:
            return self._thread_per_part(extent)
        if style is Style.WARPS and (
            extent.rows == 1 or extent.length > tuning.staged(kernel).tile
        ):
            return self._one_pass(extent)
        family = self._fitted(tuning.staged(kernel))
        segment = min(max(power_above(extent.length), family.width), family.tile)
        groups = _ceil(extent.rows * _ceil(extent.length, segment), family.tile // segment)
        return self._in_passes(family, groups, extent, segment)

    def _one_pass(self, extent: Extent) -> Launch:
        family = tuning.one_pass(self._kernel)
        tiles = _ceil(extent.length, family.tile)
        # A row's words: all levels of its tree of totals, with their counters.
        words = 2 * tiles * (_ceil(self._kernel.element_size, 4) + 1)
        name, groups = self._kernel.primitive, extent.rows * tiles
        start = self._launcher(family, name, groups, extent, family.tile, words)
        if tiles == 1:
            return partial(start, 0, 0)
        allocate, nbytes = self._runtime.allocate_tagged, 8 * (1 + extent.rows * words)

        def launch(*arguments: Any) -> None:
            scratch = allocate(nbytes)
            start(scratch.block.uses, scratch.address, *arguments)

        return launch

    def _thread_per_part(self, extent: Extent) -> Launch:
        kernel, style = self._kernel, self._runtime.style
        on_rows = style is Style.CORES and extent.columns == 1
        family = self._fitted((tuning.cores if on_rows else tuning.serial)(kernel))
        least = INPUT_PER_NODE * _ceil(kernel.element_size, max(kernel.bytes_per_index(False), 1))
        least = max(least, LEAST_CORE_ELEMENTS if on_rows else 2 * INPUT_PER_NODE)
        segment = power_above(
            max(_ceil(extent.length, _ceil(PARTS_WANTED[style], extent.lines)), least)
        )
        groups = _ceil(extent.lines * _ceil(extent.length, segment), family.threads)
        return self._in_passes(family, groups, extent, segment)

    def _in_passes(self, family: Family, groups: int, extent: Extent, segment: int) -> Launch:
        def over(name: str, items: int, span: int = 0) -> Launch:
            return self._launcher(family, name, _ceil(items, family.threads), extent, segment, span)

        parts, items = _ceil(extent.length, segment), groups * family.threads
        is_scan = self._kernel.primitive == "scan"
        if parts == 1:
            return partial(over("scan" if is_scan else "totals", items), 0, 0)
        passes, span = [over("totals", items)], 1
        while parts // span > 1:
            passes.append(over("grow", extent.lines * _ceil(parts // span, family.fan_in), span))
            span *= family.fan_in
        passes.append(over("scan", items) if is_scan else over("finish", extent.lines))
        allocate, nbytes = self._runtime.allocate, extent.lines * parts * self._kernel.element_size

        def launch(*arguments: Any) -> None:
            scratch = allocate(nbytes)
            for start in passes:
                start(0, scratch.address, *arguments)

        return launch

    def _fitted(self, family: Family) -> Family:
        """The family, with groups as small as the device needs for its compiled kernels."""
        while (limit := self._module(family).most_threads) < family.threads:
            family = replace(family, threads=power_below(limit))
        return family

    def _module(self, family: Family) -> Module:
        if family not in self._modules:
            self._modules[family] = self._runtime.build(whole_source(self._kernel, family))
        return self._modules[family]

    def _launcher(
        self, family: Family, name: str, groups: int, extent: Extent, segment: int, span: int = 0
    ) -> Launch:
        pack = partial(self._record.pack, *extent, segment, span)
        record = Record(pack, self._record.size, 1 + len(self._kernel.slots))
        return self._module(family).launcher(name, groups, family.threads, record)
