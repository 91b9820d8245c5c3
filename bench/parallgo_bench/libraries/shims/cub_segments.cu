#include <cub/device/device_segmented_sort.cuh>

#include "cccl.h"
#include "family.h"

FAMILY(segmented_sort, float, int, float, void) {
    cub::DeviceSegmentedSort::SortKeys(scratch, bytes, a, out, n, m - 1, b, b + 1);
    return n;
}
