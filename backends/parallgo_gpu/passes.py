"""Builds a kernel's programs, and launches those in which no group waits for another."""

from dataclasses import replace
from functools import partial

from parallgo.device.protocol import INPUT_PER_NODE, Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.ir.primitives import Fold, Order, Reduce, Scan
from parallgo_gpu import source, tuning
from parallgo_gpu.expressions import memory_type
from parallgo_gpu.runtime import CompilingRuntime, Module
from parallgo_gpu.source import kernel_files
from parallgo_gpu.tuning import Family, power_above, power_below


def ceiling(count: int, size: int) -> int:
    return -(-count // size)


class Passes:
    def __init__(self, runtime: CompilingRuntime, kernel: Kernel) -> None:
        if not runtime.has_float64 and any(node.dtype.char == "d" for node in kernel.nodes):
            raise TypeError(
                f"{runtime.device.id} ({runtime.device.name}) has no float64, which this call "
                f"needs; use float32 data, or another device"
            )
        self._generated = source.generate(kernel)
        self.runtime = runtime
        self.kernel = kernel
        self._modules: dict[Family, Module] = {}

    def source(self, extent: Extent) -> str:
        return self._generated

    def knobs(self) -> dict[str, int]:
        """What the kernel files need to know of the kernel."""
        kernel = self.kernel
        order = kernel.fold.order if isinstance(kernel.primitive, Fold) else Order.FREE
        return {
            "REDUCE": isinstance(kernel.primitive, Reduce),
            "SCAN": isinstance(kernel.primitive, Scan),
            "CARRIES": isinstance(kernel.primitive, Scan) and bool(kernel.primitive.carry),
            "EXACT": order is Order.FREE,
            "PREFIX_SUM": order is Order.PREFIX_SUM,
            "READ_AHEAD": self.runtime.read_ahead,
            "STREAMED": len(kernel.contiguous_writes) == len(kernel.writes),
        }

    def whole_source(self, family: Family) -> str:
        """All that follows the dialect's prelude."""
        knobs = self.knobs() | {
            "LOG_THREADS": family.threads.bit_length() - 1,
            "LOG_WIDTH": family.width.bit_length() - 1,
            "LOG_RUNS": family.runs.bit_length() - 1,
            "REGISTERS": family.registers,
            "LOG_FAN_IN": tuning.fan_in(self.kernel).bit_length() - 1,
        }
        chunks = {
            memory_type(slot.dtype): min(family.width * slot.dtype.itemsize, tuning.WIDEST_ACCESS)
            for slot in self.kernel.slots
        }
        return "\n".join(
            [f"#define {name} {value:d}" for name, value in knobs.items()]
            + [f"typedef Word{size} Chunk_{kind};" for kind, size in chunks.items()]
            + [self._generated, *kernel_files("parallgo_gpu.kernels", "extent.h"), *family.sources]
        )

    def fitted(self, family: Family) -> Family:
        """The family, with groups as small as the device needs for its compiled kernels."""
        while (limit := self._module(family).most_threads) < family.threads:
            family = replace(family, threads=power_below(limit))
        return family

    def segment(self, extent: Extent, parts: int, least: int) -> int:
        """The segment for about so many parts in a line, of at least so many elements."""
        growth = ceiling(self.kernel.element_size, max(self.kernel.bytes_per_index(False), 1))
        return power_above(max(ceiling(extent.length, parts), least, INPUT_PER_NODE * growth))

    def launcher(
        self, family: Family, name: str, groups: int, extent: Extent, segment: int, span: int = 0
    ) -> Launch:
        """Takes a tag and the scratch's address, then a launch's own arguments."""
        record = source.record(self.kernel, *extent[:3], segment, span)
        return self._module(family).launcher(name, groups, family.threads, record)

    def single(
        self, family: Family, name: str, groups: int, extent: Extent, segment: int, span: int = 0
    ) -> Launch:
        """One launch, with no scratch."""
        return partial(self.launcher(family, name, groups, extent, segment, span), 0, 0)

    def in_passes(
        self,
        family: Family,
        totalling: int,
        scanning: int,
        extent: Extent,
        segment: int,
        span: int = 0,
    ) -> Launch:
        """Totals the parts, grows their tree, and finishes each line, with so many groups."""

        def over_parts(name: str) -> Launch:
            groups = scanning if name == "scan" else totalling
            return self.launcher(family, name, groups, extent, segment, span)

        def over_items(name: str, items: int, span: int = 0) -> Launch:
            groups = ceiling(items, family.threads)
            return self.launcher(family, name, groups, extent, segment, span)

        parts, is_scan = ceiling(extent.length, segment), isinstance(self.kernel.primitive, Scan)
        if parts == 1:
            return partial(over_parts("scan" if is_scan else "totals"), 0, 0)
        passes, grown, fan_in = [over_parts("totals")], 1, tuning.fan_in(self.kernel)
        while parts // grown > 1:
            families = extent.lines * ceiling(parts // grown, fan_in)
            passes.append(over_items("grow", families, grown))
            grown *= fan_in
        passes.append(over_parts("scan") if is_scan else over_items("finish", extent.lines))
        take = self.runtime.allocator(extent.lines * parts * self.kernel.element_size)

        def launch(*arguments: object) -> None:
            scratch = take()
            for start in passes:
                start(0, scratch.address, *arguments)

        return launch

    def _module(self, family: Family) -> Module:
        if family not in self._modules:
            self._modules[family] = self.runtime.build(self.whole_source(family), family.registers)
        return self._modules[family]
