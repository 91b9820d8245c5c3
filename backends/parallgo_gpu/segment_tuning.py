"""The tuning policies of a sort of segments."""

from parallgo.ir.kernel import Kernel
from parallgo.ir.networks import odd_even_merge_sort
from parallgo_gpu.source import headers
from parallgo_gpu.tuning import RUN_BYTES, STAGED_BYTES, THREADS, TuningPolicy

# (threads in a group, bytes of items for each, registers for each), tuned on an H100.
SEGMENTS_TILE = (256, 128, 64)
# The bytes of items for each thread, where all segments are short.
SHORT_BYTES = 64
# The distance between two slots of segments.h, in 32nds of a tile: where all segments are short,
# and otherwise. It leaves room for segments that cross a slot.
SHORT_STRIDE, PAIRED_STRIDE = 31, 15


def _segments(kernel: Kernel, stride: int) -> tuple[str, ...]:
    """The kernel's slots are the columns, their targets, as many spare ones, and the offsets."""
    count = len(kernel.columns)
    spares = (f"#define SPARE_OF_s{k} s{2 * count + k}" for k in range(count))
    macros = (f"#define OFFSETS a->s{3 * count}", "#define SPARE_OF(name) a->SPARE_OF_##name")
    return *macros, *spares, f"#define STRIDE_32NDS {stride}", *headers("segments.h")


def segmented_sort(kernel: Kernel, has_warps: bool, has_cores: bool) -> TuningPolicy:
    if has_cores:
        files = headers("serial_segmented_sort.h")
        return TuningPolicy((*_segments(kernel, PAIRED_STRIDE), *files), 1, STAGED_BYTES // 8)
    threads, held, registers = SEGMENTS_TILE if has_warps else (THREADS, RUN_BYTES, 0)
    width = held // _item_size(kernel)
    comparators = " ".join(f"DO{pair}" for pair in odd_even_merge_sort(width))
    files = headers("sort_items.h", "tile_merge_sort.h", "segmented_sort.h")
    sources = (
        *_segments(kernel, PAIRED_STRIDE),
        f"#define EACH_COMPARATOR(DO) {comparators}",
        *files,
    )
    return TuningPolicy(sources, threads, width, registers=registers)


def short_segments(kernel: Kernel) -> TuningPolicy:
    sources = *_segments(kernel, SHORT_STRIDE), *headers("sort_items.h", "short_segments.h")
    return TuningPolicy(sources, THREADS, SHORT_BYTES // _item_size(kernel))


def _item_size(kernel: Kernel) -> int:
    return 8 if kernel.element_size <= 4 else 16
