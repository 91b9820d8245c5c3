"""The merge and the set operations on NVIDIA's GPUs, with a group for each stretch."""

from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent
from parallgo.ir.primitives import Merge
from parallgo_gpu import tuning
from parallgo_gpu.passes import Passes


class MergeProgram(Passes):
    def knobs(self) -> dict[str, int]:
        assert isinstance(self.kernel.primitive, Merge)
        kept = self.kernel.primitive.kept
        keeps = zip(("KEEPS_A", "KEEPS_B", "KEEPS_PAIRS"), kept or (0, 0, 0), strict=True)
        steps = tuning.merge_steps(self.kernel.element_size)
        return super().knobs() | dict(keeps) | {"PAIRS": bool(kept), "STEPS": steps}

    def bind(self, extent: Extent) -> Launch:
        family, stretches = tuning.merge(self.kernel), extent.length
        if stretches == 1 or not self.knobs()["PAIRS"]:
            return self.single(family, "merge", stretches, extent, 1)
        # All the levels of the tree of counts, at two words each.
        words = 4 * stretches
        start = self.launcher(family, "merge", stretches, extent, 1, words)
        return self.runtime.tagged(8 * words, start)
