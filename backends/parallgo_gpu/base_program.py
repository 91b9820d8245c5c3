"""What all C programs share: building a module for a tuning policy, and launching its kernels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from struct import Struct, pack

from parallgo.base.locks import cached_property, once
from parallgo.device.protocol import INPUT_PER_NODE, Launch, Program
from parallgo.ir.kernel import Extent, Kernel
from parallgo.ir.primitives import Fold, Order, Reduce, Scan
from parallgo_gpu import source, tuning
from parallgo_gpu.expressions import memory_type
from parallgo_gpu.runtime import CompilingRuntime, Module
from parallgo_gpu.source import KernelParams, headers
from parallgo_gpu.tuning import TuningPolicy, power_above, power_below


def ceiling(count: int, size: int) -> int:
    return -(-count // size)


class BaseProgram(Program):
    def __init__(self, runtime: CompilingRuntime, kernel: Kernel) -> None:
        if not runtime.has_float64 and any(node.dtype.char == "d" for node in kernel.nodes):
            raise TypeError(
                f"{runtime.device.id} ({runtime.device.name}) has no float64, which this call "
                f"needs; use float32 data, or another device"
            )
        self.runtime, self.kernel = runtime, kernel
        self._generated = source.generate(kernel)
        self._tail = Struct(f"{2 + len(kernel.slots)}q{kernel.scalar_format}0q")
        self._policies: dict[object, TuningPolicy] = {}
        self._modules: dict[TuningPolicy, Module] = {}

    def source(self, extent: Extent) -> str:
        return self._generated

    def macros(self) -> dict[str, int]:
        """The kernel's properties, which are #defined for the kernel files."""
        kernel, primitive = self.kernel, self.kernel.primitive
        order = primitive.order if isinstance(primitive, Fold) else Order.FREE
        return {
            "REDUCE": isinstance(primitive, Reduce),
            "SCAN": isinstance(primitive, Scan),
            "CARRIES": isinstance(primitive, Scan) and bool(primitive.carry),
            "EXACT": order is Order.FREE,
            "PREFIX_SUM": order is Order.PREFIX_SUM,
            "PREFETCH_BYTES": self.runtime.prefetch_bytes,
            "CONTIGUOUS_WRITES": len(kernel.contiguous_writes) == len(kernel.writes),
        }

    def whole_source(self, policy: TuningPolicy) -> str:
        """All the source that follows dialect.h."""
        macros = self.macros() | {
            "LOG_THREADS": policy.threads.bit_length() - 1,
            "LOG_WIDTH": policy.width.bit_length() - 1,
            "LOG_RUNS": policy.runs.bit_length() - 1,
            "REGISTERS": policy.registers,
            "LOG_FAN_IN": self._fan_in.bit_length() - 1,
        }
        lines = [f"#define {name} {value:d}" for name, value in macros.items()]
        sizes = {memory_type(slot.dtype): slot.dtype.itemsize for slot in self.kernel.slots}
        for kind, size in sizes.items():
            bits = 8 * policy.width * size
            lines.append(f"typedef {f'u{bits}' if bits <= 64 else 'uint4'} Vector_{kind};")
        return "\n".join((*lines, self._generated, *headers("common.h"), *policy.sources))

    def policy(self, tune: Callable[..., TuningPolicy], *options: int) -> TuningPolicy:
        """`tune(kernel, *options)`, cached. A program always passes it the same options."""
        if tune not in self._policies:
            self._policies[tune] = tune(self.kernel, *options)
        return self._policies[tune]

    def fitted(self, tune: Callable[..., TuningPolicy], *options: int) -> TuningPolicy:
        """The policy, with its groups shrunk until the device can run its compiled kernels."""
        policy = self.policy(tune, *options)
        while (limit := self._module(policy).most_threads) < policy.threads:
            policy = replace(policy, threads=power_below(limit))
        return policy

    def part_length(self, extent: Extent, parts: int, least: int) -> int:
        """A power of two, at least `least`, that cuts a line into about `parts` parts."""
        growth = ceiling(self.kernel.element_size, max(self.kernel.bytes_per_index(False), 1))
        return power_above(max(ceiling(extent.length, parts), least, INPUT_PER_NODE * growth))

    def launcher(
        self,
        policy: TuningPolicy,
        name: str,
        groups: int,
        extent: Extent,
        part: int,
        extra: int = 0,
    ) -> Launch:
        """A launch that takes an epoch and the scratch's address before the usual arguments."""
        header = pack("5q", *extent[:3], part, extra)
        params = KernelParams(header, self._tail, 1 + len(self.kernel.slots))
        return self._module(policy).launcher(name, groups, policy.threads, params)

    def single(
        self, policy: TuningPolicy, name: str, groups: int, extent: Extent, part: int
    ) -> Launch:
        """One launch, with no scratch."""
        return partial(self.launcher(policy, name, groups, extent, part), 0, 0)

    def reduce_then_scan(
        self,
        policy: TuningPolicy,
        totals_groups: int,
        scan_groups: int,
        extent: Extent,
        part: int,
        extra: int = 0,
    ) -> Launch:
        """The launches of kernels/reduce_then_scan.h, for parts of `part` elements."""

        def step(name: str, groups: int, extra: int = extra) -> Launch:
            return self.launcher(policy, name, groups, extent, part, extra)

        parts, is_scan = ceiling(extent.length, part), isinstance(self.kernel.primitive, Scan)
        if parts == 1:
            only = step("scan", scan_groups) if is_scan else step("totals", totals_groups)
            return partial(only, 0, 0)
        steps, subtree_parts = [step("totals", totals_groups)], 1
        while parts // subtree_parts > 1:
            parents = extent.lines * ceiling(parts // subtree_parts, self._fan_in)
            steps.append(step("upsweep", ceiling(parents, policy.threads), subtree_parts))
            subtree_parts *= self._fan_in
        finish_groups = ceiling(extent.lines, policy.threads)
        steps.append(step("scan", scan_groups) if is_scan else step("finish", finish_groups, 0))
        allocate = self.runtime.allocator(extent.lines * parts * self.kernel.element_size)

        def launch(*arguments: object) -> None:
            scratch = allocate()
            for start in steps:
                start(0, scratch.address, *arguments)

        return launch

    @cached_property
    def _fan_in(self) -> int:
        return tuning.fan_in(self.kernel)

    def _module(self, policy: TuningPolicy) -> Module:
        def build() -> Module:
            return self.runtime.build(self.whole_source(policy), policy.registers)

        return once(self._modules, policy, build)
